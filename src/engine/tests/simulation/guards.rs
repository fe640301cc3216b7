//! No restart may pass a guard that its leader must have known of.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use arcstr::ArcStr;

use super::{
    app::{NAMESPACES, spec_of},
    history::History,
};
use crate::{
    api::{PAUSE_ANNOTATION, Share},
    engine::tests::world::{Decision, LATEST, World},
    model::{health::Status, instance::Probe, pod::ManagedBy, time::Timestamp},
};

/// The answer to a live read may be late, and then vouches for a restart for two seconds.
pub const LIVE_READ_LAG: Duration = LATEST.saturating_add(Duration::from_secs(2));
/// The answer to a poll may be late, and then stands for three seconds.
const POLL_LAG: Duration = LATEST.saturating_add(Duration::from_secs(3));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Unmanaged,
    Paused,
    NodeNotReady,
    ContainerNotRunning,
    Deselected,
    Maintenance,
    ConsulDown,
}

/// Since when each obstacle has stood before the restart of each pod, by its UID.
#[derive(Default)]
pub struct Obstacles(BTreeMap<(ArcStr, Obstacle), Timestamp>);

impl Obstacles {
    pub fn observe(&mut self, world: &World) {
        let mut standing = BTreeMap::new();
        for pod in world.api.pods.values() {
            for (obstacle, stands) in [
                (Obstacle::Unmanaged, pod.managed_by == ManagedBy::Nobody),
                (Obstacle::Paused, pod.annotations.get(PAUSE_ANNOTATION).is_some()),
                (Obstacle::NodeNotReady, !world.api.nodes[&*pod.node].ready),
                (Obstacle::ContainerNotRunning, pod.containers[0].run.is_none()),
                (Obstacle::Deselected, pod.labels.get("app") != Some("web")),
                (Obstacle::Maintenance, world.agents.values().all(|agent| agent.in_maintenance)),
                (Obstacle::ConsulDown, world.agents.values().all(|agent| agent.is_down)),
            ] {
                let key = (pod.uid.clone(), obstacle);
                let since = self.0.get(&key).copied().unwrap_or(world.now);
                standing.extend(stands.then_some((key, since)));
            }
        }
        self.0 = standing;
    }
}

pub fn check(history: &History, Decision { policy, restart, runners }: &Decision) {
    let (uid, decided, world) =
        (&restart.uid, Timestamp::from(&restart.started_at), &history.world);
    for ((_, obstacle), since) in history.obstacles.0.iter().filter(|((pod, _), _)| pod == uid) {
        let lag = match obstacle {
            Obstacle::Unmanaged if restart.in_place.is_some() => continue,
            Obstacle::Unmanaged => Duration::ZERO,
            Obstacle::Maintenance | Obstacle::ConsulDown => POLL_LAG,
            _ if world.trouble == 0.0 => LIVE_READ_LAG.saturating_sub(LATEST),
            _ => LIVE_READ_LAG,
        };
        assert!(
            decided < *since + lag + Duration::from_millis(1),
            "restarted {uid} despite {obstacle:?}"
        );
    }

    // Around an edit, a leader may not yet know which policy a result counts for.
    let spec = spec_of(&world.api.policies[policy]);
    let app = history.apps.iter().find(|app| app.key == policy.sibling(&spec.service_registration));
    let is_broken = app.unwrap().broken_since.is_some_and(|since| decided > since + LIVE_READ_LAG);
    assert!(!is_broken, "restarted {uid} under a spec that cannot be built");
    let settled = app.unwrap().edited.max(world.watches_stalled_until) + LATEST;
    let failing = runners.iter().filter(|runner| {
        let (task, mut results) = (&runner.task, runner.results.iter());
        let last = results.rfind(|(_, status)| status.is_some());
        task.pod.namespace == policy.namespace
            && task.check.name == restart.check
            && matches!(task.check.probe, Probe::Script { .. })
            && last
                .is_some_and(|&(time, status)| time > settled && status == Some(Status::Critical))
    });
    assert!(failing.count() <= pods(spec.max_unhealthy), "restarted {uid} past maxUnhealthy");
}

/// A restart that is on record must still be called off if its pod is paused or deselected.
pub fn check_removal(history: &History, uid: &str, removed: Timestamp) {
    for obstacle in [Obstacle::Paused, Obstacle::Deselected] {
        let since = history.obstacles.0.get(&(uid.into(), obstacle));
        let was_known =
            since.is_some_and(|since| *since < removed) && history.world.is_punctual(removed);
        assert!(!was_known, "removed {uid} despite {obstacle:?}");
    }
}

/// Judges the whole record of restarts, which any leader may have added to.
pub fn check_pace(world: &World) {
    let (recorded, mut accounted) = (&world.api.recorded, BTreeSet::new());
    for (key, policy) in &world.api.policies {
        let spec = spec_of(policy);
        let count = NAMESPACES.iter().find(|(name, _)| *name == key.namespace).unwrap().1;
        let (mut window_end, mut used, mut removals) = (Timestamp::default(), 0, Vec::new());
        for (index, (stored, restart)) in
            recorded.iter().enumerate().filter(|(_, (it, _))| it.meta.key == *key)
        {
            let (uid, began) = (&restart.uid, Timestamp::from(&restart.started_at));
            assert!(stored.pause.is_none(), "restarted {uid} under a paused policy");
            if began >= window_end {
                (window_end, used) = (began + spec.budget.interval.0, 0);
            }
            // An attempt that was called off is refunded. With several, the removal may be any one's.
            let is_only = recorded
                .iter()
                .enumerate()
                .all(|(other, (_, it))| other == index || it.uid != *uid);
            let removal = world.api.removed.iter().find(|(removed, ..)| removed == uid);
            accounted.insert(uid);
            if let Some((_, removed, _)) = removal.filter(|_| is_only) {
                used += 1;
                assert!(
                    used <= usize::from(spec.budget.attempts) * count,
                    "overspent the budget of {key}"
                );
                assert!(
                    *removed >= began + spec.shutdown_delay.0,
                    "removed {uid} before its shutdownDelay"
                );
                removals.push(*removed);
            }
        }
        removals.sort();
        for run in removals.windows(pods(spec.max_concurrent) + 1) {
            assert!(
                run[run.len() - 1].since(run[0]) >= spec.cooldown(),
                "too many restarts at once: {run:?}"
            );
        }
    }
    for (uid, ..) in &world.api.removed {
        assert!(accounted.contains(uid), "removed {uid} with no record");
    }
}

fn pods(share: Share) -> usize {
    let Share::Pods(pods) = share else { panic!("{share} is not a number") };
    pods.into()
}
