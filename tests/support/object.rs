//! One Kubernetes object, and ways to read JSON.

use http::Method;
use serde_json::{Value, json};

use super::{api, eventually};

/// A string, or nothing for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, or none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `base` after a JSON merge patch.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), patch.as_object()) else {
        return patch.clone();
    };
    for (key, change) in changes {
        let old = fields.remove(key).unwrap_or_default();
        if !change.is_null() {
            fields.insert(key.clone(), merged(old, change));
        }
    }
    base
}

/// Whether `actual` has all that `expected` has. A count of zero or an empty list may be left out.
pub(super) fn includes(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(key, value)| includes(&actual[key], value)),
        _ => actual == expected || (actual.is_null() && (*expected == 0 || *expected == json!([]))),
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub path: String,
}

impl Object {
    pub fn at(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { path: format!("{}/{name}", api::collection(kind, namespace)) }
    }

    #[track_caller]
    pub fn create(namespace: Option<&str>, manifest: &Value) -> Self {
        api::post(None, namespace, manifest, "").unwrap();
        Self::at(text(&manifest["kind"]), namespace, text(&manifest["metadata"]["name"]))
    }

    /// The object, or null if there is none.
    #[track_caller]
    pub fn get(&self) -> Value {
        match api::get(&self.path) {
            Err(refusal) if refusal.code == 404 => Value::Null,
            reply => reply.unwrap(),
        }
    }

    pub fn status(&self) -> Value {
        self.get()["status"].take()
    }

    #[track_caller]
    pub fn patch(&self, patch: &Value) {
        api::send(Method::PATCH, &self.path, patch).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, spec: &Value) {
        self.patch(&json!({"spec": spec}));
    }

    #[track_caller]
    pub fn patch_status(&self, status: &Value) {
        api::send(Method::PATCH, &format!("{}/status", self.path), &json!({"status": status}))
            .unwrap();
    }

    #[track_caller]
    pub fn delete(&self) {
        api::send(Method::DELETE, &self.path, &Value::Null).unwrap();
    }

    /// Deletes with no grace period, which is the only way for a pod that no kubelet runs.
    #[track_caller]
    pub fn delete_now(&self) {
        api::send(Method::DELETE, &self.path, &json!({"gracePeriodSeconds": 0})).unwrap();
    }

    #[track_caller]
    pub fn await_gone(&self) {
        self.await_object("to be gone", |object| object.is_null().then_some(()));
    }

    /// Waits until `find` finds something in the object.
    #[track_caller]
    pub fn await_object<T>(&self, what: &str, find: impl Fn(&Value) -> Option<T>) -> T {
        eventually(&format!("{} {what}", self.path), || {
            let object = self.get();
            find(&object).ok_or_else(|| {
                format!("{:#}", merged(object, &json!({"metadata": {"managedFields": null}})))
            })
        })
    }

    /// The same for a status, which counts only once it describes the present spec.
    #[track_caller]
    fn await_current<T>(&self, what: &str, find: impl Fn(&Value) -> Option<T>) -> T {
        self.await_object(what, |object| {
            let status = &object["status"];
            find(status)
                .filter(|_| status["observedGeneration"] == object["metadata"]["generation"])
        })
    }

    /// Waits for a status that includes these fields, and returns all of it.
    #[track_caller]
    pub fn await_status(&self, fields: &Value) -> Value {
        self.await_current(&format!("to report {fields}"), |status| {
            includes(status, fields).then(|| status.clone())
        })
    }

    #[track_caller]
    fn await_entry(&self, list: &str, fields: &Value) -> Value {
        self.await_current(&format!("to list {fields} in {list}"), |status| {
            items(&status[list]).iter().find(|entry| includes(entry, fields)).cloned()
        })
    }

    #[track_caller]
    pub fn await_ready(&self, reason: &str) {
        self.await_entry(
            "conditions",
            &json!({"type": "Ready", "status": "True", "reason": reason}),
        );
    }

    /// Returns the condition's message.
    #[track_caller]
    pub fn await_not_ready(&self, reason: &str) -> String {
        let condition = self.await_entry(
            "conditions",
            &json!({"type": "Ready", "status": "False", "reason": reason}),
        );
        text(&condition["message"]).into()
    }

    #[track_caller]
    pub fn await_throttled(&self, reason: &str) {
        self.await_entry(
            "conditions",
            &json!({"type": "Throttled", "status": "True", "reason": reason}),
        );
    }

    /// Waits until `ProbeBlocked` holds a pod back, with a message that contains `words`.
    #[track_caller]
    pub fn await_blocked(&self, words: &str) {
        self.await_current(&format!("to report ProbeBlocked with {words:?}"), |status| {
            let wanted =
                |it: &Value| it["reason"] == "ProbeBlocked" && text(&it["message"]).contains(words);
            items(&status["conditions"]).iter().any(wanted).then_some(())
        });
    }

    #[track_caller]
    pub fn await_not_throttled(&self) {
        self.await_entry(
            "conditions",
            &json!({"type": "Throttled", "status": "False", "reason": "NotThrottled"}),
        );
    }

    /// Waits for a problem with this reason whose message contains `words`.
    #[track_caller]
    pub fn await_problem(&self, reason: &str, words: &str) -> Value {
        self.await_current(&format!("to report {reason} with {words:?}"), |status| {
            let wanted = |problem: &&Value| {
                problem["reason"] == reason && text(&problem["message"]).contains(words)
            };
            items(&status["problems"]).iter().find(wanted).cloned()
        })
    }

    /// Sets the pause annotation.
    pub fn pause_restarts(&self, value: &str) {
        self.patch(&json!({"metadata": {"annotations": {"proconsul.dev/pause-restarts": value}}}));
    }
}

/// An object outside any namespace, which is deleted when the test ends.
pub struct Temporary(pub Object);

impl Temporary {
    #[track_caller]
    pub fn create(manifest: &Value) -> Self {
        Self(Object::create(None, manifest))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        api::send(Method::DELETE, &self.0.path, &Value::Null).ok();
    }
}
