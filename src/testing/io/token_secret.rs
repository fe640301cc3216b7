//! Tests the tokens Secret, as `docs/identity.md` and `docs/failures.md` describe it.

use k8s_openapi::ByteString;
use serde_json::json;

use super::rig::{Rig, SECRET};
use crate::{
    consul::TokenSource,
    model::problem::Reason,
    testing::api_server::{
        ApiServer,
        Fault::{LoseAnswer, Race, Refuse},
    },
};

fn store(api: &ApiServer, key: &str, value: &str) {
    api.apply(SECRET, &json!({"data": {key: ByteString(value.into())}}));
}

#[tokio::test]
async fn a_missing_secret_is_created_and_holds_each_token_in_the_documented_format() {
    let rig = Rig::start().await;

    rig.leader().await.register("web-1").await.unwrap();

    let (key, value) = rig.secret().pop_first().unwrap();
    let digits = key.strip_prefix("default.").unwrap();
    assert!(digits.len() == 16 && digits.bytes().all(|it| it.is_ascii_hexdigit()), "{key}");
    let account = json!({"namespace": "shop", "name": "web"});
    assert_eq!(
        value,
        json!({"cluster": "default", "method": "workloads", "account": account, "token": "token-1"})
    );
}

#[tokio::test]
async fn there_is_no_secret_without_a_workload_auth_method() {
    let rig = Rig::start().await;

    rig.leader_logging_in(TokenSource::Anonymous).await.register("web-1").await.unwrap();

    assert_eq!(rig.agent.tokens(), ["token-1"]);
    assert_eq!(rig.api.script.count(""), 0);
}

#[tokio::test]
async fn losing_the_race_to_create_the_secret_loses_no_entry() {
    let rig = Rig::start().await;
    rig.api.script.once("POST secrets", Race(|api| store(api, "east.1", r#"{"token": "theirs"}"#)));

    rig.leader().await.register("web-1").await.unwrap();

    assert_eq!(rig.stored_tokens(), ["theirs", "token-1"]);
}

#[tokio::test]
async fn a_token_that_cannot_be_stored_is_logged_out_and_never_used() {
    for (call, fault) in [
        ("PATCH secrets", Refuse(403)),
        ("PATCH secrets", Refuse(409)),
        ("PATCH secrets", LoseAnswer),
        ("POST secrets", Refuse(500)),
    ] {
        let rig = Rig::start().await;
        rig.api.script.always(call, fault);

        let problem = rig.leader().await.register("web-1").await.unwrap_err();

        assert_eq!(problem.reason, Reason::ConsulLoginFailed);
        assert!(problem.message.contains("proconsul-tokens"), "{problem}");
        assert_eq!((rig.agent.tokens(), rig.agent.service_count()), (vec![], 0));
    }
}

#[tokio::test]
async fn a_dead_token_that_a_lost_answer_left_in_the_secret_is_replaced_by_the_next_leader() {
    let rig = Rig::start().await;
    rig.api.apply(SECRET, &json!({}));
    rig.api.script.once("PATCH secrets", LoseAnswer);
    rig.leader().await.register("web-1").await.unwrap_err();
    assert_eq!(rig.stored_tokens(), ["token-1"]);

    rig.leader().await.register("web-1").await.unwrap();

    assert_eq!(rig.stored_tokens(), ["token-2"]);
}

#[tokio::test]
async fn consul_is_not_called_while_the_secret_cannot_be_read() {
    let rig = Rig::start().await;
    rig.leader().await.register("web-1").await.unwrap();
    rig.consul.forget_calls();
    rig.api.script.always("GET secrets", Refuse(500));
    let leader = rig.leader().await;

    for outcome in [
        leader.resync().await,
        leader.register("web-2").await.map(drop),
        leader.deregister("web-1").await.map(drop),
        leader.retain(&[]).await,
    ] {
        assert_eq!(outcome.unwrap_err().reason, Reason::ConsulLoginFailed);
    }
    assert_eq!(rig.consul.calls(""), [""; 0]);

    rig.api.script.heal();
    assert!(leader.is_up_to_date("web-1").await);
}

#[tokio::test]
async fn unreadable_entries_and_those_of_other_clusters_are_neither_used_nor_removed() {
    let rig = Rig::start().await;
    let account = json!({"namespace": "shop", "name": "web"});
    let east =
        json!({"cluster": "east", "method": "workloads", "account": account, "token": "far"});
    store(&rig.api, "default.0", "not JSON");
    store(&rig.api, "default.1", r#"{"cluster": "default"}"#);
    store(&rig.api, "east.2", &east.to_string());
    let (before, leader) = (rig.api.get(SECRET)["data"].take(), rig.leader().await);

    leader.register("web-1").await.unwrap();
    leader.retain(&[]).await.unwrap();

    assert_eq!(rig.consul.calls("token=far;"), [""; 0]);
    assert_eq!(rig.api.get(SECRET)["data"], before);
}

#[tokio::test]
async fn a_new_leader_reuses_the_stored_tokens_and_rewrites_nothing() {
    let rig = Rig::start().await;
    rig.leader().await.register("web-1").await.unwrap();
    let successor = rig.leader().await;

    assert!(successor.is_up_to_date("web-1").await);
    successor.register("web-2").await.unwrap();

    assert_eq!(rig.agent.tokens(), ["token-1"]);
}

#[tokio::test]
async fn a_replica_that_leads_again_takes_up_the_tokens_that_were_stored_meanwhile() {
    let rig = Rig::start().await;
    let first = rig.leader().await;
    first.register("web-1").await.unwrap();
    rig.agent.revoke("token-1");
    rig.leader().await.register("web-1").await.unwrap();

    first.clusters.begin_term().await;

    assert!(first.is_up_to_date("web-1").await);
    first.register("web-2").await.unwrap();
    assert_eq!(rig.agent.tokens(), ["token-2"]);
}
