//! Runs the steps of a purge in order, and tells the user how the purge ended.

use super::{leases::Leases, state::Purge};
use crate::kubernetes::KubeClient;

impl Purge<'_> {
    pub async fn run(mut self, kubernetes: Option<(&KubeClient, &Leases)>) -> Result<(), String> {
        let mut nodes = Vec::new();
        if let Some((cluster, leases)) = kubernetes {
            nodes =
                cluster.list_nodes().await.map_err(|why| format!("cannot list nodes: {why}"))?;
            self.other_addresses = leases.other_addresses(self.settings);
            self.named_nodes.extend(leases.named_nodes());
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
        let mut among = match &*self.settings.namespaces {
            [] => String::new(),
            names => format!(" in the namespaces {}", names.join(", ")),
        };
        if self.has_blind_spots {
            among += " among the services that the token may read";
        }
        if !self.settings.namespaces.is_empty() {
            self.say(
                "Other namespaces were left alone. If this installation once watched one, purge again with \
                 that one in --namespaces.",
            );
        }
        match self {
            Self { failures: 1.., .. } => return Err("the purge is not complete; see above".into()),
            Self { found: 0, .. } => {
                self.say(format!("Found nothing of the owner {owner}{among}."));
            }
            Self { for_real: true, .. } => {
                self.say(format!("Nothing of the owner {owner} is left{among}."));
            }
            Self { .. } => self.say("Nothing was changed. Add --yes to remove these."),
        }
        Ok(())
    }
}
