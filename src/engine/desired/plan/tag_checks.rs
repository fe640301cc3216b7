//! The checks that set tags on an instance, and not its health.

use super::{checks::ttl, planner::Planner};
use crate::{
    api::{self, NestedText, Provider},
    model::{
        instance::{Check, TagCheck},
        problem::{Problem, Reason},
    },
};

impl Planner<'_> {
    pub(super) fn tag_checks(&self) -> Result<Vec<TagCheck>, Problem> {
        let spec = self.inputs.spec;
        let mut of_sidecar = spec.sidecar().into_iter().flat_map(|sidecar| &sidecar.checks);
        if let Some(api::Check { name, .. }) = of_sidecar.find(|check| check.tags.is_some()) {
            return Err(Reason::InvalidSpec.because(format!(
                "spec.connect.sidecarService.checks[{name}].tags: move this check to spec.checks"
            )));
        }
        let plan = |check: &api::Check| {
            let at = |p: Problem| p.reason.because(format!("spec.checks[{}].{p}", check.name));
            self.tag_check(check).map_err(at).transpose()
        };
        spec.checks.iter().filter_map(plan).collect()
    }

    fn tag_check(&self, check: &api::Check) -> Result<Option<TagCheck>, Problem> {
        let (Some(tags), spec) = (&check.tags, self.inputs.spec) else { return Ok(None) };
        if spec.enable_tag_override || spec.provider == Provider::Kubernetes {
            return Err(Reason::InvalidSpec.because(
                "tags: cannot be set with enableTagOverride or provider: Kubernetes; remove one",
            ));
        }
        let expand = |field: &str, tags: &[NestedText<1024>]| -> Result<Vec<_>, Problem> {
            let tags = tags.iter().enumerate();
            tags.map(|(n, tag)| self.text(&format!("tags.{field}[{n}]"), &tag.0)).collect()
        };
        Ok(Some(TagCheck {
            check: Check { falls_to_us: true, ..self.check(check)? },
            ttl: ttl(check),
            passing: expand("passing", &tags.passing)?,
            failing: expand("failing", &tags.failing)?,
        }))
    }
}
