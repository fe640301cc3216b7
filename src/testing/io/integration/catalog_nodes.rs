//! Tests when a synthetic node is removed and when it is kept, as `docs/modes.md` describes it.

use serde_json::{Value, json};

use crate::{
    consul::{AuthMethods, ConsulClusters},
    model::problem::Reason,
    testing::{
        fixtures::{OWNER, settings},
        io::rig::Replica,
        proxied_agent::{CATALOG_POLICY, ProxiedAgent},
        scripted_consul::{Fault, NO_LEADER},
    },
};

const NODE_1: &str = "proconsul-us-node-1";
const NODE_2: &str = "proconsul-us-node-2";
const NONE: [&str; 0] = [];

async fn leader(consul: &ProxiedAgent, rules: &str) -> Replica {
    let access = (consul.credentials(rules).await, AuthMethods::default());
    let clusters = ConsulClusters::new([("catalog".into(), access)], None, 999);
    let address = settings(&[("catalog", &consul.proxy.url)]).1;
    Replica { registry: clusters.registry(OWNER, &address).unwrap(), clusters }
}

/// Returns a leader that has registered these pods, and has then deregistered them.
async fn leader_that_emptied(consul: &ProxiedAgent, rules: &str, pods: &[&str]) -> Replica {
    let leader = leader(consul, rules).await;
    for pod in pods {
        leader.register(pod).await.unwrap();
        leader.deregister(pod).await.unwrap();
    }
    leader
}

#[tokio::test]
async fn an_empty_node_that_a_new_leader_finds_is_removed_only_if_it_is_named_after_one_of_ours() {
    let consul = ProxiedAgent::start().await;
    // The last of these belongs to the owner `us-2`, whose ID begins like ours.
    let nodes = [NODE_1, "proconsul-us-elsewhere", "proconsul-us-2-node-1"];
    for node in nodes {
        consul.plant(node, Value::Null).await;
    }
    let leader = leader(&consul, CATALOG_POLICY).await;

    leader.resync().await.unwrap();
    leader.remove_empty_nodes(&["node-1"]).await.unwrap();

    assert_eq!(consul.synthetic_nodes().await, [nodes[2], nodes[1]]);
}

#[tokio::test]
async fn a_node_that_the_leader_has_emptied_is_removed_though_its_kubernetes_node_has_gone() {
    let consul = ProxiedAgent::start().await;
    let leader = leader_that_emptied(&consul, CATALOG_POLICY, &["web-1"]).await;

    leader.remove_empty_nodes(&[]).await.unwrap();

    assert_eq!(consul.synthetic_nodes().await, NONE);
}

#[tokio::test]
async fn a_node_that_has_gained_a_service_since_it_was_listed_is_kept() {
    let consul = ProxiedAgent::start().await;
    consul.plant(NODE_1, Value::Null).await;
    let leader = leader(&consul, CATALOG_POLICY).await;
    leader.resync().await.unwrap();

    consul.plant(NODE_1, json!({"Service": "neighbour"})).await;
    leader.remove_empty_nodes(&["node-1"]).await.unwrap();

    assert_eq!(consul.synthetic_nodes().await, [NODE_1]);
}

#[tokio::test]
async fn a_token_that_may_not_read_every_service_removes_no_node() {
    let consul = ProxiedAgent::start().await;
    consul.plant(NODE_1, json!({"Service": "hidden"})).await;
    let rules = r#"service "web" { policy = "write" } node_prefix "" { policy = "write" }"#;
    let leader = leader_that_emptied(&consul, rules, &["web-1", "web-2"]).await;

    leader.resync().await.unwrap();
    leader.remove_empty_nodes(&["node-1", "node-2"]).await.unwrap();

    assert_eq!(consul.synthetic_nodes().await, [NODE_1, NODE_2]);
}

#[tokio::test]
async fn a_node_is_kept_if_consul_says_that_it_filtered_the_nodes_services() {
    let consul = ProxiedAgent::start().await;
    let leader = leader_that_emptied(&consul, CATALOG_POLICY, &["web-1", "web-2"]).await;
    consul.proxy.script.always(&format!("GET /catalog/node/{NODE_1}"), Fault::Filtered);

    leader.remove_empty_nodes(&[]).await.unwrap();

    assert_eq!(consul.synthetic_nodes().await, [NODE_1]);
}

#[tokio::test]
async fn another_owners_node_is_neither_listed_nor_removed_though_its_name_could_be_ours() {
    let consul = ProxiedAgent::start().await;
    let theirs = "proconsul-us-2-node-1";
    consul.plant(theirs, json!({"Service": "web", "Meta": {"proconsul-owner": "us-2"}})).await;
    let leader = leader(&consul, CATALOG_POLICY).await;

    assert_eq!(leader.registry.read_catalog(None).await.unwrap().inventory.services, []);
    leader.remove_empty_nodes(&["node-1", "2-node-1"]).await.unwrap();

    assert_eq!(consul.proxy.script.calls("PUT"), NONE);
}

#[tokio::test]
async fn a_node_that_an_agent_has_taken_over_is_neither_written_nor_removed() {
    let consul = ProxiedAgent::start().await;
    let leader = leader_that_emptied(&consul, CATALOG_POLICY, &["web-1"]).await;
    let id = "11111111-2222-3333-4444-555555555555";
    let agent = json!({"Node": NODE_1, "ID": id, "Address": "127.0.0.1"});
    consul.agent.put("catalog/register", &agent).await;
    consul.proxy.script.forget_calls();

    assert_eq!(leader.register("web-1").await.unwrap_err().reason, Reason::NodeTaken);
    leader.remove_empty_nodes(&["node-1"]).await.unwrap();

    assert_eq!(consul.proxy.script.calls("PUT"), NONE);
}

#[tokio::test]
async fn a_failed_read_is_no_proof_that_a_node_is_empty_and_the_removal_is_tried_again() {
    let consul = ProxiedAgent::start().await;
    for read in ["/acl/token/self", "/acl/authorize", "GET /catalog/node/"] {
        let leader = leader_that_emptied(&consul, CATALOG_POLICY, &["web-1"]).await;
        consul.proxy.script.once(read, NO_LEADER);

        leader.remove_empty_nodes(&[]).await.unwrap_err();
        assert_eq!(consul.synthetic_nodes().await, [NODE_1], "{read}");

        leader.remove_empty_nodes(&[]).await.unwrap();
        assert_eq!(consul.synthetic_nodes().await, NONE, "{read}");
    }
}

#[tokio::test]
async fn a_removal_that_fails_half_way_is_finished_by_the_next() {
    let consul = ProxiedAgent::start().await;
    for fault in [NO_LEADER, Fault::LoseAnswer] {
        let leader =
            leader_that_emptied(&consul, CATALOG_POLICY, &["web-1", "web-2", "web-3"]).await;
        consul.proxy.script.once(&format!("/catalog/deregister {NODE_2}"), fault);

        leader.remove_empty_nodes(&[]).await.unwrap_err();
        leader.remove_empty_nodes(&[]).await.unwrap();

        assert_eq!(consul.synthetic_nodes().await, NONE);
    }
}

#[tokio::test]
async fn a_node_that_can_never_be_removed_keeps_no_other() {
    let consul = ProxiedAgent::start().await;
    let leader = leader_that_emptied(&consul, CATALOG_POLICY, &["web-1", "web-2"]).await;
    consul.proxy.script.always(&format!("/catalog/deregister {NODE_1}"), NO_LEADER);

    leader.remove_empty_nodes(&[]).await.unwrap_err();

    assert_eq!(consul.synthetic_nodes().await, [NODE_1]);
}

#[tokio::test]
async fn a_node_whose_first_registration_failed_half_way_is_removed() {
    let consul = ProxiedAgent::start().await;
    for (call, fault) in [("/register", Fault::LoseAnswer), ("/register Service", NO_LEADER)] {
        let leader = leader(&consul, CATALOG_POLICY).await;
        consul.proxy.script.once(call, fault);
        leader.register("web-1").await.unwrap_err();
        assert_eq!(consul.synthetic_nodes().await, [NODE_1]);

        leader.remove_empty_nodes(&[]).await.unwrap();

        assert_eq!(consul.synthetic_nodes().await, NONE);
    }
}

#[tokio::test]
async fn a_resync_that_cannot_read_one_node_fails_and_does_not_return_the_other_nodes_alone() {
    let consul = ProxiedAgent::start().await;
    let leader = leader(&consul, CATALOG_POLICY).await;
    leader.register("web-1").await.unwrap();
    leader.register("web-2").await.unwrap();
    consul.proxy.script.always(&format!("GET /catalog/node/{NODE_2}"), NO_LEADER);

    assert_eq!(leader.resync().await.unwrap_err().reason, Reason::ConsulError);
}
