//! What a `ConsulService` reports.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use super::endpoints::Endpoints;
use crate::{
    api::{ConsulServiceStatus, InstanceProblem},
    imports::objects::Import,
    model::{discovery::Subject, problem::Problem, text::head},
};

const MOST_PROBLEMS: usize = 10;

/// What one pass has done to the endpoints.
pub enum Outcome {
    /// They are as Consul lists them. The problem says why that list may be incomplete.
    Followed(Endpoints, Option<Problem>),
    /// They stay, but for those of pods that are gone.
    Kept(Problem),
    /// The import may have none.
    Removed(Problem),
}

pub fn ready_condition(status: &ConsulServiceStatus) -> Option<&Condition> {
    status.conditions.iter().find(|condition| condition.type_ == "Ready")
}

pub fn is_ready(status: &ConsulServiceStatus) -> bool {
    ready_condition(status).is_some_and(|condition| condition.status == "True")
}

/// `kept` is the number of ready endpoints that the slices had before the pass.
pub fn of(
    import: &Import,
    subject: &Subject,
    outcome: &Outcome,
    kept: usize,
) -> ConsulServiceStatus {
    let old = &import.status;
    let counts = match outcome {
        Outcome::Followed(endpoints, _) => ConsulServiceStatus {
            instances: endpoints.instances,
            ready: endpoints.ready(),
            problems: (endpoints.refused.iter().take(MOST_PROBLEMS))
                .map(|(instance, problem)| InstanceProblem {
                    instance: head(&instance.to_string(), 500).into(),
                    reason: problem.reason.to_string(),
                    message: problem.message.clone(),
                })
                .collect(),
            ..ConsulServiceStatus::default()
        },
        Outcome::Kept(_) => ConsulServiceStatus { ready: kept, ..old.clone() },
        Outcome::Removed(_) => ConsulServiceStatus::default(),
    };
    let (holds, reason, message) = verdict(outcome, counts.ready);
    let status = if holds { "True" } else { "False" };
    let unchanged = ready_condition(old).filter(|old| old.status == status);
    let condition = Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason,
        message,
        observed_generation: import.metadata.generation,
        last_transition_time: unchanged
            .map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone()),
    };
    ConsulServiceStatus {
        observed_generation: import.metadata.generation.unwrap_or_default(),
        service: subject.name.clone(),
        conditions: vec![condition],
        ..counts
    }
}

fn verdict(outcome: &Outcome, ready: usize) -> (bool, String, String) {
    let trouble = |problem: &Problem, more| {
        (false, problem.reason.to_string(), format!("{}{more}", problem.message))
    };
    let well = |reason: &str, message: &str| (true, reason.into(), message.into());
    match outcome {
        Outcome::Kept(problem) if ready > 0 => {
            trouble(problem, "; the last good endpoints are kept")
        }
        Outcome::Kept(problem)
        | Outcome::Removed(problem)
        | Outcome::Followed(_, Some(problem)) => trouble(problem, ""),
        Outcome::Followed(endpoints, None) => match endpoints.refused.first() {
            Some((instance, problem)) if endpoints.all.is_empty() => {
                trouble(&problem.clone().at(instance), "")
            }
            _ if ready > 0 => well("Imported", "the endpoints follow Consul"),
            _ if endpoints.instances > 0 => well("NoHealthyInstances", "no instance is healthy"),
            _ => well("NoInstances", "Consul has no instance with this name and these tags"),
        },
    }
}
