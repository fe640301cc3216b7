//! Works out which policy watches each check of a registration.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use crate::{
    api::{CheckRestartSpec, POD_READY, SIDECAR_LISTENING, ServiceRegistrationSpec},
    model::{
        key::Key,
        problem::{Problem, Reason},
        resource::Policy,
    },
};

#[derive(Debug, Default)]
pub struct Coverage {
    /// The policy that watches each check.
    pub policies: BTreeMap<ArcStr, Key>,
    /// Policies that do not get all that they ask for.
    pub problems: BTreeMap<Key, Problem>,
}

impl Coverage {
    /// A policy that names a check outranks one that covers all. Between equals, the older wins.
    pub fn of<'a>(
        registration: &ServiceRegistrationSpec,
        policies: impl Iterator<Item = (&'a Policy, &'a CheckRestartSpec)>,
    ) -> Self {
        let mut ranked: Vec<_> = policies.collect();
        ranked.sort_by_key(|(policy, spec)| {
            (spec.checks.is_empty(), policy.meta.created, &policy.meta.key)
        });
        let (sets_tags, sets_health): (Vec<_>, Vec<_>) =
            registration.checks.iter().partition(|check| check.tags.is_some());
        let own: Vec<_> = sets_health.iter().map(|check| check.name.clone()).collect();
        let exists = |name: &String| {
            own.contains(name)
                || (name == POD_READY && registration.mirror_readiness)
                || registration.sidecar().is_some_and(|sidecar| {
                    sidecar.checks.iter().any(|check| check.name == *name)
                        || (name == SIDECAR_LISTENING && sidecar.has_default_check())
                })
        };

        let mut coverage = Self::default();
        let mut claims = BTreeMap::<&String, (&Key, bool)>::new();
        for (policy, spec) in ranked {
            let (key, by_name) = (&policy.meta.key, !spec.checks.is_empty());
            let wanted = if by_name { &spec.checks } else { &own };
            let mut complain = |problem| {
                coverage.problems.entry(key.clone()).or_insert(problem);
            };
            if wanted.is_empty() {
                complain(Reason::CheckNotFound.because(format!(
                    "ServiceRegistration {} has no checks{}; add one, or name {POD_READY} in spec.checks",
                    spec.service_registration,
                    if sets_tags.is_empty() { "" } else { " without tags" },
                )));
            }
            for name in wanted {
                if sets_tags.iter().any(|check| check.name == *name) {
                    complain(Reason::CheckNotFound.because(format!(
                        "spec.checks: check {name} of ServiceRegistration {} sets tags and not \
                         health, so it restarts nothing; name a check without tags",
                        spec.service_registration
                    )));
                    continue;
                }
                if !exists(name) {
                    complain(Reason::CheckNotFound.because(format!(
                            "spec.checks: ServiceRegistration {} has no check {name}, only {}",
                            spec.service_registration,
                            own.iter()
                                .map(|name| &**name)
                                .chain([POD_READY])
                                .collect::<Vec<_>>()
                                .join(", "),
                        )));
                    continue;
                }
                let (winner, won_by_name) = *claims.entry(name).or_insert((key, by_name));
                if winner != key && won_by_name == by_name {
                    complain(Reason::Conflict.because(format!(
                        "check {name} is watched by the older CheckRestart {}; leave it to one",
                        winner.name
                    )));
                }
            }
        }
        coverage.policies =
            claims.into_iter().map(|(name, (key, _))| (name.into(), key.clone())).collect();
        coverage
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{at, policy, registration};

    /// Policies are given oldest first. Answers with each check's watcher, and each complaint.
    fn cover(policies: &[(&str, &[&str])]) -> (Vec<String>, Vec<String>) {
        let checks = json!([{"name": "a", "tcp": {}}, {"name": "b", "tcp": {}}]);
        let spec = registration(json!({"checks": checks})).spec.unwrap();
        let policies: Vec<_> = (policies.iter().zip(0..))
            .map(|((name, checks), age)| {
                let mut policy = policy(name, json!({"checks": checks}));
                policy.meta.created = at(age.into());
                policy
            })
            .collect();
        let coverage = Coverage::of(&spec, policies.iter().map(|p| (p, p.spec.as_ref().unwrap())));
        (
            coverage.policies.iter().map(|(check, key)| format!("{check}={}", key.name)).collect(),
            coverage.problems.iter().map(|(key, p)| format!("{}:{}", key.name, p.reason)).collect(),
        )
    }

    #[test]
    fn naming_a_check_outranks_covering_all_and_is_no_conflict() {
        let (watchers, problems) = cover(&[("all", &[]), ("one", &["b"])]);
        assert_eq!((watchers.join(" "), problems), ("a=all b=one".into(), vec![]));
    }

    #[test]
    fn the_younger_of_two_equals_reports_a_conflict_and_keeps_its_other_checks() {
        let (watchers, problems) = cover(&[("z-old", &["a"]), ("young", &["a", "b", "pod-ready"])]);
        assert_eq!(watchers, ["a=z-old", "b=young", "pod-ready=young"]);
        assert_eq!(problems, ["young:Conflict"]);
    }

    #[test]
    fn an_unknown_check_is_reported_and_the_rest_are_watched() {
        let (watchers, problems) = cover(&[("p", &["typo", "a"])]);
        assert_eq!(
            (watchers.join(" "), problems.join(" ")),
            ("a=p".into(), "p:CheckNotFound".into())
        );
    }
}
