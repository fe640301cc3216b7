//! Tests which finalizers a purge removes. No Consul is involved, as with `--consul-mode none`.

use serde_json::json;

use super::rig::{
    OURS, Outcome, add_registration, finalizers, has_finalizer, lead, lead_and_stop, purge,
    without_consul,
};
use crate::{
    api::{FINALIZER, GATE_CONDITION},
    consul::ConsulClusters,
    model::settings::Settings,
    testing::api_server::{
        ApiServer,
        Fault::{Hang, LoseAnswer, Race, Refuse},
    },
};

const THEIRS: &str = "example.com/theirs";

fn with_registrations(names: &[&str]) -> ApiServer {
    let api = ApiServer::default();
    for name in names {
        add_registration(&api, name, "default");
    }
    api
}

async fn purge_in(api: &ApiServer, namespaces: &[&str]) -> Outcome {
    let namespaces = namespaces.iter().map(|&name| name.into()).collect();
    let settings = Settings { namespaces, ..without_consul() };
    purge(Some(api), &settings, &ConsulClusters::new([], None, 99), true).await
}

fn add_their_finalizer(api: &ApiServer) {
    let both = json!({"metadata": {"finalizers": [FINALIZER, THEIRS]}});
    api.apply("serviceregistrations/shop/web", &both);
}

#[tokio::test(start_paused = true)]
async fn it_removes_only_our_finalizer_and_only_in_the_given_namespaces() {
    let api = with_registrations(&["shop/web", "ops/web"]);
    add_their_finalizer(&api);

    purge_in(&api, &["shop"]).await.assert_succeeded_saying("shop/web");

    assert_eq!(finalizers(&api, "shop/web"), json!([THEIRS]));
    assert!(has_finalizer(&api, "ops/web"));
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_someone_adds_during_the_purge_is_not_lost() {
    let api = with_registrations(&["shop/web"]);
    api.script.once("PATCH", Race(add_their_finalizer));

    purge_in(&api, &[]).await.assert_failed_saying("shop/web");
    purge_in(&api, &[]).await.assert_succeeded_saying("shop/web");

    assert_eq!(finalizers(&api, "shop/web"), json!([THEIRS]));
}

#[tokio::test(start_paused = true)]
async fn it_keeps_the_finalizers_in_a_namespace_that_another_owner_serves() {
    let api = with_registrations(&["shop/web", "ops/web"]);
    lead_and_stop(&api, [].into()).await;
    let _theirs = lead(&api, "another", "them", &["ops"]).await;

    purge_in(&api, &[]).await.assert_succeeded_saying("kept the finalizer");

    assert!(has_finalizer(&api, "ops/web") && !has_finalizer(&api, "shop/web"));
}

#[tokio::test(start_paused = true)]
async fn another_owners_dead_leader_protects_only_namespaces_that_we_never_served() {
    let api = with_registrations(&["shop/web", "ops/web"]);
    lead(&api, "earlier", "them", &[]).await.abort();
    lead(&api, OURS, "us", &["shop"]).await.abort();

    purge_in(&api, &[]).await.assert_succeeded_saying("kept the finalizer");

    assert!(has_finalizer(&api, "ops/web") && !has_finalizer(&api, "shop/web"));
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_cannot_be_removed_stops_no_other_and_a_later_run_finishes() {
    for fault in [Refuse(403), Refuse(500), Hang, LoseAnswer] {
        let api = with_registrations(&["shop/db", "shop/web"]);
        api.script.once("PATCH /db", fault);

        purge_in(&api, &[]).await.assert_failed_saying("shop/db");
        assert!(!has_finalizer(&api, "shop/web"));

        purge_in(&api, &[]).await.assert_succeeded_saying("of the owner us");
        assert!(!has_finalizer(&api, "shop/db"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_list_is_not_taken_for_an_empty_one() {
    for (list, complaint) in [
        ("GET /nodes", "cannot list nodes"),
        ("GET /ops/serviceregistrations", "cannot list ServiceRegistrations"),
    ] {
        let api = with_registrations(&["shop/web", "ops/web"]);
        api.script.always(list, Refuse(500));

        purge_in(&api, &["ops", "shop"]).await.assert_failed_saying(complaint);

        assert_eq!(api.script.count("PATCH"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_registration_or_a_crd_that_has_gone_is_no_failure() {
    let api = with_registrations(&["shop/web"]);
    api.script.once("PATCH", Race(|api| api.delete("serviceregistrations/shop/web")));
    purge_in(&api, &[]).await.assert_succeeded_saying("Nothing of the owner us is left");

    api.script.always("serviceregistrations", Refuse(404));
    purge_in(&api, &[]).await.assert_succeeded_saying("Found nothing");
}

#[tokio::test(start_paused = true)]
async fn it_names_the_pods_that_list_our_gate_and_only_warns_if_it_may_not_list_pods() {
    let api = ApiServer::default();
    let gated = json!({"spec": {"readinessGates": [{"conditionType": GATE_CONDITION}]}});
    api.apply("pods/shop/gated", &gated);
    api.apply("pods/shop/plain", &json!({}));
    api.script.always("/gone/pods", Refuse(403));

    let outcome = purge_in(&api, &["gone", "shop"]).await;

    outcome.assert_succeeded_saying("pod shop/gated");
    outcome.assert_succeeded_saying("warning: cannot look for pods");
    assert!(!outcome.report.contains("plain"), "{}", outcome.report);
}
