//! A Helm release that leaves nothing behind.

use crate::support::*;

pub struct Release {
    pub ns: Namespace,
    /// The values that keep it apart from other tests' releases. With none, it has the cluster to itself.
    limits: Option<Value>,
}

impl Release {
    /// One that brings the CRDs and removes them. Call it before making an [`App`], which they must outlive.
    pub fn alone() -> Self {
        remove_crds().unwrap();
        Self { ns: Namespace::new("release"), limits: None }
    }

    /// One that serves only these applications, and has an owner ID of its own, which they are told.
    pub fn serving<'a>(apps: impl IntoIterator<Item = &'a mut App>) -> Self {
        let ns = Namespace::new("release");
        let mut namespaces = Vec::new();
        for app in apps {
            app.owner.clone_from(&ns.name);
            namespaces.push(app.ns.name.clone());
        }
        assert!(!namespaces.is_empty(), "it would serve the whole cluster");
        Self { limits: Some(json!({"namespaces": namespaces, "ownerId": ns.name})), ns }
    }

    /// Installs the chart with the image under test, and waits until it is ready.
    #[track_caller]
    pub fn install(&self, values: &Value) {
        self.deploy("install", values);
    }

    /// Replaces its values, which must change its pods, and waits until the old ones have gone.
    #[track_caller]
    pub fn upgrade(&self, values: &Value) {
        let old = self.pods();
        self.deploy("upgrade", values);
        for pod in old {
            pod.object().await_gone();
        }
    }

    /// Uninstalls it, and waits for its hooks and until its pods have gone.
    #[track_caller]
    pub fn uninstall(&self) {
        self.helm(&["uninstall", "proconsul"], "").unwrap();
        await_that("its pods to go", || self.ns.list("Pod").len(), |count| *count == 0);
    }

    /// Installs the last release's chart and image. Its CRDs must be there already.
    #[track_caller]
    pub fn install_released(&self, values: &Value) {
        let chart = tools::released("charts/proconsul");
        let arguments = ["install", "proconsul", chart.to_str().unwrap(), "--skip-crds"];
        self.deploy_with(&arguments, "PROCONSUL_TEST_RELEASED_IMAGE", values);
    }

    #[track_caller]
    fn deploy(&self, verb: &str, values: &Value) {
        self.deploy_with(&[verb, "proconsul", "charts/proconsul"], "PROCONSUL_TEST_IMAGE", values);
    }

    #[track_caller]
    fn deploy_with(&self, arguments: &[&str], image_variable: &str, values: &Value) {
        let image = tools::variable(image_variable);
        let (repository, tag) = image.rsplit_once(':').expect("the image has a tag");
        let mut base = json!({"image": {"repository": repository, "tag": tag}});
        let mut arguments = [arguments, &["--values=-"]].concat();
        if let Some(limits) = &self.limits {
            base = merged(base, limits);
            arguments.push("--skip-crds");
        }
        self.helm(&arguments, &merged(base, values).to_string()).unwrap();
    }

    fn helm(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        tools::try_run(
            "helm",
            &[arguments, &["--namespace", &self.ns.name, "--wait", "--timeout=2m"]].concat(),
            input,
        )
    }

    /// The only object of this kind that the chart makes.
    #[track_caller]
    pub fn only(&self, kind: &str) -> Value {
        let [object] = self.ns.list(kind).try_into().unwrap();
        object
    }

    pub fn pods(&self) -> Vec<Pod> {
        self.ns.list("Pod").iter().filter_map(Pod::running).collect()
    }

    /// Waits until one of its running pods holds the Lease.
    #[track_caller]
    pub fn await_leader(&self) -> Pod {
        let pods = || self.pods().into_iter();
        self.ns.object("Lease", "proconsul").await_object("to be held by a running pod", |lease| {
            pods().find(|pod| text(&lease["spec"]["holderIdentity"]).starts_with(&pod.name))
        })
    }

    /// Scales it, and waits until there are just that many pods.
    #[track_caller]
    pub fn scale(&self, replicas: usize) {
        let deployment = self.only("Deployment");
        self.ns
            .object("Deployment", text(&deployment["metadata"]["name"]))
            .edit(&json!({"replicas": replicas}));
        await_eq("the number of controllers", || self.ns.list("Pod").len(), &replicas);
    }

    /// Whether its pods may do something in a namespace, in the words of `kubectl auth can-i`.
    pub fn may(&self, ns: &Namespace, action: &[&str]) -> bool {
        let question = ["auth", "can-i", "--as", &self.user(), "--namespace", &ns.name];
        tools::try_run("kubectl", &[&question, action].concat(), "").is_ok()
    }

    /// Tries a strategic merge patch of a pod as its pods' user, in a dry run.
    pub fn try_patch(&self, pod: &Pod, patch: &Value) -> Result<String, String> {
        let (user, patch) = (self.user(), patch.to_string());
        let target = ["patch", "pod", &pod.name, "--namespace", &pod.namespace];
        let options = ["--as", &user, "--dry-run=server", "--patch", &patch];
        tools::try_run("kubectl", &[target, options].concat(), "")
    }

    /// The user that its pods act as.
    pub fn user(&self) -> String {
        let account =
            self.only("Deployment")["spec"]["template"]["spec"]["serviceAccountName"].take();
        format!("system:serviceaccount:{}:{}", self.ns.name, text(&account))
    }
}

fn remove_crds() -> Result<String, String> {
    tools::try_run(
        "kubectl",
        &["delete", "--filename=crds", "--ignore-not-found", "--timeout=1m"],
        "",
    )
}

impl Drop for Release {
    fn drop(&mut self) {
        let failing = std::thread::panicking();
        if failing {
            eprintln!("{}", tools::pod_logs(&self.ns.name));
        }
        let mut results = vec![self.helm(&["uninstall", "proconsul", "--ignore-not-found"], "")];
        results.extend(self.limits.is_none().then(remove_crds));
        assert!(failing || results.iter().all(Result::is_ok), "{results:?}");
    }
}

/// The whole job: a pod is registered, passes, fails, is deleted, and its replacement passes.
#[track_caller]
pub fn assert_does_the_whole_job(app: &App) {
    let [pod] = app.deploy_passing();
    let policy = app.watch(&json!({"limit": 2}));

    pod.script_exits(2);

    pod.await_deleted();
    app.await_passing(&app.await_pods::<1>(), &["alive", "pod-ready"]);
    policy.await_status(&json!({"restarts": 1}));
    app.ns.await_warnings("CheckRestart", "Pod", &pod.name, 1);
}

/// Takes an application out of the shared agents while there is still a controller to do it.
#[track_caller]
pub fn unregister(app: &App) {
    app.registration().delete();
    app.registration().await_gone();
    app.await_exactly(&[]);
}

/// The values under which one release serves every mode.
pub fn values_for_every_mode() -> Value {
    let source = std::fs::read_to_string(tools::repository("tests/e2e/values.yaml")).unwrap();
    json!({"clusters": serde_yaml::from_str::<Value>(&source).unwrap()["clusters"]})
}

/// The objects that the chart makes of these values, or Helm's complaint. It installs nothing.
pub fn render(values: &Value) -> Result<Vec<Value>, String> {
    render_chart("charts/proconsul", values)
}

/// The same under `helm upgrade --reuse-values` from the last release, where that release's defaults
/// take the place of the chart's own.
pub fn render_reusing(values: &Value) -> Result<Vec<Value>, String> {
    let folder = tempfile::TempDir::new().unwrap();
    let chart = folder.path().join("proconsul");
    tools::run("cp", &["-R", "charts/proconsul", chart.to_str().unwrap()], "");
    let defaults = tools::released("charts/proconsul/values.yaml");
    std::fs::copy(defaults, chart.join("values.yaml")).unwrap();
    render_chart(chart.to_str().unwrap(), values)
}

fn render_chart(chart: &str, values: &Value) -> Result<Vec<Value>, String> {
    let arguments = ["template", "proconsul", chart, "--kube-version=1.34.0", "--values=-"];
    tools::try_run("helm", &arguments, &values.to_string()).map(|yaml| tools::documents(&yaml))
}

pub fn apps_in_every_mode(prefix: &str) -> [App; 3] {
    Mode::ALL.map(|mode| App::in_mode(prefix, mode))
}

/// Gives each a passing pod with a script and an HTTP check, which is restarted at its first failure.
#[track_caller]
pub fn guard(apps: [App; 3]) -> [(App, [Pod; 1]); 3] {
    let apps = apps.map(|app| {
        let pods = app.deploy::<1>();
        app.register_checks(&[script_check(), http_check()]);
        (app, pods)
    });
    for (app, pods) in &apps {
        app.await_passing(pods, &["alive", "page", "pod-ready"]);
        app.watch(&json!({}));
    }
    apps
}

/// Shows that Consul holds nothing of the application's, and that no finalizer stands in a deletion's way.
#[track_caller]
pub fn assert_purged(app: &App) {
    app.await_exactly(&[]);
    assert_eq!(app.consul.agents()[0].synthetic_nodes(&app.owner), [""; 0]);
    app.registration().delete();
    assert_eq!(app.registration().get(), Value::Null);
}
