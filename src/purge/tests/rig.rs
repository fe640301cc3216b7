//! Arranges Leases and registrations in a fake API server, and runs a purge against it.

use std::{cell::RefCell, time::Duration};

use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::timeout};

use crate::{
    api::FINALIZER,
    consul::ConsulClusters,
    kubernetes::Elector,
    model::{key::Key, registry_key::RegistryTemplates, settings::Settings},
    purge::{leases::Leases, state::Purge},
    testing::{api_server::ApiServer, fixtures::settings},
};

pub struct Outcome {
    is_success: bool,
    pub report: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_succeeded_saying(&self, words: &str) {
        assert!(self.is_success && self.report.contains(words), "{}", self.report);
    }

    #[track_caller]
    pub fn assert_failed_saying(&self, words: &str) {
        assert!(!self.is_success && self.report.contains(words), "{}", self.report);
        assert!(!self.report.contains("Nothing of the owner"), "{}", self.report);
    }
}

/// The name of the controller's Lease, which is in the namespace `system`.
pub const OURS: &str = "proconsul";

pub fn lease(name: &str) -> Key {
    Key::new("system", name)
}

/// The settings of `--consul-mode none`.
pub fn without_consul() -> Settings {
    let mut settings = Settings::clone(&settings(&[("default", "unused")]).0);
    settings.clusters.clear();
    settings
}

/// With no `api`, this is `--no-kubernetes`. It takes no Lease, which is the command's job.
pub async fn purge(
    api: Option<&ApiServer>,
    settings: &Settings,
    clusters: &ConsulClusters,
    for_real: bool,
) -> Outcome {
    let report = RefCell::new(Vec::new());
    let print = |_, line: &str| report.borrow_mut().push(line.to_owned());
    let purge = Purge { print: &print, ..Purge::new(settings, clusters, for_real) };
    let result = match api.map(|api| api.client("purge")) {
        Some(client) => {
            let leases = Leases::find(&client, lease(OURS), settings).await.unwrap();
            purge.run(Some((&client, &leases))).await
        }
        None => purge.run(None).await,
    };
    let is_success = result.is_ok();
    report.borrow_mut().extend(result.err());
    Outcome { is_success, report: report.take().join("\n") }
}

fn elector(api: &ApiServer, name: &str, owner: &str, namespaces: &[&str]) -> Elector {
    let mut elector = Elector::new(&api.client("replica-1"), &lease(name));
    elector.stand_for(owner, &namespaces.iter().map(|&name| name.into()).collect::<Vec<_>>());
    elector
}

/// Starts a leader that renews its Lease. Aborting the task kills the leader.
pub async fn lead(api: &ApiServer, name: &str, owner: &str, namespaces: &[&str]) -> JoinHandle<()> {
    let mut elector = elector(api, name, owner, namespaces);
    let term = timeout(Duration::from_mins(1), elector.acquire(|| {})).await.unwrap();
    tokio::spawn(async move { elector.hold(&term).await })
}

/// Leaves our Lease as a controller does that has used these registries and has stopped cleanly.
pub async fn lead_and_stop(api: &ApiServer, registries: RegistryTemplates) {
    let mut elector = elector(api, OURS, "us", &[]);
    elector.acquire(|| {}).await;
    elector.record(registries);
    elector.release().await;
}

/// Adds a registration that has our finalizer and one instance. `name` is `<namespace>/<name>`.
pub fn add_registration(api: &ApiServer, name: &str, cluster: &str) {
    let registration = json!({
        "metadata": {"finalizers": [FINALIZER]},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "cluster": cluster},
        "status": {"service": name.rsplit('/').next(), "registered": 1},
    });
    api.apply(&format!("serviceregistrations/{name}"), &registration);
}

pub fn finalizers(api: &ApiServer, name: &str) -> Value {
    api.get(&format!("serviceregistrations/{name}"))["metadata"]["finalizers"].take()
}

pub fn has_finalizer(api: &ApiServer, name: &str) -> bool {
    finalizers(api, name).as_array().unwrap().contains(&json!(FINALIZER))
}
