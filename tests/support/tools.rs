//! The environment, the repository's files, and programs on `PATH`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[track_caller]
pub fn variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set: run these tests with `make test`"))
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary `proconsul` of the last release, or one of its `charts` or `crds`.
pub fn released(path: &str) -> PathBuf {
    Path::new(&variable("PROCONSUL_TEST_RELEASED_DIR")).join(path)
}

/// The documents of a YAML stream, less the empty ones.
#[track_caller]
pub fn documents(yaml: &str) -> Vec<serde_json::Value> {
    let parse = |document| serde::Deserialize::deserialize(document).expect(yaml);
    let all = serde_yaml::Deserializer::from_str(yaml).map(parse);
    all.filter(|document: &serde_json::Value| !document.is_null()).collect()
}

/// Runs a program in the repository's root. Either way, the result is what it printed.
pub fn try_run(program: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    let failed = |error| format!("{program} {}: {error}", arguments.join(" "));
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(repository(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child =
        command.stderr(Stdio::piped()).spawn().map_err(|error| failed(error.to_string()))?;
    // A program that exits without reading says why on its standard error.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        Ok(printed)
    } else {
        Err(failed(printed + &String::from_utf8_lossy(&output.stderr)))
    }
}

#[track_caller]
pub fn run(program: &str, arguments: &[&str], input: &str) -> String {
    match try_run(program, arguments, input) {
        Ok(output) => output,
        Err(error) => panic!("{error}"),
    }
}

/// The recent logs of every pod in a namespace. It never panics, as it runs while a test is failing.
pub fn pod_logs(namespace: &str) -> String {
    use super::{api, items, text};
    let pods = api::collection("Pod", Some(namespace));
    let list = api::get(&pods).unwrap_or_default();
    let log = |pod: &serde_json::Value| {
        let name = text(&pod["metadata"]["name"]);
        let log = api::get(&format!("{pods}/{name}/log?tailLines=2000")).unwrap_or_default();
        format!("--- log of {name}\n{}", text(&log))
    };
    items(&list["items"]).iter().map(log).collect()
}
