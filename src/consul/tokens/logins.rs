//! Hands out the token of the controller or of a service account, and logs in if there is none yet.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use secrecy::SecretString;

use super::{
    cache::{Holder, TokenCache},
    exchange::{self, await_replication, log_out},
    placement,
    renewal::renew_in,
};
use crate::{
    consul::client::{
        ConsulClient,
        endpoints::{acl::Token, status},
    },
    kubernetes::TokenSecret,
    model::{
        key::Key,
        problem::{Problem, Reason},
    },
};

/// A refused login is not tried again sooner, however many pods share the account.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct AuthMethods {
    pub controller: Option<String>,
    pub workload: Option<String>,
}

/// This lock is held while a holder's token is replaced. It guards the holder's last failed login.
type LoginLock = Arc<tokio::sync::Mutex<Option<(Instant, Problem)>>>;

/// The logins of one cluster. Where a method takes `plain`, that is a client with the static token.
pub struct Logins {
    pub(super) methods: AuthMethods,
    token_secret: Arc<TokenSecret>,
    pub(super) token_cache: TokenCache,
    locks: Mutex<BTreeMap<Holder, LoginLock>>,
    /// When each token that expires is to be replaced.
    renewals: Mutex<BTreeMap<Holder, Instant>>,
    /// Counts the tokens that were lost or replaced while instances may have depended on them.
    losses: AtomicU64,
}

impl Logins {
    pub fn new(cluster: &str, methods: AuthMethods, token_secret: Arc<TokenSecret>) -> Self {
        let token_cache =
            TokenCache::new(cluster, methods.workload.is_some().then(|| token_secret.clone()));
        let (locks, renewals) = (Mutex::default(), Mutex::default());
        Self { methods, token_secret, token_cache, locks, renewals, losses: AtomicU64::new(0) }
    }

    pub fn losses(&self) -> u64 {
        self.losses.load(Ordering::Relaxed)
    }

    pub(super) fn count_loss(&self) {
        self.losses.fetch_add(1, Ordering::Relaxed);
    }

    pub fn is_per_workload(&self) -> bool {
        self.methods.workload.is_some()
    }

    /// Gives a client with the controller's token. If the login fails, the static token stands in.
    pub async fn as_controller<'a>(
        &self,
        plain: ConsulClient<'a>,
    ) -> Result<ConsulClient<'a>, Problem> {
        self.load().await?;
        let Some(method) = self.methods.controller.clone() else { return Ok(plain) };
        match self.log_in(&plain, Holder { method, account: None }).await {
            Err(problem)
                if problem.reason == Reason::ConsulLoginFailed && plain.token().is_some() =>
            {
                Ok(plain)
            }
            outcome => outcome,
        }
    }

    /// Gives a client with a service account's token. The controller's token never stands in.
    pub async fn as_workload<'a>(
        &self,
        plain: &ConsulClient<'a>,
        account: Key,
    ) -> Result<ConsulClient<'a>, Problem> {
        self.load().await?;
        let method = self.methods.workload.clone().unwrap_or_default();
        self.log_in(plain, Holder { method, account: Some(account) }).await
    }

    /// The workload tokens that are held, by namespace.
    pub fn workload_tokens(&self) -> BTreeMap<String, Vec<SecretString>> {
        let mut tokens = BTreeMap::<_, Vec<_>>::new();
        for (Holder { method, account }, token) in self.token_cache.all() {
            if let Some(account) =
                account.filter(|_| self.methods.workload.as_ref() == Some(&method))
            {
                tokens.entry(account.namespace.to_string()).or_default().push(token);
            }
        }
        tokens
    }

    async fn log_in<'a>(
        &self,
        plain: &ConsulClient<'a>,
        holder: Holder,
    ) -> Result<ConsulClient<'a>, Problem> {
        if let Some(token) = self.token_cache.get(&holder) {
            return Ok(plain.with_token(Some(token)));
        }
        // A dead agent fails here, before it can hold the lock and keep other agents waiting.
        plain.with_token(None).get(&status::leader().ignoring_content()).await?;
        let lock = self.lock_for(&holder);
        let mut failure = lock.lock().await;
        if let Some(token) = self.token_cache.get(&holder) {
            return Ok(plain.with_token(Some(token)));
        }
        if let Some((_, problem)) =
            failure.as_ref().filter(|(at, _)| at.elapsed() < REST_AFTER_FAILURE)
        {
            return Err(problem.clone());
        }
        let who = holder
            .account
            .as_ref()
            .map_or("the controller".into(), |account| format!("service account {account}"));
        match self.obtain(plain, &holder).await {
            Ok(token) => {
                tracing::info!(method = holder.method, "logged in to Consul as {who}");
                *failure = None;
                Ok(plain.with_token(Some(token)))
            }
            Err(why) => {
                let problem = Reason::ConsulLoginFailed.because(format!(
                    "{who} cannot log in with the auth method {}: {why}",
                    holder.method
                ));
                if failure.replace((Instant::now(), problem.clone())).is_none() {
                    tracing::warn!("{problem}");
                }
                Err(problem)
            }
        }
    }

    /// Logs in, and stores the new token in place of any other. The holder's lock must be held.
    pub(super) async fn obtain(
        &self,
        plain: &ConsulClient<'_>,
        holder: &Holder,
    ) -> Result<SecretString, String> {
        let proof = match &holder.account {
            Some(account) => self.token_secret.proof_for(account).await?,
            None => self.token_secret.own_proof()?,
        };
        let (secret, token) = exchange::log_in(plain, &holder.method, &proof).await?;
        let renew_in = renew_in(&token, true, Timestamp::now());
        let client = plain.with_token(Some(secret.clone()));
        await_replication(&client).await;
        let kept = async {
            if let Some(why) =
                self.misplacement(plain, holder, &token).await.map_err(|p| p.message)?
            {
                return Err(why);
            }
            self.token_cache.put(holder, secret.clone()).await
        };
        if let Err(why) = kept.await {
            let _ = log_out(&client).await;
            return Err(why);
        }
        self.renewals().remove(holder);
        self.renewals().extend(renew_in.map(|time| (holder.clone(), Instant::now() + time)));
        Ok(secret)
    }

    /// Compares a token's namespace with that of the controller's other token: the one from its
    /// login, or else the static one.
    pub(super) async fn misplacement(
        &self,
        plain: &ConsulClient<'_>,
        holder: &Holder,
        token: &Token,
    ) -> Result<Option<String>, Problem> {
        let own = self.methods.controller.clone().map(|method| Holder { method, account: None });
        let own = own.filter(|own| own != holder).and_then(|own| self.token_cache.get(&own));
        placement::misplacement(plain, own.or(plain.token().cloned()), holder, token).await
    }

    /// Reads the tokens that an earlier leader stored, once in each term.
    pub(super) async fn load(&self) -> Result<(), Problem> {
        self.token_cache.load().await.map_err(|why| Reason::ConsulLoginFailed.because(why))
    }

    pub(super) fn lock_for(&self, holder: &Holder) -> LoginLock {
        self.locks().entry(holder.clone()).or_default().clone()
    }

    pub(super) fn locks(&self) -> MutexGuard<'_, BTreeMap<Holder, LoginLock>> {
        self.locks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn renewals(&self) -> MutexGuard<'_, BTreeMap<Holder, Instant>> {
        self.renewals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
