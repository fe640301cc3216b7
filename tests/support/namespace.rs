//! A test's own namespace.

use http::Method;
use serde_json::{Value, json};

use super::{Object, Pod, Temporary, api, await_that, items, text};

pub struct Namespace {
    pub name: String,
    object: Temporary,
}

impl Namespace {
    /// A test's first call waits until the machine has room for the test.
    pub fn new(prefix: &str) -> Self {
        super::pacing::await_place();
        let name = format!("{prefix}-{:06x}", fastrand::u32(..1 << 24));
        let object = Temporary::create(&json!({"kind": "Namespace", "metadata": {"name": name}}));
        let namespace = Self { name, object };
        // Pods are refused until this account exists.
        namespace
            .object("ServiceAccount", "default")
            .await_object("to exist", |it| it.is_object().then_some(()));
        namespace
    }

    pub fn object(&self, kind: &str, name: &str) -> Object {
        Object::at(kind, Some(&self.name), name)
    }

    #[track_caller]
    pub fn create(&self, manifest: &Value) -> Object {
        Object::create(Some(&self.name), manifest)
    }

    /// Asks whether the API server would take a manifest from `user`, or else from an administrator.
    pub fn dry_run(&self, user: Option<&str>, manifest: &Value) -> api::Reply {
        api::post(user, Some(&self.name), manifest, "&dryRun=All")
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.try_list(kind).unwrap()
    }

    fn try_list(&self, kind: &str) -> Result<Vec<Value>, api::Refusal> {
        api::get(&api::collection(kind, Some(&self.name)))
            .map(|list| items(&list["items"]).to_vec())
    }

    /// Creates a pod that nothing owns, and waits until it runs.
    #[track_caller]
    pub fn run(&self, name: &str, template: &Value) -> Pod {
        let pod = self
            .create(&super::merged(json!({"kind": "Pod", "metadata": {"name": name}}), template));
        pod.await_object("to run", Pod::running)
    }

    /// The Warning Events with this reason about one object. A repeat is listed each time that it happened.
    pub fn warnings(&self, reason: &str, kind: &str, name: &str) -> Vec<String> {
        let mut notes = Vec::new();
        for event in self.list("Event") {
            let about = &event["regarding"];
            if event["type"] == "Warning"
                && event["reason"] == reason
                && about["kind"] == kind
                && about["name"] == name
            {
                notes.extend(
                    (0..event["series"]["count"].as_u64().unwrap_or(1))
                        .map(|_| text(&event["note"]).into()),
                );
            }
        }
        notes
    }

    #[track_caller]
    pub fn await_warnings(
        &self,
        reason: &str,
        kind: &str,
        name: &str,
        count: usize,
    ) -> Vec<String> {
        let what = format!("{count} {reason} Events on {kind} {name}");
        await_that(&what, || self.warnings(reason, kind, name), |notes| notes.len() == count)
    }

    /// Deletes the namespace as a user would, with no help for its finalizers, and waits until it is gone.
    #[track_caller]
    pub fn delete(&self) {
        self.object.0.delete();
        self.object.0.await_gone();
    }

    fn describe(&self) {
        eprintln!("--- namespace {}", self.name);
        for kind in ["ServiceRegistration", "CheckRestart"] {
            for object in self.try_list(kind).unwrap_or_default() {
                eprintln!("{kind} {}: {}", object["metadata"]["name"], object["status"]);
            }
        }
        for event in self
            .try_list("Event")
            .unwrap_or_default()
            .iter()
            .filter(|event| event["type"] == "Warning")
        {
            eprintln!("{} on {}: {}", event["reason"], event["regarding"]["name"], event["note"]);
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe();
        }
        // The controller may have stopped already, and then its finalizers would hold the namespace for good.
        for registration in self.try_list("ServiceRegistration").unwrap_or_default() {
            let path =
                self.object("ServiceRegistration", text(&registration["metadata"]["name"])).path;
            api::send(Method::DELETE, &path, &Value::Null).ok();
            api::send(Method::PATCH, &path, &json!({"metadata": {"finalizers": null}})).ok();
        }
    }
}
