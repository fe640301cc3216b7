//! Trouble with one object, or one kind of work, holds up no other.

use std::time::Duration;

use serde_json::json;

use super::{
    scenarios::{run_all, scripts, throttled_reason},
    world::World,
};
use crate::{
    model::{
        health::Status,
        pod::{Gate, Pod},
        problem::Reason,
    },
    testing::fixtures::{pod, registration},
};

#[test]
fn results_that_come_faster_than_consul_takes_them_starve_no_new_pod_and_no_edit() {
    let mut fields = scripts(&["up"]);
    let mut world = World::with_one_pod(fields.clone(), json!({}));
    (2..=40).for_each(|n| world.api.put_pod(pod(&format!("web-{n}"))));
    world.wait(1.0);
    world.slowness = Duration::from_secs(3);
    (0..5).for_each(|_| run_all(&mut world, Status::Passing));

    world.api.put_pod(pod("new"));
    (0..4).for_each(|_| run_all(&mut world, Status::Passing));
    assert_eq!(world.agent(0).services.len(), 41);

    fields["tags"] = json!(["edited"]);
    world.api.apply_registration(registration(fields));
    (0..25).for_each(|_| run_all(&mut world, Status::Passing));
    assert!(world.agent(0).services.values().all(|service| service.tags == ["edited"]));
}

#[test]
fn gates_that_all_open_at_once_are_written_a_few_at_a_time_and_none_is_left_out() {
    let mut world = World::with_one_pod(scripts(&["up"]), json!({}));
    for number in 0..200 {
        let gate = Some(Box::new(Gate { rest_is_ready: true, shown: None }));
        world.api.put_pod(Pod { gate, ..pod(&format!("gated-{number}")) });
    }
    world.wait(20.0);
    world.agent(0).cut_off(true);
    run_all(&mut world, Status::Passing);
    world.wait(30.0);
    world.agent(0).cut_off(false);
    world.slowness = Duration::from_millis(100);
    let open = |world: &World| {
        let gates = world.api.pods.values().filter_map(|pod| pod.gate.as_ref()?.shown.as_ref());
        gates.filter(|gate| gate.open).count()
    };
    for _ in 0..70 {
        let before = open(&world);
        world.wait(0.099);
        assert!(open(&world) - before <= 24);
    }
    assert_eq!(open(&world), 200);
}

#[test]
fn a_policy_whose_record_cannot_be_read_restarts_nothing_and_says_so() {
    let mut world = World::with_one_pod(scripts(&["up"]), json!({"limit": 1}));
    let mut policy = world.api.policy("web").clone();
    policy.unreadable = Some(Reason::InvalidStatus.because("status.budget: unknown"));
    (policy.status.watched_pods, policy.status.conditions) = (0, Vec::new());
    world.api.put_policy(policy);
    world.wait(1.0);
    run_all(&mut world, Status::Critical);
    assert!(world.api.removed.is_empty());
    assert_eq!(world.api.policy("web").status.conditions[0].reason, "InvalidStatus");
    assert_eq!(throttled_reason(&world), "InvalidStatus");
    let writes = world.kubernetes_writes;
    run_all(&mut world, Status::Critical);
    assert_eq!(world.kubernetes_writes, writes);
}
