//! The gauges of what is brought from Consul into Kubernetes.

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

type Gauges = Family<[(&'static str, &'static str); 1], Gauge>;

#[derive(Clone, Copy, Debug, Default)]
pub struct ImportCounts {
    pub ready: usize,
    pub unready: usize,
    pub endpoints: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExternalNameCounts {
    pub synced: usize,
    /// Services that are kept although Consul does not vouch for them.
    pub held: usize,
    /// Names in Consul that cannot have a Service, because Kubernetes refuses the name or it is taken.
    pub skipped: usize,
    /// Names whose Service could not be brought up to date.
    pub failed: usize,
}

#[derive(Default)]
pub struct ImportMetrics {
    imports: Gauges,
    endpoints: Gauge,
    external_names: Gauges,
}

impl ImportMetrics {
    pub(super) fn register(&self, all: &mut Registry) {
        all.register("imports", "ConsulServices", self.imports.clone());
        all.register("imported_endpoints", "Their ready endpoints", self.endpoints.clone());
        all.register("external_names", "The catalog sync's Services", self.external_names.clone());
        self.clear();
    }

    pub fn clear(&self) {
        self.show_imports(ImportCounts::default());
        self.show_external_names(ExternalNameCounts::default());
    }

    pub fn show_imports(&self, counts: ImportCounts) {
        set(&self.endpoints, counts.endpoints);
        for (ready, count) in [("true", counts.ready), ("false", counts.unready)] {
            set(&self.imports.get_or_create(&[("ready", ready)]), count);
        }
    }

    pub fn show_external_names(&self, counts: ExternalNameCounts) {
        let ExternalNameCounts { synced, held, skipped, failed } = counts;
        for (state, count) in
            [("synced", synced), ("held", held), ("skipped", skipped), ("failed", failed)]
        {
            set(&self.external_names.get_or_create(&[("state", state)]), count);
        }
    }
}

fn set(gauge: &Gauge, count: usize) {
    gauge.set(count.try_into().unwrap_or(i64::MAX));
}
