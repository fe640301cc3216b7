//! A cluster that is too large for this machine to run: a simulated API server, a simulated Consul and
//! simulated pods, on loopback. The controller is the real binary, with its default settings.
//!
//! They answer at once, in plain HTTP, and with no ACLs. So they show what the controller itself costs,
//! and nothing of what real servers could bear.

mod api;
mod catalog;
mod consul;
mod objects;
mod server;

use std::{
    sync::mpsc,
    time::{Duration, Instant},
};

use serde_json::json;

pub use self::objects::Size;
use self::{
    api::Api,
    consul::Consul,
    server::{Call, Connections, Server, Service},
};
use super::{controller::Controller, poll};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Agent,
    Catalog,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Catalog => "catalog",
        }
    }
}

pub struct Simulation {
    pub size: Size,
    mode: Mode,
    pub api: Server<Api>,
    pub consul: Server<Consul>,
    pub pods: Server<Pods>,
    /// How many pods have come and gone.
    visitors: usize,
}

/// Every pod's health page.
#[derive(Default)]
pub struct Pods {
    pub probes: usize,
}

impl Service for Pods {
    fn answer(&mut self, call: &Call<'_>, out: &mut Connections) {
        self.probes += 1;
        out.reply(call.caller, 200, "Connection: close\r\n", "ok");
        out.close(call.caller);
    }
}

impl Simulation {
    pub fn start(mode: Mode, size: Size) -> Self {
        rlimit::increase_nofile_limit(1 << 20).unwrap();
        let pods = Server::start(Pods::default());
        let api = Server::start(Api::new(size, pods.port));
        let consul = Server::start(Consul::new(if mode == Mode::Agent { size.nodes } else { 0 }));
        Self { size, mode, api, consul, pods, visitors: 0 }
    }

    pub fn start_controller(&self) -> Controller {
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it", "users": [{"name": "it", "user": {}}],
            "clusters": [{"name": "it", "cluster": {"server": format!("http://127.0.0.1:{}", self.api.port)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        });
        let host = if self.mode == Mode::Agent { "${node.ip}" } else { "127.0.0.1" };
        let flags = [
            format!("--consul-mode={}", self.mode.name()),
            format!("--consul-address=http://{host}:{}", self.consul.port),
            format!("--owner-id={}", objects::uid(1)),
        ];
        Controller::start(&kubeconfig.to_string(), &flags)
    }

    /// Returns when Consul was seen to hold every pod, and every status to say so.
    pub fn await_settled(&self) -> Instant {
        poll("every pod to be registered and reported", Duration::from_millis(100), || {
            self.is_settled()
        })
    }

    pub fn is_settled(&self) -> bool {
        self.consul.get().services == self.size.pods && self.api.get().is_reported()
    }

    /// Adds a running pod, and deletes it once it is registered. Gives the seconds that each of the two
    /// events took to reach Consul.
    pub fn add_and_delete_pod(&mut self) -> [f64; 2] {
        let (sender, counts) = mpsc::channel();
        self.consul.get().listener = Some(sender);
        self.visitors += 1;
        [("ADDED", self.size.pods + 1), ("DELETED", self.size.pods)].map(|(event, wanted)| {
            let start = Instant::now();
            self.api.edit(|api| api.announce_pod(event, self.size.pods + self.visitors));
            while counts.recv_timeout(Duration::from_mins(2)).expect("a write to Consul") != wanted
            {
            }
            start.elapsed().as_secs_f64()
        })
    }
}
