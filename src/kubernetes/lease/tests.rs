//! Tests the election against a fake API server, in paused time. The rules are those under "High
//! availability" in `docs/configuration.md`.

use std::{
    cell::Cell,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{Deadline, Elector, Term};
use crate::{
    model::{
        key::Key,
        registry_key::{RegistryTemplate, RegistryTemplates},
    },
    testing::api_server::{
        ApiServer,
        Fault::{AnswerAfter, Hang, LoseAnswer, Race, Refuse},
    },
};

const LEASE: &str = "leases/system/proconsul";
const MINUTE: Duration = Duration::from_mins(1);
/// Long enough for calls that meet no fault, and shorter than any pause of an elector.
const MOMENT: Duration = Duration::from_millis(10);

fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}

fn candidate(api: &ApiServer, identity: &'static str) -> Elector {
    let mut elector = Elector::new(&api.client(identity), &Key::new("system", "proconsul"));
    elector.stand_for("us", &["shop".into()]);
    elector
}

/// Stands by for this long at most.
async fn stand_by(elector: &mut Elector, limit: Duration) -> Option<Term> {
    timeout(limit, elector.acquire(|| {})).await.ok()
}

/// A replica that renews its term in a task of its own, as the controller does.
struct Leader {
    elector: Elector,
    term: Term,
    renewal: JoinHandle<()>,
}

impl Leader {
    async fn start(api: &ApiServer, identity: &'static str) -> Self {
        let mut elector = candidate(api, identity);
        let term = stand_by(&mut elector, MOMENT).await.expect("the Lease is not free");
        let (mut copy, held) = (elector.clone(), term.clone());
        Self { elector, term, renewal: tokio::spawn(async move { copy.hold(&held).await }) }
    }

    fn is_leading(&self) -> bool {
        self.term.is_valid() && !self.renewal.is_finished()
    }

    fn has_stopped(&self) -> bool {
        !self.term.is_valid() && self.renewal.is_finished()
    }

    async fn release(&mut self) {
        self.renewal.abort();
        self.elector.release().await;
    }
}

fn holder(api: &ApiServer) -> Value {
    api.get(LEASE)["spec"]["holderIdentity"].take()
}

fn hand_to_rival(api: &ApiServer) {
    api.apply(LEASE, &json!({"spec": {"holderIdentity": "rival", "leaseDurationSeconds": 15}}));
}

fn add_label(api: &ApiServer) {
    api.apply(LEASE, &json!({"metadata": {"labels": {"team": "ops"}}}));
}

fn registries(url: &str) -> RegistryTemplates {
    [RegistryTemplate::new("default", url, false).unwrap()].into()
}

async fn recorded(api: &ApiServer) -> RegistryTemplates {
    api.client("reader").installations(None).await.unwrap().remove(0).registries
}

#[tokio::test(start_paused = true)]
async fn a_standby_writes_nothing_while_the_leader_renews() {
    let api = ApiServer::default();
    let leader = Leader::start(&api, "first").await;

    assert!(stand_by(&mut candidate(&api, "second"), MINUTE).await.is_none());

    assert!(leader.is_leading());
    assert_eq!(api.script.calls("second"), api.script.calls("second GET"));
}

#[tokio::test(start_paused = true)]
async fn of_two_candidates_that_both_find_the_lease_free_only_one_leads() {
    for exists in [false, true] {
        let api = ApiServer::default();
        if exists {
            api.apply(LEASE, &json!({"spec": {}}));
        }
        api.script.times(2, "GET", AnswerAfter(seconds(1.0)));
        let (mut first, mut second) = (candidate(&api, "first"), candidate(&api, "second"));

        let terms =
            tokio::join!(stand_by(&mut first, seconds(5.0)), stand_by(&mut second, seconds(5.0)));

        assert_eq!(api.script.count(if exists { "PUT" } else { "POST" }), 2);
        assert_ne!(terms.0.is_some(), terms.1.is_some());
        assert_eq!(holder(&api), if terms.0.is_some() { "first" } else { "second" });
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_15_seconds_after_the_last_renewal_whatever_time_the_lease_shows() {
    for shown in ["1999-01-01T00:00:00.000000Z", "9999-12-31T23:59:59.000000Z"] {
        let api = ApiServer::default();
        hand_to_rival(&api);
        api.apply(LEASE, &json!({"spec": {"renewTime": shown}}));
        let mut standby = candidate(&api, "second");

        assert!(stand_by(&mut standby, seconds(14.9)).await.is_none());
        assert!(stand_by(&mut standby, seconds(0.6)).await.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_10_seconds_after_its_last_renewal() {
    for call in ["GET", "PUT"] {
        for fault in [Hang, Refuse(403), Refuse(409), Refuse(500), LoseAnswer] {
            let api = ApiServer::default();
            let leader = Leader::start(&api, "first").await;
            api.script.always(call, fault);

            sleep(seconds(9.9)).await;
            assert!(leader.is_leading());
            sleep(seconds(0.2)).await;
            assert!(leader.has_stopped());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_term_counts_from_the_start_of_a_renewal_and_not_from_its_answer() {
    let api = ApiServer::default();
    let leader = Leader::start(&api, "first").await;
    // The renewal begins after 2 s, and is answered after 4.5 s.
    api.script.once("PUT", AnswerAfter(seconds(2.5)));
    api.script.always("PUT", Hang);

    sleep(seconds(11.9)).await;
    assert!(leader.is_leading());
    sleep(seconds(0.2)).await;
    assert!(leader.has_stopped());
}

#[tokio::test(start_paused = true)]
async fn one_failed_renewal_does_not_end_the_term() {
    for fault in [Hang, Refuse(500), LoseAnswer, Race(add_label)] {
        let api = ApiServer::default();
        let leader = Leader::start(&api, "first").await;
        api.script.once("PUT", fault);

        sleep(MINUTE).await;

        assert!(leader.is_leading());
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_before_its_successor_starts_and_then_stands_by() {
    let api = ApiServer::default();
    let mut leader = Leader::start(&api, "first").await;
    api.script.always("first", Hang);

    stand_by(&mut candidate(&api, "second"), MINUTE).await.unwrap();
    assert!(leader.has_stopped());

    api.script.heal();
    assert!(stand_by(&mut leader.elector, seconds(14.0)).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_a_successor_stops_at_once_and_leaves_it_the_lease() {
    let api = ApiServer::default();
    let leader = Leader::start(&api, "first").await;
    api.script.once("PUT", Race(hand_to_rival));

    sleep(seconds(3.0)).await;

    assert_eq!(holder(&api), "rival");
    assert!(leader.has_stopped());
}

#[tokio::test(start_paused = true)]
async fn a_candidate_whose_winning_write_lost_its_answer_leads_without_waiting() {
    let api = ApiServer::default();
    api.script.once("POST", LoseAnswer);

    assert!(stand_by(&mut candidate(&api, "first"), seconds(1.0)).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_standby_becomes_ready_only_once_it_has_read_the_lease() {
    let api = ApiServer::default();
    hand_to_rival(&api);
    let (mut standby, is_ready) = (candidate(&api, "second"), Cell::new(false));
    api.script.always("GET", Refuse(403));

    assert!(timeout(MINUTE, standby.acquire(|| is_ready.set(true))).await.is_err());
    assert!(!is_ready.get());

    api.script.heal();
    assert!(timeout(MOMENT, standby.acquire(|| is_ready.set(true))).await.is_err());
    assert!(is_ready.get());
}

#[tokio::test(start_paused = true)]
async fn the_leader_restores_a_deleted_lease_with_its_record_and_no_standby_takes_over() {
    let api = ApiServer::default();
    let (leader, mut standby) = (Leader::start(&api, "first").await, candidate(&api, "second"));
    leader.elector.record(registries("old"));
    assert!(stand_by(&mut standby, seconds(1.0)).await.is_none());

    api.delete(LEASE);

    assert!(stand_by(&mut standby, MINUTE).await.is_none());
    assert!(leader.is_leading());
    assert_eq!(recorded(&api).await, registries("old"));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_was_cut_off_does_not_take_a_deleted_lease_from_a_live_leader() {
    for has_led in [false, true] {
        let api = ApiServer::default();
        let mut absent = candidate(&api, "absent");
        if has_led {
            stand_by(&mut absent, MOMENT).await.unwrap();
            absent.release().await;
        }
        let leader = Leader::start(&api, "first").await;
        if !has_led {
            assert!(stand_by(&mut absent, MOMENT).await.is_none());
        }
        sleep(seconds(61.0)).await;

        api.delete(LEASE);

        assert!(stand_by(&mut absent, MINUTE).await.is_none());
        assert!(leader.is_leading());
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_restores_a_dead_leaders_deleted_lease_with_its_record() {
    let api = ApiServer::default();
    let (leader, mut standby) = (Leader::start(&api, "first").await, candidate(&api, "second"));
    leader.elector.record(registries("old"));
    assert!(stand_by(&mut standby, seconds(1.0)).await.is_none());

    leader.renewal.abort();
    api.delete(LEASE);

    stand_by(&mut standby, seconds(15.6)).await.unwrap();
    assert!(!leader.term.is_valid());
    assert_eq!(recorded(&api).await, registries("old"));
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_a_released_lease_within_half_a_second() {
    let api = ApiServer::default();
    let (mut leader, mut standby) = (Leader::start(&api, "first").await, candidate(&api, "second"));
    let stop = async {
        sleep(seconds(1.1)).await;
        leader.release().await;
    };

    let (term, ()) = tokio::join!(stand_by(&mut standby, seconds(1.6)), stop);

    assert!(term.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_release_succeeds_though_a_late_renewal_lands_in_the_middle_of_it() {
    let api = ApiServer::default();
    let mut leader = Leader::start(&api, "first").await;
    api.script.once("PUT", Race(|api| api.apply(LEASE, &json!({}))));

    leader.release().await;

    assert_eq!(holder(&api), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_release_never_frees_a_successors_lease() {
    for call in ["GET", "PUT"] {
        let api = ApiServer::default();
        let mut leader = Leader::start(&api, "first").await;
        api.script.once(call, Race(hand_to_rival));

        leader.release().await;

        assert_eq!(holder(&api), "rival");
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_that_cannot_succeed_does_not_hold_up_the_exit() {
    for fault in [Hang, Refuse(409), Refuse(500)] {
        let api = ApiServer::default();
        let mut leader = Leader::start(&api, "first").await;
        api.script.always("PUT", fault);

        timeout(seconds(5.0), leader.release()).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn registries_are_recorded_at_once_and_the_next_leader_reads_them() {
    let api = ApiServer::default();
    let mut leader = Leader::start(&api, "first").await;

    leader.elector.record(registries("old"));
    sleep(MOMENT).await;
    assert_eq!(recorded(&api).await, registries("old"));

    leader.release().await;
    assert_eq!(Leader::start(&api, "second").await.elector.registries(), registries("old"));
}

#[tokio::test(start_paused = true)]
async fn a_record_that_could_not_be_written_is_written_by_the_next_renewal_or_the_release() {
    let api = ApiServer::default();
    let mut leader = Leader::start(&api, "first").await;

    api.script.once("PUT", Refuse(500));
    leader.elector.record(registries("old"));
    sleep(seconds(1.0)).await;
    assert_eq!(recorded(&api).await, registries("old"));

    leader.elector.record(registries("new"));
    leader.release().await;
    assert_eq!(recorded(&api).await, registries("new"));
}

#[tokio::test(start_paused = true)]
async fn a_record_that_changes_while_it_is_being_written_is_written_again() {
    let api = ApiServer::default();
    let leader = Leader::start(&api, "first").await;
    api.script.once("PUT", AnswerAfter(seconds(1.0)));

    leader.elector.record(registries("old"));
    sleep(MOMENT).await;
    leader.elector.record(registries("new"));
    sleep(seconds(1.1)).await;

    assert_eq!(recorded(&api).await, registries("new"));
}

#[tokio::test(start_paused = true)]
async fn an_unwritten_record_of_an_earlier_term_does_not_replace_a_successors() {
    let api = ApiServer::default();
    let mut first = Leader::start(&api, "first").await;
    api.script.always("first", Hang);
    first.elector.record(registries("stale"));
    let mut second = candidate(&api, "second");
    stand_by(&mut second, MINUTE).await.unwrap();
    second.record(registries("new"));
    second.release().await;

    api.script.heal();
    stand_by(&mut first.elector, MOMENT).await.unwrap();

    assert_eq!(recorded(&api).await, registries("new"));
}

#[tokio::test(start_paused = true)]
async fn guarded_work_outlasts_renewals_and_takes_no_step_once_the_term_has_ended() {
    let api = ApiServer::default();
    let leader = Leader::start(&api, "first").await;
    assert_eq!(leader.term.clone().guard(sleep(MINUTE)).await, Some(()));

    api.script.always("", Hang);
    let has_acted = Cell::new(false);
    let work = async {
        sleep(seconds(10.1)).await;
        has_acted.set(true);
    };

    assert_eq!(leader.term.guard(work).await, None);
    assert!(!has_acted.get());
}

#[tokio::test(start_paused = true)]
async fn a_term_ends_while_the_machine_is_suspended_and_its_monotonic_clock_stands_still() {
    let deadline = Deadline(Instant::now() + MINUTE, SystemTime::UNIX_EPOCH);

    assert_eq!(Term(watch::Sender::new(deadline)).guard(async {}).await, None);
}
