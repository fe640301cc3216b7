//! Begins and ends the writes to one registry, and limits how many are in flight.

use std::time::Duration;

use super::{publication::Publication, state::RegistryState};
use crate::model::{
    instance::ServiceId,
    problem::{Problem, Reason},
    registry::{Write, Written},
    time::Timestamp,
};

/// About how long an agent takes to pass a write on to the catalog.
const SYNC_TIME: Duration = Duration::from_millis(25);
const WRITES_IN_FLIGHT: usize = 8;
/// For a registry that gathers its writes: enough to fill one call while another is under way.
const GATHERED_WRITES_IN_FLIGHT: usize = 48;
/// How long no write begins after Consul's rate limit has refused one.
const REST_AT_RATE_LIMIT: Duration = Duration::from_millis(500);

impl RegistryState {
    /// When [`Self::begin_write`] next has something to do. That may be in the past.
    pub fn next_write_at(&self) -> Option<Timestamp> {
        let queue = self.entries.queue();
        let at_once = (self.may_write() && !queue.is_empty()).then(Timestamp::default);
        [at_once, queue.next_retry(), self.writes_rest_until].into_iter().flatten().min()
    }

    pub fn has_instances_to_register(&self) -> bool {
        self.entries.queue().has_registrations()
    }

    /// Whether it is an agent that has answered, that lists nothing of ours, and that has nothing to remove.
    pub fn awaits_first_instances(&self) -> bool {
        self.kind.syncs_to_catalog()
            && self.has_inventory
            && self.writes_in_flight == 0
            && self.has_instances_to_register()
            && self.entries().all(|(_, entry)| entry.is_wanted() && !entry.is_listed())
    }

    fn may_write(&self) -> bool {
        // Writes that Consul refuses cannot be gathered, and it may be refusing them as too many.
        let is_gathered = self.kind.gathers_writes() && !self.last_write_failed;
        let room = if is_gathered { GATHERED_WRITES_IN_FLIGHT } else { WRITES_IN_FLIGHT };
        self.has_inventory && self.writes_in_flight < room && self.writes_rest_until.is_none()
    }

    /// Begins a write, if one is needed and there is room for it.
    pub fn begin_write(&mut self, now: Timestamp) -> Option<(ServiceId, Write)> {
        self.entries.wake_retries(now);
        self.writes_rest_until.take_if(|end| *end <= now);
        if !self.may_write() {
            return None;
        }
        self.entries.begin_write(now).inspect(|_| self.writes_in_flight += 1)
    }

    pub fn finish_write(
        &mut self,
        id: &ServiceId,
        outcome: Result<Written, Problem>,
        now: Timestamp,
    ) {
        self.writes_in_flight = self.writes_in_flight.saturating_sub(1);
        self.last_write_failed = outcome.is_err();
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ConsulRateLimited) {
            self.writes_rest_until = Some(now + REST_AT_RATE_LIMIT);
        }
        self.entries.edit(id, now, |entry| {
            let (is_done, was_for_service) = (outcome.is_ok(), entry.is_writing_service());
            if is_done && was_for_service {
                entry.publication = if entry.is_retagging() {
                    entry.publication.after_retag(self.catalog_reads.begun)
                } else {
                    Publication::after_write(self.catalog_reads.begun)
                };
            }
            let was_published = entry.is_published();
            entry.finish(id, outcome, self.polls.begun, now);
            if is_done && !entry.is_published() && (was_published || was_for_service) {
                self.catalog_reads.request_soon(now + SYNC_TIME);
            }
        });
        self.entries.review_partner(id, now);
    }
}
