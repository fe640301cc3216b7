//! The single reads of discovery, and the proofs that something absent from a list is truly gone.
//!
//! Consul leaves out of a list what the token may not read, and older versions do not say so. Asking
//! what the token may do proves nothing either, because a client agent answers that from a cache. So
//! each proof here is a read that the servers themselves answer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;

use crate::{
    consul::{
        client::{
            ConsulClient, ErrorKind, Get, Reply,
            endpoints::{
                catalog, config,
                health::{self, ServiceEntry},
                txn,
            },
        },
        rights::{ANY_SERVICE, Right, may},
        servers::Servers,
    },
    model::{
        discovery::{InstanceKey, ListedInstance, Listing, NamedPod, Subject},
        health::Status,
        instance::OWNER_META,
        pairs::Pairs,
        problem::{Problem, Reason},
    },
    telemetry::{Call, Metrics},
};

/// A server that has not heard from the leader for longer than this is not believed.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// The name of each service that the token may read, with the tags of all its instances.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub tags: BTreeMap<String, Vec<String>>,
    /// It changes whenever any instance of any service does.
    pub index: u64,
}

impl From<Reply<BTreeMap<String, Option<Vec<String>>>>> for Names {
    fn from(reply: Reply<BTreeMap<String, Option<Vec<String>>>>) -> Self {
        let in_order = |(name, tags): (String, Option<Vec<String>>)| {
            let mut tags = tags.unwrap_or_default();
            tags.sort();
            (name, tags)
        };
        let index = reply.headers.index.unwrap_or_default();
        Self { tags: reply.content.into_iter().map(in_order).collect(), index }
    }
}

pub struct Reader {
    cluster: String,
    servers: Servers,
    metrics: Arc<Metrics>,
}

impl Reader {
    pub(super) fn new(cluster: &str, servers: Servers, metrics: Arc<Metrics>) -> Self {
        Self { cluster: cluster.into(), servers, metrics }
    }

    /// Runs `call` with the controller's token, and counts it. `input` is what the call borrows.
    pub(super) fn ask<'a, I: Sync, T: Send + 'a>(
        &'a self,
        input: &'a I,
        call: for<'c> fn(ConsulClient<'c>, &'c I) -> BoxFuture<'c, Result<T, Problem>>,
    ) -> BoxFuture<'a, Result<T, Problem>> {
        Box::pin(async move {
            let asking = self.servers.ask(async move |selector| {
                selector.attempt(None, move |client| call(client, input)).await
            });
            let outcome = asking.await;
            let failure = outcome.as_ref().err().map(|problem| problem.reason);
            self.metrics.count_call(&self.cluster, Call::IMPORT, failure);
            outcome
        })
    }

    async fn get<T: DeserializeOwned + Send>(&self, get: Get<T>) -> Result<Reply<T>, Problem> {
        let get = get.of_leader();
        self.ask(&get, |client, get| async move { current(client.get(get).await?) }.boxed()).await
    }

    pub async fn names(&self, datacenter: Option<&str>) -> Result<Names, Problem> {
        Ok(self.get(catalog::services().in_datacenter(datacenter)).await?.into())
    }

    /// Lists a service of the cluster's own datacenter once.
    pub async fn instances(&self, name: &str) -> Result<Vec<ListedInstance>, Problem> {
        Ok(self.get(health::service(name)).await?.content.into_iter().map(listed).collect())
    }

    /// Completes a reply that lists a service.
    pub(super) async fn listing(&self, name: &str, entries: Vec<ServiceEntry>) -> Listing {
        let mut instances: Vec<_> = entries.into_iter().map(listed).collect();
        instances.sort_by(|a, b| a.key.cmp(&b.key));
        let blindness = if instances.is_empty() { self.blindness(name).await } else { None };
        Listing { instances, blindness }
    }

    /// This only explains an empty list to the user, so a cached answer or none will do.
    async fn blindness(&self, name: &str) -> Option<Problem> {
        let lacking = self.ask(&name, |client, name| {
            Box::pin(async move {
                Ok(if !may(&client, Right::ReadService(name)).await? {
                    Some(format!("service {name:?}"))
                } else if !may(&client, Right::ReadNode(ANY_SERVICE)).await? {
                    Some("node_prefix \"\"".into())
                } else {
                    None
                })
            })
        });
        let rule = lacking.await.ok()??;
        Some(Reason::ConsulForbidden.because(format!(
            "Consul lists no instance of {name}, but may be hiding some; \
             give the controller's token the right to read {rule}"
        )))
    }

    /// Succeeds only if the servers say that this is no longer an instance of the service.
    pub async fn confirm_gone(&self, subject: &Subject, key: &InstanceKey) -> Result<(), Problem> {
        let read = txn::service(&key.node, &key.id).in_datacenter(subject.datacenter.as_deref());
        let found = self.ask(&read, |client, read| {
            async move { Ok(client.find(read).await?.map(|reply| reply.content.results)) }.boxed()
        });
        let Some(results) = found.await? else { return Ok(()) };
        let rule = match results.unwrap_or_default().first() {
            Some(found) if !found.service.service.eq_ignore_ascii_case(&subject.name) => {
                return Ok(());
            }
            Some(_) => format!("node {:?}", key.node),
            None => format!("service {:?}", subject.name),
        };
        Err(Reason::ConsulForbidden.because(format!(
            "Consul has the instance {key}, and hides it; \
             give the controller's token the right to read {rule}"
        )))
    }

    /// Whether the servers would list a service of this name to the token.
    pub async fn may_read(&self, name: &str) -> Result<bool, Problem> {
        let read = config::service_defaults(name).of_leader();
        self.ask(&read, |client, read| {
            Box::pin(async move {
                match client.find(read).await {
                    Ok(_) => Ok(true),
                    Err(it) if it.kind == ErrorKind::Forbidden && !it.is_unknown_token() => {
                        Ok(false)
                    }
                    Err(error) => Err(error.into()),
                }
            })
        })
        .await
    }
}

/// Refuses the reply of a server that says it is out of touch. Reads go to the leader, but a server
/// may lose that role while it holds a query.
pub(super) fn current<T>(reply: Reply<T>) -> Result<Reply<T>, Problem> {
    let is_silent = reply.headers.last_contact.is_some_and(|since| since > LONGEST_SILENCE);
    if is_silent || reply.headers.known_leader == Some(false) {
        return Err(Reason::ConsulStale.because("the server that answered has lost its leader"));
    }
    Ok(reply)
}

fn listed(ServiceEntry { node, service, checks }: ServiceEntry) -> ListedInstance {
    let statuses = checks.into_iter().flatten().map(|check| Status::from(check.status));
    let meta: Pairs = service.meta.into_iter().flatten().collect();
    ListedInstance {
        key: InstanceKey { node: node.node, id: service.id },
        address: if service.address.is_empty() { node.address } else { service.address },
        port: service.port,
        tags: service.tags.unwrap_or_default(),
        status: statuses.max().unwrap_or(Status::Passing),
        owner: meta.get(OWNER_META).map(String::from),
        pod: NamedPod::from_meta(&meta),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_is_out_of_touch_is_not_believed() {
        for (known_leader, seconds, is_believed) in
            [(true, 0, true), (false, 0, false), (true, 6, false)]
        {
            #[allow(clippy::default_trait_access, reason = "the client does not export the type")]
            let mut reply = Reply { content: (), headers: Default::default(), connection: None };
            reply.headers.known_leader = Some(known_leader);
            reply.headers.last_contact = Some(Duration::from_secs(seconds));
            assert_eq!(current(reply).is_ok(), is_believed);
        }
    }
}
