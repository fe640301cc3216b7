//! Whether finding nothing means anything. Consul answers a token without rights with empty lists.

use super::Purge;
use crate::{
    api::Provider,
    model::{
        address::AddressTemplate,
        pod::Node,
        problem::{Problem, Reason},
    },
    registry::consul::{ANY_SERVICE, Overview, Right, node_prefix},
};

impl Purge<'_> {
    /// Fails unless the token is known to see all that the installation can have left in a cluster.
    pub(super) async fn confirm_sight(
        &mut self,
        overview: &Overview,
        template: &AddressTemplate,
        nodes: &[Node],
        have_all_answered: bool,
    ) -> Result<(), Problem> {
        let blind = |what: &str| {
            Err(Reason::ConsulForbidden
                .because(format!("the token may not read {what}; give the controller's token")))
        };
        let name = nodes.first().map_or("of-any-agent", |node| &node.name);
        let prefix = template.backend.lists_slowly().then(|| node_prefix(&self.settings.owner));
        let node = prefix.unwrap_or_default() + name;
        // The catalog hides every instance of a node that the token may not read.
        let needs_catalog =
            template.backend.lists_slowly() || !have_all_answered || self.registrations.is_none();
        if needs_catalog && !overview.may(Right::ReadNode(&node)).await? {
            return blind(&format!("the node {node}"));
        }
        if overview.may(Right::ReadService(ANY_SERVICE)).await? {
            return Ok(());
        }
        self.has_blind_spots = true;
        let has_clue = self.registrations.is_some() || !self.seen.is_empty();
        if !has_clue || !overview.has_token().await? {
            return blind("every service");
        }
        for registration in self.registrations.iter().flatten() {
            let (key, status) = (&registration.meta.key, &registration.status);
            let is_elsewhere = registration.spec.as_ref().is_ok_and(|spec| {
                spec.provider != Provider::Consul || *spec.cluster != *template.cluster
            });
            if is_elsewhere || status.registered == 0 || self.seen.contains(key) {
                continue;
            }
            // With `${…}` in the name, only a rule for its prefix matches.
            if !overview.may(Right::ReadService(&status.service)).await? {
                return blind(&format!(
                    "the service {} of ServiceRegistration {key}",
                    status.service
                ));
            }
        }
        Ok(())
    }
}
