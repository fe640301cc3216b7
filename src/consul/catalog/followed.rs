//! What the polls of one catalog follow: the service of each instance, and how recent our knowledge of
//! each service is. It also weighs reading some services against reading every check.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use arcstr::ArcStr;

use crate::model::instance::ServiceId;

/// What Consul spends on a request, counted in the instances that it could list for as much.
const REQUEST_COST: usize = 20;
/// This many requests are always thought cheaper than reading every check, since the checks of
/// others may be many, and we cannot count them.
const FREE_REQUESTS: usize = 64;

/// In lower case, since Consul ignores the case of a service's name.
pub type Name = ArcStr;

#[derive(Default)]
pub struct Followed {
    services: BTreeMap<Name, Service>,
    instances: HashMap<ServiceId, Member>,
    /// An instance may have moved to one of these, or from one. Only reading them tells.
    disputed: BTreeSet<Name>,
    resyncs: u64,
}

#[derive(Default)]
struct Service {
    version: Version,
    /// Those that have gone stay for a while, because the engine may still ask about them.
    members: HashSet<ServiceId>,
}

/// What a service's own index can be, if nothing has happened that has not been passed on. It rises with a
/// change, and falls when the servers are restored from a snapshot.
#[derive(Clone, Copy, Default)]
pub struct Version {
    /// When the latest of its checks that have been listed was written.
    least: u64,
    most: u64,
}

impl Version {
    pub fn admits(self, index: u64) -> bool {
        (self.least.min(self.most)..=self.most).contains(&index)
    }
}

struct Member {
    service: Name,
    /// How many resyncs there had been when it was last listed or written.
    noted: u64,
}

impl Followed {
    /// Follows an instance that is said to have this name. If it was known under another, both are read.
    pub fn expect(&mut self, id: &ServiceId, name: &str) {
        let name = self.name(name);
        match self.instances.get_mut(id) {
            Some(member) => {
                member.noted = self.resyncs;
                if member.service != name {
                    self.disputed.extend([member.service.clone(), name]);
                }
            }
            None => self.place(id, &name),
        }
    }

    /// Notes that a read of this service has listed the instance.
    pub fn place(&mut self, id: &ServiceId, name: &Name) {
        let member = Member { service: name.clone(), noted: self.resyncs };
        if let Some(old) = self.instances.insert(id.clone(), member) {
            if old.service == *name {
                return;
            }
            self.services.entry(old.service).or_default().members.remove(id);
        }
        self.services.entry(name.clone()).or_default().members.insert(id.clone());
    }

    /// Forgets the instances that two resyncs in a row have not listed, and the services left empty.
    pub fn end_resync(&mut self) {
        self.instances.retain(|id, member| {
            let stays = member.noted + 1 >= self.resyncs;
            if !stays && let Some(service) = self.services.get_mut(&member.service) {
                service.members.remove(id);
            }
            stays
        });
        self.services.retain(|name, it| !it.members.is_empty() || self.disputed.contains(name));
        self.resyncs += 1;
    }

    /// The copy of an ID that is kept here, if there is one, so that a long list need not have its own.
    pub fn known_id<'a>(&'a self, id: &'a ServiceId) -> &'a ServiceId {
        self.instances.get_key_value(id).map_or(id, |(known, _)| known)
    }

    /// Gives nothing if any of them is unknown.
    pub fn services_of(&self, ids: &[ServiceId]) -> Option<BTreeSet<Name>> {
        ids.iter().map(|id| Some(self.instances.get(id)?.service.clone())).collect()
    }

    pub fn take_disputed(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.disputed)
    }

    /// Each service, as it is known.
    pub fn versions(&self) -> impl Iterator<Item = (Name, Version)> {
        self.services.iter().map(|(name, service)| (name.clone(), service.version))
    }

    pub fn members(&self, name: &Name) -> impl Iterator<Item = &ServiceId> {
        self.services.get(name).into_iter().flat_map(|service| &service.members)
    }

    /// Notes the index that Consul has given for this very service.
    pub fn note_read(&mut self, name: &Name, index: u64) {
        self.services.entry(name.clone()).or_default().version =
            Version { least: index, most: index };
    }

    /// A read of every check gives no index for each service, so its checks and the whole set bounds to it.
    pub fn begin_scan(&mut self) {
        self.services.values_mut().for_each(|service| service.version = Version::default());
    }

    pub fn note_scanned(&mut self, id: &ServiceId, written_at: u64) {
        if let Some(service) =
            self.instances.get(id).and_then(|it| self.services.get_mut(&it.service))
        {
            service.version.least = service.version.least.max(written_at);
        }
    }

    pub fn end_scan(&mut self, index: u64) {
        self.services.values_mut().for_each(|service| service.version.most = index);
    }

    /// Whether to ask for `indexes` indexes and to read these services is less work than to read every
    /// check. A service's list has each instance's definition too, and so is twice as long.
    pub fn is_cheaper(&self, indexes: usize, to_read: &BTreeSet<Name>) -> bool {
        let sizes = to_read.iter().filter_map(|name| Some(self.services.get(name)?.members.len()));
        (indexes + to_read.len()) * REQUEST_COST + 2 * sizes.sum::<usize>()
            <= FREE_REQUESTS * REQUEST_COST + self.instances.len()
    }

    /// The one copy of a name, which is followed from now on.
    fn name(&mut self, name: &str) -> Name {
        let name = name.to_lowercase();
        if let Some((known, _)) = self.services.get_key_value(&*name) {
            return known.clone();
        }
        let name = Name::from(name);
        self.services.insert(name.clone(), Service::default());
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(services: usize, each: usize) -> Followed {
        let mut followed = Followed::default();
        for n in 0..services * each {
            followed.expect(&n.to_string().as_str().into(), &(n % services).to_string());
        }
        followed
    }

    #[test]
    fn every_check_is_read_only_where_that_takes_less_than_asking_each_service() {
        for (services, each, changed, is_cheaper) in [
            (60, 50, 1, true),
            (60, 50, 60, false),
            (60, 1, 1, true),
            (3000, 1, 1, false),
            (3000, 50, 10, true),
            (1, 5000, 1, false),
        ] {
            let to_read = (0..changed).map(|n| n.to_string().into()).collect();
            let found = fleet(services, each).is_cheaper(services - changed, &to_read);
            assert_eq!(found, is_cheaper, "{services} of {each}, {changed} changed");
        }
    }

    #[test]
    fn what_has_gone_is_forgotten_after_a_while_and_what_is_listed_is_not() {
        let (mut followed, mut known) = (fleet(2, 1), Vec::new());
        for _ in 0..3 {
            followed.expect(&"0".into(), "0");
            followed.end_resync();
            known
                .push((followed.services_of(&["1".into()]).is_some(), followed.versions().count()));
        }
        assert_eq!(known, [(true, 2), (true, 2), (false, 1)]);
    }
}
