//! Restarts the pods whose checks stay unhealthy. Everything about a restart is in this folder.
//!
//! ```text
//! evidence ─▶ countdowns ─▶ candidates ─▶ review ──────────────▶ under_way ─▶ Request::Restart
//!                 ▲             ▲          asks holds, guards,     follows
//!              coverage      opinions      backoff and admission   stage
//! ```
//!
//! `holds`, `guards`, `backoff`, `admission` and `stage` are the rules. They are pure functions, which
//! return their reasons. The other files keep the state, and act on what the rules say.

mod admission;
mod backoff;
mod candidates;
mod countdown;
mod countdowns;
mod coverage;
mod events;
mod guards;
mod holds;
mod in_place;
mod opinions;
mod outlook;
mod pause;
mod progress;
mod quiet;
mod rate_limit;
mod review;
mod stage;
mod under_way;

use std::collections::{BTreeMap, BTreeSet};

pub use self::{candidates::Candidates, pause::hold as why_paused_by, review::PolicyReview};
use arcstr::ArcStr;

use self::{
    countdowns::Countdowns, opinions::Opinions, outlook::Outlook, quiet::QuietPolicies,
    rate_limit::RateLimit, review::Reviewer, stage::Stage, under_way::UnderWay,
};
use super::{
    context::Context,
    deadline::Deadline,
    desired::Withdrawal,
    health::Evidence,
    io::{Effects, LiveObjects, OpinionId, RestartId},
    state::State,
};
use crate::{
    api::{CheckRestartStatus, PAUSE_ANNOTATION},
    model::{
        account::RestartAccount,
        instance::ServiceId,
        key::Key,
        opinion::Opinion,
        origin::{Origin, Source},
        pod::Pod,
        problem::{Problem, Reason},
        remedy::Remedy,
        resource::Policy,
        time::Timestamp,
    },
};

#[derive(Default)]
pub struct Restarts {
    countdowns: Countdowns,
    under_way: UnderWay,
    opinions: Opinions,
    rate_limit: RateLimit,
    /// The pods that have been reported since they began to fail, each with its policy.
    reported: BTreeSet<(Key, ArcStr)>,
    /// Policies that have failing pods or restarts. They are reviewed at least once a second,
    /// since cooldowns, budgets and pauses end with time alone.
    active: BTreeSet<Key>,
    quiet: QuietPolicies,
    /// Due pods that wait for Consul, and are looked at again as soon as it has news of them.
    waiting_for_consul: BTreeSet<Key>,
    /// For each active policy, the pods that waited at its last review, and why.
    waiting: BTreeMap<Key, Vec<(ArcStr, Problem)>>,
    deadline: Deadline,
}

impl Restarts {
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.deadline.time()
    }

    pub fn take_if_due(&mut self, now: Timestamp) -> bool {
        self.deadline.take_if_due(now)
    }

    pub fn on_evidence(&mut self, state: &State, evidence: Evidence) {
        if let Some(due) = self.countdowns.observe(state, evidence) {
            self.deadline.set_by(due);
        }
        if !self.countdowns.is_empty() {
            self.deadline.set_by_next_tick(state.context.now);
        }
    }

    pub fn on_policy(
        &mut self,
        state: &State,
        key: &Key,
        old: Option<&Policy>,
        effects: &mut Effects,
    ) {
        let Context { cache, now, .. } = &state.context;
        let new = cache.policies.get(key).map(|policy| &**policy);
        if cache.policies.is_edit(key, old) {
            for spec in [old, new].into_iter().flatten().flat_map(|policy| &policy.spec) {
                self.on_registration(state, &key.sibling(&spec.service_registration));
            }
        }
        if let Some(new) = new {
            self.rate_limit.count_record(new, *now);
            let before = old.and_then(|old| old.pause.as_deref());
            events::check_pause(effects, new.into(), before, new.pause.as_deref(), *now);
        }
        if new.is_some_and(|new| has_record(&new.status)) {
            self.active.insert(key.clone());
        }
        self.quiet.note(key);
        self.deadline.set_by(*now);
    }

    pub fn on_registration(&mut self, state: &State, key: &Key) {
        self.countdowns.cover(state, key);
        self.note_policies_of(&state.context, key);
        self.deadline.set_by(state.context.now);
    }

    pub fn on_pod(
        &mut self,
        context: &Context,
        key: &Key,
        old: Option<&Pod>,
        effects: &mut Effects,
    ) {
        if old.is_some_and(|old| self.under_way.stage(&old.uid).is_some()) {
            self.deadline.set_by(context.now);
        }
        if let Some(pod) = context.cache.pods.get(key) {
            let before = old.and_then(|old| old.annotations.get(PAUSE_ANNOTATION));
            let value = pod.annotations.get(PAUSE_ANNOTATION);
            events::check_pause(effects, (&**pod).into(), before, value, context.now);
        }
    }

    pub fn on_instance(&mut self, context: &Context, origin: &Origin) {
        let Source::Registration(registration) = &origin.source else { return };
        self.note_policies_of(context, registration);
        if let Some(pod) = &origin.pod
            && (self.under_way.stage(&pod.uid).is_some()
                || self.waiting_for_consul.contains(&pod.key))
        {
            self.deadline.set_by(context.now);
        }
    }

    pub fn on_live_objects(
        &mut self,
        context: &Context,
        restart: RestartId,
        live: Result<Box<LiveObjects>, Problem>,
        effects: &mut Effects,
    ) {
        self.under_way.on_live_objects(context, restart, live, effects);
        self.deadline.set_by(context.now);
    }

    pub fn on_opinion(
        &mut self,
        context: &Context,
        id: OpinionId,
        opinion: Result<Opinion, Problem>,
    ) {
        self.opinions.on_opinion(id, opinion, context.now);
        self.deadline.set_by(context.now);
    }

    /// A right in this namespace has been granted or taken away, which its policies' statuses must say.
    pub fn on_right(&mut self, context: &Context, namespace: &str) {
        for policy in context.cache.policies.within(namespace) {
            self.quiet.note(&policy.meta.key);
            self.deadline.set_by_next_tick(context.now);
        }
    }

    /// The pause of the whole installation has changed.
    pub fn on_pause(&mut self, context: &Context) {
        self.deadline.set_by(context.now);
    }

    /// A write to the policy's status has been answered, and the cache has taken in the answer.
    pub fn on_status_saved(&mut self, context: &Context, policy: &Key) {
        self.under_way.on_status_saved(context, policy);
        self.deadline.set_by(context.now);
    }

    pub fn on_restarted(
        &mut self,
        context: &Context,
        restart: RestartId,
        outcome: Result<Remedy, Problem>,
        effects: &mut Effects,
    ) {
        self.under_way.on_restarted(context, restart, outcome, effects);
        self.deadline.set_by(context.now);
    }

    /// Carries on the restarts that are under way or on record.
    pub fn advance(&mut self, state: &State, effects: &mut Effects) -> Vec<Withdrawal> {
        let context = &state.context;
        self.active
            .retain(|key| context.cache.policies.get(key).is_some_and(|it| !it.meta.deleting));
        self.waiting.retain(|key, _| self.active.contains(key));
        for policy in self.active.iter().filter_map(|key| context.cache.policies.get(key)) {
            self.under_way.adopt(context, policy);
        }
        let withdrawals = self.under_way.advance(state, effects);
        if let Some(at) = self.under_way.next_step_at() {
            self.deadline.set_by(at);
        }
        withdrawals
    }

    /// Finds the pods that are due, and forgets what was decided about those that no longer are.
    pub fn find_candidates(&mut self, state: &State, effects: &mut Effects) -> Candidates {
        self.opinions.ask_ahead(state, &self.countdowns, effects);
        let candidates = Candidates::find(state, &self.countdowns, &self.opinions);
        let is_due = |policy, uid| candidates.due(policy).iter().any(|it| it.pod.uid == uid);
        let lapsed = (self.under_way.all()).filter(|(uid, it)| {
            matches!(it.stage, Stage::Confirmed { .. }) && !is_due(&it.policy, *uid)
        });
        for uid in lapsed.map(|(uid, _)| uid.to_owned()).collect::<Vec<_>>() {
            self.under_way.unconfirm(&uid);
        }
        self.reported.retain(|(policy, uid)| {
            candidates.failing.get(policy).is_some_and(|pods| pods.contains(uid))
        });
        self.waiting_for_consul.clear();
        self.active.extend(candidates.failing.keys().cloned());
        if let Some(next) = candidates.next {
            self.deadline.set_by(next);
        }
        if !self.active.is_empty() || !self.quiet.is_empty() {
            self.deadline.set_by_next_tick(state.context.now);
        }
        candidates
    }

    pub fn active_policies(&self) -> impl Iterator<Item = &Key> {
        self.active.iter()
    }

    /// The next policy that has news, and is not among the active ones.
    pub fn next_quiet_policy(&mut self, context: &Context) -> Option<Key> {
        loop {
            let key = self.quiet.take_turn(context.now)?;
            let exists = context.cache.policies.get(&key).is_some_and(|it| !it.meta.deleting);
            if exists && !self.active.contains(&key) {
                return Some(key);
            }
            self.quiet.settle(&key);
        }
    }

    /// Takes the policy's due pods one step further. The status that this returns must be written.
    pub fn review(
        &mut self,
        state: &State,
        key: &Key,
        candidates: &Candidates,
        effects: &mut Effects,
    ) -> Option<PolicyReview> {
        let policy = state.context.cache.policies.get(key)?;
        let Self { countdowns, under_way, opinions, rate_limit, reported, .. } = self;
        let review = Reviewer {
            state,
            countdowns,
            candidates,
            under_way,
            opinions,
            rate_limit,
            reported,
            effects,
        }
        .review(policy);
        let held_by_consul = (review.waiting.iter()).filter(|(_, why)| {
            matches!(why.reason, Reason::ConsulUnreadable | Reason::Maintenance)
        });
        self.waiting_for_consul.extend(held_by_consul.map(|(pod, _)| key.sibling(pod)));
        self.waiting.insert(key.clone(), review.waiting.clone());
        if !review.waiting.is_empty() || has_record(&review.status) {
            self.active.insert(key.clone());
        }
        Some(review)
    }

    /// How near the pod is to a restart under this policy, if the policy covers it.
    pub fn outlook(
        &self,
        state: &State,
        (pod, ids): (&Pod, &[&ServiceId]),
        policy: &Policy,
    ) -> Option<RestartAccount> {
        let Self { countdowns, under_way, reported, .. } = self;
        let waiting = self.waiting.get(&policy.meta.key).map_or(&[][..], Vec::as_slice);
        Outlook { state, countdowns, under_way, reported, waiting, pod, ids, policy }.account()
    }

    /// The policies that name a registration.
    pub fn policies_of(&self, registration: &Key) -> &[Key] {
        self.countdowns.policies_of(registration)
    }

    /// The policy's status already says what this review does. If nothing is going on either, the
    /// policy is not reviewed again until there is news.
    pub fn on_status_current(&mut self, review: &PolicyReview, candidates: &Candidates) {
        let key = &review.policy.meta.key;
        self.quiet.settle(key);
        if review.waiting.is_empty()
            && !has_record(&review.status)
            && !candidates.failing.contains_key(key)
            && self.under_way.all().all(|(_, restart)| restart.policy != *key)
        {
            self.active.remove(key);
        }
    }

    /// The policies that are out of date, though nothing is going to review them.
    #[cfg(test)]
    pub fn missed(&self, state: &State) -> Vec<Key> {
        let (countdowns, candidates) = (&self.countdowns, &Candidates::default());
        let is_missed = |policy: &&std::sync::Arc<Policy>| {
            let (under_way, opinions, rate_limit, reported, effects) = &mut Default::default();
            let reviewer = Reviewer {
                state,
                countdowns,
                candidates,
                under_way,
                opinions,
                rate_limit,
                reported,
                effects,
            };
            let PolicyReview { status, ready, .. } = reviewer.review(policy);
            let shown = |kind: usize| policy.status.conditions.get(kind).map(|it| &*it.reason);
            let reason =
                ready.map_or_else(|problem| problem.reason.to_string(), |()| "Watching".into());
            let missing = state.rights.missing_for(&state.context.cache, policy);
            status != policy.status
                || shown(2) != missing.first().map(|it| it.reason.to_string()).as_deref()
                || (shown(0), shown(1)) != (Some(&*reason), Some("NotThrottled"))
        };
        let is_idle = |key| !self.active.contains(key) && !self.quiet.contains(key);
        let idle = state.context.cache.policies.all().filter(|it| is_idle(&it.meta.key));
        idle.filter(is_missed).map(|policy| policy.meta.key.clone()).collect()
    }

    fn note_policies_of(&mut self, context: &Context, registration: &Key) {
        for policy in self.countdowns.policies_of(registration) {
            self.quiet.note(policy);
            self.deadline.set_by_next_tick(context.now);
        }
    }
}

/// Whether the status holds something that ends with time alone.
fn has_record(status: &CheckRestartStatus) -> bool {
    !status.in_progress.is_empty() || !status.in_place.is_empty() || status.backoff.is_some()
}
