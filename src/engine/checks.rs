//! Follows each check of each member: starts its runs, takes its results, and keeps its countdown.

use std::{collections::HashMap, time::Duration};

use litemap::LiteMap;

use super::{
    Effect, Engine,
    io::Effects,
    members::{Member, Plan},
    watch::Watch,
};
use crate::model::{
    check_task::{CheckTask, Outcome, RunnerId},
    countdown::{Rule, Source},
    health::{Status, ThresholdState},
    instance::{Check, Probe, ServiceId},
    key::Key,
    ledger::Entry,
    pod::{Pod, Run},
    registry::StatusSource,
    registry_key::RegistryKey,
    text::excerpt,
    time::{Timestamp, spread},
};

/// After a takeover, first runs are spread over their interval, but no longer than this.
const LONGEST_SPREAD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Runners {
    owners: HashMap<RunnerId, (ServiceId, String)>,
    started: u64,
}

impl Runners {
    fn start(
        &mut self,
        id: &ServiceId,
        check: &Check,
        task: CheckTask,
        effects: &mut Effects,
    ) -> RunnerId {
        self.started += 1;
        let runner = RunnerId(self.started);
        self.owners.insert(runner, (id.clone(), check.name.clone()));
        effects.push(Effect::StartRunner(runner, task.into()));
        runner
    }

    pub fn stop(&mut self, watch: &Watch, effects: &mut Effects) {
        if let Some(runner) = watch.runner {
            self.owners.remove(&runner);
            effects.push(Effect::StopRunner(runner));
        }
    }
}

impl Engine {
    /// Brings a member's watches in line with the instance that its registry has accepted. So no
    /// script runs before its check exists, and none stops for an edit that Consul refused.
    pub(super) fn sync_checks(&mut self, id: &ServiceId) {
        let Some(mut member) = self.members.remove(id) else { return };
        let entry = self.entry_of(id, &member).filter(|_| !matches!(member.plan, Plan::Restarting));
        let live = entry.and_then(|(_, entry)| entry.applied().cloned());
        let former = std::mem::replace(&mut member.live, live.clone());
        let count = live.as_ref().map_or(0, |instance| instance.checks.len());
        let mut old_watches = std::mem::replace(&mut member.watches, LiteMap::with_capacity(count));

        for check in live.iter().flat_map(|instance| &instance.checks) {
            let run = member.pod.container(&check.container).and_then(|container| container.run);
            let same_form = former.as_deref().and_then(|i| i.check(&check.name)) == Some(check);
            let watcher = self.watcher_of(&member, check);
            let watch = match old_watches.remove(&check.name) {
                Some(mut watch) if same_form && watch.run == run => {
                    watch.set_watcher(watcher);
                    watch
                }
                old => {
                    let mut watch = self.begin_watch(id, &member, check, run, old.as_ref());
                    watch.set_watcher(watcher);
                    watch.inherit(
                        self.entry_of(id, &member)
                            .and_then(|(_, entry)| entry.reading(&check.name)),
                    );
                    watch
                }
            };
            member.watches.insert(check.name.clone(), watch);
        }
        for (name, watch) in old_watches {
            self.runners.stop(&watch, &mut self.effects);
            if let Some(site) = member.address.as_ref().and_then(|a| self.sites.get_mut(a))
                && former.as_ref().and_then(|former| former.check(&name)?.ttl()).is_some()
            {
                site.retract(id, &name);
            }
        }
        self.members.insert(id.clone(), member);
        self.note_failing(id);
    }

    /// Starts grace, and the runs of a check that we run. `old` is the watch that this one replaces.
    fn begin_watch(
        &mut self,
        id: &ServiceId,
        member: &Member,
        check: &Check,
        run: Option<Run>,
        old: Option<&Watch>,
    ) -> Watch {
        let mut watch = Watch::new(run, self.now);
        if let Some(old) = old {
            self.runners.stop(old, &mut self.effects);
        }
        let Some(ttl) = check.ttl() else { return watch };
        let Some(site) = member.address.as_ref().and_then(|a| self.sites.get_mut(a)) else {
            return watch;
        };
        // A probe goes to the pod, and not into a container, so it goes on as an agent's would.
        let is_in_container = matches!(check.probe, Probe::Script { .. });
        if is_in_container && run.is_none() {
            let result =
                Status::Critical.saying(format!("container {} is not running", check.container));
            site.declare(id, &check.name, result, self.now);
            return watch;
        }

        let entry = site.entry(id);
        if !is_in_container || old.is_none_or(|old| old.run == run) {
            let reading = entry.and_then(|entry| entry.reading(&check.name));
            // A script that passes in silence leaves a status that looks like an initial one.
            let adopted = entry.is_some_and(Entry::is_adopted);
            let standing = reading.filter(|reading| {
                reading.source == StatusSource::Result
                    || (adopted && reading.result.status == Status::Passing)
            });
            watch.thresholds =
                ThresholdState::resuming(standing.map(|reading| reading.result.clone()));
        }
        let taken_over = old.is_none() && entry.is_some_and(Entry::is_adopted);
        // The last leader's result may be a whole interval old, and must not expire meanwhile.
        let span = check.interval.min(LONGEST_SPREAD).min(ttl.saturating_sub(check.period()) / 2);
        let task = CheckTask {
            pod: member.pod.key.clone(),
            pod_uid: member.pod.uid.clone(),
            check: check.clone(),
            delay: if taken_over { spread(span, self.runners.started) } else { Duration::ZERO },
        };
        watch.runner = Some(self.runners.start(id, check, task, &mut self.effects));
        watch
    }

    fn watcher_of(&self, member: &Member, check: &Check) -> Option<(Key, Rule)> {
        let key =
            self.groups.get(&member.origin.registration)?.coverage.watchers.get(&check.name)?;
        let spec = self.cache.policies.get(key)?.spec.as_ref().ok()?;
        let (source, freshness) = match check.ttl() {
            Some(_) => (Source::Run, check.period()),
            None => (Source::Poll, check.period().max(self.settings.poll_interval * 2)),
        };
        let (limit, grace, ignore_warnings) = (spec.limit, spec.grace.0, spec.ignore_warnings);
        Some((
            key.clone(),
            Rule { limit, grace, ignore_warnings, interval: check.interval, freshness, source },
        ))
    }

    pub(super) fn on_outcome(&mut self, runner: RunnerId, outcome: Outcome) {
        let Some((id, name)) = self.runners.owners.get(&runner).cloned() else { return };
        let Some(Member { pod, address: Some(address), live: Some(live), watches, .. }) =
            self.members.get_mut(&id)
        else {
            return;
        };
        let (Some(check), Some(watch)) = (live.check(&name), watches.get_mut(&name)) else {
            return;
        };
        let (Some(ttl), Some(site)) = (check.ttl(), self.sites.get_mut(address)) else {
            return;
        };
        let result = match outcome {
            Ok(result) => result,
            Err(problem) => {
                if watch.unreachable.as_ref().is_none_or(|old| old.reason != problem.reason) {
                    tracing::warn!(pod = %pod.key, check = name, "a check gave no result: {problem}");
                }
                watch.unreachable = Some(problem);
                return watch.countdown.doubt();
            }
        };
        watch.unreachable = None;
        let ran_as = result.status;
        let result = watch.thresholds.fold(check.thresholds, result).clone();
        // Our own last word comes first, or an outage of the registry would make news of every run.
        let known = site.entry(&id).and_then(|entry| {
            entry.own_status(check).or(entry.reading(&name).map(|reading| reading.result.status))
        });
        if known.is_some_and(|known| known != result.status) {
            tracing::info!(pod = %pod.key, check = name, output = ?excerpt(&result.output), "check is {}", result.status);
        }
        // A run that did better than the status that still stands is no reason to take a pod away.
        let due =
            watch.take(Some(&result).filter(|v| ran_as >= v.status && is_up(pod, check)), self.now);
        site.report(&id, &name, result, ttl, self.now);
        self.note_evidence(&id, due);
    }

    pub(super) fn take_polled_evidence(&mut self, address: &RegistryKey, id: &ServiceId) {
        let Some(member) = self.members.get_mut(id).filter(|m| m.address.as_ref() == Some(address))
        else {
            return;
        };
        let Some(site) = self.sites.get(address) else { return };
        let (Some(entry), Some(live)) = (site.entry(id), &member.live) else { return };
        let mut soonest = None;
        for check in live.checks.iter().filter(|check| check.ttl().is_none()) {
            let Some(watch) = member.watches.get_mut(&check.name) else { continue };
            let silent = entry
                .reading(&check.name)
                .is_some_and(|reading| reading.source == StatusSource::Initial);
            watch.silent_since = silent.then(|| watch.silent_since.unwrap_or(self.now));
            // A node that is not ready makes its pods unready, whatever their health.
            let is_nodes_fault = check.probe == Probe::PodReady
                && !self.cache.node(&member.pod.node).is_some_and(|node| node.ready);
            if is_nodes_fault {
                watch.countdown.clear();
            }
            let is_excused = is_nodes_fault || !is_up(&member.pod, check);
            let is_current =
                watch.is_current(check, entry.reading(&check.name), is_excused, self.now);
            let due = watch.take(site.evidence(entry, check).filter(|_| is_current), self.now);
            soonest = soonest.into_iter().chain(due).min();
        }
        self.note_evidence(id, soonest);
    }

    fn note_evidence(&mut self, id: &ServiceId, newly_due: Option<Timestamp>) {
        self.note_failing(id);
        if let Some(at) = newly_due {
            self.review_by(at);
        }
    }

    fn note_failing(&mut self, id: &ServiceId) {
        let mut watches =
            self.members.get(id).into_iter().flat_map(|member| member.watches.values());
        if watches.any(|watch| watch.countdown.is_failing()) {
            self.failing.insert(id.clone());
        } else {
            self.failing.remove(id);
        }
    }
}

/// Whether the check's container is running, and past its startup probe.
fn is_up(pod: &Pod, check: &Check) -> bool {
    pod.container(&check.container).is_some_and(|c| c.run.is_some() && c.started)
}
