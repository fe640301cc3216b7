//! The commands for a running installation, as a user runs them.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Namespace, eventually, tools};

/// Someone with a kubeconfig, who works in one namespace.
pub struct User {
    namespace: String,
    folder: TempDir,
}

impl User {
    pub fn administrator(ns: &Namespace) -> Self {
        Self::named(ns, None)
    }

    /// Has the built-in role `view` in the namespace, and no other right.
    pub fn viewer(ns: &Namespace) -> Self {
        ns.create(&json!({
            "kind": "RoleBinding", "metadata": {"name": "viewer"},
            "roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": ns.name}],
        }));
        Self::named(ns, Some(&ns.name))
    }

    fn named(ns: &Namespace, name: Option<&str>) -> Self {
        let view = ["config", "view", "--minify", "--flatten", "--output=json"];
        let mut config: Value = serde_json::from_str(&tools::run("kubectl", &view, "")).unwrap();
        config["users"][0]["user"]["as"] = json!(name);
        let user = Self { namespace: ns.name.clone(), folder: TempDir::new().unwrap() };
        user.write("kubeconfig", &config.to_string());
        user
    }

    /// Writes a file where the commands run.
    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// Gives the exit code, and all that was printed.
    pub fn run(&self, line: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_proconsul"));
        command.env_clear().current_dir(self.folder.path());
        command.args(["--kubeconfig=kubeconfig", "-n", &self.namespace]).args(line.split(' '));
        let output = command.output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code().unwrap(), printed)
    }

    /// Runs the command until it exits with `code` and prints all of `words`.
    #[track_caller]
    pub fn await_output(&self, line: &str, code: i32, words: &[&str]) -> String {
        eventually(&format!("`{line}` to exit with {code}, and say {words:?}"), || {
            let (exit, printed) = self.run(line);
            let is_right = exit == code && words.iter().all(|words| printed.contains(words));
            if is_right { Ok(printed) } else { Err(format!("exit code {exit}, and\n{printed}")) }
        })
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        let (_, printed) = self.run(&format!("{line} -o json"));
        serde_json::from_str(&printed).expect(&printed)
    }
}
