//! A countdown for each failing check that a policy watches. A healthy check has none.

use std::{collections::BTreeMap, time::Duration};

use arcstr::ArcStr;

use super::{
    countdown::{Countdown, Rule, SeenBy},
    coverage::Coverage,
};
use crate::{
    engine::{
        health::{Evidence, Observation},
        state::State,
    },
    model::{
        instance::{Check, ServiceId},
        key::Key,
        opinion::NoAnswer,
        origin::Source,
        text::excerpt,
        time::Timestamp,
    },
};

#[derive(Default)]
pub struct Countdowns {
    /// By the registration.
    coverage: BTreeMap<Key, Coverage>,
    /// The policies that name each registration.
    policies: BTreeMap<Key, Vec<Key>>,
    /// By the instance and the check's name.
    failing: BTreeMap<(ServiceId, ArcStr), FailingCheck>,
}

pub struct FailingCheck {
    registration: Key,
    pub policy: Key,
    pub rule: Rule,
    pub countdown: Countdown,
    /// When it began to fail, within its grace or not.
    pub since: Timestamp,
    /// Whether its policy may restart the pod, and wants a second opinion first.
    wants_opinion: bool,
    /// Whether the kubelet's readiness probe goes to the same port.
    is_probed_by_kubelet: bool,
    /// The end of the output of the latest failure.
    pub output: String,
}

impl FailingCheck {
    /// How far the latest probe came, if it got no answer and that calls for a second opinion.
    /// A failure at the advertised address says nothing of the pod, whatever the answer was.
    pub fn unanswered(&self, check: &Check) -> Option<NoAnswer> {
        let how_far = match check.own_probe {
            // The pod's own address is probed anew, and only its refusal is left to be weighed here.
            Some(_) => NoAnswer::Refused,
            None => self.wants_opinion.then(|| NoAnswer::of(check, &self.output))??,
        };
        match how_far {
            // A firewall may refuse in the pod's name. If the port is really shut, the kubelet says so.
            NoAnswer::Refused if self.is_probed_by_kubelet => Some(NoAnswer::Unreached),
            how_far => Some(how_far),
        }
    }
}

impl Countdowns {
    pub fn is_failing(&self, check: &(ServiceId, ArcStr)) -> bool {
        self.failing.contains_key(check)
    }

    pub fn coverage(&self, registration: &Key) -> Option<&Coverage> {
        self.coverage.get(registration)
    }

    pub fn policies_of(&self, registration: &Key) -> &[Key] {
        self.policies.get(registration).map_or(&[], Vec::as_slice)
    }

    pub fn failing(&self) -> impl Iterator<Item = (&ServiceId, &str, &FailingCheck)> {
        self.failing.iter().map(|((id, check), failing)| (id, &**check, failing))
    }

    pub fn failing_of(
        &self,
        id: &ServiceId,
    ) -> impl Iterator<Item = (&ServiceId, &str, &FailingCheck)> {
        let from_here = self.failing.range((id.clone(), ArcStr::new())..);
        (from_here.take_while(move |((other, _), _)| other == id))
            .map(|((id, check), failing)| (id, &**check, failing))
    }

    /// Works out anew which policy watches each check of a registration. Failures that were counted
    /// under other terms are forgotten.
    pub fn cover(&mut self, state: &State, registration: &Key) {
        let cache = &state.context.cache;
        let policies = cache.policies_of(registration).filter(|(policy, _)| !policy.meta.deleting);
        match cache.registrations.get(registration).map(|it| &it.spec) {
            Some(Ok(spec)) => {
                self.coverage.insert(registration.clone(), Coverage::of(spec, policies))
            }
            _ => self.coverage.remove(registration),
        };
        let named = cache.policies_of(registration).map(|(policy, _)| policy.meta.key.clone());
        match named.collect::<Vec<_>>() {
            none if none.is_empty() => self.policies.remove(registration),
            named => self.policies.insert(registration.clone(), named),
        };
        self.failing.retain(|(id, check), failing| {
            if failing.registration != *registration {
                return true;
            }
            let Some((policy, rule)) = rule(&self.coverage, state, id, check) else { return false };
            let has_same_terms = rule.counts_as(&failing.rule);
            (failing.policy, failing.rule) = (policy.clone(), rule);
            failing.wants_opinion = wants_opinion(state, policy);
            has_same_terms
        });
        // A new policy must know at once how many pods are failing, or it would take the first for alone.
        let source = Source::Registration(registration.clone());
        for (id, _) in state.desired.of_source(&source).flat_map(|(_, id)| state.desired.parts(id))
        {
            for Check { name, .. } in state.health.instance(id).iter().flat_map(|it| &it.checks) {
                if let Some(status) = state.health.check(id, name).and_then(|(_, it)| it.suspect())
                    && !self.is_failing(&(id.clone(), name.clone()))
                {
                    let observation = Observation::Inherited(status);
                    self.observe(
                        state,
                        Evidence { id: id.clone(), check: name.clone(), observation },
                    );
                }
            }
        }
    }

    /// Takes in evidence. If a restart comes into sight because of it, answers with that time.
    pub fn observe(&mut self, state: &State, evidence: Evidence) -> Option<Timestamp> {
        let (key, now) = ((evidence.id, evidence.check), state.context.now);
        let known = self.failing.remove(&key);
        let (policy, rule) = rule(&self.coverage, state, &key.0, &key.1)?;
        let was_in_sight =
            known.as_ref().is_some_and(|it| it.countdown.due_at(&rule, now).is_some());
        let (check, check_state) = state.health.check(&key.0, &key.1)?;
        let registration = state.desired.get(&key.0)?.origin.source.key();
        let mut failing = known.unwrap_or_else(|| FailingCheck {
            registration: registration.clone(),
            policy: policy.clone(),
            rule,
            countdown: Countdown::new(check_state.since),
            since: now,
            wants_opinion: wants_opinion(state, policy),
            is_probed_by_kubelet: kubelet_port(state, &key.0, check)
                .is_some_and(|port| port_of(check) == Some(port)),
            output: String::new(),
        });
        match evidence.observation {
            Observation::Result(result) => {
                failing.countdown.observe(&rule, result.status, now);
                failing.output = excerpt(&result.output);
            }
            Observation::Inconclusive => failing.countdown.doubt(),
            // It counts for `maxUnhealthy`, or a takeover would make a shared outage look like one pod's.
            Observation::Inherited(status) if rule.is_unhealthy(status) => {
                failing.countdown.suspect();
            }
            Observation::Inherited(_) | Observation::Reset => return None,
        }
        let due = failing.countdown.due_at(&rule, now).filter(|_| !was_in_sight);
        if failing.countdown.is_failing() {
            self.failing.insert(key, failing);
        }
        due
    }

    pub fn is_empty(&self) -> bool {
        self.failing.is_empty()
    }
}

/// The policy that watches a check, and the terms on which the check's failures count.
fn rule<'a>(
    coverage: &'a BTreeMap<Key, Coverage>,
    State { context, desired, health, .. }: &State,
    id: &ServiceId,
    name: &str,
) -> Option<(&'a Key, Rule)> {
    let Source::Registration(registration) = &desired.get(id)?.origin.source else { return None };
    let policy = coverage.get(registration)?.policies.get(name)?;
    let spec = context.cache.policies.get(policy)?.spec.as_ref().ok()?;
    let (check, state) = health.check(id, name)?;
    let (seen_by, freshness) = match check.ttl() {
        Some(_) => (SeenBy::Run, check.period()),
        None => (SeenBy::Poll, check.period().max(context.settings.poll_interval * 2)),
    };
    let has_grace = !spec.grace_ends_on_pass || state.passes(spec.ignore_warnings).is_none();
    let grace = if has_grace { spec.grace.0 } else { Duration::ZERO };
    let (limit, ignore_warnings) = (spec.limit, spec.ignore_warnings);
    Some((
        policy,
        Rule { limit, grace, ignore_warnings, interval: check.interval, freshness, seen_by },
    ))
}

pub fn wants_opinion(state: &State, policy: &Key) -> bool {
    let spec =
        state.context.cache.policies.get(policy).and_then(|policy| policy.spec.as_ref().ok());
    spec.is_some_and(|spec| spec.second_opinion && spec.may_restart())
}

fn kubelet_port(state: &State, id: &ServiceId, check: &Check) -> Option<u16> {
    state.desired.get(id)?.pod.as_ref()?.container(&check.container)?.readiness_port
}

/// The pod's own port, whatever the check's target.
fn port_of(check: &Check) -> Option<u16> {
    check.own_probe.as_deref().unwrap_or(&check.probe).port()
}
