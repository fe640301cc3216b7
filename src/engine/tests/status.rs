//! Faults that leave `Ready` true or the counts green, and how status, Events and gauges show them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    scenarios::{one_script, ready_reason, run_all, scripts},
    world::World,
};
use crate::{
    engine::SubjectKind,
    model::{
        account::{Health, Question},
        health::Status,
        key::Key,
        pairs::Pairs,
        pod::{Gate, Pod, Workload},
        problem::Reason,
        right::Right,
    },
    testing::fixtures::{pod, policy, registration},
};

fn degraded(world: &World) -> Option<&str> {
    world.api.registration().status.conditions.get(1).map(|it| &*it.reason)
}

fn policy_degraded(world: &World) -> Option<&str> {
    world.api.policy("web").status.conditions.get(2).map(|it| &*it.reason)
}

fn events(world: &World, kind: SubjectKind) -> Vec<&str> {
    world.api.events.iter().filter(|it| it.about.kind == kind).map(|it| &*it.reason).collect()
}

fn select(world: &mut World, app: &str) {
    world.api.apply_registration(registration(json!({"selector": {"matchLabels": {"app": app}}})));
    world.wait(2.0);
}

fn labelled(name: &str, labels: &[(&str, &str)]) -> Pod {
    Pod { labels: labels.iter().copied().collect::<Pairs>(), ..pod(name) }
}

fn plain() -> World {
    let mut world = World::with_one_pod(json!({}), json!({"checks": ["pod-ready"]}));
    world.wait(2.0);
    world
}

#[test]
fn a_selector_that_loses_its_running_pods_is_degraded_through_a_rollout_and_a_new_leader() {
    let mut world = plain();
    select(&mut world, "something-else");
    assert_eq!(
        (ready_reason(&world), degraded(&world)),
        ("NoMatchingPods", Some("SelectorMismatch"))
    );
    assert_eq!(world.api.registration().status.conditions[0].status, "True");

    world.change_leader();
    world.api.put_pod(labelled("web-2", &[("app", "web"), ("pod-template-hash", "new")]));
    world.api.drop_pod(&pod("web-1").key);
    world.wait(20.0);
    assert_eq!(world.api.registration().status.problems[0].pod, "web-2");
    assert_eq!(world.gauges.degraded, ["SelectorMismatch"]);
    assert_eq!(events(&world, SubjectKind::Pod), ["SelectorMismatch"]);

    select(&mut world, "web");
    assert_eq!(degraded(&world), None);
    assert_eq!(events(&world, SubjectKind::Registration), ["SelectorMismatch", "Recovered"]);
}

#[test]
fn a_rollout_that_changes_the_labels_is_degraded_until_the_workload_is_scaled_to_zero() {
    let (mut world, workload) = (plain(), Some(Workload::of("StatefulSet", "web", None)));
    world.api.put_pod(Pod { workload, ..pod("web-1") });
    world.api.put_pod(Pod { workload, ..labelled("web-2", &[("app", "shop-front")]) });
    world.wait(3.0);
    assert_eq!(degraded(&world), None);
    world.api.drop_pod(&pod("web-1").key);
    world.wait(3.0);
    assert_eq!(degraded(&world), Some("SelectorMismatch"));

    world.change_leader();
    world.api.put_pod(Pod { workload, ..labelled("web-3", &[("app", "another")]) });
    world.api.drop_pod(&pod("web-2").key);
    world.wait(20.0);
    assert_eq!(world.api.registration().status.problems[0].pod, "web-3");
    world.api.drop_pod(&pod("web-3").key);
    world.wait(3.0);
    assert_eq!(degraded(&world), None);
}

#[test]
fn one_spoilt_run_degrades_nothing_and_a_check_that_flaps_is_told_once() {
    let mut world = one_script(json!({"limit": 0}));
    let spoil = |world: &mut World| {
        let runner = *world.runners.keys().next().unwrap();
        world.ran(runner, Err(Reason::ExecFailed.because("cut")));
        world.wait(7.0);
    };
    for _ in 0..3 {
        run_all(&mut world, Status::Critical);
        spoil(&mut world);
        run_all(&mut world, Status::Passing);
        world.wait(7.0);
    }
    assert_eq!(events(&world, SubjectKind::Pod), ["CheckFailing"]);
    assert!(events(&world, SubjectKind::Registration).is_empty());

    spoil(&mut world);
    spoil(&mut world);
    assert_eq!(degraded(&world), Some("ExecFailed"));
}

#[test]
fn an_edit_that_no_leader_saw_is_found_by_the_instances_that_it_left() {
    let mut world = plain();
    world.resign();
    select(&mut world, "something-else");
    world.change_leader();
    world.wait(3.0);
    assert_eq!(degraded(&world), Some("SelectorMismatch"));
}

#[test]
fn scaling_to_zero_is_normal_beside_a_like_name_and_a_pod_that_was_taken_out_by_hand() {
    let mut world = plain();
    world.api.put_pod(labelled("webs-1", &[("app", "webs")]));
    world.api.put_pod(pod("web-2"));
    world.wait(2.0);
    world.api.put_pod(labelled("web-2", &[("app", "quarantined")]));
    world.wait(3.0);
    world.api.drop_pod(&pod("web-1").key);
    world.wait(10.0);
    world.change_leader();
    world.wait(10.0);
    assert_eq!((ready_reason(&world), degraded(&world)), ("NoMatchingPods", None));
    assert!(world.api.events.is_empty(), "{:?}", world.api.events);
}

#[test]
fn a_new_selector_that_is_misspelt_is_degraded_only_while_the_pod_that_it_missed_runs() {
    let mut world = World::new(0);
    world.api.put_pod(labelled("db-1", &[("app", "db")]));
    world.change_leader();
    select(&mut world, "wbe");
    assert_eq!(degraded(&world), None);

    world.api.put_pod(pod("web-1"));
    world.wait(2.0);
    let message = &world.api.registration().status.conditions[1].message;
    assert!(message.starts_with("pod web-1: it has the label app=web"), "{message}");

    world.api.drop_pod(&pod("web-1").key);
    world.wait(2.0);
    assert_eq!(degraded(&world), None);
}

#[test]
fn the_instances_of_an_agent_that_is_down_or_cut_off_are_not_counted_as_passing() {
    for (is_down, reason) in [(true, "ConsulUnreachable"), (false, "CatalogOutOfSync")] {
        let mut world = plain();
        world.api.put_pod(Pod { node: "node-2".into(), ..pod("web-2") });
        world.wait(2.0);
        let set_fault = |world: &mut World, is_on: bool| {
            world.agent(1).is_down = is_on && is_down;
            world.agent(1).cut_off(is_on && !is_down);
            world.wait(20.0);
            let status = &world.api.registration().status;
            (status.registered, status.passing, world.gauges.instances.unknown)
        };
        assert_eq!(set_fault(&mut world, true), (2, 1, 1));
        let uids = ["uid-web", "uid-web-2"].map(String::from).into();
        assert_eq!(world.engine().explain(&Question { uids }).instances[0].health, Health::Unknown);
        assert_eq!(events(&world, SubjectKind::Registration), [reason]);
        assert_eq!(events(&world, SubjectKind::Pod), [reason]);
        assert_eq!(set_fault(&mut world, false), (2, 2, 0));
    }
}

#[test]
fn a_check_that_cannot_run_degrades_and_one_that_fails_does_not() {
    let mut world = one_script(json!({"limit": 0}));
    run_all(&mut world, Status::Critical);
    world.wait(6.0);
    assert_eq!((degraded(&world), events(&world, SubjectKind::Pod)), (None, vec!["CheckFailing"]));

    let runner = *world.runners.keys().next().unwrap();
    world.ran(runner, Err(Reason::ExecForbidden.because("no")));
    world.wait(2.0);
    assert_eq!((ready_reason(&world), degraded(&world)), ("Registered", Some("ExecForbidden")));
}

#[test]
fn a_tag_that_outlives_the_right_to_exec_is_degraded_until_its_check_runs_again() {
    let check =
        json!({"name": "role", "script": {"command": ["role"]}, "tags": {"passing": ["primary"]}});
    let mut world = World::with_one_pod(json!({"checks": [check]}), json!({"limit": 0}));
    run_all(&mut world, Status::Passing);
    let runner = *world.runners.keys().next().unwrap();
    world.ran(runner, Err(Reason::ExecForbidden.because("no")));
    world.wait(7.0);
    assert_eq!(world.agent(0).services[&World::first_id()].tags, ["primary"]);
    assert_eq!(degraded(&world), Some("ExecForbidden"));
    assert_eq!(events(&world, SubjectKind::Pod), ["ExecForbidden"]);

    run_all(&mut world, Status::Passing);
    assert_eq!(degraded(&world), None);
}

#[test]
fn a_pod_is_told_of_a_trouble_that_lasts_at_a_bounded_pace_and_again_before_the_event_expires() {
    let mut world = plain();
    (2..=25).for_each(|n| world.api.put_pod(pod(&format!("web-{n}"))));
    world.wait(3.0);
    let mut told_after = |is_down: bool, seconds: f64| {
        world.agent(0).is_down = is_down;
        world.wait(seconds);
        events(&world, SubjectKind::Pod).len()
    };
    assert_eq!([told_after(true, 3.0), told_after(false, 10.0)], [0, 0]);
    let mut counts: Vec<_> = (0..40).map(|_| told_after(true, 0.5)).collect();
    counts.dedup();
    assert_eq!(counts, [0, 10, 20, 25]);
    assert_eq!([told_after(true, 1700.0), told_after(true, 120.0)], [25, 50]);
}

#[test]
fn a_policy_shows_each_missing_right_that_it_needs_and_asks_for_no_other() {
    let probe = json!({"checks": [{"name": "up", "tcp": {}}]});
    let asked = |registration: &Value, policy: Value| {
        let mut world = World::new(0);
        world.api.denied = vec![Right::Delete, Right::Evict, Right::Patch, Right::PortForward];
        world.api.apply_registration(self::registration(registration.clone()));
        world.api.put_policy(self::policy("web", policy));
        world.change_leader();
        world.wait(3.0);
        world.api.asked.retain(|right| *right != Right::SetGate);
        let first = world.api.asked.first().map(|right| right.reason().to_string());
        assert_eq!(policy_degraded(&world), first.as_deref());
        assert_eq!(world.api.policy("web").status.conditions[0].status, "True");
        world.api.asked
    };
    assert_eq!(asked(&probe, json!({})), [Right::Delete, Right::PortForward]);
    assert_eq!(asked(&probe, json!({"checks": ["pod-ready"]})), [Right::Delete]);
    assert_eq!(asked(&probe, json!({"action": "Evict", "secondOpinion": false})), [Right::Evict]);
    let in_place = json!({"action": "Report", "inPlace": {"attempts": 1}});
    assert_eq!(asked(&probe, in_place), [Right::Patch, Right::PortForward]);
    assert_eq!(asked(&probe, json!({"action": "Report"})), []);
    assert_eq!(asked(&probe, json!({"limit": 0})), []);
}

#[test]
fn a_right_is_followed_as_it_comes_and_goes_and_a_new_leader_shows_no_dip() {
    let mut world = one_script(json!({}));
    world.wait(2.0);
    world.api.denied = vec![Right::Exec, Right::Delete];
    world.wait(62.0);
    assert_eq!(
        (degraded(&world), policy_degraded(&world)),
        (Some("ExecForbidden"), Some("DeleteForbidden"))
    );
    assert_eq!(world.gauges.degraded, ["ExecForbidden", "DeleteForbidden"]);

    let writes = world.kubernetes_writes;
    world.slowness = std::time::Duration::from_secs(2);
    world.change_leader();
    world.wait(10.0);
    assert_eq!(world.kubernetes_writes, writes);

    world.api.denied.clear();
    world.wait(20.0);
    assert_eq!((degraded(&world), policy_degraded(&world)), (None, None));
    assert_eq!(events(&world, SubjectKind::Policy), ["DeleteForbidden", "Recovered"]);

    world.api.apply_registration(registration(json!({})));
    world.api.put_policy(policy("web", json!({"limit": 0})));
    world.wait(5.0);
    world.api.asked.clear();
    world.wait(200.0);
    assert!(world.api.asked.iter().all(|right| *right == Right::SetGate));
}

#[test]
fn the_right_to_set_gates_matters_only_once_a_pod_has_one() {
    let mut world = World::with_one_pod(scripts(&[]), json!({"limit": 0}));
    world.api.denied = vec![Right::SetGate];
    world.wait(62.0);
    assert_eq!(degraded(&world), None);

    let gate = Gate { rest_is_ready: true, shown: None };
    world.api.edit_pod("web-1", |pod| pod.gate = Some(gate.into()));
    world.wait(2.0);
    assert_eq!(degraded(&world), Some("GateForbidden"));
}

#[test]
fn metrics_by_service_are_off_by_default_and_their_limit_keeps_those_with_a_problem() {
    let mut world = plain();
    let mut broken = registration(json!({"port": "htp"}));
    broken.meta.key = Key::new("shop", "zzz");
    world.api.apply_registration(broken);
    world.wait(3.0);
    assert!(world.gauges.services.is_empty());
    let message = &world.api.registrations[&Key::new("shop", "zzz")].status.problems[0].message;
    assert!(message.contains("no port named htp, only http (8080)"), "{message}");

    Arc::make_mut(&mut world.settings).metrics_by_service = 1;
    world.change_leader();
    world.wait(3.0);
    let [service] = &*world.gauges.services else { panic!("{:?}", world.gauges) };
    assert_eq!((&*service.registration.name, world.gauges.omitted_services), ("zzz", 1));
    assert_eq!(service.problems, ["PortNotFound".to_owned()].into());
}
