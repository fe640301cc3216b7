//! Chooses the token for each request to one registry: the static token, the token from the
//! controller's login, or the token of a pod's service account.

use std::sync::Arc;

use super::{
    client::{ConsulClient, Lane},
    cluster::ConsulCluster,
    rights::{ANY_SERVICE, Right, may},
    tokens::Logins,
    translate::is_unknown_token,
};
use crate::model::{
    origin::Origin,
    problem::{Problem, Reason},
    registry::InUse,
    registry_key::RegistryKey,
};

pub struct TokenSelector {
    key: RegistryKey,
    lane: Arc<Lane>,
    cluster: Arc<ConsulCluster>,
}

impl TokenSelector {
    pub fn new(key: RegistryKey, lane: Arc<Lane>, cluster: Arc<ConsulCluster>) -> Self {
        Self { key, lane, cluster }
    }

    /// Gives a client with the static token. A former address comes from the Lease, which others
    /// may be able to write, so it gets no token of any kind.
    fn plain(&self) -> Result<ConsulClient<'_>, Problem> {
        let client = self.cluster.client(&self.key, &self.lane)?;
        Ok(if self.key.is_former { client.with_token(None) } else { client })
    }

    /// Fails for a former address that would show an empty list for lack of a token.
    pub async fn confirm_sight(&self, client: &ConsulClient<'_>) -> Result<(), Problem> {
        if self.key.is_former && !may(client, Right::WriteService(ANY_SERVICE)).await? {
            return Err(Reason::ConsulForbidden.because(
                "its ACLs need a token, and the controller sends none to a former address",
            ));
        }
        Ok(())
    }

    pub fn logins(&self) -> Option<&Logins> {
        self.cluster.logins().filter(|_| !self.key.is_former)
    }

    pub fn workload_logins(&self) -> Option<&Logins> {
        self.logins().filter(|logins| logins.is_per_workload())
    }

    pub async fn as_controller(&self) -> Result<ConsulClient<'_>, Problem> {
        let plain = self.plain()?;
        match self.logins() {
            Some(logins) => logins.as_controller(plain).await,
            None => Ok(plain),
        }
    }

    /// Gives a client with the token that an instance is to be registered with.
    pub async fn as_owner(&self, origin: &Origin) -> Result<ConsulClient<'_>, Problem> {
        let Some(logins) = self.workload_logins() else { return self.as_controller().await };
        let unknown =
            || Reason::ConsulLoginFailed.because("the pod's service account is not known");
        let account = origin.source.key().sibling(origin.service_account().ok_or_else(unknown)?);
        logins.as_workload(&self.plain()?, account).await
    }

    pub async fn is_revoked(&self, client: &ConsulClient<'_>) -> bool {
        let Some(logins) = self.logins() else { return false };
        logins.is_revoked(client).await
    }

    /// Runs `call` as the controller, or as an instance's owner. If it fails because Consul has
    /// revoked a token from a login, it runs once more after a new login.
    pub async fn attempt<'a, T, F>(
        &'a self,
        owner: Option<&Origin>,
        call: impl Fn(ConsulClient<'a>) -> F,
    ) -> Result<T, Problem>
    where
        F: Future<Output = Result<T, Problem>>,
    {
        let log_in = || async {
            match owner {
                Some(origin) => self.as_owner(origin).await,
                None => self.as_controller().await,
            }
        };
        let client = log_in().await?;
        match call(client.clone()).await {
            Err(problem) if is_unknown_token(&problem) && self.is_revoked(&client).await => {
                call(log_in().await?).await
            }
            outcome => outcome,
        }
    }

    /// Marks this address as the one to log out through when the process ends.
    pub fn note_answer(&self) {
        self.cluster.note_answer(&self.key);
    }

    /// Notes whether this agent reaches the servers.
    pub fn note_in_touch(&self, is_in_touch: bool) {
        self.cluster.note_in_touch(&self.key, is_in_touch);
    }

    /// Gives another agent of the cluster that can ask the servers on behalf of this one.
    pub fn peer(&self) -> Option<RegistryKey> {
        self.cluster.peer_of(&self.key)
    }

    pub async fn forget_tokens(&self) -> Result<(), Problem> {
        let Some(logins) = self.logins() else { return Ok(()) };
        logins.forget_all(&self.plain()?).await
    }

    pub async fn retain_tokens(&self, in_use: &InUse) -> Result<(), Problem> {
        let Some(logins) = self.logins() else { return Ok(()) };
        logins.retain(&self.plain()?, in_use).await
    }
}
