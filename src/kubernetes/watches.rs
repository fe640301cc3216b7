//! All the watches that feed the engine's cache.
//!
//! Pods, nodes, registrations and policies are always watched. Services, `EndpointSlice`s and Ingresses
//! are watched where the catalog sync needs them. A namespace's Services are also watched for as long
//! as one of its registrations has a `serviceRef`.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt::Debug,
};

use kube::{Api, Client, Resource, runtime::watcher::Config};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{
    client::{KubeClient, scoped, scopes, sync_scopes},
    network::{ApiIngress, ApiService, ApiSlice, SERVICE_NAME},
    node::ApiNode,
    pod::ApiPod,
    stored::Stored,
    watch::{News, OnRefusal, Watch},
};
use crate::{
    api::{CheckRestart, ServiceRegistration},
    engine::{Change, Update},
    model::{key::Key, resource::Registration, settings::Settings},
};

pub struct Watches {
    client: Client,
    tasks: JoinSet<()>,
    channel: (mpsc::Sender<News>, mpsc::Receiver<News>),
    /// By the number of each watch that runs.
    running: BTreeMap<u64, AbortHandle>,
    started: u64,
    /// The watches that have yet to complete their first list.
    unlisted: BTreeSet<u64>,
    /// Where the sync watches Services anyway. No name stands for all namespaces.
    synced: Vec<Option<String>>,
    /// The registrations that have a `serviceRef`, and the watch that serves each namespace of them.
    referring: BTreeSet<Key>,
    on_demand: BTreeMap<String, u64>,
    unwatched: VecDeque<String>,
}

impl Watches {
    pub fn start(cluster: &KubeClient, settings: &Settings) -> Self {
        let mut all = Self {
            client: cluster.watching.clone(),
            tasks: JoinSet::new(),
            channel: mpsc::channel(64),
            running: BTreeMap::new(),
            started: 0,
            unlisted: BTreeSet::new(),
            synced: sync_scopes(settings),
            referring: BTreeSet::new(),
            on_demand: BTreeMap::new(),
            unwatched: VecDeque::new(),
        };
        let (client, plain) = (|| cluster.watching.clone(), Config::default);
        all.add(Api::<ApiNode>::all(client()), plain(), OnRefusal::Wait, Update::Node);
        for scope in scopes(&settings.namespaces) {
            let scope = scope.as_deref();
            // A namespace that is deleted takes our right to its pods with it, and must not keep the
            // others from being served.
            let on_refusal = if scope.is_some() { OnRefusal::Tell } else { OnRefusal::Wait };
            all.add(scoped::<ApiPod>(client(), scope), plain(), on_refusal, Update::Pod);
            let registrations = scoped::<Stored<ServiceRegistration>>(client(), scope);
            all.add(registrations, plain(), OnRefusal::Wait, |it| Update::Registration(it.into()));
            let policies = scoped::<Stored<CheckRestart>>(client(), scope);
            all.add(policies, plain(), OnRefusal::Wait, |it| Update::Policy(it.into()));
        }
        let Some(sync) = &settings.sync_catalog.to_consul else { return all };
        let denied =
            sync.denied_namespaces.iter().map(|name| format!("metadata.namespace!={name}"));
        let covered = plain().fields(&denied.collect::<Vec<_>>().join(","));
        for scope in all.synced.clone() {
            let scope = scope.as_deref();
            all.add_services(scope);
            let config = covered.clone().labels(SERVICE_NAME);
            all.add(scoped::<ApiSlice>(client(), scope), config, OnRefusal::Tell, Update::Slice);
            if sync.ingress.is_some() {
                let ingresses = scoped::<ApiIngress>(client(), scope);
                all.add(ingresses, covered.clone(), OnRefusal::Tell, Update::Ingress);
            }
        }
        all
    }

    /// Whether the updates so far add up to the whole cluster.
    pub fn have_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    /// Gives nothing only if a watch has died. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Update> {
        if let Some(namespace) = self.unwatched.pop_front() {
            return Some(Update::Service(Change::Unwatched(namespace).into()));
        }
        loop {
            let News { watch, update, is_whole } = tokio::select! {
                news = self.channel.1.recv() => news?,
                ended = self.tasks.join_next() => match ended {
                    Some(Err(stopped)) if stopped.is_cancelled() => continue,
                    _ => return None,
                },
            };
            if !self.running.contains_key(&watch) {
                continue;
            }
            if is_whole {
                self.unlisted.remove(&watch);
            }
            if let Update::Registration(change) = &update {
                self.follow_references(change);
            }
            return Some(update);
        }
    }

    fn follow_references(&mut self, change: &Change<Registration>) {
        let before = self.referring.len();
        match change {
            Change::Applied(it) | Change::Found(it) if it.service_ref().is_some() => {
                self.referring.insert(it.meta.key.clone());
            }
            Change::Applied(it) | Change::Found(it) => drop(self.referring.remove(&it.meta.key)),
            Change::Deleted(key) => drop(self.referring.remove(key)),
            Change::Listed { namespace, keys } => self.referring.retain(|key| {
                keys.contains(key) || namespace.as_ref().is_some_and(|it| *it != key.namespace)
            }),
            Change::Forbidden { .. } | Change::Unwatched(_) => {}
        }
        if self.referring.len() == before || self.synced.contains(&None) {
            return;
        }
        let mut needed: BTreeSet<_> =
            self.referring.iter().map(|it| it.namespace.to_string()).collect();
        needed.retain(|namespace| !self.synced.iter().flatten().any(|it| it == namespace));
        for (namespace, watch) in self.on_demand.extract_if(.., |it, _| !needed.contains(it)) {
            self.running.remove(&watch).inspect(AbortHandle::abort);
            self.unlisted.remove(&watch);
            self.unwatched.push_back(namespace);
        }
        for namespace in needed {
            if !self.on_demand.contains_key(&namespace) {
                let watch = self.add_services(Some(&namespace));
                self.on_demand.insert(namespace, watch);
            }
        }
    }

    fn add_services(&mut self, scope: Option<&str>) -> u64 {
        let services = scoped::<ApiService>(self.client.clone(), scope);
        self.add(services, Config::default(), OnRefusal::Tell, |it| Update::Service(it.into()))
    }

    fn add<K, T>(
        &mut self,
        api: Api<K>,
        config: Config,
        on_refusal: OnRefusal,
        wrap: fn(Change<T>) -> Update,
    ) -> u64
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
        T: From<K> + Send + 'static,
    {
        self.started += 1;
        let (number, sender) = (self.started, self.channel.0.clone());
        let watch = Watch { number, api, config, on_refusal, wrap, sender };
        self.running.insert(number, self.tasks.spawn(watch.run()));
        self.unlisted.insert(number);
        number
    }
}
