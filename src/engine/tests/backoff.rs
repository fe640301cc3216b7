//! Restarts slow down while they cure nothing, and stop while pods recover by themselves.

use std::sync::Arc;

use serde_json::json;

use super::{
    fleet::{Fleet, broken, script},
    scenarios::throttled_reason,
};
use crate::{model::health::Status, testing::fixtures::policy};

#[test]
fn an_hours_shared_outage_costs_at_most_eight_restarts_and_none_after_it_ends() {
    for (pods, term, limit) in [(20, None, 3), (3, Some(170), 3), (6, None, 1), (2, None, 3)] {
        let mut fleet = Fleet::new(pods, script(), json!({"limit": limit}));
        let start = fleet.world.now;
        (fleet.outage, fleet.term) = (Some(broken()), term);
        fleet.run(3600);
        let removals = fleet.removals(start);
        assert!((6..=8).contains(&removals.len()), "{pods} pods: {removals:?}");

        // The pods recover one after another, over four minutes, and so past the back-off's end.
        let end = fleet.world.now;
        fleet.make_sick(pods, &broken());
        fleet.outage = None;
        while fleet.sick.pop_last().is_some() {
            fleet.run(240 / (pods as u64 - 1));
        }
        fleet.run(400);
        assert_eq!(fleet.removals(end), [0; 0], "{pods} pods");
        assert_eq!(fleet.world.api.policy("web").status.backoff, None);
    }
}

#[test]
fn the_wait_doubles_from_initial_to_max() {
    let mut fleet = Fleet::new(4, script(), json!({"backoff": {"initial": "40s", "max": "200s"}}));
    let start = fleet.world.now;
    fleet.outage = Some(broken());
    fleet.run(750);
    let gaps: Vec<_> = fleet.removals(start).windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!((gaps, throttled_reason(&fleet.world)), (vec![40, 80, 160, 200, 200], "BackingOff"));
}

#[test]
fn a_max_of_zero_switches_off_the_back_off_and_the_trial() {
    let mut fleet = Fleet::new(20, script(), json!({"backoff": {"max": "0s"}}));
    let start = fleet.world.now;
    fleet.outage = Some(broken());
    fleet.run(100);
    let removals = fleet.removals(start);
    assert!(removals.len() >= 20 && removals[4] == removals[0], "{removals:?}");
}

#[test]
fn twenty_pods_that_each_hung_are_all_cured_once_the_first_is() {
    for term in [None, Some(95)] {
        let mut fleet = Fleet::new(20, script(), json!({}));
        let start = fleet.world.now;
        fleet.term = term;
        fleet.make_sick(20, &broken());
        fleet.run(240);
        let removals = fleet.removals(start);
        assert!(fleet.sick.is_empty() && removals.len() == 20, "{removals:?}");
        assert!(removals[1] > removals[0] + 20 && removals[5] <= removals[1] + 1, "{removals:?}");
    }
}

#[test]
fn a_pod_that_an_outage_has_left_hung_is_restarted_once_the_others_have_had_their_time() {
    let mut fleet = Fleet::new(5, script(), json!({}));
    fleet.outage = Some(broken());
    fleet.run(140);
    let end = fleet.world.now;
    fleet.make_sick(1, &broken());
    fleet.outage = None;
    fleet.run(400);
    assert!(matches!(fleet.removals(end)[..], [300..=320]), "{:?}", fleet.removals(end));
}

#[test]
fn lone_failures_keep_their_timing_however_many_follow_each_other() {
    for pods in [1, 20] {
        let mut fleet = Fleet::new(pods, script(), json!({}));
        for _ in 0..3 {
            let start = fleet.world.now;
            fleet.make_sick(1, &broken());
            fleet.run(50);
            assert!(matches!(fleet.removals(start)[..], [20..30]), "{:?}", fleet.removals(start));
        }
    }
}

#[test]
fn a_pod_that_no_restart_cures_does_not_delay_another_that_hangs_later() {
    let mut fleet = Fleet::new(20, script(), json!({}));
    let hung = fleet.uids()[0].clone();
    for _ in 0..600 {
        fleet.sick = [(fleet.uids().pop().unwrap(), broken())].into();
        fleet.run(1);
    }
    assert_eq!(throttled_reason(&fleet.world), "BackingOff");
    fleet.sick.insert(hung.clone(), broken());
    fleet.run(31);
    assert!(fleet.world.api.removed.iter().any(|(uid, ..)| *uid == hung));
}

#[test]
fn the_installations_rate_limit_holds_through_a_change_of_leader() {
    let mut fleet = Fleet::new(9, script(), json!({"limit": 1, "maxConcurrent": 9}));
    Arc::make_mut(&mut fleet.world.settings).max_restarts_per_minute = 2;
    fleet.world.change_leader();
    fleet.run(20);
    let start = fleet.world.now;
    fleet.make_sick(4, &broken());
    fleet.run(20);
    fleet.world.change_leader();
    fleet.run(30);
    assert_eq!((fleet.removals(start).len(), throttled_reason(&fleet.world)), (2, "RateLimited"));
    fleet.run(30);
    assert_eq!(fleet.removals(start).len(), 4);
}

#[test]
fn a_pause_on_the_lease_holds_every_restart() {
    let mut fleet = Fleet::new(1, script(), json!({}));
    fleet.world.pause_installation(Some("true"));
    fleet.make_sick(1, &broken());
    fleet.run(60);
    assert_eq!((fleet.world.api.removed.len(), throttled_reason(&fleet.world)), (0, "Paused"));
    fleet.world.pause_installation(None);
    fleet.run(1);
    assert_eq!(fleet.world.api.removed.len(), 1);
}

#[test]
fn status_says_when_max_unhealthy_can_never_let_a_pod_restart() {
    for (pods, is_said) in [(2, true), (4, false)] {
        let fleet = Fleet::new(pods, script(), json!({"maxUnhealthy": "30%"}));
        let ready = &fleet.world.api.policy("web").status.conditions[0];
        assert_eq!(ready.message.contains("maxUnhealthy is 30%"), is_said, "{ready:?}");
    }
}

#[test]
fn under_the_last_releases_crd_there_is_no_back_off_and_status_says_so() {
    let mut fleet = Fleet::new(1, script(), json!({"secondOpinion": null}));
    fleet.outage = Some(broken());
    fleet.run(40);
    let status = &fleet.world.api.policy("web").status;
    assert_eq!((status.restarts, &status.backoff), (1, &None));
    assert!(status.conditions[0].message.contains("apply the CRDs"), "{status:?}");
}

#[test]
fn a_warning_that_the_policy_ignores_is_a_cure() {
    let mut fleet = Fleet::new(4, script(), json!({"ignoreWarnings": true}));
    fleet.health = Status::Warning.saying("as usual");
    fleet.make_sick(4, &broken());
    fleet.run(110);
    assert!(fleet.sick.is_empty(), "{:?}", fleet.world.api.removed);
}

#[test]
fn a_policy_that_is_switched_on_during_an_outage_tries_one_pod_first() {
    let mut fleet = Fleet::new(4, script(), json!({"checks": ["pod-ready"]}));
    fleet.outage = Some(broken());
    fleet.world.change_leader();
    fleet.run(30);
    let mut edited = policy("web", json!({"limit": 1, "maxConcurrent": 4}));
    edited.meta.generation = 2;
    fleet.world.api.put_policy(edited);
    fleet.run(15);
    assert_eq!(fleet.world.api.removed.len(), 1);
}
