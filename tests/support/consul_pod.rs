//! A Consul server of a test's own, which it may stop, wipe and lock down.

use std::net::SocketAddr;

use http::Method;
use serde_json::{Value, json};

use super::{
    Agent, Mode, Namespace, Pki, Pod, await_that, forward::forward, manifests, merged, text, tools,
};

/// Restarts Consul inside one container, which keeps the pod's IP and avoids the kubelet's back-off.
const SUPERVISOR: &str = r#"
trap exit TERM; cd /tmp
printf %s "$CONFIG" >config.json; printf %s "$CA" >ca.crt; printf %s "$CERT" >tls.crt; printf %s "$KEY" >tls.key
while :; do
  if [ ! -e hold ]; then consul agent -config-file=config.json -bind="$POD_IP" & echo $! >pid; wait $!; rm pid; fi
  sleep 0.2
done"#;

pub struct ConsulPod {
    pub pod: Pod,
    pub agent: Agent,
}

impl ConsulPod {
    /// One server that is its own leader.
    pub fn start(namespace: &Namespace) -> Self {
        Self::launch(namespace, "consul", &json!({}), None).with_leader()
    }

    /// The same, with this name for its node.
    pub fn start_as(namespace: &Namespace, node: &str) -> Self {
        Self::launch(namespace, "consul", &json!({"node_name": node}), None).with_leader()
    }

    /// Two servers, so that stopping either leaves the other running with no leader.
    pub fn start_pair(namespace: &Namespace) -> [Self; 2] {
        let first = Self::launch(namespace, "consul", &json!({"bootstrap_expect": 2}), None);
        let config =
            json!({"bootstrap_expect": 2, "retry_join": [first.pod.ip], "retry_interval": "1s"});
        [first, Self::launch(namespace, "consul-peer", &config, None)].map(Self::with_leader)
    }

    /// A client agent that has joined this server.
    pub fn start_client(&self, namespace: &Namespace) -> Self {
        let config = json!({
            "server": false, "bootstrap_expect": null, "retry_join": [self.pod.ip], "retry_interval": "1s",
        });
        Self::launch(namespace, "consul-client", &config, None).with_leader()
    }

    /// A server, and a client agent that gets its certificate for port 8501 by auto-encrypt.
    pub fn start_auto_encrypted(namespace: &Namespace) -> [Self; 2] {
        let pki = Pki::generate();
        let config = json!({
            "ca_file": "/tmp/ca.crt", "cert_file": "/tmp/tls.crt", "key_file": "/tmp/tls.key",
            "verify_outgoing": true, "connect": {"enabled": true}, "auto_encrypt": {"allow_tls": true},
        });
        let server = Self::launch(namespace, "consul", &config, Some(&pki)).with_leader();
        let config = json!({
            "server": false, "bootstrap_expect": null, "retry_join": [server.pod.ip], "ports": {"https": 8501},
            "ca_file": "/tmp/ca.crt", "verify_outgoing": true, "auto_encrypt": {"tls": true},
        });
        [server, Self::launch(namespace, "consul-client", &config, Some(&pki)).with_leader()]
    }

    /// A server that waits in vain for a second one.
    pub fn start_leaderless(namespace: &Namespace) -> Self {
        let config = json!({"bootstrap_expect": 2, "performance": {"rpc_hold_timeout": "100ms"}});
        let consul = Self::launch(namespace, "consul-leaderless", &config, None);
        consul.await_leader(false);
        consul
    }

    /// A server with default-deny ACLs, and mutual TLS on port 8501. Plain HTTP answers only port-forwards.
    pub fn start_secured(namespace: &Namespace, pki: &Pki) -> Self {
        Self::start_with_acls(namespace, pki, true)
    }

    /// A server with the Service and the Secrets that `HashiCorp`'s chart gives it under the name
    /// `consul`. It has default-deny ACLs, and TLS on port 8501 with no client certificate.
    pub fn start_as_the_official_chart(namespace: &Namespace) -> Self {
        let host = format!("consul-server.{}.svc", namespace.name);
        let pki = Pki::for_server(&[Pki::SERVER_NAME, "localhost", &host]);
        let consul = Self::start_with_acls(namespace, &pki, false);
        consul.pod.label("component", Some("server"));
        let spec = json!({
            "clusterIP": "None", "publishNotReadyAddresses": true,
            "selector": {"component": "server"}, "ports": [{"name": "https", "port": 8501}],
        });
        namespace.create(&manifests::resource("Service", "consul-server", &spec));
        for (name, data) in [
            ("consul-ca-cert", json!({"tls.crt": pki.ca})),
            ("consul-bootstrap-acl-token", json!({"token": consul.agent.token})),
        ] {
            namespace
                .create(&json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data}));
        }
        consul
    }

    fn start_with_acls(namespace: &Namespace, pki: &Pki, verifies_clients: bool) -> Self {
        let config = json!({
            "acl": {"enabled": true, "default_policy": "deny"}, "connect": {"enabled": true},
            "ports": {"https": 8501}, "addresses": {"https": "0.0.0.0"}, "verify_incoming_https": verifies_clients,
            "ca_file": "/tmp/ca.crt", "cert_file": "/tmp/tls.crt", "key_file": "/tmp/tls.key",
        });
        let mut consul = Self::launch(namespace, "consul", &config, Some(pki)).with_leader();
        consul.agent.token =
            text(&consul.agent.put("acl/bootstrap", &Value::Null)["SecretID"]).into();
        // The rights that an agent usually has, which do not cover for a service's own token.
        let own = consul
            .token(r#"node_prefix "" { policy = "write" } service_prefix "" { policy = "read" }"#);
        consul.agent.put("agent/token/agent", &json!({"Token": own.secret}));
        consul
    }

    fn launch(namespace: &Namespace, name: &str, config: &Value, pki: Option<&Pki>) -> Self {
        let base = json!({
            "server": true, "bootstrap_expect": 1, "node_name": name, "data_dir": "/tmp/data",
            "disable_update_check": true, "performance": {"raft_multiplier": 1},
        });
        let mut env = vec![
            json!({"name": "CONFIG", "value": merged(base, config).to_string()}),
            // These spend memory to save processor time.
            json!({"name": "GOGC", "value": "400"}),
            json!({"name": "GOMAXPROCS", "value": "1"}),
            json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}),
        ];
        if let Some(pki) = pki {
            let files =
                [("CA", &pki.ca), ("CERT", &pki.server.certificate), ("KEY", &pki.server.key)];
            env.extend(files.map(|(name, value)| json!({"name": name, "value": value})));
        }
        let image = tools::variable("PROCONSUL_TEST_CONSUL_IMAGE");
        let container = merged(
            manifests::container("consul", SUPERVISOR),
            &json!({"image": image, "env": env}),
        );
        let pod = namespace.run(
            name,
            &json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}),
        );
        Self { agent: Agent::in_pod(&pod), pod }
    }

    fn with_leader(self) -> Self {
        self.await_leader(true);
        self
    }

    #[track_caller]
    pub fn await_leader(&self, present: bool) {
        let what = if present { "Consul to elect a leader" } else { "Consul to lose its leader" };
        await_that(
            what,
            || self.agent.get("status/leader"),
            |leader| text(leader).is_empty() != present,
        );
    }

    pub fn kill(&self) {
        self.pod
            .sh("cd /tmp; touch hold; kill -KILL $(cat pid); while [ -e pid ]; do sleep 0.1; done");
    }

    /// From now on, it takes connections and answers none.
    pub fn freeze(&self) {
        self.pod.sh("kill -STOP $(cat /tmp/pid)");
    }

    /// Restarts it with a gossip key that no server has. It still answers, and keeps its services.
    pub fn cut_off(&self) {
        self.kill();
        let key = r#"s|^{|{"encrypt": "AAAAAAAAAAAAAAAAAAAAAA==",|"#;
        self.pod.sh(&format!(
            "cd /tmp; cp config.json joined.json; sed -i '{key}' config.json; rm hold"
        ));
    }

    pub fn rejoin(&self) {
        self.kill();
        self.pod.sh("cd /tmp; mv joined.json config.json; rm data/serf/local.keyring");
        self.revive();
    }

    pub fn wipe(&self) {
        self.pod.sh("rm -r /tmp/data");
    }

    pub fn revive(&self) {
        self.pod.sh("rm /tmp/hold");
        self.await_leader(true);
    }

    /// Restarts a secured server so that it asks for no client certificate.
    pub fn take_any_client(&self) {
        self.kill();
        self.pod.sh(r#"sed -i 's/"verify_incoming_https":true/"verify_incoming_https":false/' /tmp/config.json"#);
        self.revive();
    }

    pub fn forward_https(&self) -> SocketAddr {
        forward(&self.pod, 8501)
    }

    /// The name of a new policy with these rules.
    pub(super) fn policy(&self, rules: &str) -> String {
        let name = format!("policy-{}", fastrand::u32(..));
        self.agent.put("acl/policy", &json!({"Name": name, "Rules": rules}));
        name
    }

    /// A new token with these rules.
    pub fn token(&self, rules: &str) -> Token {
        let name = self.policy(rules);
        let token = self.agent.put("acl/token", &json!({"Policies": [{"Name": name}]}));
        Token {
            secret: text(&token["SecretID"]).into(),
            accessor: text(&token["AccessorID"]).into(),
        }
    }

    /// A new token with exactly the policy that the security page gives.
    pub fn documented_token(&self) -> Token {
        self.token(&documented_rules(Mode::Agent))
    }

    /// A new token with exactly the policy that is given for catalog mode.
    pub fn documented_catalog_token(&self) -> Token {
        self.token(&documented_rules(Mode::Catalog))
    }

    /// A new token for agent mode, which also has the rule that is given for load balancers.
    pub fn documented_balancer_token(&self) -> Token {
        self.token(&(documented_rules(Mode::Agent) + &hcl_block("docs/security.md", 1)))
    }

    pub fn revoke(&self, token: &Token) {
        self.agent.call(&Method::DELETE, &format!("acl/token/{}", token.accessor), &Value::Null);
    }
}

/// The first `hcl` block of the page that gives the mode's policy.
pub(super) fn documented_rules(mode: Mode) -> String {
    hcl_block(if mode == Mode::Catalog { "docs/modes.md" } else { "docs/security.md" }, 0)
}

fn hcl_block(path: &str, index: usize) -> String {
    let page = std::fs::read_to_string(tools::repository(path)).expect(path);
    let block =
        page.split("```hcl").nth(index + 1).unwrap_or_else(|| panic!("{path} lacks an hcl block"));
    block.split("```").next().unwrap().into()
}

pub struct Token {
    pub secret: String,
    accessor: String,
}
