//! `proconsul pause` and `resume`: they set and remove the annotation that holds restarts.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{
    caller::Caller,
    installations::{Installations, several},
    json::{key_of, pod_of},
    selection::selects,
};
use crate::{
    api::PAUSE_ANNOTATION,
    engine::why_paused_by,
    kubernetes::Collection,
    model::{key::Key, time::Timestamp},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Pod(String),
    Policy(String),
    /// Whichever of the two has this name.
    Either(String),
    Installation,
}

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Pause { until: Option<Timestamp> },
    Resume,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    kind: Kind,
    #[serde(flatten)]
    key: Key,
    paused: bool,
    until: Option<String>,
    changed: bool,
    /// After a `resume`, the other pauses that cover it.
    still_paused_by: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Kind {
    Pod,
    CheckRestart,
    Installation,
}

struct Bearer {
    kind: Kind,
    key: Key,
    pause: Option<String>,
    /// Null for the installation.
    object: Value,
    /// The installation's leader is of a release that may not know of this pause.
    is_led_by_older: bool,
}

pub async fn carry_out(
    caller: &Caller,
    target: &Target,
    order: Order,
    now: Timestamp,
) -> Result<Outcome, String> {
    let bearer = find(caller, target).await?;
    let (value, until) = match order {
        Order::Pause { until: Some(end) } => (Some(end.to_string()), Some(end.to_string())),
        Order::Pause { until: None } => (Some("true".into()), None),
        Order::Resume => (None, None),
    };
    if value != bearer.pause {
        let collection = match bearer.kind {
            Kind::Pod => Collection::PODS,
            Kind::CheckRestart => Collection::POLICIES,
            Kind::Installation => Collection::LEASES,
        };
        let write =
            caller.kube.annotate(collection, &bearer.key, (PAUSE_ANNOTATION, value.as_deref()));
        write.await.map_err(|why| format!("cannot change {PAUSE_ANNOTATION}: {why}"))?;
    }
    if bearer.is_led_by_older && value.is_some() {
        return Err(format!(
            "the Lease {} now asks for a pause, but its leader is of an older release, which may ignore that; \
             upgrade it, or pause each policy",
            bearer.key
        ));
    }
    let was_paused = why_paused_by(bearer.pause.as_deref(), "", now).is_some();
    Ok(Outcome {
        paused: value.is_some(),
        until,
        changed: if value.is_some() { value != bearer.pause } else { was_paused },
        still_paused_by: if value.is_some() {
            Vec::new()
        } else {
            wider_pauses(caller, &bearer, now).await
        },
        kind: bearer.kind,
        key: bearer.key,
    })
}

async fn find(caller: &Caller, target: &Target) -> Result<Bearer, String> {
    let named = async |kind, collection, name: &str| -> Result<Option<Bearer>, String> {
        Ok(caller.find(collection, name).await?.map(|object| {
            let pause =
                object["metadata"]["annotations"][PAUSE_ANNOTATION].as_str().map(String::from);
            Bearer { kind, key: key_of(&object), pause, object, is_led_by_older: false }
        }))
    };
    let (what, name, found) = match target {
        Target::Installation => return installation(caller).await,
        Target::Pod(name) => ("pod", name, named(Kind::Pod, Collection::PODS, name).await?),
        Target::Policy(name) => {
            ("CheckRestart", name, named(Kind::CheckRestart, Collection::POLICIES, name).await?)
        }
        Target::Either(name) => {
            let pod = named(Kind::Pod, Collection::PODS, name).await?;
            let policy = named(Kind::CheckRestart, Collection::POLICIES, name).await?;
            if pod.is_some() && policy.is_some() {
                return Err(format!(
                    "{name} is both a pod and a policy; write pod/{name} or policy/{name}"
                ));
            }
            ("pod or CheckRestart", name, pod.or(policy))
        }
    };
    found.ok_or_else(|| format!("there is no {what} {name} {}", caller.place()))
}

/// With `-n`, the installation that lives in that namespace, or else the one that watches it.
async fn installation(caller: &Caller) -> Result<Bearer, String> {
    let installations = Installations::find(caller).await;
    let namespace = caller.namespace.as_deref();
    let mut chosen = installations.watching(None);
    if namespace.is_some() {
        chosen.retain(|it| Some(&*it.lease.namespace) == namespace);
    }
    if chosen.is_empty() {
        chosen = installations.watching(namespace);
    }
    // One that has no leader just now may have one again in a moment, so none is passed over.
    match (&*chosen, &installations.hidden) {
        ([only], _) => Ok(Bearer {
            kind: Kind::Installation,
            key: only.lease.clone(),
            pause: only.pause.clone(),
            object: Value::Null,
            is_led_by_older: only.is_held && only.contact.is_none(),
        }),
        ([], Some(why)) => {
            Err(format!("cannot find the installation, so name it with --installation: {why}"))
        }
        ([], None) => {
            Err(format!("no installation was found {}; see proconsul check", caller.place()))
        }
        (all, _) => Err(several(all)),
    }
}

/// Those that the caller can see.
async fn wider_pauses(caller: &Caller, bearer: &Bearer, now: Timestamp) -> Vec<String> {
    let (namespace, mut pauses) = (&bearer.key.namespace, Vec::new());
    if bearer.kind != Kind::Installation {
        for it in Installations::find(caller).await.watching(Some(namespace)) {
            pauses.extend(why_paused_by(
                it.pause.as_deref(),
                &format!("the installation {}", it.lease),
                now,
            ));
        }
    }
    if let Some(pod) = pod_of(&bearer.object).ok().filter(|_| bearer.kind == Kind::Pod) {
        let cache = caller.kube.survey(Some(namespace)).await.cache;
        let selecting = cache.registrations.all().filter(|it| selects(it, &pod));
        for (policy, _) in selecting.flat_map(|it| cache.policies_of(&it.meta.key)) {
            let name = format!("the policy {}", policy.meta.key.name);
            pauses.extend(why_paused_by(policy.pause.as_deref(), &name, now));
        }
    }
    pauses.into_iter().map(|pause| pause.message).collect()
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = match self.kind {
            Kind::Pod => "of the pod",
            Kind::CheckRestart => "under the CheckRestart",
            Kind::Installation => "in the whole installation",
        };
        write!(f, "Restarts {whose} {} ", self.key)?;
        match (self.paused, self.changed) {
            (true, _) => {
                let end = self.until.as_deref().unwrap_or("you resume them");
                writeln!(f, "are paused until {end}. Its checks go on.")?;
            }
            (false, true) => writeln!(f, "are resumed.")?,
            (false, false) => writeln!(f, "were not paused there.")?,
        }
        self.still_paused_by.iter().try_for_each(|pause| writeln!(f, "But {pause}."))
    }
}
