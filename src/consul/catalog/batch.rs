//! Carries out several writes to the catalog in one transaction.
//!
//! A transaction is only a faster way. It names the version of each node that it writes to, so it fails
//! if an agent has taken the node. Whatever it fails at, or cannot be seen to have done, is then done by
//! the plain calls, which also give each instance its own error.

use std::collections::{BTreeMap, HashMap};

use super::gather::Outcome;
use crate::{
    consul::{
        client::{
            ConsulClient, Error, ErrorKind,
            endpoints::{
                catalog::{CatalogCheck, CatalogService, NodeRow},
                txn::{self, MOST_OPERATIONS, Operation, Results, StoredCheck},
            },
        },
        translate,
    },
    model::{
        health::CheckResult,
        instance::{HASH_META, Mesh, Service, ServiceId},
        registry::ServiceWrite,
    },
};

/// That of every synthetic node.
pub const ADDRESS: &str = "127.0.0.1";

/// The [`bare_version`] of each node that exists.
pub type NodeVersions = HashMap<String, Option<u64>>;

/// When a node last changed, if it is just as we make them. To name the version of any other node in
/// a transaction would be to write over it.
pub fn bare_version(node: &NodeRow) -> Option<u64> {
    let mut maps = [&node.meta, &node.tagged_addresses].into_iter().flatten();
    let is_bare = node.id.is_empty()
        && node.address == ADDRESS
        && node.locality.is_none()
        && maps.all(BTreeMap::is_empty);
    is_bare.then_some(node.modify_index)
}

pub fn check<'a>(
    node: &'a str,
    id: &ServiceId,
    name: &'a str,
    notes: Option<&'a str>,
    result: &'a CheckResult,
) -> CatalogCheck<'a> {
    CatalogCheck {
        node,
        service_id: id.to_string(),
        id: id.check(name),
        name,
        kind: None,
        notes: notes.unwrap_or_default(),
        status: result.status.into(),
        output: &result.output,
    }
}

pub struct Job {
    pub node: String,
    pub id: ServiceId,
    pub change: Change,
}

pub enum Change {
    /// Only for an instance that the node is not known to have. If Consul skipped the service of an
    /// edit, it would still write the checks.
    Add(ServiceWrite),
    Update {
        name: String,
        result: CheckResult,
    },
}

impl Change {
    /// How many operations it takes, with that for its node. Gives nothing if no transaction can carry it.
    pub fn size(&self) -> Option<usize> {
        let Self::Add(ServiceWrite { instance, .. }) = self else { return Some(2) };
        let Service { mesh, tagged_addresses, ports, tag_override, .. } = &instance.service;
        let is_plain = *mesh == Mesh::Outside
            && tagged_addresses.is_empty()
            && ports.is_empty()
            && !tag_override;
        Some(2 + instance.checks.len()).filter(|size| is_plain && *size <= MOST_OPERATIONS)
    }
}

/// Makes the jobs' changes. `versions` has an index for each node that may be written to, or 0 for one
/// that is to be made. Gives each job's outcome, and the nodes as they now are.
pub async fn send(
    client: &ConsulClient<'_>,
    jobs: &[Job],
    versions: &HashMap<String, u64>,
) -> (Vec<Outcome>, Vec<NodeRow>) {
    let failed = |error: Error| {
        // To try each alone would only add to the load, or to the wait.
        let is_final = matches!(error.kind, ErrorKind::Unreachable | ErrorKind::RateLimited);
        (vec![is_final.then(|| Err(error.into())); jobs.len()], Vec::new())
    };
    let stored = match stored_checks(client, jobs).await {
        Ok(stored) => stored,
        Err(error) => return failed(error),
    };
    let (mut nodes, mut operations, mut is_sent) = (BTreeMap::new(), Vec::new(), Vec::new());
    for job in jobs {
        let planned = versions.get(&job.node).zip(operations_of(job, &stored));
        is_sent.push(planned.is_some());
        if let Some((version, own)) = planned {
            nodes.insert(&job.node, *version);
            operations.extend(own);
        }
    }
    if operations.is_empty() {
        return (vec![None; jobs.len()], Vec::new());
    }
    let guards =
        nodes.into_iter().map(|(node, index)| Operation::expect_node(node, ADDRESS, index));
    let transaction = txn::apply(guards.chain(operations));
    let touched = match client.post(&transaction).await {
        Ok(Results { results }) => results.unwrap_or_default(),
        Err(error) => return failed(error),
    };
    let services = touched.iter().filter_map(|it| it.service.as_ref());
    let hashes: HashMap<_, _> =
        services.filter_map(|it| Some((&it.id, it.meta.as_ref()?.get(HASH_META)?))).collect();
    let is_shown = |job: &Job| match &job.change {
        Change::Add(ServiceWrite { instance, .. }) => (hashes.get(&job.id.to_string()))
            .is_some_and(|hash| instance.service.meta.get(HASH_META) == Some(hash)),
        Change::Update { .. } => true,
    };
    let outcomes = jobs.iter().zip(is_sent).map(|(job, is_sent)| is_sent && is_shown(job));
    let outcomes = outcomes.map(|is_done| is_done.then_some(Ok(()))).collect();
    (outcomes, touched.into_iter().filter_map(|it| it.node).collect())
}

/// The checks that are to be updated, by ID. A check is replaced as a whole, so its notes are needed.
async fn stored_checks(
    client: &ConsulClient<'_>,
    jobs: &[Job],
) -> Result<HashMap<String, StoredCheck>, Error> {
    let wanted: Vec<_> = (jobs.iter())
        .filter_map(|job| match &job.change {
            Change::Update { name, .. } => Some((&*job.node, job.id.check(name))),
            Change::Add(_) => None,
        })
        .collect();
    if wanted.is_empty() {
        return Ok(HashMap::new());
    }
    let read = txn::checks(wanted.into_iter());
    let results = client.find(&read).await?.and_then(|reply| reply.content.results);
    let checks = results.into_iter().flatten().filter_map(|it| it.check);
    Ok(checks.map(|check| (check.id.clone(), check)).collect())
}

fn operations_of(
    Job { node, id, change }: &Job,
    stored: &HashMap<String, StoredCheck>,
) -> Option<Vec<Operation>> {
    Some(match change {
        Change::Add(ServiceWrite { instance, results, .. }) => {
            let service = &instance.service;
            let definition = translate::service_definition(service);
            let set =
                Operation::set_service(node, &CatalogService { name: &service.name, definition });
            let checks = instance.checks.iter().zip(results).map(|(it, result)| {
                let check = check(node, id, &it.name, it.notes.as_deref(), result);
                Operation::set_check(&check, &service.name, None)
            });
            [set].into_iter().chain(checks).collect()
        }
        Change::Update { name, result } => {
            let StoredCheck { notes, service_name, modify_index, .. } =
                stored.get(&id.check(name))?;
            let check = check(node, id, name, Some(notes), result);
            vec![Operation::set_check(&check, service_name, Some(*modify_index))]
        }
    })
}
