//! Finds the installations of proconsul by their Leases.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::caller::Caller;
use crate::{
    kubernetes::{Installed, KubeClient},
    model::key::Key,
};

/// The namespace and the name that the README's installation has.
const USUAL: &str = "proconsul";
/// A leader renews its Lease every two seconds.
const RENEWAL: Duration = Duration::from_secs(6);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Installations {
    pub found: Vec<Installed>,
    /// Why there may be others.
    pub hidden: Option<String>,
}

impl Installations {
    /// A caller who may not list every Lease may still read the usual one, or one beside its own objects.
    pub async fn find(caller: &Caller) -> Self {
        let kube = &caller.kube;
        let listed = match &caller.installation {
            Some(lease) if lease.name.is_empty() => {
                kube.installations(Some(&lease.namespace)).await
            }
            Some(lease) => kube.installation(lease).await.map(Vec::from_iter),
            None => kube.installations(None).await,
        };
        let why = match listed {
            Ok(found) => return Self::of(found, None),
            Err(why) => why.to_string(),
        };
        let mut found = Vec::new();
        if caller.installation.is_none() {
            found.extend(kube.installation(&Key::new(USUAL, USUAL)).await.ok().flatten());
            for namespace in [USUAL].into_iter().chain(caller.namespace.as_deref()) {
                found.extend(kube.installations(Some(namespace)).await.unwrap_or_default());
            }
        }
        Self::of(found, Some(why))
    }

    fn of(mut found: Vec<Installed>, hidden: Option<String>) -> Self {
        found.sort_by(|a, b| a.lease.cmp(&b.lease));
        found.dedup_by(|a, b| a.lease == b.lease);
        Self { found, hidden }
    }

    /// With no namespace, all of them.
    pub fn watching(&self, namespace: Option<&str>) -> Vec<&Installed> {
        let watches =
            |it: &&Installed| namespace.is_none_or(|name| it.watches(name) != Some(false));
        self.found.iter().filter(watches).collect()
    }
}

/// Those that have a leader, or if none has, the one that had a leader last. An installation that was
/// removed leaves its Lease behind.
pub async fn in_use<'a>(kube: &KubeClient, all: &[&'a Installed]) -> Vec<&'a Installed> {
    let mut kept: Vec<_> = all.iter().copied().filter(|it| it.is_held).collect();
    if kept.len() > 1 {
        let mut are_led = join_all(kept.iter().map(|it| is_led(kube, it))).await.into_iter();
        kept.retain(|_| are_led.next() == Some(true));
    }
    if kept.is_empty() {
        kept.extend(all.iter().copied().max_by_key(|it| &it.renewed_at));
    }
    kept
}

/// Waits for a renewal, since the caller's clock may differ from the leader's.
pub async fn is_led(kube: &KubeClient, installed: &Installed) -> bool {
    let deadline = Instant::now() + RENEWAL;
    while installed.is_held && Instant::now() < deadline {
        sleep(LOOK_EVERY).await;
        if let Ok(Some(now)) = kube.installation(&installed.lease).await
            && now.renewed_at != installed.renewed_at
        {
            return now.is_held;
        }
    }
    false
}

/// Asks the caller to choose between installations.
pub fn several(all: &[&Installed]) -> String {
    let leases: Vec<_> = all.iter().map(|it| it.lease.to_string()).collect();
    format!(
        "there are several installations, {}; choose one with --installation",
        leases.join(" and ")
    )
}
