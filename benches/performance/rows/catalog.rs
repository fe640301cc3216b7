//! `catalog`: the controller's own memory and CPU in catalog mode, where it also probes every pod.
//!
//! One process registers the fleet with the server, and is then watched as in `scaling`. A second takes
//! over from it, and reads everything at once. Memory is the greater `VmHWM` of the two.

use std::{thread::sleep, time::Duration};

use super::scaling;
use crate::{
    report::{Cost, Row, progress},
    rig::{
        agents::Agent,
        controller::Controller,
        fleet::{CHECK_INTERVAL, Fleet},
        machine,
    },
};

const LIMIT: f64 = 64.0;

pub fn measure(fleet: &Fleet, kubeconfig: &str) -> (Row, Cost) {
    progress("Catalog mode");
    let server = Agent::lone_server();
    let controller = Controller::start(kubeconfig, &fleet.catalog_flags());
    server.await_probed("/v1/health/state/passing", fleet.size);
    fleet.await_reported();
    machine::settle();
    let millicores = controller.millicores_over(scaling::RESYNC + Duration::from_secs(2));
    let first = controller.peak_memory();
    drop(controller);

    progress("Catalog mode: taking over");
    let successor = Controller::start(kubeconfig, &fleet.catalog_flags());
    fleet.await_reported();
    sleep(Duration::from_secs(5));
    let second = successor.peak_memory();

    let what = format!("Catalog mode with {} pods, each probed every {CHECK_INTERVAL}", fleet.size);
    let memory = Row {
        what: format!("{what}: peak memory"),
        figure: format!("{first:.1} MiB ({second:.1} MiB in a takeover)"),
        baseline: None,
        target: format!("at most {LIMIT} MiB"),
        met: first.max(second) <= LIMIT,
    };
    (memory, Cost { what, figure: format!("{millicores:.0} millicores at rest") })
}
