//! Tokens from Consul's Kubernetes auth method: the controller's own, and one for each service
//! account that has instances.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::{ConsulClient, is_unknown_token},
    lanes::Connection,
    token::{Token, await_replication},
    token_cache::{Holder, TokenCache},
};
use crate::{
    kubernetes::TokenSecret,
    model::{
        key::Key,
        problem::{Problem, Reason},
        registry::InUse,
    },
};

/// A refused login is not tried again sooner, however many pods share the account.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct AuthMethods {
    pub controller: Option<String>,
    pub workload: Option<String>,
}

/// Held while a holder's token is replaced, and remembers its last failed login.
type Turn = Arc<tokio::sync::Mutex<Option<(Instant, Problem)>>>;

pub struct Logins {
    methods: AuthMethods,
    token_secret: Arc<TokenSecret>,
    token_cache: TokenCache,
    turns: Mutex<BTreeMap<Holder, Turn>>,
    /// When each token that expires is to be replaced.
    renewals: Mutex<BTreeMap<Holder, Instant>>,
    /// Counts the tokens that were lost or replaced while instances may have depended on them.
    losses: AtomicU64,
}

#[derive(Deserialize)]
struct Login {
    #[serde(rename = "SecretID")]
    secret: String,
    #[serde(flatten)]
    token: Token,
}

impl Logins {
    pub fn new(cluster: &str, methods: AuthMethods, token_secret: Arc<TokenSecret>) -> Self {
        let token_cache =
            TokenCache::new(cluster, methods.workload.is_some().then(|| token_secret.clone()));
        let (turns, renewals) = (Mutex::default(), Mutex::default());
        Self { methods, token_secret, token_cache, turns, renewals, losses: AtomicU64::new(0) }
    }

    pub fn losses(&self) -> u64 {
        self.losses.load(Ordering::Relaxed)
    }

    pub fn is_per_workload(&self) -> bool {
        self.methods.workload.is_some()
    }

    /// Calls as the controller: logged in if it can be, and else with the static token of `plain`.
    pub async fn as_controller<'a>(
        &self,
        plain: ConsulClient<'a>,
    ) -> Result<ConsulClient<'a>, Problem> {
        self.token_cache.load().await.map_err(|why| Reason::ConsulLoginFailed.because(why))?;
        let Some(method) = self.methods.controller.clone() else { return Ok(plain) };
        match self.log_in(&plain, Holder { method, account: None }).await {
            Err(problem)
                if problem.reason == Reason::ConsulLoginFailed && plain.token.is_some() =>
            {
                Ok(plain)
            }
            outcome => outcome,
        }
    }

    /// Calls as a service account. It never falls back to the controller's token.
    pub async fn as_workload<'a>(
        &self,
        plain: &ConsulClient<'a>,
        account: Key,
    ) -> Result<ConsulClient<'a>, Problem> {
        self.token_cache.load().await.map_err(|why| Reason::ConsulLoginFailed.because(why))?;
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
                tokens.entry(account.namespace).or_default().push(token);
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
            return Ok(plain.with(Some(token)));
        }
        // Before taking a turn, so that a dead agent keeps no other waiting.
        plain.with(None).get::<Value>(Connection::Any, &["status", "leader"]).await?;
        let turn = self.turn(&holder);
        let mut failure = turn.lock().await;
        if let Some(token) = self.token_cache.get(&holder) {
            return Ok(plain.with(Some(token)));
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
        match self.exchange(plain, &holder).await {
            Ok(token) => {
                tracing::info!(method = holder.method, "logged in to Consul as {who}");
                *failure = None;
                Ok(plain.with(Some(token)))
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

    async fn exchange(
        &self,
        plain: &ConsulClient<'_>,
        holder: &Holder,
    ) -> Result<SecretString, String> {
        let proof = match &holder.account {
            Some(account) => self.token_secret.proof_for(account).await?,
            None => self.token_secret.own_proof()?,
        };
        let proof = proof.expose_secret();
        let login = json!({"AuthMethod": holder.method, "BearerToken": proof, "Meta": {"client": "proconsul"}});
        let reply = plain.with(None).post(&["acl", "login"], &login).await;
        let Login { secret, token } =
            reply.map_err(|problem| problem.message.replace(proof, "<token>"))?;
        let (secret, renew_in) =
            (SecretString::from(secret), token.renew_in(true, Timestamp::now()));
        let client = plain.with(Some(secret.clone()));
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

    /// What one token registers in another Enterprise namespace, the others neither see nor remove.
    async fn misplacement(
        &self,
        plain: &ConsulClient<'_>,
        holder: &Holder,
        token: &Token,
    ) -> Result<Option<String>, Problem> {
        let own = self.methods.controller.clone().map(|method| Holder { method, account: None });
        let own = own.filter(|own| own != holder).and_then(|own| self.token_cache.get(&own));
        let home = match own.or(plain.token.clone()) {
            _ if !token.is_of_enterprise() => return Ok(None),
            None if holder.account.is_none() => return Ok(None),
            None => Token::default().home(),
            Some(other) => match Token::of(&plain.with(Some(other))).await {
                // A fallback that Consul does not know can register nothing.
                Err(problem) if holder.account.is_none() && is_unknown_token(&problem) => {
                    return Ok(None);
                }
                other => other?.home(),
            },
        };
        Ok((token.home() != home).then(|| {
            format!(
                "its token is in {}, and the controller looks only in {home}, so it would never \
                 remove those instances; switch off the method's namespace rules and MapNamespaces",
                token.home()
            )
        }))
    }

    /// Asks the servers, since an agent trusts its cache, and forgets the token if they have.
    /// A static token, and one that cannot be asked about, count as valid.
    pub async fn is_revoked(&self, client: &ConsulClient<'_>) -> bool {
        let Some((holder, _)) =
            self.token_cache.all().into_iter().find(|(_, token)| client.uses(token))
        else {
            return false;
        };
        let is_revoked = Token::of(client).await.is_err_and(|problem| is_unknown_token(&problem));
        if is_revoked {
            self.forget(&holder, client, "Consul has revoked a token").await;
        }
        is_revoked
    }

    async fn forget(&self, holder: &Holder, client: &ConsulClient<'_>, why: &str) {
        let turn = self.turn(holder);
        let _turn = turn.lock().await;
        if self.token_cache.get(holder).is_some_and(|token| client.uses(&token)) {
            let account = holder.account.as_ref().map(tracing::field::display);
            tracing::warn!(method = holder.method, account, "{why}");
            self.token_cache.discard(holder).await;
            self.renewals().remove(holder);
            self.losses.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Checks a token that is in use, which an earlier leader may have stored, and replaces it before
    /// it expires. The old one is left to run out, so its services sync until they are registered again.
    async fn look_after(&self, plain: &ConsulClient<'_>, holder: &Holder, secret: SecretString) {
        let client = plain.with(Some(secret));
        match Token::of(&client).await {
            Err(problem) if is_unknown_token(&problem) => {
                return self.forget(holder, &client, "Consul has revoked a token").await;
            }
            Err(_) => {}
            Ok(token) => {
                if let Ok(Some(why)) = self.misplacement(plain, holder, &token).await {
                    let _ = log_out(&client).await;
                    return self.forget(holder, &client, &why).await;
                }
                if let Some(time) = token.renew_in(false, Timestamp::now()) {
                    self.renewals().entry(holder.clone()).or_insert(Instant::now() + time);
                }
            }
        }
        let turn = self.turn(holder);
        let _turn = turn.lock().await;
        if self.renewals().get(holder).is_none_or(|&at| Instant::now() < at) {
            return;
        }
        let account = holder.account.as_ref().map(tracing::field::display);
        match self.exchange(plain, holder).await {
            Ok(_) => {
                tracing::info!(method = holder.method, account, "renewed a token");
                self.losses.fetch_add(1, Ordering::Relaxed);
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

    fn renewals(&self) -> MutexGuard<'_, BTreeMap<Holder, Instant>> {
        self.renewals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Logs out the tokens that no instance needs, and looks after the rest. An agent
    /// whose token is revoked stops syncing a service, and says nothing.
    pub async fn retain(&self, plain: &ConsulClient<'_>, in_use: &InUse) -> Result<(), Problem> {
        self.token_cache.load().await.map_err(|why| Reason::ConsulLoginFailed.because(why))?;
        let mut outcome = Ok(());
        for (holder, token) in self.token_cache.all() {
            let is_needed = match &holder.account {
                None => self.methods.controller.as_ref() == Some(&holder.method),
                Some(Key { namespace, name }) => {
                    self.methods.workload.as_ref() == Some(&holder.method)
                        && [Some(name.clone()), None]
                            .into_iter()
                            .any(|name| in_use.accounts.contains(&(namespace.clone(), name)))
                }
            };
            if is_needed {
                self.look_after(plain, &holder, token).await;
            } else {
                let turn = self.turn(&holder);
                let _turn = turn.lock().await;
                if let Err(problem) = log_out(&plain.with(Some(token))).await {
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
                self.losses.fetch_add(1, Ordering::Relaxed);
            }
        }
        self.turns.lock().unwrap_or_else(PoisonError::into_inner).retain(|holder, _| {
            holder.account.as_ref().is_none_or(|key| {
                in_use.accounts.contains(&(key.namespace.clone(), Some(key.name.clone())))
            })
        });
        outcome
    }

    /// Logs out the tokens that the next leader could not find.
    pub async fn close(&self, plain: &ConsulClient<'_>) -> Result<(), Problem> {
        for token in self.token_cache.all().into_values().filter(|_| !self.token_cache.is_durable())
        {
            log_out(&plain.with(Some(token))).await?;
        }
        Ok(())
    }

    /// Logs out every token, since there will be no next leader.
    pub async fn forget_all(&self, plain: &ConsulClient<'_>) -> Result<(), Problem> {
        self.token_cache.load().await.map_err(|why| Reason::ConsulLoginFailed.because(why))?;
        for (holder, token) in self.token_cache.all() {
            log_out(&plain.with(Some(token))).await?;
            self.token_cache.discard(&holder).await;
        }
        Ok(())
    }

    fn turn(&self, holder: &Holder) -> Turn {
        self.turns
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(holder.clone())
            .or_default()
            .clone()
    }
}

async fn log_out(client: &ConsulClient<'_>) -> Result<(), Problem> {
    match client.post::<Value>(&["acl", "logout"], &json!({})).await {
        Err(problem) if !is_unknown_token(&problem) => Err(problem),
        _ => Ok(()),
    }
}
