//! All that one fault test needs.

use http::Method;

use super::{Call, Controller, api_proxy::ApiProxy, consul_proxy::ConsulProxy, controller::Launch};
use crate::support::*;

/// The checks of [`Rig::guard`]: one that the controller runs, one that Consul runs, and the pod's readiness.
pub const CHECKS: &[&str] = &["alive", "page", "pod-ready"];

/// How long the controller's Lease lasts after a renewal.
pub const LEASE: Duration = Duration::from_secs(15);

/// A controller's two ways out.
pub struct Links {
    pub api: ApiProxy,
    pub consul: ConsulProxy,
}

impl Links {
    pub fn to(agent: &Agent) -> Self {
        Self { api: ApiProxy::start(), consul: ConsulProxy::start(agent) }
    }

    #[track_caller]
    pub fn assert_nothing_removed(&self) {
        self.api.assert_none("a pod was deleted", Call::deletes_a_pod);
        self.consul
            .assert_none("something was deregistered", |call| call.path.contains("/deregister"));
    }

    /// Shows that nothing but script results and the Lease was written, to either side.
    #[track_caller]
    pub fn assert_no_change_since(&self, since: Instant) {
        self.api
            .assert_none("Kubernetes was written to", |call| call.at >= since && call.is_change());
        self.consul
            .assert_none("Consul was written to", |call| call.at >= since && call.is_change());
    }
}

pub struct Rig<C = ConsulPod> {
    pub app: App,
    pub consul: C,
    pub links: Links,
}

/// The use of one of the cluster's own agents. At its end, the namespace's services are removed.
pub struct SharedAgent {
    agent: Agent,
    namespace: String,
}

impl Drop for SharedAgent {
    fn drop(&mut self) {
        let send = |method, path: &str| self.agent.send(method, path, &Value::Null).ok();
        let (_, services) = send(Method::GET, "agent/services").unwrap_or_default();
        for (id, service) in services.as_object().into_iter().flatten() {
            if service["Meta"]["proconsul-namespace"] == self.namespace {
                send(Method::PUT, &format!("agent/service/deregister/{id}"));
            }
        }
    }
}

impl Rig<SharedAgent> {
    /// For a test that does nothing to Consul itself, and so need not start one.
    pub fn sharing_consul(prefix: &str) -> Self {
        let ns = Namespace::new(prefix);
        let agent = Consul::shared().agents()[0].clone();
        let consul = SharedAgent { agent: agent.clone(), namespace: ns.name.clone() };
        Self::assemble(consul, &agent, ns)
    }
}

impl Rig {
    pub fn new(prefix: &str) -> Self {
        let ns = Namespace::new(prefix);
        Self::around(ConsulPod::start(&ns), ns)
    }

    /// With two Consul servers. The controller talks to the first, and the second is returned.
    pub fn with_peer(prefix: &str) -> (Self, ConsulPod) {
        let ns = Namespace::new(prefix);
        let [consul, peer] = ConsulPod::start_pair(&ns);
        (Self::around(consul, ns), peer)
    }

    /// With default-deny ACLs, and mutual TLS beside plain HTTP.
    pub fn secured(prefix: &str) -> (Self, Pki) {
        let (ns, pki) = (Namespace::new(prefix), Pki::generate());
        (Self::around(ConsulPod::start_secured(&ns, &pki), ns), pki)
    }

    pub fn around(consul: ConsulPod, ns: Namespace) -> Self {
        let agent = consul.agent.clone();
        Self::assemble(consul, &agent, ns)
    }

    /// A new token with exactly the policy that the docs give for its mode.
    pub fn documented_token(&self) -> String {
        match self.app.mode {
            Mode::Catalog => self.consul.documented_catalog_token().secret,
            _ => self.consul.documented_token().secret,
        }
    }

    /// Starts a second controller, with proxies of its own, once there is a leader.
    pub fn start_standby(&self) -> (Controller, Links) {
        self.await_leader_other_than("");
        let links = Links::to(&self.consul.agent);
        let standby = self.launch_via(&links).start();
        standby.await_ok("/readyz");
        (standby, links)
    }
}

impl<C> Rig<C> {
    fn assemble(consul: C, agent: &Agent, ns: Namespace) -> Self {
        let mut app = App::with_consul(ns, Consul::Single(agent.clone()));
        app.owner = app.ns.name.clone();
        Self { links: Links::to(agent), app, consul }
    }

    /// Its controllers run in this mode. Outside agent mode they would probe pods themselves, which
    /// not every kind of cluster lets a local process do, so such tests keep to scripts.
    pub fn in_mode(mut self, mode: Mode) -> Self {
        self.app.mode = mode;
        if mode == Mode::Kubernetes {
            self.app.use_kubernetes();
        }
        self
    }

    /// The namespace's name serves as the owner too.
    pub fn owner(&self) -> &str {
        &self.app.owner
    }

    pub fn launch_via(&self, links: &Links) -> Launch {
        Launch::new(&links.api.kubeconfig())
            .flag("namespaces", &self.app.ns.name)
            .flag("lease-namespace", &self.app.ns.name)
            .flag("owner-id", self.owner())
            .flag("consul-address", &format!("http://{}", links.consul.address))
            .flag("consul-mode", self.app.mode.consul_mode())
            .flag("resync-interval", "1s")
            // Or it would write to the resources of the tests that run beside this one.
            .env("PROCONSUL_REPORT_UNWATCHED", "false")
    }

    pub fn launch(&self) -> Launch {
        self.launch_via(&self.links)
    }

    pub fn start(&self) -> Controller {
        self.launch().start()
    }

    pub fn leader(&self) -> String {
        text(&self.app.ns.object("Lease", "proconsul").get()["spec"]["holderIdentity"]).into()
    }

    #[track_caller]
    pub fn await_leader_other_than(&self, old: &str) -> String {
        await_that(
            "a new holder of the Lease",
            || self.leader(),
            |holder| !holder.is_empty() && holder != old,
        )
    }

    /// Two healthy pods, under a policy that restarts at the first failure of any check.
    #[track_caller]
    pub fn guard(&self) -> [Pod; 2] {
        self.guard_with(&script_check())
    }

    #[track_caller]
    pub fn guard_with(&self, script: &Value) -> [Pod; 2] {
        let pods = self.app.deploy();
        let registration = self.app.register_checks(&[script.clone(), http_check()]);
        self.app.await_passing(&pods, CHECKS);
        registration.await_status(&json!({"passing": 2}));
        self.app.watch(&json!({"checks": CHECKS})).await_status(&json!({"watchedPods": 2}));
        pods
    }

    /// Shows that, after a fault, Consul is exact, results flow, and nothing was ever removed.
    #[track_caller]
    pub fn assert_unharmed(&self, pods: &[Pod]) {
        self.app.await_passing(pods, CHECKS);
        self.app.registration().await_ready("Registered");
        self.app.assert_spared(&pods[0]);
        pods.iter().for_each(Pod::assert_alive);
        self.links.assert_nothing_removed();
        assert_eq!(self.policy().status()["restarts"].as_u64().unwrap_or(0), 0);
    }

    /// The same, and then the control: a real failure still gets a pod restarted.
    #[track_caller]
    pub fn assert_unharmed_and_armed(&self, pods: &[Pod]) {
        self.assert_unharmed(pods);
        pods[0].script_exits(2);
        pods[0].await_deleted();
    }

    /// Shows that, once the present spec is in Consul, several resyncs find nothing to register or remove.
    #[track_caller]
    pub fn assert_settles(&self) {
        self.app.registration().await_ready("Registered");
        self.links.consul.await_resyncs(1);
        let since = Instant::now();
        self.links.consul.await_resyncs(3);
        self.links
            .consul
            .assert_none("Consul was written to", |call| call.at >= since && call.is_change());
    }

    pub fn policy(&self) -> Object {
        self.app.ns.object("CheckRestart", "web")
    }

    #[track_caller]
    pub fn assert_no_failure_was_reported(&self, since: Instant) {
        let is_failure =
            |call: &Call| call.at >= since && call.is_write() && call.body.contains("critical");
        self.links.consul.assert_none("a failure was reported", is_failure);
    }
}
