//! Keeps our condition on the pods that list it as a readiness gate.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use arcstr::ArcStr;

use super::{
    gate_rules::Wait,
    gate_waits::{Accepted, assess},
    write_queue::{Urgency, WriteQueue},
};
use crate::{
    engine::{
        context::Context,
        io::{Effects, Request, SubjectKind},
        queue::FairQueue,
        state::State,
    },
    model::{
        key::Key,
        pod::{GateState, Pod, PodPhase},
        registry_key::RegistryKey,
        time::Timestamp,
    },
};

/// A write that the pod's watch has not shown by now is sent again. The watch may only be stalled, but
/// a former leader's late call may also have undone the write.
const WATCH_LAG: Duration = Duration::from_secs(30);
/// While more pods than this wait, only a tick tells new ones why. Most of them are about to open, and
/// then take one write and not two.
const CROWD: usize = 16;
/// Finding a pod's registries takes about as long as looking at this many entries.
const ENTRIES_FOR_A_POD: usize = 16;

#[derive(Default)]
pub struct Gates {
    /// Pods with news, which are looked at straight away.
    noted: BTreeSet<Key>,
    /// Pods whose gate waits for something. Time alone can end that, so each poll and each tick looks
    /// at them again.
    waiting: BTreeSet<Key>,
    /// Pods whose write waits for room among the calls in flight. Those that are to lose their traffic
    /// go first.
    shutting: FairQueue<Key>,
    opening: FairQueue<Key>,
    accepted: BTreeMap<Key, Accepted>,
    /// What was written to each pod, until its watch shows it. Without this, a cache that still showed
    /// a gate shut could have it shut again after it had opened for good.
    written: BTreeMap<Key, Written>,
    is_tick: bool,
}

struct Written {
    uid: ArcStr,
    state: GateState,
    at: Timestamp,
    is_shown: bool,
    /// The same write has succeeded before.
    is_repeat: bool,
}

impl Gates {
    pub fn note(&mut self, context: &Context, pod: &Key) {
        if gated(context, pod).is_some() {
            self.noted.insert(pod.clone());
        } else {
            self.waiting.remove(pod);
            self.accepted.remove(pod);
            self.written.remove(pod);
        }
    }

    /// Goes through the waiting pods or through the registry's entries, whichever is less work.
    pub fn on_poll(&mut self, state: &State, key: &RegistryKey) {
        let Some(registry) = state.registries.get(key) else { return };
        if self.waiting.len() * ENTRIES_FOR_A_POD < registry.entries().len() {
            let is_there = |pod: &&Key| {
                let mut instances = state.desired.of_pod(&state.context, pod);
                instances.any(|(_, instance)| instance.registry.as_ref() == Some(key))
            };
            self.noted.extend(self.waiting.iter().filter(is_there).cloned());
        } else {
            let pods = registry.entries().filter_map(|(_, entry)| entry.origin.pod.as_ref());
            self.noted.extend(pods.filter_map(|pod| self.waiting.get(&pod.key)).cloned());
        }
    }

    pub fn on_tick(&mut self) {
        self.noted.append(&mut self.waiting);
        self.is_tick = true;
    }

    pub fn on_write_failed(&mut self, pod: &Key) {
        if self.written.get(pod).is_some_and(|written| !written.is_repeat) {
            self.written.remove(pod);
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// All that the pod's gate waits for.
    pub fn waits(&self, state: &State, pod: &Key) -> Vec<String> {
        let assessment = self.accepted.get(pod).and_then(|before| assess(state, pod, before));
        assessment.iter().flat_map(|it| &it.waits).map(|wait| wait.state().message).collect()
    }

    /// Whether a gate that nothing is going to look at should be written.
    #[cfg(test)]
    pub fn has_missed(&self, state: &State, pod: &Pod) -> bool {
        let is_idle = gated(&state.context, &pod.key).is_some() && !self.waiting.contains(&pod.key);
        is_idle
            && assess(state, &pod.key, &self.accepted[&pod.key]).is_some_and(|assessment| {
                !pod.shown_gate().is_some_and(|gate| gate.open) || assessment.decide(true).is_some()
            })
    }

    pub fn write(&mut self, state: &State, queue: &mut WriteQueue, effects: &mut Effects) {
        for pod in std::mem::take(&mut self.noted) {
            self.review(state, &pod, false, queue, effects);
        }
        while queue.has_room(SubjectKind::Pod)
            && let Some(pod) = self.shutting.pop().or_else(|| self.opening.pop())
        {
            self.review(state, &pod, true, queue, effects);
        }
        self.is_tick = false;
    }

    /// A write stands until the next tick in any case, so two leaders cannot fight at full speed.
    fn forget_if_shown(&mut self, pod: &Pod, now: Timestamp) {
        let Some(written) = self.written.get_mut(&pod.key) else { return };
        written.is_shown |= pod.shown_gate() == Some(&written.state);
        if written.uid != pod.uid || (written.is_shown && now >= written.at.next_second()) {
            self.written.remove(&pod.key);
        }
    }

    fn review(
        &mut self,
        state: &State,
        key: &Key,
        is_its_turn: bool,
        queue: &mut WriteQueue,
        effects: &mut Effects,
    ) {
        let Some(pod) = gated(&state.context, key) else { return };
        let now = state.context.now;
        self.waiting.insert(key.clone());
        let before = self.accepted.entry(key.clone()).or_default();
        let Some(mut assessment) = assess(state, key, before) else { return };
        *before = std::mem::take(&mut assessment.accepted);
        let waits = &assessment.waits;

        self.forget_if_shown(pod, now);
        let pending = self.written.get(key);
        let current = pending.map(|written| &written.state).or(pod.shown_gate());
        let overdue = pending.filter(|it| now >= it.at + WATCH_LAG).map(|it| it.state.clone());
        let was_open = current.map(|gate| gate.open);
        // The catalog is milliseconds behind the agent, and that wait is not worth a write.
        let is_brief = !waits.is_empty() && waits.iter().all(|wait| matches!(wait, Wait::Catalog));
        let Some(gate) = (assessment.decide(was_open == Some(true)))
            .filter(|gate| Some(gate) != current && !(is_brief && was_open.is_some()))
            .or(overdue)
        else {
            if waits.is_empty() && pending.is_none() {
                self.waiting.remove(key);
            }
            return;
        };
        let is_repeat = current == Some(&gate);
        let changed = was_open != Some(gate.open);
        // A pod that lacks the condition is as unready as one whose gate is shut.
        let moves_traffic = gate.open != (was_open == Some(true));
        let urgency = if moves_traffic { Urgency::Now } else { Urgency::Soon };
        if !gate.open && was_open.is_none() && self.waiting.len() > CROWD && !self.is_tick {
            return;
        }
        if urgency == Urgency::Now && !is_its_turn {
            let line = if gate.open { &mut self.opening } else { &mut self.shutting };
            return line.push(&key.namespace, key);
        }
        if queue.is_open(SubjectKind::Pod, key, now) && queue.send(pod.into(), urgency, now) {
            if urgency == Urgency::Now {
                tracing::info!(pod = %key, open = gate.open, "readiness gate: {}", gate.message);
            }
            let uid = pod.uid.clone();
            self.written.insert(
                key.clone(),
                Written {
                    uid: uid.clone(),
                    state: gate.clone(),
                    at: now,
                    is_shown: false,
                    is_repeat,
                },
            );
            effects.request(Request::SetGate { pod: key.clone(), uid, state: gate, changed });
        }
    }
}

/// The pod of this name, if it is alive and lists our gate.
fn gated<'a>(context: &'a Context, key: &Key) -> Option<&'a Pod> {
    let pod = context.cache.pods.get(key)?;
    (pod.gate.is_some() && pod.phase == PodPhase::Alive).then_some(pod)
}
