//! A ledger for each registry address: every node's agent, or the one that serves them all.

use std::sync::Arc;

use super::{Effect, Engine};
use crate::model::{
    instance::ServiceId,
    ledger::{Reachability, RegistryState},
    problem::Problem,
    registry::{CatalogView, Snapshot, Written},
    registry_key::{RegistryKey, RegistryTemplate},
};

impl Engine {
    pub(super) fn site(&mut self, address: &RegistryKey) -> &mut RegistryState {
        let peers = self.sites.keys().filter(|other| other.cluster == address.cluster);
        let turn = if self.sites.contains_key(address) { 0 } else { peers.count() as u64 };
        let new = || RegistryState::new(self.settings.clone(), address.backend, turn, self.now);
        self.sites.entry(address.clone()).or_insert_with(new)
    }

    /// Nodes without pods of ours get a site too, since their agents may hold orphans.
    pub(super) fn open_sites(&mut self) {
        self.served.clear();
        let configured = self.settings.clusters.values().map(|cluster| (&cluster.address, false));
        let is_known = |old: &&RegistryTemplate| self.settings.clusters.contains_key(&*old.cluster);
        let former = self.record.former.iter().filter(is_known).map(|old| (old, true));
        for (template, is_former) in configured.chain(former) {
            let of_nodes = self.cache.nodes.all().filter_map(|node| template.of(node).ok());
            let registry = Arc::new(template.clone());
            for address in template.fixed().into_iter().chain(of_nodes) {
                // Two registries may share an agent, and it needs only one ledger.
                if !self.served.contains_key(&address) {
                    self.served.insert(RegistryKey { is_former, ..address }, registry.clone());
                }
            }
        }
        for address in self.served.keys().cloned().collect::<Vec<_>>() {
            self.site(&address);
        }
    }

    /// The agent of a node that has gone is let go once nothing of ours is left on it. So is a former
    /// address, unless only another address's copies are.
    pub(super) fn close_unused_sites(&mut self) {
        let unused = self.sites.extract_if(.., |address, site| {
            let is_spent =
                address.is_former && site.entries().all(|(_, entry)| entry.is_unclaimed());
            !self.served.contains_key(address) && (is_spent || site.is_at_rest())
        });
        self.effects.0.extend(unused.map(|(address, _)| Effect::Disconnect(address)));
    }

    pub(super) fn call_sites(&mut self) {
        let mut written = Vec::new();
        for (address, site) in &mut self.sites {
            if let Some(depth) = site.begin_read(self.now) {
                self.effects.push(Effect::Read(address.clone(), depth));
            }
            if site.begin_catalog_read(self.now) {
                self.effects.push(Effect::ReadCatalog(address.clone()));
            }
            while let Some((id, write)) = site.begin_write(self.now) {
                let Some(origin) = site.entry(&id).map(|entry| entry.origin.clone()) else {
                    continue;
                };
                if written.last() != Some(address) {
                    written.push(address.clone());
                }
                self.effects.push(Effect::Write(address.clone(), id, origin, write));
            }
        }
        // Not left to the next round, before which this process may be stopped.
        if !written.iter().all(|address| self.is_recorded(address)) {
            self.review_record();
        }
    }

    pub(super) fn on_read(&mut self, address: &RegistryKey, outcome: Result<Snapshot, Problem>) {
        let Some(site) = self.sites.get_mut(address) else { return };
        match (site.reachability(), &outcome) {
            (Reachability::Lost { problem: old, .. }, Err(new)) if old.reason == new.reason => {}
            (_, Err(problem)) => {
                tracing::warn!(%address, reason = %problem.reason, "cannot read Consul: {problem}");
            }
            (Reachability::Lost { .. }, Ok(_)) => tracing::info!(%address, "Consul answers again"),
            (_, Ok(_)) => {}
        }
        let holds = |site: &RegistryState| {
            let in_maintenance = site.entries().filter(|(_, entry)| entry.in_maintenance()).count();
            (
                matches!(site.reachability(), Reachability::Readable { .. }),
                site.node_in_maintenance(),
                in_maintenance,
            )
        };
        let held_before = holds(site);
        let is_resync = outcome.as_ref().is_ok_and(|snapshot| snapshot.inventory.is_some());
        let was_refusing = site.first_refusal().is_some();
        site.finish_read(outcome, self.now);
        let has_changed = site.first_refusal().is_some() != was_refusing;
        let ids: Vec<_> = site.entries().map(|(id, _)| id.clone()).collect();
        if holds(site) != held_before {
            self.review_by(self.now);
        }
        if has_changed && !self.record.former.is_empty() {
            self.sync_pods_of(address);
        }
        self.follow_applied(address);
        for id in &ids {
            self.take_polled_evidence(address, id);
            self.note_gate_of(id);
        }
        if is_resync {
            self.note_unclaimed(address);
        }
    }

    pub(super) fn on_catalog_read(
        &mut self,
        address: &RegistryKey,
        outcome: Result<CatalogView, Problem>,
    ) {
        let Some(site) = self.sites.get_mut(address) else { return };
        let was_failing = site.catalog_problem().is_some();
        site.finish_catalog_read(outcome, self.now);
        match site.catalog_problem() {
            Some(problem) if !was_failing => {
                tracing::warn!(%address, reason = %problem.reason, "{problem}");
            }
            None if was_failing => tracing::info!(%address, "the catalog can be read again"),
            _ => {}
        }
        for id in site.entries().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.note_gate_of(&id);
        }
        self.follow_applied(address);
        if address.backend.lists_slowly() {
            self.note_unclaimed(address);
        }
    }

    pub(super) fn on_written(
        &mut self,
        address: &RegistryKey,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
    ) {
        let Some(site) = self.sites.get_mut(address) else { return };
        site.finish_write(id, outcome, self.now);
        if site.entry(id).is_some_and(|entry| self.restarts.contains_key(&entry.origin.pod_uid)) {
            self.review_by(self.now);
        }
        self.follow_applied(address);
        self.note_gate_of(id);
    }

    pub(super) fn follow_applied(&mut self, address: &RegistryKey) {
        for id in self.site(address).take_applied() {
            self.sync_checks(&id);
        }
    }
}
