//! What `proconsul convert` prints for the jobs in `tests/jobs`, as a cluster takes it.

use crate::support::*;

fn convert(arguments: &[&str], input: &str) -> Result<String, String> {
    tools::try_run(env!("CARGO_BIN_EXE_proconsul"), &[&["convert"], arguments].concat(), input)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(tools::repository("tests/jobs").join(file)).unwrap()
}

/// The pod templates in the output's comments, with a web server for each container.
fn pod_templates(output: &str) -> Vec<Value> {
    let template = |document: &str| {
        let lines = document.lines().filter_map(|line| line.strip_prefix("#   "));
        let yaml = lines.collect::<Vec<_>>().join("\n");
        let mut template: Value = serde_yaml::from_str(&yaml).unwrap();
        let server = merged(manifests::web_container(), &json!({"ports": null}));
        for container in template["spec"]["containers"].as_array_mut().unwrap() {
            *container = merged(server.clone(), container);
        }
        template
    };
    output.split("---\n").filter(|document| document.contains("\n#   ")).map(template).collect()
}

fn deployment(template: &Value) -> Value {
    let selector = json!({"matchLabels": template["metadata"]["labels"]});
    manifests::resource("Deployment", "web", &json!({"selector": selector, "template": template}))
}

#[test]
fn every_snapshot_and_its_pod_templates_are_accepted() {
    let ns = Namespace::new("snapshots");
    let files = std::fs::read_dir(tools::repository("tests/jobs")).unwrap();
    let files = files.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> =
        files.filter_map(|it| it.strip_suffix(".nomad.hcl").map(String::from)).collect();
    assert!(!names.is_empty());

    for name in names {
        let snapshot = read(&format!("{name}.snap"));
        let (_header, output) = snapshot.split_once("\n---\n").unwrap();
        let apply = ["apply", "--dry-run=server", "--namespace", &ns.name, "--filename=-"];

        let result = tools::try_run("kubectl", &apply, output);

        assert!(result.is_ok(), "{name}: {result:?}");
        let templates = pod_templates(output);
        assert!(!templates.is_empty(), "{name}");
        for template in templates {
            // Only a server-side apply refuses a port that is listed twice, and only a pod is
            // checked in full against the node's network.
            let mut pod = merged(json!({"apiVersion": "v1", "kind": "Pod"}), &template);
            pod["metadata"]["name"] = "web".into();
            let apply = [&apply[..], &["--server-side"]].concat();
            let result = tools::try_run("kubectl", &apply, &pod.to_string());
            assert!(result.is_ok(), "{name}: {result:?}");
        }
    }
}

#[test]
fn a_converted_job_registers_its_pod_and_replaces_it_when_it_fails() {
    let app = App::new("convert");
    let variable = format!("-var=service={}", app.service());
    let output = convert(&["--strict", &variable, "-"], &read("web.nomad.hcl")).unwrap();
    tools::run("kubectl", &["apply", "--namespace", &app.ns.name, "--filename=-"], &output);
    app.ns.create(&deployment(&pod_templates(&output)[0]));

    // The Deployment is available only once the readiness gate has opened.
    let pod = app.ns.await_deployment("web").remove(0);
    let registration = format!("shop-web-{}", app.service());
    let instance = |pod: &Pod| Instance::new(app.consul.agent_on(&pod.node), &registration, pod);
    instance(&pod).await_passing(&["alive", "page", "pod-ready"]);
    instance(&pod).await_check("alive", "passing", "server exits 0");
    instance(&pod).await_service(&json!({
        "Service": app.service(),
        "Port": 8080,
        "Tags": ["on", format!("at={}:8080", pod.ip)],
        "Meta": {"alloc": pod.uid},
    }));

    pod.script_exits(2);

    pod.await_deleted();
    instance(&pod).await_gone();
    let successor = app.ns.await_deployment("web").remove(0);
    instance(&successor).await_passing(&["alive", "page", "pod-ready"]);
}

#[test]
fn a_loss_fails_only_a_strict_run() {
    let job = "tests/jobs/native.nomad.hcl";
    let output = convert(&[job], "").unwrap();
    assert!(
        output.contains("kind: ServiceRegistration") && !output.contains("warning"),
        "{output}"
    );

    let printed = convert(&["--strict", job], "").unwrap_err();

    assert!(printed.contains(&format!("warning: {job}:16:7: tags is left out")), "{printed}");
    assert!(!printed.contains("kind:"), "{printed}");
}

#[test]
fn a_warning_of_no_loss_passes_a_strict_run() {
    let job = "job \"a\" {\ngroup \"g\" {\nservice { task = \"gone\" }\n}\n}";
    assert!(convert(&["--strict", "-"], job).unwrap().contains("name: a-g\n"));
}

#[test]
fn a_run_goes_on_past_a_bad_file_and_ends_with_a_summary() {
    let (folder, bad) = (tempfile::tempdir().unwrap(), "job \"a\" {\n  b = ?\n}");
    for name in ["web.nomad.hcl", "native.nomad.hcl"] {
        std::fs::write(folder.path().join(name), read(name)).unwrap();
    }
    let folder = folder.path().to_str().unwrap();

    let printed = convert(&["-", folder], bad).unwrap_err();

    for words in [
        "error: <stdin>:2:7: ",
        "name: shop-web-storefront\n",
        "summary: 2 of 3 files converted, 1 with a loss; 1 failed",
    ] {
        assert!(printed.contains(words), "{printed}");
    }
    let printed = convert(&["--strict", "-", "tests/jobs/web.nomad.hcl"], bad).unwrap_err();
    assert!(!printed.contains("kind:"), "{printed}");
}

#[test]
fn variables_come_from_the_environment_and_from_files() {
    let program = env!("CARGO_BIN_EXE_proconsul");
    let command = ["NOMAD_VAR_service=a", program, "convert", "tests/jobs/web.nomad.hcl"];
    assert!(tools::run("env", &command, "").contains("name: shop-web-a\n"));

    let command = [&command[..], &["-var-file", "-"]].concat();
    assert!(tools::run("env", &command, "service = \"b\"").contains("name: shop-web-b\n"));
}

#[test]
fn an_empty_variable_of_the_environment_counts_as_unset() {
    let empty = ["PROCONSUL_VAR=", "PROCONSUL_VAR_FILE=", "PROCONSUL_STRICT="];
    let command = [env!("CARGO_BIN_EXE_proconsul"), "convert", "tests/jobs/web.nomad.hcl"];
    let output = tools::run("env", &[empty, command].concat(), "");
    assert!(output.contains("name: shop-web-storefront\n"), "{output}");
}
