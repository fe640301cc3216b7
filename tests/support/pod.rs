//! One pod, told apart from a successor of the same name by its UID.

use std::time::Duration;

use kube::{Api, api::AttachParams};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::{Object, api, await_that, items, runtime::block_on, text};

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub ip: String,
    pub node: String,
    container: String,
}

impl Pod {
    /// The pod in this JSON, if it has an IP, its containers run, and it is not terminating.
    pub fn running(pod: &Value) -> Option<Self> {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let containers = items(&status["containerStatuses"]);
        let started = !containers.is_empty()
            && containers.iter().all(|it| it["state"]["running"].is_object());
        (started && status["podIP"].is_string() && metadata["deletionTimestamp"].is_null()).then(
            || Self {
                namespace: text(&metadata["namespace"]).into(),
                name: text(&metadata["name"]).into(),
                uid: text(&metadata["uid"]).into(),
                ip: text(&status["podIP"]).into(),
                node: text(&pod["spec"]["nodeName"]).into(),
                container: text(&pod["spec"]["containers"][0]["name"]).into(),
            },
        )
    }

    pub fn object(&self) -> Object {
        Object::at("Pod", Some(&self.namespace), &self.name)
    }

    fn lives_in(&self, pod: &Value) -> bool {
        pod["metadata"]["uid"] == self.uid && pod["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn is_deleted(&self) -> bool {
        !self.lives_in(&self.object().get())
    }

    #[track_caller]
    pub fn assert_alive(&self) {
        assert!(!self.is_deleted(), "pod {} was deleted", self.name);
    }

    /// Waits until the pod is terminating or gone.
    #[track_caller]
    pub fn await_deleted(&self) {
        self.object().await_object("to be deleted", |pod| (!self.lives_in(pod)).then_some(()));
    }

    /// Sets a label, or with `None` removes it.
    pub fn label(&self, key: &str, value: Option<&str>) {
        self.object().patch(&json!({"metadata": {"labels": {key: value}}}));
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn exec_in(&self, container: &str, command: &[&str]) -> String {
        let pods =
            Api::<k8s_openapi::api::core::v1::Pod>::namespaced(api::client(), &self.namespace);
        let run = async {
            let params = AttachParams::default().container(container).stderr(false);
            let mut process = pods.exec(&self.name, command.to_vec(), &params).await.unwrap();
            let (mut stdout, status) = (process.stdout().unwrap(), process.take_status().unwrap());
            let mut output = String::new();
            (tokio::join!(stdout.read_to_string(&mut output), status).1, output)
        };
        let (status, output) =
            block_on(async { tokio::time::timeout(Duration::from_mins(1), run).await })
                .unwrap_or_else(|_| panic!("{command:?} hangs in {}", self.name));
        let verdict = status.as_ref().and_then(|status| status.status.as_deref());
        assert_eq!(
            verdict,
            Some("Success"),
            "{command:?} failed in {}: {status:?} {output}",
            self.name
        );
        output.trim().into()
    }

    /// Runs a script in the first container.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.exec_in(&self.container, &["sh", "-c", script])
    }

    #[track_caller]
    pub fn await_file(&self, path: &str) {
        self.sh(&format!("until [ -e {path} ]; do sleep 0.1; done"));
    }

    /// How many processes have a command line that matches. `[s]leep` does not match the search itself.
    pub fn processes(&self, pattern: &str) -> usize {
        let script = format!(
            "for p in /proc/[0-9]*; do tr '\\0' ' ' <$p/cmdline; echo; done | grep '{pattern}'; :"
        );
        self.sh(&script).lines().count()
    }

    /// The processes that PID 1 has adopted, dead or alive, if it starts none itself.
    pub fn adopted(&self) -> Vec<String> {
        self.process_table().filter(|line| line.starts_with("1 ")).collect()
    }

    /// The dead processes that PID 1 has not collected.
    pub fn zombies(&self) -> Vec<String> {
        self.process_table().filter(|line| line.starts_with("1 Z")).collect()
    }

    /// Each line is a process's parent, state and name.
    fn process_table(&self) -> impl Iterator<Item = String> {
        let table = self.sh("ps -o ppid,stat,comm");
        let lines = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        lines.collect::<Vec<_>>().into_iter()
    }

    pub fn log(&self) -> String {
        text(&api::get(&format!("{}/log?", self.object().path)).unwrap()).into()
    }

    /// Sets the exit code of [`script_check`](super::script_check) in the first container.
    pub fn script_exits(&self, code: u8) {
        self.script_exits_in(&self.container, code);
    }

    pub fn script_exits_in(&self, container: &str, code: u8) {
        // Renamed into place, so that no run reads half a file.
        self.exec_in(
            container,
            &["sh", "-c", &format!("echo {code} >/tmp/next && mv /tmp/next /tmp/code")],
        );
    }

    /// Waits until [`script_check`](super::script_check) has given `count` more results, going by the
    /// pod's own record, and calls `invariant` at every look.
    #[track_caller]
    pub fn await_runs_while(&self, count: u32, invariant: impl Fn()) {
        let runs = || {
            invariant();
            self.sh("cat /tmp/runs 2>/dev/null | wc -l").parse::<u32>().unwrap()
        };
        // A run is recorded as it starts, so only the next one shows that it has ended.
        let goal = runs() + count + 1;
        await_that(&format!("run {goal} in {}", self.name), runs, |runs| *runs >= goal);
    }

    /// Returns once a run of [`hanging_check`](super::manifests::hanging_check) hangs.
    pub fn hang_script(&self) {
        self.sh("touch /tmp/hang");
        self.await_file("/tmp/hanging");
    }

    /// Takes away the pod's routes, so that nothing gets an answer from it but its own localhost.
    pub fn cut_off(&self) {
        self.sh("ip route flush dev eth0");
    }

    /// Decides whether the web server finds a page. [`http_check`](super::http_check) asks for `health`.
    pub fn serves(&self, page: &str, found: bool) {
        self.sh(&format!("{} /tmp/www/{page}", if found { "touch" } else { "rm" }));
    }
}
