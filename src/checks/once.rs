//! Runs a check a single time, for `proconsul test`.

use super::{
    forwarded::Forwarded,
    script::{Script, Streams},
};
use crate::{
    model::{
        check_task::{CheckTask, Outcome},
        instance::Probe,
    },
    telemetry::Metrics,
};

/// A script runs as the controller would run it. A probe goes to the pod through port-forward.
pub async fn run_once(client: &kube::Client, task: &CheckTask) -> Outcome {
    let check = &task.check;
    if let Probe::Script { command, mode, .. } = &check.probe {
        let streams = Streams::new(0, 4, &Metrics::default());
        return Script::new(client, &streams, task, command, *mode).run().await;
    }
    let probe = check.own_probe.as_deref().unwrap_or(&check.probe);
    Forwarded::to(client.clone(), &task.pod).probe(probe, check.timeout).await
}
