//! The controller under measurement, as a child process, and what `/proc` says of it.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{
    child,
    http::{Connection, metric},
    machine,
};
use crate::support::tools;

pub struct Controller {
    pub started: Instant,
    process: Child,
    pub address: SocketAddr,
    folder: TempDir,
}

#[derive(Clone, Copy)]
pub enum Build {
    Measured,
    /// The last release, as a baseline.
    Released,
}

impl Build {
    fn binary(self) -> String {
        tools::variable(match self {
            Self::Measured => "CONTROLLER_BINARY",
            Self::Released => "RELEASED_BINARY",
        })
    }
}

/// Keeps a controller, and its Lease, to one namespace.
pub fn flags_for(namespace: &str) -> Vec<String> {
    vec![format!("--namespaces={namespace}"), format!("--lease-namespace={namespace}")]
}

impl Controller {
    pub fn start(kubeconfig: &str, flags: &[String]) -> Self {
        Self::start_build(Build::Measured, kubeconfig, flags)
    }

    pub fn start_build(build: Build, kubeconfig: &str, flags: &[String]) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("kubeconfig");
        fs::write(&path, kubeconfig).unwrap();
        let log = fs::File::create(folder.path().join("log")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = child(&build.binary());
        command.envs(allocator_settings());
        command.arg("run").args(flags).arg(format!("--listen={address}")).env("KUBECONFIG", path);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self { started: Instant::now(), process: command.spawn().unwrap(), address, folder }
    }

    fn proc(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.process.id())
    }

    /// User and system time so far, in seconds.
    pub fn cpu(&self) -> f64 {
        machine::cpu_of(self.process.id())
    }

    /// The same to the nanosecond, for the threads that have not ended.
    pub fn exact_cpu(&self) -> f64 {
        let threads = fs::read_dir(self.proc("task")).unwrap().flatten();
        let stats = threads.filter_map(|it| fs::read_to_string(it.path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e9
    }

    /// Sleeps, and returns the CPU that it used meanwhile.
    pub fn millicores_over(&self, span: Duration) -> f64 {
        let (before, start) = (self.cpu(), Instant::now());
        sleep(span);
        1000.0 * (self.cpu() - before) / start.elapsed().as_secs_f64()
    }

    /// In MiB.
    pub fn memory(&self) -> f64 {
        machine::mebibytes(&self.proc("status"), "VmRSS")
    }

    /// In MiB.
    pub fn peak_memory(&self) -> f64 {
        machine::mebibytes(&self.proc("status"), "VmHWM")
    }

    pub fn sockets(&self) -> usize {
        let files = fs::read_dir(self.proc("fd")).unwrap().flatten();
        let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    /// Nothing if it serves no such gauge.
    pub fn gauge(&self, name: &str) -> Option<f64> {
        let page = Connection::open(self.address).unwrap().call("GET", "/metrics", "").unwrap().1;
        metric(&page, |series| series.split('{').next() == Some(name))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let exit = self.process.try_wait().ok().flatten();
        if exit.is_some() || std::thread::panicking() {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the end of the controller's log (exit: {exit:?})\n{last}");
            self.process.kill().ok();
        } else {
            // Asked to stop, it releases the Lease, so the next one need not wait.
            tools::run("sh", &["-c", &format!("kill {}", self.process.id())], "");
        }
        self.process.wait().ok();
    }
}

/// As the image has them.
fn allocator_settings() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("../../../Dockerfile").lines();
    let variables = lines.filter_map(|line| line.strip_prefix("ENV ")?.split_once('='));
    variables.filter(|(name, _)| name.starts_with("MIMALLOC_"))
}
