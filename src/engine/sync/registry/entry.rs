//! One instance in one registry: what is desired, and what the registry has.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher},
    mem::discriminant,
    sync::Arc,
};

use arcstr::ArcStr;
use litemap::LiteMap;

use super::{
    publication::{Listing, Publication},
    retry::Retry,
    tags::Tags,
};
use crate::{
    engine::desired::Salvage,
    model::{
        health::{CheckResult, Status},
        instance::{Check, Instance, Kind, Service},
        origin::{Origin, Source},
        problem::{Problem, Reason},
        registry::{ObservedCheck, StatusSource, Write},
        registry_key::RegistryKind,
        time::Timestamp,
    },
};

#[derive(Debug)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Entry {
    pub origin: Arc<Origin>,
    pub(super) kind: RegistryKind,
    pub(super) desired: Desired,
    pub(super) actual: Actual,
    /// The last instance that the registry is known to have accepted.
    pub(super) applied: Option<Arc<Instance>>,
    /// `applied` is only what could be salvaged for an instance that an earlier leader registered.
    pub(super) is_salvaged: bool,
    pub(super) publication: Publication,
    /// By name. A check that vanishes stays here, so that its repair can carry its status.
    pub(super) checks: LiteMap<ArcStr, Seen>,
    /// The IDs of checks that someone else attached to the service.
    pub(super) foreign_checks: Vec<String>,
    /// The results of the checks that we run, by name.
    pub(super) results: LiteMap<ArcStr, OwnResult>,
    pub(super) tags: Tags,
    pub(super) in_maintenance: bool,
    /// Its checks' statuses are a guess from before this leader, and have yet to be registered.
    pub(super) presumed: bool,
    pub(super) in_flight: Option<Write>,
    /// The instance that the write in flight registers, as it was planned. Unset if that write is
    /// there only to change tags.
    pub(super) registering: Option<Arc<Instance>>,
    /// The last write was a result, so a write to the service now goes first.
    pub(super) wrote_result: bool,
    /// The last read that began before the service was last written, and so cannot be trusted.
    pub(super) overtaken_read: u64,
    /// The latest read that has vouched for what this entry shows.
    pub(super) last_read: u64,
    /// What it shows may differ from what the registry last listed, as after a write. So a poll must
    /// list it, even if the registry has seen no change in it.
    pub(super) is_unconfirmed: bool,
    /// From this time on, each poll reviews it, even one that leaves it out.
    pub(super) review_at: Option<Timestamp>,
    /// The last time that the agent's checks may have been reset, leaving old failures on show.
    pub(super) disturbed: Option<Timestamp>,
    /// The connection to the agent has been replaced since this entry last took in a read.
    pub(super) reconnected: bool,
    /// Kept apart, so that a refused edit does not let the TTLs of a healthy pod run out.
    pub(super) service_retry: Option<Box<Retry>>,
    pub(super) result_retry: Option<Box<Retry>>,
    pub(super) tag_retry: Option<Box<Retry>>,
    /// See [`Self::has_changed`].
    digest: u64,
}

#[derive(Debug)]
pub(super) enum Desired {
    Registered(Arc<Instance>, Fingerprint),
    /// No instance can be built, so whatever is there stays.
    Kept(Arc<Salvage>),
    Gone {
        since: Timestamp,
    },
    /// It bears our mark, and nobody has spoken for it.
    Unclaimed,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Actual {
    Nothing,
    /// A list that lacks a service proves little, since Consul hides what a token may not read.
    Unknown,
    Service(Fingerprint),
    Foreign {
        owner: String,
    },
}

/// It leaves out the tags, which checks may change, and which are compared by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

impl From<&Service> for Fingerprint {
    fn from(service: &Service) -> Self {
        let service = Service { tags: Vec::new(), ..service.comparable() };
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(service))
    }
}

#[derive(Debug)]
pub(super) struct Seen {
    pub reading: ObservedCheck,
    pub present: bool,
    /// Whether a poll has shown it, as opposed to our having just registered it.
    pub polled: bool,
    /// As [`Entry::overtaken_read`], for this check's status alone.
    pub overtaken_read: u64,
    /// Its status in the catalog, at the last read of the catalog.
    pub published: Option<Status>,
    /// When we last wrote its status, or else first saw it.
    pub since: Timestamp,
}

impl Seen {
    /// A check that the registry was found to have.
    pub fn found(reading: ObservedCheck, now: Timestamp) -> Self {
        Self {
            reading,
            present: true,
            polled: true,
            overtaken_read: 0,
            published: None,
            since: now,
        }
    }
}

#[derive(Debug)]
pub(super) struct OwnResult {
    pub result: CheckResult,
    pub expires: Option<Timestamp>,
    pub unsent: bool,
}

impl OwnResult {
    pub fn stands(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|end| now < end)
    }
}

impl Entry {
    /// Boxed, since a `BTreeMap` leaves about half of its slots empty.
    pub(super) fn new(origin: Arc<Origin>, kind: RegistryKind, actual: Actual) -> Box<Self> {
        Box::new(Self {
            origin,
            kind,
            desired: Desired::Unclaimed,
            is_unconfirmed: actual != Actual::Nothing,
            review_at: Some(Timestamp::default()),
            actual,
            applied: None,
            is_salvaged: false,
            publication: Publication::default(),
            checks: LiteMap::new(),
            foreign_checks: Vec::new(),
            // Most have just `pod-ready`, and a first push would make room for four.
            results: LiteMap::with_capacity(1),
            tags: Tags::default(),
            in_maintenance: false,
            presumed: false,
            in_flight: None,
            registering: None,
            wrote_result: false,
            overtaken_read: 0,
            last_read: 0,
            disturbed: None,
            reconnected: false,
            service_retry: None,
            result_retry: None,
            tag_retry: None,
            digest: 0,
        })
    }

    /// Allocates for the checks that are about to come, and no more.
    pub(super) fn expect_checks(&mut self, count: usize) {
        if self.checks.is_empty() {
            self.checks = LiteMap::with_capacity(count);
        }
    }

    pub fn applied(&self) -> Option<&Arc<Instance>> {
        self.applied.as_ref()
    }

    /// Works out which instance's checks are to be run, and answers whether that has changed.
    ///
    /// If a new leader cannot build or cannot register the instance that it finds, it runs those of
    /// the spec's checks that the registry has.
    pub(super) fn settle_applied(&mut self) -> bool {
        let fallback = match &self.desired {
            Desired::Registered(instance, _) if self.is_in_sync() => {
                let is_new = self.applied.as_ref() != Some(instance);
                (self.applied, self.is_salvaged) = (Some(instance.clone()), false);
                return is_new;
            }
            Desired::Registered(instance, _) if self.service_retry.is_some() => Some(instance),
            Desired::Kept(salvage) => salvage.instance.as_ref(),
            _ => None,
        };
        let may_salvage = self.is_salvaged || self.applied.is_none();
        let Some(Instance { service, checks, .. }) =
            fallback.map(|it| &**it).filter(|_| may_salvage && self.is_listed())
        else {
            return false;
        };
        let listed =
            || checks.iter().filter(|c| self.reading(&c.name).is_some() && !self.changed_kind(c));
        if self.applied.as_ref().is_some_and(|applied| applied.checks.iter().eq(listed())) {
            return false;
        }
        let salvaged = Instance::unbuilt(&service.id, listed().cloned().collect());
        (self.applied, self.is_salvaged) = (Some(salvaged.into()), true);
        true
    }

    /// Whether anything that a status, a gate or a restart depends on has changed since the last
    /// call. Most polls change nothing, and then no other component has to run.
    pub(super) fn has_changed(&mut self, now: Timestamp) -> bool {
        self.publication.note_time(now);
        let mut hasher = DefaultHasher::new();
        let listing = [self.is_listed(), self.may_exist(), self.is_in_sync(), self.presumed];
        let catalog = [self.is_in_catalog(), self.is_published(), self.publication.is_overdue];
        (discriminant(&self.desired), listing, catalog).hash(&mut hasher);
        (self.in_maintenance, self.problem()).hash(&mut hasher);
        for (name, seen) in self.checks.iter().filter(|(_, seen)| seen.present) {
            let ObservedCheck { source, result, .. } = &seen.reading;
            let shown_output = (result.status != Status::Passing).then_some(&result.output);
            (name, seen.polled, source, result.status, shown_output).hash(&mut hasher);
        }
        std::mem::replace(&mut self.digest, hasher.finish()) != self.digest
    }

    /// Whether time alone can do no more to it than let a result lapse.
    pub(super) fn is_at_rest(&self) -> bool {
        self.is_wanted()
            && self.is_published()
            && self.publication.differs_since.is_none()
            && self.applied.as_ref().is_none_or(|applied| applied.tag_checks.is_empty())
    }

    /// Whether it was found in the registry, and not written by this leader.
    pub fn is_adopted(&self) -> bool {
        self.overtaken_read == 0
    }

    pub fn is_presumed(&self) -> bool {
        self.presumed && matches!(self.desired, Desired::Registered(..))
    }

    pub fn is_wanted(&self) -> bool {
        matches!(self.desired, Desired::Registered(..) | Desired::Kept(_))
    }

    pub fn is_unclaimed(&self) -> bool {
        matches!(self.desired, Desired::Unclaimed)
    }

    /// Whether it is to go, and may still be there.
    pub fn is_leaving(&self) -> bool {
        matches!(self.desired, Desired::Gone { .. }) && self.may_exist()
    }

    /// Whether it has gone, from the catalog too.
    pub fn has_left(&self) -> bool {
        self.is_unwanted() && !self.may_exist() && self.is_published()
    }

    pub fn is_unwanted(&self) -> bool {
        matches!(self.desired, Desired::Gone { .. })
    }

    /// The status that we ourselves last gave a check that we run.
    pub fn own_status(&self, check: &Check) -> Option<Status> {
        self.results
            .get(&check.name)
            .filter(|_| check.kind() == Kind::Ttl)
            .map(|result| result.result.status)
    }

    /// A status that came with a registration has no output, and is a result all the same if it is ours.
    pub fn vouched(&self, check: &Check, reading: &ObservedCheck) -> ObservedCheck {
        let is_ours = reading.source == StatusSource::Initial
            && self.own_status(check) == Some(reading.result.status);
        ObservedCheck {
            source: if is_ours { StatusSource::Result } else { reading.source },
            ..reading.clone()
        }
    }

    /// The service's tags, when the registry last had it.
    pub fn listed_tags(&self) -> &[String] {
        self.tags.listed()
    }

    pub fn in_maintenance(&self) -> bool {
        self.in_maintenance
    }

    pub fn is_listed(&self) -> bool {
        matches!(self.actual, Actual::Service(_)) || self.readings().next().is_some()
    }

    /// Whether the registry may hold something of ours here.
    pub fn may_exist(&self) -> bool {
        self.in_flight.is_some() || matches!(self.actual, Actual::Unknown | Actual::Service(_))
    }

    /// Whether the catalog is known to agree with the registry about the service and its statuses.
    pub fn is_published(&self) -> bool {
        let agrees = || {
            let mut present = self.checks.values().filter(|seen| seen.present);
            present.all(|seen| seen.published == Some(seen.reading.result.status))
        };
        match self.publication.listing {
            _ if !self.kind.syncs_to_catalog() || matches!(self.actual, Actual::Foreign { .. }) => {
                true
            }
            Listing::Hidden => true,
            Listing::Absent => !self.is_listed(),
            _ if self.publication.is_listed() && !self.is_listed() => !self.is_unwanted(),
            Listing::Unknown | Listing::Outdated | Listing::OtherTags => false,
            Listing::Current => agrees(),
        }
    }

    /// Whether the catalog has the service as the registry has it, whatever its checks' statuses and
    /// the tags that they set.
    pub fn is_in_catalog(&self) -> bool {
        !self.kind.syncs_to_catalog()
            || matches!(
                self.publication.listing,
                Listing::Current | Listing::OtherTags | Listing::Hidden
            )
    }

    pub(super) fn is_writing_service(&self) -> bool {
        !matches!(self.in_flight, None | Some(Write::UpdateCheck { .. }))
    }

    /// Whether the registry has the wanted service and every one of its checks. The tags that checks
    /// set do not count, so that a change in them holds up no gate and no restart.
    pub fn is_in_sync(&self) -> bool {
        let Desired::Registered(instance, fingerprint) = &self.desired else { return false };
        self.holds(instance, *fingerprint)
    }

    pub(super) fn holds(&self, instance: &Instance, fingerprint: Fingerprint) -> bool {
        let Instance { service, tag_checks, .. } = instance;
        self.actual == Actual::Service(fingerprint)
            && (service.tag_override
                || !tag_checks.is_empty()
                || self.tags.listed() == service.tags)
            && instance
                .checks
                .iter()
                .all(|c| self.reading(&c.name).is_some() && !self.changed_kind(c))
    }

    /// Whether a copy elsewhere can go without a gap: this one passes, or has results of its own.
    pub fn can_take_over(&self) -> bool {
        let mut checks = self.applied.iter().flat_map(|instance| &instance.checks);
        self.is_in_sync()
            && self.is_published()
            && checks.all(|check| {
                self.reading(&check.name).is_some_and(|reading| {
                    reading.result.status == Status::Passing
                        || self.vouched(check, reading).source != StatusSource::Initial
                })
            })
    }

    pub fn reading(&self, name: &str) -> Option<&ObservedCheck> {
        self.checks.get(name).filter(|seen| seen.present).map(|seen| &seen.reading)
    }

    pub fn polled_reading(&self, name: &str) -> Option<&ObservedCheck> {
        self.checks.get(name).filter(|seen| seen.present && seen.polled).map(|seen| &seen.reading)
    }

    pub fn readings(&self) -> impl Iterator<Item = (&str, &ObservedCheck)> {
        let present = self.checks.iter().filter(|(_, seen)| seen.present);
        present.map(|(name, seen)| (name.as_str(), &seen.reading))
    }

    /// The worst of its checks, if it is registered.
    pub fn status(&self) -> Option<Status> {
        let worst = self.readings().map(|(_, reading)| reading.result.status).max();
        self.is_listed().then_some(worst.unwrap_or(Status::Passing))
    }

    /// Why the last write failed, if it is still wanted.
    pub fn problem(&self) -> Option<Problem> {
        if let Actual::Foreign { owner } = &self.actual {
            let own = match self.origin.source {
                Source::Service(_) => "syncCatalog.consulNodeName",
                Source::Registration(_) | Source::Balancer(_) => "namespaces",
            };
            return Some(Reason::OwnedByAnother.because(format!(
                "its ID is taken by the owner {owner}; give each installation its own {own}"
            )));
        }
        let retry =
            self.service_retry.as_ref().or(self.result_retry.as_ref()).or(self.tag_retry.as_ref());
        retry.map(|retry| retry.problem.clone())
    }

    pub(super) fn changed_kind(&self, check: &Check) -> bool {
        self.reading(&check.name)
            .and_then(|reading| reading.kind)
            .is_some_and(|k| k != check.kind())
    }
}
