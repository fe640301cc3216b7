//! A pod whose probe gets no answer is asked again, through port-forward.

use std::time::Duration;

use serde_json::{Value, json};

use super::{fleet::Fleet, scenarios::throttled_reason};
use crate::model::{
    health::{CheckResult, Status},
    opinion::Opinion,
    problem::{Problem, Reason},
};

/// An HTTP check that an agent runs, and two that the controller runs.
fn modes() -> [Value; 3] {
    [("cluster", "default"), ("cluster", "catalog"), ("provider", "Kubernetes")]
        .map(|(field, value)| json!({"checks": [{"name": "up", "http": {}}], field: value}))
}

fn in_agent_mode(pods: usize, policy: Value) -> Fleet {
    let [agent, ..] = modes();
    Fleet::new(pods, agent, policy)
}

pub fn no_answer() -> CheckResult {
    Status::Critical.saying(
        "Get http://127.0.1.1:8080/: dial tcp 127.0.1.1:8080: connect: connection timed out",
    )
}

fn answer(fleet: &mut Fleet, opinion: &Result<Opinion, Problem>) {
    fleet.world.opinions = fleet.uids().into_iter().map(|uid| (uid, opinion.clone())).collect();
}

#[test]
fn a_blocked_probe_deletes_no_pod_in_any_mode_whoever_leads() {
    for mode in modes() {
        for pods in [1, 3, 20] {
            let mut fleet = Fleet::new(pods, mode.clone(), json!({}));
            answer(&mut fleet, &Ok(Opinion::Passes));
            (fleet.outage, fleet.term) = (Some(no_answer()), Some(130));
            fleet.run(190);
            let critical = fleet.world.api.registration().status.critical;
            let outcome = (fleet.world.api.removed.len(), critical, throttled_reason(&fleet.world));
            assert_eq!(outcome, (0, pods, "ProbeBlocked"), "{mode}");
        }
    }
}

#[test]
fn a_lone_hung_pod_is_restarted_as_soon_as_with_no_second_opinion() {
    for mode in modes() {
        let times = [true, false].map(|asks| {
            let mut fleet = Fleet::new(1, mode.clone(), json!({"secondOpinion": asks}));
            fleet.world.silence = Duration::from_secs(5);
            fleet.make_sick(1, &no_answer());
            fleet.run(40);
            assert_eq!(fleet.world.asked.len(), usize::from(asks));
            fleet.world.api.removed[0].1
        });
        assert_eq!(times[0], times[1], "{mode}");
    }
}

#[test]
fn a_pod_that_answers_with_a_failure_is_not_asked_again() {
    let mut fleet = in_agent_mode(1, json!({}));
    let output = "HTTP GET http://127.0.1.1:8080/: 500 Internal Server Error Output: no";
    fleet.make_sick(1, &Status::Critical.saying(output));
    fleet.run(40);
    assert_eq!((fleet.world.api.removed.len(), fleet.world.asked.len()), (1, 0));
}

#[test]
fn a_blocked_pod_that_then_hangs_is_restarted() {
    let mut fleet = in_agent_mode(1, json!({}));
    answer(&mut fleet, &Ok(Opinion::Passes));
    fleet.make_sick(1, &no_answer());
    fleet.run(100);
    answer(&mut fleet, &Ok(Opinion::Fails));
    fleet.run(12);
    assert_eq!(fleet.world.api.removed.len(), 1);
}

#[test]
fn a_pod_whose_own_network_is_broken_is_kept_and_status_says_that_its_neighbours_are_reachable() {
    let mut fleet = in_agent_mode(3, json!({}));
    answer(&mut fleet, &Ok(Opinion::Passes));
    fleet.make_sick(1, &no_answer());
    fleet.run(100);
    let message = &fleet.world.api.policy("web").status.conditions[1].message;
    assert!(
        fleet.world.api.removed.is_empty() && message.contains("this pod's network"),
        "{message}"
    );
}

#[test]
fn with_no_opinion_a_pod_is_restarted_only_if_a_neighbour_passes_or_the_kubelet_agrees() {
    for opinion in [Ok(Opinion::Refuses), Err(Reason::ProbeFailed.because("forbidden"))] {
        for (pods, is_ready, is_restarted) in [(1, true, false), (1, false, true), (2, true, true)]
        {
            let mut fleet = in_agent_mode(pods, json!({}));
            answer(&mut fleet, &opinion);
            fleet.make_sick(1, &no_answer());
            fleet.world.api.edit_pod("web-01", |pod| pod.containers[0].ready = is_ready);
            fleet.run(45);
            assert_eq!(
                fleet.world.api.removed.len(),
                usize::from(is_restarted),
                "{opinion:?} {pods}"
            );
            assert_eq!(throttled_reason(&fleet.world) == "ProbeBlocked", !is_restarted);
        }
    }
}

#[test]
fn a_refusal_on_localhost_confirms_a_refusal() {
    let mut fleet = in_agent_mode(1, json!({}));
    answer(&mut fleet, &Ok(Opinion::Refuses));
    fleet.make_sick(
        1,
        &Status::Critical.saying(
            "Get http://127.0.1.1:8080/: dial tcp 127.0.1.1:8080: connect: connection refused",
        ),
    );
    fleet.run(40);
    assert_eq!(fleet.world.api.removed.len(), 1);
}

#[test]
fn a_refusal_on_a_port_that_the_kubelet_probes_waits_for_the_kubelet_to_agree() {
    for mode in modes() {
        for (port, removed) in [(8080, 0), (8081, 1)] {
            let mut fleet = Fleet::new(1, mode.clone(), json!({}));
            fleet.world.api.edit_pod("web-01", |pod| pod.containers[0].readiness_port = Some(port));
            answer(&mut fleet, &Ok(Opinion::Refuses));
            let output = "Get http://127.0.1.1:8080/: dial tcp: connect: connection refused";
            fleet.make_sick(1, &Status::Critical.saying(output));
            fleet.run(60);
            assert_eq!(fleet.world.api.removed.len(), removed, "{mode} {port}");
            if removed == 0 {
                assert_eq!(throttled_reason(&fleet.world), "ProbeBlocked");
                fleet.world.api.edit_pod("web-01", |pod| pod.containers[0].ready = false);
                fleet.run(3);
                assert_eq!(fleet.world.api.removed.len(), 1, "{mode}");
            }
        }
    }
}

#[test]
fn lifting_a_block_deletes_no_pod_that_had_no_opinion() {
    let mut fleet = in_agent_mode(2, json!({}));
    answer(&mut fleet, &Ok(Opinion::Refuses));
    fleet.make_sick(2, &no_answer());
    fleet.run(100);
    while fleet.sick.pop_last().is_some() {
        fleet.run(10);
    }
    assert_eq!(fleet.world.api.removed, []);
}

#[test]
fn a_hung_pod_is_found_among_many_that_are_blocked() {
    let mut fleet = in_agent_mode(99, json!({}));
    answer(&mut fleet, &Ok(Opinion::Passes));
    fleet.make_sick(99, &no_answer());
    fleet.run(60);
    fleet.world.opinions.pop_last();
    fleet.run(40);
    assert_eq!(fleet.world.api.removed.len(), 1);
}

#[test]
fn a_grpc_pod_whose_mesh_hangs_up_on_the_probe_is_kept() {
    let mut fleet = Fleet::new(1, json!({"checks": [{"name": "up", "grpc": {}}]}), json!({}));
    answer(&mut fleet, &Ok(Opinion::Connects));
    let output = "rpc error: code = Unavailable desc = connection error: server preface: EOF";
    fleet.make_sick(1, &Status::Critical.saying(output));
    fleet.run(60);
    assert_eq!(
        (fleet.world.api.removed.len(), throttled_reason(&fleet.world)),
        (0, "ProbeBlocked")
    );
}

#[test]
fn status_says_that_a_pod_which_only_takes_a_connection_may_have_hung() {
    let mut fleet = in_agent_mode(1, json!({}));
    answer(&mut fleet, &Ok(Opinion::Connects));
    fleet.make_sick(1, &no_answer());
    fleet.run(60);
    let message = &fleet.world.api.policy("web").status.conditions[1].message;
    assert!(fleet.world.api.removed.is_empty() && message.contains("may have hung"), "{message}");
}
