//! Converts a `service` block into the spec of a `ServiceRegistration`, with its restart policies.

use std::collections::BTreeMap;

use super::{
    address::{self, Target},
    advertise::advertise,
    bounds, check, connect,
    context::Context,
    field,
    phrase::Phrase,
    pod_template::PodTemplate,
    policy::{self, Policy},
    runtime::{Use, interpolate},
};
use crate::{
    api::{Canary, GoDuration, PodSelector, Provider, ServiceRegistrationSpec, Weights},
    convert::{
        job::Service,
        source::{Located, Result},
    },
};

const PROVIDERS: [(&str, Provider); 2] =
    [("consul", Provider::Consul), ("nomad", Provider::Kubernetes)];
const MAX_CLUSTER_NAME: usize = 63;

/// The fields that are handled for either provider.
const FIELDS: &[&str] = &[
    "name",
    "task",
    "provider",
    "port",
    "address_mode",
    "on_update",
    "check",
    "check_restart",
    "connect",
];

/// The fields that are converted only for Consul.
const CONSUL_FIELDS: &[&str] = &[
    "cluster",
    "address",
    "tagged_addresses",
    "tags",
    "canary_tags",
    "enable_tag_override",
    "meta",
    "canary_meta",
    "weights",
];

/// A converted service. Its resources get their names once all of its job's services are known.
pub struct Registration {
    pub name: Located<Phrase>,
    pub spec: ServiceRegistrationSpec,
    pub policies: Vec<Policy>,
}

/// Returns nothing for a gateway. What the service needs of its pods is added to `template`.
pub fn convert(
    cx: &Context<'_>,
    service: &Service,
    min_healthy_time: Option<GoDuration>,
    template: &mut PodTemplate,
) -> Result<Option<Registration>> {
    let connect = service.connect.get()?.as_ref();
    if let Some(connect) = connect
        && let Some(gateway) = *connect.gateway.get()?
    {
        cx.warn(gateway, "this service is left out: gateways are not supported");
        return Ok(None);
    }
    let name = name(cx, service)?;
    let cx = &field::task_if_any(cx, &service.task)?;
    let port = address::port(cx, &service.port, &service.address_mode)?;

    let mut spec = ServiceRegistrationSpec::new(template.selector());
    spec.provider =
        field::choice(cx, &service.provider, &PROVIDERS)?.map(|it| it.value).unwrap_or_default();
    spec.port = port.map(Target::port);
    spec.container = cx.container.map(|container| container.name.clone());
    if let Some((port, container)) = spec.port.as_ref().zip(spec.container.as_ref()) {
        template.ports.place(port, container);
    }
    if let Some(time) = min_healthy_time {
        spec.readiness_gate.min_healthy_time = time;
    }
    let checks = check::convert_all(cx, service, port, spec.provider)?;
    let policies = policy::of_service(cx, service, &checks)?;
    spec.checks = checks.into_iter().map(|check| check.spec).collect();

    match spec.provider {
        Provider::Consul => {
            spec.connect = connect.map_or(Ok(None), |it| connect::convert(cx, it, template))?;
            advertise(cx, service, port, &mut spec, template)?;
            if spec.connect.as_ref().is_some_and(|connect| connect.native)
                && spec.port.is_none()
                && spec.advertised_port.is_none()
            {
                return Err(service.at.says("a native service needs a port; set port"));
            }
            describe(cx, service, &mut spec, template)?;
            let converted = [FIELDS, CONSUL_FIELDS].concat();
            cx.warn_of_other_fields(&service.set_fields, &converted, "a ServiceRegistration");
        }
        Provider::Kubernetes => {
            if let Some(connect) = connect {
                return Err(connect.at.says(r#"connect needs provider = "consul""#));
            }
            address::mode(cx, service.at, &service.address_mode)?;
            template.require_gate();
            template.note("Clients need a Service that selects these pods. A pod leaves it while a check fails.");
            cx.warn_of_other_fields(&service.set_fields, FIELDS, "provider: Kubernetes");
        }
    }
    Ok(Some(Registration { name, spec, policies }))
}

fn name(cx: &Context<'_>, service: &Service) -> Result<Located<Phrase>> {
    let default = if cx.task().is_some() { "${BASE}" } else { "${JOB}-${TASKGROUP}" };
    let name = service.name.get()?.unwrap_or_else(|| service.at.holds(default.into()));
    Ok(name.at.holds(interpolate(cx, &name, Use::ServiceName)?))
}

/// Sets what Consul says about an instance, apart from its address.
fn describe(
    cx: &Context<'_>,
    service: &Service,
    spec: &mut ServiceRegistrationSpec,
    template: &mut PodTemplate,
) -> Result<()> {
    spec.tags = field::tags(cx, &service.tags)?.unwrap_or_default();
    spec.meta = field::meta(cx, &service.meta)?;
    spec.enable_tag_override = service.enable_tag_override.is_true()?;

    let tags = field::tags(cx, &service.canary_tags)?;
    let meta = field::meta(cx, &service.canary_meta)?;
    if tags.is_some() || meta.is_some() {
        let selector = PodSelector::matching(BTreeMap::from([("track".into(), "canary".into())]));
        spec.canary = Some(Canary { selector, tags, meta });
        template.note("Canaries need the label track: canary. Change it to promote them.");
    }
    if let Some(weights) = service.weights.get()? {
        let weight = |count| field::count(cx, count).map(|it| it.map_or(1, |it| it.value.max(1)));
        spec.weights =
            Weights { passing: weight(&weights.passing)?, warning: weight(&weights.warning)? };
        cx.warn_of_other_fields(&weights.set_fields, &["passing", "warning"], "weights");
    }
    let of_task = cx.task().and_then(|task| task.settings.consul.cluster.as_ref());
    let inherited = of_task.or(cx.group.settings.consul.cluster.as_ref());
    let cluster = field::word(cx, &service.cluster)?.or(inherited.cloned());
    let cluster = cluster.and_then(|name| bounds::within(cx, MAX_CLUSTER_NAME, "cluster", name));
    if let Some(cluster) = cluster.filter(|name| *name != spec.cluster) {
        template
            .note(&format!("The controller's configuration needs a cluster named {cluster:?}."));
        spec.cluster = cluster;
    }
    Ok(())
}
