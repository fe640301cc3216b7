//! Removes proconsul's finalizer from the registrations, and names the pods that still list its
//! readiness gate.

use super::{leases::Leases, state::Purge};
use crate::{
    api::{FINALIZER, GATE_CONDITION},
    kubernetes::KubeClient,
    model::{pod::PodPhase, resource::Registration},
};

impl Purge<'_> {
    /// The registrations that bear our finalizer, and that no other owner may be serving.
    pub(super) async fn find_registrations(
        &mut self,
        cluster: &KubeClient,
        leases: &Leases,
    ) -> Vec<Registration> {
        let mut found = Vec::new();
        for scope in scopes(&self.settings.namespaces) {
            match cluster.list_held_registrations(scope).await {
                Ok(registrations) => found.extend(registrations),
                Err(why) => self.fail(format!("cannot list ServiceRegistrations: {why}")),
            }
        }
        found.retain(|Registration { meta, .. }| {
            let other = leases.other_serving(&meta.key.namespace, self.settings);
            other
                .inspect(|lease| {
                    self.say(format!(
                        "kept the finalizer of ServiceRegistration {}, which the installation of \
                     another owner with the Lease {lease} may serve",
                        meta.key
                    ));
                })
                .is_none()
        });
        found
    }

    pub(super) async fn purge_kubernetes(&mut self, cluster: &KubeClient) {
        let registrations = self.registrations.take().unwrap_or_default();
        if self.failures == 0 {
            self.release_all(cluster, registrations).await;
        } else if !registrations.is_empty() {
            self.say(
                "The finalizers stay until Consul is purged. If it is gone for good, add --consul-mode none.",
            );
        }
        for scope in scopes(&self.settings.namespaces) {
            // A namespace that has gone takes our right to its pods with it.
            let pods = cluster.list_gated_pods(scope).await.unwrap_or_else(|why| {
                self.warn(format!("cannot look for pods with our readiness gate: {why}"));
                Vec::new()
            });
            for pod in pods.iter().filter(|pod| pod.phase == PodPhase::Alive) {
                let shown = pod.gate.as_ref().and_then(|gate| gate.shown.as_ref());
                let fate = if shown.is_some_and(|gate| gate.open) { "its successor" } else { "it" };
                self.say(format!(
                    "pod {} lists the readiness gate {GATE_CONDITION}, so {fate} will never be Ready; \
                     take the gate out of its template",
                    pod.key
                ));
            }
        }
    }

    async fn release_all(&mut self, cluster: &KubeClient, registrations: Vec<Registration>) {
        for Registration { meta, mut finalizers, .. } in registrations {
            finalizers.retain(|finalizer| finalizer != FINALIZER);
            let removal = async {
                match cluster.set_finalizers(&meta, &finalizers).await {
                    Err(error) if error.code() != Some(404) => Err(error),
                    _ => Ok(()),
                }
            };
            self.remove(format!("the finalizer of ServiceRegistration {}", meta.key), removal)
                .await;
        }
    }
}

/// Each namespace, or else nothing for all.
fn scopes(namespaces: &[String]) -> impl Iterator<Item = Option<&str>> {
    namespaces.iter().map(|name| Some(name.as_str())).chain(namespaces.is_empty().then_some(None))
}
