//! Knows which rights on pods the controller has, so that a status can say that one is missing before
//! it is first needed. It asks only for those that some resource needs, and for the gate's, which `explain`
//! would recommend. No decision rests on an answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{
    cache::Cache,
    context::Context,
    io::{Effects, Request},
};
use crate::model::{key::Key, problem::Problem, resource::Policy, right::Right, time::Timestamp};

/// Kubernetes tells nobody of a change in rights, so each question is asked again after this long.
const WHILE_GRANTED: Duration = Duration::from_mins(1);
const WHILE_MISSING: Duration = Duration::from_secs(15);
/// With many questions, each waits this long for every one, which keeps them to two a second.
const FOR_EACH: Duration = Duration::from_millis(500);
const IN_FLIGHT: usize = 4;

/// A namespace, and a right in it.
type Question = (String, Right);

#[derive(Default)]
pub struct Rights {
    /// Whether each is granted, once that is known.
    answers: BTreeMap<Question, Option<bool>>,
    /// Each question is either here, by when it is next asked, or in flight.
    due: BTreeSet<(Timestamp, Question)>,
    in_flight: usize,
}

impl Rights {
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.due.first().filter(|_| self.in_flight < IN_FLIGHT).map(|(at, _)| *at)
    }

    /// Its checks also decide what its policies need.
    pub fn on_registration(&mut self, context: &Context, key: &Key) {
        let cache = &context.cache;
        let spec = cache.registrations.get(key).and_then(|it| it.spec.as_ref().ok());
        let own = spec.into_iter().flat_map(|spec| Right::of_registration(spec, true));
        let of_policies = cache.policies_of(key).flat_map(|(policy, _)| needs(cache, policy));
        own.chain(of_policies).for_each(|right| self.add(&key.namespace, right, context.now));
    }

    pub fn on_policy(&mut self, context: &Context, key: &Key) {
        let policy = context.cache.policies.get(key);
        for right in policy.into_iter().flat_map(|policy| needs(&context.cache, policy)) {
            self.add(&key.namespace, right, context.now);
        }
    }

    pub fn on_pod(&mut self, context: &Context, key: &Key) {
        if context.cache.pods.get(key).is_some_and(|pod| pod.gate.is_some()) {
            self.add(&key.namespace, Right::SetGate, context.now);
        }
    }

    /// Asks the questions that are due, and drops those that no longer matter.
    pub fn ask(&mut self, context: &Context, effects: &mut Effects) {
        while self.poll_timeout().is_some_and(|at| at <= context.now)
            && let Some((_, (namespace, right))) = self.due.pop_first()
        {
            if is_needed(&context.cache, &namespace, right) {
                self.in_flight += 1;
                effects.request(Request::AskRight(namespace, right));
            } else {
                self.answers.remove(&(namespace, right));
            }
        }
    }

    /// Answers whether this is news. With no reply, the last answer stands.
    pub fn on_answer(&mut self, question: Question, reply: Option<bool>, now: Timestamp) -> bool {
        self.in_flight = self.in_flight.saturating_sub(1);
        let pause = if reply == Some(true) { WHILE_GRANTED } else { WHILE_MISSING };
        let pace = FOR_EACH * u32::try_from(self.answers.len()).unwrap_or(u32::MAX);
        self.due.insert((now + pause.max(pace), question.clone()));
        reply.is_some() && self.answers.insert(question, reply) != Some(reply)
    }

    /// Which of the `needed` rights are missing. Until a new leader has its own answer, it keeps what the
    /// resource's conditions have `shown`.
    pub fn missing(
        &self,
        namespace: &str,
        needed: Vec<Right>,
        shown: &[Condition],
    ) -> Vec<Problem> {
        let is_missing = |right: &Right| match self.answers.get(&(namespace.into(), *right)) {
            Some(Some(is_granted)) => !is_granted,
            _ => shown.iter().any(|condition| condition.reason == right.reason().to_string()),
        };
        needed.into_iter().filter(is_missing).map(|right| right.missing_in(namespace)).collect()
    }

    pub fn is_granted(&self, namespace: &str, right: Right) -> Option<bool> {
        *self.answers.get(&(namespace.into(), right))?
    }

    pub fn missing_for(&self, cache: &Cache, policy: &Policy) -> Vec<Problem> {
        self.missing(&policy.meta.key.namespace, needs(cache, policy), &policy.status.conditions)
    }

    fn add(&mut self, namespace: &str, right: Right, now: Timestamp) {
        self.answers.entry((namespace.into(), right)).or_insert_with_key(|question| {
            self.due.insert((now, question.clone()));
            None
        });
    }
}

fn needs(cache: &Cache, policy: &Policy) -> Vec<Right> {
    let Ok(spec) = &policy.spec else { return Vec::new() };
    let registration =
        cache.registrations.get(&policy.meta.key.sibling(&spec.service_registration));
    Right::of_policy(spec, registration.and_then(|it| it.spec.as_ref().ok()))
}

fn is_needed(cache: &Cache, namespace: &str, right: Right) -> bool {
    let mut specs = cache.registrations.within(namespace).filter_map(|it| it.spec.as_ref().ok());
    specs.any(|spec| Right::of_registration(spec, true).contains(&right))
        || cache.policies.within(namespace).any(|policy| needs(cache, policy).contains(&right))
        || (right == Right::SetGate && cache.pods.within(namespace).any(|pod| pod.gate.is_some()))
}
