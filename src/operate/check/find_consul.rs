//! Finds the Consul that runs in the cluster, and works out the chart's values for it.

use std::{collections::BTreeMap, time::Duration};

use kube::api::ListParams;
use serde_json::{Value, json};

use super::report::{Proposal, Report};
use crate::{
    checks::Forwarded,
    kubernetes::{Collection, KubeClient},
    model::{
        health::{CheckResult, Status},
        instance::{Probe, TlsOptions},
        key::Key,
    },
    operate::json::{items, key_of, labelled},
};

const HTTP: u16 = 8500;
const HTTPS: u16 = 8501;
const TIMEOUT: Duration = Duration::from_secs(5);

/// The agents of a `DaemonSet`, or the servers behind a Service.
#[derive(Debug)]
struct Candidate {
    key: Key,
    has_agents: bool,
    port: u16,
    selector: Value,
}

/// What it says when it is asked with no token.
struct Answer {
    has_acls: bool,
}

pub async fn check(kube: &KubeClient, namespace: &str, report: &mut Report) {
    report.begin("Consul");
    let all = |kind| kube.list_json(kind, None, ListParams::default());
    let candidates = match tokio::try_join!(all(Collection::DAEMON_SETS), all(Collection::SERVICES))
    {
        Ok((sets, services)) => candidates(&sets, &services),
        Err(why) => return report.skip(format!("Consul cannot be looked for: {why}")),
    };
    let Some((chosen, others)) = candidates.split_first() else {
        report.warn(
            "no Consul was found: no DaemonSet has the host port 8500 or 8501, and no Service leads to its servers",
            "for agents on the hosts, install with the defaults; for servers elsewhere, set consul.mode=catalog and consul.address; for no Consul, set consul.mode=none",
        );
        return;
    };
    report.pass(format!("found {}", chosen.describe()));
    for other in others {
        report.pass(format!("also found {}", other.describe()));
    }
    let answer = ask(kube, chosen, report).await;
    report.proposal = Some(propose(chosen, answer.as_ref(), namespace));
}

/// The best first. Agents run the probes themselves, but with TLS only their servers have a
/// certificate whose authority is in a Secret.
fn candidates(sets: &[Value], services: &[Value]) -> Vec<Candidate> {
    let best = |ports: Vec<&Value>| {
        [HTTPS, HTTP].into_iter().find(|port| ports.iter().any(|it| **it == *port))
    };
    let is_consul = |object: &Value| {
        let parts = [
            &object["metadata"]["name"],
            &object["metadata"]["labels"],
            &object["spec"]["selector"],
        ];
        parts.iter().any(|part| part.to_string().contains("consul"))
    };
    let agents = sets.iter().filter(|it| is_consul(it)).filter_map(|set| {
        let containers = items(&set["spec"]["template"]["spec"]["containers"]).iter();
        let port = best(
            containers.flat_map(|it| items(&it["ports"])).map(|it| &it["hostPort"]).collect(),
        )?;
        Some(Candidate {
            key: key_of(set),
            has_agents: true,
            port,
            selector: set["spec"]["selector"]["matchLabels"].clone(),
        })
    });
    let servers = services.iter().filter(|it| is_consul(it)).filter_map(|service| {
        let port = best(items(&service["spec"]["ports"]).iter().map(|it| &it["port"]).collect())?;
        Some(Candidate {
            key: key_of(service),
            has_agents: false,
            port,
            selector: service["spec"]["selector"].clone(),
        })
    });
    let mut all: Vec<_> = agents.chain(servers).collect();
    all.sort_by_key(|it| {
        (it.has_agents == (it.port == HTTPS), !it.has_agents && !it.key.name.ends_with("-server"))
    });
    all
}

impl Candidate {
    fn describe(&self) -> String {
        let Self { key, port, .. } = self;
        if self.has_agents {
            format!("agents on the nodes' port {port}, in the DaemonSet {key}")
        } else {
            format!("servers on port {port}, behind the Service {key}")
        }
    }

    fn scheme(&self) -> &'static str {
        if self.port == HTTPS { "https" } else { "http" }
    }
}

/// It sends no token, and so needs to verify no certificate.
async fn ask(kube: &KubeClient, candidate: &Candidate, report: &mut Report) -> Option<Answer> {
    if !candidate.selector.is_object() {
        report.skip("it is not asked, since it has no pods in this cluster");
        return None;
    }
    let running = labelled(&candidate.selector).fields("status.phase=Running");
    let pod = match kube.list_json(Collection::PODS, Some(&candidate.key.namespace), running).await
    {
        Ok(pods) => pods.first().map(key_of),
        Err(why) => return skip(report, &why.to_string()),
    };
    let Some(pod) = pod else {
        report.fail(
            "none of its pods is running",
            format!("see kubectl -n {} get pods", candidate.key.namespace),
        );
        return None;
    };
    let way = Forwarded::to(kube.client.clone(), &pod);
    let get = async |path: &str| {
        let probe = Probe::Http {
            url: format!("{}://127.0.0.1:{}/v1/{path}", candidate.scheme(), candidate.port).into(),
            method: "GET".into(),
            headers: BTreeMap::new(),
            body: None,
            tls: TlsOptions { skip_verify: true, server_name: None },
        };
        way.probe(&probe, TIMEOUT).await
    };
    // Only a cluster with a leader answers this, and it needs no right.
    match get("catalog/nodes?consistent").await {
        Ok(CheckResult { status: Status::Passing, .. }) => {
            report.pass(format!("the pod {} answers, and has a leader", pod.name));
        }
        Ok(CheckResult { output, .. }) => {
            report.fail(
                format!("the pod {} does not answer well: {output}", pod.name),
                format!("see kubectl -n {} logs {}", pod.namespace, pod.name),
            );
            return None;
        }
        Err(problem) => return skip(report, &problem.message),
    }
    let has_acls = match get("acl/token/self").await {
        Ok(result) => !result.output.contains("ACL support disabled"),
        Err(problem) => return skip(report, &problem.message),
    };
    report.pass(if has_acls {
        "it has ACLs, so the controller needs a token"
    } else {
        "it has no ACLs"
    });
    Some(Answer { has_acls })
}

fn skip(report: &mut Report, why: &str) -> Option<Answer> {
    report.skip(format!("it cannot be asked whether it has a leader, or ACLs: {why}"));
    None
}

fn propose(candidate: &Candidate, answer: Option<&Answer>, namespace: &str) -> Proposal {
    let (Key { namespace: home, name }, port) = (&candidate.key, candidate.port);
    let (mut set, mut steps) = (
        vec![("mode", if candidate.has_agents { "agent" } else { "catalog" }.to_owned())],
        Vec::new(),
    );
    if !candidate.has_agents {
        set.push(("address", format!("{}://{name}.{home}.svc:{port}", candidate.scheme())));
    }
    if port == HTTPS {
        let release = name.trim_end_matches("-server").trim_end_matches("-client");
        if candidate.has_agents {
            steps.push("# With auto-encrypt, use the Connect CA's roots and consul.tlsServerName=localhost instead.".into());
            set.push(("tlsServerName", "client.dc1.consul".into()));
        }
        steps.push(format!("kubectl -n {home} get secret {release}-ca-cert -o 'jsonpath={{.data.tls\\.crt}}' | base64 -d >ca.crt"));
        steps.push(format!(
            "kubectl -n {namespace} create secret generic consul-ca --from-file=ca.crt"
        ));
        set.push(("tlsSecret", "consul-ca".into()));
    }
    let mut values =
        json!({"consul": set.iter().map(|(key, value)| (*key, value)).collect::<BTreeMap<_, _>>()});
    if answer.is_some_and(|it| it.has_acls) {
        let page = if candidate.has_agents { "security" } else { "modes" };
        steps.push(format!(
            "# Put a token with the ACL policy of docs/{page}.md in the file named token."
        ));
        steps.push(format!(
            "kubectl -n {namespace} create secret generic consul-token --from-file=token"
        ));
        set.push(("tokenSecret.name", "consul-token".into()));
        values["consul"]["tokenSecret"] = json!({"name": "consul-token"});
    }
    if !steps.is_empty() {
        steps.insert(0, format!("kubectl create namespace {namespace}"));
    }
    let flags = set.iter().map(|(key, value)| format!("--set consul.{key}={value}"));
    let flags: Vec<_> = flags.chain(["--set image.repository=YOUR_IMAGE".into()]).collect();
    steps.push(format!(
        "helm install proconsul charts/proconsul -n {namespace} --create-namespace \\\n  {}",
        flags.join(" \\\n  ")
    ));
    Proposal { values, steps }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str, spec: &Value) -> Value {
        json!({"metadata": {"namespace": "infra", "name": name}, "spec": spec})
    }

    /// The objects have the names and the ports that Consul's own chart gives them.
    fn proposal(port: u16, has_agents: bool, has_acls: bool) -> Proposal {
        let services = [
            object("metrics", &json!({"ports": [{"port": port}]})),
            object("a-consul-dns", &json!({"ports": [{"port": 53}]})),
            object("a-consul-server", &json!({"ports": [{"port": port}, {"port": 8300}]})),
        ];
        let containers = json!([{"ports": [{"hostPort": port}]}]);
        let agents =
            object("a-consul-client", &json!({"template": {"spec": {"containers": containers}}}));
        let found = candidates(&Vec::from_iter(has_agents.then_some(agents)), &services);
        propose(&found[0], Some(&Answer { has_acls }), "proconsul")
    }

    #[test]
    fn agents_are_chosen_where_there_are_some_and_else_the_servers() {
        assert_eq!(proposal(HTTP, true, false).values, json!({"consul": {"mode": "agent"}}));
        let address = "http://a-consul-server.infra.svc:8500";
        assert_eq!(
            proposal(HTTP, false, false).values,
            json!({"consul": {"mode": "catalog", "address": address}})
        );
    }

    #[test]
    fn with_tls_and_acls_the_servers_are_chosen_and_both_secrets_are_made() {
        let Proposal { values, steps } = proposal(HTTPS, true, true);
        let expected = json!({
            "mode": "catalog", "address": "https://a-consul-server.infra.svc:8501",
            "tlsSecret": "consul-ca", "tokenSecret": {"name": "consul-token"},
        });
        assert_eq!(values["consul"], expected);
        let script = steps.join("\n");
        for words in [
            "-n infra get secret a-consul-ca-cert",
            "docs/modes.md",
            "--set consul.tokenSecret.name=consul-token",
        ] {
            assert!(script.contains(words), "{script}");
        }
    }
}
