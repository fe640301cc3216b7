//! Gets a second opinion on each pod whose probe got no answer, and says what follows from it.
//!
//! A pod that hangs keeps us waiting for the check's whole timeout. So the pod is asked shortly before
//! its countdown ends, and its restart still comes on time.

use std::{collections::BTreeMap, time::Duration};

use arcstr::ArcStr;

use super::countdowns::{Countdowns, FailingCheck, wants_opinion};
use crate::{
    engine::{
        io::{Effect, Effects, OpinionId},
        state::State,
    },
    model::{
        instance::{Check, ServiceId},
        key::Key,
        opinion::{NoAnswer, Opinion, OpinionTask},
        problem::Problem,
        time::Timestamp,
    },
};

/// The time to open a stream, and for the tick that asks.
const LEAD: Duration = Duration::from_secs(2);
/// A pod whose probe is blocked is asked again this often, or on the check's interval if that is longer.
const ASK_AGAIN: Duration = Duration::from_secs(10);
/// These limit both the calls in flight and the calls in one second.
const CALLS_FOR_A_POLICY: usize = 8;
const CALLS_FOR_A_NAMESPACE: usize = 16;
const CALLS: usize = 64;
const SECOND: Duration = Duration::from_secs(1);

/// What the second opinion means for a due pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The pod is at fault, or no opinion is needed.
    Confirmed,
    /// There is no recent opinion yet.
    Awaited,
    /// The pod answers on its localhost.
    Blocked,
    /// The check probes the advertised address, and the pod is not known to fail at its own.
    OnlyAdvertised,
    /// The check probes the advertised address, and the pod refuses on a port that the kubelet probes.
    RefusesAtItsOwn,
    /// The pod takes a connection on its localhost, which one that has hung may do too.
    Connects,
    /// No opinion could be had, for this reason.
    Unavailable(String),
}

type CheckId = (ServiceId, ArcStr);

#[derive(Default)]
pub struct Opinions {
    heard: BTreeMap<CheckId, Heard>,
    calls: BTreeMap<OpinionId, Call>,
    asked: u64,
}

struct Heard {
    asked_at: Timestamp,
    at: Timestamp,
    opinion: Result<Opinion, Problem>,
}

struct Call {
    check: CheckId,
    policy: Key,
    asked_at: Timestamp,
    is_in_flight: bool,
}

impl Opinions {
    pub fn verdict(
        &self,
        id: &ServiceId,
        check: &Check,
        failing: &FailingCheck,
        now: Timestamp,
    ) -> Verdict {
        let Some(first) = failing.unanswered(check) else { return Verdict::Confirmed };
        let Some(heard) = self.heard_of(&(id.clone(), check.name.clone()), failing) else {
            return Verdict::Awaited;
        };
        let verdict = match judge(first, &heard.opinion) {
            verdict if verdict == Verdict::Confirmed || check.own_probe.is_none() => verdict,
            _ if heard.opinion == Ok(Opinion::Refuses) => Verdict::RefusesAtItsOwn,
            _ => Verdict::OnlyAdvertised,
        };
        match verdict {
            // Keeping a pod does no harm, so that verdict stands until the next one.
            kept @ (Verdict::Blocked | Verdict::Connects | Verdict::OnlyAdvertised) => kept,
            _ if now > heard.at + LEAD * 2 + check.period() => Verdict::Awaited,
            verdict => verdict,
        }
    }

    /// Asks the pods that are about to fall due, and those that were last found to be blocked.
    pub fn ask_ahead(&mut self, state: &State, countdowns: &Countdowns, effects: &mut Effects) {
        let now = state.context.now;
        self.calls.retain(|_, call| call.is_in_flight || now < call.asked_at + SECOND);
        self.heard.retain(|check, _| countdowns.is_failing(check));
        let mut wanted = Vec::new();
        for (id, name, failing) in countdowns.failing() {
            let Some((check, _)) = state.health.check(id, name) else { continue };
            let Some(first) = failing.unanswered(check) else { continue };
            let heard = self.heard_of(&(id.clone(), name.into()), failing);
            let is_time = match heard {
                None => (failing.countdown.end(&failing.rule))
                    .is_some_and(|end| now + check.timeout + LEAD >= end),
                Some(heard) => {
                    judge(first, &heard.opinion) != Verdict::Confirmed
                        && now >= heard.asked_at + check.interval.max(ASK_AGAIN)
                }
            };
            wanted.extend(
                is_time.then(|| (heard.map(|heard| heard.asked_at), id, name, &failing.policy)),
            );
        }
        // Pods that have never been asked go first, and then those that were asked longest ago.
        wanted.sort_by_key(|(asked_at, ..)| *asked_at);
        for (asked_at, id, name, policy) in wanted {
            // Asking again leaves room for the pods that a review finds due.
            let of_policy = self.calls.values().filter(|call| call.policy == *policy).count();
            if asked_at.is_none()
                || (of_policy < CALLS_FOR_A_POLICY / 2 && self.calls.len() < CALLS / 2)
            {
                self.ask(state, id, name, policy, effects);
            }
        }
    }

    /// Does nothing if the pod is being asked already, or too many others are.
    pub fn ask(
        &mut self,
        state: &State,
        id: &ServiceId,
        name: &str,
        policy: &Key,
        effects: &mut Effects,
    ) {
        let is_this_check = |call: &Call| call.check.0 == *id && call.check.1 == name;
        let of_namespace = self.calls.values().filter(|it| it.policy.namespace == policy.namespace);
        if self.calls.len() >= CALLS
            || of_namespace.count() >= CALLS_FOR_A_NAMESPACE
            || self.calls.values().any(is_this_check)
            || self.calls.values().filter(|call| call.policy == *policy).count()
                >= CALLS_FOR_A_POLICY
        {
            return;
        }
        let pod = state.desired.get(id).and_then(|instance| instance.pod.as_ref());
        let Some((pod, (check, _))) = pod.zip(state.health.check(id, name)) else { return };
        self.asked += 1;
        let task = OpinionTask {
            pod: pod.key.clone(),
            pod_uid: pod.uid.clone(),
            host_network: pod.host_network,
            check: check.clone(),
            may_forward: wants_opinion(state, policy),
        };
        effects.push(Effect::AskPod(OpinionId(self.asked), task.into()));
        let (check, policy, asked_at) =
            ((id.clone(), name.into()), policy.clone(), state.context.now);
        self.calls
            .insert(OpinionId(self.asked), Call { check, policy, asked_at, is_in_flight: true });
    }

    pub fn on_opinion(&mut self, id: OpinionId, opinion: Result<Opinion, Problem>, now: Timestamp) {
        if let Some(call) = self.calls.get_mut(&id) {
            call.is_in_flight = false;
            self.heard
                .insert(call.check.clone(), Heard { asked_at: call.asked_at, at: now, opinion });
        }
    }

    /// An opinion counts only for the run of failures in which it was asked for.
    fn heard_of(&self, check: &CheckId, failing: &FailingCheck) -> Option<&Heard> {
        let began = failing.countdown.began()?;
        self.heard.get(check).filter(|heard| heard.asked_at >= began)
    }
}

/// Weighs what the pod did on its localhost against how far the first probe came.
fn judge(first: NoAnswer, opinion: &Result<Opinion, Problem>) -> Verdict {
    match (first, opinion) {
        (_, Ok(Opinion::Passes)) => Verdict::Blocked,
        // A probe that had a connection was not blocked, and only a full answer could outweigh that.
        (NoAnswer::Connected, _)
        | (_, Ok(Opinion::Fails))
        | (NoAnswer::Refused, Ok(Opinion::Refuses)) => Verdict::Confirmed,
        (_, Ok(Opinion::Connects)) => Verdict::Connects,
        (NoAnswer::Unreached | NoAnswer::HungUp, Ok(Opinion::Refuses)) => {
            Verdict::Unavailable("nothing listens on the pod's localhost".into())
        }
        (_, Err(problem)) => Verdict::Unavailable(problem.message.clone()),
    }
}
