//! Decides whether a live pod's container can safely be restarted, and by which patch.

use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use serde_json::{Value, json};

use super::image;
use crate::model::remedy::InPlace;

pub const FIELD_MANAGER: &str = "proconsul";
/// An older kubelet lets a native sidecar run on when its image changes.
const RESTARTS_SIDECARS_FROM: (u32, u32) = (1, 32);

/// A list of containers in a pod's spec, and the list of their statuses.
#[derive(Clone, Copy, Debug, PartialEq)]
struct List {
    spec: &'static str,
    status: &'static str,
}

const ORDINARY: List = List { spec: "containers", status: "containerStatuses" };
const INIT: List = List { spec: "initContainers", status: "initContainerStatuses" };

/// A new text for one container's image.
#[derive(Debug)]
pub struct Change<'a> {
    list: List,
    spec: (usize, &'a Container),
    status: (usize, &'a ContainerStatus),
    image: String,
}

/// Whether this is still the pod that the restart was decided for, and it has yet to be asked for.
pub fn is_awaited(pod: &Pod, uid: &str, what: &InPlace) -> bool {
    pod.metadata.uid.as_deref() == Some(uid)
        && pod.metadata.deletion_timestamp.is_none()
        && image_of(pod, &what.container) == Some(&what.image)
        && restart_count(pod, &what.container).is_none_or(|count| count <= what.restart_count)
}

impl<'a> Change<'a> {
    pub fn plan(pod: &'a Pod, name: &str) -> Result<Self, String> {
        let (list, index, container) = find(pod, name).ok_or("the pod has no such container")?;
        let of_pod = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        let policy = container.restart_policy.as_deref().or(of_pod.filter(|_| list == ORDINARY));
        if policy != Some("Always") {
            return Err("its restartPolicy is not Always, so it might stay down. Change that, or \
                        set inPlace.attempts to 0"
                .into());
        }
        let not_running = "it is not running. Wait for the kubelet to start it";
        let status = find_status(pod, list, name).ok_or(not_running)?;
        let run = status.1.state.as_ref().and_then(|it| it.running.as_ref()).ok_or(not_running)?;

        let present = container.image.as_deref().unwrap_or_default();
        // A status may give any of an image's names, so a difference there proves nothing alone.
        if !image::is_same_name(present, &status.1.image)
            && run.started_at.as_ref().is_some_and(|at| is_image_newer(pod, list, name, at))
        {
            return Err(format!(
                "its image has been changed to {present}, and a restart would undo that. Wait for \
                 the kubelet to start the new image"
            ));
        }
        let always_pulls = container.image_pull_policy.as_deref() == Some("Always");
        let image = image::another_name(present, &status.1.image_id, always_pulls)?;
        Ok(Self { list, spec: (index, container), status, image })
    }

    pub fn is_of_sidecar(&self) -> bool {
        self.list == INIT
    }

    /// A JSON patch, which applies only while all that it rests on still holds.
    pub fn operations(&self, uid: &str) -> Value {
        let image = format!("/spec/{}/{}/image", self.list.spec, self.spec.0);
        let image_id = format!("/status/{}/{}/imageID", self.list.status, self.status.0);
        json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": image, "value": self.spec.1.image},
            {"op": "test", "path": image_id, "value": self.status.1.image_id},
            {"op": "replace", "path": image, "value": self.image},
        ])
    }

    /// A webhook may rewrite images. The dry run shows that before any harm is done.
    pub fn check_applied(&self, patched: &Pod) -> Result<(), String> {
        let stored = image_of(patched, &self.spec.1.name).unwrap_or_default();
        if stored == self.image {
            return Ok(());
        }
        Err(format!(
            "a mutating webhook turns the image {} into {stored}. Exempt the controller's updates \
             from it, or set inPlace.attempts to 0",
            self.image
        ))
    }
}

/// Takes a kubelet's version, such as `v1.31.4-eks-1`.
pub fn check_restarts_sidecars(version: &str) -> Result<(), String> {
    let mut numbers = version.trim_start_matches('v').split('.').map(|it| it.parse::<u32>().ok());
    let found = numbers.next().flatten().zip(numbers.next().flatten());
    if found.is_none_or(|found| found >= RESTARTS_SIDECARS_FROM) {
        return Ok(());
    }
    let (major, minor) = RESTARTS_SIDECARS_FROM;
    Err(format!(
        "it is a native sidecar, which the kubelet {version} does not restart. Upgrade the node to \
         {major}.{minor} or later, or watch this check with a CheckRestart that has no inPlace"
    ))
}

fn find<'a>(pod: &'a Pod, name: &str) -> Option<(List, usize, &'a Container)> {
    let spec = pod.spec.as_ref()?;
    let lists =
        [(ORDINARY, &*spec.containers), (INIT, spec.init_containers.as_deref().unwrap_or(&[]))];
    lists.into_iter().find_map(|(list, containers)| {
        let (index, container) = containers.iter().enumerate().find(|(_, it)| it.name == name)?;
        Some((list, index, container))
    })
}

fn find_status<'a>(pod: &'a Pod, list: List, name: &str) -> Option<(usize, &'a ContainerStatus)> {
    let status = pod.status.as_ref()?;
    let statuses =
        if list == INIT { &status.init_container_statuses } else { &status.container_statuses };
    statuses.iter().flatten().enumerate().find(|(_, it)| it.name == name)
}

fn restart_count(pod: &Pod, name: &str) -> Option<i32> {
    Some(find_status(pod, find(pod, name)?.0, name)?.1.restart_count)
}

fn image_of<'a>(pod: &'a Pod, name: &str) -> Option<&'a str> {
    find(pod, name)?.2.image.as_deref()
}

/// Whether somebody else set the container's image, and has written to the pod since this time.
fn is_image_newer(pod: &Pod, list: List, name: &str, than: &Time) -> bool {
    let field = format!(r#"/f:spec/f:{}/k:{{"name":"{name}"}}/f:image"#, list.spec);
    pod.metadata.managed_fields.iter().flatten().any(|entry| {
        entry.manager.as_deref() != Some(FIELD_MANAGER)
            && entry.time.as_ref().is_some_and(|time| time.0 > than.0)
            && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer(&field).is_some())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    /// A pod with the containers `web` and `log` and the sidecar `proxy`, after some edits.
    fn pod(edits: &[(&str, Value)]) -> Pod {
        let spec = |name| json!({"name": name, "image": format!("{name}:1")});
        let status = |name| {
            json!({
                "name": name, "image": format!("docker.io/library/{name}:1"),
                "imageID": format!("docker.io/library/{name}@{DIGEST}"),
                "state": {"running": {"startedAt": "2026-01-01T00:00:10Z"}},
            })
        };
        let mut pod = json!({
            "metadata": {"uid": "u", "deletionTimestamp": null, "managedFields": []},
            "spec": {
                "restartPolicy": "Always",
                "containers": [spec("web"), spec("log")],
                "initContainers": [{"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}],
            },
            "status": {
                "containerStatuses": [status("log"), status("web")],
                "initContainerStatuses": [status("proxy")],
            },
        });
        for (path, value) in edits {
            *pod.pointer_mut(path).unwrap() = value.clone();
        }
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn the_patch_tests_what_it_rests_on_and_changes_one_image() {
        let pod = pod(&[]);
        let image_id = format!("docker.io/library/web@{DIGEST}");
        assert_eq!(
            Change::plan(&pod, "web").unwrap().operations("u"),
            json!([
                {"op": "test", "path": "/metadata/uid", "value": "u"},
                {"op": "test", "path": "/spec/containers/0/image", "value": "web:1"},
                {"op": "test", "path": "/status/containerStatuses/1/imageID", "value": image_id},
                {"op": "replace", "path": "/spec/containers/0/image", "value": format!("web:1@{DIGEST}")},
            ])
        );
        let sidecar = Change::plan(&pod, "proxy").unwrap().operations("u");
        assert_eq!(sidecar[3]["path"], "/spec/initContainers/0/image");
    }

    #[test]
    fn nothing_is_left_to_do_for_a_pod_that_is_replaced_terminating_or_patched() {
        let what = InPlace { container: "web".into(), image: "web:1".into(), restart_count: 0 };
        assert!(is_awaited(&pod(&[]), "u", &what));
        assert!(!is_awaited(&pod(&[]), "u", &InPlace { restart_count: -1, ..what.clone() }));
        for edit in [
            ("/metadata/uid", json!("successor")),
            ("/metadata/deletionTimestamp", json!("2026-01-01T00:01:00Z")),
            ("/spec/containers/0/image", json!(format!("web:1@{DIGEST}"))),
        ] {
            assert!(!is_awaited(&pod(std::slice::from_ref(&edit)), "u", &what), "{edit:?}");
        }
    }

    #[test]
    fn a_container_that_is_down_or_might_stay_down_is_refused() {
        for (name, edit, words) in [
            ("web", ("/spec/restartPolicy", json!("OnFailure")), "restartPolicy"),
            ("proxy", ("/spec/initContainers/0/restartPolicy", Value::Null), "restartPolicy"),
            ("web", ("/status/containerStatuses/1/state", json!({"waiting": {}})), "not running"),
        ] {
            assert!(Change::plan(&pod(&[edit]), name).unwrap_err().contains(words), "{words}");
        }
        assert!(Change::plan(&pod(&[("/spec/restartPolicy", json!("Never"))]), "proxy").is_ok());
    }

    #[test]
    fn an_image_that_the_kubelet_has_yet_to_start_is_not_taken_back() {
        let is_refused = |image, manager, second| {
            let fields =
                json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: {"f:image": {}}}}});
            let time = format!("2026-01-01T00:00:{second}Z");
            let managers = json!([{"manager": manager, "time": time, "fieldsV1": fields}]);
            let edits =
                [("/spec/containers/0/image", json!(image)), ("/metadata/managedFields", managers)];
            Change::plan(&pod(&edits), "web").is_err_and(|why| why.contains("would undo"))
        };
        assert!(is_refused("web:2", "kubectl-set", "20"));
        assert!(!is_refused("web:2", "kubectl-set", "05"), "two tags of one image");
        assert!(!is_refused("web:1", "kubectl-set", "20"), "a write to another field");
        assert!(!is_refused("web:2", FIELD_MANAGER, "20"));
    }

    #[test]
    fn an_image_that_a_webhook_rewrites_is_refused() {
        let (before, with) = (pod(&[]), |image| pod(&[("/spec/containers/0/image", image)]));
        let change = Change::plan(&before, "web").unwrap();
        assert_eq!(change.check_applied(&with(json!(format!("web:1@{DIGEST}")))), Ok(()));
        assert!(
            change.check_applied(&with(json!("mirror/web:1"))).unwrap_err().contains("webhook")
        );
    }

    #[test]
    fn a_sidecar_is_refused_only_under_a_kubelet_that_is_known_to_be_too_old() {
        for (version, restarts) in
            [("v1.31.4-eks-1", false), ("v1.32.0", true), ("v2.0.0", true), ("", true)]
        {
            assert_eq!(check_restarts_sidecars(version).is_ok(), restarts, "{version}");
        }
    }
}
