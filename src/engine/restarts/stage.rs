//! The stages of one restart, and the rules that lead from one to the next.
//!
//! ```text
//!  due ─▶ Confirming ─▶ Confirmed ─▶ Recording ─▶ Recorded ◀─ another leader's record
//!         (live read)                (status)        │
//!                                                    ▼
//!        Retrying ◀─▶ Requesting ◀─ Draining ◀──── Leaving
//!                      │   │  ▲   (shutdownDelay)  (Consul)
//!          Removed ◀───┘   │  └──────────────────────────────┐
//!                          ▼ in place                        │
//!                      Restarting ◀─▶ Overdue ─┬─▶ Escalating ┘
//!                                  (live read) └─▶ Abandoning
//!
//!  Once on record, a restart that is paused, or refused for too long, goes to GivenUp.
//! ```
//!
//! The policy's status is the only record of a restart, and is written against its resourceVersion. So
//! two leaders cannot spend the same budget, and a restart that is not on record never runs.

use std::time::Duration;

use crate::{api::RestartInProgress, model::time::Timestamp};

/// How long a live read vouches for a restart.
const CONFIRMATION_LASTS: Duration = Duration::from_secs(2);
/// A pod whose agent will not let it go is restarted all the same after this long.
const LEAVING_LIMIT: Duration = Duration::from_secs(15);
const REFUSAL_LIMIT: Duration = Duration::from_secs(30);
const REQUEST_RETRY: Duration = Duration::from_secs(2);
/// What a container gets to restart in, beyond its pod's termination grace period.
const START_LIMIT: Duration = Duration::from_mins(1);
const LOOK_AGAIN: Duration = Duration::from_secs(10);
/// A restart that no leader has carried on for this long rests on evidence that is too old.
const RESUME_WITHIN: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The pod, its node and its registration are being read from the API server.
    Confirming,
    Confirmed {
        until: Timestamp,
    },
    /// The write that puts it on record is in flight.
    Recording,
    /// `is_ours` unless another leader put it on record.
    Recorded {
        is_ours: bool,
    },
    /// The pod is being taken out of Consul, or out of its Services.
    Leaving {
        until: Timestamp,
    },
    Draining {
        until: Timestamp,
    },
    /// The call that deletes, evicts or patches the pod is in flight.
    Requesting {
        give_up_at: Timestamp,
    },
    Retrying {
        at: Timestamp,
        give_up_at: Timestamp,
    },
    /// The pod's watch has yet to show that it is terminating.
    Removed,
    /// The kubelet has yet to restart the container.
    Restarting {
        until: Timestamp,
    },
    /// The pod is being read from the API server, since it may be only our watch that is late.
    Overdue,
    /// The record has yet to say that the pod is to be removed after all.
    Escalating,
    /// The record has yet to say that the restart is over, with the pod left as it is.
    Abandoning,
    /// The pod is back in service. The restart stays until it is struck from the record, so that the
    /// record does not start it again.
    GivenUp,
}

/// All that the next step depends on.
pub struct Facts<'a> {
    pub now: Timestamp,
    /// The restart's entry in its policy's status.
    pub record: Option<&'a RestartInProgress>,
    /// Whether the pod exists, and is not terminating.
    pub is_standing: bool,
    /// Whether clients may still be sent to the pod.
    pub is_in_service: bool,
    /// Whether it is a restart in place that is over.
    pub has_ended: bool,
    pub cancel_reason: Option<&'static str>,
    pub shutdown_delay: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Enter(Stage),
    /// Enter [`Stage::GivenUp`], for this reason.
    Cancel(&'static str),
    /// Nothing is left to do.
    End,
}

impl Stage {
    /// The step that is due, if there is one.
    pub fn next(self, facts: &Facts<'_>) -> Option<Step> {
        let Facts { now, record, .. } = *facts;
        let enter = |stage| Some(Step::Enter(stage));
        let request = Self::Requesting { give_up_at: now + REFUSAL_LIMIT };
        match (self, record) {
            (Self::GivenUp, Some(_)) => None,
            _ if !facts.is_standing => Some(Step::End),
            (Self::Confirmed { until }, _) if until <= now => Some(Step::End),
            // These wait for a reply, for the next review, or for the pod's own watch.
            _ if !self.is_on_record() => None,
            (Self::Requesting { .. } | Self::Removed, _) => None,
            (Self::Leaving { .. } | Self::Draining { .. } | Self::Retrying { .. }, None) => {
                Some(Step::Cancel("its policy is gone, or no longer lists it"))
            }
            _ if record.is_none() || facts.has_ended => Some(Step::End),
            // Another leader saw the pod go, so our own watch is probably behind. The pod stays out
            // only until the record ends, or a mistaken record would keep a live pod out for good.
            (Self::Recorded { .. }, Some(record)) if record.gone_at.is_some() => None,
            // The kubelet has been asked, and that cannot be called off.
            (Self::Restarting { until }, _) => (until <= now).then_some(Step::Enter(Self::Overdue)),
            (Self::Overdue | Self::Abandoning, _) => None,
            (Self::Escalating, Some(record)) if record.in_place.is_some() => None,
            _ if let Some(why) = facts.cancel_reason => Some(Step::Cancel(why)),
            (Self::Recorded { .. }, Some(record)) => {
                if now.since((&record.started_at).into()) > facts.shutdown_delay + RESUME_WITHIN {
                    return Some(Step::Cancel("it began too long ago"));
                }
                enter(Self::Leaving { until: now + LEAVING_LIMIT })
            }
            (Self::Leaving { until }, _) if !facts.is_in_service || until <= now => {
                enter(Self::Draining { until: now + facts.shutdown_delay })
            }
            (Self::Draining { until }, _) if until <= now => enter(request),
            (Self::Escalating, _) => enter(request),
            (Self::Retrying { at, give_up_at }, _) if at <= now => {
                enter(Self::Requesting { give_up_at })
            }
            _ => None,
        }
    }

    pub fn confirmed(now: Timestamp) -> Self {
        Self::Confirmed { until: now + CONFIRMATION_LASTS }
    }

    /// The stage that follows a patch, for a pod with this termination grace period.
    pub fn restarting(time_to_stop: Duration, now: Timestamp) -> Self {
        Self::Restarting { until: now + time_to_stop + START_LIMIT }
    }

    /// The stage that follows a live read that does not prove the restart in place to have failed.
    pub fn still_restarting(now: Timestamp) -> Self {
        Self::Restarting { until: now + LOOK_AGAIN }
    }

    /// The stage that follows a request that has failed.
    pub fn after_refusal(self, now: Timestamp) -> Self {
        match self {
            Self::Requesting { give_up_at } if now < give_up_at => {
                Self::Retrying { at: now + REQUEST_RETRY, give_up_at }
            }
            _ => Self::GivenUp,
        }
    }

    /// When a step falls due even if nothing happens.
    pub fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::Confirmed { until }
            | Self::Leaving { until }
            | Self::Draining { until }
            | Self::Restarting { until } => Some(until),
            Self::Retrying { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn is_on_record(self) -> bool {
        !matches!(self, Self::Confirming | Self::Confirmed { .. } | Self::Recording)
    }

    /// Whether the pod must be kept out of Consul.
    pub fn withdraws_pod(self) -> bool {
        self.is_on_record() && self != Self::GivenUp
    }
}
