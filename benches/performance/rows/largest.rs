//! `largest-agent` and `largest-catalog`: 150,000 pods on 5,000 nodes, which are Kubernetes' own limits.
//!
//! A cold start that has not ended in five minutes is a miss, and nothing more is measured.
//!
//! The servers are simulated. One process makes a cold start, and is watched at rest for one resync
//! interval. Memory is the greater `VmHWM` of that process and of its successor.
//!
//! For the cost of an event, turns with events alternate with quiet ones, whose CPU is taken off. The CPU at
//! rest is ten times that of the events and drifts by as much as they cost, so the turns are short. In a turn
//! with events, pods are added and deleted one at a time. Its last second is left free for the poll and
//! the status that an event puts off.
//!
//! A standby then takes over. It is watched for a resync interval, in which any write but to the Lease is
//! a rewrite, and must then serve a new pod. A leader stops acting 10 s after a
//! renewal, so a gap that long between two renewals is a lost Lease.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::scaling::RESYNC;
use crate::{
    report::{Cost, Report, Row, median, most, ms, progress},
    rig::{
        controller::Controller,
        http::Connection,
        poll,
        simulated::{Mode, Simulation, Size},
    },
};

const FEW: Size = Size { pods: 50, nodes: 2, apps: 1 };
const LONGEST_START: Duration = Duration::from_mins(5);
const BETWEEN_PODS: Duration = Duration::from_millis(5);
const TURN: Duration = Duration::from_millis(3333);
const FREE_END: Duration = Duration::from_millis(1100);
/// An odd number of turns makes one resync, so each part of a resync falls in a turn of each kind.
const PAIRS_OF_TURNS: u32 = 9;

/// `pods` is the size of the other rows, of which this one has thirty times as many.
pub fn measure(mode: Mode, pods: usize, report: &mut Report) {
    let size = Size { pods: pods * 30, nodes: pods, apps: pods * 30 / 50 };
    let place = format!(
        "{} pods on {} nodes in {} mode (simulated servers)",
        size.pods,
        size.nodes,
        mode.name()
    );
    progress(format!("Starting on {place}"));
    let mut simulation = Simulation::start(mode, size);
    let first = simulation.start_controller();
    let end = poll("a cold start", Duration::from_millis(100), || {
        simulation.is_settled() || first.started.elapsed() > LONGEST_START
    });
    let took = (end - first.started).as_secs_f64();
    if !simulation.is_settled() {
        let (registered, memory) = (simulation.consul.get().services, first.peak_memory());
        return report.add([Row {
            what: format!("A cold start of {place}"),
            figure: format!("{registered} registered after {took:.0} s, with {memory:.0} MiB"),
            baseline: None,
            target: "all registered, so that the rest can be measured".into(),
            met: false,
        }]);
    }
    let kilobytes = simulation.api.get().pod_bytes() as f64 / 1000.0;
    report.add_costs([Cost {
        what: format!("A cold start of {place}, of {kilobytes:.1} kB each"),
        figure: format!(
            "{took:.0} s, with {:.0} s of CPU and {:.0} MiB",
            first.exact_cpu(),
            first.peak_memory()
        ),
    }]);
    // The statuses wait for no probe, and the first probes may still be on their way to Consul.
    let mut writes = None;
    poll("the writes to end", Duration::from_secs(2), || {
        let now = Some(simulation.consul.get().writes);
        std::mem::replace(&mut writes, now) == now
    });

    // The checks settle for an interval after their registration.
    sleep(RESYNC);
    progress("At rest");
    let traffic = |simulation: &Simulation| simulation.consul.get().traffic;
    let probes_before = simulation.pods.get().probes;
    let (before, millicores) = (traffic(&simulation), first.millicores_over(RESYNC));
    let probes = (simulation.pods.get().probes - probes_before) as f64;
    let [requests, bytes] =
        [0, 1].map(|it| (traffic(&simulation)[it] - before[it]) as f64 / RESYNC.as_secs_f64());
    // Each agent is polled every second, and in catalog mode each pod is probed once in this time.
    let share = match mode {
        Mode::Agent => requests / size.nodes as f64,
        Mode::Catalog => probes / size.pods as f64,
    };
    report.add([Row {
        what: format!("CPU at rest with {place}"),
        figure: format!("{millicores:.0} millicores, for {requests:.0} requests and {:.1} MB a second from Consul, and {probes} probes", bytes / 1e6),
        baseline: None,
        target: "under one core, with 95 % of the polls and probes made".into(),
        met: millicores < 1000.0 && share >= 0.95,
    }]);

    progress("Events");
    let many = Events::sample(&mut simulation, &first);
    let first_peak = first.peak_memory();
    let (second, takeover) = take_over(&mut simulation, first, &place);
    let second_peak = second.peak_memory();
    let memory = Row {
        what: format!("Peak memory with {place}"),
        figure: format!("{first_peak:.0} MiB ({second_peak:.0} MiB in a takeover)"),
        baseline: None,
        target: "under 1024 MiB".into(),
        met: first_peak.max(second_peak) < 1024.0,
    };
    report.add([takeover, memory]);
    drop((second, simulation));

    let few = {
        let mut simulation = Simulation::start(mode, FEW);
        let controller = simulation.start_controller();
        simulation.await_settled();
        Events::sample(&mut simulation, &controller)
    };

    report.add([Row {
        what: format!("A pod's event among {place}"),
        figure: format!(
            "{:.0} µs of CPU ({:.1} times), in Consul after {}",
            many.cpu * 1e6,
            many.cpu / few.cpu,
            ms(many.delay)
        ),
        baseline: Some(format!("{:.0} µs and {} among {}", few.cpu * 1e6, ms(few.delay), FEW.pods)),
        target: "at most twice the CPU".into(),
        // Less than nothing means that the process had no CPU to spare.
        met: (0.0..=2.0 * few.cpu).contains(&many.cpu),
    }]);
}

/// In seconds for each event.
struct Events {
    cpu: f64,
    delay: f64,
}

impl Events {
    fn sample(simulation: &mut Simulation, controller: &Controller) -> Self {
        let (mut extra, mut delays) = (0.0, Vec::new());
        for _ in 0..PAIRS_OF_TURNS {
            let (start, before) = (Instant::now(), controller.exact_cpu());
            while start.elapsed() + FREE_END < TURN {
                delays.extend(simulation.add_and_delete_pod());
                sleep(BETWEEN_PODS);
            }
            sleep(FREE_END);
            let (used, lasted) = (controller.exact_cpu() - before, start.elapsed());
            extra += used - controller.millicores_over(TURN) / 1000.0 * lasted.as_secs_f64();
        }
        Self { cpu: extra / delays.len() as f64, delay: median(delays) }
    }
}

fn take_over(simulation: &mut Simulation, first: Controller, place: &str) -> (Controller, Row) {
    progress("Taking over");
    let second = simulation.start_controller();
    poll("the standby to be ready", Duration::from_millis(200), || {
        Connection::open(second.address)
            .and_then(|mut it| it.call("GET", "/readyz", ""))
            .is_ok_and(|reply| reply.0 == 200)
    });
    simulation.await_settled();
    let writes = |it: &Simulation| it.consul.get().writes + it.api.get().writes;
    let (before, stopped) = (writes(simulation), Instant::now());
    drop(first);
    poll("the standby to lead", Duration::from_millis(100), || {
        second.gauge("proconsul_leader") == Some(1.0)
    });
    let led = stopped.elapsed().as_secs_f64();
    sleep(RESYNC);
    let rewrites = writes(simulation) - before;
    let served = most(simulation.add_and_delete_pod());

    let renewals = simulation.api.get().renewals.clone();
    let terms = renewals.chunk_by(|one, next| one.1 == next.1).filter(|term| !term[0].1.is_empty());
    let gaps =
        terms.clone().flat_map(|term| term.windows(2)).map(|it| (it[1].0 - it[0].0).as_secs_f64());
    let gap = most(gaps.chain(renewals.last().map(|(at, _)| at.elapsed().as_secs_f64())));
    let row = Row {
        what: format!("A takeover of {place}"),
        figure: format!(
            "{rewrites} writes, and at most {gap:.1} s between renewals. It led after {led:.1} s, and then served a new pod in {}",
            ms(served)
        ),
        baseline: None,
        target: "no write, and no lost Lease".into(),
        met: rewrites == 0 && gap < 10.0 && terms.count() == 2,
    };
    (second, row)
}
