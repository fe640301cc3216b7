//! Ten Consul client agents and their server, each a process with a loopback address of its own.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::{child, http::Connection, machine, poll};
use crate::support::{await_eq, items};

pub const COUNT: usize = 10;
/// Not Consul's own, which an agent of the developer's may hold on every address.
pub const PORT: u16 = 18500;
pub const SERVER: Ipv4Addr = Ipv4Addr::new(127, 85, 0, 100);

/// The address of the agent, and of the made-up node, with this index.
pub fn ip(index: usize) -> Ipv4Addr {
    Ipv4Addr::new(127, 85, 0, u8::try_from(index + 1).unwrap())
}

pub struct Agents {
    pub clients: Vec<Agent>,
    server: Agent,
}

impl Agents {
    /// Returns once all have joined. They hold no services.
    pub fn start() -> Self {
        let mut server = Agent::spawn(SERVER);
        server.await_answer();
        let mut clients: Vec<_> = (0..COUNT).map(|index| Agent::spawn(ip(index))).collect();
        for client in &mut clients {
            client.await_answer();
        }
        let nodes = || {
            let reply = server.connect().call("GET", "/v1/catalog/nodes", "").unwrap().1;
            items(&serde_json::from_str(&reply).unwrap_or_default()).len()
        };
        await_eq("the number of Consul nodes", nodes, &(COUNT + 1));
        Self { clients, server }
    }

    /// Returns when the agents, which share them evenly, were seen to hold this many services.
    pub fn await_services(&self, total: usize) -> Instant {
        for (index, agent) in self.clients.iter().enumerate() {
            agent.await_services((total + COUNT - 1 - index) / COUNT);
        }
        Instant::now()
    }

    /// Waits until the agents have told the server of this many services.
    pub fn await_catalog(&self, total: usize) {
        let listed = || {
            let checks = self.server.connect().call("GET", "/v1/health/state/passing", "");
            checks.unwrap().1.matches(":pod-ready\"").count()
        };
        poll("the catalog to fill", Duration::from_secs(1), || listed() == total);
    }
}

pub struct Agent {
    ip: Ipv4Addr,
    process: Child,
    folder: TempDir,
}

impl Agent {
    /// A server with no client agents.
    pub fn lone_server() -> Self {
        let mut server = Self::spawn(SERVER);
        server.await_answer();
        let code = || server.connect().call("GET", "/v1/catalog/nodes", "").unwrap().0;
        await_eq("the server's answer", code, &200);
        server
    }

    fn spawn(ip: Ipv4Addr) -> Self {
        let (folder, number) = (TempDir::new().unwrap(), ip.octets()[3]);
        let config = json!({
            "node_name": format!("agent-{number}"),
            // Fixed, so that the server knows it again when it has lost its data.
            "node_id": format!("00000000-0000-4000-8000-{number:012}"),
            "bind_addr": ip, "client_addr": ip, "data_dir": folder.path(),
            "server": ip == SERVER, "bootstrap": ip == SERVER,
            "retry_join": [format!("{SERVER}:18301")], "retry_interval": "200ms",
            "ports": {"http": PORT, "server": 18300, "serf_lan": 18301, "serf_wan": -1, "dns": -1, "grpc": -1},
            "performance": {"raft_multiplier": 1}, "disable_update_check": true, "log_level": "err",
        });
        let path = folder.path().join("config.json");
        fs::write(&path, config.to_string()).unwrap();
        let log = fs::File::create(folder.path().join("log")).unwrap();
        let mut command = child("consul");
        command.args(["agent", "-config-file"]).arg(path).stdin(Stdio::null());
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { ip, process, folder }
    }

    pub fn address(&self) -> SocketAddr {
        (self.ip, PORT).into()
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address()).unwrap()
    }

    /// Returns when it was seen to take connections.
    fn await_answer(&mut self) -> Instant {
        poll("an agent to answer", Duration::from_millis(5), || {
            if let Some(exit) = self.process.try_wait().unwrap() {
                let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
                panic!("the agent at {} ended with {exit}:\n{log}", self.ip);
            }
            Connection::open(self.address()).is_ok()
        })
    }

    /// Waits until a list of checks shows that this many pods have answered their HTTP check.
    pub fn await_probed(&self, list: &str, pods: usize) {
        poll("every pod to be probed", Duration::from_secs(1), || {
            self.connect().call("GET", list, "").unwrap().1.matches(": 200 OK").count() >= pods
        });
    }

    /// User and system time so far, in seconds.
    pub fn cpu(&self) -> f64 {
        machine::cpu_of(self.process.id())
    }

    pub fn kill(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }

    /// Starts a killed agent again with no data, and returns when it took connections.
    pub fn revive(&mut self) -> Instant {
        *self = Self::spawn(self.ip);
        self.await_answer()
    }

    /// By ID.
    pub fn services(&self) -> Map<String, Value> {
        serde_json::from_value(self.connect().get("/v1/agent/services")).unwrap()
    }

    /// Returns when it was seen to hold this many services.
    ///
    /// It counts the file that the agent writes for each. Asking for the list as often would slow
    /// the agent down.
    pub fn await_services(&self, count: usize) -> Instant {
        let folder = self.folder.path().join("services");
        let is_whole = |path: &PathBuf| path.extension().is_none();
        poll(&format!("{count} services at {}", self.ip), Duration::from_millis(20), || {
            let files = fs::read_dir(&folder).into_iter().flatten().flatten();
            files.map(|file| file.path()).filter(is_whole).count() >= count
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
    }
}
