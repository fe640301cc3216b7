//! The calls behind each kind of write to the catalog. Each looks at its node first, so that a
//! real agent's is never written.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Catalog,
    nodes::{self, Found},
};
use crate::{
    consul::{client::ConsulClient, listing::AGENT_CHECK, wire},
    model::{
        health::CheckResult,
        instance::{HASH_META, Service, ServiceId},
        origin::Origin,
        problem::{Problem, Reason},
        registry::{ServiceWrite, Written},
    },
};

/// One instance's place in the catalog.
pub struct Place<'a> {
    pub catalog: &'a Catalog,
    pub node: &'a str,
    pub id: &'a ServiceId,
    pub origin: &'a Origin,
}

#[derive(Deserialize)]
struct Noted {
    #[serde(rename = "CheckID")]
    id: String,
    #[serde(rename = "Notes", default)]
    notes: String,
}

impl Place<'_> {
    pub async fn register(&self, service_write: &ServiceWrite) -> Result<Written, Problem> {
        let ServiceWrite { instance, results, .. } = service_write;
        let _shared = self.catalog.nodes.read().await;
        let controller = self.catalog.selector.as_controller().await?;
        let mut service = instance.service.clone();
        // Tags that were changed in Consul outlast a repair, though not an edit.
        if let Some(listed) = self.claim_node(&controller).await?
            && service.tag_override
            && listed.meta.get(HASH_META) == service.meta.get(HASH_META)
        {
            service.tags = listed.tags;
        }
        let mut body = nodes::envelope(self.node);
        body["Service"] = wire::catalog_service(&service);
        body["Checks"] = (instance.checks.iter().zip(results))
            .map(|(check, result)| self.check(&check.name, check.notes.as_deref(), result))
            .collect();
        if self.put_as_owner("register", &body).await? == Written::Missing {
            return Err(controller.not_an_agent(&"404 Not Found"));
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
        let mut found = nodes::look(controller, self.node, Some(self.id)).await?;
        if matches!(found, Found::Nothing) {
            self.catalog.memory().maybe_empty.insert(self.node.into());
            let created =
                controller.put(&["catalog", "register"], &nodes::envelope(self.node)).await;
            created.map_err(|problem| problem.at(format!("cannot create node {}", self.node)))?;
            found = nodes::look(controller, self.node, Some(self.id)).await?;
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

    /// Tries the controller's token, and then each that could be the pod's, so that no revoked
    /// token or deleted account keeps a dead pod in Consul.
    pub async fn deregister(&self) -> Result<Written, Problem> {
        let selector = &self.catalog.selector;
        let controller = selector.as_controller().await?;
        // What a token may not read looks like nothing, so only the call itself can say it is gone.
        if matches!(nodes::look(&controller, self.node, Some(self.id)).await?, Found::Agent) {
            return Ok(Written::Missing);
        }
        self.catalog.memory().maybe_empty.insert(self.node.into());
        let body = self.removal("ServiceID", &self.id.to_string())?;
        let is_forbidden = |outcome: &Result<_, Problem>| {
            outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ConsulForbidden)
        };
        let mut outcome = controller.put(&["catalog", "deregister"], &body).await;
        let Some(logins) = selector.workload_logins() else { return outcome };
        let held = logins.workload_tokens().remove(self.origin.namespace());
        for token in held.into_iter().flatten() {
            if is_forbidden(&outcome) {
                outcome = controller.with(Some(token)).put(&["catalog", "deregister"], &body).await;
            }
        }
        if is_forbidden(&outcome) && self.origin.service_account().is_some() {
            return self.put_as_owner("deregister", &body).await;
        }
        outcome
    }

    /// A check is replaced as a whole, so its notes are read first.
    pub async fn update_check(&self, name: &str, result: &CheckResult) -> Result<Written, Problem> {
        let id = self.id.check(name);
        let filter = format!("CheckID == `{id}` or CheckID == `{AGENT_CHECK}`");
        let controller = self.catalog.selector.as_controller().await?;
        let rows: Option<Vec<Noted>> =
            controller.query(&["health", "node", self.node], Some(&filter)).await?;
        let listed = match rows.as_deref() {
            Some([listed]) if listed.id == id => listed,
            _ => return Ok(Written::Missing),
        };
        let mut body = nodes::envelope(self.node);
        body["Check"] = self.check(name, Some(&listed.notes), result);
        self.put_as_owner("register", &body).await
    }

    pub async fn remove_check(&self, check_id: &str) -> Result<Written, Problem> {
        if self.find(&self.catalog.selector.as_controller().await?).await?.is_none() {
            return Ok(Written::Missing);
        }
        self.put_as_owner("deregister", &self.removal("CheckID", check_id)?).await
    }

    async fn find(&self, controller: &ConsulClient<'_>) -> Result<Option<Service>, Problem> {
        Ok(match nodes::look(controller, self.node, Some(self.id)).await? {
            Found::Synthetic { on_it: mut services, .. } => services.pop(),
            Found::Nothing | Found::Agent => None,
        })
    }

    async fn put_as_owner(&self, verb: &str, body: &Value) -> Result<Written, Problem> {
        let selector = &self.catalog.selector;
        selector
            .attempt(Some(self.origin), |client| async move {
                client.put(&["catalog", verb], body).await
            })
            .await
    }

    fn check(&self, name: &str, notes: Option<&str>, result: &CheckResult) -> Value {
        json!({
            "Node": self.node, "ServiceID": self.id, "CheckID": self.id.check(name), "Name": name,
            "Notes": notes.unwrap_or_default(), "Status": result.status, "Output": result.output,
        })
    }

    /// With an empty ID, Consul would remove the whole node.
    fn removal(&self, field: &str, id: &str) -> Result<Value, Problem> {
        if id.is_empty() {
            return Err(Reason::ConsulError.because(format!("Consul lists an empty {field}")));
        }
        Ok(json!({"Node": self.node, field: id}))
    }
}
