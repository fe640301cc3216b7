//! Lists objects once, for the commands that run too briefly to need a watch, and for a look past the
//! cache at a synced Service.

use std::{collections::BTreeSet, fmt::Debug};

use kube::{Api, Resource, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    call::{CallError, with_deadline},
    client::{KubeClient, scoped, scopes, sync_scopes},
    network::{ApiIngress, ApiService, ApiSlice, SERVICE_NAME},
    node::ApiNode,
    pod::ApiPod,
    stored::Stored,
};
use crate::{
    api::{FINALIZER, ServiceRegistration},
    engine::{Cache, Change, LiveObjects, Update},
    model::{
        key::Key,
        pod::{Node, Pod},
        resource::Registration,
        settings::Settings,
    },
};

const PAGE: u32 = 200;

impl KubeClient {
    pub async fn list_nodes(&self) -> Result<Vec<Node>, CallError> {
        list(Api::<ApiNode>::all(self.client.clone()), |_| true).await
    }

    /// With no namespace, those of all.
    pub async fn list_gated_pods(&self, namespace: Option<&str>) -> Result<Vec<Pod>, CallError> {
        list(scoped::<ApiPod>(self.client.clone(), namespace), |pod: &Pod| pod.gate.is_some()).await
    }

    /// Those that bear our finalizer. Without the CRD there are none.
    pub async fn list_held_registrations(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<Registration>, CallError> {
        let registrations = scoped::<Stored<ServiceRegistration>>(self.client.clone(), namespace);
        match list(registrations, Registration::has_finalizer).await {
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Fills a cache as the watches would, but with only the pods that a registration could select.
    /// Every registration has the finalizer, since a leader would add it.
    pub async fn list_everything(&self, settings: &Settings) -> Result<Cache, String> {
        let (mut cache, client) = (Cache::default(), || self.client.clone());
        fill(&mut cache, Api::<ApiNode>::all(client()), Update::Node).await?;
        for scope in scopes(&settings.namespaces) {
            let api = scoped::<Stored<ServiceRegistration>>(client(), scope.as_deref());
            let registrations = match list(api, |_: &Registration| true).await {
                Err(error) if error.code() == Some(404) => Vec::new(),
                listed => {
                    listed.map_err(|why| format!("cannot list serviceregistrations: {why}"))?
                }
            };
            for mut registration in registrations {
                registration.finalizers.push(FINALIZER.into());
                cache.apply(Update::Registration(Change::Found(registration).into()));
            }
        }
        let namespaces = |keep: fn(&Registration) -> bool| -> BTreeSet<_> {
            let kept = cache.registrations.all().filter(|it| keep(it));
            kept.map(|it| Some(it.meta.key.namespace.to_string())).collect()
        };
        let (with_pods, mut with_services) =
            (namespaces(|_| true), namespaces(|it| it.service_ref().is_some()));
        for scope in with_pods {
            fill(&mut cache, scoped::<ApiPod>(client(), scope.as_deref()), Update::Pod).await?;
        }
        with_services.extend(sync_scopes(settings));
        for scope in with_services {
            let services = scoped::<ApiService>(client(), scope.as_deref());
            fill(&mut cache, services, |change| Update::Service(change.into())).await?;
        }
        let sync = settings.sync_catalog.to_consul.as_ref();
        for scope in sync_scopes(settings) {
            fill(&mut cache, scoped::<ApiSlice>(client(), scope.as_deref()), Update::Slice).await?;
            if sync.is_some_and(|sync| sync.ingress.is_some()) {
                fill(&mut cache, scoped::<ApiIngress>(client(), scope.as_deref()), Update::Ingress)
                    .await?;
            }
        }
        Ok(cache)
    }

    pub(super) async fn live_service(
        &self,
        key: &Key,
        with_ingresses: bool,
    ) -> Result<LiveObjects, CallError> {
        let (client, scope) = (|| self.client.clone(), Some(&*key.namespace));
        let services = scoped::<ApiService>(client(), scope);
        let Some(service) = with_deadline(services.get_opt(&key.name)).await? else {
            return Ok(LiveObjects::default());
        };
        let its_own = ListParams::default().labels(&format!("{SERVICE_NAME}={}", key.name));
        let slices = list_with(scoped::<ApiSlice>(client(), scope), its_own, |_| true).await?;
        let mut live =
            LiveObjects { service: Some(service.into()), slices, ..LiveObjects::default() };
        if with_ingresses {
            live.ingresses = list(scoped::<ApiIngress>(client(), scope), |_| true).await?;
        }
        Ok(live)
    }
}

pub(super) async fn fill<K, T>(
    cache: &mut Cache,
    api: Api<K>,
    wrap: fn(Change<T>) -> Update,
) -> Result<(), String>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    T: From<K>,
{
    let namespace = api.namespace().map(String::from);
    let listed = list(api, |_: &K| true).await;
    let objects = listed.map_err(|why| format!("cannot list {}: {why}", K::plural(&())))?;
    let keys = objects.iter().map(|object| Key::of(object.meta())).collect();
    for object in objects {
        cache.apply(wrap(Change::Found(object.into())));
    }
    cache.apply(wrap(Change::Listed { namespace, keys }));
    Ok(())
}

pub(super) async fn list<K, T>(api: Api<K>, keep: fn(&T) -> bool) -> Result<Vec<T>, CallError>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    T: From<K>,
{
    list_with(api, ListParams::default(), keep).await
}

async fn list_with<K, T>(
    api: Api<K>,
    params: ListParams,
    keep: fn(&T) -> bool,
) -> Result<Vec<T>, CallError>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    T: From<K>,
{
    let (mut all, mut params) = (Vec::new(), params.limit(PAGE));
    loop {
        let page = with_deadline(api.list(&params)).await?;
        all.extend(page.items.into_iter().map(T::from).filter(keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}
