//! `idle`: what the controller writes while nothing changes, for longer than one resync.
//!
//! The API server counts the write requests of the controller's service account, those that change
//! nothing included. Each agent's own log gives every request that it served, and all but a GET is a
//! write. The Lease's renewals, and the reads at the agents, show that both counts were live.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::scaling::RESYNC;
use crate::{
    report::{Row, progress},
    rig::{
        account::{self, Writes},
        requests::Requests,
        run::Run,
    },
};

pub struct Count {
    start: Instant,
    before: Writes,
    logs: Vec<Requests>,
}

impl Count {
    pub fn begin(run: &Run) -> Self {
        progress("Counting writes");
        let before = account::writes();
        let logs = run.agents.clients.iter().map(Requests::follow).collect();
        Self { start: Instant::now(), before, logs }
    }

    pub fn finish(self, run: &Run) -> Row {
        thread::sleep((RESYNC + Duration::from_secs(2)).saturating_sub(self.start.elapsed()));
        let seconds = self.start.elapsed().as_secs();
        let (mut reads, mut writes) = (0, 0);
        for served in self.logs.into_iter().map(Requests::count) {
            reads += served.reads;
            writes += served.writes;
        }
        let after = account::writes();
        let (lease, other) = (after.lease - self.before.lease, after.other - self.before.other);
        assert!(lease > 0.0, "the API server counted no renewal of the Lease");
        Row {
            what: format!("Writes in {seconds} s at rest, with {} pods", run.pods),
            figure: format!(
                "{other} to Kubernetes beside {lease} to the Lease; {writes} to Consul beside {reads} reads"
            ),
            baseline: None,
            target: "none but the Lease".into(),
            met: other < 1.0 && writes == 0,
        }
    }
}
