//! Which token each call to one address takes.

use std::sync::{Arc, MutexGuard, PoisonError};

use super::{
    ConsulCluster,
    client::{ConsulClient, is_unknown_token},
    lanes::Lane,
    login::Logins,
    rights::{ANY_SERVICE, Right, may},
};
use crate::model::{
    origin::Origin,
    problem::{Problem, Reason},
    registry::InUse,
    registry_key::RegistryKey,
};

pub struct TokenSelector {
    address: RegistryKey,
    lane: Lane,
    cluster: Arc<ConsulCluster>,
}

impl TokenSelector {
    pub(super) fn new(address: RegistryKey, lane: Lane, cluster: Arc<ConsulCluster>) -> Self {
        Self { address, lane, cluster }
    }

    /// Calls with the static token. A former address comes from the Lease, which others may be able
    /// to write, so it gets no token of any kind.
    fn plain(&self) -> Result<ConsulClient<'_>, Problem> {
        let client = self.cluster.client(&self.address, &self.lane)?;
        Ok(if self.address.is_former { client.with(None) } else { client })
    }

    /// Fails for a former address that would show an empty list for lack of a token.
    pub async fn confirm_sight(&self, client: &ConsulClient<'_>) -> Result<(), Problem> {
        if self.address.is_former && !may(client, Right::WriteService(ANY_SERVICE)).await? {
            return Err(Reason::ConsulForbidden.because(
                "its ACLs need a token, and the controller sends none to a former address",
            ));
        }
        Ok(())
    }

    pub fn logins(&self) -> Option<&Logins> {
        self.cluster.logins.as_ref().filter(|_| !self.address.is_former)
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

    /// Calls with the token that an instance is to be registered with.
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

    /// Makes a call as the controller, or as an instance's owner. If it fails for a token that a new
    /// login replaces, it is made once more.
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
        if self.address.is_former {
            return;
        }
        *self.cluster.contact.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(self.address.clone());
    }

    /// Notes whether this agent reaches the servers, and so can do it for another.
    pub fn note_in_touch(&self, is_in_touch: bool) {
        let mut agents = self.in_touch();
        agents.retain(|agent| *agent != self.address);
        if is_in_touch && !self.address.is_former {
            agents.insert(0, self.address.clone());
            agents.truncate(8);
        }
    }

    /// Another agent of the cluster, which reached the servers when it last tried. A former address
    /// has none, since it may belong to another Consul, whose nodes have the same names.
    pub fn peer(&self) -> Option<RegistryKey> {
        let is_peer = |agent: &&RegistryKey| **agent != self.address && !self.address.is_former;
        self.in_touch().iter().find(is_peer).cloned()
    }

    fn in_touch(&self) -> MutexGuard<'_, Vec<RegistryKey>> {
        self.cluster.in_touch.lock().unwrap_or_else(PoisonError::into_inner)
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

#[cfg(test)]
mod tests {
    use crate::{consul::ConsulClusters, testing::fixtures::settings};

    #[test]
    fn only_a_present_address_may_go_through_another_agent() {
        let clusters = ConsulClusters::new([("default".into(), Default::default())], None, 99);
        let [one, other] = ["one", "other"].map(|host| settings(&[("default", host)]).1);
        clusters.selector(&other).unwrap().note_in_touch(true);

        assert_eq!(clusters.selector(&one).unwrap().peer(), Some(other));
        assert_eq!(clusters.selector(&one.former()).unwrap().peer(), None);
    }
}
