//! Takes in what a read shows of one entry. A read that overlapped a write is not believed about what
//! that write touched.

use std::collections::HashMap;

use super::{
    entry::{Actual, Desired, Entry, Seen},
    publication::Listing,
};
use crate::model::{
    health::Status,
    instance::{HASH_META, Kind, Service, ServiceId},
    registry::{ListedCheck, StatusSource},
    time::Timestamp,
};

/// What one read of the catalog found on an agent's node.
pub(super) struct Published {
    pub services: HashMap<ServiceId, Service>,
    /// By the check's ID.
    pub statuses: HashMap<String, Status>,
    pub is_hidden: bool,
}

impl Entry {
    /// Whether no write to the service overlapped this read.
    pub(super) fn trusts(&self, read: u64) -> bool {
        read > self.overtaken_read && !self.is_writing_service()
    }

    /// Whether a read vouches for this entry, by listing it or by finding nothing new in it.
    pub(super) fn is_vouched_for_by(&self, read: u64) -> bool {
        self.trusts(read) && (!self.is_unconfirmed || self.last_read + 1 >= read)
    }

    pub(super) fn take_in_published(
        &mut self,
        id: &ServiceId,
        published: &Published,
        catalog_read: u64,
        now: Timestamp,
    ) {
        if catalog_read <= self.publication.overtaken_catalog_read || self.is_writing_service() {
            return;
        }
        for (name, seen) in self.checks.iter_mut() {
            seen.published = published.statuses.get(&id.check(name)).copied();
        }
        self.publication.listing = if published.is_hidden {
            Listing::Hidden
        } else {
            self.listing_of(published.services.get(id))
        };
        self.publication.differs_since =
            (!self.is_published()).then(|| self.publication.differs_since.unwrap_or(now));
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
            (Some(published), Desired::Registered(instance, _))
                if !instance.tag_checks.is_empty() && published.tags != self.tags.listed() =>
            {
                Listing::OtherTags
            }
            (Some(_), _) => Listing::Current,
        }
    }

    pub(super) fn take_in_checks(
        &mut self,
        id: &ServiceId,
        listed: Vec<ListedCheck>,
        read: u64,
        now: Timestamp,
    ) {
        self.last_read = read;
        self.is_unconfirmed = self.checks.values().any(|seen| seen.overtaken_read >= read);
        // It has been registered, even if the answer to that write was lost.
        self.presumed &= listed.is_empty();
        let reconnected = std::mem::take(&mut self.reconnected);
        self.foreign_checks.clear();
        self.checks.iter_mut().for_each(|(_, seen)| seen.present = false);
        if matches!(self.actual, Actual::Foreign { .. }) {
            return;
        }
        if self.actual == Actual::Nothing && !listed.is_empty() {
            self.actual = Actual::Unknown;
        }
        self.expect_checks(listed.len());
        for ListedCheck { id: check_id, mut reading, .. } in listed {
            let Some(name) = id.check_name(&check_id) else {
                self.foreign_checks.push(check_id);
                continue;
            };
            let Some(seen) = self.checks.get_mut(name) else {
                self.disturbed = Some(now);
                self.checks.insert(name.into(), Seen::found(reading, now));
                continue;
            };
            (seen.present, seen.polled) = (true, true);
            if read > seen.overtaken_read {
                // Only a result turns a check passing, even on an agent that discards output.
                let was_initial = seen.reading.source == StatusSource::Initial
                    && seen.reading.result.status == Status::Passing;
                if reading.result.status == Status::Passing && !was_initial {
                    reading.source = StatusSource::Result;
                }
                // An agent that restarts between two polls turns its checks critical, and shows
                // their old output. It cannot do so over the same connection.
                let (was, is) = (&seen.reading.result, &reading.result);
                let is_news = is.status > was.status || reading.source != seen.reading.source;
                if is_news
                    && is.status != Status::Passing
                    && (reconnected || is.output == was.output)
                {
                    self.disturbed = Some(now);
                }
                // An agent that discards output has not thereby lost the result that we gave it.
                let lacks_output_only = reading.kind == Some(Kind::Ttl)
                    && is.status == was.status
                    && reading.source == StatusSource::Initial;
                if !lacks_output_only || seen.reading.kind != reading.kind {
                    seen.reading = reading;
                }
            }
        }
    }
}
