//! Tests the life of a token, as `docs/identity.md` describes it.

use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time;

use super::rig::Rig;
use crate::{
    consul::TokenSource,
    model::problem::Reason,
    testing::{
        api_server::Fault::Refuse,
        login_agent::STATIC_TOKEN,
        scripted_consul::{DENIED, Fault, NO_LEADER, UNKNOWN_TOKEN},
    },
};

const REGISTER: &str = "PUT /service/register";
const DEREGISTER: &str = "PUT /service/deregister";
const LOGIN: &str = "POST /acl/login";
const HAS_REPLICATED: &str = "/acl/token/self?stale";

/// Gives a token a lifetime of 24 hours, of which this many are left.
fn set_hours_left(rig: &Rig, token: &str, hours: i64) {
    let expires = Timestamp::now() + SignedDuration::from_hours(hours);
    rig.agent.set_field(token, "CreateTime", json!(expires - SignedDuration::from_hours(24)));
    rig.agent.set_field(token, "ExpirationTime", json!(expires));
}

#[tokio::test]
async fn pods_of_one_service_account_share_a_token_even_when_they_start_together() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;

    let outcomes = join_all(["web-1", "web-2", "web-3"].map(|pod| leader.register(pod))).await;
    leader.register("db-1").await.unwrap();

    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    assert_eq!(rig.consul.count("/acl/login proof-of-web"), 1);
    assert_eq!(rig.consul.count("/service/register token=token-1;"), 3);
    assert_eq!(rig.token_of_last(REGISTER), "token-2");
}

#[tokio::test]
async fn a_failed_token_request_stops_only_its_own_account_and_never_uses_the_static_token() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.api.script.always("serviceaccounts/web/token", Refuse(403));

    assert_eq!(leader.register("web-1").await.unwrap_err().reason, Reason::ConsulLoginFailed);

    assert_eq!((rig.consul.count(LOGIN), rig.consul.count(REGISTER)), (0, 0));
    leader.register("db-1").await.unwrap();
}

#[tokio::test]
async fn a_refused_login_is_not_repeated_for_each_pod() {
    let rig = Rig::start().await;
    let (leader, began) = (rig.leader().await, Instant::now());
    rig.consul.always(LOGIN, DENIED);

    for pod in ["web-1", "web-2", "web-3"] {
        assert_eq!(leader.register(pod).await.unwrap_err().reason, Reason::ConsulLoginFailed);
    }

    // A machine that stalls is allowed one more login for each five seconds that pass.
    assert!(rig.consul.count(LOGIN) as u64 <= 1 + began.elapsed().as_secs() / 5);
    assert_eq!(rig.consul.count(REGISTER), 0);
}

#[tokio::test]
async fn a_refusal_that_quotes_the_service_account_token_is_reported_without_it() {
    let rig = Rig::start().await;
    rig.consul.always(LOGIN, Fault::Reply(500, "cannot verify proof-of-web"));

    let message = rig.leader().await.register("web-1").await.unwrap_err().message;

    assert!(message.contains("cannot verify") && !message.contains("proof-of-web"), "{message}");
}

#[tokio::test]
async fn a_controller_that_cannot_log_in_uses_its_static_token_if_it_has_one() {
    let rig = Rig::start().await;
    rig.consul.always(LOGIN, DENIED);

    let without = rig.leader_logging_in(TokenSource::Anonymous).await;
    assert_eq!(without.register("web-1").await.unwrap_err().reason, Reason::ConsulLoginFailed);
    assert_eq!(rig.consul.count(REGISTER), 0);

    let with = rig.leader_logging_in(TokenSource::Value(STATIC_TOKEN.into())).await;
    with.register("web-1").await.unwrap();
    assert_eq!(rig.token_of_last(REGISTER), STATIC_TOKEN);
    assert_eq!(rig.consul.count("/acl/login proof-of-controller"), 2);
}

#[tokio::test]
async fn a_new_token_is_not_used_until_it_has_replicated() {
    let rig = Rig::start().await;
    rig.consul.times(2, HAS_REPLICATED, UNKNOWN_TOKEN);

    rig.leader().await.register("web-1").await.unwrap();

    let calls = rig.consul.calls("token=token-1;");
    assert_eq!(calls.iter().take_while(|call| call.contains(HAS_REPLICATED)).count(), 3);
    assert_eq!(rig.token_of_last(REGISTER), "token-1");
}

#[tokio::test]
async fn a_token_that_never_seems_to_replicate_is_used_after_five_seconds() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.consul.always(HAS_REPLICATED, UNKNOWN_TOKEN);
    let asked = async |times| {
        while rig.consul.count(HAS_REPLICATED) < times {
            time::sleep(Duration::from_millis(1)).await;
        }
    };
    let asked_again_after_five_seconds = async {
        asked(1).await;
        time::pause();
        time::advance(Duration::from_secs(5)).await;
        time::resume();
        // One more question may already have been decided on.
        asked(rig.consul.count(HAS_REPLICATED) + 2).await;
    };

    tokio::select! {
        outcome = leader.register("web-1") => assert!(outcome.is_ok(), "{outcome:?}"),
        () = asked_again_after_five_seconds => panic!("it is still waiting"),
    }
}

#[tokio::test]
async fn a_token_is_replaced_once_a_quarter_of_its_life_is_left_and_the_old_one_is_left_to_expire()
{
    let rig = Rig::start().await;
    rig.leader().await.register("web-1").await.unwrap();

    set_hours_left(&rig, "token-1", 7);
    rig.leader().await.retain(&["web"]).await.unwrap();
    assert_eq!(rig.agent.tokens(), ["token-1"]);

    set_hours_left(&rig, "token-1", 5);
    let leader = rig.leader().await;
    assert!(leader.is_up_to_date("web-1").await);
    leader.retain(&["web"]).await.unwrap();

    assert_eq!(rig.agent.tokens(), ["token-1", "token-2"]);
    assert_eq!(rig.stored_tokens(), ["token-2"]);
    assert!(!leader.is_up_to_date("web-1").await);
    leader.register("web-1").await.unwrap();
    assert!(leader.is_up_to_date("web-1").await);
}

#[tokio::test]
async fn a_failed_renewal_keeps_the_old_token_in_use_and_is_tried_again() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    leader.register("web-1").await.unwrap();
    set_hours_left(&rig, "token-1", 1);
    rig.consul.once(LOGIN, NO_LEADER);

    leader.retain(&["web"]).await.unwrap();
    leader.register("web-2").await.unwrap();
    assert_eq!((rig.consul.count(LOGIN), &*rig.token_of_last(REGISTER)), (2, "token-1"));

    leader.retain(&["web"]).await.unwrap();
    assert_eq!(rig.stored_tokens(), ["token-2"]);
}

#[tokio::test]
async fn a_write_that_meets_a_revoked_token_logs_in_again_and_succeeds() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    leader.register("web-1").await.unwrap();
    rig.agent.revoke("token-1");

    leader.register("web-2").await.unwrap();

    assert_eq!(rig.token_of_last(REGISTER), "token-2");
    assert_eq!(rig.stored_tokens(), ["token-2"]);
}

#[tokio::test]
async fn a_revoked_token_is_noticed_without_a_write_and_only_its_instances_are_registered_again() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    leader.register("web-1").await.unwrap();
    leader.register("db-1").await.unwrap();
    rig.agent.revoke("token-1");

    leader.retain(&["web", "db"]).await.unwrap();

    assert!(!leader.is_up_to_date("web-1").await);
    assert!(leader.is_up_to_date("db-1").await);
}

#[tokio::test]
async fn the_controller_logs_in_again_when_its_own_token_is_revoked() {
    let rig = Rig::start().await;
    let leader = rig.leader_logging_in(TokenSource::Anonymous).await;
    leader.register("web-1").await.unwrap();
    rig.agent.revoke("token-1");

    assert!(!leader.is_up_to_date("web-1").await);

    assert_eq!(rig.token_of_last("/agent/services"), "token-2");
}

#[tokio::test]
async fn a_token_is_not_taken_for_revoked_unless_the_servers_say_so() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    leader.register("web-1").await.unwrap();

    rig.consul.once(REGISTER, UNKNOWN_TOKEN);
    assert_eq!(leader.register("web-2").await.unwrap_err().reason, Reason::ConsulForbidden);
    rig.consul.always("/acl/token/self", NO_LEADER);
    leader.retain(&["web"]).await.unwrap();

    assert!(leader.is_up_to_date("web-1").await);
    assert_eq!(rig.stored_tokens(), ["token-1"]);
}

#[tokio::test]
async fn an_instance_is_removed_with_its_own_token_then_a_new_one_and_finally_the_controllers() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    for pod in ["web-1", "web-2", "web-3"] {
        leader.register(pod).await.unwrap();
    }

    leader.deregister("web-1").await.unwrap();
    assert_eq!(rig.token_of_last(DEREGISTER), "token-1");

    rig.agent.revoke("token-1");
    leader.deregister("web-2").await.unwrap();
    assert_eq!(rig.token_of_last(DEREGISTER), "token-2");

    rig.agent.revoke("token-2");
    rig.api.script.always("serviceaccounts/web/token", Refuse(404));
    leader.deregister("web-3").await.unwrap();
    assert_eq!(rig.token_of_last(DEREGISTER), STATIC_TOKEN);
    assert_eq!(rig.agent.service_count(), 0);
}

#[tokio::test]
async fn a_token_is_logged_out_once_its_account_has_no_instance() {
    let rig = Rig::start().await;
    let leader = rig.leader().await;
    leader.register("web-1").await.unwrap();
    leader.register("db-1").await.unwrap();

    leader.retain(&["db"]).await.unwrap();

    assert_eq!(rig.agent.tokens(), ["token-2"]);
    assert_eq!(rig.stored_tokens(), ["token-2"]);
}

#[tokio::test]
async fn a_failed_logout_stops_no_other_and_is_tried_again() {
    for fault in [NO_LEADER, Fault::LoseAnswer] {
        let rig = Rig::start().await;
        let leader = rig.leader().await;
        leader.register("db-1").await.unwrap();
        leader.register("web-1").await.unwrap();
        rig.consul.once("/acl/logout token=token-1;", fault);

        leader.retain(&[]).await.unwrap_err();
        assert_eq!(rig.stored_tokens(), ["token-1"]);

        leader.retain(&[]).await.unwrap();
        assert_eq!((rig.agent.tokens(), rig.stored_tokens()), (vec![], vec![]));
    }
}

#[tokio::test]
async fn a_login_that_lands_in_another_enterprise_namespace_is_refused_and_logged_out() {
    let rig = Rig::start().await;
    rig.agent.issue_with("Namespace", json!("team-a"));

    let problem = rig.leader().await.register("web-1").await.unwrap_err();

    assert_eq!(problem.reason, Reason::ConsulLoginFailed);
    assert!(problem.message.contains("namespace team-a"), "{problem}");
    assert_eq!((rig.consul.count(LOGIN), rig.consul.count(REGISTER)), (1, 0));
    assert_eq!((rig.agent.tokens(), rig.stored_tokens()), (vec![], vec![]));
}
