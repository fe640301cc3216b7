//! Holds what all addresses of one Consul cluster share: the credentials, the tokens from logins,
//! and a record of which addresses have answered.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{
    client::{Access, ConsulClient, Credentials, Lane},
    tokens::Logins,
    translate,
};
use crate::model::{problem::Problem, registry_key::RegistryKey};

/// How many agents are remembered as able to reach the servers.
const PEERS: usize = 8;

pub struct ConsulCluster {
    access: Access,
    logins: Option<Logins>,
    last_answered: Mutex<Option<RegistryKey>>,
    /// The last few agents that reached the servers, the latest first.
    in_touch: Mutex<Vec<RegistryKey>>,
}

impl ConsulCluster {
    pub fn new(credentials: Credentials, logins: Option<Logins>) -> Self {
        let (last_answered, in_touch) = (Mutex::default(), Mutex::default());
        Self { access: Access::new(credentials), logins, last_answered, in_touch }
    }

    pub fn logins(&self) -> Option<&Logins> {
        self.logins.as_ref()
    }

    /// Gives a client with the static token, if there is one.
    pub fn client<'a>(
        &self,
        key: &'a RegistryKey,
        lane: &'a Lane,
    ) -> Result<ConsulClient<'a>, Problem> {
        Ok(ConsulClient::new(translate::target(key), lane, self.access.config()?))
    }

    /// Marks an address as the one to log out through when the process ends.
    pub fn note_answer(&self, key: &RegistryKey) {
        if !key.is_former {
            *self.last_answered() = Some(key.clone());
        }
    }

    /// Notes whether an agent reaches the servers, and so can ask them on behalf of another agent.
    pub fn note_in_touch(&self, key: &RegistryKey, is_in_touch: bool) {
        let mut agents = self.in_touch();
        agents.retain(|agent| agent != key);
        if is_in_touch && !key.is_former {
            agents.insert(0, key.clone());
            agents.truncate(PEERS);
        }
    }

    /// Gives the agent that last reached the servers.
    pub fn agent_in_touch(&self) -> Option<RegistryKey> {
        self.in_touch().first().cloned()
    }

    /// Gives another agent that reached the servers when it last tried. A former address has no
    /// peer, because it may belong to another Consul whose nodes have the same names.
    pub fn peer_of(&self, key: &RegistryKey) -> Option<RegistryKey> {
        self.in_touch().iter().find(|agent| *agent != key && !key.is_former).cloned()
    }

    /// Logs out the tokens that no later leader could use, through the address that answered last.
    pub async fn close(&self, lane: &Lane) -> Result<(), Problem> {
        let last_answered = self.last_answered().clone();
        match (&self.logins, &last_answered) {
            (Some(logins), Some(key)) => logins.close(&self.client(key, lane)?).await,
            _ => Ok(()),
        }
    }

    fn last_answered(&self) -> MutexGuard<'_, Option<RegistryKey>> {
        self.last_answered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn in_touch(&self) -> MutexGuard<'_, Vec<RegistryKey>> {
        self.in_touch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::settings;

    #[test]
    fn only_a_present_address_may_go_through_another_agent() {
        let cluster = ConsulCluster::new(Credentials::default(), None);
        let [one, other] = ["one", "other"].map(|host| settings(&[("default", host)]).1);
        cluster.note_in_touch(&other, true);

        assert_eq!(cluster.peer_of(&one), Some(other));
        assert_eq!(cluster.peer_of(&one.former()), None);
    }
}
