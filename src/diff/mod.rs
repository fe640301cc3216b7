//! `proconsul diff`: what a controller with these settings would change in Consul.
//!
//! It builds the same engine as a leader does, from one list of the cluster's objects. It shows that
//! engine each registry, and carries out none of its effects.

mod compare;
mod report;

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream};

pub use self::report::Report;
use crate::{
    consul::{ConsulClusters, Right, node_prefix},
    engine::{Cache, Engine, Input},
    model::{
        problem::{Problem, Reason},
        registry::{ReadKind, Snapshot},
        registry_key::{RegistryKey, RegistryTemplates},
        settings::Settings,
        time::Timestamp,
    },
};

const READS_IN_FLIGHT: usize = 16;

/// `recorded` are the registries that the installation's Lease lists.
pub async fn find(
    settings: Arc<Settings>,
    consul: &ConsulClusters,
    cache: Cache,
    recorded: RegistryTemplates,
) -> Report {
    let now = Timestamp::default();
    let mut engine = Engine::new(settings.clone(), cache, recorded, now);
    let mut keys = engine.registries();
    keys.retain(|key| !key.kind.routes_by_gate());
    // A synthetic node may have to be reached through an agent that has answered.
    let (nodes, others): (Vec<_>, _) = keys.into_iter().partition(|key| key.node.is_some());
    let mut read = BTreeMap::new();
    for keys in [others, nodes] {
        let reads = stream::iter(keys).map(async |key| {
            let outcome = list(consul, &settings, &key).await;
            (key, outcome)
        });
        read.extend(reads.buffered(READS_IN_FLIGHT).collect::<Vec<_>>().await);
    }
    for (key, outcome) in &read {
        engine.handle(Input::Read(key.clone(), outcome.clone()), now);
    }

    let mut report = Report::default();
    let expectations = engine.expectations();
    for (key, outcome) in read {
        let is_used = expectations.iter().any(|it| it.registry.as_ref() == Some(&key));
        match outcome {
            Ok(snapshot) => {
                compare::registry(&settings, &key, &snapshot, &expectations, &mut report);
            }
            // A node may well have no agent.
            Err(problem)
                if !is_used
                    && problem.reason == Reason::ConsulUnreachable
                    && key.kind.runs_checks() =>
            {
                report.warnings.push(problem.message);
            }
            // Through a port-forward, the controller's own address seems a former one, and is out of reach.
            Err(problem) if key.is_former => report.warnings.push(format!(
                "the Lease lists another address, which was not looked at: {}",
                problem.message
            )),
            Err(problem) => report.errors.push(problem.message),
        }
    }
    let problems = engine.source_problems().into_iter();
    report.warnings.extend(problems.map(|(object, problem)| format!("{object}: {problem}")));
    report.warn_if_empty();
    report
}

async fn list(
    consul: &ConsulClusters,
    settings: &Settings,
    key: &RegistryKey,
) -> Result<Snapshot, Problem> {
    let unknown =
        || Reason::ClusterNotFound.because(format!("there is no cluster {}", key.cluster));
    let registry = consul.registry(&settings.owner, key).ok_or_else(unknown)?;
    let snapshot = registry.read(ReadKind::Everything).await?;
    if key.kind.syncs_to_catalog() {
        // Its only use here is to show that this agent reaches the servers.
        registry.read_catalog(None).await.ok();
        return Ok(snapshot);
    }
    // Consul hides the nodes that the token may not read, and all their instances would then seem new.
    let node = node_prefix(&settings.owner) + "any";
    if key.kind.lists_slowly() && !consul.may(key, Right::ReadNode(&node)).await? {
        let why = format!("the token may not read the node {node}; give one that may");
        return Err(Reason::ConsulForbidden.because(why));
    }
    Ok(snapshot)
}
