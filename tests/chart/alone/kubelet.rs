//! A kubelet restarts under the runs of scripts. It would disturb other tests, so it is in this suite.

use crate::{release::*, support::*};

#[test]
fn a_run_that_it_cuts_short_neither_passes_nor_fails() {
    let release = Release::alone();
    release.install(&json!({"replicaCount": 1}));
    let app = App::new("kubelet");
    let pod = app.run("web", &json!({}));
    let check = |name: &str, mode: &str, code: u8| {
        let script =
            format!("sleep 3; echo >>/tmp/{name}; echo run $(wc -l </tmp/{name}); exit {code}");
        merged(shell_check(name, &script), &json!({"timeout": "15s", "script": {"exec": mode}}))
    };
    app.register_checks(&[
        check("bad", "Auto", 2),
        check("bad-direct", "Direct", 2),
        check("good", "Auto", 0),
        check("good-direct", "Direct", 0),
    ]);
    let instance = app.instance(&pod);
    let expected = json!({"bad": "critical", "bad-direct": "critical", "good": "passing", "good-direct": "passing", "pod-ready": "passing"});
    let runs = || {
        ["bad", "bad-direct", "good", "good-direct"].map(|name| {
            let output = instance.check(name)["Output"].take();
            text(&output).trim().strip_prefix("run ").map_or(0, |run| run.parse::<u32>().unwrap())
        })
    };
    await_that("a first result of each", runs, |runs| !runs.contains(&0));

    let node_ip = pod.object().status()["hostIP"].take();
    let script = format!(
        "kill $(ps -o pid,args | awk '/[k]ubelet .*--node-ip.{}/ {{ print $1 }}')",
        text(&node_ip)
    );
    let container = manifests::container("restart", &script);
    let spec = json!({"nodeName": pod.node, "hostPID": true, "restartPolicy": "Never", "containers": [container]});
    let restart = app.ns.create(&manifests::resource("Pod", "restart", &spec));

    let assert_unchanged = || assert_eq!(instance.statuses(), expected);
    restart.await_object("to succeed", |it| {
        assert_unchanged();
        (it["status"]["phase"] == "Succeeded").then_some(())
    });
    let before = runs();
    await_that("two more runs of each", runs, |now| {
        assert_unchanged();
        now.iter().zip(before).all(|(now, before)| *now >= before + 2)
    });
    let metrics = Metrics::scrape(forward::forward(&release.await_leader(), 8080));
    assert!(
        metrics.sum(r#"proconsul_check_runs_total{result="none"}"#) > Some(0.0),
        "no run was cut"
    );
    unregister(&app);
}
