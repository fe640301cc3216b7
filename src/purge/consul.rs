//! Purges one Consul cluster. It removes the installation's instances and synthetic nodes, confirms
//! in the catalog that no instance is left, and then logs out the stored tokens.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryFutureExt, stream};
use tokio::time::sleep;

use super::state::Purge;
use crate::{
    consul::{CatalogScan, Host},
    model::{
        instance::ServiceId,
        pod::Node,
        problem::{Problem, Reason},
        registry::{InUse, ReadKind, Write},
        registry_key::{RegistryKey, RegistryTemplate},
    },
    registry::Registry,
};

const READS_IN_FLIGHT: usize = 16;
/// An agent tells the catalog of a removal in the background.
const SYNC_LOOKS: usize = 20;
const SYNC_PAUSE: Duration = Duration::from_millis(500);

impl Purge<'_> {
    pub(super) async fn purge_cluster(
        &mut self,
        name: &str,
        template: &RegistryTemplate,
        nodes: &[Node],
    ) {
        let of_nodes = nodes.iter().filter_map(|node| template.of(node).ok());
        let addresses: BTreeSet<_> = template.fixed().into_iter().chain(of_nodes).collect();
        let (mut handled, failures) = (BTreeSet::new(), self.failures);
        let (answered, mut silent) = self.purge_at(&addresses, &mut handled).await;
        let Some((contact, scan)) =
            answered.and_then(|address| self.clusters.scan(&address).map(|o| (address, o)))
        else {
            let why = silent.pop().map_or("it has no address".into(), |problem| problem.message);
            return self.fail(format!("cannot read the cluster {name}: {why}"));
        };
        let have_all_answered = silent.is_empty();
        // A node may well have no agent. Whether one holds anything, the catalog will say.
        for problem in silent {
            match problem.reason {
                Reason::ConsulUnreachable => self.warn(problem),
                _ => self.fail(problem),
            }
        }
        if let Err(problem) = self.purge_the_rest(&contact, &scan, &addresses, &mut handled).await {
            self.fail(format!("cannot search the catalog of the cluster {name}: {problem}"));
        }
        if let Err(problem) = self.confirm_sight(&scan, template, nodes, have_all_answered).await {
            self.fail(format!("cannot tell what is left in the cluster {name}: {problem}"));
        }
        // Tokens go last, since an agent needs one to tell the catalog that a service has gone.
        if self.for_real
            && self.failures == failures
            && let Err(problem) = self.release(&contact, &scan, nodes).await
        {
            self.fail(format!(
                "cannot remove the nodes and tokens of the cluster {name}: {problem}"
            ));
        }
    }

    /// Removes the nodes that were empty already, and then logs out.
    async fn release(
        &self,
        contact: &RegistryKey,
        scan: &CatalogScan,
        nodes: &[Node],
    ) -> Result<(), Problem> {
        if let Some(catalog) = self.clusters.registry(&self.settings.owner, &contact.catalog()) {
            catalog.read(ReadKind::Everything).await?;
            let idle_nodes = nodes.iter().map(|node| node.name.clone()).collect();
            catalog.remove_empty_nodes(&InUse { idle_nodes, ..InUse::default() }).await?;
        }
        let servers = contact.servers();
        let balancers = self.settings.balancer_node(&servers).node;
        for node in self.named_nodes_in(&contact.cluster).into_iter().chain(balancers.as_deref()) {
            scan.remove_node_if_empty(node).await?;
        }
        scan.log_out_all().await
    }

    /// Gives one address that answered, and why each other did not.
    async fn purge_at(
        &mut self,
        addresses: &BTreeSet<RegistryKey>,
        handled: &mut BTreeSet<ServiceId>,
    ) -> (Option<RegistryKey>, Vec<Problem>) {
        let (clusters, settings) = (self.clusters, self.settings);
        let registries = addresses
            .iter()
            .filter_map(|address| Some((address, clusters.registry(&settings.owner, address)?)));
        let read = async |(address, registry): (_, Arc<dyn Registry>)| {
            let services = registry.read(ReadKind::Everything).await.map(|snapshot| {
                let services = snapshot.inventory.into_iter().flat_map(|all| all.services);
                let ours = services.filter_map(|s| Some((settings.origin_if_ours(&s)?, s.id)));
                ours.collect::<Vec<_>>()
            });
            (address, registry, services)
        };
        let reads: Vec<_> =
            stream::iter(registries).map(read).buffered(READS_IN_FLIGHT).collect().await;

        let (mut answered, mut silent) = (None, Vec::new());
        for (address, registry, services) in reads {
            let mut services = match services {
                Ok(services) => services,
                Err(problem) => {
                    silent.push(problem);
                    continue;
                }
            };
            answered = Some(RegistryKey::clone(address));
            // A sidecar goes before its service.
            services.sort_by(|(_, a), (_, b)| b.cmp(a));
            for (origin, id) in services {
                self.seen.insert(origin.source.key().clone());
                let removal = registry.write(&id, &origin, Write::Deregister).map_ok(drop);
                self.remove(
                    format!("instance {id} of {} at {address}", origin.describe()),
                    removal,
                )
                .await;
                handled.insert(id);
            }
            // Only this registry knows which nodes it has emptied.
            if self.for_real
                && let Err(problem) = registry.remove_empty_nodes(&InUse::default()).await
            {
                self.fail(format!("cannot remove the nodes at {address}: {problem}"));
            }
        }
        (answered, silent)
    }

    /// Removes what the catalog shows elsewhere, and then waits for it to show nothing.
    async fn purge_the_rest(
        &mut self,
        contact: &RegistryKey,
        scan: &CatalogScan,
        visited: &BTreeSet<RegistryKey>,
        handled: &mut BTreeSet<ServiceId>,
    ) -> Result<(), Problem> {
        let entries = scan.entries(self.settings).await?;
        let elsewhere = entries.iter().filter_map(|entry| match &entry.host {
            Host::Agent(_) if handled.contains(&entry.id) => None,
            Host::Agent(host) => contact.agent_on(host),
            Host::Nobody => entry.origin.pod.is_some().then(|| contact.catalog()),
        });
        let elsewhere = elsewhere.filter(|address| !visited.contains(address)).collect();
        for problem in self.purge_at(&elsewhere, handled).await.1 {
            self.fail(problem);
        }
        for entry in &entries {
            self.seen.insert(entry.origin.source.key().clone());
            if entry.host == Host::Nobody && !handled.contains(&entry.id) {
                let (id, source, node) = (&entry.id, entry.origin.describe(), &entry.node);
                let why = if entry.origin.pod.is_some() { ", whose agent has failed" } else { "" };
                let what = format!("instance {id} of {source} on node {node}{why}");
                self.remove(what, scan.remove(entry)).await;
            }
        }

        let mut left = Vec::new();
        for _ in (0..SYNC_LOOKS).filter(|_| self.for_real) {
            left = scan.entries(self.settings).await?;
            if left.is_empty() {
                break;
            }
            sleep(SYNC_PAUSE).await;
        }
        for entry in left {
            self.fail(format!(
                "instance {} is still on node {}; can its agent be reached, and has the controller stopped?",
                entry.id, entry.node
            ));
        }
        Ok(())
    }
}
