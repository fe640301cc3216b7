//! The engine's account of itself.

use serde_json::json;

use super::{
    scenarios::{one_script, run_all, scripts, throttled_reason},
    world::World,
};
use crate::{
    model::{
        account::{Account, Health, Question, RestartAccount, RestartPhase},
        health::Status,
        pod::Gate,
        problem::Reason,
        right::Right,
    },
    testing::fixtures::{pod, registration},
};

fn ask(world: &World, uids: &[&str]) -> Account {
    world.engine().explain(&Question { uids: uids.iter().map(|uid| (*uid).into()).collect() })
}

/// The registration and the policy are both named `web`, and so have one UID here.
fn account(world: &World) -> Account {
    ask(world, &["uid-web", "uid-web-1"])
}

fn restart(world: &World) -> RestartAccount {
    account(world).pods.remove(0).restarts.remove(0)
}

#[test]
fn it_follows_a_pod_from_health_through_grace_and_its_countdown_to_its_restart() {
    let mut world = one_script(json!({"limit": 2, "grace": "20s", "shutdownDelay": "10s"}));
    let step = |world: &mut World, status, phase, words: &str| {
        run_all(world, status);
        let restart = restart(world);
        assert!(restart.phase == phase && restart.message.contains(words), "{restart:?}");
    };
    step(&mut world, Status::Passing, RestartPhase::Healthy, "it watches up");
    step(&mut world, Status::Critical, RestartPhase::Grace, "its grace lasts another");
    world.wait(20.0);
    step(&mut world, Status::Critical, RestartPhase::Counting, "failed 1 of 2 times in a row");
    world.wait(8.0);
    step(&mut world, Status::Critical, RestartPhase::Restarting, "shutdownDelay ends in");
}

#[test]
fn the_guard_is_the_one_in_the_policys_status_and_is_foretold() {
    let mut world = one_script(json!({"limit": 1}));
    world.pause_installation(Some("true"));
    run_all(&mut world, Status::Passing);
    let foretold = restart(&world);
    assert_eq!(
        (foretold.phase, &*foretold.guard.unwrap().reason),
        (RestartPhase::Healthy, "Paused")
    );

    run_all(&mut world, Status::Critical);
    let held = restart(&world);
    assert_eq!(
        (held.phase, &*held.guard.unwrap().reason),
        (RestartPhase::Held, throttled_reason(&world))
    );

    run_all(&mut world, Status::Passing);
    assert_eq!(restart(&world).phase, RestartPhase::Healthy);
}

#[test]
fn a_run_with_no_result_is_told_and_puts_the_countdown_in_doubt() {
    let mut world = one_script(json!({}));
    run_all(&mut world, Status::Critical);
    let runner = *world.runners.keys().next().unwrap();
    world.ran(runner, Err(Reason::ExecForbidden.because("no")));
    world.wait(1.0);
    assert_eq!(account(&world).instances[0].problems[0].reason, "ExecForbidden");
    assert!(restart(&world).message.contains("not due until it fails again"));
}

#[test]
fn output_is_told_only_of_a_failure_and_only_to_whoever_has_read_the_registration_and_the_pod() {
    let mut world = one_script(json!({}));
    let tells = |world: &mut World, status: Status, uids: &[&str]| {
        let runner = *world.runners.keys().next().unwrap();
        world.ran(runner, Ok(status.saying("hunter2")));
        world.wait(2.0);
        json!(ask(world, uids)).to_string().contains("hunter2")
    };
    assert!(!tells(&mut world, Status::Passing, &["uid-web", "uid-web-1"]));
    assert!(tells(&mut world, Status::Critical, &["uid-web", "uid-web-1"]));
    assert!(!tells(&mut world, Status::Critical, &["uid-web-1"]));
    assert!(!tells(&mut world, Status::Critical, &["uid-web"]));
    assert!(ask(&world, &[]).instances.is_empty() && ask(&world, &[]).pods.is_empty());
}

#[test]
fn behind_a_dead_agent_health_is_unknown_and_a_deleted_pod_is_still_told_of() {
    let mut world = one_script(json!({}));
    run_all(&mut world, Status::Passing);
    assert_eq!(account(&world).instances[0].health, Health::Passing);
    world.agent(0).is_down = true;
    world.wait(5.0);
    let lost = account(&world);
    assert_eq!(
        (lost.instances[0].health, &*lost.instances[0].problems[0].reason),
        (Health::Unknown, "ConsulUnreachable")
    );
    assert!(lost.registries.iter().any(|it| !it.answers && it.instances == 1));

    world.api.drop_pod(&pod("web-1").key);
    world.wait(5.0);
    let left = ask(&world, &["uid-web"]).instances.remove(0);
    assert_eq!((left.health, left.pod.as_deref()), (Health::Leaving, Some("web-1")));
}

#[test]
fn the_instances_of_a_deleted_registration_are_not_denied_while_they_remain() {
    let mut world = one_script(json!({}));
    world.agent(0).is_down = true;
    world.wait(5.0);
    assert!(!account(&world).has_nameless_leftovers);
    let mut deleted = world.api.registration().clone();
    deleted.meta.deleting = true;
    world.api.put_registration(deleted);
    world.wait(70.0);
    assert!(account(&world).has_nameless_leftovers);
    world.agent(0).is_down = false;
    world.wait(40.0);
    assert!(!account(&world).has_nameless_leftovers);
}

#[test]
fn missing_rights_are_foretold_as_a_guard_and_for_the_gate() {
    let mut world = one_script(json!({}));
    run_all(&mut world, Status::Passing);
    assert_eq!((account(&world).pods[0].may_set_gate, restart(&world).guard), (Some(true), None));
    world.api.denied = vec![Right::Delete, Right::SetGate];
    world.wait(61.0);
    assert_eq!(account(&world).pods[0].may_set_gate, Some(false));
    assert_eq!(restart(&world).guard.unwrap().reason, "DeleteForbidden");
}

#[test]
fn it_lists_all_that_a_gate_waits_for() {
    let mut world = one_script(json!({}));
    let gate = Gate { rest_is_ready: true, shown: None };
    world.api.edit_pod("web-1", |pod| pod.gate = Some(gate.into()));
    world.api.apply_registration(registration(scripts(&["one", "two"])));
    world.wait(5.0);
    let waits = account(&world).pods.remove(0).gate_waits;
    assert!(
        ["check one", "check two"].iter().all(|check| waits.iter().any(|it| it.contains(check))),
        "{waits:?}"
    );
}
