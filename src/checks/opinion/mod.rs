//! Takes a second opinion on a probe, through `pods/portforward`.
//!
//! ```text
//! Asker ─▶ question (what is sent) ─▶ visit (who is to blame) ─▶ tunnel ─▶ forward
//! ```
//!
//! Only what the pod did is an opinion. No byte of its reply leaves this module.

mod forward;
mod question;
#[cfg(test)]
mod runtime;
#[cfg(test)]
mod tests;
mod tunnel;
mod visit;

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::{sync::Semaphore, time::timeout};

pub use self::{
    forward::{PortForward, Way},
    tunnel::{End, Tunnel},
    visit::{Failure, Visit},
};
use crate::model::{
    opinion::{Opinion, OpinionTask},
    problem::{Problem, Reason},
};

/// What a call may take beyond the check's timeout, to get a socket and to open and test its streams.
const OVERHEAD: Duration = Duration::from_secs(15);
/// A call has one stream open at a time, and meanwhile reads its pod.
const SOCKETS_FOR_A_CALL: usize = 2;

pub struct Asker {
    calls: Semaphore,
}

impl Asker {
    pub fn new(sockets: usize) -> Self {
        Self { calls: Semaphore::new(sockets / SOCKETS_FOR_A_CALL) }
    }

    pub async fn ask(&self, way: &impl Way, task: &OpinionTask) -> Result<Opinion, Problem> {
        let call = async {
            let _permit = self.calls.acquire().await;
            // A pod chooses the bytes that the libraries here parse.
            let heard = AssertUnwindSafe(Box::pin(hear(way, task))).catch_unwind().await;
            heard.unwrap_or_else(|_| {
                Err("the controller failed on the pod's reply, which is a bug".into())
            })
        };
        let opinion = timeout(task.check.timeout + OVERHEAD, call).await.unwrap_or_else(|_| {
            Err("port-forward got no answer in time from the API server or the kubelet".into())
        });
        opinion.map_err(|why| Reason::ProbeFailed.because(why))
    }
}

async fn hear(way: &impl Way, task: &OpinionTask) -> Result<Opinion, String> {
    let opinion = match question::put(way, task).await {
        Ok(opinion) => opinion,
        Err(Failure::NoAnswer | Failure::Ended(End::HungUp | End::Ignored)) => Opinion::Fails,
        Err(Failure::Ended(End::Refused)) => Opinion::Refuses,
        Err(Failure::Ended(End::Lost(why))) => return Err(why),
    };
    // A pod that was replaced in the meantime also falls silent.
    if opinion == Opinion::Fails {
        way.confirm().await?;
    }
    Ok(opinion)
}
