//! The engine's account of itself, for `proconsul explain`, `status` and `check`.
//!
//! It asks the same rules that write statuses and decide restarts, and changes nothing.

use std::{collections::BTreeMap, sync::Arc};

use super::{report::Report, restarts::Restarts, state::State};
use crate::model::{
    account::{Account, Cause, PodAccount, Question, RegistryAccount},
    key::Key,
    origin::Source,
    pod::Pod,
    problem::Reason,
    right::Right,
};

pub fn account(state: &State, restarts: &Restarts, report: &Report, asked: &Question) -> Account {
    let cache = &state.context.cache;
    let knows = |uid: &str| asked.uids.contains(uid);
    let knows_source = |source: &Source| match source.registration() {
        Some(key) => cache.registrations.get(key).is_some_and(|it| knows(&it.meta.uid)),
        None => cache.services.get(source.key()).is_some_and(|it| knows(&it.uid)),
    };
    let pods: Vec<_> = cache.pods.all().filter(|pod| knows(&pod.uid)).collect();
    let by_ip = pods_by_ip(&pods);

    let (mut instances, mut by_pod) = (Vec::new(), BTreeMap::<&Key, Vec<_>>::new());
    for (id, instance) in state.desired.all() {
        if let Some(pod) = instance.pod.as_ref().filter(|pod| knows(&pod.uid)) {
            by_pod.entry(&pod.key).or_default().push((id, &instance.origin.source));
        }
        if knows_source(&instance.origin.source)
            && instance.pod.as_ref().is_none_or(|pod| knows(&pod.uid))
        {
            let mut account = report.account_of_instance(state, id, instance);
            if let Some(built) = instance.built().filter(|_| account.synced_service.is_some()) {
                let place = (&*account.namespace, built.service.address.clone());
                let pod = by_ip.get(&place).map(|name| (*name).to_owned());
                account.pod = account.pod.take().or(pod);
            }
            instances.push(account);
        }
    }
    instances.extend(Report::account_of_leftovers(state, &knows_source));

    let is_gone = |source: &Source| match source.registration() {
        Some(key) => cache.registrations.get(key).is_none(),
        None => cache.services.get(source.key()).is_none(),
    };

    let of_pod = |pod: &&Arc<Pod>| {
        let own = by_pod.get(&pod.key).map_or(&[][..], Vec::as_slice);
        let knows_all = own.iter().all(|(_, source)| knows_source(source));
        let mut by_registration = BTreeMap::<&Key, Vec<_>>::new();
        for (id, source) in own {
            by_registration.entry(source.key()).or_default().push(*id);
        }
        let outlooks = by_registration.iter().flat_map(|(registration, ids)| {
            let policies = restarts.policies_of(registration).iter();
            let policies = policies.filter_map(|key| cache.policies.get(key));
            (policies.filter(|it| knows(&it.meta.uid)))
                .filter_map(|policy| restarts.outlook(state, (pod, ids), policy))
        });
        PodAccount {
            pod: pod.key.clone(),
            gate_waits: if knows_all { report.gate_waits(state, &pod.key) } else { Vec::new() },
            may_set_gate: state.rights.is_granted(&pod.key.namespace, Right::SetGate),
            restarts: outlooks.collect(),
        }
    };
    Account {
        version: env!("CARGO_PKG_VERSION").into(),
        registries: registries(state),
        problems: problems(state),
        instances,
        has_nameless_leftovers: !Report::account_of_leftovers(state, &is_gone).is_empty(),
        pods: pods.iter().map(of_pod).collect(),
    }
}

/// An instance of the catalog sync knows its pod only by the address.
fn pods_by_ip<'a>(pods: &[&'a Arc<Pod>]) -> BTreeMap<(&'a str, String), &'a str> {
    let mut by_ip = BTreeMap::new();
    for pod in pods.iter().copied().filter(|pod| !pod.host_network) {
        for ip in &pod.ips {
            by_ip.insert((&*pod.key.namespace, ip.to_string()), &*pod.key.name);
        }
    }
    by_ip
}

fn registries(State { registries, .. }: &State) -> Vec<RegistryAccount> {
    let in_consul = registries.keys().filter(|key| !key.kind.routes_by_gate());
    let accounts = in_consul.filter_map(|key| {
        let registry = registries.get(key)?;
        let problem = registry.reachability().problem().or(registry.catalog_problem());
        Some(RegistryAccount {
            cluster: key.cluster.to_string(),
            address: key.to_string(),
            instances: registry.entries().len(),
            answers: registry.reachability().is_reached(),
            problem: problem.cloned().map(Cause::from),
        })
    });
    accounts.collect()
}

fn problems(State { context, registries, .. }: &State) -> Vec<Cause> {
    let pods = &context.cache.pods;
    let forbidden = pods.forbidden_namespaces().filter_map(|namespace| pods.forbidden(namespace));
    let forbidden = forbidden.map(|why| Reason::PodsForbidden.because(why));
    forbidden.chain(registries.former_problems().iter().cloned()).map(Cause::from).collect()
}
