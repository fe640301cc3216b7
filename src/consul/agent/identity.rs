//! Notices when one address leads to several agents.
//!
//! Behind a load balancer, each request would land on another agent and instances would multiply.

use std::collections::BTreeSet;

use crate::{
    consul::client::{
        Connection, ConsulClient, ErrorKind,
        endpoints::agent::{self, AgentConfig},
    },
    model::problem::{Problem, Reason},
};

/// A random choice between two agents escapes this many probes once in 128 times, and is then
/// caught at a later resync.
const PROBES: usize = 8;

#[derive(Clone, Default)]
pub enum Identity {
    #[default]
    Unknown,
    One(AgentConfig),
    Several,
}

impl Identity {
    /// Asks the agent's name once, and more often if that is news. Each probe has a connection
    /// of its own.
    pub async fn refresh(self, client: &ConsulClient<'_>) -> Result<Self, Problem> {
        let probes = if matches!(self, Self::Several) { PROBES * 4 } else { PROBES };
        let mut names = BTreeSet::new();
        for _ in 0..probes {
            match client.get(&agent::describe().over(Connection::Fresh)).await {
                Ok(reply) => names.insert(reply.content.config),
                // Without `agent:read`, all else still works.
                Err(error) if error.kind == ErrorKind::Forbidden => {
                    return Ok(Self::Unknown);
                }
                Err(error) => return Err(error.into()),
            };
            if names.len() > 1 {
                return Ok(Self::Several);
            }
            if matches!(&self, Self::One(known) if names.contains(known)) {
                break;
            }
        }
        Ok(names.pop_first().map_or(Self::Unknown, Self::One))
    }

    pub fn agent(&self) -> Result<Option<&AgentConfig>, Problem> {
        match self {
            Self::Unknown => Ok(None),
            Self::One(agent) => Ok(Some(agent)),
            Self::Several => Err(Reason::ConsulLoadBalanced.because(
                "several agents answer at the Consul address, as behind a load balancer; \
                 point --consul-address at one agent, use ${node.ip}, or set --consul-mode catalog",
            )),
        }
    }
}
