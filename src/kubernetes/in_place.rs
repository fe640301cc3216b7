//! Restarts one container of a pod.

use super::client::KubeClient;
use crate::model::{
    key::Key,
    problem::{Problem, Reason},
    remedy::InPlace,
};

impl KubeClient {
    /// Succeeds without a change if the pod is gone, or its container's image is no longer `what.image`.
    pub(super) async fn restart_container(
        &self,
        pod: &Key,
        uid: &str,
        what: &InPlace,
        dry_run: bool,
    ) -> Result<(), Problem> {
        Err(Reason::RestartRefused.because(format!("TODO {pod} {uid} {what:?} {dry_run}")))
    }
}
