//! Whether the catalog has what an agent has. Clients see only the catalog, and an agent that cannot
//! write to it goes on taking registrations without a word.

use std::{collections::HashMap, time::Duration};

use super::{
    RegistryState,
    entry::{Actual, Desired, Entry},
};
use crate::model::{
    instance::{HASH_META, Service},
    problem::{Problem, Reason},
    registry::CatalogView,
    time::Timestamp,
};

/// An agent passes a change on within milliseconds. After this long, it is not going to.
const OVERDUE: Duration = Duration::from_secs(10);

/// One entry's service, as the catalog had it at the last look that can be trusted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Publication {
    listing: Listing,
    /// Since when every look has found the catalog at odds with the agent.
    differs_since: Option<Timestamp>,
    /// The last look that began before the service was last written.
    overtaken_catalog_read: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Listing {
    #[default]
    Unknown,
    Absent,
    Outdated,
    Current,
    /// Our token cannot see it, so the agent's word has to do.
    Hidden,
}

impl Publication {
    pub fn after_write(look: u64) -> Self {
        Self { overtaken_catalog_read: look, ..Self::default() }
    }

    pub fn is_listed(self) -> bool {
        matches!(self.listing, Listing::Outdated | Listing::Current)
    }

    /// Whether a service that the agent has let go of has outstayed it.
    pub fn lingers(self, now: Timestamp) -> bool {
        self.is_listed() && self.differs_since.is_some_and(|since| now >= since + OVERDUE / 5)
    }
}

impl Entry {
    /// Whether the catalog is known to agree with the registry about the service and its statuses.
    pub fn is_published(&self) -> bool {
        let agrees = || {
            let mut present = self.checks.values().filter(|seen| seen.present);
            present.all(|seen| seen.published == Some(seen.reading.result.status))
        };
        match self.publication.listing {
            _ if !self.backend.syncs_to_catalog()
                || matches!(self.actual, Actual::Foreign { .. }) =>
            {
                true
            }
            Listing::Hidden => true,
            Listing::Absent => !self.is_listed(),
            Listing::Outdated | Listing::Current if !self.is_listed() => !self.is_unwanted(),
            Listing::Unknown | Listing::Outdated => false,
            Listing::Current => agrees(),
        }
    }

    /// Whether the catalog has the service as the registry has it, whatever its checks' statuses.
    pub fn is_in_catalog(&self) -> bool {
        !self.backend.syncs_to_catalog()
            || matches!(self.publication.listing, Listing::Current | Listing::Hidden)
    }

    fn listing_of(&self, published: Option<&Service>) -> Listing {
        match (published, &self.desired) {
            (None, _) => Listing::Absent,
            (Some(published), Desired::Registered(instance, _))
                if self.is_in_sync()
                    && published.meta.get(HASH_META) != instance.service.meta.get(HASH_META) =>
            {
                Listing::Outdated
            }
            (Some(_), _) => Listing::Current,
        }
    }
}

impl RegistryState {
    pub(super) fn take_in_published(&mut self, view: CatalogView, look: u64, now: Timestamp) {
        self.is_catalog_hidden = view.is_hidden;
        let mut services = HashMap::new();
        for service in view.inventory.services {
            // One that only the catalog still has is an orphan like any other.
            if let Some(origin) = self.settings.origin_if_ours(&service) {
                let new = || Entry::new(origin.into(), self.backend, Actual::Unknown);
                self.entries.entry(service.id.clone()).or_insert_with(new);
            }
            services.insert(service.id.clone(), service);
        }
        let statuses: HashMap<_, _> =
            view.checks.into_iter().map(|check| (check.id, check.reading.result.status)).collect();
        for (id, entry) in &mut self.entries {
            if look <= entry.publication.overtaken_catalog_read || entry.is_writing_service() {
                continue;
            }
            for (name, seen) in entry.checks.iter_mut() {
                seen.published = statuses.get(&id.check(name)).copied();
            }
            entry.publication.listing =
                if view.is_hidden { Listing::Hidden } else { entry.listing_of(services.get(id)) };
            entry.publication.differs_since =
                (!entry.is_published()).then(|| entry.publication.differs_since.unwrap_or(now));
        }
    }

    /// Why the catalog is not going to agree with the agent about this entry.
    pub fn sync_problem(&self, entry: &Entry, now: Timestamp) -> Option<Problem> {
        if entry.is_published() {
            return None;
        }
        let is_overdue =
            entry.publication.differs_since.is_some_and(|since| now >= since + OVERDUE);
        self.catalog_problem().cloned().or_else(|| {
            is_overdue.then(|| {
                Reason::CatalogOutOfSync.because(
                    "the catalog differs from its agent, so clients see something else; \
                     the agent's log says why it cannot sync",
                )
            })
        })
    }

    pub fn is_catalog_hidden(&self) -> bool {
        self.is_catalog_hidden
    }
}
