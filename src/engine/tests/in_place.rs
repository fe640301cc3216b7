//! A container is restarted in place, and then the policy's action applies.

use std::time::Duration;

use serde_json::{Value, json};

use super::fleet::{Fleet, broken, script};
use crate::model::pod::ManagedBy;

fn fleet(mut policy: Value) -> Fleet {
    policy["inPlace"] = json!({"attempts": 2});
    Fleet::new(1, script(), policy)
}

/// How many containers were restarted, and how many pods were removed.
fn counts(fleet: &Fleet) -> (usize, usize) {
    (fleet.world.api.patched.len(), fleet.world.api.removed.len())
}

#[test]
fn the_pod_leaves_consul_for_the_shutdown_delay_and_comes_back() {
    let mut fleet = fleet(json!({"shutdownDelay": "10s"}));
    fleet.make_sick(1, &broken());
    fleet.run(29);
    assert!(fleet.world.agent(0).services.is_empty() && counts(&fleet) == (0, 0));
    fleet.run(31);
    let status = &fleet.world.api.policy("web").status;
    assert_eq!(
        (counts(&fleet), status.recent_restarts[0].container.as_deref()),
        ((1, 0), Some("app"))
    );
    assert_eq!((status.in_progress.len(), fleet.world.api.registration().status.passing), (0, 1));
}

#[test]
fn once_the_attempts_are_used_the_action_applies_whoever_leads() {
    for (action, removals) in [("Delete", 1), ("Report", 0)] {
        let mut fleet = fleet(json!({"action": action}));
        (fleet.outage, fleet.term) = (Some(broken()), Some(45));
        fleet.run(200);
        assert_eq!(counts(&fleet), (2, removals), "{action}");
    }
}

#[test]
fn the_attempts_come_back_with_the_next_window() {
    let mut fleet = fleet(json!({"budget": {"interval": "100s"}}));
    for _ in 0..6 {
        fleet.make_sick(1, &broken());
        fleet.run(60);
    }
    assert_eq!(counts(&fleet), (6, 0));
}

#[test]
fn a_container_that_does_not_restart_in_time_is_patched_once_and_its_pod_goes_on_to_the_action() {
    for (action, removals) in [("Delete", 1), ("Report", 0)] {
        let mut fleet = fleet(json!({"action": action, "limit": 1, "grace": "60s"}));
        fleet.kubelet_works = false;
        fleet.make_sick(1, &broken());
        fleet.run(20);
        fleet.world.change_leader();
        fleet.run(85);
        assert_eq!(counts(&fleet), (1, 0));
        fleet.run(15);
        let past = &fleet.world.api.policy("web").status.recent_restarts[0];
        assert_eq!((counts(&fleet), past.container.is_none()), ((1, removals), removals == 1));
        assert!(fleet.world.api.events.iter().any(|event| event.reason == "InPlaceRestartFailed"));
        assert_eq!(fleet.world.agent(0).services.len(), 1);
    }
}

#[test]
fn a_restart_that_only_our_watch_has_missed_removes_no_pod() {
    let mut fleet = fleet(json!({}));
    fleet.make_sick(1, &broken());
    while counts(&fleet) == (0, 0) {
        fleet.run(1);
    }
    fleet.world.watches_stalled_until = fleet.world.now + Duration::from_mins(5);
    fleet.run(400);
    assert_eq!((counts(&fleet), fleet.world.api.registration().status.passing), ((1, 0), 1));
}

#[test]
fn a_pod_that_nothing_would_recreate_is_restarted_in_place_but_a_static_pod_is_not() {
    for (managed_by, patches) in [(ManagedBy::Nobody, 2), (ManagedBy::Kubelet, 0)] {
        let mut fleet = fleet(json!({}));
        fleet.world.api.edit_pod("web-01", |pod| pod.managed_by = managed_by);
        fleet.outage = Some(broken());
        fleet.run(200);
        assert_eq!(counts(&fleet), (patches, 0));
    }
}

#[test]
fn a_patch_that_is_refused_leaves_the_pod_alone_and_in_consul() {
    let mut fleet = fleet(json!({}));
    fleet.world.api.refuses_removal = true;
    fleet.make_sick(1, &broken());
    fleet.run(200);
    let reason = &fleet.world.api.policy("web").status.conditions[1].reason;
    assert_eq!((counts(&fleet), &**reason), ((0, 0), "RestartRefused"));
    assert_eq!(fleet.world.api.registration().status.registered, 1);
}

#[test]
fn restarts_in_place_never_use_up_the_budget_that_the_action_needs() {
    let mut fleet = fleet(json!({"budget": {"attempts": 2}}));
    fleet.outage = Some(broken());
    fleet.run(200);
    assert_eq!(counts(&fleet), (2, 1));
}
