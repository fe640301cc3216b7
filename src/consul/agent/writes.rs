//! Carries out each kind of write to an agent, and chooses the token that removes a service.

use super::{fingerprint, requests, state::Agent};
use crate::{
    consul::client::ConsulClient,
    model::{
        instance::ServiceId,
        origin::Origin,
        problem::{Problem, Reason},
        registry::{Write, Written},
    },
};

impl Agent {
    pub(super) async fn change(
        &self,
        client: &ConsulClient<'_>,
        id: &ServiceId,
        write: &Write,
    ) -> Result<Written, Problem> {
        match write {
            Write::Register(service_write) => {
                self.memory().identity.agent()?;
                requests::register(client, service_write).await?;
                // Polls would take what the controller may not read for missing, and say nothing.
                if self.selector.workload_logins().is_some() {
                    let found = requests::find(&self.selector.as_controller().await?, id).await;
                    found.map_err(|problem| {
                        problem.at("the controller's own token cannot read it back")
                    })?;
                }
                Ok(Written::Done)
            }
            Write::UpdateCheck { name, result } => {
                requests::update_check(client, &id.check(name), result).await
            }
            Write::RemoveCheck { id } => requests::remove_check(client, id).await,
            Write::Deregister => requests::deregister(client, id, None).await,
            Write::Unpublish => self.unpublish(id).await,
        }
    }

    /// Tries the token that registered the service, then a new one for its account, and then the
    /// controller's own, so that no revoked token or deleted account keeps a dead pod in Consul.
    pub(super) async fn deregister(
        &self,
        id: &ServiceId,
        origin: &Origin,
    ) -> Result<Written, Problem> {
        let mut controller = self.selector.as_controller().await?;
        if self.selector.is_revoked(&controller).await {
            controller = self.selector.as_controller().await?;
        }
        let Some(logins) = self.selector.workload_logins() else {
            let listed = if controller.token().is_some() {
                requests::find(&controller, id).await?
            } else {
                None
            };
            return requests::deregister(&controller, id, listed.as_ref()).await;
        };
        let listed = match requests::find(&controller, id).await {
            Err(problem) if problem.reason == Reason::ConsulForbidden => {
                requests::find(&self.selector.as_owner(origin).await?, id).await
            }
            found => found,
        };
        let Some(listed) = listed? else {
            return Ok(Written::Missing);
        };
        let tokens = logins.workload_tokens().remove(origin.namespace()).unwrap_or_default();
        let registrar = tokens.into_iter().find(|token| fingerprint::is_of(&listed, Some(token)));
        let owner = match registrar.map(|token| controller.with_token(Some(token))) {
            Some(registrar) if !logins.is_revoked(&registrar).await => Ok(registrar),
            _ => self.selector.as_owner(origin).await,
        };
        if let Ok(owner) = owner {
            match requests::deregister(&owner, id, Some(&listed)).await {
                Err(problem) if problem.reason == Reason::ConsulForbidden => {}
                outcome => return outcome,
            }
        }
        requests::deregister(&controller, id, Some(&listed)).await
    }
}
