//! Consul must lose nothing that belongs there, and must end up with exactly that.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::app::App;
use crate::{
    api::{POD_READY, SIDECAR_ALIAS},
    engine::{
        Inputs, Planned, plan,
        tests::{
            agent::Agent,
            world::{LATEST, World},
        },
    },
    model::{
        health::Status,
        instance::{Instance, Kind, OWNER_META, Service, ServiceId},
        origin::Origin,
        pod::{Gate, Pod},
        registry::Write,
        time::Timestamp,
    },
    testing::fixtures::{OWNER, instance, pod},
};

pub struct Services {
    /// Another owner's service, for a pod that does not exist.
    foreign: Service,
    /// Since when each instance has belonged in a cluster without a break.
    wanted_since: BTreeMap<(String, ServiceId), Timestamp>,
    /// The UIDs of all pods so far.
    pods: BTreeSet<String>,
    /// Instances that have belonged there for their pod's whole life, under a spec that is no news.
    always_wanted: BTreeSet<(String, ServiceId)>,
    writes_seen: usize,
    /// The end of the latest second in which nothing was written, but for results.
    last_quiet: Timestamp,
    kubernetes_writes: usize,
}

impl Services {
    pub fn new(world: &mut World) -> Self {
        let mut foreign = instance(&pod("theirs"), json!({})).unwrap().service;
        foreign.meta.set(OWNER_META, "them");
        world.agent(0).services.insert(foreign.id.clone(), foreign.clone());
        Self {
            foreign,
            wanted_since: BTreeMap::new(),
            pods: BTreeSet::new(),
            always_wanted: BTreeSet::new(),
            writes_seen: 0,
            last_quiet: world.now,
            kubernetes_writes: 0,
        }
    }

    pub fn observe(&mut self, world: &World, apps: &[App]) {
        let records = world.api.policies.values().flat_map(|policy| &policy.status.in_progress);
        let restarting: Vec<_> = records.map(|restart| &restart.uid).collect();
        let mut wanted_since = BTreeMap::new();
        for app in apps {
            for pod in
                matched(world, app).filter(|pod| !restarting.iter().any(|uid| pod.uid == **uid))
            {
                let key = (app.cluster().to_owned(), Origin::of(&app.key, pod).service_id());
                let since = self.wanted_since.get(&key).copied().unwrap_or(world.now);
                if !self.pods.contains(&*pod.uid) && world.now > app.edited + LATEST * 6 {
                    self.always_wanted.insert(key.clone());
                }
                wanted_since.insert(key, since);
            }
        }
        self.pods.extend(world.api.pods.values().map(|pod| pod.uid.to_string()));
        self.always_wanted.retain(|key| wanted_since.contains_key(key));
        self.wanted_since = wanted_since;

        let mut is_quiet = self.kubernetes_writes == world.kubernetes_writes;
        for (time, address, id, write) in &world.writes[self.writes_seen..] {
            assert_ne!(*id, self.foreign.id, "wrote to another owner's service");
            if matches!(write, Write::Deregister | Write::Unpublish) {
                let key = (address.cluster.to_string(), id.clone());
                assert!(
                    !self.always_wanted.contains(&key),
                    "removed {id}, which has always belonged"
                );
                // The news that a pod is wanted again may still be on its way.
                let since = self.wanted_since.get(&key);
                let is_known = since.is_some_and(|since| {
                    *time > (*since).max(world.watches_stalled_until) + LATEST * 2
                });
                assert!(!is_known, "removed {id}, which belongs in Consul");
            }
            is_quiet &= matches!(write, Write::UpdateCheck { .. });
        }
        self.writes_seen = world.writes.len();
        self.kubernetes_writes = world.kubernetes_writes;
        if is_quiet {
            self.last_quiet = world.now;
        }
    }

    /// Each agent holds exactly its own pods, as specified and healthy. Status and gates say so, and
    /// all is quiet.
    pub fn check_convergence(&self, world: &World, apps: &[App]) {
        for agent in world.agents.values() {
            self.check_agent(world, apps, agent);
        }
        for app in apps {
            let status = &world.api.registrations[&app.key].status;
            let (shown, count) =
                ((status.registered, &*status.conditions[0].status), matched(world, app).count());
            assert_eq!(shown, (count, "True"), "{status:?}");
            for pod in matched(world, app).filter(|pod| pod.ready) {
                let is_open = |gate: &Gate| gate.shown.as_ref().is_some_and(|it| it.open);
                assert!(pod.gate.as_deref().is_none_or(is_open), "{}: {:?}", pod.uid, pod.gate);
            }
        }
        // A policy's back-off and its windows end with one write each.
        assert!(world.now.since(self.last_quiet) < LATEST, "still writing");
    }

    fn check_agent(&self, world: &World, apps: &[App], agent: &Agent) {
        let (mut services, mut checks) = (BTreeMap::new(), BTreeMap::new());
        for app in apps {
            for pod in matched(world, app).filter(|pod| home(app, pod) == agent.name) {
                for instance in instances(world, app, pod) {
                    for check in &instance.checks {
                        let follows_readiness = check.name == POD_READY
                            || (check.name == SIDECAR_ALIAS
                                && agent.is_catalog
                                && app.fields["mirrorReadiness"] == true);
                        let status = if follows_readiness && !pod.ready {
                            Status::Critical
                        } else {
                            Status::Passing
                        };
                        let kind = if agent.is_catalog { Kind::Ttl } else { check.kind() };
                        checks.insert(instance.service.id.check(&check.name), (Some(kind), status));
                    }
                    services.insert(instance.service.id.clone(), instance.service);
                }
            }
        }
        let mut held = agent.services.clone();
        held.remove(&self.foreign.id);
        assert_eq!(
            held.keys().collect::<Vec<_>>(),
            services.keys().collect::<Vec<_>>(),
            "on {}",
            agent.name
        );
        assert_eq!(held, services, "on {}", agent.name);
        let held = agent
            .checks
            .iter()
            .map(|((_, id), check)| (id.clone(), (check.kind, check.result.status)));
        assert_eq!(held.collect::<BTreeMap<_, _>>(), checks, "on {}", agent.name);
    }
}

fn matched<'a>(world: &'a World, app: &App) -> impl Iterator<Item = &'a Pod> {
    let registration = world.api.registrations.get(&app.key);
    world.api.pods.values().filter(move |pod| {
        registration.is_some_and(|it| it.meta.key.namespace == pod.key.namespace && it.matches(pod))
    })
}

/// The name of the agent that a pod belongs on.
fn home<'a>(app: &App, pod: &'a Pod) -> &'a str {
    match app.cluster() {
        "other" => "elsewhere",
        "catalog" => "servers",
        "" => "kubernetes",
        _ => &pod.node,
    }
}

fn instances(world: &World, app: &App, pod: &Pod) -> impl Iterator<Item = Instance> {
    let spec = world.api.registrations[&app.key].spec.as_ref().unwrap();
    let (origin, node) = (&Origin::of(&app.key, pod), &world.api.nodes[&*pod.node]);
    let Planned { instance, sidecar } =
        plan(&Inputs { service: None, may_probe: &[], owner: OWNER, origin, spec, pod, node })
            .unwrap();
    sidecar.into_iter().chain([instance])
}
