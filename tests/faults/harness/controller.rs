//! `proconsul run`, or another of its commands, as a child process.

use std::{
    collections::BTreeMap,
    fs,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::support::{
    Duration, Metrics, await_eq, await_that,
    runtime::{block_on, http_client},
    tools,
};

/// A controller that has not started yet.
pub struct Launch {
    program: PathBuf,
    variables: BTreeMap<String, String>,
    flags: BTreeMap<&'static str, String>,
    files: TempDir,
}

impl Launch {
    pub fn new(kubeconfig: &str) -> Self {
        let launch = Self {
            program: env!("CARGO_BIN_EXE_proconsul").into(),
            // The developer's own `CONSUL_…` variables must not point it anywhere else.
            variables: std::env::vars().filter(|(name, _)| name == "RUST_LOG").collect(),
            flags: BTreeMap::new(),
            files: TempDir::new().unwrap(),
        };
        let path = launch.file("kubeconfig", kubeconfig);
        launch.env("KUBECONFIG", &path)
    }

    /// Runs the last release in place of the code under test.
    pub fn released(self) -> Self {
        Self { program: tools::released("proconsul"), ..self }
    }

    /// Writes a file that lasts as long as the controller, and returns its path.
    pub fn file(&self, name: &str, content: &str) -> String {
        replace(self.files.path(), name, content)
    }

    pub fn flag(mut self, flag: &'static str, value: &str) -> Self {
        self.flags.insert(flag, value.into());
        self
    }

    /// Sets a flag to the path of a new file, which is named after it.
    pub fn file_flag(self, flag: &'static str, content: &str) -> Self {
        let path = self.file(flag, content);
        self.flag(flag, &path)
    }

    pub fn without(mut self, flag: &str) -> Self {
        self.flags.remove(flag);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn start(self) -> Controller {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        self.spawn(&["run", &format!("--listen={address}")], Some(address))
    }

    /// Runs `proconsul purge` with the same flags. It must end with `code`, and what it printed is returned.
    #[track_caller]
    pub fn purge(self, arguments: &[&str], code: i32) -> String {
        let mut process =
            self.without("resync-interval").spawn(&[&["purge"], arguments].concat(), None);
        process.await_exit(code);
        process.log()
    }

    /// The same for `proconsul diff`.
    #[track_caller]
    pub fn diff(self, arguments: &[&str], code: i32) -> String {
        let mut process = self.spawn(&[&["diff"], arguments].concat(), None);
        process.await_exit(code);
        process.log()
    }

    fn spawn(self, arguments: &[&str], address: Option<SocketAddr>) -> Controller {
        let log = fs::File::create(self.files.path().join("log")).unwrap();
        let mut command = Command::new(self.program);
        command.env_clear().envs(self.variables).args(arguments);
        command.args(self.flags.iter().map(|(flag, value)| format!("--{flag}={value}")));
        command.stdout(log.try_clone().unwrap()).stderr(log);
        Controller { child: command.spawn().unwrap(), address, files: self.files }
    }
}

/// Renames the file into place, as the kubelet does with a Secret.
fn replace(folder: &Path, name: &str, content: &str) -> String {
    let (draft, path) = (folder.join("draft"), folder.join(name));
    fs::write(&draft, content).unwrap();
    fs::rename(draft, &path).unwrap();
    path.to_str().unwrap().into()
}

pub struct Controller {
    child: Child,
    address: Option<SocketAddr>,
    files: TempDir,
}

impl Controller {
    pub fn log(&self) -> String {
        fs::read_to_string(self.files.path().join("log")).unwrap_or_default()
    }

    /// Changes the file behind a [`Launch::file_flag`].
    pub fn rewrite(&self, flag: &str, content: &str) {
        replace(self.files.path(), flag, content);
    }

    /// The status code of one of its endpoints.
    pub fn probe(&self, path: &str) -> Option<u16> {
        let request = http_client()
            .get(format!("http://{}{path}", self.address?))
            .timeout(Duration::from_secs(5));
        block_on(async { request.send().await }).ok().map(|response| response.status().as_u16())
    }

    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        self.address.unwrap()
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::scrape(self.address())
    }

    /// Waits until the samples that [`Metrics::sum`] picks add up to `value`.
    #[track_caller]
    pub fn await_metric(&self, selector: &str, value: u32) {
        await_eq(selector, || self.metrics().sum(selector), &Some(value.into()));
    }

    #[track_caller]
    pub fn await_ok(&self, path: &str) {
        await_eq(path, || self.probe(path), &Some(200));
    }

    pub fn signal(&self, name: &str) {
        tools::run("sh", &["-c", &format!("kill -s {name} {}", self.child.id())], "");
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Asks it to stop, which must end in exit code 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal("TERM");
        self.await_exit(0);
    }

    #[track_caller]
    pub fn await_exit(&mut self, code: i32) {
        let exit = await_that(
            "the controller to exit",
            || self.child.try_wait().unwrap(),
            Option::is_some,
        );
        assert_eq!(exit.unwrap().code(), Some(code));
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let exit = self.child.try_wait().ok().flatten();
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- log of controller {} (exit: {exit:?})\n{}", self.child.id(), self.log());
        }
    }
}
