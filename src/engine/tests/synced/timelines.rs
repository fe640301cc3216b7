//! What the sync writes, and what it leaves, as Services, leaders and settings change.

use serde_json::json;

use crate::{
    engine::{Change, Update, tests::world::World},
    model::{instance::Service, key::Key, origin::synced_id, pairs::Pairs, registry::Write},
    testing::{
        fixtures::{node, registration},
        network::{endpoint, service, slice},
    },
};

const WEB: &str = "web-shop 127.0.1.1:8080 passing";

fn web() -> World {
    World::with_service("", json!({}), &[])
}

fn removals(world: &World) -> usize {
    world.writes.iter().filter(|(.., write)| *write == Write::Deregister).count()
}

/// Puts an instance on the node as someone else would.
fn plant(world: &mut World, name: &str, address: &str, meta: &[(&str, &str)]) {
    let (id, meta) = (synced_id(name, address), meta.iter().copied().collect::<Pairs>());
    let (name, address, tags) = (name.into(), address.into(), vec!["k8s".into()]);
    let service = Service { id: id.clone(), name, address, tags, meta, ..Service::default() };
    world.nodes.get_mut("k8s-sync").unwrap().services.insert(id, service);
}

#[test]
fn instances_go_with_their_service_or_its_annotation() {
    let mut world = web();
    assert_eq!(world.synced(), [WEB]);
    world.edit_service(service("web", json!({}), &[("service-sync", "false")]));
    assert_eq!(world.synced(), [""; 0]);
    world.edit_service(service("web", json!({}), &[]));
    assert_eq!(world.synced(), [WEB]);
    world.api.drop_service(&Key::new("shop", "web"));
    world.wait(0.0);
    assert_eq!(world.synced(), [""; 0]);
}

#[test]
fn a_change_of_readiness_is_one_write_at_once_and_rest_is_none() {
    let mut world = web();
    world.edit_slice("web.2", &[endpoint("127.0.1.2", true)]);
    let (writes, reads) = (world.writes.len(), world.reads.len());
    world.edit_slice("web.2", &[endpoint("127.0.1.2", false)]);
    assert_eq!(world.synced(), [WEB, "web-shop 127.0.1.2:8080 critical"]);
    world.wait(600.0);
    world.lead();
    world.wait(600.0);
    assert!(
        matches!(world.writes[writes..], [(.., Write::UpdateCheck { .. })]),
        "{:?}",
        &world.writes[writes..]
    );
    assert_eq!(world.kubernetes_writes, 0);
    let of_the_node = world.reads[reads..].iter().filter(|(_, key, _)| key.node.is_some());
    assert!(of_the_node.count() <= 122, "it is read once for each resync");
}

#[test]
fn deleting_one_of_two_slices_removes_only_its_endpoints() {
    let mut world = web();
    world.edit_slice("web.2", &[endpoint("127.0.1.1", true), endpoint("127.0.1.2", true)]);
    world.api.drop_slice(&Key::new("shop", "web.2"));
    world.wait(0.0);
    assert_eq!((world.synced(), removals(&world)), (vec![WEB.into()], 1));
}

#[test]
fn services_of_one_name_merge_and_a_shared_id_outlasts_either_of_them() {
    let mut world = World::syncing("addK8SNamespaceSuffix: false");
    for (namespace, own) in [("a", "127.0.1.2"), ("b", "127.0.1.3")] {
        world.api.put_service(service(&format!("{namespace}/web"), json!({}), &[]));
        world.api.put_slice(slice(
            &format!("{namespace}/web.1"),
            &[endpoint("127.0.1.1", true), endpoint(own, true)],
        ));
    }
    world.lead();
    assert_eq!(world.synced().len(), 3);
    world.api.drop_service(&Key::new("a", "web"));
    world.wait(0.0);
    assert_eq!(world.synced(), ["web 127.0.1.1:8080 passing", "web 127.0.1.3:8080 passing"]);
    assert_eq!(removals(&world), 1);
}

#[test]
fn a_new_leader_removes_what_died_meanwhile_and_nothing_that_its_watches_have_yet_to_show() {
    let mut world = web();
    world.watches_stalled_until = world.now + std::time::Duration::from_mins(1);
    world.set_rival(true);
    world.resign();
    world.edit_slice("web.2", &[endpoint("127.0.1.2", true)]);
    world.set_rival(false);
    plant(
        &mut world,
        "web-shop",
        "127.0.1.9",
        &[("proconsul-owner", "us"), ("proconsul-namespace", "shop"), ("proconsul-service", "web")],
    );
    world.lead();
    world.wait(40.0);
    assert_eq!(world.synced(), [WEB, "web-shop 127.0.1.2:8080 passing"]);
    assert_eq!(removals(&world), 1);
}

#[test]
fn nothing_is_removed_while_slices_cannot_be_listed_and_the_service_is_told() {
    let mut world = web();
    world.resign();
    world.api.changes.push(Update::Slice(Change::Unwatched(String::new())));
    world.api.changes.push(Update::Slice(Change::Deleted(Key::new("shop", "web.1"))));
    world
        .api
        .changes
        .push(Update::Slice(Change::Forbidden { namespace: None, why: "no right".into() }));
    world.lead();
    world.wait(60.0);
    assert_eq!(world.synced(), [WEB]);
    assert!(world.told("ServicesForbidden")[0].contains("no right"));
    world.api.relist();
    world.wait(0.0);
    world.edit_slice("web.1", &[endpoint("127.0.1.1", false)]);
    assert_eq!(world.synced(), ["web-shop 127.0.1.1:8080 critical"]);
}

#[test]
fn what_is_not_ours_is_reported_and_never_removed_or_overwritten() {
    let mut world = web();
    plant(&mut world, "web-shop", "127.0.1.8", &[]);
    plant(&mut world, "stranger", "127.0.1.8", &[]);
    plant(
        &mut world,
        "web-shop",
        "127.0.1.9",
        &[
            ("proconsul-owner", "them"),
            ("proconsul-namespace", "shop"),
            ("proconsul-service", "web"),
        ],
    );
    world.wait(15.0);
    world.edit_slice("web.2", &[endpoint("127.0.1.9", true)]);
    world.wait(60.0);
    assert_eq!((world.synced().len(), world.writes.len()), (4, 1));
    assert!(
        world.told("UnmarkedInstances")[0]
            .contains(&synced_id("web-shop", "127.0.1.8").to_string())
    );
    assert!(world.told("OwnedByAnother")[0].contains("consulNodeName"));

    world.edit_slice("web.3", &[endpoint("127.0.1.8", true)]);
    world.wait(2.0);
    assert!(
        world.synced().contains(&"web-shop 127.0.1.8:8080 passing".into()),
        "it is adopted once it is wanted"
    );
}

#[test]
fn an_outage_is_told_on_the_service_that_waits_and_a_wiped_node_is_filled_again() {
    let mut world = web();
    world.nodes.get_mut("k8s-sync").unwrap().is_down = true;
    world.edit_slice("web.1", &[endpoint("127.0.1.1", false)]);
    world.wait(60.0);
    assert_eq!(world.told("ConsulUnreachable").len(), 1);
    let node = world.nodes.get_mut("k8s-sync").unwrap();
    node.is_down = false;
    node.restart(false);
    world.wait(2.0);
    assert_eq!(world.synced(), ["web-shop 127.0.1.1:8080 critical"]);
}

#[test]
fn new_settings_remove_what_the_old_ones_registered() {
    for (keys, expected) in [
        ("addK8SNamespaceSuffix: false", &["web 127.0.1.1:8080 passing"][..]),
        ("k8sDenyNamespaces: [shop]", &[]),
        ("default: false", &[]),
        ("consulNodeName: eu", &[]),
        ("enabled: false, cleanupNodeOnRemoval: true", &[]),
        ("toConsul: false, cleanupNodeOnRemoval: true", &[]),
    ] {
        let mut world = web();
        world.configure_sync(keys);
        world.lead();
        world.wait(30.0);
        assert_eq!(world.synced(), expected, "{keys}");
        assert_eq!(world.on_node("eu").len(), usize::from(keys.ends_with("eu")));
        assert_eq!(
            world.recorded.len(),
            usize::from(!expected.is_empty() || keys.ends_with("eu")),
            "{keys}"
        );
    }
}

#[test]
fn a_sync_that_is_off_leaves_its_instances_and_says_so_until_they_are_taken_back() {
    let mut world = web();
    world.api.apply_registration(registration(json!({})));
    world.configure_sync("enabled: false");
    world.lead();
    world.wait(300.0);
    assert_eq!(world.synced(), [WEB]);
    assert!(world.api.registration().status.problems[0].message.contains("cleanupNodeOnRemoval"));

    plant(&mut world, "web-shop", "127.0.1.1", &[]);
    world.wait(30.0);
    assert_eq!(world.api.registration().status.problems, []);
    assert_eq!((world.recorded.len(), removals(&world)), (0, 0));
}

/// Edits, lost calls and changes of leader in any order. Afterwards the node is exact, and at no time
/// has it lacked the endpoint that never changed.
#[test]
fn any_history_ends_with_exactly_the_endpoints() {
    for seed in 0..30 {
        let (mut world, mut rng) = (web(), fastrand::Rng::with_seed(seed));
        (world.rng, world.trouble) = (rng.fork(), 0.2);
        for _ in 0..60 {
            let addresses = (2..6).filter(|_| rng.bool()).collect::<Vec<_>>().into_iter();
            let endpoints: Vec<_> =
                addresses.map(|n| endpoint(&format!("127.0.1.{n}"), rng.bool())).collect();
            match rng.u8(..8) {
                0 => world.change_leader(),
                1 => world.set_rival(rng.bool()),
                2 => world.api.put_service(service(
                    "web",
                    json!({}),
                    &[("service-name", ["", "web-shop"][rng.usize(..2)])],
                )),
                _ => world.api.put_slice(slice("web.2", &endpoints)),
            }
            world.wait(rng.f64() * 4.0);
            assert!(world.synced().contains(&WEB.into()), "seed {seed}");
        }
        world.trouble = 0.0;
        world.set_rival(false);
        world.wait(45.0);
        let endpoints = world.api.slices.values().flat_map(|slice| &slice.endpoints);
        let expected = endpoints.map(|it| {
            format!(
                "web-shop {}:8080 {}",
                it.addresses[0],
                if it.is_ready == Some(true) { "passing" } else { "critical" }
            )
        });
        assert_eq!(world.synced(), expected.collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn a_service_cannot_take_anothers_instance_under_any_leader_and_is_told() {
    let mut world = web();
    let spec = json!({"externalIPs": ["127.0.1.1"]});
    world.edit_service(service("attic/thief", spec, &[("service-name", "web-shop")]));
    assert!(world.told("InstanceShared")[0].contains("shop/web"));
    world.lead();
    assert_eq!((world.synced(), world.writes.len()), (vec![WEB.into()], 1));
}

#[test]
fn a_node_port_follows_the_address_of_its_node() {
    let mut world = World::with_service("", json!({"type": "NodePort"}), &[]);
    world.api.put_node(node("node-1"));
    world.wait(0.0);
    assert_eq!(world.synced(), ["web-shop 127.0.0.1:30080 passing"]);
}

#[test]
fn a_leader_that_may_list_no_service_shows_that_in_its_gauges() {
    let mut world = web();
    world.resign();
    let refusal = Change::Forbidden { namespace: None, why: "no right".into() };
    for change in
        [Change::Unwatched(String::new()), Change::Deleted(Key::new("shop", "web")), refusal]
    {
        world.api.changes.push(Update::Service(change.into()));
    }
    world.lead();
    assert_eq!(world.synced(), [WEB]);
    assert_eq!((world.gauges.sync.troubled, world.gauges.sync.abandoned), (1, 1));
}
