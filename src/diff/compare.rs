//! Compares what one registry holds with what it should hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
};

use super::report::{Difference, Kind, Report};
use crate::{
    api::POD_READY,
    engine::Expectation,
    model::{
        health::Status,
        instance::{HASH_META, Instance, OWN_META, OWNER_META, Service, ServiceId},
        origin::Source,
        registry::Snapshot,
        registry_key::RegistryKey,
        settings::Settings,
    },
};

/// An instance's checks, by their IDs.
type Checks<'a> = BTreeMap<&'a str, Status>;

pub fn registry(
    settings: &Settings,
    key: &RegistryKey,
    snapshot: &Snapshot,
    expectations: &[Expectation],
    report: &mut Report,
) {
    let services = snapshot.inventory.iter().flat_map(|it| &it.services);
    let mut listed: BTreeMap<_, _> = services.map(|it| (&it.id, it)).collect();
    let mut checks = BTreeMap::<&ServiceId, Checks<'_>>::new();
    for check in &snapshot.checks {
        checks.entry(&check.service).or_default().insert(&check.id, check.reading.result.status);
    }
    let difference = |kind, service: &Service, source, details| Difference {
        kind,
        service: service.name.clone(),
        id: service.id.to_string(),
        registry: key.url.to_string(),
        node: key.node.as_deref().map(String::from),
        source,
        details,
    };

    for expected in expectations {
        let Some(instance) = &expected.instance else {
            listed.remove(&expected.id);
            continue;
        };
        if expected.registry.as_ref() != Some(key) {
            continue;
        }
        let source = Some(expected.origin.describe());
        let Some(found) = listed.remove(&expected.id) else {
            let details = vec![format!("at {}", endpoint(&instance.service))];
            report.differences.push(difference(Kind::Add, &instance.service, source, details));
            continue;
        };
        if let Some(owner) = found.meta.get(OWNER_META).filter(|owner| *owner != settings.owner) {
            let details = vec![format!("its ID is taken by the owner {owner}")];
            report.left_alone.push(difference(Kind::Leave, found, source, details));
            continue;
        }
        let details =
            changes(expected, instance, found, &checks.remove(&found.id).unwrap_or_default());
        if details.is_empty() {
            report.unchanged += 1;
        } else {
            report.differences.push(difference(Kind::Change, found, source, details));
        }
    }

    let sync = &settings.sync_catalog;
    for found in listed.into_values() {
        let at = format!("at {}", endpoint(found));
        match settings.origin_if_ours(found) {
            Some(origin) if origin.source.registration().is_some() || !sync.leaves_instances() => {
                report.differences.push(difference(
                    Kind::Remove,
                    found,
                    Some(origin.describe()),
                    vec![at],
                ));
            }
            Some(origin) => {
                let details = vec![at, "the sync is off".into()];
                report.left_alone.push(difference(
                    Kind::Leave,
                    found,
                    Some(origin.describe()),
                    details,
                ));
            }
            None if key.node.is_some() && found.meta.get(OWNER_META).is_none() => {
                let details = vec![at, "not proconsul's".into()];
                report.left_alone.push(difference(Kind::Leave, found, None, details));
            }
            None => {}
        }
    }
}

fn endpoint(service: &Service) -> String {
    let port = service.port.or(service.ports.first().map(|it| it.port));
    format!("{}{}", service.address, port.map(|port| format!(" port {port}")).unwrap_or_default())
}

/// What a client could see change. Our own meta does not count.
fn changes(
    expected: &Expectation,
    instance: &Instance,
    found: &Service,
    checks: &Checks<'_>,
) -> Vec<String> {
    let (old, new) = (found.comparable(), instance.service.comparable());
    let mut details = Vec::new();
    let mut compare = |field: &str, old: &dyn Debug, new: &dyn Debug| {
        let (old, new) = (format!("{old:?}"), format!("{new:?}"));
        details.extend((old != new).then(|| format!("{field}: {old} -> {new}")));
    };
    compare("name", &old.name, &new.name);
    compare("address", &old.address, &new.address);
    compare("port", &old.port.unwrap_or(0), &new.port.unwrap_or(0));
    compare("ports", &old.ports, &new.ports);
    compare(
        "weights",
        &(old.weights.passing, old.weights.warning),
        &(new.weights.passing, new.weights.warning),
    );
    compare("taggedAddresses", &old.tagged_addresses, &new.tagged_addresses);
    compare("enableTagOverride", &old.tag_override, &new.tag_override);
    compare("connect", &old.mesh, &new.mesh);
    // Which of a check's tags apply is known only once it has run.
    let set_by_checks =
        instance.tag_checks.iter().flat_map(|it| it.passing.iter().chain(&it.failing));
    let set_by_checks: BTreeSet<_> = set_by_checks.collect();
    let fixed = |tags: &[String]| {
        tags.iter().filter(|it| !set_by_checks.contains(it)).cloned().collect::<Vec<_>>()
    };
    compare("tags", &fixed(&old.tags), &fixed(&new.tags));
    let keys: BTreeSet<_> = old.meta.iter().chain(new.meta.iter()).map(|(key, _)| key).collect();
    for key in keys.into_iter().filter(|key| !key.starts_with(OWN_META)) {
        compare(&format!("meta.{key}"), &Shown(old.meta.get(key)), &Shown(new.meta.get(key)));
    }

    let id = &found.id;
    for check in &instance.checks {
        let readiness = expected.readiness.filter(|_| check.name == POD_READY);
        match (checks.get(&*id.check(&check.name)), readiness) {
            (None, _) => details.push(format!("check {}: added", check.name)),
            (Some(old), Some(new)) if *old != new => {
                details.push(format!("check {POD_READY}: {old} -> {new}"));
            }
            _ => {}
        }
    }
    let is_kept =
        |check: &str| id.check_name(check).is_some_and(|name| instance.check(name).is_some());
    let removed = checks.keys().filter(|check| !is_kept(check));
    details.extend(
        removed.map(|check| format!("check {}: removed", id.check_name(check).unwrap_or(check))),
    );

    // Consul does not list how a check is defined, but the hash covers that. It may end in a token's stamp.
    let hash = |service: &Service| service.meta.get(HASH_META)?.split('-').next().map(String::from);
    let is_of_a_pod = matches!(expected.origin.source, Source::Registration(_));
    if details.is_empty() && is_of_a_pod && hash(&old) != hash(&new) {
        details.push("the definition of a check, or the proxy's configuration".into());
    }
    details
}

/// A value of meta, which may be absent.
struct Shown<'a>(Option<&'a str>);

impl Debug for Shown<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("unset"),
        }
    }
}
