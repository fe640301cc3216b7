//! Thousands of pods on made-up nodes. The API server holds them, and no kubelet runs them.
//!
//! Every 50 pods have a registration, with an HTTP check beside `pod-ready`, and a policy.

use std::{
    io::{Read, Write},
    mem::ManuallyDrop,
    net::Ipv4Addr,
    sync::Once,
    thread,
    time::Duration,
};

use http::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

pub use super::manifests::{CHECK, CHECK_INTERVAL, CHECK_TIMEOUT, HEALTH_PATH};
use super::{agents, controller, manifests, poll};
use crate::{
    report::progress,
    support::{Namespace, Object, api, manifests::resource, runtime::block_on, text},
};

const PODS_PER_APP: usize = 50;
/// Only made-up nodes have this label, so a controller that reads its address from it calls no real node.
const AGENT_LABEL: &str = "bench.proconsul.dev/agent";

pub struct Fleet {
    pub size: usize,
    ns: ManuallyDrop<Namespace>,
    /// The name and the address of each node.
    nodes: Vec<(String, Ipv4Addr)>,
    /// The UID of each app's owner.
    owners: Vec<String>,
}

pub fn node_name(index: usize) -> String {
    format!("made-up-{index}")
}

/// Points a controller at one namespace, and at the agents of the made-up nodes.
pub fn flags_for(namespace: &str) -> Vec<String> {
    let mut flags = controller::flags_for(namespace);
    let port = agents::PORT;
    flags.push(format!("--consul-address=http://${{node.labels.{AGENT_LABEL}}}:{port}"));
    flags
}

/// It goes with the cluster. Deleting thousands of pods would keep the API server busy through later rows.
pub fn lasting_namespace(prefix: &str) -> ManuallyDrop<Namespace> {
    ManuallyDrop::new(Namespace::new(prefix))
}

fn app_name(index: usize) -> String {
    format!("storefront-{index}")
}

impl Fleet {
    /// On the ten nodes that have agents. There can be one in a run.
    pub fn new() -> Self {
        let nodes = (0..agents::COUNT).map(|index| (node_name(index), agents::ip(index)));
        Self::on("fleet", nodes.collect())
    }

    /// On nodes of its own, for catalog mode. There can be one in a run, and it must be the last
    /// fleet, since a controller in agent mode would call these nodes too.
    pub fn without_agents(nodes: usize) -> Self {
        let first = Ipv4Addr::new(127, 87, 0, 1).to_bits();
        let nodes = (first..)
            .take(nodes)
            .map(|ip| (format!("agentless-{}", ip - first), Ipv4Addr::from_bits(ip)));
        Self::on("agentless", nodes.collect())
    }

    fn on(namespace: &str, nodes: Vec<(String, Ipv4Addr)>) -> Self {
        static HEALTH: Once = Once::new();
        add_nodes(&nodes);
        HEALTH.call_once(serve_health);
        Self { size: 0, ns: lasting_namespace(namespace), nodes, owners: Vec::new() }
    }

    /// The name of each service, and how many instances it should have.
    pub fn services(&self) -> impl Iterator<Item = (String, usize)> {
        let size = |index: usize| (self.size - index * PODS_PER_APP).min(PODS_PER_APP);
        (0..self.owners.len()).map(move |index| (app_name(index), size(index)))
    }

    /// Points a controller in catalog mode at these pods and the server.
    pub fn catalog_flags(&self) -> Vec<String> {
        let address = format!("--consul-address={}:{}", agents::SERVER, agents::PORT);
        [controller::flags_for(&self.ns.name), vec!["--consul-mode=catalog".into(), address]]
            .concat()
    }

    /// Points a controller at these pods and their agents.
    pub fn flags(&self) -> Vec<String> {
        flags_for(&self.ns.name)
    }

    pub fn grow_to(&mut self, size: usize) {
        const WORKERS: usize = 8;
        progress(format!("Growing to {size} pods"));
        for app in (self.owners.len()..size.div_ceil(PODS_PER_APP)).map(app_name) {
            let owner = self.ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": app}}));
            self.owners.push(text(&owner.get()["metadata"]["uid"]).into());
            self.ns.create(&manifests::registration(&app));
            self.ns.create(&manifests::policy(&app));
        }
        let fleet = &*self;
        thread::scope(|scope| {
            for worker in 0..WORKERS {
                let numbers = (fleet.size + worker..size).step_by(WORKERS);
                scope.spawn(|| numbers.for_each(|number| fleet.add_pending(number).set_running()));
            }
        });
        self.size = size;
    }

    /// As the first controller to see the registrations would.
    pub fn add_finalizers(&self) {
        let patch = json!({"metadata": {"finalizers": ["proconsul.dev/deregister"]}});
        for app in (0..self.owners.len()).map(app_name) {
            self.ns.object("ServiceRegistration", &app).patch(&patch);
        }
    }

    /// Creates a pod that has no IP yet. Numbers beyond the fleet's size join its last app.
    pub fn add_pending(&self, number: usize) -> Member {
        let (index, node) =
            ((number / PODS_PER_APP).min(self.owners.len() - 1), number % self.nodes.len());
        let app = app_name(index);
        let name = format!("{app}-7d9c6b5f48-{number:05}");
        let manifest = manifests::pod(&name, &app, &self.owners[index], &self.nodes[node].0);
        let query = "&fieldManager=kube-controller-manager";
        let metadata = &api::post(None, Some(&self.ns.name), &manifest, query).unwrap()["metadata"];
        let ip = Ipv4Addr::new(127, 86, 0, 1).to_bits() + u32::try_from(number).unwrap();
        Member {
            node,
            service: format!("{app}_{name}_{}", text(&metadata["uid"])),
            object: self.ns.object("Pod", &name),
            status: manifests::running(
                &metadata["creationTimestamp"],
                ip.into(),
                self.nodes[node].1,
            ),
        }
    }

    /// The length of a pod's JSON, as the API server sends it.
    pub fn pod_bytes(&self) -> usize {
        let path = format!("{}?limit=1", api::collection("Pod", Some(&self.ns.name)));
        api::get(&path).unwrap()["items"][0].to_string().len()
    }

    /// Waits until a controller leads, and reports every pod as passing and watched.
    pub fn await_reported(&self) {
        let total = |kind, count: &str| -> u64 {
            self.ns.list(kind).iter().filter_map(|it| it["status"][count].as_u64()).sum()
        };
        poll("the controller to report every pod", Duration::from_secs(1), || {
            !text(&self.ns.object("Lease", "proconsul").get()["spec"]["holderIdentity"]).is_empty()
                && total("ServiceRegistration", "passing") == self.size as u64
                && total("CheckRestart", "watchedPods") == self.size as u64
        });
    }
}

pub struct Member {
    /// The index of its node and agent.
    pub node: usize,
    /// Its ID in Consul.
    pub service: String,
    pub object: Object,
    status: Value,
}

impl Member {
    pub fn set_running(&self) {
        let path = format!("{}/status?fieldManager=kubelet", self.object.path);
        api::send(Method::PATCH, &path, &self.status).unwrap();
    }
}

/// Renews their Leases for good, as kubelets would, or the nodes and their pods would turn unready.
fn add_nodes(nodes: &[(String, Ipv4Addr)]) {
    let add = |(name, ip): &(String, Ipv4Addr)| {
        Object::create(None, &manifests::node(name, *ip, AGENT_LABEL));
        // A Lease that Kubernetes first sees with no time never counts as renewed.
        let now = MicroTime(Timestamp::now());
        let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now});
        Object::create(Some("kube-node-lease"), &resource("Lease", name, &spec))
    };
    let leases: Vec<_> = nodes.iter().map(add).collect();
    let pause = Duration::from_secs(1).min(Duration::from_secs(15).div_f64(nodes.len() as f64));
    thread::spawn(move || {
        for lease in leases.iter().cycle() {
            let renewal = json!({"spec": {"renewTime": MicroTime(Timestamp::now())}});
            api::send(Method::PATCH, &lease.path, &renewal).ok();
            thread::sleep(pause);
        }
    });
}

/// Answers the agents' checks at every pod's address, and on no interface but loopback.
fn serve_health() {
    let listener = block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind_device(Some(b"lo"))?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::UNSPECIFIED, manifests::HEALTH_PORT).into())?;
        socket.listen(1024)?.into_std()
    });
    let listener = listener.unwrap();
    listener.set_nonblocking(false).unwrap();
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            connection.set_read_timeout(Some(Duration::from_secs(1))).ok();
            if connection.read(&mut [0; 1024]).is_ok() {
                let reply = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok";
                connection.write_all(reply).ok();
            }
        }
    });
}
