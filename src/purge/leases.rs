//! Finds, by their Leases, the installations that a purge concerns, and those that it must spare.

use crate::{
    cluster::{Cluster, Installed},
    model::{resource::Key, settings::Settings},
};

pub struct Leases {
    /// Those that must be held, so that no leader puts back what is removed. The first has the tokens.
    pub to_hold: Vec<Key>,
    own: Vec<Installed>,
    others: Vec<Installed>,
}

impl Leases {
    /// `named` is where the flags say that the Lease is. From a workstation, that is seldom right.
    pub async fn find(cluster: &Cluster, named: Key, settings: &Settings) -> Result<Self, String> {
        let all = match cluster.installations(None).await {
            Ok(all) => all,
            Err(why) => match cluster.installation(&named).await {
                Ok(Some(found)) if found.is_of(&settings.owner) => vec![found],
                _ => {
                    return Err(format!(
                        "cannot list Leases to see whether a leader runs, and {named} is not this \
                         owner's: {why}; give its --lease-namespace and --lease-name"
                    ));
                }
            },
        };
        Ok(Self::among(all, named, settings))
    }

    fn among(all: Vec<Installed>, named: Key, settings: &Settings) -> Self {
        let (mut own, others): (Vec<_>, _) =
            all.into_iter().partition(|it| it.is_of(&settings.owner));
        let (scope, is_named) = (&settings.namespaces, own.iter().any(|it| it.lease == named));
        // Installations watch different namespaces, so one that is named rules out those that do not say.
        let overlaps = |it: &Installed| {
            scope.is_empty()
                || scope.iter().any(|namespace| it.watches(namespace).unwrap_or(!is_named))
        };
        own.retain(|it| it.lease == named || overlaps(it));
        own.sort_by_key(|it| it.lease != named);
        let mut to_hold: Vec<_> = own.iter().map(|it| it.lease.clone()).collect();
        if to_hold.is_empty() {
            to_hold.push(named);
        }
        Self { to_hold, own, others }
    }

    /// Another owner's installation that may serve this namespace, whose finalizers are then its own.
    pub fn other_serving(&self, namespace: &str, settings: &Settings) -> Option<&Key> {
        let is_given = !settings.namespaces.is_empty();
        let is_ours = self.own.iter().any(|own| own.watches(namespace).unwrap_or(is_given));
        let serves = |other: &&Installed| match other.watches(namespace) {
            Some(watches) => watches && (other.is_held || !is_ours),
            None => !is_ours,
        };
        self.others.iter().find(serves).map(|other| &other.lease)
    }

    /// Whether the purge covers every namespace of the installation that has this Lease.
    pub fn covers(&self, lease: &Key, settings: &Settings) -> bool {
        self.own.iter().any(|own| {
            let is_all = settings.namespaces.is_empty()
                || own.namespaces.as_ref() == Some(&settings.namespaces);
            own.lease == *lease && is_all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{fixtures::settings, instance::short_digest};

    /// Each installation is its Lease's name, its owner, and its namespaces with `?` for unrecorded.
    fn among(all: &[(&str, &str, &str)], scope: &str) -> (Leases, Settings) {
        let split = |names: &str| names.split_terminator(',').map(String::from).collect();
        let installed = |&(name, owner, namespaces): &(&str, &str, &str)| Installed {
            lease: Key::new("system", name),
            is_held: true,
            owner_digest: Some(short_digest(owner.as_bytes())),
            namespaces: (namespaces != "?").then(|| split(namespaces)),
        };
        let settings =
            Settings { namespaces: split(scope), ..(*settings(&[("default", "x")]).0).clone() };
        (
            Leases::among(
                all.iter().map(installed).collect(),
                Key::new("system", "named"),
                &settings,
            ),
            settings,
        )
    }

    #[test]
    fn every_leader_that_may_serve_the_namespaces_is_held_off() {
        for (all, scope, held) in [
            (&[][..], "", "named"),
            (&[("a", "us", "?"), ("b", "them", "")], "shop", "a"),
            (&[("a", "us", "ops"), ("named", "us", "shop")], "", "named a"),
            (&[("a", "us", "ops"), ("b", "us", "?"), ("named", "us", "shop")], "shop", "named"),
            (&[("a", "us", "ops,shop"), ("named", "us", "?")], "shop", "named a"),
        ] {
            let names: Vec<_> =
                among(all, scope).0.to_hold.into_iter().map(|key| key.name).collect();
            assert_eq!(names.join(" "), held, "{all:?}");
        }
    }

    #[test]
    fn a_namespace_that_another_owner_may_serve_keeps_its_finalizers() {
        for (all, scope, is_spared) in [
            (&[("named", "us", "?")][..], "", false),
            (&[("b", "them", "ops")], "", false),
            (&[("b", "them", "")], "shop", true),
            (&[("named", "us", "ops"), ("b", "them", "shop")], "", true),
            (&[("named", "us", "?"), ("b", "them", "?")], "", true),
            (&[("named", "us", "?"), ("b", "them", "?")], "shop", false),
        ] {
            let (leases, settings) = among(all, scope);
            assert_eq!(leases.other_serving("shop", &settings).is_some(), is_spared, "{all:?}");
        }
    }
}
