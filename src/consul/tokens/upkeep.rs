//! Looks after tokens once they exist. It notices those that Consul has revoked, renews those that
//! are about to expire, and logs out those that nothing needs.

use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use secrecy::SecretString;

use super::{cache::Holder, exchange::log_out, logins::Logins, renewal::renew_in};
use crate::{
    consul::client::{ConsulClient, Reply, endpoints::acl},
    model::{key::Key, problem::Problem, registry::InUse},
};

impl Logins {
    /// Whether Consul has revoked the client's token, which is then forgotten here too. This asks
    /// the servers, because an agent trusts its cache. A static token counts as valid, and so does
    /// a token that cannot be asked about.
    pub async fn is_revoked(&self, client: &ConsulClient<'_>) -> bool {
        let Some((holder, _)) =
            self.token_cache.all().into_iter().find(|(_, token)| client.uses(token))
        else {
            return false;
        };
        let is_revoked =
            client.get(&acl::own_token()).await.is_err_and(|error| error.is_unknown_token());
        if is_revoked {
            self.forget(&holder, client, "Consul has revoked a token").await;
        }
        is_revoked
    }

    async fn forget(&self, holder: &Holder, client: &ConsulClient<'_>, why: &str) {
        let lock = self.lock_for(holder);
        let _held = lock.lock().await;
        if self.token_cache.get(holder).is_some_and(|token| client.uses(&token)) {
            let account = holder.account.as_ref().map(tracing::field::display);
            tracing::warn!(method = holder.method, account, "{why}");
            self.token_cache.discard(holder).await;
            self.renewals().remove(holder);
            self.count_loss();
        }
    }

    /// Checks a token that is in use, which an earlier leader may have stored, and replaces it
    /// before it expires. The old token is left to run out, so that its services keep syncing until
    /// they are registered again.
    async fn look_after(&self, plain: &ConsulClient<'_>, holder: &Holder, secret: SecretString) {
        let client = plain.with_token(Some(secret));
        match client.get(&acl::own_token()).await {
            Err(error) if error.is_unknown_token() => {
                return self.forget(holder, &client, "Consul has revoked a token").await;
            }
            Err(_) => {}
            Ok(Reply { content: token, .. }) => {
                if let Ok(Some(why)) = self.misplacement(plain, holder, &token).await {
                    let _ = log_out(&client).await;
                    return self.forget(holder, &client, &why).await;
                }
                if let Some(time) = renew_in(&token, false, Timestamp::now()) {
                    self.renewals().entry(holder.clone()).or_insert(Instant::now() + time);
                }
            }
        }
        let lock = self.lock_for(holder);
        let _held = lock.lock().await;
        if self.renewals().get(holder).is_none_or(|&at| Instant::now() < at) {
            return;
        }
        let account = holder.account.as_ref().map(tracing::field::display);
        match self.obtain(plain, holder).await {
            Ok(_) => {
                tracing::info!(method = holder.method, account, "renewed a token");
                self.count_loss();
            }
            Err(why) => {
                tracing::warn!(method = holder.method, account, "cannot renew a token: {why}");
            }
        }
    }

    /// This process is about to lead, and another may have replaced the stored tokens meanwhile.
    pub async fn begin_term(&self) {
        self.token_cache.expire().await;
        if self.token_cache.is_durable() {
            self.renewals().clear();
        }
    }

    /// Logs out the tokens that no instance needs, and looks after the rest. An agent
    /// whose token is revoked stops syncing a service, and says nothing.
    pub async fn retain(&self, plain: &ConsulClient<'_>, in_use: &InUse) -> Result<(), Problem> {
        self.load().await?;
        let mut outcome = Ok(());
        for (holder, token) in self.token_cache.all() {
            let is_needed = match &holder.account {
                None => self.methods.controller.as_ref() == Some(&holder.method),
                Some(Key { namespace, name }) => {
                    self.methods.workload.as_ref() == Some(&holder.method)
                        && [Some(name.to_string()), None]
                            .into_iter()
                            .any(|name| in_use.accounts.contains(&(namespace.to_string(), name)))
                }
            };
            if is_needed {
                self.look_after(plain, &holder, token).await;
            } else {
                let lock = self.lock_for(&holder);
                let _held = lock.lock().await;
                if let Err(problem) = log_out(&plain.with_token(Some(token))).await {
                    outcome = Err(problem);
                    continue;
                }
                self.renewals().remove(&holder);
                tracing::info!(
                    method = holder.method,
                    account = holder.account.as_ref().map(tracing::field::display),
                    "logged out an unused token"
                );
                self.token_cache.discard(&holder).await;
                // A pod of that account may have come since `in_use` was worked out.
                self.count_loss();
            }
        }
        self.locks().retain(|holder, _| {
            holder.account.as_ref().is_none_or(|key| {
                in_use.accounts.contains(&(key.namespace.to_string(), Some(key.name.to_string())))
            })
        });
        outcome
    }

    /// Logs out the tokens that the next leader could not find.
    pub async fn close(&self, plain: &ConsulClient<'_>) -> Result<(), Problem> {
        for token in self.token_cache.all().into_values().filter(|_| !self.token_cache.is_durable())
        {
            log_out(&plain.with_token(Some(token))).await?;
        }
        Ok(())
    }

    /// Logs out every token, since there will be no next leader.
    pub async fn forget_all(&self, plain: &ConsulClient<'_>) -> Result<(), Problem> {
        self.load().await?;
        for (holder, token) in self.token_cache.all() {
            log_out(&plain.with_token(Some(token))).await?;
            self.token_cache.discard(&holder).await;
        }
        Ok(())
    }
}
