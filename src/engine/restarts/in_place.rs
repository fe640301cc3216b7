//! The record of restarts in place: how many attempts each pod has used, and what becomes of one that
//! does not come about.

use crate::{
    api::{CheckRestartSpec, CheckRestartStatus, InPlaceWindow, RestartInProgress},
    model::{pod::Pod, time::Timestamp},
};

pub fn has_attempts(
    spec: &CheckRestartSpec,
    status: &CheckRestartStatus,
    uid: &str,
    now: Timestamp,
) -> bool {
    let window =
        status.in_place.iter().find(|window| window.uid == uid && is_open(spec, window, now));
    window.map_or(0, |window| window.used) < spec.in_place.attempts
}

/// Whether a restart in place is over.
pub fn has_ended(record: &RestartInProgress, pod: &Pod) -> bool {
    record.in_place.as_ref().is_some_and(|began| {
        let container = pod.container(&began.container);
        record.gone_at.is_some()
            || container.is_none_or(|it| it.restart_count > began.restart_count)
    })
}

pub fn settle(spec: &CheckRestartSpec, status: &mut CheckRestartStatus, now: Timestamp) {
    status.in_place.retain(|window| is_open(spec, window, now));
}

pub fn begin(status: &mut CheckRestartStatus, uid: &str, now: Timestamp) {
    match window(status, uid) {
        Some(window) => window.used = window.used.saturating_add(1),
        None => status.in_place.push(InPlaceWindow {
            uid: uid.into(),
            window_start: now.into(),
            used: 1,
        }),
    }
}

pub fn refund(status: &mut CheckRestartStatus, uid: &str) {
    if let Some(window) = window(status, uid) {
        window.used = window.used.saturating_sub(1);
    }
    status.in_place.retain(|window| window.used > 0);
}

/// Turns a restart whose container did not restart into one that removes the pod.
pub fn escalate(status: &mut CheckRestartStatus, uid: &str) {
    status.in_progress.iter_mut().filter(|it| it.uid == uid).for_each(|it| it.in_place = None);
    if let Some(past) = status.recent_restarts.iter_mut().rfind(|past| past.uid == uid) {
        past.container = None;
    }
}

/// Ends a restart whose container did not restart, and whose pod may not be removed.
pub fn abandon(status: &mut CheckRestartStatus, uid: &str, now: Timestamp) {
    for record in status.in_progress.iter_mut().filter(|it| it.uid == uid) {
        record.gone_at.get_or_insert(now.into());
    }
}

fn window<'a>(status: &'a mut CheckRestartStatus, uid: &str) -> Option<&'a mut InPlaceWindow> {
    status.in_place.iter_mut().find(|window| window.uid == uid)
}

fn is_open(spec: &CheckRestartSpec, window: &InPlaceWindow, now: Timestamp) -> bool {
    now < Timestamp::from(&window.window_start) + spec.budget.interval.0
}
