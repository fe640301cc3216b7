//! Checks that set tags. The instance's own tag is `db`, and the check `role` adds one more.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    agent::show,
    scenarios::{problem_reasons, ready_reason},
    world::World,
};
use crate::{
    model::{
        check_task::Outcome,
        health::Status,
        instance::HASH_META,
        pod::{Gate, Run},
        problem::Reason,
        registry::Write,
    },
    testing::fixtures::{at, instance, pod, registration, status},
};

/// Each cluster, with the number of its registry.
const MODES: [(&str, usize); 2] = [("default", 0), ("catalog", 3)];

fn with(mut base: Value, fields: &Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

fn role(fields: &Value) -> Value {
    let tags = json!({"passing": ["primary"], "failing": ["replica"]});
    let mut check = with(json!({"name": "role", "ttl": "30s", "tags": tags}), fields);
    if fields.get("http").is_none() {
        check["script"] = json!({"command": ["role"]});
    }
    check
}

fn spec(checks: &[Value]) -> Value {
    json!({"tags": ["db"], "checks": checks})
}

/// A pod on its node's agent, with `role` and one other check, which a policy with these fields watches.
fn beside(other: Value, policy: Value) -> World {
    World::with_one_pod(spec(&[role(&json!({})), with(other, &json!({"name": "up"}))]), policy)
}

fn alone() -> World {
    World::with_one_pod(spec(&[role(&json!({}))]), json!({}))
}

fn answer(world: &mut World, check: &str, outcome: Outcome) {
    let runner = world.runners.iter().find(|(_, runner)| runner.task.check.name == check);
    world.ran(*runner.unwrap().0, outcome);
    world.wait(0.0);
}

fn run(world: &mut World, check: &str, letter: char) {
    answer(world, check, Ok(status(letter).saying("output")));
}

fn tags(world: &mut World, registry: usize) -> String {
    world.agent(registry).services[&World::first_id()].tags.join(" ")
}

fn registrations(world: &World) -> usize {
    world.writes.iter().filter(|(.., write)| matches!(write, Write::Register(_))).count()
}

fn set_run(world: &mut World, restarts: Option<i32>) {
    let run = restarts.map(|restarts| Run { restarts, since: world.now });
    world.api.edit_pod("web-1", |pod| pod.containers[0].run = run);
    world.wait(0.0);
}

/// Plays steps such as `P: primary, 31: -` for a script and a probe in each mode. A step is a result, a
/// wait in seconds or an event. After its colon comes the tag that the check must then have set.
fn play(fields: &Value, steps: &str) {
    let kinds = [json!({}), json!({"http": {}})];
    for ((cluster, registry), kind) in MODES.iter().flat_map(|m| kinds.iter().map(move |k| (m, k)))
    {
        let checks = [role(&with(kind.clone(), fields))];
        let spec = with(spec(&checks), &json!({"cluster": cluster}));
        let mut world = World::with_one_pod(spec, json!({}));
        let mut before = "-";
        for (n, (step, tag)) in steps.split(", ").map(|it| it.split_once(": ").unwrap()).enumerate()
        {
            world.writes.clear();
            match step {
                "P" | "W" | "C" => run(&mut world, "role", step.chars().next().unwrap()),
                "no result" => answer(&mut world, "role", Err(Reason::ExecFailed.because("down"))),
                "new leader" => world.change_leader(),
                "stops" => set_run(&mut world, None),
                "starts" => set_run(&mut world, Some(1)),
                "no leader" => world.resign(),
                seconds => world.wait(seconds.parse().unwrap()),
            }
            world.wait(0.0);
            let place = format!("step {n} of {kind} in {cluster}");
            assert_eq!(
                tags(&mut world, *registry),
                format!("db {tag}").replace(" -", ""),
                "{place}"
            );
            assert_eq!(registrations(&world), usize::from(tag != before), "{place}");
            assert_eq!(world.agent(*registry).checks.len(), 1, "only pod-ready, at {place}");
            before = tag;
        }
    }
}

macro_rules! cases {
    ($($name:ident: $fields:tt, $steps:literal;)*) => {$(
        #[test]
        fn $name() {
            play(&json!($fields), $steps);
        }
    )*};
}

cases! {
    tags_follow_each_result: {}, "5: -, P: primary, P: primary, C: replica, 20: replica, P: primary";
    a_warning_is_a_failure: {"failuresBeforeCritical": 2}, "P: primary, W: primary, W: replica";
    thresholds_apply_after_the_first_result: {"successBeforePassing": 2},
        "P: primary, C: replica, P: replica, C: replica, P: replica, P: primary";
    neither_list_applies_once_the_ttl_has_run_out: {},
        "P: primary, 20: primary, no result: primary, 9: primary, 2: -, C: replica, 31: -";
    a_pass_that_has_run_out_does_not_come_back_below_a_threshold: {"failuresBeforeCritical": 3},
        "P: primary, 31: -, C: replica";
    a_container_that_is_not_running_has_neither_list: {}, "P: primary, stops: -, 5: -, starts: -, P: primary";
    a_new_container_does_not_inherit_the_last_ones_tags: {"failuresBeforeCritical": 3},
        "P: primary, starts: -, C: replica";
    a_new_leader_keeps_what_it_finds_and_rewrites_nothing: {},
        "P: primary, new leader: primary, 25: primary, P: primary, 25: primary, C: replica, \
         new leader: replica, 25: replica, P: primary";
    a_new_leader_keeps_what_it_finds_for_one_ttl: {},
        "P: primary, no leader: primary, 99: primary, new leader: primary, 29: primary, 2: -";
    a_new_leader_skips_no_threshold: {"failuresBeforeCritical": 2, "successBeforePassing": 2},
        "P: primary, new leader: primary, C: primary, C: replica, new leader: replica, P: replica, P: primary";
    a_new_leader_keeps_nothing_of_a_container_that_has_stopped: {},
        "P: primary, no leader: primary, stops: primary, new leader: -";
}

#[test]
fn a_check_that_sets_tags_leaves_the_hash_as_it_is_without_one() {
    let mut world = alone();
    run(&mut world, "role", 'P');
    let plain = instance(&pod("web-1"), spec(&[])).unwrap().service;
    let listed = &world.agent(0).services[&World::first_id()];
    assert_eq!(listed.meta.get(HASH_META), plain.meta.get(HASH_META));
}

#[test]
fn tags_take_values_and_each_is_listed_once() {
    let sets =
        |name: &str| role(&json!({"name": name, "tags": {"passing": ["db", "${pod.name}"]}}));
    let mut world = World::with_one_pod(spec(&[sets("a"), sets("b")]), json!({}));
    for (check, letter, expected) in
        [("a", 'P', "db web-1"), ("b", 'P', "db web-1"), ("a", 'C', "db web-1"), ("b", 'C', "db")]
    {
        run(&mut world, check, letter);
        assert_eq!(tags(&mut world, 0), expected);
    }
}

#[test]
fn an_edit_keeps_the_result_and_removing_the_check_removes_its_tags() {
    let mut world = alone();
    run(&mut world, "role", 'P');
    for (checks, expected, runners) in [
        (vec![role(&json!({"interval": "2s"}))], "db primary", 1),
        (vec![role(&json!({"name": "renamed"}))], "db primary", 1),
        (vec![role(&json!({"name": "renamed", "tags": {"failing": ["other"]}}))], "db", 1),
        (vec![role(&json!({}))], "db", 1),
    ] {
        world.api.apply_registration(registration(spec(&checks)));
        world.wait(1.0);
        assert_eq!((&*tags(&mut world, 0), world.runners.len()), (expected, runners), "{checks:?}");
    }
    run(&mut world, "role", 'P');
    world.api.apply_registration(registration(spec(&[])));
    world.wait(1.0);
    assert_eq!((&*tags(&mut world, 0), world.runners.len()), ("db", 0));
}

#[test]
fn a_health_check_that_is_given_tags_leaves_consul() {
    let check = role(&json!({"tags": null}));
    let mut world = World::with_one_pod(spec(&[check]), json!({"limit": 0}));
    run(&mut world, "role", 'C');
    world.api.apply_registration(registration(spec(&[role(&json!({}))])));
    world.wait(2.0);
    run(&mut world, "role", 'C');
    assert_eq!(tags(&mut world, 0), "db replica");
    assert!(world.agent(0).check(&World::first_id(), "role").is_none());
}

#[test]
fn a_repair_restores_the_tags_even_before_a_new_leaders_first_result() {
    let mut world = alone();
    run(&mut world, "role", 'P');
    world.agent(0).services.get_mut(&World::first_id()).unwrap().tags = vec!["replica".into()];
    world.wait(11.0);
    assert_eq!(tags(&mut world, 0), "db primary");

    world.change_leader();
    world.wait(1.0);
    world.agent(0).restart(false);
    world.wait(2.0);
    assert_eq!(tags(&mut world, 0), "db primary");
}

#[test]
fn tags_follow_their_check_while_the_spec_has_a_mistake() {
    let mut world = alone();
    run(&mut world, "role", 'P');
    let mistake = with(spec(&[role(&json!({}))]), &json!({"port": "typo"}));
    world.api.apply_registration(registration(mistake));
    world.wait(1.0);
    run(&mut world, "role", 'C');
    assert_eq!(tags(&mut world, 0), "db replica");

    world.change_leader();
    world.wait(60.0);
    assert_eq!((&*tags(&mut world, 0), world.runners.len()), ("db replica", 0));
    assert_eq!(ready_reason(&world), "PortNotFound");
}

#[test]
fn a_change_that_does_not_reach_clients_is_reported_until_it_does() {
    let mut world = alone();
    world.agent(0).refusal = Some(Reason::ConsulRejected);
    run(&mut world, "role", 'P');
    world.wait(3.0);
    assert_eq!(ready_reason(&world), "ConsulRejected");

    world.agent(0).refusal = None;
    world.agent(0).cut_off(true);
    world.agent(0).cut_off.as_mut().unwrap().cut_off = None;
    world.wait(20.0);
    assert_eq!((&*tags(&mut world, 0), ready_reason(&world)), ("db primary", "CatalogOutOfSync"));

    world.agent(0).cut_off(false);
    run(&mut world, "role", 'P');
    world.wait(7.0);
    assert_eq!(ready_reason(&world), "Registered");
}

#[test]
fn a_check_that_cannot_run_is_in_the_status_and_a_plain_failure_is_not() {
    let mut world = alone();
    for (outcome, expected) in [
        (Err(Reason::ExecForbidden.because("denied")), &["ExecForbidden"][..]),
        (Ok(Status::Critical.saying("slave")), &[]),
        (Ok(Status::Warning.saying("sh: redis-clii: not found")), &["CheckFailing"]),
        (Ok(Status::Warning.saying("cat: /tmp/primary: No such file or directory")), &[]),
        (Ok(Status::Critical.saying("the script timed out after 5s")), &["CheckFailing"]),
    ] {
        answer(&mut world, "role", outcome);
        world.wait(3.0);
        assert_eq!(problem_reasons(&world), expected);
        let status = &world.api.registration().status;
        assert!(status.problems.iter().all(|it| it.message.starts_with("check role cannot run")));
        assert_eq!((status.passing, ready_reason(&world)), (1, "Registered"));
    }
}

#[test]
fn no_policy_watches_it() {
    for (checks, words) in [(json!([]), "no checks without tags"), (json!(["role"]), "sets tags")] {
        let policy = json!({"limit": 1, "checks": checks});
        let mut world = World::with_one_pod(spec(&[role(&json!({}))]), policy);
        run(&mut world, "role", 'C');
        world.wait(5.0);
        let ready = &world.api.policy("web").status.conditions[0];
        assert!(ready.reason == "CheckNotFound" && ready.message.contains(words), "{ready:?}");
        assert!(world.api.removed.is_empty());
    }
}

/// Changes the tags each second for this long, just before each tick.
fn flap(world: &mut World, seconds: usize, mut each_second: impl FnMut(&mut World, usize)) {
    world.wait(0.9);
    for (second, letter) in (1..=seconds).zip("PC".chars().cycle()) {
        if world.runners.is_empty() {
            return;
        }
        run(world, "role", letter);
        each_second(world, second);
        world.wait(1.0);
    }
}

#[test]
fn no_gate_waits_for_it_or_for_its_changes_and_the_registration_stays_ready() {
    let gate = json!({"readinessGate": {"mode": "Always", "minHealthyTime": "5s"}});
    for flaps in [0, 8] {
        let mut world = World::with_one_pod(with(spec(&[role(&json!({}))]), &gate), json!({}));
        let gate = Gate { rest_is_ready: true, shown: None };
        world.api.edit_pod("web-1", |pod| pod.gate = Some(gate.into()));
        world.wait(2.0);
        world.slowness = Duration::from_millis(300);
        flap(&mut world, flaps, |world, _| assert_eq!(ready_reason(world), "Registered"));
        world.run_until(at(11.0), true);
        assert!(world.api.pods[&pod("web-1").key].shown_gate().unwrap().open);
        assert_eq!(registrations(&world), 1 + flaps);
    }
}

fn restart_time(world: &World) -> Option<f64> {
    world.api.removed.first().map(|(_, time, _)| time.since(at(0.0)).as_secs_f64().round())
}

#[test]
fn a_failing_script_restarts_its_pod_on_time_while_the_tags_flap() {
    let mut world = beside(json!({"script": {"command": ["up"]}}), json!({}));
    flap(&mut world, 40, |world, second| {
        if second % 10 == 5 {
            run(world, "up", 'C');
        }
    });
    assert_eq!(restart_time(&world), Some(25.0));
}

#[test]
fn a_failure_that_the_agent_has_had_no_time_to_check_again_restarts_nothing() {
    let mut world = beside(json!({"http": {}}), json!({}));
    let shows = |world: &mut World, status: Status| {
        show(world.agent(0).check(&World::first_id(), "up").unwrap(), status.saying("reply"));
    };
    shows(&mut world, Status::Critical);
    world.wait(19.0);
    run(&mut world, "role", 'P');
    world.wait(9.0);
    shows(&mut world, Status::Passing);
    world.wait(60.0);
    assert_eq!(restart_time(&world), None);
}

#[test]
fn tags_that_flap_do_not_shield_a_pod_whose_probe_fails() {
    let mut world = beside(json!({"http": {}}), json!({}));
    show(world.agent(0).check(&World::first_id(), "up").unwrap(), Status::Critical.saying("500"));
    flap(&mut world, 90, |_, _| ());
    // The changes at 1 s and 31 s each put the failure in doubt for 15 s.
    assert_eq!(restart_time(&world), Some(47.0));
}

#[test]
fn tags_that_flap_do_not_keep_a_scripts_result_beyond_its_ttl() {
    let mut world =
        beside(json!({"ttl": "20s", "script": {"command": ["up"]}}), json!({"limit": 1}));
    run(&mut world, "up", 'P');
    flap(&mut world, 30, |world, second| {
        let shown = world.agent(0).check(&World::first_id(), "up").unwrap().result.status;
        assert_eq!(shown == Status::Passing, second <= 20, "second {second}");
    });
    assert_eq!(restart_time(&world), None);
}

#[test]
fn a_spec_that_the_api_server_should_have_refused_is_not_registered() {
    let check = role(&json!({}));
    for (fields, words) in [
        (json!({"checks": [check], "enableTagOverride": true}), "checks[role].tags"),
        (json!({"checks": [check], "provider": "Kubernetes"}), "checks[role].tags"),
        (json!({"connect": {"sidecarService": {"port": 81, "checks": [check]}}}), "sidecarService"),
    ] {
        let problem = instance(&pod("web-1"), fields).unwrap_err();
        assert!(
            problem.reason == Reason::InvalidSpec && problem.message.contains(words),
            "{problem}"
        );
    }
}
