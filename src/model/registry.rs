//! What is read from a registry, and what is written to one.

use std::{collections::BTreeSet, sync::Arc};

use arcstr::ArcStr;

use super::{
    health::{CheckResult, Status},
    instance::{Instance, Kind, Service, ServiceId},
    problem::Problem,
    text::excerpt,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadKind {
    /// A poll that may leave out each instance whose checks are as the last read gave them. It must
    /// cover these instances all the same. It is asked for only if the last read succeeded.
    Changes(Vec<ServiceId>),
    /// A poll that lists every check.
    Checks,
    /// A resync, which lists the services too.
    Everything,
}

/// What a registry holds, for all owners.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub extent: Extent,
    pub checks: Vec<ListedCheck>,
    /// Present for [`ReadKind::Everything`], and whenever else the registry sees a need.
    pub inventory: Option<Inventory>,
    pub services_in_maintenance: BTreeSet<ServiceId>,
    pub node_in_maintenance: bool,
    /// The answer came over a new connection, so the agent may have restarted since the last.
    pub reconnected: bool,
}

/// What a snapshot speaks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    All,
    /// Only these instances, some of which may have no checks any more. The registry has just
    /// confirmed that all else is as it was, the maintenance of its node included.
    Only(BTreeSet<ServiceId>),
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The agent's name, or the servers' addresses, if we may read them. Two addresses can lead to
    /// one registry.
    pub identity: BTreeSet<String>,
    pub services: Vec<Service>,
}

/// What the catalog holds of one registry: an agent's node, or all our synthetic nodes.
#[derive(Clone, Debug, Default)]
pub struct CatalogView {
    pub inventory: Inventory,
    /// Of an agent's node only, since the catalog as a registry is polled for its checks.
    pub checks: Vec<ListedCheck>,
    /// Our token may not see the agent's node, so the lists say nothing.
    pub is_hidden: bool,
    /// Why the agent could not ask the servers itself, if another agent had to.
    pub cut_off: Option<Problem>,
}

#[derive(Clone, Debug)]
pub struct ListedCheck {
    pub service: ServiceId,
    pub id: String,
    pub reading: ObservedCheck,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObservedCheck {
    /// Unknown where the registry does not say.
    pub kind: Option<Kind>,
    pub source: StatusSource,
    pub result: CheckResult,
}

/// Where a status comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatusSource {
    /// The check has not run, or its output is discarded, which looks the same.
    Initial,
    Result,
    /// Its TTL ran out.
    Expired,
}

/// What an agent shows once a TTL has run out, and so what we show where there is no agent.
pub const TTL_EXPIRED: &str = "TTL expired";

impl ObservedCheck {
    /// A registry keeps only a status and an output, so the source has to be told from those.
    pub fn of(kind: Option<Kind>, status: Status, output: &str) -> Self {
        let is_expired = output
            .strip_prefix(TTL_EXPIRED)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(" (last output"));
        let source = match status {
            _ if output.is_empty() => StatusSource::Initial,
            Status::Critical if is_expired => StatusSource::Expired,
            _ => StatusSource::Result,
        };
        Self { kind, source, result: status.saying(excerpt(output)) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// The service and all its checks, in one step.
    Register(ServiceWrite),
    Deregister,
    /// Takes out of the catalog what an agent has let go of, and has failed to pass on.
    Unpublish,
    UpdateCheck {
        name: ArcStr,
        result: CheckResult,
    },
    RemoveCheck {
        id: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceWrite {
    pub instance: Arc<Instance>,
    /// The best that is known of each of the instance's checks. An agent takes only the status,
    /// and only for a check that is new to it.
    pub results: Vec<CheckResult>,
    /// The names of checks that the registry has under another kind.
    pub changed_kind: Vec<ArcStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    /// There is no such service or check.
    Missing,
}

/// What the instances in a cluster depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InUse {
    /// Service accounts, as namespace and name. An instance whose account is unknown has no name,
    /// and may be any account's of its namespace.
    pub accounts: BTreeSet<(String, Option<String>)>,
    /// Kubernetes nodes.
    pub nodes: BTreeSet<String>,
    /// The Kubernetes nodes that exist and have no instance.
    pub idle_nodes: BTreeSet<String>,
}
