//! The metrics by service. They are replaced as a whole, so a scrape never sees half of them, and a
//! service that has gone leaves no series behind.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

use crate::engine::ServiceGauges;

#[derive(Clone, Debug, Default)]
pub struct ServiceMetrics(Arc<Mutex<Arc<[ServiceGauges]>>>);

/// A series of one service: the label that it has beside the service's own, and its value.
type Sample<'a> = (Option<(&'static str, &'a str)>, u64);
type Samples = fn(&ServiceGauges) -> Vec<Sample<'_>>;

const FAMILIES: [(&str, &str, Samples); 3] = [
    ("service_instances", "A registration's matched pods, by their worst check", |service| {
        let states = service.instances.by_state();
        states.map(|(state, count)| (Some(("state", state)), count as u64)).into()
    }),
    ("service_problem", "What is wrong with a registration or its policies", |service| {
        service.problems.iter().map(|reason| (Some(("reason", &**reason)), 1)).collect()
    }),
    ("service_restarts", "The restarts that a registration's policies have on record", |service| {
        service.restarts.iter().map(|count| (None, *count)).collect()
    }),
];

impl ServiceMetrics {
    pub fn show(&self, services: &[ServiceGauges]) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = services.into();
    }
}

impl Collector for ServiceMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let services = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for (name, help, samples) in FAMILIES.into_iter().filter(|_| !services.is_empty()) {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for service in &*services {
                // Prometheus gives each series a `namespace` and a `service` of its own.
                let own = [
                    ("registration_namespace", &*service.registration.namespace),
                    ("registration", &*service.registration.name),
                    ("consul_service", &*service.service),
                ];
                for (label, value) in samples(service) {
                    let labels = own.into_iter().chain(label);
                    let labels: Vec<_> = labels.map(|(name, text)| (name, plain(text))).collect();
                    let value = i64::try_from(value).unwrap_or(i64::MAX);
                    family.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}

/// A label's value comes from a status, and one stray quote would spoil the whole page.
pub(super) fn plain(text: &str) -> String {
    text.replace(['"', '\\', '\n'], "_")
}

#[cfg(test)]
mod tests {
    use crate::{
        engine::{Gauges, InstanceCounts, ServiceGauges},
        model::key::Key,
        telemetry::Metrics,
    };

    #[test]
    fn a_service_has_series_only_while_it_is_shown_and_its_name_cannot_break_the_page() {
        let metrics = Metrics::default();
        let service = ServiceGauges {
            registration: Key::new("shop", "web"),
            service: "a\"b".into(),
            instances: InstanceCounts { unknown: 2, ..InstanceCounts::default() },
            problems: ["ExecForbidden".into()].into(),
            restarts: Some(3),
        };
        metrics.show(&Gauges { services: vec![service], ..Gauges::default() });
        let own = r#"registration_namespace="shop",registration="web",consul_service="a_b""#;
        let page = metrics.encode();
        for line in [
            format!("proconsul_service_instances{{{own},state=\"unknown\"}} 2"),
            format!("proconsul_service_problem{{{own},reason=\"ExecForbidden\"}} 1"),
            format!("proconsul_service_restarts{{{own}}} 3"),
        ] {
            assert!(page.lines().any(|it| it == line), "{line} is not in {page}");
        }

        metrics.show(&Gauges::default());
        assert!(!metrics.encode().contains("proconsul_service_"));
    }
}
