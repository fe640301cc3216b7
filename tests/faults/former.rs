//! The mode is changed, and the old one is not kept as a second cluster.

use crate::{harness::*, support::*};

#[test]
fn what_the_old_mode_registered_is_removed_in_either_direction() {
    let mut rig = Rig::new("former");
    let mut controller = rig.start();
    rig.app.register_checks(&[script_check()]);
    let lasting = rig.app.run("lasting", &json!({}));

    for (mode, name) in [(Mode::Catalog, "first"), (Mode::Agent, "second")] {
        let doomed = rig.app.run(name, &json!({}));
        rig.app.await_passing(&[lasting.clone(), doomed.clone()], &["alive", "pod-ready"]);
        controller.stop();
        doomed.object().delete();
        rig.app.mode = mode;

        controller = rig.start();

        rig.app.await_passing(std::slice::from_ref(&lasting), &["alive", "pod-ready"]);
    }
    await_that("no node", || rig.consul.agent.synthetic_nodes(rig.owner()), Vec::is_empty);
}

#[test]
fn under_acls_status_names_the_old_place_until_it_is_given_a_token() {
    let (rig, _) = Rig::secured("former-acls");
    let token = rig.documented_token();
    let mut controller = rig.launch().file_flag("consul-token-file", &token).start();
    rig.app.deploy_passing::<1>();
    controller.stop();
    let rig = rig.in_mode(Mode::Catalog);
    let links = Links::to(&rig.consul.agent);
    let launch = || rig.launch_via(&links).file_flag("consul-token-file", &rig.documented_token());
    let old_address = rig.links.consul.address.to_string();

    let mut controller = launch().start();
    rig.app.registration().await_problem("FormerRegistry", &old_address);
    controller.stop();

    let launch = launch();
    let old = json!({"address": old_address, "tokenFile": launch.file("old-token", &token)});
    let _controller =
        launch.file_flag("config", &json!({"clusters": {"old": old}}).to_string()).start();
    rig.app.await_passing(&rig.app.await_pods::<1>(), &["alive", "pod-ready"]);
    rig.app.registration().await_status(&json!({"problems": []}));
}
