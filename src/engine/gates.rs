//! Keeps our condition on the pods that list it as a readiness gate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Engine, Request, SaveError, SubjectKind, members::Plan, outbox::Urgency};
use crate::{
    api::{GateMode, ReadinessGate},
    model::{
        gate::{self, Objection, Wait},
        health::Status,
        instance::{Check, Kind, Probe, ServiceId},
        key::Key,
        ledger::{Entry, Reachability, RegistryState},
        pod::{GateState, Pod, PodPhase},
        problem::{Problem, Reason},
        queue::FairQueue,
        time::Timestamp,
    },
};

/// A write that the pod's watch has not shown by now was overwritten, as by a former leader's late call.
const WATCH_LAG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Gates {
    /// Pods to look at again.
    noted: BTreeSet<Key>,
    /// Pods whose write waits for room among the calls in flight.
    deferred: FairQueue<Key>,
    /// What was written to each pod, with its UID, until its watch shows it. A cache that still
    /// showed a gate shut could have it shut again after it had opened for good.
    written: BTreeMap<Key, (String, GateState, Timestamp)>,
}

impl Engine {
    pub(super) fn note_gate(&mut self, pod: &Key) {
        if self.cache.pods.get(pod).is_some_and(|pod| pod.gate.is_some()) {
            self.gates.noted.insert(pod.clone());
        }
    }

    pub(super) fn note_gate_of(&mut self, id: &ServiceId) {
        let gated = self.members.get(id).filter(|member| member.pod.gate.is_some());
        self.gates.noted.extend(gated.map(|member| member.pod.key.clone()));
    }

    pub(super) fn note_all_gates(&mut self) {
        let gated = self.cache.pods.all().filter(|pod| pod.gate.is_some());
        self.gates.noted.extend(gated.map(|pod| pod.key.clone()));
        self.gates.written.retain(|key, (uid, state, at)| {
            self.now < *at + WATCH_LAG
                && self.cache.pod(key, uid).is_some_and(|pod| shown(pod) != Some(state))
        });
    }

    /// Where the gate is all that the last leader left, it stands for the pod's checks.
    pub(super) fn presume_from_gates(&mut self) {
        let mut sites = BTreeSet::new();
        for (id, member) in self.members.iter().filter(|(_, member)| member.routes_by_gate()) {
            let (Some(gate), Some(address)) = (shown(&member.pod), &member.address) else {
                continue;
            };
            let result = if gate.open {
                Status::Passing.saying("")
            } else {
                Status::Critical.saying("the pod's gate was shut when this leader took over")
            };
            if let Some(site) = self.sites.get_mut(address) {
                site.presume(id, &result, self.now);
                sites.insert(address.clone());
            }
        }
        for address in sites {
            self.follow_applied(&address);
        }
    }

    /// Whether the pod gets traffic that only shutting its gate can stop.
    pub(super) fn is_served_by_gate(&self, pod: &Pod) -> bool {
        let ids = self.groups.values().filter_map(|group| group.members.get(&pod.key.name));
        shown(pod).is_some_and(|gate| gate.open)
            && ids
                .filter_map(|id| self.members.get(id))
                .any(|member| member.pod.uid == pod.uid && member.routes_by_gate())
    }

    pub(super) fn review_gates(&mut self) {
        for key in std::mem::take(&mut self.gates.noted) {
            if let Some(pod) =
                self.cache.pods.get(&key).filter(|pod| pod.phase == PodPhase::Alive).cloned()
            {
                self.review_gate(&pod, false);
            }
        }
        while self.outbox.has_room(SubjectKind::Pod)
            && let Some(key) = self.gates.deferred.pop()
        {
            if let Some(pod) = self.cache.pods.get(&key).filter(|pod| pod.phase == PodPhase::Alive)
            {
                self.review_gate(&pod.clone(), true);
            }
        }
    }

    fn review_gate(&mut self, pod: &Arc<Pod>, is_its_turn: bool) {
        // A successor of the same name may have taken the place of the pod that was noted.
        let Some(waits) = pod.gate.as_ref().and_then(|_| self.waits(pod)) else { return };
        let written = self.gates.written.get(&pod.key).filter(|(uid, ..)| *uid == pod.uid);
        let current = written.map(|(_, state, _)| state).or(shown(pod));
        let was_open = current.map(|state| state.open);
        // That wait takes milliseconds, and is not worth a write.
        if was_open.is_some()
            && !waits.is_empty()
            && waits.iter().all(|w| matches!(w, Wait::Catalog))
        {
            return;
        }
        let Some(state) =
            gate::decide(was_open == Some(true), &waits).filter(|state| Some(state) != current)
        else {
            return;
        };
        let changed = was_open != Some(state.open);
        let urgency = if changed && was_open.is_some() { Urgency::Now } else { Urgency::Soon };
        if urgency == Urgency::Now && !is_its_turn {
            return self.gates.deferred.push(&pod.key.namespace, &pod.key);
        }
        if self.outbox.is_open(SubjectKind::Pod, &pod.key, self.now)
            && self.outbox.send((&**pod).into(), urgency, self.now)
        {
            if changed && was_open.is_some() {
                tracing::info!(pod = %pod.key, open = state.open, "readiness gate: {}", state.message);
            }
            self.gates.written.insert(pod.key.clone(), (pod.uid.clone(), state.clone(), self.now));
            self.effects.request(Request::SetGate {
                pod: pod.key.clone(),
                uid: pod.uid.clone(),
                state,
                changed,
            });
        }
    }

    pub(super) fn on_gate_saved(&mut self, pod: &Key, reply: Result<(), SaveError>) {
        if self.outbox.answer(SubjectKind::Pod, pod, reply, self.now).is_none() {
            self.gates.written.remove(pod);
        }
        self.note_gate(pod);
    }

    /// All that the pod's gate waits for. Nothing while one of its agents has yet to be heard from.
    fn waits(&mut self, pod: &Pod) -> Option<Vec<Wait>> {
        let mut parts = Vec::new();
        for registration in self.cache.registrations.within(&pod.key.namespace) {
            let id = self
                .groups
                .get(&registration.meta.key)
                .and_then(|group| group.members.get(&pod.key.name));
            let settings =
                registration.spec.as_ref().map(|spec| spec.readiness_gate).unwrap_or_default();
            parts.extend(
                id.into_iter().flat_map(|id| self.parts(id)).map(|(id, _)| (id.clone(), settings)),
            );
        }
        let mut waits = Vec::new();
        if parts.is_empty() {
            waits.push(Wait::Registration(
                "waiting for a ServiceRegistration that selects this pod".into(),
            ));
        }
        for (id, settings) in parts {
            self.add_waits(&id, settings, &mut waits)?;
        }
        Some(waits)
    }

    /// Goes by the checks that should exist, and not by those that the registry happens to list.
    fn add_waits(
        &mut self,
        id: &ServiceId,
        settings: ReadinessGate,
        waits: &mut Vec<Wait>,
    ) -> Option<()> {
        let member = self.members.get(id)?;
        let place = self.entry_of(id, member);
        if place.is_some_and(|(site, _)| site.is_starting()) {
            return None;
        }
        // Checks have held only for as long as a poll has seen them do so.
        let polled_at = match place.map(|(site, _)| site.reachability()) {
            Some(Reachability::Readable { at }) => *at,
            _ => self.now,
        };
        let mode = if member.routes_by_gate() { GateMode::Always } else { settings.mode };
        let mut objections = BTreeMap::new();
        let obstacle = match (&member.plan, place) {
            (Plan::Broken(problem), _) => Some(problem.message.clone()),
            (Plan::Restarting, _) if member.routes_by_gate() => {
                waits.push(Wait::Restart);
                None
            }
            (Plan::Restarting, _) => Some("the pod is being restarted".into()),
            (Plan::AwaitingIp, _) | (_, None) => Some("the pod has no IP yet".into()),
            (Plan::Built(_), Some((site, _))) if !self.is_readable(site) => {
                Some("Consul cannot be read".into())
            }
            (Plan::Built(instance), Some((site, entry))) => {
                let judged = instance.checks.iter().filter(|check| {
                    entry.is_listed() && !matches!(check.probe, Probe::Alias { .. })
                });
                objections.extend(
                    judged.map(|check| (check.name.clone(), objection(site, entry, check))),
                );
                if entry.is_in_sync() {
                    waits.extend((!entry.is_published()).then_some(Wait::Catalog));
                    sync_problem(site, entry, self.now).map(|problem| problem.message)
                } else {
                    Some(
                        entry
                            .problem()
                            .map_or("being registered".into(), |problem| problem.message),
                    )
                }
            }
        };
        let registration = &member.origin.registration.name;
        waits.extend(obstacle.map(|why| {
            Wait::Registration(format!("waiting for ServiceRegistration {registration}: {why}"))
        }));
        let service = if let Plan::Built(instance) = &member.plan {
            instance.service.name.clone()
        } else {
            String::new()
        };

        let (now, watches) = (self.now, &mut self.members.get_mut(id)?.watches);
        for (check, watch) in watches.iter_mut() {
            watch.acceptable_since = (objections.get(check) == Some(&None))
                .then(|| watch.acceptable_since.unwrap_or(now));
        }
        for (check, objection) in objections {
            let since = watches.get(&check).and_then(|watch| watch.acceptable_since);
            let has_held =
                since.is_some_and(|since| polled_at.since(since) >= settings.min_healthy_time.0);
            if let Some(objection) = objection.or((!has_held).then_some(Objection::TooRecent)) {
                waits.push(Wait::Check { service: service.clone(), check, objection, mode });
            }
        }
        Some(())
    }
}

fn objection(site: &RegistryState, entry: &Entry, check: &Check) -> Option<Objection> {
    let reading = entry.polled_reading(&check.name).map(|reading| entry.vouched(check, reading));
    let objection = gate::object(check.on_update, reading.as_ref())?;
    let is_proven = |status: Status| {
        entry.own_status(check).map_or_else(
            || check.kind() != Kind::Ttl && site.is_settled(entry, check),
            |own| own == status,
        )
    };
    Some(match objection {
        Objection::Unhealthy(status) if !is_proven(status) => Objection::NoResult,
        objection => objection,
    })
}

/// Clients see the catalog. An old pod that went while its agent is cut off would also stay there.
fn sync_problem(site: &RegistryState, entry: &Entry, now: Timestamp) -> Option<Problem> {
    let is_cut_off = |problem: &&Problem| problem.reason == Reason::CatalogOutOfSync;
    site.sync_problem(entry, now).or_else(|| site.catalog_problem().filter(is_cut_off).cloned())
}

fn shown(pod: &Pod) -> Option<&GateState> {
    pod.gate.as_ref()?.shown.as_ref()
}
