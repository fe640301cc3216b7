//! What the engine asks of a poll, and how many writes it begins at once.

use std::time::Duration;

use serde_json::json;

use super::world::World;
use crate::{
    model::{problem::Reason, registry::ReadKind},
    testing::fixtures::{pod, registration},
};

/// The polls of the catalog in the next seconds.
fn polls(world: &mut World, seconds: f64) -> Vec<ReadKind> {
    world.reads.clear();
    world.wait(seconds);
    let reads = world.reads.iter().filter(|(_, address, _)| &*address.cluster == "catalog");
    reads.map(|(.., kind)| kind.clone()).collect()
}

#[test]
fn a_poll_is_asked_for_what_was_written_and_after_a_failure_for_everything() {
    let mut world = World::with_one_pod(json!({"cluster": "catalog"}), json!({}));
    world.wait(15.5);
    let nothing = ReadKind::Changes(Vec::new());
    assert_eq!(polls(&mut world, 1.0), std::slice::from_ref(&nothing));

    world.api.edit_pod("web-1", |pod| pod.ready = false);
    let written = ReadKind::Changes(vec![World::first_id()]);
    assert_eq!(polls(&mut world, 2.0), [written, nothing.clone()]);

    world.agent(3).is_down = true;
    world.wait(1.0);
    world.agent(3).is_down = false;
    assert_eq!(polls(&mut world, 2.0), [ReadKind::Checks, nothing]);
}

#[test]
fn a_catalog_that_has_never_answered_and_is_not_needed_is_asked_only_at_each_resync() {
    let mut world = World::new(1);
    world.agent(3).is_down = true;
    world.change_leader();
    assert_eq!(polls(&mut world, 15.0), [ReadKind::Everything, ReadKind::Everything]);
}

#[test]
fn the_catalog_gets_many_writes_at_once_until_it_refuses_one() {
    let mut world = World::new(1);
    world.api.apply_registration(registration(json!({"cluster": "catalog"})));
    world.change_leader();
    world.wait(2.0);
    world.slowness = Duration::from_secs(1);
    (0..200).for_each(|number| world.api.put_pod(pod(&format!("web-{number}"))));

    world.wait(0.5);
    assert_eq!(std::mem::take(&mut world.writes).len(), 48);

    world.agent(3).refusal = Some(Reason::ConsulRejected);
    world.wait(1.0);
    assert_eq!(world.writes.len(), 8);
}

#[test]
fn a_check_that_polls_have_passed_over_is_known_to_have_passed_until_it_failed() {
    let mut world = World::with_one_pod(json!({}), json!({"checks": ["pod-ready"], "limit": 99}));
    world.wait(300.0);
    let failed_at = world.now;
    world.api.edit_pod("web-1", |pod| pod.ready = false);
    world.wait(5.0);
    let (_, state) = world.engine().state.health.check(&World::first_id(), "pod-ready").unwrap();
    let passes = state.passes(false).unwrap();
    assert!(passes.unbroken_since.is_none() && failed_at.since(passes.latest).as_secs() <= 1);
}
