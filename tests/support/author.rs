//! A user who may write our resources, and has no other right until a test grants one.

use serde_json::{Value, json};

use super::{Namespace, api, eventually};

pub struct Author<'a> {
    ns: &'a Namespace,
}

impl Namespace {
    pub fn author(&self) -> Author<'_> {
        for resource in ["serviceregistrations", "checkrestarts"] {
            self.grant(Author::NAME, "*", "proconsul.dev", resource);
        }
        Author { ns: self }
    }

    /// Lets a user do one thing in this namespace.
    #[track_caller]
    pub fn grant(&self, user: &str, verb: &str, group: &str, resource: &str) {
        let name = format!("grant-{:08x}", fastrand::u32(..));
        let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]);
        self.create(&json!({"kind": "Role", "metadata": {"name": name}, "rules": rules}));
        self.create(&json!({
            "kind": "RoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": user}],
        }));
    }
}

impl Author<'_> {
    const NAME: &'static str = "author";

    /// Grants a right on `pods`, or on one of its subresources.
    pub fn grant(&self, verb: &str, resource: &str) {
        self.ns.grant(Self::NAME, verb, "", resource);
    }

    /// A dry run.
    pub fn create(&self, manifest: &Value) -> api::Reply {
        self.ns.dry_run(Some(Self::NAME), manifest)
    }

    /// A dry run of a merge patch.
    pub fn patch(&self, kind: &str, name: &str, change: &Value) -> api::Reply {
        let path = format!("{}?dryRun=All", self.ns.object(kind, name).path);
        api::send_as(Some(Self::NAME), http::Method::PATCH, &path, change)
    }
}

/// Waits, because a new right or policy takes a moment to reach the API server's caches.
#[track_caller]
pub fn await_admitted(request: impl Fn() -> api::Reply) {
    eventually("the request to be admitted", || request().map_err(|it| it.message));
}

/// Waits for an admission policy's refusal that contains `words`.
#[track_caller]
pub fn await_denied(words: &str, request: impl Fn() -> api::Reply) {
    let is_wanted =
        |message: &str| message.contains("ValidatingAdmissionPolicy") && message.contains(words);
    eventually(&format!("a refusal with {words:?}"), || match request() {
        Err(refusal) if is_wanted(&refusal.message) => Ok(()),
        other => Err(format!("{other:?}")),
    });
}
