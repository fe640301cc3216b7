//! Connects to the API server. The other files of this module add their calls to [`KubeClient`].

use std::{collections::BTreeSet, env, net::IpAddr, path::Path, sync::Arc, time::Duration};

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Namespace};
use kube::{
    Api, Client, Config, Resource,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
};
use tokio::sync::Semaphore;

use super::call::with_deadline;
use crate::model::settings::Settings;

/// The engine's requests that are under way at once. Each takes a connection.
const CALLS_IN_FLIGHT: usize = 64;
const READ_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("found no Kubernetes cluster; run in a pod, or set KUBECONFIG")]
    NoConfig(#[from] kube::config::InferConfigError),
    #[error("cannot read the kubeconfig")]
    BadFile(#[from] kube::config::KubeconfigError),
    #[error("cannot use the Kubernetes configuration")]
    BadConfig(#[from] kube::Error),
}

#[derive(Clone)]
pub struct KubeClient {
    /// For calls and exec streams. It retries nothing, since a refused eviction is a 429.
    pub client: Client,
    /// For watches, whose lists need a read timeout that a quiet exec stream must not have.
    pub(super) watching: Client,
    /// For the Lease alone, so that a renewal waits behind no other call.
    pub(super) electing: Client,
    /// Makes more clients like `electing`. Unset for a client that was given to us.
    pub(super) config: Option<Arc<Config>>,
    pub(super) calls: Arc<Semaphore>,
    pub(super) events: Arc<EventQueue>,
    /// Names this process in the Lease and in Events.
    pub(super) identity: String,
    pub(super) auth: Arc<AuthInfo>,
}

/// Events wait apart from other calls, so that a burst of them delays no gate and no restart.
pub(super) struct EventQueue {
    pub waiting: Semaphore,
    pub in_flight: Semaphore,
}

impl Default for EventQueue {
    fn default() -> Self {
        Self { waiting: Semaphore::new(2000), in_flight: Semaphore::new(8) }
    }
}

impl KubeClient {
    pub async fn connect() -> Result<Self, ConnectError> {
        Self::connect_to(None, None).await
    }

    /// With neither a file nor a context, the configuration is found as a controller finds its own.
    pub async fn connect_to(
        file: Option<&Path>,
        context: Option<String>,
    ) -> Result<Self, ConnectError> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match file {
            Some(file) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        config.default_retry = false;
        config.proxy_url.take_if(|proxy| is_exempt(&config.cluster_url, proxy));
        let (client, electing) = (config.clone().try_into()?, config.clone().try_into()?);
        let plain = Some(Arc::new(config.clone()));
        config.read_timeout = Some(READ_TIMEOUT);
        let host = hostname::get().unwrap_or_default();
        Ok(Self {
            client,
            electing,
            config: plain,
            calls: Semaphore::new(CALLS_IN_FLIGHT).into(),
            events: Arc::default(),
            identity: format!("{}_{:08x}", host.display(), fastrand::u32(..)),
            auth: Arc::new(config.auth_info.clone()),
            watching: Client::try_from(config)?,
        })
    }

    /// Makes every call through `client`. `token` stands for the pod's service account token.
    #[cfg(test)]
    pub fn for_tests(client: Client, identity: &str, token: &str) -> Self {
        Self {
            watching: client.clone(),
            electing: client.clone(),
            config: None,
            client,
            calls: Semaphore::new(CALLS_IN_FLIGHT).into(),
            events: Arc::default(),
            identity: identity.into(),
            auth: Arc::new(AuthInfo { token: Some(token.into()), ..AuthInfo::default() }),
        }
    }

    /// Gives nothing only where no configuration is named or found. One that is broken is an error.
    pub async fn connect_if_configured() -> Result<Option<Self>, ConnectError> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_configured = is_set("KUBECONFIG")
            || is_set("KUBERNETES_SERVICE_HOST")
            || env::home_dir()
                .is_some_and(|home| home.join(".kube/config").symlink_metadata().is_ok());
        Ok(if is_configured { Some(Self::connect().await?) } else { None })
    }

    /// The UID of the `kube-system` namespace, which is the nearest thing to a cluster's ID.
    pub async fn id(&self) -> Result<String, String> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let namespace = with_deadline(namespaces.get_metadata("kube-system")).await.map_err(|why| {
            format!("cannot read the namespace kube-system, whose UID is the default --owner-id: {why}")
        })?;
        Ok(namespace.metadata.uid.unwrap_or_default())
    }

    pub async fn await_id(&self) -> String {
        loop {
            match self.id().await {
                Ok(id) => return id,
                Err(why) => tracing::error!("{why}"),
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    }
}

/// As in kubectl, `HTTPS_PROXY` is never used for this machine itself, as with kind, nor for plain HTTP.
fn is_exempt(server: &http::Uri, proxy: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let names_it =
        |name: &&str| env::var(name).is_ok_and(|url| url.parse().ok().as_ref() == Some(proxy));
    (is_local || server.scheme_str() == Some("http"))
        && ["HTTPS_PROXY", "https_proxy"].iter().any(names_it)
}

/// With no namespace, the objects of all.
pub(super) fn scoped<K>(client: Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    match namespace {
        Some(namespace) => Api::namespaced(client, namespace),
        None => Api::all(client),
    }
}

/// Each of these namespaces, or if there are none, the one scope that stands for all.
pub(super) fn scopes(namespaces: &[String]) -> Vec<Option<String>> {
    namespaces.iter().cloned().map(Some).chain(namespaces.is_empty().then_some(None)).collect()
}

/// The fewest scopes that hold every namespace of the catalog sync.
pub(super) fn sync_scopes(settings: &Settings) -> Vec<Option<String>> {
    let Some(sync) = &settings.sync_catalog.to_consul else { return Vec::new() };
    let named = if settings.namespaces.is_empty() {
        &sync.allowed_namespaces
    } else {
        &settings.namespaces
    };
    if named.iter().any(|name| name == "*") {
        return vec![None];
    }
    let covered: BTreeSet<_> = named.iter().filter(|name| sync.covers(name)).cloned().collect();
    covered.into_iter().map(Some).collect()
}
