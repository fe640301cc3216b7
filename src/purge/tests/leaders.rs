//! Tests that a purge finds out whether a leader is running, or else refuses to start.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::rig::{OURS, lead, lease, without_consul};
use crate::{
    kubernetes::Elector,
    model::key::Key,
    purge::leases::Leases,
    testing::api_server::{
        ApiServer,
        Fault::{AnswerAfter, Hang, Refuse},
    },
};

const LIST: &str = "GET leases labelSelector";

/// The Leases that a purge would hold, if its flags name this one.
async fn to_hold(api: &ApiServer, named: &str) -> Result<Vec<Key>, String> {
    Ok(Leases::find(&api.client("purge"), lease(named), &without_consul()).await?.to_hold)
}

async fn take_lease(api: &ApiServer, wait_seconds: u64) -> Result<(), String> {
    let mut elector = Elector::new(&api.client("purge"), &lease(OURS));
    let attempt = elector.acquire_if_vacant(Duration::from_secs(wait_seconds));
    timeout(Duration::from_mins(5), attempt).await.unwrap().map(drop)
}

#[tokio::test(start_paused = true)]
async fn it_refuses_under_a_live_leader_once_the_wait_is_over_and_writes_nothing() {
    for wait in [0, 60] {
        let (api, began) = (ApiServer::default(), Instant::now());
        let _leader = lead(&api, OURS, "us", &[]).await;

        let refusal = take_lease(&api, wait).await.unwrap_err();

        assert!(refusal.contains("the leader replica-1 is running"), "{refusal}");
        assert!((wait..=wait + 3).contains(&began.elapsed().as_secs()));
        assert_eq!(api.script.calls("purge"), api.script.calls("purge GET"));
    }
}

#[tokio::test(start_paused = true)]
async fn it_waits_out_a_dead_leaders_lease_even_without_being_told_to_wait() {
    let (api, began) = (ApiServer::default(), Instant::now());
    lead(&api, OURS, "us", &[]).await.abort();

    take_lease(&api, 0).await.unwrap();

    assert_eq!(began.elapsed().as_secs(), 15);
}

#[tokio::test(start_paused = true)]
async fn it_goes_ahead_if_the_leader_stops_during_the_wait() {
    let api = ApiServer::default();
    let leader = lead(&api, OURS, "us", &[]).await;
    let stop = async {
        sleep(Duration::from_secs(50)).await;
        leader.abort();
    };

    tokio::join!(take_lease(&api, 60), stop).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_fails_if_it_cannot_read_or_take_the_lease() {
    for (call, fault) in [("GET", Refuse(403)), ("GET", Hang), ("POST", Refuse(500))] {
        let api = ApiServer::default();
        api.script.always(call, fault);

        take_lease(&api, 60).await.unwrap_err();
    }
}

#[tokio::test(start_paused = true)]
async fn it_finds_our_leaders_lease_whatever_the_flags_name_and_holds_no_other_owners() {
    let api = ApiServer::default();
    let _ours = lead(&api, OURS, "us", &["shop"]).await;
    let _theirs = lead(&api, "another", "them", &["ops"]).await;

    assert_eq!(to_hold(&api, "guessed").await.unwrap(), [lease(OURS)]);
}

#[tokio::test(start_paused = true)]
async fn without_a_list_of_leases_it_needs_the_name_of_our_own() {
    for fault in [Refuse(403), Refuse(500), Hang] {
        let api = ApiServer::default();
        let _ours = lead(&api, OURS, "us", &[]).await;
        let _theirs = lead(&api, "another", "them", &[]).await;
        api.script.always(LIST, fault);

        for wrong in ["guessed", "another"] {
            assert!(to_hold(&api, wrong).await.unwrap_err().contains("cannot list Leases"));
        }
        assert_eq!(to_hold(&api, OURS).await.unwrap(), [lease(OURS)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_while_it_looks_for_renewals_is_no_proof_that_a_leader_is_dead() {
    let api = ApiServer::default();
    let _leader = lead(&api, "second", "us", &[]).await;
    api.script.once(LIST, AnswerAfter(Duration::ZERO));
    api.script.always(LIST, Refuse(500));

    assert!(to_hold(&api, OURS).await.unwrap_err().contains("cannot list Leases"));
}
