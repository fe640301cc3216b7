//! Restarts one container of a pod.
//!
//! Kubernetes has no call for that. But the kubelet restarts a container whose `image` text changes, so
//! the text is changed to another name of the image that is running.

mod change;
mod image;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api,
    api::{Patch, PatchParams},
};

use self::change::{Change, FIELD_MANAGER};
use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
};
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
        self.rename_image(pod, uid, what, dry_run).await.map_err(|why| {
            let container = &what.container;
            Reason::RestartRefused
                .because(format!("container {container} cannot be restarted in place: {why}"))
        })
    }

    async fn rename_image(
        &self,
        key: &Key,
        uid: &str,
        what: &InPlace,
        dry_run: bool,
    ) -> Result<(), String> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &key.namespace);
        let read = || async {
            let pod = with_deadline(pods.get_opt(&key.name)).await.map_err(|it| it.to_string())?;
            Ok::<_, String>(pod.filter(|pod| change::is_awaited(pod, uid, what)))
        };
        let Some(pod) = read().await? else { return Ok(()) };
        let change = Change::plan(&pod, &what.container)?;
        if change.is_of_sidecar() {
            change::check_restarts_sidecars(&self.kubelet_version(&pod).await?)?;
        }

        let operations = serde_json::from_value(change.operations(uid));
        let patch = Patch::<()>::Json(operations.map_err(|it| it.to_string())?);
        let field_manager = Some(FIELD_MANAGER.into());
        let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        match with_deadline(pods.patch(&key.name, &params, &patch)).await {
            Ok(patched) => change.check_applied(&patched),
            // The reply to a failed test does not say which test it was.
            Err(_) if read().await.is_ok_and(|pod| pod.is_none()) => Ok(()),
            Err(CallError::Refused { code: 403, message }) => Err(format!(
                "the chart's rbac.inPlace must cover the namespace {}, and admission must allow \
                 the new image. The API server said: {message}",
                key.namespace
            )),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn kubelet_version(&self, pod: &Pod) -> Result<String, String> {
        let name = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
        let nodes = Api::<Node>::all(self.client.clone());
        let node = with_deadline(nodes.get(name)).await.map_err(|it| it.to_string())?;
        Ok(node.status.and_then(|it| it.node_info).map(|it| it.kubelet_version).unwrap_or_default())
    }
}
