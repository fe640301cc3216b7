//! Starts and stops the runners of the checks that we run ourselves.

use std::{collections::HashMap, time::Duration};

use arcstr::ArcStr;

use crate::{
    engine::io::{Effect, Effects},
    model::{
        check_task::{CheckTask, RunnerId},
        instance::{Check, ServiceId},
        pod::Pod,
        time::spread,
    },
};

/// After a takeover, first runs are spread over their interval, but no longer than this.
const LONGEST_SPREAD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Runners {
    /// The instance and the check of each runner that has not been stopped.
    checks: HashMap<RunnerId, (ServiceId, ArcStr)>,
    started: u64,
}

impl Runners {
    pub fn check_of(&self, runner: RunnerId) -> Option<&(ServiceId, ArcStr)> {
        self.checks.get(&runner)
    }

    /// `inherited_ttl` is the TTL of a result that an earlier leader left, if there is one.
    pub fn start(
        &mut self,
        id: &ServiceId,
        pod: &Pod,
        check: &Check,
        inherited_ttl: Option<Duration>,
        effects: &mut Effects,
    ) -> RunnerId {
        // The last leader's result may be a whole interval old, and must not expire meanwhile.
        let slack = inherited_ttl.unwrap_or_default().saturating_sub(check.period()) / 2;
        let span = check.interval.min(LONGEST_SPREAD).min(slack);
        let delay =
            if inherited_ttl.is_some() { spread(span, self.started) } else { Duration::ZERO };
        let task = CheckTask {
            pod: pod.key.clone(),
            pod_uid: pod.uid.clone(),
            node: pod.node.clone(),
            check: check.clone(),
            delay,
        };
        self.started += 1;
        let runner = RunnerId(self.started);
        self.checks.insert(runner, (id.clone(), check.name.clone()));
        effects.push(Effect::StartRunner(runner, task.into()));
        runner
    }

    pub fn stop(&mut self, runner: RunnerId, effects: &mut Effects) {
        self.checks.remove(&runner);
        effects.push(Effect::StopRunner(runner));
    }
}
