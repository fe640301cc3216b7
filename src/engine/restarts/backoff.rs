//! Slows a policy's restarts down while they cure nothing, or while its pods recover by themselves.
//!
//! ```text
//!  most pods fail together ─▶ one is tried ─┬─ its successor passes ─▶ full pace
//!                                           └─ it does not ─▶ one at a time, with a doubling wait
//!  a pod recovers with no restart ─▶ the others get time to do the same
//! ```
//!
//! All of this is kept in `status.backoff`, so it outlives a leader.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::guards::PodCounts;
use crate::{
    api::{BackoffState, CheckRestartSpec, CheckRestartStatus},
    model::{
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

/// A pod that recovers by itself holds the others for this many times `backoff.initial`.
const RECOVERY_FACTOR: u32 = 10;

/// How a policy's pods have fared since its trouble began.
#[derive(Debug, Default)]
pub struct Progress {
    /// Whether there are pods, and each has passed all its watched checks.
    pub is_all_healthy: bool,
    /// The pods from before [`boundary`] that are not known to be failing.
    pub old_not_failing: usize,
    /// Those of them that this leader has seen pass.
    pub old_passing: usize,
    /// A pod or a container that started after a restart has passed, with no long failure first.
    pub is_cured: bool,
    /// One has passed only after failing for long. It was not the restart that helped.
    pub has_passed_late: bool,
}

/// What is known of a due pod's failing check.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// When its container started.
    pub started_at: Timestamp,
    /// When it last passed, at the earliest. Unset if it has not passed in this life.
    pub passed_until: Option<Timestamp>,
    /// How long a recovery would take to show.
    pub time_to_show: Duration,
}

pub fn is_shared(PodCounts { matched, failing }: PodCounts) -> bool {
    failing >= 3 && failing * 2 > matched
}

/// Pods that started before this time can recover only by themselves, and not through a restart.
pub fn boundary(state: &BackoffState) -> Timestamp {
    let (cured, restarted) = (time(state.cured_at.as_ref()), time(state.last_restart_at.as_ref()));
    let since = Timestamp::from(&state.since);
    // At full pace, the successors of earlier restarts are still coming up.
    let is_at_full_pace = cured.is_some() && cured < restarted;
    restarted.filter(|_| !is_at_full_pace).map_or(since, |restarted| restarted.max(since))
}

/// Notes that most pods are failing together, if that is news.
pub fn notice(
    spec: &CheckRestartSpec,
    status: &mut CheckRestartStatus,
    counts: PodCounts,
    now: Timestamp,
) {
    if spec.backoff.max.0.is_zero() {
        status.backoff = None;
    } else if is_shared(counts) && status.backoff.as_ref().is_none_or(|state| !state.shared) {
        // Restarts for the first pods to fail were for this very trouble, and count against it.
        let is_recent = |state: &BackoffState| {
            time(state.last_restart_at.as_ref())
                .is_some_and(|at| now < at + spec.backoff.initial.0 * 2)
        };
        let earlier = status.backoff.take().filter(is_recent).unwrap_or_else(|| fresh(now));
        status.backoff = Some(BackoffState { shared: true, cured_at: None, ..earlier });
    }
}

/// Takes in cures and recoveries, and forgets the trouble once it is over.
pub fn settle(
    spec: &CheckRestartSpec,
    status: &mut CheckRestartStatus,
    counts: PodCounts,
    progress: &Progress,
    now: Timestamp,
) {
    let Some(state) = &mut status.backoff else { return };
    let is_in_doubt = state.shared || state.uncured as usize > status.in_progress.len();
    state.unaffected = match state.unaffected {
        _ if !is_in_doubt => None,
        Some(before) if progress.old_passing > before => {
            state.recovered_at = Some(now.into());
            Some(progress.old_passing)
        }
        // Or a pod that keeps failing and recovering would hold the others for ever.
        Some(before) if recovery_end(spec, state).is_some_and(|end| now < end) => Some(before),
        before => Some(progress.old_not_failing.min(before.unwrap_or(usize::MAX))),
    };
    if progress.has_passed_late {
        state.recovered_at = Some(now.into());
    } else if progress.is_cured {
        state.cured_at.get_or_insert(now.into());
    }
    if progress.has_passed_late || progress.is_cured {
        (state.uncured, state.first_restart_at) = (0, None);
    }

    let times = [
        Some(&state.since),
        state.last_restart_at.as_ref(),
        state.cured_at.as_ref(),
        state.recovered_at.as_ref(),
    ];
    let is_quiet = times.into_iter().filter_map(time).all(|at| now >= at + recovery_time(spec));
    let is_over = match (state.uncured, progress.is_all_healthy) {
        (0, true) => true,
        (0, false) => is_quiet && !is_shared(counts),
        // The others may all be healthy just because the successor has yet to appear.
        (_, is_all_healthy) => is_quiet && (is_all_healthy || counts.matched == 0),
    };
    if is_over {
        status.backoff = None;
    }
}

/// Whether one more restart may begin, beside the `pending` ones that are not yet on record.
pub fn admit(
    spec: &CheckRestartSpec,
    status: &CheckRestartStatus,
    counts: PodCounts,
    pending: usize,
    history: History,
    now: Timestamp,
) -> Result<(), Problem> {
    let Some(state) = &status.backoff else { return Ok(()) };
    let wait = |why: String| Err(Reason::BackingOff.because(why));
    // A pod that was healthy after some event, and fails alone, has nothing to do with that event.
    let is_apart_from =
        |event: Option<&MicroTime>| !is_shared(counts) && history.passed_until > time(event);

    if let Some(end) = recovery_end(spec, state).filter(|end| now < *end)
        && !is_apart_from(state.recovered_at.as_ref())
    {
        return wait(format!(
            "other pods have recovered with no restart, so this one has until {end} to do the same"
        ));
    }
    let is_on_trial = state.shared && state.cured_at.is_none();
    let is_failed_successor = history.passed_until.is_none()
        && time(state.first_restart_at.as_ref()).is_some_and(|first| history.started_at >= first);
    let has_failed_to_cure =
        is_failed_successor || state.uncured as usize > status.in_progress.len();
    if is_on_trial || has_failed_to_cure {
        let cause = if has_failed_to_cure {
            format!("no pod has been cured by the last {}", restarts(state.uncured))
        } else {
            "most pods are failing together, so one is tried first".into()
        };
        let end = time(state.last_restart_at.as_ref()).filter(|_| state.uncured > 0);
        return match end.map(|last| last + pause(spec, state.uncured)) {
            Some(end) if now < end && !is_apart_from(state.last_restart_at.as_ref()) => {
                wait(format!("{cause}; the next restart is not before {end}"))
            }
            _ if status.in_progress.len() + pending > 0 => {
                wait(format!("{cause}; restarts go one at a time"))
            }
            _ => Ok(()),
        };
    }
    match time(state.cured_at.as_ref()).filter(|_| state.shared) {
        Some(cured) if now < cured + history.time_to_show => {
            wait("a restarted pod is healthy; waiting to see whether the others recover too".into())
        }
        _ => Ok(()),
    }
}

/// Counts a restart as having cured nothing, until it does.
pub fn begin(spec: &CheckRestartSpec, status: &mut CheckRestartStatus, now: Timestamp) {
    if !spec.backoff.max.0.is_zero() {
        let state = status.backoff.get_or_insert_with(|| fresh(now));
        state.first_restart_at.get_or_insert(now.into());
        state.uncured = state.uncured.saturating_add(1);
        (state.last_restart_at, state.unaffected) = (Some(now.into()), None);
    }
}

/// Takes back a restart that did not happen.
pub fn refund(status: &mut CheckRestartStatus) {
    if let Some(state) = &mut status.backoff {
        state.uncured = state.uncured.saturating_sub(1);
        state.first_restart_at.take_if(|_| state.uncured == 0);
    }
}

fn fresh(now: Timestamp) -> BackoffState {
    BackoffState {
        since: now.into(),
        shared: false,
        uncured: 0,
        first_restart_at: None,
        last_restart_at: None,
        cured_at: None,
        unaffected: None,
        recovered_at: None,
    }
}

/// The wait after this many restarts that cured nothing.
fn pause(spec: &CheckRestartSpec, uncured: u32) -> Duration {
    let factor = 2_u32.saturating_pow(uncured.saturating_sub(1));
    spec.backoff.initial.0.saturating_mul(factor).min(spec.backoff.max.0)
}

fn recovery_time(spec: &CheckRestartSpec) -> Duration {
    spec.backoff.initial.0.saturating_mul(RECOVERY_FACTOR).min(spec.backoff.max.0)
}

fn recovery_end(spec: &CheckRestartSpec, state: &BackoffState) -> Option<Timestamp> {
    time(state.recovered_at.as_ref()).map(|at| at + recovery_time(spec))
}

fn time(stored: Option<&MicroTime>) -> Option<Timestamp> {
    stored.map(Timestamp::from)
}

fn restarts(count: u32) -> String {
    if count == 1 { "restart".into() } else { format!("{count} restarts") }
}
