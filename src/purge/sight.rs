//! Checks that the Consul token can see the installation's instances.
//!
//! Consul leaves out of a list whatever the token may not read. Without this check, a purge whose
//! token lacks permissions would find nothing, and would report success.

use super::state::Purge;
use crate::{
    api::Provider,
    consul::{ANY_SERVICE, CatalogScan, Right, node_prefix},
    model::{
        pod::Node,
        problem::{Problem, Reason},
        registry_key::RegistryTemplate,
        resource::Registration,
    },
};

impl Purge<'_> {
    /// Fails unless the token is known to see all that the installation can have left in a cluster.
    pub(super) async fn confirm_sight(
        &mut self,
        scan: &CatalogScan,
        template: &RegistryTemplate,
        nodes: &[Node],
        have_all_answered: bool,
    ) -> Result<(), Problem> {
        let blind = |what: &str| {
            Err(Reason::ConsulForbidden
                .because(format!("the token may not read {what}; give the controller's token")))
        };
        let name = nodes.first().map_or("of-any-agent", |node| &node.name);
        let prefix = template.kind.lists_slowly().then(|| node_prefix(&self.settings.owner));
        let node = prefix.unwrap_or_default() + name;
        // The catalog hides every instance of a node that the token may not read.
        let needs_catalog =
            template.kind.lists_slowly() || !have_all_answered || self.registrations.is_none();
        if needs_catalog && !scan.may(Right::ReadNode(&node)).await? {
            return blind(&format!("the node {node}"));
        }
        for node in self.named_nodes_in(&template.cluster) {
            if !scan.may(Right::ReadNode(node)).await? {
                return blind(&format!("the node {node}"));
            }
        }
        let mut expected =
            self.registrations.iter().flatten().filter(|it| has_instances_in(it, template));
        if let Some(used) =
            self.other_addresses.iter().find(|used| used.cluster == template.cluster)
            && self.seen.is_empty()
            && expected.next().is_some()
        {
            return Err(Reason::ConsulError.because(format!(
                "it has none of the instances that the controller registered at {used}; is it another Consul?"
            )));
        }
        if scan.may(Right::ReadService(ANY_SERVICE)).await? {
            return Ok(());
        }
        self.has_blind_spots = true;
        let has_clue = self.registrations.is_some() || !self.seen.is_empty();
        if !has_clue || !scan.has_token().await? {
            return blind("every service");
        }
        for registration in self.registrations.iter().flatten() {
            let (key, status) = (&registration.meta.key, &registration.status);
            if !has_instances_in(registration, template) || self.seen.contains(key) {
                continue;
            }
            // With `${…}` in the name, only a rule for its prefix matches.
            if !scan.may(Right::ReadService(&status.service)).await? {
                return blind(&format!(
                    "the service {} of ServiceRegistration {key}",
                    status.service
                ));
            }
        }
        Ok(())
    }
}

/// By its status. A spec that cannot be read may name any cluster.
fn has_instances_in(registration: &Registration, template: &RegistryTemplate) -> bool {
    let is_elsewhere = registration
        .spec
        .as_ref()
        .is_ok_and(|spec| spec.provider != Provider::Consul || *spec.cluster != *template.cluster);
    !is_elsewhere && registration.status.registered > 0
}
