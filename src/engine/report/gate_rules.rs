//! The rules of a readiness gate: what it waits for, and whether that keeps it shut or shuts it.

use arcstr::ArcStr;

use crate::{
    api::{GateMode, OnUpdate},
    model::{
        health::Status,
        pod::GateState,
        registry::{ObservedCheck, StatusSource},
    },
};

/// Why a check does not let the gate open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    Missing,
    NoResult,
    Unhealthy(Status),
    TooRecent,
}

/// Judges a check that should exist by what the registry has of it.
pub fn object(on_update: OnUpdate, reading: Option<&ObservedCheck>) -> Option<Objection> {
    let Some(ObservedCheck { source, result, .. }) = reading else {
        return Some(Objection::Missing);
    };
    match (on_update, source, result.status) {
        (OnUpdate::Ignore, ..)
        | (_, StatusSource::Result, Status::Passing)
        | (OnUpdate::IgnoreWarnings, StatusSource::Result, Status::Warning) => None,
        (_, StatusSource::Result, status) => Some(Objection::Unhealthy(status)),
        (_, StatusSource::Initial | StatusSource::Expired, _) => Some(Objection::NoResult),
    }
}

/// One thing that the gate waits for.
#[derive(Debug)]
pub enum Wait {
    Registration(String),
    /// The agent has all that is needed, and is about to pass it on.
    Catalog,
    /// The pod is being restarted, and only its gate can take it out of service first.
    Restart,
    Check {
        service: String,
        check: ArcStr,
        objection: Objection,
        mode: GateMode,
    },
}

impl Wait {
    /// Only evidence closes a gate that is open, and an outage is none.
    fn closes(&self) -> bool {
        matches!(
            self,
            Self::Restart
                | Self::Check { objection: Objection::Unhealthy(_), mode: GateMode::Always, .. }
        )
    }

    pub fn state(&self) -> GateState {
        let (reason, message) = match self {
            Self::Registration(what) => ("WaitingForRegistration", what.clone()),
            Self::Catalog => ("WaitingForRegistration", "waiting for Consul's catalog".into()),
            Self::Restart => ("Restarting", "the pod is being restarted".into()),
            Self::Check { service, check, objection, .. } => {
                let which = match objection {
                    Objection::Missing => "is missing from Consul".into(),
                    Objection::NoResult => "has no result".into(),
                    Objection::Unhealthy(status) => format!("is {status}"),
                    Objection::TooRecent => "has yet to hold for minHealthyTime".into(),
                };
                (
                    "WaitingForChecks",
                    format!("waiting for check {check} of service {service}, which {which}"),
                )
            }
        };
        GateState { open: false, reason: reason.into(), message }
    }
}

/// The state that the gate should take, or nothing if it stays open.
pub fn decide(is_open: bool, waits: &[Wait]) -> Option<GateState> {
    if is_open {
        return waits.iter().find(|wait| wait.closes()).map(Wait::state);
    }
    let gravity = |wait: &&Wait| match wait {
        Wait::Check { objection: Objection::Unhealthy(_) | Objection::Missing, .. } => 0,
        Wait::Registration(_) | Wait::Restart => 1,
        Wait::Check { objection: Objection::NoResult, .. } => 2,
        Wait::Check { objection: Objection::TooRecent, .. } => 3,
        Wait::Catalog => 4,
    };
    Some(waits.iter().min_by_key(gravity).map_or_else(
        || GateState {
            open: true,
            reason: "Healthy".into(),
            message: "its checks were acceptable".into(),
        },
        Wait::state,
    ))
}

/// The state of a gate that opens although no registration selects its pod.
pub fn excused() -> GateState {
    GateState {
        open: true,
        reason: "NotSelected".into(),
        message: "no ServiceRegistration selected this pod, so there was nothing to wait for"
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_update_says_what_is_acceptable_and_a_missing_check_never_is() {
        let modes = [OnUpdate::RequireHealthy, OnUpdate::IgnoreWarnings, OnUpdate::Ignore];
        for (shown, acceptable) in [
            (Some((StatusSource::Result, Status::Passing)), [true, true, true]),
            (Some((StatusSource::Result, Status::Warning)), [false, true, true]),
            (Some((StatusSource::Result, Status::Critical)), [false, false, true]),
            (Some((StatusSource::Initial, Status::Passing)), [false, false, true]),
            (None, [false, false, false]),
        ] {
            let reading = shown.map(|(source, status)| ObservedCheck {
                kind: None,
                source,
                result: status.saying(""),
            });
            assert_eq!(
                modes.map(|mode| object(mode, reading.as_ref()).is_none()),
                acceptable,
                "{shown:?}"
            );
        }
    }
}
