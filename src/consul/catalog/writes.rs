//! Carries out each kind of write to the catalog. Each write looks at its node first, so that the
//! node of a real agent is never changed. Registrations and results that come together share a
//! transaction, if they can.

use std::collections::HashMap;

use super::{
    batch::{self, Change, Job, bare_version},
    gather::{Gathered, Outcome},
    nodes::{self, Found},
    state::Catalog,
};
use crate::{
    consul::{
        client::{
            ConsulClient, Error, ErrorKind, Filter, Put,
            endpoints::{
                catalog::{self, CatalogService, Registration},
                health,
                rows::AGENT_CHECK,
                txn::MOST_OPERATIONS,
            },
        },
        selector::TokenSelector,
        translate,
    },
    model::{
        health::CheckResult,
        instance::{HASH_META, Service, ServiceId},
        origin::Origin,
        problem::{Problem, Reason},
        registry::{ServiceWrite, Written},
    },
};

/// Writes one instance, on the node where it belongs.
pub struct InstanceWriter<'a> {
    pub catalog: &'a Catalog,
    pub node: &'a str,
    pub id: &'a ServiceId,
    pub origin: &'a Origin,
}

impl InstanceWriter<'_> {
    pub async fn register(&self, service_write: &ServiceWrite) -> Result<Written, Problem> {
        let _shared = self.catalog.nodes.read().await;
        let is_new = !self.catalog.memory().homes.contains_key(self.id);
        let change = is_new.then(|| Change::Add(service_write.clone()));
        match self.gather(change).await {
            Some(Gathered::Ended(outcome)) => {
                outcome?;
                self.catalog.memory().homes.insert(self.id.clone(), self.node.into());
                Ok(Written::Done)
            }
            _turn => {
                self.catalog.lone_writes.other(Box::pin(self.register_alone(service_write))).await
            }
        }
    }

    /// Gives nothing for a change that no transaction can carry. With workload tokens there is none,
    /// since each has a token of its own, and no right to its node.
    async fn gather(&self, change: Option<Change>) -> Option<Gathered<'_>> {
        let change = change.filter(|_| self.catalog.selector.workload_logins().is_none())?;
        let size = change.size()?;
        let job = Job { node: self.node.into(), id: self.id.clone(), change };
        let send = |jobs| Box::pin(send_batch(self.catalog, jobs));
        Some(self.catalog.gatherer.submit((job, size), MOST_OPERATIONS, send).await)
    }

    async fn register_alone(&self, service_write: &ServiceWrite) -> Result<Written, Problem> {
        let ServiceWrite { instance, results, .. } = service_write;
        let controller = self.catalog.selector.as_controller().await?;
        let mut service = instance.service.clone();
        // Tags that were changed in Consul outlast a repair, though not an edit.
        if let Some(listed) = self.claim_node(&controller).await?
            && service.tag_override
            && listed.meta.get(HASH_META) == service.meta.get(HASH_META)
        {
            service.tags = listed.tags;
        }
        let definition = translate::service_definition(&service);
        let checks = (instance.checks.iter().zip(results)).map(|(check, result)| {
            batch::check(self.node, self.id, &check.name, check.notes.as_deref(), result)
        });
        let register = catalog::register(&Registration {
            service: Some(CatalogService { name: &service.name, definition }),
            checks: Some(checks.collect()),
            ..nodes::envelope(self.node)
        });
        if self.put_as_owner(&register).await? == Written::Missing {
            return Err(controller.endpoint_missing().into());
        }
        self.catalog.memory().homes.insert(self.id.clone(), self.node.into());
        // Polls would take what the controller may not read for missing, and say nothing.
        if self.catalog.selector.workload_logins().is_some()
            && self.find(&controller).await?.is_none()
        {
            return Err(Reason::ConsulForbidden
                .because("the controller's own token cannot read it back; it needs service:read"));
        }
        Ok(Written::Done)
    }

    /// Makes sure that the node is there and ours, and gives the service as it is listed on it.
    /// The controller creates the node, so that a workload's token needs no right to nodes.
    async fn claim_node(&self, controller: &ConsulClient<'_>) -> Result<Option<Service>, Problem> {
        let mut found = self.catalog.look(controller, self.node, Some(self.id)).await?;
        if matches!(found, Found::Nothing) {
            self.catalog.memory().maybe_empty.insert(self.node.into());
            let created = controller.put(&catalog::register(&nodes::envelope(self.node))).await;
            created.map_err(|error| {
                Problem::from(error).at(format!("cannot create node {}", self.node))
            })?;
            found = self.catalog.look(controller, self.node, Some(self.id)).await?;
        }
        match found {
            Found::Synthetic { on_it: mut services, .. } => Ok(services.pop()),
            Found::Agent => Err(nodes::taken(self.node)),
            Found::Nothing => Err(Reason::ConsulForbidden.because(format!(
                "cannot read node {}; the token needs node:write on it",
                self.node
            ))),
        }
    }

    pub async fn deregister(&self) -> Result<Written, Problem> {
        let selector = &self.catalog.selector;
        let controller = selector.as_controller().await?;
        // A service that the token may not read looks absent, so the removal is sent anyway.
        if matches!(nodes::look(&controller, self.node, Some(self.id)).await?, Found::Agent) {
            return Ok(Written::Missing);
        }
        self.catalog.memory().maybe_empty.insert(self.node.into());
        remove_service(selector, self.node, self.id, self.origin).await
    }

    pub async fn update_check(&self, name: &str, result: &CheckResult) -> Result<Written, Problem> {
        match self.gather(Some(Change::Update { name: name.into(), result: result.clone() })).await
        {
            Some(Gathered::Ended(outcome)) => outcome.map(|()| Written::Done),
            _turn => {
                self.catalog.lone_writes.other(Box::pin(self.update_alone(name, result))).await
            }
        }
    }

    /// A check is replaced as a whole, so its notes are read first.
    async fn update_alone(&self, name: &str, result: &CheckResult) -> Result<Written, Problem> {
        let id = self.id.check(name);
        let filter = Filter::check_ids(&[&id, AGENT_CHECK]);
        let controller = self.catalog.selector.as_controller().await?;
        let notes = health::node_check_notes(self.node).of_leader().filtered(filter);
        let rows = controller.get(&notes).await?.content;
        let listed = match rows.as_deref() {
            Some([listed]) if listed.id == id => listed,
            _ => return Ok(Written::Missing),
        };
        let check = Some(batch::check(self.node, self.id, name, Some(&listed.notes), result));
        let register = catalog::register(&Registration { check, ..nodes::envelope(self.node) });
        self.put_as_owner(&register).await
    }

    pub async fn remove_check(&self, check_id: &str) -> Result<Written, Problem> {
        if self.find(&self.catalog.selector.as_controller().await?).await?.is_none() {
            return Ok(Written::Missing);
        }
        let removal = catalog::deregister_check(self.node, non_empty("CheckID", check_id)?);
        self.put_as_owner(&removal).await
    }

    async fn find(&self, controller: &ConsulClient<'_>) -> Result<Option<Service>, Problem> {
        Ok(match nodes::look(controller, self.node, Some(self.id)).await? {
            Found::Synthetic { on_it: mut services, .. } => services.pop(),
            Found::Nothing | Found::Agent => None,
        })
    }

    async fn put_as_owner(&self, put: &Put) -> Result<Written, Problem> {
        let selector = &self.catalog.selector;
        selector
            .attempt(Some(self.origin), |client| async move { Ok(client.put(put).await?.into()) })
            .await
    }
}

async fn send_batch(catalog: &Catalog, jobs: Vec<Job>) -> Vec<Outcome> {
    let client = match catalog.selector.as_controller().await {
        Ok(client) => client,
        Err(problem) => return vec![Some(Err(problem)); jobs.len()],
    };
    let mut versions = HashMap::new();
    for Job { node, change, .. } in &jobs {
        let mut memory = catalog.memory();
        match (memory.versions.get(node).copied(), change) {
            (Some(version), _) => versions.extend(version.map(|index| (node.clone(), index))),
            (None, Change::Add(_)) => {
                memory.maybe_empty.insert(node.clone());
                versions.insert(node.clone(), 0);
            }
            (None, Change::Update { .. }) => {}
        }
    }
    let (outcomes, nodes) = batch::send(&client, &jobs, &versions).await;
    let versions = nodes.iter().map(|node| (node.node.clone(), bare_version(node)));
    catalog.memory().versions.extend(versions);
    outcomes
}

/// Tries the controller's token, and then each that could be the pod's, so that no revoked token or
/// deleted account keeps a dead pod in Consul.
pub async fn remove_service(
    selector: &TokenSelector,
    node: &str,
    id: &ServiceId,
    origin: &Origin,
) -> Result<Written, Problem> {
    let controller = selector.as_controller().await?;
    let id = id.to_string();
    let removal = catalog::deregister_service(node, non_empty("ServiceID", &id)?);
    let is_forbidden = |outcome: &Result<_, Error>| {
        outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Forbidden)
    };
    let mut outcome = controller.put(&removal).await;
    let Some(logins) = selector.workload_logins() else { return Ok(outcome?.into()) };
    let held = logins.workload_tokens().remove(origin.namespace());
    for token in held.into_iter().flatten() {
        if is_forbidden(&outcome) {
            outcome = controller.with_token(Some(token)).put(&removal).await;
        }
    }
    if is_forbidden(&outcome) && origin.service_account().is_some() {
        let removal = &removal;
        return selector
            .attempt(Some(origin), |client| async move { Ok(client.put(removal).await?.into()) })
            .await;
    }
    Ok(outcome?.into())
}

/// Refuses to remove something by an empty ID, because Consul would remove the whole node.
pub fn non_empty<'a>(field: &str, id: &'a str) -> Result<&'a str, Problem> {
    if id.is_empty() {
        return Err(Reason::ConsulError.because(format!("Consul lists an empty {field}")));
    }
    Ok(id)
}
