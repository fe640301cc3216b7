//! Whether the catalog has what an agent has. Clients see only the catalog, and an agent that cannot
//! write to the catalog goes on accepting registrations without an error.

use std::time::Duration;

use crate::model::time::Timestamp;

/// An agent passes a change on within milliseconds. After this long, it is not going to.
const OVERDUE: Duration = Duration::from_secs(10);

/// One entry's service, as the catalog had it at the last read that can be trusted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Publication {
    pub listing: Listing,
    /// Since when every read has found the catalog at odds with the agent.
    pub differs_since: Option<Timestamp>,
    /// Whether that had lasted too long, at the last poll or other news of the entry.
    pub is_overdue: bool,
    /// The last read of the catalog that began before the service was last written.
    pub overtaken_catalog_read: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Listing {
    #[default]
    Unknown,
    Absent,
    Outdated,
    /// It is current, but may lack a change in the tags that checks set.
    OtherTags,
    Current,
    /// Our token cannot see it, so the agent's word has to do.
    Hidden,
}

impl Publication {
    pub fn after_write(catalog_read: u64) -> Self {
        Self { overtaken_catalog_read: catalog_read, ..Self::default() }
    }

    /// As [`Self::after_write`], for a write that changed only tags.
    pub fn after_retag(self, catalog_read: u64) -> Self {
        let listing =
            if self.listing == Listing::Current { Listing::OtherTags } else { self.listing };
        Self { listing, overtaken_catalog_read: catalog_read, ..self }
    }

    pub fn is_listed(self) -> bool {
        matches!(self.listing, Listing::Outdated | Listing::OtherTags | Listing::Current)
    }

    pub fn note_time(&mut self, now: Timestamp) {
        self.is_overdue = self.differs_since.is_some_and(|since| now >= since + OVERDUE);
    }

    /// Whether the catalog has kept a service for too long after the agent removed it.
    pub fn lingers(self, now: Timestamp) -> bool {
        self.is_listed() && self.differs_since.is_some_and(|since| now >= since + OVERDUE / 5)
    }
}
