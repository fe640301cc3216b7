//! A real Prometheus, which scrapes one controller and evaluates the chart's alerts.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::support::{
    runtime::{block_on, http_client},
    *,
};

fn shipped() -> String {
    fs::read_to_string(tools::repository("charts/proconsul/monitoring/alerts.yaml")).unwrap()
}

pub struct Prometheus {
    child: Child,
    address: SocketAddr,
    files: TempDir,
}

impl Prometheus {
    /// With the rule file as it is shipped, and nothing to scrape.
    pub fn with_shipped_rules() -> Self {
        Self::start(&shipped(), &[])
    }

    /// The rules are those that are shipped, except that none waits for minutes before it fires.
    pub fn scraping(target: SocketAddr) -> Self {
        let shipped = shipped();
        let rules: Vec<_> = shipped.lines().filter(|it| !it.trim().starts_with("for: ")).collect();
        Self::start(&rules.join("\n"), &[target])
    }

    fn start(rules: &str, targets: &[SocketAddr]) -> Self {
        let files = TempDir::new().unwrap();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "proconsul", "static_configs": [{"targets": targets}]}],
        });
        fs::write(files.path().join("rules.yaml"), rules).unwrap();
        fs::write(files.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let child = Command::new("prometheus")
            .arg(format!("--web.listen-address={address}"))
            .current_dir(files.path())
            .stderr(fs::File::create(files.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Self { child, address, files }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let mut reply: Value = eventually("Prometheus to answer", || {
            let request = http_client().get(format!("http://{}/api/v1/{path}", self.address));
            block_on(async { request.send().await?.error_for_status()?.json().await })
                .map_err(|error: reqwest::Error| error.to_string())
        });
        reply["data"].take()
    }

    /// The labels of each alert that is firing.
    #[track_caller]
    fn firing(&self) -> Vec<Value> {
        let all = self.get("alerts");
        let firing = items(&all["alerts"]).iter().filter(|it| it["state"] == "firing");
        firing.map(|alert| alert["labels"].clone()).collect()
    }

    /// Waits for an alert of this name that has these labels, among others.
    #[track_caller]
    pub fn await_alert(&self, name: &str, labels: &Value) {
        let is_wanted = |it: &Value| it["alertname"] == name && merged(it.clone(), labels) == *it;
        await_that(
            &format!("{name} with {labels}"),
            || self.firing(),
            |all| all.iter().any(is_wanted),
        );
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.files.path().join("log")).unwrap_or_default();
            eprintln!("--- log of Prometheus\n{log}");
        }
    }
}
