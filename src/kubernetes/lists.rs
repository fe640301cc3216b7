//! Lists nodes, pods and registrations once. `proconsul purge` uses these lists, because it runs too
//! briefly to need a watch.

use std::fmt::Debug;

use kube::{Api, Resource, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    call::{CallError, with_deadline},
    client::{KubeClient, scoped},
    node::ApiNode,
    pod::ApiPod,
    stored::Stored,
};
use crate::{
    api::ServiceRegistration,
    model::{
        pod::{Node, Pod},
        resource::Registration,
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
}

async fn list<K, T>(api: Api<K>, keep: fn(&T) -> bool) -> Result<Vec<T>, CallError>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    T: From<K>,
{
    let (mut all, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = with_deadline(api.list(&params)).await?;
        all.extend(page.items.into_iter().map(T::from).filter(keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}
