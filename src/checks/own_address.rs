//! Asks a pod at its own address, after its check has failed at the advertised one.

use std::time::Duration;

use tokio::time::sleep;

use super::probe::Prober;
use crate::model::{
    health::Status,
    instance::{Check, Probe},
    opinion::{NoAnswer, Opinion, OpinionTask},
    problem::{Problem, Reason},
    text::excerpt,
};

/// The advertised address may have been failing for long, so one blip at the pod must not restart it.
const PROBES: usize = 3;
const PAUSE: Duration = Duration::from_secs(1);

/// Gives `Fails` only if the pod fails there by the same rules as for any other check, and `Refuses` only
/// if it refuses both there and on its localhost. `forward` takes a second opinion through port-forward.
pub async fn ask<F>(
    prober: &Prober,
    task: &OpinionTask,
    probe: &Probe,
    forward: impl FnOnce(OpinionTask) -> F,
) -> Result<Opinion, Problem>
where
    F: Future<Output = Result<Opinion, Problem>>,
{
    let mut output = String::new();
    for number in 0..PROBES {
        if number > 0 {
            sleep(PAUSE).await;
        }
        let result = prober.run(&task.pod.namespace, probe, task.check.timeout).await?;
        if result.status != Status::Critical {
            return Ok(Opinion::Passes);
        }
        output = excerpt(&result.output);
    }
    let check = Check { probe: probe.clone(), own_probe: None, ..task.check.clone() };
    let Some(first) = NoAnswer::of(&check, &output).filter(|_| task.may_forward) else {
        return Ok(Opinion::Fails);
    };
    match (first, forward(OpinionTask { check, ..task.clone() }).await) {
        (_, Ok(Opinion::Passes)) => Ok(Opinion::Passes),
        (NoAnswer::Connected, _) => Ok(Opinion::Fails),
        (NoAnswer::Unreached | NoAnswer::HungUp, Ok(Opinion::Refuses)) => {
            Err(Reason::ProbeFailed.because("nothing listens on the pod's localhost"))
        }
        (_, opinion) => opinion,
    }
}
