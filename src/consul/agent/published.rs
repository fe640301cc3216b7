//! Reads and corrects the agent's node in the catalog, which is what Consul's clients see.

use super::{fingerprint, state::Agent};
use crate::{
    consul::{
        client::{
            ConsulClient, Filter,
            endpoints::{
                catalog::{self, NodeServices},
                health, status,
            },
        },
        rights::{Right, may},
        translate::{self, is_unknown_token, target},
    },
    model::{
        instance::{Service, ServiceId},
        problem::{Problem, Reason},
        registry::{CatalogView, Inventory, Written},
    },
};

impl Agent {
    /// Asks through the agent itself, which also shows that it reaches the servers. If it does not,
    /// another agent is asked.
    pub(super) async fn published(&self, only: Option<&ServiceId>) -> Result<CatalogView, Problem> {
        let node = self.memory().node.clone();
        let node = node.as_deref();
        let own = self
            .selector
            .attempt(None, |client| async move { own_view(&client, node, only).await })
            .await;
        self.selector.note_in_touch(own.is_ok());
        self.memory().is_cut_off = own.is_err();
        let (Err(problem), Some(node), Some(peer)) = (&own, node, self.selector.peer()) else {
            return own;
        };
        match view(&self.selector.as_controller().await?.via(target(&peer)), node, only).await {
            Ok(Some(view)) => Ok(CatalogView { cut_off: Some(problem.clone()), ..view }),
            _ => own,
        }
    }

    /// The agent no longer has the service, so it will not put it back.
    pub(super) async fn unpublish(&self, id: &ServiceId) -> Result<Written, Problem> {
        let (node, is_cut_off) = {
            let memory = self.memory();
            (memory.node.clone(), memory.is_cut_off)
        };
        let Some(node) = node else { return Ok(Written::Missing) };
        let peer = self.selector.peer().filter(|_| is_cut_off);
        let client = self.selector.as_controller().await?;
        let client = peer.as_ref().map_or_else(|| client.clone(), |peer| client.via(target(peer)));
        Ok(client.put(&catalog::deregister_service(&node, &id.to_string())).await?.into())
    }
}

async fn own_view(
    client: &ConsulClient<'_>,
    node: Option<&str>,
    only: Option<&ServiceId>,
) -> Result<CatalogView, Problem> {
    let hidden = CatalogView { is_hidden: true, ..CatalogView::default() };
    let Some(node) = node else {
        client.find(&status::leader().of_leader().ignoring_content()).await?;
        return Ok(hidden);
    };
    match view(client, node, only).await {
        Ok(Some(view)) => Ok(view),
        // A node that the token may not read looks just like one that is missing.
        Ok(None) if may(client, Right::ReadNode(node)).await == Ok(true) => {
            Ok(CatalogView::default())
        }
        Err(problem) if problem.reason != Reason::ConsulForbidden || is_unknown_token(&problem) => {
            Err(problem)
        }
        _ => Ok(hidden),
    }
}

async fn view(
    client: &ConsulClient<'_>,
    node: &str,
    only: Option<&ServiceId>,
) -> Result<Option<CatalogView>, Problem> {
    let (mut services, mut checks) = (catalog::node::<Service>(node), health::node_checks(node));
    // An orphan may have any ID, and a filter cannot quote a backtick.
    if let Some(id) = only.map(ServiceId::to_string).filter(|id| !id.contains('`')) {
        services = services.filtered(Filter::service_id(&id));
        checks = checks.filtered(Filter::checks_of_service(&id));
    }
    let listed = client.find(&services.of_leader()).await?;
    let Some(NodeServices { node: Some(_), services }) = listed.and_then(|reply| reply.content)
    else {
        return Ok(None);
    };
    let mut services = services.map(|services| services.0).unwrap_or_default();
    services.iter_mut().for_each(fingerprint::erase);
    let checks = client.get(&checks.of_leader()).await?.content;
    Ok(Some(CatalogView {
        inventory: Inventory { services, ..Inventory::default() },
        checks: translate::snapshot(checks.into_iter().flatten()).checks,
        ..CatalogView::default()
    }))
}
