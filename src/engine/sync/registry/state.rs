//! All that is kept about one registry.

use std::sync::Arc;

use super::{
    catalog_reads::CatalogReads, entries::Entries, identity::Identity, polls::Polls,
    unmarked::Unmarked,
};
use crate::model::{registry_key::RegistryKind, settings::Settings, time::Timestamp};

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct RegistryState {
    pub(super) settings: Arc<Settings>,
    pub(super) kind: RegistryKind,
    pub(super) entries: Entries,
    pub(super) writes_in_flight: usize,
    pub(super) last_write_failed: bool,
    pub(super) writes_rest_until: Option<Timestamp>,

    pub(super) polls: Polls,
    pub(super) catalog_reads: CatalogReads,
    pub(super) resync_at: Timestamp,
    /// Nothing is written before the first full list, so that what is there is adopted.
    pub(super) has_inventory: bool,
    /// Whether the first list of services had any of ours.
    pub(super) began_with_instances: Option<bool>,
    pub(super) identity: Identity,
    pub(super) is_catalog_hidden: bool,
    pub(super) node_in_maintenance: bool,
    pub(super) unmarked: Vec<Unmarked>,
    /// See [`Self::take_changed`].
    pub(super) digest: u64,
}

impl RegistryState {
    pub fn new(settings: Arc<Settings>, kind: RegistryKind, turn: u64, now: Timestamp) -> Self {
        Self {
            settings,
            kind,
            entries: Entries::new(kind),
            writes_in_flight: 0,
            last_write_failed: false,
            writes_rest_until: None,
            polls: Polls::new(turn, now),
            catalog_reads: CatalogReads::default(),
            resync_at: now,
            has_inventory: false,
            began_with_instances: None,
            identity: Identity::default(),
            is_catalog_hidden: false,
            node_in_maintenance: false,
            unmarked: Vec::new(),
            digest: 0,
        }
    }
}
