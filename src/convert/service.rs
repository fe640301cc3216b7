//! A `service` block.

use std::collections::BTreeMap;

use super::{
    hcl::Block,
    phrase::Phrase,
    pod::Template,
    restart::Policy,
    runtime::Use,
    site::{Site, Target},
    source::{Located, Result},
};
use crate::api::{Canary, PodSelector, Provider, ServiceRegistrationSpec, Weights};

const PROVIDERS: [(&str, Provider); 2] =
    [("consul", Provider::Consul), ("nomad", Provider::Kubernetes)];
const MAX_CLUSTER_NAME: usize = 63;

/// A converted service. Its resources get their names once those of all files are known.
pub struct Service {
    pub name: Located<Phrase>,
    pub spec: ServiceRegistrationSpec,
    pub policies: Vec<Policy>,
}

impl Site<'_> {
    pub fn service(self, block: &Block<'_>, template: &mut Template) -> Result<Option<Service>> {
        let connect = block.block("connect")?;
        if let Some(gateway) = connect.as_ref().map_or(Ok(None), |it| it.block("gateway"))? {
            self.warn(gateway.at, "this service is left out: gateways are not supported");
            return Ok(None);
        }
        let name = self.service_name(block)?;
        let site = self.in_task_of(block)?;
        let port = site.port(block)?;

        let mut spec = ServiceRegistrationSpec::new(template.selector());
        spec.provider =
            site.choice(block, "provider", &PROVIDERS)?.map(|it| it.value).unwrap_or_default();
        spec.port = port.map(Target::port);
        spec.container = site.task.map(|task| task.container.clone());
        if let Some((port, container)) = spec.port.as_ref().zip(spec.container.as_ref()) {
            template.place(port, container);
        }
        if let Some(time) = site.group.min_healthy_time {
            spec.readiness_gate.min_healthy_time = time;
        }
        let checks = site.checks(block, port)?;
        let policies = site.policies(block, &checks)?;
        spec.checks = checks.into_iter().map(|check| check.spec).collect();

        // Fields are read only where they mean something, so that `finish` warns of the others.
        match spec.provider {
            Provider::Consul => {
                spec.connect = connect.map_or(Ok(None), |it| site.connect(&it, template))?;
                site.advertise(block, port, &mut spec, template)?;
                if spec.connect.as_ref().is_some_and(|connect| connect.native)
                    && spec.port.is_none()
                    && spec.advertised_port.is_none()
                {
                    return Err(block.at.says("a native service needs a port; set port"));
                }
                site.describe(block, &mut spec, template)?;
                site.finish(block, "a ServiceRegistration");
            }
            Provider::Kubernetes => {
                if let Some(connect) = connect {
                    return Err(connect.at.says(r#"connect needs provider = "consul""#));
                }
                site.address_mode(block)?;
                template.require_gate();
                template.note("Clients need a Service that selects these pods. A pod leaves it while a check fails.");
                site.finish(block, "provider: Kubernetes");
            }
        }
        Ok(Some(Service { name, spec, policies }))
    }

    fn service_name(&self, block: &Block<'_>) -> Result<Located<Phrase>> {
        let name = block.get("name")?.unwrap_or_else(|| {
            block
                .at
                .holds(if self.task.is_some() { "${BASE}" } else { "${JOB}-${TASKGROUP}" }.into())
        });
        Ok(name.at.holds(self.interpolate(&name, Use::ServiceName)?))
    }

    /// What Consul says about an instance, beside where it is.
    fn describe(
        &self,
        block: &Block<'_>,
        spec: &mut ServiceRegistrationSpec,
        template: &mut Template,
    ) -> Result<()> {
        spec.tags = self.tags(block, "tags")?.unwrap_or_default();
        spec.meta = self.meta(block, "meta")?;
        spec.enable_tag_override = block.flag("enable_tag_override")?;

        let (tags, meta) = (self.tags(block, "canary_tags")?, self.meta(block, "canary_meta")?);
        if tags.is_some() || meta.is_some() {
            let selector =
                PodSelector::matching(BTreeMap::from([("track".into(), "canary".into())]));
            spec.canary = Some(Canary { selector, tags, meta });
            template.note("Canaries need the label track: canary. Change it to promote them.");
        }
        if let Some(weights) = block.block("weights")? {
            let weight =
                |key| self.count(&weights, key).map(|it| it.map_or(1, |it| it.value.max(1)));
            spec.weights = Weights { passing: weight("passing")?, warning: weight("warning")? };
            self.finish(&weights, "weights");
        }
        let of_task = self.task.and_then(|task| task.settings.cluster.as_ref());
        let inherited = of_task.or(self.group.settings.cluster.as_ref());
        let cluster = self.word(block, "cluster")?.or(inherited.cloned());
        let cluster = cluster.and_then(|name| self.within(MAX_CLUSTER_NAME, "cluster", name));
        if let Some(cluster) = cluster.filter(|name| *name != spec.cluster) {
            template.note(&format!(
                "The controller's configuration needs a cluster named {cluster:?}."
            ));
            spec.cluster = cluster;
        }
        Ok(())
    }
}
