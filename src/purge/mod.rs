//! Removes all that an installation has left behind, or only lists it.
//!
//! ```text
//! each Consul cluster: known addresses ─▶ what the catalog still shows ─▶ tokens
//! Kubernetes:          finalizers ─▶ pods that wait on our gate
//! ```
//!
//! One thing that cannot be removed stops no other in Consul. Each is named, and the purge then
//! fails and leaves the finalizers, so that the registrations still say what was there.

mod consul;
mod kubernetes;
mod leases;
mod sight;

use std::{collections::BTreeSet, fmt::Display};

pub use leases::Leases;

use crate::{
    consul::ConsulClusters,
    kubernetes::KubeClient,
    model::{key::Key, registry_key::RegistryTemplate, resource::Registration, settings::Settings},
};

pub struct Purge<'a> {
    settings: &'a Settings,
    clusters: &'a ConsulClusters,
    /// Whether to remove things, as opposed to listing them.
    for_real: bool,
    /// Those that bear this installation's finalizer. Unknown without Kubernetes.
    registrations: Option<Vec<Registration>>,
    /// The registrations of which an instance was found in the cluster in hand.
    seen: BTreeSet<Key>,
    /// The addresses that the controller used in place of those that were given.
    other_addresses: Vec<RegistryTemplate>,
    /// A token may read only some services.
    has_blind_spots: bool,
    found: usize,
    failures: usize,
}

impl<'a> Purge<'a> {
    pub fn new(settings: &'a Settings, clusters: &'a ConsulClusters, for_real: bool) -> Self {
        Self {
            settings,
            clusters,
            for_real,
            registrations: None,
            seen: BTreeSet::new(),
            other_addresses: Vec::new(),
            has_blind_spots: false,
            found: 0,
            failures: 0,
        }
    }

    pub async fn run(mut self, kubernetes: Option<(&KubeClient, &Leases)>) -> Result<(), String> {
        let mut nodes = Vec::new();
        if let Some((cluster, leases)) = kubernetes {
            nodes =
                cluster.list_nodes().await.map_err(|why| format!("cannot list nodes: {why}"))?;
            self.other_addresses = leases.other_addresses(self.settings);
            self.registrations = Some(self.find_registrations(cluster, leases).await);
        }
        for (name, destination) in &self.settings.clusters {
            self.seen.clear();
            self.purge_cluster(name, &destination.address, &nodes).await;
        }
        if let Some((cluster, leases)) = kubernetes {
            for used in leases.unvisited(self.settings) {
                self.fail(format!(
                    "the controller also has instances at {used}; add it, with its mode and token, to \
                     the clusters of --config"
                ));
            }
            self.purge_kubernetes(cluster).await;
        }
        let owner = &self.settings.owner;
        let among =
            if self.has_blind_spots { " among the services that the token may read" } else { "" };
        match self {
            Self { failures: 1.., .. } => return Err("the purge is not complete; see above".into()),
            Self { found: 0, .. } => say(format!("Found nothing of the owner {owner}{among}.")),
            Self { for_real: true, .. } => {
                say(format!("Nothing of the owner {owner} is left{among}."));
            }
            Self { .. } => say("Nothing was changed. Add --yes to remove these."),
        }
        Ok(())
    }

    /// Removes one thing if this is for real, and says how it went.
    async fn remove<E: Display>(
        &mut self,
        what: String,
        removal: impl Future<Output = Result<(), E>>,
    ) {
        self.found += 1;
        if !self.for_real {
            return say(format!("would remove {what}"));
        }
        match removal.await {
            Ok(()) => say(format!("removed {what}")),
            Err(why) => self.fail(format!("cannot remove {what}: {why}")),
        }
    }

    fn fail(&mut self, why: impl Display) {
        self.failures += 1;
        eprintln!("error: {why}");
    }
}

/// A reader that has gone, such as `head`, must not stop a purge half way.
fn say(line: impl Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{line}");
}
