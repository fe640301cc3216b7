//! Builds a snapshot from the checks that the catalog lists on nodes with our prefix, one row at a time.

use std::collections::{BTreeSet, HashSet};

use arcstr::ArcStr;

use crate::{
    consul::client::endpoints::{
        health::CatalogCheckRow,
        rows::{AGENT_CHECK, NODE_MAINTENANCE, SERVICE_MAINTENANCE},
    },
    model::{
        instance::{Kind, ServiceId},
        registry::{ListedCheck, ObservedCheck, Snapshot},
    },
};

/// One check of ours that the token could see.
#[derive(Clone)]
pub struct Witness {
    pub node: String,
    pub check: String,
}

#[derive(Default)]
pub struct Listing {
    checks: Vec<ListedCheck>,
    /// The node of each of `checks`. A node's own checks may come after those of its services.
    hosts: Vec<ArcStr>,
    nodes: HashSet<ArcStr>,
    agents: BTreeSet<String>,
    resting: BTreeSet<String>,
}

impl Listing {
    pub fn add_node_check(&mut self, row: CatalogCheckRow) {
        match &*row.id {
            AGENT_CHECK => self.agents.insert(row.node),
            NODE_MAINTENANCE => self.resting.insert(row.node),
            _ => false,
        };
    }

    pub fn add(&mut self, service: ServiceId, row: CatalogCheckRow) {
        let host = self.nodes.get(&*row.node).cloned().unwrap_or_else(|| row.node.into());
        self.nodes.insert(host.clone());
        self.hosts.push(host);
        // Whatever type it was given, a check here has the status that it was last told.
        let reading = ObservedCheck::of(Some(Kind::Ttl), row.status.into(), &row.output);
        self.checks.push(ListedCheck { service, id: row.id, reading });
    }

    /// A filter cannot quote a backtick.
    pub fn witness(&self) -> Option<Witness> {
        let (check, node) =
            self.checks.iter().zip(&self.hosts).find(|(it, _)| !it.id.contains('`'))?;
        Some(Witness { node: node.to_string(), check: check.id.clone() })
    }

    /// Leaves out the nodes of agents. One registry covers every node, so a node's maintenance is
    /// reported on its services.
    pub fn finish(self) -> Snapshot {
        let Self { mut checks, hosts, agents, resting, .. } = self;
        let (mut hosts, mut services_in_maintenance) = (hosts.iter(), BTreeSet::new());
        checks.retain(|check| {
            let Some(node) = hosts.next().filter(|node| !agents.contains(&***node)) else {
                return false;
            };
            let is_mark = check.id.starts_with(SERVICE_MAINTENANCE);
            if is_mark || resting.contains(&**node) {
                services_in_maintenance.insert(check.service.clone());
            }
            !is_mark
        });
        Snapshot { checks, services_in_maintenance, ..Snapshot::default() }
    }
}
