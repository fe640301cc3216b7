//! A leader whose configuration names another mode or address than its predecessor's did.

use serde_json::json;

use super::{scenarios::problem_reasons, world::World};
use crate::{
    model::{health::Status, problem::Reason, registry_key::RegistryTemplate},
    testing::fixtures::{pod, settings},
};

/// Two pods that were registered with their node's agent, and now belong where `cluster` was.
fn moved_to(cluster: &str, meanwhile: impl FnOnce(&mut World)) -> World {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.api.put_pod(pod("web-2"));
    world.wait(0.0);
    world.resign();
    let mut destination = world.settings.clusters[cluster].clone();
    destination.address.cluster = "default".into();
    world.settings = settings(&[("default", "unused")]).0;
    std::sync::Arc::get_mut(&mut world.settings).unwrap().clusters =
        [("default".into(), destination)].into();
    meanwhile(&mut world);
    world.change_leader();
    world
}

fn recorded(world: &World) -> Vec<String> {
    world.recorded.iter().map(RegistryTemplate::to_string).collect()
}

#[test]
fn the_old_place_is_emptied_and_then_forgotten() {
    for (cluster, number, url) in
        [("catalog", 3, "http://servers"), ("other", 2, "http://elsewhere")]
    {
        let mut world = moved_to(cluster, |world| world.api.drop_pod(&pod("web-2").key));
        world.wait(1.0);
        assert_eq!((world.agent(0).services.len(), world.agent(number).services.len()), (1, 1));
        assert_eq!(recorded(&world).len(), 2);
        world.wait(35.0);
        assert_eq!((world.agent(0).services.len(), world.agent(number).services.len()), (0, 1));
        assert_eq!(recorded(&world), [url]);
        assert_eq!(problem_reasons(&world), [""; 0]);
    }
}

#[test]
fn an_old_place_that_cannot_be_read_is_named_until_it_can_be() {
    let mut world = moved_to("catalog", |world| world.agent(0).is_down = true);
    world.wait(60.0);
    world.change_leader();
    world.wait(60.0);
    assert_eq!(problem_reasons(&world), ["FormerRegistry"]);
    world.agent(0).is_down = false;
    world.wait(35.0);
    assert!(world.agent(0).services.is_empty() && problem_reasons(&world).is_empty());
}

#[test]
fn the_old_place_is_kept_up_to_date_until_the_new_one_answers() {
    let mut world = moved_to("catalog", |world| world.agent(3).is_down = true);
    world.wait(15.0);
    world.api.edit_pod("web-1", |pod| pod.ready = false);
    world.wait(2.0);
    let readiness = world.agent(0).check(&World::first_id(), "pod-ready").unwrap();
    assert_eq!(readiness.result.status, Status::Critical);
    assert!(problem_reasons(&world).contains(&"ConsulUnreachable"));

    world.agent(3).is_down = false;
    world.wait(35.0);
    assert_eq!((world.agent(0).services.len(), world.agent(3).services.len()), (0, 2));
}

#[test]
fn a_new_place_that_first_answers_after_the_old_one_was_forgotten_gets_the_instances() {
    let mut world = moved_to("catalog", |world| {
        world.agent(0).restart(false);
        world.agent(3).is_down = true;
    });
    world.wait(15.0);
    assert_eq!(recorded(&world), [""; 0]);
    world.agent(3).is_down = false;
    world.wait(15.0);
    assert_eq!(world.agent(3).services.len(), 2);
}

#[test]
fn copies_that_the_new_place_does_not_take_over_are_named() {
    let mut world =
        moved_to("catalog", |world| world.agent(3).refusal = Some(Reason::ConsulForbidden));
    world.wait(125.0);
    assert!(problem_reasons(&world).contains(&"FormerRegistry"));
}

#[test]
fn a_node_with_no_agent_is_given_up_on_after_an_hour() {
    let mut world = moved_to("catalog", |world| world.agent(1).is_down = true);
    world.wait(3590.0);
    assert_eq!(problem_reasons(&world), ["FormerRegistry"]);
    world.wait(20.0);
    assert_eq!(recorded(&world), ["http://servers"]);
}

#[test]
fn a_new_address_that_already_has_the_instances_takes_the_old_ones_place() {
    let mut world = World::with_one_pod(json!({"cluster": "other"}), json!({}));
    let old = RegistryTemplate::new("other", "by-another-name", false).unwrap();
    world.resign();
    world.recorded = [old].into();
    // The new leader at once has something to write, as it has with a new token.
    let edited = json!({"cluster": "other", "tags": ["edited"]});
    world.api.apply_registration(crate::testing::fixtures::registration(edited));
    world.change_leader();
    world.wait(2.0);
    assert_eq!(recorded(&world), ["http://elsewhere"]);
}

#[test]
fn an_address_that_never_answered_is_not_recorded_and_a_cluster_that_is_dropped_is_named() {
    let mut world = World::with_one_pod(json!({}), json!({}));
    world.agent(2).is_down = true;
    world.change_leader();
    world
        .api
        .apply_registration(crate::testing::fixtures::registration(json!({"cluster": "other"})));
    world.wait(30.0);
    assert!(!recorded(&world).contains(&"http://elsewhere".into()));

    world.recorded.insert(RegistryTemplate::new("dropped", "somewhere", false).unwrap());
    world.change_leader();
    world.wait(2.0);
    assert!(problem_reasons(&world).contains(&"FormerRegistry"));
    assert!(world.reads.iter().all(|(_, address, _)| !address.url.ends_with("somewhere")));
}

#[test]
fn what_is_stored_on_the_lease_keeps_its_format() {
    let world = World::with_one_pod(json!({}), json!({}));
    let stored = json!([{"cluster": "default", "mode": "agent", "address": "http://${node.name}"}]);
    assert_eq!(json!(world.recorded), stored);
}
