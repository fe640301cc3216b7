//! Real servers as PID 1. Each treats a stray child in its own way, and none may ever see one.

use std::thread;

use crate::{release::*, support::*};

struct Server {
    name: &'static str,
    image: &'static str,
    start: &'static [&'static str],
    check: &'static [&'static str],
    /// A second check, which passes and is in mid-run nearly all the time.
    slow_check: &'static [&'static str],
    hang: &'static [&'static str],
    resume: &'static [&'static str],
    /// What it logs once, when it starts to serve.
    ready: &'static str,
}

/// What these servers log about a child that they did not start, or a crash.
const HARM: [&str; 5] =
    ["untracked child", "unknown process", "not found, pid", "by signal", "terminating"];

const POSTGRES: Server = Server {
    name: "postgres",
    image: "PROCONSUL_TEST_SERVERS_IMAGE",
    start: &[
        "sh",
        "-c",
        "initdb -N -A trust --no-locale /tmp/db >/dev/null && \
        echo 'create table t ()' | postgres --single -F -D /tmp/db postgres >/dev/null && \
        exec postgres -F -D /tmp/db -k /tmp -c max_prepared_transactions=1",
    ],
    check: &["sh", "-c", "psql -h /tmp postgres -c 'table t' || exit 2"],
    slow_check: &["sh", "-c", "psql -h /tmp postgres -c 'select pg_sleep(5)' || exit 2"],
    hang: &["psql", "-h/tmp", "postgres", "-c", "begin; lock t; prepare transaction 'hang'"],
    resume: &["psql", "-h/tmp", "postgres", "-c", "rollback prepared 'hang'"],
    ready: "ready to accept connections",
};

const REDIS: Server = Server {
    name: "redis",
    image: "PROCONSUL_TEST_SERVERS_IMAGE",
    start: &["redis-server", "--save", ""],
    check: &["sh", "-c", "redis-cli set probe 1 | grep OK || exit 2"],
    slow_check: &["sh", "-c", "sleep 5 && redis-cli ping || exit 2"],
    hang: &["redis-cli", "client", "pause", "600000", "write"],
    resume: &["redis-cli", "client", "unpause"],
    ready: "Ready to accept connections",
};

const REDIS_WITH_NO_SHELL: Server = Server {
    name: "bare-redis",
    image: "PROCONSUL_TEST_BARE_REDIS_IMAGE",
    check: &["redis-cli", "set", "probe", "1"],
    slow_check: &["redis-cli", "-r", "2", "-i", "3", "ping"],
    ..REDIS
};

const NGINX: Server = Server {
    name: "nginx",
    image: "PROCONSUL_TEST_SERVERS_IMAGE",
    start: &[
        "sh",
        "-c",
        "cd /tmp; echo 'daemon off; pid pid; error_log stderr notice; events {} http { access_log off; \
        client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; \
        server { listen 8080; return 200; } }' >conf; exec nginx -e stderr -p /tmp -c conf",
    ],
    check: &["sh", "-c", "wget -q -O- http://127.0.0.1:8080/ || exit 2"],
    slow_check: &["sh", "-c", "sleep 5 && kill -0 1 || exit 2"],
    hang: &["sh", "-c", "kill -STOP $(ps | awk '/[w]orker process/ { print $1 }')"],
    resume: &["sh", "-c", "kill -CONT $(ps | awk '/[w]orker process/ { print $1 }')"],
    ready: "start worker process ",
};

const CHECKS: &[&str] = &["pod-ready", "query", "slow"];

impl Server {
    fn deploy(&self, app: &App) -> Pod {
        let container = json!({
            "name": "server", "image": tools::variable(self.image), "imagePullPolicy": "IfNotPresent",
            "command": self.start, "securityContext": {"runAsUser": 65534},
        });
        let template = manifests::web_pod(&json!({"containers": [container]}));
        app.ns.create(&manifests::workload("StatefulSet", 1, &template));
        app.register(&json!({"port": 8080, "checks": [
            {"name": "query", "interval": "2s", "timeout": "3s", "script": {"command": self.check}},
            {"name": "slow", "interval": "1s", "timeout": "1m", "script": {"command": self.slow_check}},
        ]}));
        let pods = app.await_pods::<1>();
        app.await_passing(&pods, CHECKS);
        pods[0].clone()
    }

    fn hang(&self, app: &App, pod: &Pod) {
        pod.exec_in("server", self.hang);
        app.instance(pod).await_check("query", "critical", "timed out");
    }

    #[track_caller]
    fn assert_unharmed(&self, pod: &Pod) {
        let log = pod.log();
        assert!(!HARM.iter().any(|words| log.contains(words)), "{log}");
        assert_eq!(log.matches(self.ready).count(), 1, "{log}");
        assert_eq!(pod.object().status()["containerStatuses"][0]["restartCount"], 0);
        if self.image != REDIS_WITH_NO_SHELL.image {
            await_that(&format!("no zombie under {}", self.name), || pod.zombies(), Vec::is_empty);
        }
    }
}

fn side_by_side<T: Sync, R: Send>(all: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = all.iter().map(|each| scope.spawn(|| work(each))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn each_is_checked_hangs_outlives_an_upgrade_and_is_restarted_with_no_harm_in_its_log() {
    let servers = [&POSTGRES, &REDIS, &REDIS_WITH_NO_SHELL, &NGINX];
    let mut apps = servers.map(|server| App::new(server.name));
    let release = Release::serving(&mut apps);
    release.install(&json!({}));
    let pairs: Vec<_> = servers.into_iter().zip(&apps).collect();
    let running = side_by_side(&pairs, |&(server, app)| {
        let pod = server.deploy(app);
        server.hang(app, &pod);
        pod.exec_in("server", server.resume);
        app.instance(&pod).await_passing(CHECKS);
        server.assert_unharmed(&pod);
        app.watch(&json!({"limit": 3}));
        (server, app, pod)
    });

    let in_service: Vec<_> =
        running.iter().map(|(_, app, pod)| (*app, std::slice::from_ref(pod))).collect();
    without_a_blip(&in_service, || release.upgrade(&json!({"maxHeldShells": 100})));

    side_by_side(&running, |(server, app, pod)| {
        server.hang(app, pod);
        server.assert_unharmed(pod);
        pod.await_deleted();
        // A server can take longer to start than its checks take to fail three times.
        let policy = app.ns.object("CheckRestart", "web");
        policy.edit(&json!({"grace": "5m"}));
        let successor = app.await_pods::<1>();
        app.await_passing(&successor, CHECKS);
        policy.await_status(&json!({"restarts": 1}));
        server.assert_unharmed(&successor[0]);
        unregister(app);
    });
}
