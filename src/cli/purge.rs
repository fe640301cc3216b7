//! `proconsul purge`.

use std::time::Duration;

use futures::{FutureExt, future::LocalBoxFuture};

use super::{
    consul::{ConsulArgs, Resolved},
    installation::Installation,
    output::Error,
};
use crate::{
    api::GoDuration,
    consul::ConsulClusters,
    kubernetes::{Elector, KubeClient, TokenSecret},
    model::{key::Key, settings::Settings},
    purge::{Leases, Purge},
};

pub const EXAMPLES: &str = "\
Examples:
  List what this Kubernetes cluster has left in Consul, and then remove it:
    proconsul purge
    proconsul purge --yes

  Clean up after a Kubernetes cluster that no longer exists:
    proconsul purge --no-kubernetes --owner-id prod-eu --consul-address consul:8500 --yes";

/// Far below any limit on open files.
const CONNECTIONS: usize = 128;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Remove what is found. Without this, it is only listed
    #[arg(long, env = "PROCONSUL_YES")]
    yes: bool,

    /// How long to wait for a leader to stop
    #[arg(long, env = "PROCONSUL_WAIT", value_name = "DURATION", default_value = "0s")]
    wait: GoDuration,

    /// Touch only Consul, for a Kubernetes cluster that no longer exists. It is implied where no
    /// kubeconfig is found
    #[arg(long, env = "PROCONSUL_NO_KUBERNETES", requires = "owner_id")]
    no_kubernetes: bool,

    #[command(flatten)]
    installation: Installation,

    #[command(flatten)]
    consul: ConsulArgs,
}

pub fn run(args: Args) -> Result<(), Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(purge(args))
}

async fn purge(args: Args) -> Result<(), Error> {
    let Args { yes, wait, no_kubernetes, installation, consul } = args;
    let Resolved { destinations, access, switched_off, sync_catalog, .. } =
        consul.resolve(|name| std::env::var(name).ok())?;
    let given = installation.owner_id.clone();
    let (owner, cluster) = match given {
        Some(owner) if no_kubernetes => (owner, None),
        Some(owner) => (owner, KubeClient::connect_if_configured().await?),
        None => {
            let cluster = KubeClient::connect().await?;
            (cluster.id().await?, Some(cluster))
        }
    };
    let settings = Settings {
        owner,
        namespaces: installation.namespaces(),
        clusters: destinations,
        switched_off,
        poll_interval: Duration::ZERO,
        resync_interval: Duration::ZERO,
        max_restarts_per_minute: 0,
        sync_catalog,
    };

    let Some(cluster) = cluster else {
        if settings.clusters.values().any(|cluster| cluster.address.fixed().is_none()) {
            return Err("--consul-address: without Kubernetes there are no nodes to fill it in \
                        from; give any one agent or server, such as http://consul:8500"
                .into());
        }
        return Ok(Purge::new(&settings, &ConsulClusters::new(access, None, CONNECTIONS), yes)
            .run(None)
            .await?);
    };
    let named = cluster.lease(installation.lease_namespace.as_deref(), &installation.lease_name);
    let leases = Leases::find(&cluster, named, &settings).await?;
    let token_secret = leases.to_hold.first().map(|lease| TokenSecret::new(&cluster, lease));
    let clusters = ConsulClusters::new(access, token_secret, CONNECTIONS);
    let mut purge =
        Purge::new(&settings, &clusters, yes).run(Some((&cluster, &leases))).boxed_local();
    for lease in leases.to_hold.iter().filter(|_| yes) {
        let clears_record = leases.covers(lease, &settings) && !settings.clusters.is_empty();
        purge = as_leader(&cluster, lease, wait.0, clears_record, purge).boxed_local();
    }
    let outcome = purge.await;
    clusters.close().await;
    Ok(outcome?)
}

/// Holds the Lease meanwhile, so that no controller puts back what is removed. A purge that covers
/// the whole installation then clears the Lease's record of its registries.
async fn as_leader(
    cluster: &KubeClient,
    lease: &Key,
    patience: Duration,
    clears_record: bool,
    purge: LocalBoxFuture<'_, Result<(), String>>,
) -> Result<(), String> {
    let mut elector = Elector::new(cluster, lease);
    let term = elector
        .acquire_if_vacant(patience)
        .await
        .map_err(|why| format!("cannot take the Lease {lease}: {why}"))?;
    let outcome = tokio::select! {
        Some(outcome) = term.clone().guard(purge) => outcome,
        () = elector.hold(&term) => Err(format!("lost the Lease {lease} half way; run it again")),
    };
    if clears_record && outcome.is_ok() {
        elector.record([].into());
    }
    elector.release().await;
    outcome
}
