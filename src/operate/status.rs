//! `proconsul status`: one row for each instance.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::{
    advice::Advised,
    caller::Caller,
    controller::{Controller, State, consult},
    layout::{hanging, table},
    recorded,
    selection::why_empty,
};
use crate::{
    engine::Cache,
    model::{
        account::{Cause, Health, InstanceAccount, RestartAccount, RestartPhase},
        key::Key,
        pod::PodPhase,
        time::Timestamp,
    },
};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    instances: Vec<Row>,
    /// What is wrong, and has no row to be shown in.
    problems: Vec<Remark>,
    notes: Vec<String>,
    #[serde(skip)]
    shows_namespaces: bool,
}

#[derive(Debug, Serialize)]
struct Row {
    #[serde(flatten)]
    instance: InstanceAccount,
    /// Under the policy by which it is nearest to one.
    restart: Option<RestartAccount>,
    /// Whether this is the leader's own account, and not read from a status.
    live: bool,
}

#[derive(Debug, PartialEq, Serialize)]
struct Remark {
    about: String,
    #[serde(flatten)]
    problem: Advised,
}

/// With a name, only that registration.
pub async fn status(caller: &Caller, name: Option<&str>, now: Timestamp) -> Result<Status, String> {
    if let Some(namespace) = &caller.namespace
        && let Some(why) = caller.misses(namespace).await
    {
        return Err(why);
    }
    let mut survey = caller.kube.survey(caller.namespace.as_deref()).await;
    if let Some(why) = survey.no_registrations {
        return Err(why);
    }
    caller.kube.survey_pods(&mut survey).await;
    let cache = &survey.cache;
    let keys = || cache.registrations.all().map(|it| &it.meta.key);
    let mut namespaces: BTreeSet<_> = (keys()
        .filter(|key| name.is_none_or(|name| key.name == name)))
    .map(|key| key.namespace.to_string())
    .collect();
    if let Some(name) = name.filter(|_| namespaces.is_empty()) {
        let others: Vec<_> = keys().take(10).map(|key| &*key.name).collect();
        let others = if others.is_empty() { "none".into() } else { others.join(", ") };
        return Err(format!(
            "there is no ServiceRegistration {name} {}, which has {others}",
            caller.place()
        ));
    }
    let with_registrations = namespaces.clone();
    if name.is_none() {
        namespaces.extend(caller.namespace.clone());
        namespaces.extend(cache.policies.all().map(|it| it.meta.key.namespace.to_string()));
        namespaces.extend(cache.services.all().map(|it| it.key.namespace.to_string()));
    }

    let mut status = Status { shows_namespaces: caller.namespace.is_none(), ..Status::default() };
    for (namespace, controller) in consult(caller, cache, namespaces).await {
        // A namespace with no registration need not be watched, but may have synced Services.
        if with_registrations.contains(&namespace) || controller.state != State::NotWatching {
            status.remark("The controller".into(), controller.trouble());
            status.notes.extend(controller.caveat().filter(|it| !status.notes.contains(it)));
        }
        status.add(cache, &controller, (&namespace, name), now);
    }
    if status.instances.is_empty() && status.problems.is_empty() {
        status.notes.push(format!("no instance was found {}", caller.place()));
    }
    status.notes.extend(survey.gaps);
    Ok(status)
}

impl Status {
    fn add(
        &mut self,
        cache: &Cache,
        controller: &Controller,
        (namespace, name): (&str, Option<&str>),
        now: Timestamp,
    ) {
        let is_asked = |other: Option<&str>| name.is_none() || other == name;
        let mut instances = recorded::instances(cache, controller, namespace);
        instances.retain(|it| is_asked(it.registration.as_deref()));
        instances.sort_by_cached_key(|it| (it.registration.clone(), it.pod.clone(), it.id.clone()));

        for registration in cache.registrations.within(namespace) {
            let key = &registration.meta.key;
            let has_rows = instances.iter().any(|it| it.registration.as_deref() == Some(&key.name));
            let problem = recorded::own_trouble(registration).or_else(|| {
                let is_known = registration.selector.is_some() && cache.pods.has_listed(namespace);
                let selects_none = !cache.pods.within(namespace).any(|it| registration.matches(it));
                let why = || {
                    recorded::mismatch(registration)
                        .unwrap_or_else(|| why_empty(cache, registration).1)
                };
                (is_known && selects_none && !has_rows).then(why)
            });
            if is_asked(Some(&key.name)) {
                self.remark(format!("ServiceRegistration {key}"), problem.map(Advised::from));
            }
        }
        for policy in cache.policies.within(namespace) {
            if is_asked(policy.spec.as_ref().ok().map(|spec| &*spec.service_registration)) {
                let conditions = &policy.status.conditions;
                let problem = recorded::unready(conditions).or(recorded::degraded(conditions));
                self.remark(
                    format!("CheckRestart {}", policy.meta.key),
                    problem.map(Advised::from),
                );
            }
        }
        // A pod that no registration selects has no row, though it may be what holds a rollout up.
        for pod in cache.pods.within(namespace).filter(|it| it.phase == PodPhase::Alive) {
            if let Some(gate) = pod.shown_gate().filter(|gate| !gate.open)
                && !cache.registrations.within(namespace).any(|it| it.selects(pod))
            {
                self.remark(
                    format!("Pod {}", pod.key),
                    Some(Cause::new("GateShut", &gate.message).into()),
                );
            }
        }
        let is_unattended = controller.trouble().is_some();
        for mut instance in instances {
            let pod = instance.pod.as_ref().and_then(|it| cache.pods.get(&Key::new(namespace, it)));
            let restarts = pod.map(|pod| recorded::restarts(cache, controller, pod, now));
            let is_its_own = |it: &RestartAccount| {
                let policy = cache.policies.get(&Key::new(namespace, &it.policy));
                let spec = policy.and_then(|policy| policy.spec.as_ref().ok());
                spec.map(|spec| &spec.service_registration) == instance.registration.as_ref()
            };
            let restart =
                restarts.into_iter().flatten().filter(is_its_own).max_by_key(|it| it.phase);
            if is_unattended {
                instance.health = Health::Unknown;
            }
            self.instances.push(Row { instance, restart, live: controller.account.is_some() });
        }
    }

    fn remark(&mut self, about: String, problem: Option<Advised>) {
        let remark = problem.map(|problem| Remark { about, problem });
        let is_new = |remark: &Remark| !self.problems.contains(remark);
        let remark = remark.filter(is_new);
        self.problems.extend(remark);
    }
}

impl Row {
    fn cells(&self) -> [String; 9] {
        let Self { instance, restart, .. } = self;
        let or_dash = |text: Option<String>| text.filter(|it| !it.is_empty()).unwrap_or("-".into());
        let synced = instance.synced_service.as_ref().map(|name| format!("service/{name}"));
        let guard = restart.as_ref().and_then(|it| it.guard.as_ref());
        let held = guard.filter(|guard| {
            guard.reason == "Paused"
                || restart.as_ref().is_some_and(|it| it.phase == RestartPhase::Held)
        });
        let phase = restart.as_ref().map(|it| match (held, it.phase) {
            (Some(guard), RestartPhase::Held) => format!("held:{}", guard.reason),
            (Some(_), _) => "paused".into(),
            (None, RestartPhase::Healthy) => "watched".into(),
            (None, phase) => phase.to_string(),
        });
        let message = instance.problems.first().or(held).map(|Cause { reason, message }| {
            let more = instance.problems.len().saturating_sub(1);
            let more = if more == 0 { String::new() } else { format!(" (and {more} more)") };
            format!("{reason}: {message}{more}")
        });
        [
            instance.namespace.clone(),
            or_dash(instance.registration.clone().or(synced)),
            or_dash(instance.pod.clone()),
            or_dash(instance.service.clone()),
            or_dash(instance.address.clone()),
            or_dash(Some(instance.tags.join(","))),
            instance.health.to_string(),
            or_dash(phase),
            message.unwrap_or_default(),
        ]
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.instances.is_empty() {
            let heads = [
                "NAMESPACE",
                "REGISTRATION",
                "POD",
                "SERVICE",
                "ADDRESS",
                "TAGS",
                "HEALTH",
                "RESTART",
                "MESSAGE",
            ];
            let rows =
                [heads.map(String::from)].into_iter().chain(self.instances.iter().map(Row::cells));
            let first = usize::from(!self.shows_namespaces);
            table(f, "", &rows.map(|row| row[first..].to_vec()).collect::<Vec<_>>())?;
            let has_trouble = self.instances.iter().any(|row| !row.instance.problems.is_empty());
            if has_trouble || !self.problems.is_empty() || !self.notes.is_empty() {
                writeln!(f)?;
            }
        }
        // A row has room for a message, and none for its fix.
        let causes = self.instances.iter().flat_map(|row| {
            let held = row.restart.as_ref().filter(|it| it.phase == RestartPhase::Held);
            row.instance.problems.first().into_iter().chain(held.and_then(|it| it.guard.as_ref()))
        });
        let mut told: BTreeSet<_> =
            self.problems.iter().map(|it| &it.problem.cause.reason).collect();
        let fixes: Vec<_> = causes
            .filter(|it| told.insert(&it.reason))
            .map(|it| Advised::from(it.clone()))
            .collect();
        for Advised { cause, fix } in &fixes {
            fix.iter().try_for_each(|fix| hanging(f, &format!("For {}: ", cause.reason), fix))?;
        }
        for Remark { about, problem: Advised { cause, fix } } in &self.problems {
            hanging(f, &format!("{about}: {}: ", cause.reason), &cause.message)?;
            fix.iter().try_for_each(|fix| hanging(f, "  fix: ", fix))?;
        }
        self.notes.iter().try_for_each(|note| hanging(f, "note: ", note))
    }
}
