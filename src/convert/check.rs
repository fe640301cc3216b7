//! A service's `check` blocks: what all kinds of check have in common.

use super::{
    address::Mode,
    hcl::Block,
    names::{Distinct, Style},
    probe::{KINDS, Probe},
    restart::Trigger,
    site::{Site, Target},
    source::{Located, Result},
};
use crate::api::{self, GoDuration, InitialStatus, OnUpdate};

const MAX_CHECKS: usize = 16;
const MAX_NOTES: usize = 1024;
const SHORTEST: GoDuration = GoDuration::seconds(1);

const ON_UPDATE: [(&str, OnUpdate); 3] = [
    ("require_healthy", OnUpdate::RequireHealthy),
    ("ignore_warnings", OnUpdate::IgnoreWarnings),
    ("ignore", OnUpdate::Ignore),
];

const STATUSES: [(&str, InitialStatus); 3] = [
    ("passing", InitialStatus::Passing),
    ("warning", InitialStatus::Warning),
    ("critical", InitialStatus::Critical),
];

pub struct Check<'a> {
    pub spec: api::Check,
    /// Its own `check_restart`, before the service's is merged in.
    pub trigger: Trigger,
    /// Where it runs, which for a script may be another task than the service's.
    pub site: Site<'a>,
}

impl<'a> Site<'a> {
    pub fn checks(self, service: &Block<'_>, port: Option<Target<'_>>) -> Result<Vec<Check<'a>>> {
        let on_update = self.choice(service, "on_update", &ON_UPDATE)?.map(|it| it.value);
        let blocks = service.blocks("check")?.into_iter().map(|block| block.at.holds(block));
        let blocks = self.at_most(MAX_CHECKS, "checks", blocks.collect());
        let wanted =
            blocks.iter().map(|block| self.word(block, "name")).collect::<Result<Vec<_>>>()?;
        let mut names =
            Distinct::reserving(Style::Check, wanted.iter().flatten().map(|it| it.value.as_str()));

        let mut checks = Vec::new();
        for (block, wanted) in blocks.iter().zip(&wanted) {
            let missing = || block.at.says("a check needs a type: http, tcp, grpc or script");
            let kind = self.choice(block, "type", &KINDS)?.ok_or_else(missing)?.value;
            let site = self.in_task_of(block)?;
            let Some(probe) = site.probe(block, kind, port, self.task)? else { continue };
            let name = match wanted {
                Some(wanted) => self.check_name(wanted, &mut names),
                None => names.fresh(kind.word()),
            };
            let spec = site.check(block, name, probe, on_update.unwrap_or_default())?;
            checks.push(Check { spec, trigger: site.trigger(block)?, site });
            site.finish(block, &format!("a check of type {}", kind.word()));
        }
        Ok(checks)
    }

    fn check_name(&self, wanted: &Located<String>, names: &mut Distinct) -> String {
        let name = names.claim(&wanted.value);
        if name != wanted.value {
            self.warn(wanted.at, format!(
                "check {:?} is renamed to {name}, as its name must be distinct, not reserved, and of \
                 at most 63 letters, digits, -, _ and .",
                wanted.value
            ));
        }
        name
    }

    fn check(
        &self,
        block: &Block<'_>,
        name: String,
        probe: Probe,
        on_update: OnUpdate,
    ) -> Result<api::Check> {
        if let Located { at, value: Mode::Host } = self.address_mode(block)? {
            self.warn(
                at,
                "address_mode is left out: a check probes the pod's own IP and container port",
            );
        }
        if let Some(expose) = block.get("expose")?.filter(|expose| expose.value) {
            self.warn(
                expose.at,
                "expose is left out: the check goes past the proxy, so listen on the pod's IP",
            );
        }
        let threshold = |key| self.count(block, key).map(|it| it.map_or(0, |count| count.value));
        let failures_before_critical = threshold("failures_before_critical")?;
        let mut check = api::Check {
            name,
            interval: self.period(block, "interval", GoDuration::seconds(10))?,
            timeout: self.period(block, "timeout", GoDuration::seconds(5))?,
            script: None,
            http: None,
            tcp: None,
            grpc: None,
            ttl: None,
            initial_status: self.choice(block, "initial_status", &STATUSES)?.map(|it| it.value),
            success_before_passing: threshold("success_before_passing")?,
            failures_before_warning: self
                .failures_before_warning(block, failures_before_critical)?,
            failures_before_critical,
            on_update: self
                .choice(block, "on_update", &ON_UPDATE)?
                .map_or(on_update, |it| it.value),
            notes: block.get("notes")?.and_then(|notes| self.within(MAX_NOTES, "notes", notes)),
        };
        match probe {
            Probe::Script(script) => check.script = Some(script),
            Probe::Http(http) => check.http = Some(http),
            Probe::Tcp(tcp) => check.tcp = Some(tcp),
            Probe::Grpc(grpc) => check.grpc = Some(grpc),
        }
        Ok(check)
    }

    fn period(&self, block: &Block<'_>, key: &str, usual: GoDuration) -> Result<GoDuration> {
        let Some(period) = block.get(key)? else {
            self.warn(block.at, format!("{key} is missing, and becomes {usual}"));
            return Ok(usual);
        };
        Ok(self.at_least_a_second(key, period))
    }

    pub fn at_least_a_second(&self, key: &str, period: Located<GoDuration>) -> GoDuration {
        if period.value.0 < SHORTEST.0 {
            self.warn(period.at, format!("{key} becomes {SHORTEST}, the least that it can be"));
            return SHORTEST;
        }
        period.value
    }

    fn failures_before_warning(&self, block: &Block<'_>, critical: u16) -> Result<Option<u16>> {
        let failures = self.count(block, "failures_before_warning")?.filter(|it| it.value > 0);
        if let Some(failures) = failures.filter(|failures| failures.value > critical) {
            let message =
                "failures_before_warning is left out: it may not exceed failures_before_critical";
            self.warn(failures.at, message);
            return Ok(None);
        }
        Ok(failures.map(|failures| failures.value))
    }
}
