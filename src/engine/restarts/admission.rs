//! Decides what happens next to a pod that is due. Nothing here changes any state.

use super::{candidates::Candidate, stage::Stage};
use crate::{
    api::Action,
    model::{key::Key, problem::Problem, time::Timestamp},
};

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// The pod waits, for this reason.
    Wait(Problem),
    /// Its restart is already under way.
    UnderWay,
    Report,
    /// Read the pod from the API server, and perhaps try its removal as a dry run.
    Confirm {
        dry_run: Option<Action>,
    },
    /// Put its restart on record.
    Record,
}

/// The last attempt to restart a pod came to nothing.
pub struct Refusal {
    pub pod: Key,
    pub problem: Problem,
    pub retry_at: Timestamp,
    /// The policy whose restart had begun, and was given up.
    pub given_up_by: Option<Key>,
}

/// All that the decision depends on.
pub struct Standing<'a> {
    pub now: Timestamp,
    /// What holds this one pod.
    pub hold: Option<Problem>,
    /// What the policy's guards say of one more restart.
    pub guards: Result<(), Problem>,
    pub stage: Option<Stage>,
    pub refusal: Option<&'a Refusal>,
}

pub fn admit(candidate: &Candidate, standing: Standing<'_>) -> Admission {
    let Standing { now, hold, guards, stage, refusal } = standing;
    if let Some(hold) = hold {
        return Admission::Wait(hold);
    }
    if candidate.action == Action::Report {
        return Admission::Report;
    }
    let is_confirmed = matches!(stage, Some(Stage::Confirmed { .. }));
    if stage.is_some() && !is_confirmed {
        return Admission::UnderWay;
    }
    if let Some(refusal) = refusal.filter(|refusal| now < refusal.retry_at) {
        return Admission::Wait(refusal.problem.clone());
    }
    if let Err(guard) = guards {
        return Admission::Wait(guard);
    }
    if is_confirmed {
        return Admission::Record;
    }
    // After one refusal, a pod leaves Consul again only if its deletion would go through.
    let was_given_up = refusal.is_some_and(|refusal| refusal.given_up_by.is_some());
    let needs_dry_run = candidate.action == Action::Evict || was_given_up;
    Admission::Confirm { dry_run: needs_dry_run.then_some(candidate.action) }
}
