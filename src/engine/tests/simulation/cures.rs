//! Restarts must spare pods that are only blocked, try a container before its pod, and slow down while
//! they cure nothing.

use std::time::Duration;

use super::{app::spec_of, history::History};
use crate::{
    engine::tests::world::{Decision, LATEST},
    model::{health::Status, instance::Probe, time::Timestamp},
};

pub fn check(history: &History, Decision { policy, restart, runners }: &Decision) {
    let (uid, decided, api) =
        (&restart.uid, Timestamp::from(&restart.started_at), &history.world.api);
    let spec = spec_of(&api.policies[policy]);

    // A second opinion that is lost may rightly be replaced by other evidence.
    let is_script = runners.iter().any(|it| {
        (&it.task.pod_uid, &it.task.check.name) == (uid, &restart.check)
            && matches!(it.task.check.probe, Probe::Script { .. })
    });
    let is_spared =
        history.blocked.contains(uid) && !is_script && history.world.is_punctual(decided);
    assert!(!is_spared, "restarted {uid}, whose probe is only blocked");

    let earlier = || {
        let of_policy = api.recorded.iter().filter(|(stored, _)| stored.meta.key == *policy);
        of_policy.map(|(_, it)| it).filter(|it| Timestamp::from(&it.started_at) < decided)
    };
    let was_tried_in_place = earlier().any(|it| it.uid == *uid && it.in_place.is_some());
    assert!(
        spec.in_place.attempts == 0 || restart.in_place.is_some() || was_tried_in_place,
        "removed {uid} before any restart in place"
    );

    // A leader whose cache is behind decides in vain, so only what went on record is judged.
    let Some((stored, _)) = api.recorded.iter().find(|(_, it)| it == restart) else { return };
    let Some(last) = stored.status.recent_restarts.last() else { return };
    let began = Timestamp::from(&last.started_at);
    let has_anything_passed =
        history.runs.iter().filter(|((_, check), _)| *check == restart.check).any(|(_, runs)| {
            runs.iter()
                .any(|&(time, status)| status == Status::Passing && time + LATEST * 4 > began)
        });
    if stored.status.in_progress.is_empty()
        && !has_anything_passed
        && spec.backoff.max.0 > Duration::ZERO
    {
        assert!(decided >= began + spec.backoff.initial.0, "restarted {uid} with no back-off");
    }
}
