//! The rows of the table, and the order in which they share one growing fleet.

mod catalog;
mod cold_start;
mod datacenter;
mod gates;
mod growth;
mod idle;
mod imports;
mod largest;
mod latency;
mod memory;
mod repair;
mod rest;
mod restart;
mod scaling;
mod scripts;
mod shells;
mod sync;

use crate::{
    report::Report,
    rig::{account, fleet::Fleet, run::Run, simulated::Mode},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Name {
    Growth,
    LargestAgent,
    LargestCatalog,
    Gates,
    Scripts,
    Shells,
    Restart,
    Imports,
    Sync,
    ColdStart,
    Latency,
    Repair,
    Memory,
    Scaling,
    Idle,
    Rest,
    Catalog,
    Datacenter,
    /// Measures nothing, and keeps the pods and agents up for a profiler
    Rig,
}

/// Whether any of these rows compares with the last release.
pub fn need_released(names: &[Name]) -> bool {
    names.is_empty() || names.iter().any(|name| matches!(name, Name::Rest | Name::Datacenter))
}

/// With no names, every row is measured.
pub fn measure(names: &[Name], pods: usize) -> Report {
    let mut report = measure_on_few_nodes(names, pods);
    // Its nodes and pods stay in the cluster, so it comes after all that they would disturb.
    if names.is_empty() || names.contains(&Name::Datacenter) {
        let (rows, costs) = datacenter::measure(&account::kubeconfig(), pods);
        report.add(rows);
        report.add_costs(costs);
    }
    report
}

fn measure_on_few_nodes(names: &[Name], pods: usize) -> Report {
    use Name::{
        Catalog, ColdStart, Idle, Latency, Memory, Repair, Restart, Scaling, Scripts, Shells,
    };
    let wants = |any: &[Name]| names.is_empty() || any.iter().any(|name| names.contains(name));
    let mut report = Report::default();

    // These have simulated servers, and come before the real ones have anything to do.
    for (mode, largest) in
        [(Mode::Agent, Name::LargestAgent), (Mode::Catalog, Name::LargestCatalog)]
    {
        if wants(&[Name::Growth]) {
            report.add(growth::measure(mode));
        }
        if wants(&[largest]) {
            largest::measure(mode, pods, &mut report);
        }
    }
    let kubeconfig = account::kubeconfig();

    // These come first, while the API server has little else to do. The nodes clear up after `shells`
    // for minutes, which would spoil the small figure of `scripts`.
    if wants(&[Scripts]) {
        report.add(scripts::measure(&kubeconfig));
    }
    if wants(&[Shells]) {
        let (row, costs) = shells::measure(&kubeconfig);
        report.add([row]);
        report.add_costs(costs);
    }
    if wants(&[Restart]) {
        report.add([restart::measure(&kubeconfig)]);
    }
    if wants(&[Name::Imports]) {
        report.add(imports::measure(&kubeconfig));
    }
    if wants(&[Name::Sync]) {
        report.add(sync::measure(&kubeconfig, pods));
    }
    if !wants(&[
        ColdStart,
        Latency,
        Repair,
        Memory,
        Scaling,
        Idle,
        Name::Rest,
        Catalog,
        Name::Gates,
    ]) {
        return report;
    }

    let mut fleet = Fleet::new();
    if wants(&[Memory]) {
        report.add([memory::measure(&fleet)]);
    }

    let among_few = wants(&[Latency]).then(|| {
        fleet.grow_to(pods / 100);
        latency::sample(&fleet, &Run::start(&fleet, &kubeconfig))
    });

    let mut small = None;
    if wants(&[Scaling, Repair]) {
        fleet.grow_to(pods / 10);
        let mut run = Run::start(&fleet, &kubeconfig);
        small = wants(&[Scaling]).then(|| scaling::sample(&run));
        if wants(&[Repair]) {
            report.add([repair::measure(&mut run.agents)]);
        }
    }

    let mut at_rest = None;
    if wants(&[ColdStart, Latency, Scaling, Idle, Name::Rest]) {
        fleet.grow_to(pods);
        let run = Run::start(&fleet, &kubeconfig);
        // Both rows look on while nothing happens, so they share the time.
        let count = wants(&[Idle]).then(|| idle::Count::begin(&run));
        if let Some(small) = small {
            report.add(scaling::rows(&small, &scaling::sample(&run)));
        }
        report.add(count.map(|count| count.finish(&run)));
        at_rest = wants(&[Name::Rest]).then(|| rest::sample(&run));
        if let Some(among_few) = among_few {
            report.add(latency::rows(&among_few, &latency::sample(&fleet, &run)));
        }
        if wants(&[ColdStart]) {
            report.add([cold_start::measure(run)]);
        }
    }
    report.add(at_rest.map(|ours| rest::compare(ours, &fleet, &kubeconfig)));

    if wants(&[Memory]) {
        fleet.grow_to(pods);
        report.add([memory::measure(&fleet)]);
    }
    if wants(&[Catalog]) {
        fleet.grow_to(pods);
        let (memory, cpu) = catalog::measure(&fleet, &kubeconfig);
        report.add([memory]);
        report.add_costs([cpu]);
    }
    if wants(&[Name::Gates]) {
        report.add(gates::measure(&fleet, &kubeconfig, pods * 3 / 10));
    }
    report
}
