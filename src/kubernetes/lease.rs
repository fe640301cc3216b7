//! Elects one replica as the leader, through a Lease.
//!
//! A leader stops acting 10 s after its last successful renewal began. A standby takes over 15 s
//! after it last saw the Lease change. Each replica measures these times on its own clock, so the
//! replicas' clocks need not agree.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Poll,
    time::{Duration, SystemTime},
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{
    Config,
    api::{Api, ObjectMeta, PostParams},
};
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
    installations::{Contact, Lease, LeaseSpec},
};
use crate::{
    api::PAUSE_ANNOTATION,
    model::{
        key::Key,
        problem::{Problem, Reason},
        registry_key::RegistryTemplates,
    },
};

pub const LEASE_SECONDS: i32 = 15;
const LEASE_LASTS: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const ACT_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Short enough for a second try before the term runs out.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// The right to act, for as long as it is renewed.
#[derive(Clone)]
pub struct Term(watch::Sender<Deadline>);

/// The monotonic clock stands still while a machine is suspended, and the wall clock can be set
/// back, so a term ends by whichever says so first.
#[derive(Clone, Copy)]
struct Deadline(Instant, SystemTime);

impl Deadline {
    fn from_now() -> Self {
        Self(Instant::now() + ACT_FOR, SystemTime::now() + ACT_FOR)
    }
}

impl Term {
    pub fn is_valid(&self) -> bool {
        let Deadline(monotonic, wall) = *self.0.borrow();
        Instant::now() < monotonic && SystemTime::now() < wall
    }

    fn end(&self) {
        self.0.send_modify(|Deadline(monotonic, _)| *monotonic = Instant::now().min(*monotonic));
    }

    /// Drives `work` only while the term lasts. It is checked at every step, so a leader that was
    /// frozen does nothing on waking.
    pub async fn guard<T>(self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        std::future::poll_fn(|cx| {
            if self.is_valid() { work.as_mut().poll(cx).map(Some) } else { Poll::Ready(None) }
        })
        .await
    }
}

#[derive(Clone)]
pub struct Elector {
    leases: Api<Lease>,
    config: Option<Arc<Config>>,
    name: String,
    identity: String,
    /// The owner ID and the namespaces of the installation that this process stands for.
    installation: Option<(String, Vec<String>)>,
    contact: Option<Contact>,
    unrecorded: Arc<Unrecorded>,
    /// The pause annotation, as it was when the Lease was last ours.
    pause: watch::Sender<Option<String>>,
    /// The Lease as it was last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    /// When a Lease that had been seen was first found to be deleted.
    missing_since: Option<Instant>,
    complaint: Option<String>,
}

/// Registries that the Lease has yet to list. The clones of an elector share them.
#[derive(Default)]
struct Unrecorded {
    registries: Mutex<Option<RegistryTemplates>>,
    changed: Notify,
}

impl Unrecorded {
    fn registries(&self) -> MutexGuard<'_, Option<RegistryTemplates>> {
        self.registries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KubeClient {
    /// With no namespace, the Lease is in the client's own.
    pub fn lease(&self, namespace: Option<&str>, name: &str) -> Key {
        Key::new(namespace.unwrap_or(self.client.default_namespace()), name)
    }
}

impl Elector {
    pub fn new(cluster: &KubeClient, lease: &Key) -> Self {
        Self {
            leases: Api::namespaced(cluster.electing.clone(), &lease.namespace),
            config: cluster.config.clone(),
            name: lease.name.to_string(),
            identity: cluster.identity.clone(),
            installation: None,
            contact: None,
            unrecorded: Arc::default(),
            pause: watch::Sender::default(),
            seen: None,
            missing_since: None,
            complaint: None,
        }
    }

    /// Gives this clone connections of its own, which the calling thread's runtime drives.
    pub fn reconnect(&mut self) -> kube::Result<()> {
        if let Some((config, namespace)) = self.config.as_deref().zip(self.leases.namespace()) {
            self.leases = Api::namespaced(config.clone().try_into()?, namespace);
        }
        Ok(())
    }

    pub fn stand_for(&mut self, owner: &str, namespaces: &[String]) {
        self.installation = Some((owner.into(), namespaces.into()));
    }

    /// Has the Lease say where this process takes questions, whenever the Lease is ours.
    pub fn announce(&mut self, contact: Contact) {
        self.contact = Some(contact);
    }

    /// The registries in which, by the Lease as it was last seen, leaders have left instances.
    pub fn registries(&self) -> RegistryTemplates {
        self.seen.as_ref().map(|(lease, _)| lease.registries()).unwrap_or_default()
    }

    /// Follows the annotation that pauses the whole installation. Each renewal reads it.
    pub fn pause(&self) -> watch::Receiver<Option<String>> {
        self.pause.subscribe()
    }

    /// Reads the Lease, since a pause may have begun after the last renewal. If it has, the next renewal is
    /// made at once.
    pub async fn confirm_pause(&self, known: Option<&str>) -> Result<(), Problem> {
        let lease = with_deadline(self.leases.get(&self.name)).await;
        let lease = lease.map_err(|error| {
            Reason::Unconfirmed.because(format!("cannot read the Lease: {error}"))
        })?;
        if lease.annotation(PAUSE_ANNOTATION) != known {
            self.unrecorded.changed.notify_one();
            return Err(Reason::Unconfirmed.because("the pause on the Lease has changed"));
        }
        Ok(())
    }

    /// Has the Lease list these registries, with a renewal that is made at once.
    pub fn record(&self, registries: RegistryTemplates) {
        *self.unrecorded.registries() = Some(registries);
        self.unrecorded.changed.notify_one();
    }

    /// Takes the Lease if it is free, or runs out. Gives up, with the holder's name, on seeing it
    /// renewed once `patience` has passed.
    pub async fn acquire_if_vacant(&mut self, patience: Duration) -> Result<Term, String> {
        let (began, mut first_seen) = (Instant::now(), None);
        loop {
            let deadline = Deadline::from_now();
            match timeout(CALL_TIMEOUT, self.claim(true)).await {
                Ok(Ok(true)) => return Ok(Term(watch::Sender::new(deadline))),
                Ok(Ok(false)) => {}
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => return Err(CallError::from(error).to_string()),
                Err(_) => return Err(CallError::TimedOut.to_string()),
            }
            if let Some((lease, since)) = &self.seen
                && *first_seen.get_or_insert(*since) != *since
                && *since >= began + patience
            {
                let holder = lease.spec.holder_identity.as_deref();
                return Err(format!(
                    "the leader {} is running; stop the controller first",
                    holder.unwrap_or_default()
                ));
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Waits to become the leader. `on_contact` is called whenever the Lease proves usable.
    pub async fn acquire(&mut self, on_contact: impl Fn()) -> Term {
        *self.unrecorded.registries() = None;
        loop {
            let deadline = Deadline::from_now();
            if let Some(is_ours) = self.attempt(true).await {
                on_contact();
                if is_ours {
                    return Term(watch::Sender::new(deadline));
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Renews the term, and returns when it has ended.
    pub async fn hold(&mut self, term: &Term) {
        let mut pause = RENEW_EVERY;
        loop {
            let Deadline(end, _) = *term.0.borrow();
            let renewal = term.clone().guard(async {
                let _ = timeout(pause, self.unrecorded.changed.notified()).await;
                (Deadline::from_now(), self.attempt(false).await)
            });
            pause = tokio::select! {
                () = sleep_until(end) => return,
                renewal = renewal => match renewal {
                    Some((deadline, Some(true))) => {
                        term.0.send_replace(deadline);
                        RENEW_EVERY
                    }
                    Some((_, None)) => LOOK_EVERY,
                    Some((_, Some(false))) | None => return term.end(),
                },
            };
        }
    }

    /// Lets a standby take over at once, if the Lease is ours.
    pub async fn release(&mut self) {
        let release = async {
            match self.clear_holder().await {
                // A renewal that was under way when the leader stopped can still land first.
                Err(kube::Error::Api(status)) if status.code == 409 => self.clear_holder().await,
                outcome => outcome,
            }
        };
        if !matches!(timeout(CALL_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the Lease, so a standby waits for it to run out");
        }
    }

    async fn clear_holder(&self) -> kube::Result<()> {
        let mut lease = self.leases.get(&self.name).await?;
        if lease.spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
            self.unrecorded.registries().iter().for_each(|all| lease.set_registries(all));
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }

    /// Answers whether the Lease is now ours, or nothing if that could not be found out.
    async fn attempt(&mut self, may_take_over: bool) -> Option<bool> {
        let error = match timeout(CALL_TIMEOUT, self.claim(may_take_over)).await {
            Ok(Ok(is_ours)) => {
                self.complaint = None;
                return Some(is_ours);
            }
            Ok(Err(error)) => CallError::from(error),
            Err(_) => CallError::TimedOut,
        };
        let complaint = Some(error.to_string());
        if error.code() != Some(409) && complaint != self.complaint {
            tracing::warn!(lease = self.name, "cannot use the Lease: {error}");
            self.complaint = complaint;
        }
        None
    }

    async fn claim(&mut self, may_take_over: bool) -> kube::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        if let Some(lease) =
            found.as_ref().filter(|&lease| self.seen.as_ref().is_none_or(|(seen, _)| seen != lease))
        {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        // Another replica may have renewed the Lease just before it was deleted, unseen by this one.
        // So a candidate waits until such a term has run out. A leader restores its Lease at once.
        let is_deleted = found.is_none() && self.seen.is_some();
        self.missing_since = is_deleted.then(|| self.missing_since.unwrap_or_else(Instant::now));
        if may_take_over && self.missing_since.is_some_and(|since| since.elapsed() < LEASE_LASTS) {
            return Ok(false);
        }
        let old = self.seen.as_ref().map(|(lease, _)| lease.spec.clone()).unwrap_or_default();
        let is_renewal = old.holder_identity.as_ref() == Some(&self.identity);
        let lasts =
            Duration::from_secs(old.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
        let is_free = old.holder_identity.as_deref().is_none_or(str::is_empty)
            || self.seen.as_ref().is_none_or(|(_, since)| since.elapsed() >= lasts);
        if !(is_renewal || (may_take_over && is_free)) {
            return Ok(false);
        }

        let now = Some(json!(MicroTime(Timestamp::now())));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            acquire_time: if is_renewal { old.acquire_time } else { now.clone() },
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |n| n.saturating_add((!is_renewal).into())),
            ),
            renew_time: now,
        };
        let (params, exists) = (PostParams::default(), found.is_some());
        let new = || ObjectMeta {
            name: Some(self.name.clone()),
            annotations: self.seen.as_ref().and_then(|(seen, _)| seen.metadata.annotations.clone()),
            ..ObjectMeta::default()
        };
        let mut lease = Lease { metadata: found.map_or_else(new, |lease| lease.metadata), spec };
        if let Some((owner, namespaces)) = &self.installation {
            lease.set_installation(owner, namespaces);
        }
        if let Some(contact) = &self.contact {
            lease.set_contact(contact);
        }
        let registries = self.unrecorded.registries().clone();
        if let Some(registries) = &registries {
            lease.set_registries(registries);
        }
        let written = if exists {
            self.leases.replace(&self.name, &params, &lease).await?
        } else {
            self.leases.create(&params, &lease).await?
        };
        self.unrecorded.registries().take_if(|latest| Some(&*latest) == registries.as_ref());
        let pause = written.metadata.annotations.as_ref().and_then(|all| all.get(PAUSE_ANNOTATION));
        self.pause
            .send_if_modified(|known| std::mem::replace(known, pause.cloned()).as_ref() != pause);
        self.seen = Some((written, Instant::now()));
        self.missing_since = None;
        Ok(true)
    }
}

#[cfg(test)]
mod tests;
