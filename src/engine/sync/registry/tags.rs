//! The tags that a registry lists for one instance, and those that the instance's checks ask for.

use std::sync::Arc;

use arcstr::ArcStr;
use litemap::LiteMap;

use crate::model::{
    instance::{Instance, TagCheck},
    time::Timestamp,
};

/// Which of one check's tags apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Passing,
    Failing,
    /// The check has no result yet, so those of its tags that the registry has stay there.
    AsListed,
}

/// A check's choice, and the time from which neither of its lists applies.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub choice: Choice,
    pub until: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Tags {
    /// They stay here if the service vanishes, so that its repair can carry them.
    listed: Vec<String>,
    /// By the check's name.
    standings: LiteMap<ArcStr, Standing>,
    /// A change of tags failed, and may have applied all the same.
    pub is_in_doubt: bool,
    /// When a write that changed only tags last ended.
    pub changed_at: Option<Timestamp>,
}

impl Tags {
    pub fn listed(&self) -> &[String] {
        &self.listed
    }

    pub fn set_listed(&mut self, tags: Vec<String>) {
        (self.listed, self.is_in_doubt) = (tags, false);
    }

    pub fn set_standing(&mut self, check: &str, standing: Option<Standing>) {
        match standing {
            Some(standing) => self.standings.insert(check.into(), standing),
            None => self.standings.remove(check),
        };
    }

    pub fn forget_standings(&mut self) {
        self.standings.clear();
    }

    /// Whether the registry has the tags that the instance should have now, in whatever order.
    pub fn are_current(&self, instance: &Instance, now: Timestamp) -> bool {
        let wanted = self.wanted(instance, now);
        !self.is_in_doubt
            && wanted.iter().all(|tag| self.listed.contains(tag))
            && self.listed.iter().all(|tag| wanted.contains(&tag))
    }

    /// The instance as it is to be registered now.
    pub fn put_on(&self, instance: &Arc<Instance>, now: Timestamp) -> Arc<Instance> {
        let mut tagged = instance.clone();
        if !instance.tag_checks.is_empty() {
            let tags = self.wanted(instance, now).into_iter().cloned().collect();
            Arc::make_mut(&mut tagged).service.tags = tags;
        }
        tagged
    }

    /// The service's own tags, and then those of each check that are not among them yet.
    fn wanted<'a>(&self, instance: &'a Instance, now: Timestamp) -> Vec<&'a String> {
        let mut wanted: Vec<_> = instance.service.tags.iter().collect();
        for tag in instance.tag_checks.iter().flat_map(|check| self.chosen(check, now)) {
            if !wanted.contains(&tag) {
                wanted.push(tag);
            }
        }
        wanted
    }

    fn chosen<'a>(&self, check: &'a TagCheck, now: Timestamp) -> Vec<&'a String> {
        let TagCheck { check, passing, failing, .. } = check;
        match self.standings.get(&check.name) {
            Some(standing) if now >= standing.until => Vec::new(),
            Some(Standing { choice: Choice::Passing, .. }) => passing.iter().collect(),
            Some(Standing { choice: Choice::Failing, .. }) => failing.iter().collect(),
            Some(Standing { choice: Choice::AsListed, .. }) | None => {
                passing.iter().chain(failing).filter(|tag| self.listed.contains(tag)).collect()
            }
        }
    }
}
