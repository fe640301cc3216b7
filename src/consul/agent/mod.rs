//! One Consul agent as a registry.

mod fingerprint;
mod identity;
mod published;
mod writes;

use std::{
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures::{FutureExt, future::BoxFuture};

use self::identity::Identity;
use super::{
    client::{ConsulClient, Reply},
    lanes::Connection,
    listing::{self, AgentService, CheckRow, Values},
    login::Logins,
    selector::TokenSelector,
};
use crate::{
    model::{
        instance::{Service, ServiceId},
        origin::Origin,
        problem::{Problem, Reason},
        registry::{CatalogView, InUse, Inventory, ReadKind, Snapshot, Write, Written},
    },
    registry::Registry,
};

pub struct Agent {
    selector: TokenSelector,
    memory: Mutex<Memory>,
}

/// What the last read found.
#[derive(Default)]
struct Memory {
    identity: Identity,
    /// The agent's name in the catalog. Without `agent:read`, only its checks give it.
    node: Option<String>,
    is_cut_off: bool,
    connection: Option<SocketAddr>,
    /// Changes with the tokens, which calls for a look at whose stamp each service bears.
    tokens: (String, u64),
}

impl Registry for Agent {
    fn read(&self, depth: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        self.selector
            .attempt(None, move |client| async move { self.snapshot(&client, depth).await })
            .boxed()
    }

    fn read_catalog(&self) -> BoxFuture<'_, Result<CatalogView, Problem>> {
        self.published().boxed()
    }

    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        origin: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>> {
        async move {
            match write {
                Write::Deregister => return self.deregister(id, origin).await,
                Write::Unpublish => return self.unpublish(id).await,
                _ => {}
            }
            let write = &write;
            let change = |client| async move { self.change(&client, id, write).await };
            self.selector.attempt(Some(origin), change).await
        }
        .boxed()
    }

    fn retain_tokens<'a>(&'a self, in_use: &'a InUse) -> BoxFuture<'a, Result<(), Problem>> {
        self.selector.retain_tokens(in_use).boxed()
    }
}

impl Agent {
    pub(super) fn new(selector: TokenSelector) -> Self {
        Self { selector, memory: Mutex::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn change(
        &self,
        client: &ConsulClient<'_>,
        id: &ServiceId,
        write: &Write,
    ) -> Result<Written, Problem> {
        match write {
            Write::Register(service_write) => {
                self.memory().identity.agent()?;
                writes::register(client, service_write).await?;
                // Polls would take what the controller may not read for missing, and say nothing.
                if self.selector.workload_logins().is_some() {
                    let found = writes::find(&self.selector.as_controller().await?, id).await;
                    found.map_err(|problem| {
                        problem.at("the controller's own token cannot read it back")
                    })?;
                }
                Ok(Written::Done)
            }
            Write::UpdateCheck { name, result } => {
                writes::update_check(client, &id.check(name), result).await
            }
            Write::RemoveCheck { id } => writes::remove_check(client, id).await,
            Write::Deregister => writes::deregister(client, id, None).await,
            Write::Unpublish => self.unpublish(id).await,
        }
    }

    /// Tries the token that registered the service, then a new one for its account, and then the
    /// controller's own, so that no revoked token or deleted account keeps a dead pod in Consul.
    async fn deregister(&self, id: &ServiceId, origin: &Origin) -> Result<Written, Problem> {
        let mut controller = self.selector.as_controller().await?;
        if self.selector.is_revoked(&controller).await {
            controller = self.selector.as_controller().await?;
        }
        let Some(logins) = self.selector.workload_logins() else {
            let listed = if controller.token.is_some() {
                writes::find(&controller, id).await?
            } else {
                None
            };
            return writes::deregister(&controller, id, listed.as_ref()).await;
        };
        let listed = match writes::find(&controller, id).await {
            Err(problem) if problem.reason == Reason::ConsulForbidden => {
                writes::find(&self.selector.as_owner(origin).await?, id).await
            }
            found => found,
        };
        let Some(listed) = listed? else {
            return Ok(Written::Missing);
        };
        let tokens = logins.workload_tokens().remove(origin.namespace()).unwrap_or_default();
        let registrar = tokens.into_iter().find(|token| fingerprint::is_of(&listed, Some(token)));
        let owner = match registrar.map(|token| controller.with(Some(token))) {
            Some(registrar) if !logins.is_revoked(&registrar).await => Ok(registrar),
            _ => self.selector.as_owner(origin).await,
        };
        if let Ok(owner) = owner {
            match writes::deregister(&owner, id, Some(&listed)).await {
                Err(problem) if problem.reason == Reason::ConsulForbidden => {}
                outcome => return outcome,
            }
        }
        writes::deregister(&controller, id, Some(&listed)).await
    }

    async fn snapshot(
        &self,
        client: &ConsulClient<'_>,
        depth: ReadKind,
    ) -> Result<Snapshot, Problem> {
        let tokens = (
            fingerprint::of("", client.token.as_ref()),
            self.selector.logins().map_or(0, Logins::losses),
        );
        let inventory = if depth == ReadKind::Everything || tokens != self.memory().tokens {
            Some(self.inventory(client).await?)
        } else {
            None
        };
        let Reply { content: checks, connection, .. } =
            client.get::<Values<CheckRow>>(Connection::Poll, &["agent", "checks"]).await?;
        self.selector.note_answer();
        let mut memory = self.memory();
        let reconnected = connection.is_none() || memory.connection != connection;
        (memory.connection, memory.tokens) = (connection, tokens);
        let of_itself = memory.identity.agent().ok().flatten().map(|agent| &agent.node_name);
        if let Some(node) = of_itself.or(checks.0.first().map(|check| &check.node)).cloned() {
            memory.node = Some(node);
        }
        Ok(Snapshot { inventory, reconnected, ..listing::snapshot(checks.0) })
    }

    async fn inventory(&self, client: &ConsulClient<'_>) -> Result<Inventory, Problem> {
        let known = self.memory().identity.clone();
        let identity = known.refresh(client).await?;
        self.memory().identity = identity.clone();
        let name = identity.agent()?.map(|agent| format!("{}/{}", agent.node_name, agent.node_id));
        self.selector.confirm_sight(client).await?;
        let listed =
            client.get::<Values<AgentService, Service>>(Connection::Poll, &["agent", "services"]);
        let mut services = listed.await?.content.0;
        let workload_tokens = self.selector.workload_logins().map(Logins::workload_tokens);
        for service in &mut services {
            let is_current = match (&workload_tokens, Origin::from_meta(&service.meta)) {
                (Some(tokens), Some(origin)) => tokens
                    .get(origin.namespace())
                    .into_iter()
                    .flatten()
                    .any(|token| fingerprint::is_of(service, Some(token))),
                _ => fingerprint::is_of(service, client.token.as_ref()),
            };
            fingerprint::resolve(service, is_current);
        }
        Ok(Inventory { identity: name.into_iter().collect(), services })
    }
}
