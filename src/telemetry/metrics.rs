//! What `/metrics` serves. No label here has a value for each pod, node or registration.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Registry, Unit},
};

use super::{
    imports::ImportMetrics,
    services::{ServiceMetrics, plain},
};
use crate::{
    engine::Gauges,
    model::{
        check_task::Outcome, health::Status, instance::Probe, opinion::Opinion, problem::Reason,
        registry::Write, remedy::Remedy,
    },
};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Times = Family<Labels<1>, Histogram, fn() -> Histogram>;

const KINDS: [&str; 4] = ["script", "http", "tcp", "grpc"];
const RESULTS: [&str; 4] = ["passing", "warning", "critical", "none"];
const OPINIONS: [&str; 5] = ["passes", "fails", "connects", "refuses", "none"];
const SECONDS: [f64; 10] = [0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
/// Each is served from the start, since an alert cannot see a series begin.
const HOLDS: [Reason; 14] = [
    Reason::InvalidStatus,
    Reason::RestartRefused,
    Reason::ProbeBlocked,
    Reason::BackingOff,
    Reason::RateLimited,
    Reason::BudgetExhausted,
    Reason::TooManyUnhealthy,
    Reason::MaxConcurrent,
    Reason::Paused,
    Reason::Maintenance,
    Reason::NodeNotReady,
    Reason::ConsulUnreadable,
    Reason::Unconfirmed,
    Reason::UnmanagedPod,
];

const KINDS_OF_OURS: [&str; 2] = ["ServiceRegistration", "CheckRestart"];

pub struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    pub tasks: Gauge,
    pub held_shells: Gauge,
    pub max_held_shells: Gauge,
    pub imports: ImportMetrics,
    instances: Family<Labels<1>, Gauge>,
    registrations: Family<Labels<1>, Gauge>,
    synced_services: Family<Labels<1>, Gauge>,
    synced_instances: Family<Labels<1>, Gauge>,
    runs: Family<Labels<2>, Counter>,
    durations: Times,
    lateness: Times,
    calls: Family<[(&'static str, String); 3], Counter>,
    restarts: Family<[(&'static str, String); 1], Counter>,
    opinions: Family<Labels<1>, Counter>,
    holds: Family<[(&'static str, String); 1], Gauge>,
    degraded: Family<[(&'static str, String); 1], Gauge>,
    /// The reasons that have a series, which stays when it falls to 0.
    degradations: Mutex<BTreeSet<String>>,
    unwatched: Family<[(&'static str, String); 1], Gauge>,
    services: ServiceMetrics,
    omitted_services: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let times = || Times::new_with_constructor(|| Histogram::new(SECONDS));
        let mut metrics = Self {
            registry: Registry::with_prefix("proconsul"),
            leader: Gauge::default(),
            tasks: Gauge::default(),
            held_shells: Gauge::default(),
            max_held_shells: Gauge::default(),
            imports: ImportMetrics::default(),
            instances: Family::default(),
            registrations: Family::default(),
            synced_services: Family::default(),
            synced_instances: Family::default(),
            runs: Family::default(),
            durations: times(),
            lateness: times(),
            calls: Family::default(),
            restarts: Family::default(),
            opinions: Family::default(),
            holds: Family::default(),
            degraded: Family::default(),
            degradations: Mutex::new([Reason::SelectorMismatch.to_string()].into()),
            unwatched: Family::default(),
            services: ServiceMetrics::default(),
            omitted_services: Gauge::default(),
        };
        metrics.register();
        metrics.start_at_zero();
        metrics
    }
}

impl Metrics {
    fn register(&mut self) {
        let build = Family::<Labels<1>, Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let all = &mut self.registry;
        all.register("build_info", "The running version", build);
        all.register("leader", "Whether this replica leads", self.leader.clone());
        all.register("tasks", "Calls and check runners in hand", self.tasks.clone());
        all.register("instances", "Matched pods, by their worst check", self.instances.clone());
        all.register("registrations", "ServiceRegistrations", self.registrations.clone());
        all.register("sync_services", "Services of the catalog sync", self.synced_services.clone());
        all.register(
            "sync_instances",
            "Instances on the sync's node",
            self.synced_instances.clone(),
        );
        all.register("check_runs", "Runs of the checks that run here", self.runs.clone());
        for (name, help, times) in [
            ("check_duration", "How long a run takes", &self.durations),
            ("check_lateness", "How long after its time a run begins", &self.lateness),
        ] {
            all.register_with_unit(name, help, Unit::Seconds, times.clone());
        }
        all.register("held_shells", "Shells held between runs", self.held_shells.clone());
        all.register("max_held_shells", "The cap on held shells", self.max_held_shells.clone());
        all.register("consul_calls", "Reads of Consul and writes to it", self.calls.clone());
        all.register(
            "restarts",
            "Pods deleted, evicted, restarted in place or reported",
            self.restarts.clone(),
        );
        all.register("second_opinions", "Probes through port-forward", self.opinions.clone());
        all.register("restarts_held", "Due pods that wait, by why", self.holds.clone());
        all.register("degraded", "Degraded registrations and policies", self.degraded.clone());
        all.register("unwatched", "Resources that no installation serves", self.unwatched.clone());
        all.register(
            "omitted_services",
            "Registrations past the limit",
            self.omitted_services.clone(),
        );
        all.register_collector(Box::new(self.services.clone()));
        self.imports.register(all);
    }

    fn start_at_zero(&self) {
        for kind in KINDS {
            for result in RESULTS {
                drop(self.runs.get_or_create(&[("kind", kind), ("result", result)]));
            }
            for times in [&self.durations, &self.lateness] {
                drop(times.get_or_create(&[("kind", kind)]));
            }
        }
        for action in ["Delete", "Evict", "Report", "InPlace"] {
            drop(self.restarts.get_or_create(&[("action", action.into())]));
        }
        for result in OPINIONS {
            drop(self.opinions.get_or_create(&[("result", result)]));
        }
        self.show(&Gauges::default());
        self.clear_unwatched();
    }

    pub fn show_unwatched(&self, kind: &str, count: usize) {
        set(&self.unwatched.get_or_create(&[("kind", kind.into())]), count);
    }

    pub fn clear_unwatched(&self) {
        self.unwatched.clear();
        for kind in KINDS_OF_OURS {
            self.show_unwatched(kind, 0);
        }
    }

    /// A standby calls nothing, and shows that it has not.
    pub fn expect_calls_to(&self, cluster: &str) {
        for call in ["read", "register", "deregister", "check"] {
            self.calls_of(cluster, call, None);
        }
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }

    pub fn show(&self, gauges: &Gauges) {
        for (state, count) in gauges.instances.by_state() {
            set(&self.instances.get_or_create(&[("state", state)]), count);
        }
        for (ready, count) in [("true", gauges.ready), ("false", gauges.unready)] {
            set(&self.registrations.get_or_create(&[("ready", ready)]), count);
        }
        let sync = gauges.sync;
        for (family, state, count) in [
            (&self.synced_services, "synced", sync.synced),
            (&self.synced_services, "troubled", sync.troubled),
            (&self.synced_instances, "passing", sync.passing),
            (&self.synced_instances, "critical", sync.critical),
            (&self.synced_instances, "unregistered", sync.unregistered),
            (&self.synced_instances, "unmarked", sync.unmarked),
            (&self.synced_instances, "abandoned", sync.abandoned),
        ] {
            set(&family.get_or_create(&[("state", state)]), count);
        }
        for reason in HOLDS {
            let count = gauges.held.iter().filter(|&&held| held == reason).count();
            set(&self.holds.get_or_create(&[("reason", reason.to_string())]), count);
        }
        let mut reasons = self.degradations.lock().unwrap_or_else(PoisonError::into_inner);
        reasons.extend(gauges.degraded.iter().cloned());
        for reason in &*reasons {
            let count = gauges.degraded.iter().filter(|it| *it == reason).count();
            set(&self.degraded.get_or_create(&[("reason", plain(reason))]), count);
        }
        self.services.show(&gauges.services);
        set(&self.omitted_services, gauges.omitted_services);
    }

    pub fn count_run(&self, probe: &Probe, outcome: &Outcome, late: Duration, took: Duration) {
        let kind = match probe {
            Probe::Http { .. } => "http",
            Probe::Tcp { .. } => "tcp",
            Probe::Grpc { .. } => "grpc",
            Probe::Script { .. } | Probe::PodReady | Probe::Alias { .. } => "script",
        };
        let result = outcome.as_ref().map_or("none", |result| match result.status {
            Status::Passing => "passing",
            Status::Warning => "warning",
            Status::Critical => "critical",
        });
        self.runs.get_or_create(&[("kind", kind), ("result", result)]).inc();
        self.durations.get_or_create(&[("kind", kind)]).observe(took.as_secs_f64());
        self.lateness.get_or_create(&[("kind", kind)]).observe(late.as_secs_f64());
    }

    pub fn count_call(&self, cluster: &str, call: Call, failure: Option<Reason>) {
        self.calls_of(cluster, call.0, failure).inc();
    }

    fn calls_of(&self, cluster: &str, call: &str, failure: Option<Reason>) -> Counter {
        let result = failure.map_or_else(|| "ok".into(), |reason| reason.to_string());
        let labels = [("cluster", cluster.into()), ("call", call.into()), ("result", result)];
        self.calls.get_or_create(&labels).clone()
    }

    pub fn count_restart(&self, remedy: &Remedy) {
        self.restarts.get_or_create(&[("action", remedy.to_string())]).inc();
    }

    pub fn count_opinion(&self, opinion: Option<Opinion>) {
        let result = match opinion {
            Some(Opinion::Passes) => "passes",
            Some(Opinion::Fails) => "fails",
            Some(Opinion::Connects) => "connects",
            Some(Opinion::Refuses) => "refuses",
            None => "none",
        };
        self.opinions.get_or_create(&[("result", result)]).inc();
    }
}

fn set(gauge: &Gauge, count: usize) {
    gauge.set(count.try_into().unwrap_or(i64::MAX));
}

/// A kind of call to Consul.
#[derive(Clone, Copy)]
pub struct Call(&'static str);

impl Call {
    pub const READ: Self = Self("read");
    pub const IMPORT: Self = Self("import");
}

impl From<&Write> for Call {
    fn from(write: &Write) -> Self {
        Self(match write {
            Write::Register(_) => "register",
            Write::Deregister | Write::Unpublish => "deregister",
            Write::UpdateCheck { .. } | Write::RemoveCheck { .. } => "check",
        })
    }
}
