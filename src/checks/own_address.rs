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

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use futures::future::join_all;
    use serde_json::json;
    use tokio::io::AsyncWriteExt;

    use super::{
        Opinion::{Fails, Passes, Refuses},
        *,
    };
    use crate::{
        checks::probe::integration::{
            get,
            servers::{closed_port, listen, read_head, resetting, silent},
        },
        testing::fixtures::{instance, pod},
    };

    /// A server that answers with 500 this many times, and from then on with 200.
    async fn failing(times: usize) -> std::net::SocketAddr {
        let served = Arc::new(AtomicUsize::new(0));
        listen(move |mut socket| {
            let code = if served.fetch_add(1, Ordering::Relaxed) < times { 500 } else { 200 };
            async move {
                read_head(&mut socket).await;
                let reply = format!("HTTP/1.1 {code} X\r\nContent-Length: 0\r\n\r\n");
                socket.write_all(reply.as_bytes()).await
            }
        })
        .await
    }

    #[tokio::test]
    async fn a_pod_fails_only_if_three_probes_and_any_second_opinion_say_so() {
        let (pod, prober, (closed, _held)) = (pod("web-1"), Prober::new(64), closed_port());
        let checks = json!({"checks": [{"name": "up", "http": {}, "timeout": "2s"}]});
        let check = instance(&pod, checks).unwrap().checks.remove(0);
        let (pod, pod_uid) = (pod.key, pod.uid);
        let task = OpinionTask { pod, pod_uid, host_network: false, check, may_forward: true };
        // The pod's address, what it does on its localhost if it may be asked there, and the outcome.
        let cases = [
            (failing(2).await, Some(Fails), Some(Passes)),
            (failing(3).await, Some(Passes), Some(Fails)),
            (closed, Some(Passes), Some(Passes)),
            (closed, Some(Refuses), Some(Refuses)),
            (closed, None, Some(Fails)),
            (resetting().await, Some(Refuses), None),
            (silent().await, Some(Refuses), Some(Fails)),
        ];
        let outcomes = join_all(cases.map(async |(address, on_localhost, _)| {
            let task = OpinionTask { may_forward: on_localhost.is_some(), ..task.clone() };
            let probe = get(address, "/");
            let forward = async |task: OpinionTask| {
                assert_eq!(task.check.probe, probe);
                Ok(on_localhost.unwrap())
            };
            ask(&prober, &task, &probe, forward).await.ok()
        }));
        assert_eq!(outcomes.await, cases.map(|(.., outcome)| outcome));
    }
}
