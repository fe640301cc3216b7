//! An instance's service: its name, its tags and its meta.

use super::planner::{Inputs, Planner};
use crate::{
    api::{Meta, Text},
    model::{
        instance::{Mesh, OWNER_META, Service},
        pairs::Pairs,
        problem::{Problem, Reason},
    },
};

const MAX_META_VALUE: usize = 512;

impl Planner<'_> {
    pub(super) fn service(&self) -> Result<Service, Problem> {
        let Inputs { origin, spec, pod, .. } = self.inputs;
        let name =
            self.text("spec.name", spec.name.as_deref().unwrap_or(&origin.source.key().name))?;
        if !is_service_name(&name) {
            return Err(Reason::InvalidValue.because(format!(
                "spec.name: {name:?} must be at most 63 letters, digits and _, with any - and . inside"
            )));
        }
        let canary = spec.canary.as_ref().filter(|canary| pod.is_selected_by(&canary.selector));
        let advertised = self.advertised()?;
        let is_native = spec.connect.as_ref().is_some_and(|connect| connect.native);
        if is_native && advertised.port.is_none() {
            return Err(Reason::InvalidSpec.because(
                "spec.port: must be set with connect.native, since the mesh dials the service itself",
            ));
        }
        Ok(Service {
            id: origin.service_id(),
            name,
            tags: match canary.and_then(|canary| canary.tags.as_ref()) {
                Some(tags) => self.tags("spec.canary.tags", tags)?,
                None => self.tags("spec.tags", &spec.tags)?,
            },
            meta: match canary.and_then(|canary| canary.meta.as_ref()) {
                Some(meta) => self.meta("spec.canary.meta", Some(meta))?,
                None => self.meta("spec.meta", spec.meta.as_ref())?,
            },
            tagged_addresses: self.tagged_addresses(advertised.port)?,
            address: advertised.host,
            port: advertised.port,
            weights: spec.weights,
            tag_override: spec.enable_tag_override,
            mesh: if is_native { Mesh::Native } else { Mesh::Outside },
            ports: Box::default(),
        })
    }

    pub(super) fn tags(&self, field: &str, tags: &[Text<1024>]) -> Result<Vec<String>, Problem> {
        let mut texts = Vec::with_capacity(tags.len());
        for (n, tag) in tags.iter().enumerate() {
            texts.push(self.text(&format!("{field}[{n}]"), tag)?);
        }
        Ok(texts)
    }

    /// The user's pairs, and those that mark the instance as ours.
    pub(super) fn meta(&self, field: &str, pairs: Option<&Meta>) -> Result<Pairs, Problem> {
        let mut meta = Vec::new();
        for (key, template) in pairs.into_iter().flat_map(|pairs| &pairs.0) {
            let field = format!("{field}.{key}");
            let value = self.text(&field, template)?;
            if value.len() > MAX_META_VALUE {
                let message =
                    format!("is {} bytes, and Consul takes {MAX_META_VALUE}", value.len());
                return Err(Reason::InvalidValue.because(message).at(field));
            }
            meta.push((key.clone(), value));
        }
        meta.extend(self.inputs.origin.to_meta());
        meta.push((OWNER_META.into(), self.inputs.owner.into()));
        Ok(meta.into_iter().collect())
    }
}

fn is_service_name(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && name.trim_matches(['-', '.']) == name
}
