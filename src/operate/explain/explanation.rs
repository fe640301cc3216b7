//! All that `explain` has found. Its JSON form is the command's `-o json`.

use std::rc::Rc;

use serde::Serialize;

use super::{history::History, warnings::Warning};
use crate::{
    kubernetes::Survey,
    model::{
        account::{InstanceAccount, RestartAccount},
        key::Key,
    },
    operate::{advice::Advised, controller::Controller, recorded, selection::Distance},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) exists: bool,
    pub(super) summary: String,
    /// What stands between the pod and a healthy instance, or holds its restart back.
    pub(super) causes: Vec<Advised>,

    pub(super) controller: Rc<Controller>,
    /// Those that select the pod, or nearly do.
    pub(super) registrations: Vec<Selection>,
    pub(super) instances: Vec<InstanceAccount>,
    pub(super) gate: Option<Gate>,
    pub(super) restarts: Vec<RestartAccount>,
    #[serde(flatten)]
    pub(super) history: History,
    pub(super) warnings: Vec<Warning>,
    /// What could not be found out.
    pub(super) notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Selection {
    pub name: String,
    pub selects: bool,
    pub distance: Option<Distance>,
    /// Why it does not select the pod.
    pub mismatch: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub open: bool,
    pub waits: Vec<String>,
}

impl Explanation {
    /// With what holds whether the pod exists or not.
    pub(super) fn begin(
        key: &Key,
        survey: &Survey,
        controller: Rc<Controller>,
        mut history: History,
    ) -> Self {
        let mut instances = recorded::instances(&survey.cache, &controller, &key.namespace);
        let own = instances.iter().filter(|it| it.pod.as_deref() == Some(&key.name));
        let registrations: Vec<_> = own.filter_map(|it| it.registration.clone()).collect();
        // A load balancer's instance stands for all the pods of its registration.
        instances.retain(|it| match &it.pod {
            Some(pod) => *pod == key.name,
            None => it.registration.as_ref().is_some_and(|name| registrations.contains(name)),
        });
        let gaps = survey.no_registrations.iter().chain(&survey.gaps).cloned();
        Self {
            namespace: key.namespace.to_string(),
            pod: key.name.to_string(),
            exists: false,
            summary: String::new(),
            causes: controller.trouble().into_iter().collect(),
            notes: controller.caveat().into_iter().chain(gaps).chain(history.gap.take()).collect(),
            controller,
            registrations: Vec::new(),
            instances,
            gate: None,
            restarts: Vec::new(),
            history,
            warnings: Vec::new(),
        }
    }

    /// Adds a cause, unless it has been given already.
    pub(super) fn blame(&mut self, cause: impl Into<Advised>) {
        let mut cause = cause.into();
        cause.fix.take_if(|fix| self.causes.iter().any(|other| other.fix.as_ref() == Some(fix)));
        if self.causes.iter().all(|other| other.cause != cause.cause) {
            self.causes.push(cause);
        }
    }

    pub(super) fn blame_instances(&mut self) {
        let is_unattended = self.controller.trouble().is_some();
        let problems = self.instances.iter().flat_map(|it| it.problems.clone());
        // The controller's own trouble says the same, and says which it is.
        let problems = problems.filter(|it| !is_unattended || it.reason != "NotObserved");
        for problem in problems.collect::<Vec<_>>() {
            self.blame(problem);
        }
    }
}
