//! `growth`: what a cold start costs with ten times the pods, the nodes or the registrations.
//!
//! The servers are simulated. Each size has a process of its own, and each comparison changes one number.
//! CPU is counted from the start of the process until every pod is registered and every status says so.
//! Memory is its `VmHWM` by then.

use crate::{
    report::{Row, progress},
    rig::simulated::{Mode, Simulation, Size},
};

const BASE: Size = Size { pods: 3000, nodes: 300, apps: 100 };

pub fn measure(mode: Mode) -> [Row; 3] {
    let (base_cpu, base_memory) = cold_start(mode, BASE);
    let larger = [
        ("pods", Size { pods: BASE.pods * 10, ..BASE }),
        ("nodes", Size { nodes: BASE.nodes * 10, ..BASE }),
        ("registrations", Size { apps: BASE.apps * 10, ..BASE }),
    ];
    larger.map(|(what, size)| {
        let (cpu, memory) = cold_start(mode, size);
        let (times_cpu, times_memory) = (cpu / base_cpu, memory / base_memory);
        let Size { pods, nodes, apps } = BASE;
        Row {
            what: format!("A cold start with ten times the {what}, in {} mode (simulated servers)", mode.name()),
            figure: format!("{cpu:.2} s of CPU ({times_cpu:.1} times), {memory:.0} MiB ({times_memory:.1} times)"),
            baseline: Some(format!(
                "{base_cpu:.2} s and {base_memory:.0} MiB with {pods} pods, {nodes} nodes and {apps} registrations"
            )),
            target: "at most 10 times each".into(),
            met: times_cpu <= 10.0 && times_memory <= 10.0,
        }
    })
}

fn cold_start(mode: Mode, size: Size) -> (f64, f64) {
    progress(format!(
        "Growth: {} pods, {} nodes and {} registrations",
        size.pods, size.nodes, size.apps
    ));
    let simulation = Simulation::start(mode, size);
    let controller = simulation.start_controller();
    simulation.await_settled();
    (controller.exact_cpu(), controller.peak_memory())
}
