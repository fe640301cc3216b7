//! Tests a purge against a real Consul with ACLs, behind a proxy that injects faults.

use std::time::Duration;

use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};
use tokio::time;

use super::rig::{OURS, Outcome, add_registration, has_finalizer, lead_and_stop, lease, purge};
use crate::{
    consul::{AuthMethods, ConsulClusters},
    kubernetes::TokenSecret,
    model::registry_key::RegistryTemplate,
    testing::{
        api_server::{ApiServer, Fault::Refuse},
        fixtures::settings,
        proxied_agent::{CATALOG_POLICY, ProxiedAgent},
        scripted_consul::{DENIED, Fault, NO_LEADER},
    },
};

const NODE: &str = "proconsul-us-node-1";
const SECRET: &str = "secrets/system/proconsul-tokens";
/// The key of the token of the service account `shop/web`, from the auth method `pods`.
const TOKEN_KEY: &str = "catalog.8548ee32e1a3d421";
const LOGOUT: &str = "/acl/logout token=stored;";

/// What an installation in catalog mode has left: two instances, a finalizer and a stored token.
struct Rig {
    api: ApiServer,
    consul: ProxiedAgent,
}

#[derive(Clone, Copy, PartialEq)]
enum Flags {
    List,
    Yes,
    YesWithoutKubernetes,
}

fn service(pod: &str, owner: &str, namespace: &str) -> Value {
    let meta = json!({
        "proconsul-owner": owner, "proconsul-namespace": namespace,
        "proconsul-registration": "web", "proconsul-pod": pod, "proconsul-pod-uid": pod,
    });
    json!({"ID": pod, "Service": "web", "Meta": meta})
}

impl Rig {
    async fn start() -> Self {
        let (api, consul) = (ApiServer::default(), ProxiedAgent::start().await);
        api.apply("nodes/node-1", &json!({}));
        add_registration(&api, "shop/web", "catalog");
        let account = json!({"namespace": "shop", "name": "web"});
        let token =
            json!({"cluster": "catalog", "method": "pods", "account": account, "token": "stored"});
        api.apply(SECRET, &json!({"data": {TOKEN_KEY: ByteString(token.to_string().into())}}));
        for pod in ["web-1", "web-2"] {
            consul.plant(NODE, service(pod, "us", "shop")).await;
        }
        Self { api, consul }
    }

    /// Purges the namespace `shop`, with a token that has these ACL rules.
    async fn purge(&self, rules: &str, flags: Flags) -> Outcome {
        self.purge_cluster("catalog", rules, flags).await
    }

    /// A cluster with any other name than `catalog` is in agent mode.
    async fn purge_cluster(&self, name: &str, rules: &str, flags: Flags) -> Outcome {
        let mut settings = (*settings(&[(name, &self.consul.proxy.url)]).0).clone();
        settings.namespaces = vec!["shop".into()];
        let api = Some(&self.api).filter(|_| flags != Flags::YesWithoutKubernetes);
        let secret = api.map(|api| TokenSecret::new(&api.client("purge"), &lease(OURS)));
        let methods = AuthMethods { controller: None, workload: Some("pods".into()) };
        let access = (self.consul.credentials(rules).await, methods);
        let clusters = ConsulClusters::new([(name.into(), access)], secret, 99);
        tokio::select! {
            outcome = purge(api, &settings, &clusters, flags != Flags::List) => outcome,
            () = self.skip_pauses() => unreachable!(),
        }
    }

    /// Skips the purge's pauses between searches of the catalog. The clock jumps only once for each
    /// search, by far less than any call's deadline, so this cannot change the outcome.
    async fn skip_pauses(&self) {
        let script = &self.consul.proxy.script;
        let (mut calls, mut skipped) = (0, script.count("/catalog/services"));
        loop {
            time::sleep(Duration::from_millis(20)).await;
            let is_quiet = std::mem::replace(&mut calls, script.count("")) == calls;
            let searches = script.count("/catalog/services");
            if is_quiet && std::mem::replace(&mut skipped, searches) < searches {
                time::pause();
                time::advance(Duration::from_millis(500)).await;
                time::resume();
            }
        }
    }

    async fn instances(&self) -> Vec<String> {
        let rows = self.consul.agent.get("catalog/service/web").await;
        let id = |row: &Value| row["ServiceID"].as_str().unwrap().to_owned();
        let mut ids: Vec<_> = rows.as_array().unwrap().iter().map(id).collect();
        ids.sort();
        ids
    }

    fn stored_tokens(&self) -> usize {
        self.api.get(SECRET)["data"].as_object().map_or(0, Map::len)
    }

    /// A purge that fails must leave what a later run needs.
    #[track_caller]
    fn assert_finalizer_and_token_are_kept(&self) {
        assert!(has_finalizer(&self.api, "shop/web"));
        assert_eq!((self.stored_tokens(), self.consul.proxy.script.count(LOGOUT)), (1, 0));
    }

    /// Ends every fault, and shows that one more purge leaves nothing.
    async fn assert_next_purge_finishes(&self) {
        self.api.script.heal();
        self.consul.proxy.script.heal();
        self.consul.proxy.script.once(LOGOUT, Fault::Reply(200, "true"));
        self.consul.proxy.script.forget_calls();
        self.purge(CATALOG_POLICY, Flags::Yes)
            .await
            .assert_succeeded_saying("is left in the namespaces shop.");
        assert_eq!(self.consul.synthetic_nodes().await, [""; 0]);
        assert_eq!((self.stored_tokens(), self.consul.proxy.script.count(LOGOUT)), (0, 1));
        assert!(!has_finalizer(&self.api, "shop/web"));
    }
}

#[tokio::test]
async fn without_yes_it_lists_everything_and_changes_nothing() {
    let rig = Rig::start().await;

    let outcome = rig.purge(CATALOG_POLICY, Flags::List).await;

    for words in ["instance web-1", "instance web-2", "ServiceRegistration shop/web", "--yes"] {
        outcome.assert_succeeded_saying(words);
    }
    assert_eq!(rig.consul.proxy.script.calls("PUT"), [""; 0]);
    assert_eq!(rig.api.script.calls(""), rig.api.script.calls("GET"));
    rig.assert_finalizer_and_token_are_kept();
    rig.assert_next_purge_finishes().await;
}

#[tokio::test]
async fn it_spares_other_owners_other_namespaces_and_the_node_that_they_are_on() {
    let rig = Rig::start().await;
    rig.consul.plant(NODE, service("theirs", "them", "shop")).await;
    rig.consul.plant(NODE, service("unwatched", "us", "ops")).await;
    rig.consul.plant(NODE, json!({"ID": "by-hand", "Service": "web"})).await;

    rig.purge(CATALOG_POLICY, Flags::Yes)
        .await
        .assert_succeeded_saying("is left in the namespaces shop.");

    assert_eq!(rig.instances().await, ["by-hand", "theirs", "unwatched"]);
}

#[tokio::test]
async fn without_kubernetes_it_also_removes_instances_from_the_nodes_of_failed_agents() {
    let rig = Rig::start().await;
    rig.consul.plant("failed-agent", service("web-3", "us", "shop")).await;

    let rules = r#"service_prefix "" { policy = "write" } node_prefix "" { policy = "write" }"#;
    let outcome = rig.purge(rules, Flags::YesWithoutKubernetes).await;

    outcome.assert_succeeded_saying("whose agent has failed");
    assert_eq!(rig.instances().await, [""; 0]);
    assert_eq!(rig.consul.synthetic_nodes().await, ["failed-agent"]);
}

#[tokio::test]
async fn it_fails_if_its_token_could_not_see_the_instances() {
    let rig = Rig::start().await;
    let no_nodes = r#"service_prefix "" { policy = "write" }"#;
    let other_service = r#"node_prefix "" { policy = "write" } service "db" { policy = "write" }"#;
    for (rules, flags, complaint) in [
        (no_nodes, Flags::Yes, "may not read the node"),
        (no_nodes, Flags::List, "may not read the node"),
        (other_service, Flags::Yes, "may not read the service web"),
        (other_service, Flags::YesWithoutKubernetes, "may not read every service"),
    ] {
        rig.purge(rules, flags).await.assert_failed_saying(complaint);

        assert_eq!(rig.instances().await, ["web-1", "web-2"]);
        rig.assert_finalizer_and_token_are_kept();
    }
}

#[tokio::test]
async fn an_instance_that_cannot_be_removed_stops_no_other_and_keeps_the_finalizers() {
    let rig = Rig::start().await;
    rig.consul.proxy.script.always("/catalog/deregister web-2", NO_LEADER);

    rig.purge(CATALOG_POLICY, Flags::Yes)
        .await
        .assert_failed_saying("cannot remove instance web-2");

    assert_eq!(rig.instances().await, ["web-2"]);
    rig.assert_finalizer_and_token_are_kept();
    rig.assert_next_purge_finishes().await;
}

#[tokio::test]
async fn it_fails_if_the_catalog_still_shows_an_instance_whose_removal_was_accepted() {
    let rig = Rig::start().await;
    rig.consul.proxy.script.always("/catalog/deregister web-2", Fault::Reply(200, "true"));

    rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying("web-2 is still on node");

    rig.assert_finalizer_and_token_are_kept();
}

#[tokio::test]
async fn it_fails_if_consul_stops_answering_at_any_step_and_a_later_run_finishes() {
    let rig = Rig::start().await;
    for (call, complaint) in [
        ("/v1/", "cannot read the cluster"),
        ("/acl/authorize", "cannot tell what is left"),
        ("/catalog/services", "cannot search the catalog"),
    ] {
        rig.consul.proxy.script.heal();
        rig.consul.proxy.script.always(call, NO_LEADER);

        rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying(complaint);

        rig.assert_finalizer_and_token_are_kept();
    }
    rig.assert_next_purge_finishes().await;
}

#[tokio::test]
async fn it_fails_while_a_token_cannot_be_read_or_logged_out() {
    let rig = Rig::start().await;
    rig.api.script.always("GET secrets", Refuse(403));
    rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying("proconsul-tokens");
    rig.assert_finalizer_and_token_are_kept();

    rig.api.script.heal();
    rig.consul.proxy.script.always(LOGOUT, DENIED);
    rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying("nodes and tokens");

    assert_eq!((rig.stored_tokens(), has_finalizer(&rig.api, "shop/web")), (1, true));
    rig.assert_next_purge_finishes().await;
}

#[tokio::test]
async fn it_keeps_the_finalizers_if_the_lease_records_a_cluster_that_it_was_not_given() {
    let rig = Rig::start().await;
    let east = RegistryTemplate::new("east", "east.invalid", false).unwrap();
    lead_and_stop(&rig.api, [east].into()).await;

    rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying("east.invalid");

    assert!(has_finalizer(&rig.api, "shop/web"));
}

#[tokio::test]
async fn at_another_address_than_the_controllers_it_must_find_an_instance() {
    let rig = Rig::start().await;
    let used = RegistryTemplate::new("catalog", "inside.invalid", false).unwrap();
    lead_and_stop(&rig.api, [used.catalog().unwrap()].into()).await;
    rig.consul.agent.put("catalog/deregister", &json!({"Node": NODE})).await;

    rig.purge(CATALOG_POLICY, Flags::Yes).await.assert_failed_saying("is it another Consul?");
    rig.assert_finalizer_and_token_are_kept();

    rig.consul.plant(NODE, service("web-1", "us", "shop")).await;
    rig.assert_next_purge_finishes().await;
}

#[tokio::test]
async fn in_agent_mode_it_keeps_the_finalizers_until_its_token_may_see_and_remove_the_instances() {
    let (api, consul) = (ApiServer::default(), ProxiedAgent::start().await);
    add_registration(&api, "shop/web", "default");
    for (pod, owner) in [("web-1", "us"), ("theirs", "them")] {
        let meta = service(pod, owner, "shop")["Meta"].take();
        let service = json!({"ID": pod, "Name": "web", "Meta": meta});
        consul.agent.put("agent/service/register", &service).await;
    }
    consul.agent.until("catalog/service/web", |rows| rows[1].is_object()).await;
    let rig = Rig { api, consul };
    let purge_with = async |access: &str| {
        let rules = format!(
            r#"node_prefix "" {{ policy = "read" }} service_prefix "" {{ policy = "{access}" }}"#
        );
        rig.purge_cluster("default", &rules, Flags::Yes).await
    };

    purge_with("deny").await.assert_failed_saying("may not read the service web");
    purge_with("read").await.assert_failed_saying("cannot remove instance web-1");
    assert!(has_finalizer(&rig.api, "shop/web"));

    purge_with("write").await.assert_succeeded_saying("is left in the namespaces shop.");
    assert_eq!(rig.instances().await, ["theirs"]);
    assert!(!has_finalizer(&rig.api, "shop/web"));
}
