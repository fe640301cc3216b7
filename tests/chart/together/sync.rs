//! `docs/from-consul-k8s.md`, followed across and back. Consul is real, and [`Syncer`] writes what
//! consul-k8s would.

use std::{collections::BTreeMap, fmt::Write, fs, path::Path};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tempfile::TempDir;

use crate::{release::*, support::*};

const NODE: &str = "k8s-sync";

#[test]
fn the_guide_takes_a_user_of_the_official_chart_across_and_back() {
    let home = Namespace::new("consul");
    let consul = ConsulPod::start_as_the_official_chart(&home);
    let method = AuthMethod::unbound("consul-k8s-component-auth-method", &consul, &home);
    let mut app = App::with_consul(Namespace::new("shop"), Consul::Single(consul.agent.clone()));
    let release = Release::serving([&mut app]);
    let guide = Guide::open(&consul, &release, &app);
    let syncer = Syncer::with_services(&consul, &app.ns);
    syncer.write();
    let alias = Syncer::alias(&home, "consul");
    let (as_left, alias_as_left) = (syncer.listed(), alias.get());
    let dead = syncer.register("web", "192.0.2.99", "192.0.2.99", 8080, true);

    guide.save("proconsul.hcl", &guide.block("hcl", NODE));
    guide.run("consul acl policy create", "").unwrap();
    guide.run("create secret", "").unwrap();
    let quick = json!({"replicaCount": 1, "extraArgs": ["--resync-interval=2s"]});
    let mut values = merged(guide.values("authMethod"), &quick);
    release.install(&values);
    let mut edit = |words: &str| {
        values = merged(values.take(), &guide.values(words));
        guide.save("sync.yaml", &json!({"syncCatalog": values["syncCatalog"]}).to_string());
        values.clone()
    };

    // Across.
    let switched_on = edit("writeNamespace");
    let report = guide.run("proconsul diff", "").unwrap_err();
    for words in [
        "0 to add, 1 to change, 0 to remove, 1 unchanged, 1 left alone.",
        "check pod-ready: added",
        &format!("? web-{} {dead}", app.ns.name),
    ] {
        assert!(report.contains(words) && !report.contains("error:"), "{report}");
    }
    release.upgrade(&switched_on);
    await_eq("the number of marked instances", || syncer.marked(), &2);
    eventually("the diff to be empty", || guide.run("proconsul diff", ""));
    assert!(!method.tokens().is_empty(), "the controller did not log in");

    let told = || app.ns.warnings("UnmarkedInstances", "Service", "web");
    await_that("an Event", told, |notes| notes.iter().any(|note| note.contains(&dead)));
    assert!(syncer.listed().contains_key(&dead));
    guide.run("catalog/deregister", &dead).unwrap();
    syncer.set_ready(false);
    await_eq("the checks", || syncer.statuses(), &vec!["critical".to_owned(); 2]);
    let vm = json!({"Node": "vm", "Address": "192.0.2.50", "Service": {"Service": "db"}});
    consul.agent.put("catalog/register", &vm);
    home.object("Service", "db").await_object("to exist", |it| it.is_object().then_some(()));

    // Back, while the node port's check is critical.
    release.upgrade(&edit("nodePortHealth"));
    eventually("the diff to be empty", || guide.run("proconsul diff", ""));
    let last = syncer.listed();
    release.upgrade(&edit("enabled: false"));
    let metrics = forward::forward(&release.await_leader(), 8080);
    let abandoned =
        || Metrics::scrape(metrics).sum(r#"proconsul_sync_instances{state="abandoned"}"#);
    await_eq("the number of abandoned instances", abandoned, &Some(2.0));
    assert_eq!(syncer.listed(), last);

    syncer.set_ready(true);
    syncer.write();
    await_eq("the number of abandoned instances", abandoned, &Some(0.0));
    assert_eq!((syncer.listed(), syncer.marked()), (as_left, 0));
    assert_eq!(alias.get(), alias_as_left);
}

/// The page with this test's namespaces and port in it, and a folder for the files that it names.
struct Guide {
    page: String,
    folder: TempDir,
    /// Sets up the shell: the binary under test, and the flags that the page says to add.
    preamble: String,
}

impl Guide {
    fn open(consul: &ConsulPod, release: &Release, app: &App) -> Self {
        let (home, own) = (&consul.pod.namespace, &release.ns.name);
        let mut page = fs::read_to_string(tools::repository("docs/from-consul-k8s.md")).unwrap();
        for (before, name, after, ours) in [
            ("-n ", "consul", " ", home),
            ("consul-server.", "consul", ".svc", home),
            ("writeNamespace: ", "consul", "\n", home),
            ("-n ", "proconsul", " ", own),
            ("namespace ", "proconsul", "", own),
            ("namespace == \"", "proconsul", "", own),
            ("localhost:", "8501", "", &consul.forward_https().port().to_string()),
        ] {
            page = page.replace(&[before, name, after].concat(), &[before, ours, after].concat());
        }
        let folder = TempDir::new().unwrap();
        let preamble = format!(
            "cd '{}'; export PATH='{}':\"$PATH\" PROCONSUL_OWNER_ID={} PROCONSUL_NAMESPACES={}",
            folder.path().display(),
            Path::new(env!("CARGO_BIN_EXE_proconsul")).parent().unwrap().display(),
            app.owner,
            app.ns.name,
        );
        Self { page, folder, preamble }
    }

    /// The only block in this language that has these words.
    #[track_caller]
    fn block(&self, language: &str, words: &str) -> String {
        let blocks = self.page.split("```").filter_map(|it| it.strip_prefix(language));
        let [block] =
            blocks.filter(|it| it.contains(words)).collect::<Vec<_>>().try_into().unwrap();
        block.into()
    }

    #[track_caller]
    fn values(&self, words: &str) -> Value {
        tools::documents(&self.block("yaml", words)).remove(0)
    }

    fn save(&self, name: &str, content: &str) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// Runs a block of commands after the one that sets Consul's variables, with `ID` set.
    #[track_caller]
    fn run(&self, words: &str, id: &str) -> Result<String, String> {
        let (variables, commands) = (self.block("sh", "export"), self.block("sh", words));
        let script = format!("{}\nID={id}{variables}{commands}", self.preamble);
        tools::try_run("sh", &["-ec", &script], "")
    }
}

/// Stands in for consul-k8s, over the `ClusterIP` Service `web` and the `NodePort` Service `edge`.
/// Each has one endpoint, which nothing dials.
struct Syncer<'a> {
    agent: &'a Agent,
    ns: &'a Namespace,
    node: String,
}

impl<'a> Syncer<'a> {
    const ENDPOINT: &'static str = "192.0.2.1";

    fn with_services(consul: &'a ConsulPod, ns: &'a Namespace) -> Self {
        let syncer = Self { agent: &consul.agent, ns, node: consul.pod.node.clone() };
        for (name, kind) in [("web", "ClusterIP"), ("edge", "NodePort")] {
            let spec = json!({"type": kind, "ports": [{"name": "http", "port": 80}]});
            ns.create(&manifests::resource("Service", name, &spec));
            ns.create(&json!({
                "kind": "EndpointSlice",
                "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
                "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}], "endpoints": [],
            }));
        }
        syncer.set_ready(true);
        syncer
    }

    fn set_ready(&self, is_ready: bool) {
        let endpoint = json!({
            "addresses": [Self::ENDPOINT], "nodeName": self.node, "conditions": {"ready": is_ready},
        });
        for name in ["web", "edge"] {
            self.ns.object("EndpointSlice", name).patch(&json!({"endpoints": [endpoint]}));
        }
    }

    /// One pass over both Services, whose endpoints are ready. A node port gets no check.
    fn write(&self) {
        self.register("web", Self::ENDPOINT, Self::ENDPOINT, 8080, true);
        let node = Object::at("Node", None, &self.node).status();
        let internal = items(&node["addresses"]).iter().find(|it| it["type"] == "InternalIP");
        let port = self.ns.object("Service", "edge").get()["spec"]["ports"][0]["nodePort"].as_u64();
        let address = text(&internal.unwrap()["address"]);
        self.register("edge", Self::ENDPOINT, address, port.unwrap(), false);
    }

    /// Returns the instance's ID.
    fn register(
        &self,
        service: &str,
        key: &str,
        address: &str,
        port: u64,
        checked: bool,
    ) -> String {
        let (namespace, name) = (&self.ns.name, format!("{service}-{}", self.ns.name));
        let mut id = format!("{name}-");
        for byte in
            &digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{id}{key}").as_bytes()).as_ref()[..6]
        {
            write!(id, "{byte:02x}").unwrap();
        }
        let meta = json!({
            "external-source": "kubernetes", "external-k8s-ns": namespace, "port-http": "80",
            "external-k8s-node-name": self.node,
        });
        let check = json!({
            "CheckID": format!("{namespace}/{id}"), "Name": "Kubernetes Readiness Check",
            "Type": "kubernetes-readiness", "ServiceID": id, "Status": "passing",
            "Output": "Kubernetes health checks passing",
        });
        let registration = json!({
            "Node": NODE, "Address": "127.0.0.1", "NodeMeta": {"external-source": "kubernetes"},
            "SkipNodeUpdate": true, "Check": checked.then_some(check),
            "Service": {
                "ID": id, "Service": name, "Tags": ["k8s"], "Address": address, "Port": port, "Meta": meta,
            },
        });
        self.agent.put("catalog/register", &registration);
        id
    }

    /// The `ExternalName` Service for a service in Consul.
    fn alias(ns: &Namespace, name: &str) -> Object {
        ns.create(&json!({
            "kind": "Service",
            "metadata": {
                "name": name, "labels": {"consul": "true"},
                "annotations": {"consul.hashicorp.com/service-sync": "false"},
            },
            "spec": {"type": "ExternalName", "externalName": format!("{name}.service.consul")},
        }))
    }

    /// The node's instances by their IDs, each with its checks. `CreateIndex` would show one that had
    /// been removed in between.
    fn listed(&self) -> BTreeMap<String, Value> {
        let services = self.agent.get(&format!("catalog/node/{NODE}"))["Services"].take();
        let mut all: BTreeMap<String, Value> = serde_json::from_value(services).unwrap();
        let steady = |it: Value| merged(it, &json!({"ModifyIndex": null}));
        for check in items(&self.agent.get(&format!("health/node/{NODE}"))) {
            let service = all.entry(text(&check["ServiceID"]).into()).or_default();
            service["Checks"][text(&check["CheckID"])] = steady(check.clone());
        }
        all.into_iter().map(|(id, service)| (id, steady(service))).collect()
    }

    fn marked(&self) -> usize {
        self.listed().values().filter(|it| it["Meta"]["proconsul-owner"].is_string()).count()
    }

    fn statuses(&self) -> Vec<String> {
        let checks = self.agent.get(&format!("health/node/{NODE}"));
        items(&checks).iter().map(|check| text(&check["Status"]).into()).collect()
    }
}
