//! A user's application: pods labelled `app: web` in their own namespace, and the Consul they belong in.

use serde_json::{Value, json};

use super::{
    Consul, GATE, Instance, Mode, Namespace, Object, Pod, await_eq, await_that, items, manifests,
    merged, script_check, synthetic_node, text, tools,
};

pub struct App {
    pub ns: Namespace,
    pub consul: Consul,
    pub mode: Mode,
    /// The owner ID of the controller that serves it, which is part of a synthetic node's name.
    pub owner: String,
    /// What each of its registrations needs in its spec to be served in that mode.
    placement: Value,
}

impl App {
    /// An application that uses the cluster's own agents.
    pub fn new(prefix: &str) -> Self {
        Self::with_consul(Namespace::new(prefix), Consul::shared())
    }

    /// An application that uses the default cluster of a controller with the default owner ID.
    pub fn with_consul(ns: Namespace, consul: Consul) -> Self {
        let system = Object::at("Namespace", None, "kube-system").get();
        let owner = text(&system["metadata"]["uid"]).into();
        Self { ns, consul, mode: Mode::Agent, owner, placement: json!({}) }
    }

    /// An application in any mode, for a release that has the values in `tests/e2e/values.yaml`.
    pub fn in_mode(prefix: &str, mode: Mode) -> Self {
        let mut app = Self::new(prefix);
        app.mode = mode;
        match mode {
            Mode::Agent => {}
            Mode::Catalog => app.placement = json!({"cluster": "catalog"}),
            Mode::Kubernetes => app.use_kubernetes(),
        }
        app
    }

    /// From now on its pods have the readiness gate, and clients find them through the Service `web`.
    pub fn use_kubernetes(&mut self) {
        (self.mode, self.placement) = (Mode::Kubernetes, json!({"provider": "Kubernetes"}));
        let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 8080}]});
        self.ns.create(&manifests::resource("Service", "web", &spec));
    }

    fn template(&self, spec: &Value) -> Value {
        let gates = (self.mode == Mode::Kubernetes).then(|| json!([{"conditionType": GATE}]));
        merged(manifests::web_pod(&json!({"readinessGates": gates})), &json!({"spec": spec}))
    }

    /// The service's name. It is the namespace's, because all tests share one catalog.
    pub fn service(&self) -> &str {
        &self.ns.name
    }

    /// Starts a pod that nothing owns, with `spec` merged over the web server's.
    #[track_caller]
    pub fn run(&self, name: &str, spec: &Value) -> Pod {
        self.ns.run(name, &self.template(spec))
    }

    /// Starts a pod that nothing owns on each node.
    pub fn run_on_every_node(&self, prefix: &str) -> Vec<Pod> {
        let nodes = self.consul.nodes().into_iter().enumerate();
        nodes
            .map(|(index, node)| self.run(&format!("{prefix}-{index}"), &json!({"nodeName": node})))
            .collect()
    }

    /// Starts the Deployment `web`.
    #[track_caller]
    pub fn deploy<const N: usize>(&self) -> [Pod; N] {
        self.deploy_with(&json!({}))
    }

    /// The same, with `spec` merged over the web server's.
    #[track_caller]
    pub fn deploy_with<const N: usize>(&self, spec: &Value) -> [Pod; N] {
        self.ns.create(&manifests::workload("Deployment", N, &self.template(spec)));
        self.await_pods()
    }

    #[track_caller]
    pub fn scale<const N: usize>(&self) -> [Pod; N] {
        self.ns.object("Deployment", "web").edit(&json!({"replicas": N}));
        self.await_pods()
    }

    /// Waits until exactly `N` pods run.
    #[track_caller]
    pub fn await_pods<const N: usize>(&self) -> [Pod; N] {
        let running = || {
            let pods = self.ns.list("Pod");
            pods.iter()
                .filter(|pod| pod["metadata"]["labels"]["app"] == "web")
                .filter_map(Pod::running)
                .collect()
        };
        await_that(&format!("{N} running pods"), running, |pods: &Vec<Pod>| pods.len() == N)
            .try_into()
            .unwrap()
    }

    /// Creates the registration `web`, with `spec` merged over a selector, the service's name and the port `http`.
    #[track_caller]
    pub fn register(&self, spec: &Value) -> Object {
        let base = merged(json!({"name": self.service(), "port": "http"}), &self.placement);
        self.ns.create(&merged(manifests::registration("web", &base), &json!({"spec": spec})))
    }

    #[track_caller]
    pub fn register_checks(&self, checks: &[Value]) -> Object {
        self.register(&json!({"checks": checks}))
    }

    pub fn registration(&self) -> Object {
        self.ns.object("ServiceRegistration", "web")
    }

    /// Deploys pods, registers them with [`script_check`], and waits until all pass.
    #[track_caller]
    pub fn deploy_passing<const N: usize>(&self) -> [Pod; N] {
        let pods = self.deploy();
        self.register_checks(&[script_check()]);
        self.await_passing(&pods, &["alive", "pod-ready"]);
        pods
    }

    /// Creates the policy `web`, with `spec` merged over `limit: 1` and `grace: 0s`, and waits until it acts.
    #[track_caller]
    pub fn watch(&self, spec: &Value) -> Object {
        let policy = self.ns.create(&manifests::policy("web", spec));
        policy.await_ready("Watching");
        policy
    }

    pub fn instance(&self, pod: &Pod) -> Instance {
        self.instance_of("web", pod)
    }

    pub fn instance_of(&self, registration: &str, pod: &Pod) -> Instance {
        let instance = Instance::new(self.consul.agent_on(&pod.node), registration, pod);
        match self.mode {
            Mode::Agent => instance,
            Mode::Catalog => instance.on_node(synthetic_node(&self.owner, &pod.node)),
            Mode::Kubernetes => panic!("provider: Kubernetes puts no instance in Consul"),
        }
    }

    /// Waits until Consul holds these pods where the mode puts them, and nothing else from the namespace.
    #[track_caller]
    pub fn await_exactly(&self, pods: &[Pod]) {
        let in_consul = pods.iter().filter(|_| self.mode != Mode::Kubernetes);
        let mut instances: Vec<_> = in_consul.map(|pod| self.instance(pod)).collect();
        instances.sort_by(|a, b| a.id.cmp(&b.id));
        for agent in self.consul.agents() {
            let own = instances
                .iter()
                .filter(|it| self.mode == Mode::Agent && it.agent.address == agent.address);
            let ids: Vec<_> = own.map(|instance| instance.id.clone()).collect();
            await_eq("an agent's services", || agent.services_from(&self.ns.name), &ids);
        }
        let ids: Vec<_> = instances.into_iter().map(|instance| instance.id).collect();
        await_eq("the catalog", || self.consul.agents()[0].catalog(self.service()), &ids);
    }

    /// Waits until there are exactly these pods, all passing, and in Consul with exactly these checks.
    #[track_caller]
    pub fn await_passing(&self, pods: &[Pod], checks: &[&str]) {
        self.await_exactly(pods);
        if self.mode == Mode::Kubernetes {
            let all = pods.len();
            self.registration().await_status(&json!({"matchedPods": all, "passing": all}));
            self.await_offered(pods);
        } else {
            for pod in pods {
                self.instance(pod).await_passing(checks);
            }
        }
    }

    /// Waits for a check to be warning or critical, with output that contains `words`.
    #[track_caller]
    pub fn await_failing(&self, pod: &Pod, check: &str, status: &str, words: &str) {
        if self.mode != Mode::Kubernetes {
            self.instance(pod).await_check(check, status, words);
        }
        let is_wanted = |problem: &&Value| {
            let says = |part: &&str| text(&problem["message"]).contains(part);
            problem["pod"] == pod.name && [check, status, words].iter().all(says)
        };
        self.registration().await_object(&format!("to report {check} as {status}"), |it| {
            items(&it["status"]["problems"]).iter().find(is_wanted).cloned()
        });
    }

    /// Makes the script fail, and shows that the pod outlives several failing runs and stays in Consul.
    #[track_caller]
    pub fn fail_and_survive(&self, pod: &Pod) {
        pod.script_exits(2);
        self.instance(pod).await_check("alive", "critical", "exits 2");
        self.assert_spared(pod);
    }

    /// Shows that the pod outlives several more runs of its script, and stays in Consul or in its Service.
    #[track_caller]
    pub fn assert_spared(&self, pod: &Pod) {
        self.await_runs_while(pod, 3, || {
            pod.assert_alive();
            assert!(self.is_listed(pod), "{} was taken out", pod.name);
        });
    }

    /// Whether the pod is in Consul, healthy or not. Without Consul, whether its Service sends it traffic.
    pub fn is_listed(&self, pod: &Pod) -> bool {
        match self.mode {
            Mode::Kubernetes => self.offered().contains(&pod.ip),
            _ => self.instance(pod).is_registered(),
        }
    }

    /// Waits for `count` more runs of [`script_check`], and calls `invariant` at every look.
    #[track_caller]
    pub fn await_runs_while(&self, pod: &Pod, count: u32, invariant: impl Fn()) {
        match self.mode {
            Mode::Kubernetes => pod.await_runs_while(count, invariant),
            _ => self.instance(pod).await_runs_while(count, invariant),
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A release in this namespace serves all tests at once, so only this test's lines are of interest.
            for line in
                tools::pod_logs("proconsul").lines().filter(|line| line.contains(&self.ns.name))
            {
                eprintln!("{line}");
            }
        }
    }
}
