//! Cuts a full read down to what a poll for changes must give, so that every test of the engine
//! runs against the least that a registry may say.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    instance::ServiceId,
    registry::{Extent, ObservedCheck, ReadKind, Snapshot},
};

/// What one leader's polls of one registry have shown.
#[derive(Default)]
pub struct Changes {
    /// The read that is in flight.
    pub asked: Option<ReadKind>,
    shown: BTreeMap<ServiceId, Vec<(String, ObservedCheck)>>,
    node_in_maintenance: bool,
}

impl Changes {
    pub fn narrow(&mut self, snapshot: &mut Snapshot) {
        let before = std::mem::take(&mut self.shown);
        for check in &snapshot.checks {
            let checks = self.shown.entry(check.service.clone()).or_default();
            checks.push((check.id.clone(), check.reading.clone()));
        }
        let was_resting =
            std::mem::replace(&mut self.node_in_maintenance, snapshot.node_in_maintenance);
        let Some(ReadKind::Changes(asked)) = self.asked.take() else { return };
        if snapshot.reconnected || was_resting != snapshot.node_in_maintenance {
            return;
        }
        let known = before.keys().chain(self.shown.keys());
        let changed = known.filter(|id| before.get(id) != self.shown.get(id));
        let ids: BTreeSet<_> = changed.cloned().chain(asked).collect();
        snapshot.checks.retain(|check| ids.contains(&check.service));
        (snapshot.extent, snapshot.node_in_maintenance) = (Extent::Only(ids), false);
    }
}
