//! Reads the Leases in the Kubernetes cluster to learn which installations exist.
//!
//! A purge must hold its own installation's Leases, so that no leader runs meanwhile. It must also
//! keep the finalizers in any namespace that another owner's installation may serve.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    kubernetes::{Installed, KubeClient, LEASE_SECONDS},
    model::{key::Key, registry_key::RegistryTemplate, settings::Settings},
};

pub struct Leases {
    /// Those that must be held, so that no leader puts back what is removed. The first has the tokens.
    pub to_hold: Vec<Key>,
    own: Vec<Installed>,
    others: Vec<Installed>,
}

impl Leases {
    /// `named` is where the flags say that the Lease is. From a workstation, that is seldom right.
    pub async fn find(
        cluster: &KubeClient,
        named: Key,
        settings: &Settings,
    ) -> Result<Self, String> {
        let all = match cluster.installations(None).await {
            Ok(all) => without_dead_holders(cluster, all, &named, settings).await?,
            Err(why) => match cluster.installation(&named).await {
                Ok(Some(found)) if found.is_of(&settings.owner) && serves_all(&found, settings) => {
                    vec![found]
                }
                _ => {
                    return Err(format!(
                        "cannot list Leases to see whether a leader runs, and {named} is not this \
                         owner's Lease for these namespaces: {why}; give the controller's \
                         --lease-namespace, --lease-name and --namespaces"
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
        // One that an earlier installation left needs no holding, and we may lack the right to.
        let matters = own.iter().enumerate().filter(|(index, it)| *index == 0 || it.is_held);
        let mut to_hold: Vec<_> = matters.map(|(_, it)| it.lease.clone()).collect();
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

    /// The registries that the installation has used, and that the purge does not visit. A cluster
    /// with one record is taken to be the one that was given, which from outside has another address.
    pub fn unvisited(&self, settings: &Settings) -> Vec<&RegistryTemplate> {
        let Some(own) = self.own.first().filter(|_| !settings.clusters.is_empty()) else {
            return Vec::new();
        };
        let is_visited = |used: &RegistryTemplate| {
            // A synthetic node with a name of its own is found by any way into its cluster.
            let is_elsewhere = |it: &RegistryTemplate| match (&it.node, &used.node) {
                (None, None) => !it.leads_as(used),
                _ => it.url != used.url,
            };
            let is_alone =
                !own.registries.iter().any(|it| it.cluster == used.cluster && is_elsewhere(it));
            settings.clusters.values().any(|cluster| !is_elsewhere(&cluster.address))
                || (is_alone && settings.clusters.contains_key(&*used.cluster))
        };
        own.registries.iter().filter(|used| !is_visited(used)).collect()
    }

    /// Where the installation had each cluster that the purge reaches by another address.
    pub fn other_addresses(&self, settings: &Settings) -> Vec<RegistryTemplate> {
        let used = self.own.first().into_iter().flat_map(|own| &own.registries);
        let is_given = |used: &&RegistryTemplate| {
            settings.clusters.values().any(|it| it.address.leads_as(used))
        };
        used.filter(|used| used.node.is_none() && !is_given(used)).cloned().collect()
    }

    /// The nodes of the catalog sync and of the load balancers that hold instances.
    pub fn named_nodes(&self) -> impl Iterator<Item = RegistryTemplate> {
        let used = self.own.first().into_iter().flat_map(|own| &own.registries);
        used.filter(|used| used.node.is_some()).cloned()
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

/// Whether no other installation can have a part in the namespaces of the purge.
fn serves_all(installed: &Installed, settings: &Settings) -> bool {
    let scope = &settings.namespaces;
    installed.namespaces.as_ref().is_some_and(Vec::is_empty)
        || (!scope.is_empty() && scope.iter().all(|name| installed.watches(name) != Some(false)))
}

/// A leader that was killed, or lost its rights, still shows as the holder. Only a renewal proves one.
async fn without_dead_holders(
    cluster: &KubeClient,
    mut all: Vec<Installed>,
    named: &Key,
    settings: &Settings,
) -> Result<Vec<Installed>, String> {
    let scope = &settings.namespaces;
    let matters = |it: &&mut Installed| {
        let may_overlap =
            scope.is_empty() || scope.iter().any(|name| it.watches(name) != Some(false));
        it.is_held && it.lease != *named && may_overlap
    };
    let mut unproven: Vec<_> = all.iter_mut().filter(matters).collect();
    for _ in 0..LEASE_SECONDS {
        if unproven.is_empty() {
            break;
        }
        sleep(Duration::from_secs(1)).await;
        let now = cluster
            .installations(None)
            .await
            .map_err(|why| format!("cannot list Leases: {why}"))?;
        let is_renewed = |old: &Installed| {
            now.iter().any(|it| it.lease == old.lease && it.is_held && it.version != old.version)
        };
        unproven.retain(|old| !is_renewed(old));
    }
    for dead in unproven {
        dead.is_held = false;
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::instance::short_digest, testing::fixtures::settings};

    /// Each installation is its Lease's name, its owner, and its namespaces with `?` for unrecorded.
    fn among(all: &[(&str, &str, &str)], scope: &str) -> (Leases, Settings) {
        let split = |names: &str| names.split_terminator(',').map(String::from).collect();
        let installed = |&(name, owner, namespaces): &(&str, &str, &str)| Installed {
            lease: Key::new("system", name),
            is_held: name != "left",
            owner_digest: Some(short_digest(owner.as_bytes())),
            namespaces: (namespaces != "?").then(|| split(namespaces)),
            ..Installed::default()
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
            (&[("left", "us", ""), ("named", "us", "")], "", "named"),
            (&[("a", "us", "ops,shop"), ("named", "us", "?")], "shop", "named a"),
        ] {
            let names: Vec<_> =
                among(all, scope).0.to_hold.into_iter().map(|key| key.name).collect();
            assert_eq!(names.join(" "), held, "{all:?}");
        }
    }

    #[test]
    fn one_lease_is_enough_only_if_it_covers_the_namespaces() {
        for (recorded, scope, is_enough) in [
            ("", "", true),
            ("shop", "", false),
            ("?", "", false),
            ("?", "shop", true),
            ("shop", "shop,ops", false),
        ] {
            let (leases, settings) = among(&[("named", "us", recorded)], scope);
            assert_eq!(serves_all(&leases.own[0], &settings), is_enough, "{recorded} {scope}");
        }
    }

    #[test]
    fn a_second_address_or_a_cluster_that_is_not_given_is_unvisited() {
        for (recorded, unvisited) in [
            (&[("default", "inside")][..], &[][..]),
            (&[("default", "x"), ("default", "old")], &["http://old"]),
            (&[("default", "x"), ("east", "far")], &["http://far"]),
        ] {
            let (mut leases, settings) = among(&[("named", "us", "")], "");
            let template = |&(name, url)| RegistryTemplate::new(name, url, false).unwrap();
            leases.own[0].registries = recorded.iter().map(template).collect();
            let found: Vec<_> =
                leases.unvisited(&settings).iter().map(ToString::to_string).collect();
            assert_eq!(found, unvisited);
        }
    }

    #[test]
    fn a_namespace_that_another_owner_may_serve_keeps_its_finalizers() {
        for (all, scope, is_spared) in [
            (&[("named", "us", "?")][..], "", false),
            (&[("b", "them", "ops")], "", false),
            (&[("named", "us", ""), ("left", "them", "")], "", false),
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
