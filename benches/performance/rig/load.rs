//! What the scripts in real pods cost the whole machine.

use std::{thread::sleep, time::Duration};

use super::{machine, real_pods};
use crate::{report::ms, support::Pod};

pub struct Load {
    cores: f64,
    pub runs_per_second: f64,
}

/// The busy cores while no script runs.
pub fn idle(span: Duration) -> f64 {
    sleep(Duration::from_secs(3));
    machine::settle();
    machine::busy_cores(span)
}

impl Load {
    /// Counts the runs that the pods themselves have noted.
    pub fn of(pods: &[Pod], span: Duration) -> Self {
        // Starting up is not part of a run's cost.
        sleep(Duration::from_secs(3));
        let start = machine::wall_clock();
        let cores = machine::busy_cores(span);
        let window = start..machine::wall_clock();
        let runs_in = |pod| {
            let times = real_pods::noted_times(pod);
            let runs = times.iter().filter(|time| window.contains(*time)).count();
            assert!(runs > 0, "the script did not run in {}", pod.name);
            runs
        };
        let runs: usize = pods.iter().map(runs_in).sum();
        Self { cores, runs_per_second: runs as f64 / (window.end - window.start) }
    }

    /// The seconds of CPU for one run.
    pub fn cost(&self, idle: f64) -> f64 {
        (self.cores - idle) / self.runs_per_second
    }

    pub fn describe(&self, idle: f64) -> String {
        format!("{} at {:.1} runs/s", ms(self.cost(idle)), self.runs_per_second)
    }
}
