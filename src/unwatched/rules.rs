//! When an object in another namespace is taken to be served by nobody, and what its status then says.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    api::DEGRADED,
    kubernetes::Outline,
    model::problem::{Problem, Reason},
};

/// Another installation answers within a second or two, or once its standby has taken over.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Adds `Degraded`, and leaves `Ready` alone. An installation that serves the object removes that.
    Ask,
    /// Turns `Ready` false.
    Mark,
}

/// What is to be done, and after how long, if the object stays as it is. With `was_ours`, this installation
/// served it until its namespaces changed, so a status that looks current proves nothing.
pub fn next_step(object: &Outline, was_ours: bool) -> Option<(Step, Duration)> {
    let is_unanswered = object.observed_generation < object.meta.generation;
    match () {
        () if is_marked(object) => is_unanswered.then_some((Step::Mark, PATIENCE)),
        () if is_unanswered || says_so(object, DEGRADED) => Some((Step::Mark, PATIENCE)),
        () => was_ours.then_some((Step::Ask, Duration::ZERO)),
    }
}

pub fn is_marked(object: &Outline) -> bool {
    says_so(object, "Ready")
}

fn says_so(object: &Outline, kind: &str) -> bool {
    let reason = Reason::NamespaceNotWatched.to_string();
    object.conditions.iter().any(|it| it.type_ == kind && it.reason == reason)
}

/// It does not list the watched namespaces, which are no business of the object's readers.
pub fn problem(step: Step, object: &Outline) -> Problem {
    let namespace = &object.meta.key.namespace;
    Reason::NamespaceNotWatched.because(match step {
        Step::Ask => format!("the installation that watched the namespace {namespace} no longer does"),
        Step::Mark => format!(
            "no running installation of proconsul watches the namespace {namespace}, so nothing here is \
             registered, removed or restarted; add it to the chart's namespaces, or to --namespaces"
        ),
    })
}

/// The object's conditions after the step.
pub fn conditions(step: Step, object: &Outline, now: Time) -> Vec<Condition> {
    let Problem { reason, message } = problem(step, object);
    let (kind, status, kept) = match step {
        Step::Ask => (DEGRADED, "True", &*object.conditions),
        Step::Mark => ("Ready", "False", &[][..]),
    };
    let unchanged = object.conditions.iter().find(|it| it.type_ == kind && it.status == status);
    let condition = Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.to_string(),
        message,
        observed_generation: Some(object.meta.generation),
        last_transition_time: unchanged.map_or(now, |it| it.last_transition_time.clone()),
    };
    kept.iter().filter(|it| it.type_ != kind).cloned().chain([condition]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::resource::Meta, testing::fixtures::at};

    fn served() -> Outline {
        let mut object = after(Step::Mark, &fresh());
        (object.conditions[0].status, object.conditions[0].reason) =
            ("True".into(), "Registered".into());
        object
    }

    fn fresh() -> Outline {
        Outline { meta: Meta { generation: 1, ..Meta::default() }, ..Outline::default() }
    }

    fn after(step: Step, object: &Outline) -> Outline {
        let conditions = conditions(step, object, at(0.0).into());
        Outline { observed_generation: object.meta.generation, conditions, ..object.clone() }
    }

    #[test]
    fn an_object_that_another_installation_serves_is_left_alone() {
        assert_eq!(next_step(&served(), false), None);
    }

    #[test]
    fn a_spec_that_nobody_answers_is_marked_once_by_whichever_installation_comes_first() {
        let mut edited = served();
        edited.meta.generation += 1;
        for object in [fresh(), edited] {
            assert_eq!(next_step(&object, false), Some((Step::Mark, PATIENCE)));
            let marked = after(Step::Mark, &object);
            assert!(is_marked(&marked));
            assert_eq!([true, false].map(|was_ours| next_step(&marked, was_ours)), [None, None]);
        }
    }

    #[test]
    fn a_namespace_that_was_given_up_stays_ready_until_nobody_has_taken_it_over() {
        assert_eq!(next_step(&served(), true), Some((Step::Ask, Duration::ZERO)));
        let asked = after(Step::Ask, &served());
        assert_eq!(asked.conditions[0], served().conditions[0]);
        assert_eq!(next_step(&asked, false), Some((Step::Mark, PATIENCE)));
    }
}
