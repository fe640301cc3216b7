//! The registrations and policies of a history. Two registrations share the pods of one namespace.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    api::CheckRestartSpec,
    model::{
        key::Key,
        resource::{Policy, Registration},
        time::Timestamp,
    },
    testing::fixtures::{policy, registration},
};

/// Each namespace, and how many pods it has.
pub const NAMESPACES: [(&str, usize); 2] = [("shop", 3), ("ops", 2)];
pub const INTERVAL: Duration = Duration::from_secs(2);
/// The interval and the timeout together.
pub const PERIOD: Duration = Duration::from_secs(3);
pub const TTL: Duration = Duration::from_secs(8);

pub struct App {
    pub key: Key,
    /// The first is always there, and the rest come and go.
    checks: &'static [&'static str],
    /// Its last spec that can be built, since a broken one moves nothing.
    pub fields: Value,
    pub edited: Timestamp,
    /// Since when its stored spec has been one that cannot be built.
    pub broken_since: Option<Timestamp>,
}

impl App {
    pub fn all() -> [Self; 3] {
        [("shop", "web", &["a", "b"][..]), ("shop", "extra", &["c"]), ("ops", "web", &["a", "b"])]
            .map(|(namespace, name, checks)| Self {
                key: Key::new(namespace, name),
                checks,
                fields: Value::Null,
                edited: Timestamp::default(),
                broken_since: None,
            })
    }

    /// Gives each check a random kind, and may add a sidecar or move the service elsewhere.
    pub fn shuffle(&mut self, rng: &mut Rng) {
        let mut checks = Vec::new();
        for (index, name) in self.checks.iter().enumerate() {
            let kind = rng.choice(["script", "script", "http", "tcp"]).unwrap();
            let mut check =
                json!({"name": name, "interval": "2s", "timeout": "1s", kind: {"command": [name]}});
            if kind == "script" {
                check["ttl"] = "8s".into();
                check["successBeforePassing"] = rng.choice([0, 0, 2]).into();
            }
            checks.extend((index == 0 || rng.bool()).then_some(check));
        }
        self.fields = json!({"checks": checks, "tags": [rng.u8(0..2).to_string()], "mirrorReadiness": rng.bool()});
        if rng.u8(0..4) == 0 {
            self.fields["connect"] = json!({"sidecarService": {"port": 21000}});
        }
        match rng.u8(0..8) {
            0 => self.fields["cluster"] = "other".into(),
            1 | 2 => self.fields["cluster"] = "catalog".into(),
            3 if self.fields["connect"].is_null() => self.fields["provider"] = "Kubernetes".into(),
            _ => {}
        }
    }

    /// As a user would create it, with no finalizer yet.
    pub fn registration(&self, fields: Value) -> Registration {
        let mut registration = Registration { finalizers: Vec::new(), ..registration(fields) };
        registration.meta.key = self.key.clone();
        registration.meta.uid = format!("{}@{}", self.key, self.edited);
        registration
    }

    /// The cluster in the address that its spec leads to.
    pub fn cluster(&self) -> &str {
        let default = if self.fields["provider"] == "Kubernetes" { "" } else { "default" };
        self.fields["cluster"].as_str().unwrap_or(default)
    }

    /// One for each check, so that policies compete for pods.
    pub fn policies(&self, rng: &mut Rng) -> Vec<Policy> {
        let one = |check: &&str| {
            let fields = json!({
                "serviceRegistration": self.key.name, "checks": [check], "limit": rng.u8(1..=3),
                "grace": rng.choice(["0s", "2s", "12s"]), "ignoreWarnings": rng.bool(),
                "maxConcurrent": rng.u8(1..=2), "maxUnhealthy": rng.choice([1, 9, 9]), "cooldown": "5s",
                "budget": {"attempts": 1, "interval": "50s"}, "shutdownDelay": rng.choice(["0s", "2s"]),
                "action": rng.choice(["Delete", "Evict"]), "inPlace": {"attempts": rng.choice([0, 0, 1])},
                "backoff": {"initial": "14s", "max": rng.choice(["0s", "20s"])},
            });
            let mut policy = policy(check, fields);
            policy.meta.key = self.key.sibling(*check);
            policy
        };
        self.checks.iter().map(one).collect()
    }
}

pub fn spec_of(policy: &Policy) -> &CheckRestartSpec {
    policy.spec.as_ref().unwrap()
}
