//! Converts a service's `check` blocks, and the fields that all types of check have.

use super::{
    address::{self, Mode, Target},
    bounds,
    context::Context,
    field,
    names::{Distinct, Style},
    probe::{self, KINDS, Kind, Probe},
    target,
    trigger::Trigger,
};
use crate::{
    api::{self, GoDuration, InitialStatus, OnUpdate, Provider},
    convert::{
        job::{Check, Field, Service},
        source::{At, Located, Result},
    },
};

const MAX_CHECKS: usize = 16;
const MAX_NOTES: usize = 1024;

/// The fields that are converted for every type of check.
const FIELDS: &[&str] = &[
    "name",
    "type",
    "task",
    "address_mode",
    "expose",
    "interval",
    "timeout",
    "initial_status",
    "success_before_passing",
    "failures_before_warning",
    "failures_before_critical",
    "on_update",
    "notes",
    "check_restart",
];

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

pub struct ConvertedCheck<'a> {
    pub spec: api::Check,
    /// The check's own `check_restart`, before the service's is merged in.
    pub trigger: Trigger,
    /// Where the check runs. A script may run in another task than its service.
    pub context: Context<'a>,
}

/// Converts the checks of a service. `port` is the service's port.
pub fn convert_all<'a>(
    cx: &Context<'a>,
    service: &Service,
    port: Option<Target<'_>>,
    provider: Provider,
) -> Result<Vec<ConvertedCheck<'a>>> {
    let on_update = field::choice(cx, &service.on_update, &ON_UPDATE)?.map(|it| it.value);
    let checks = service.checks.get()?.iter().map(|check| check.at.holds(check));
    let checks = bounds::at_most(cx, MAX_CHECKS, "checks", checks.collect());
    let wanted =
        checks.iter().map(|check| field::word(cx, &check.name)).collect::<Result<Vec<_>>>()?;
    let mut names =
        Distinct::reserving(Style::Check, wanted.iter().flatten().map(|it| it.value.as_str()));

    let mut converted = Vec::new();
    for (check, wanted) in checks.into_iter().zip(&wanted) {
        let missing = || check.at.says("a check needs a type: http, tcp, grpc or script");
        let kind = field::choice(cx, &check.kind, &KINDS)?.ok_or_else(missing)?.value;
        let context = match kind {
            Kind::Script => field::task(cx, &check.task)?,
            _ => field::task_if_any(cx, &check.task)?,
        };
        let Some(probe) = probe::convert(&context, check, kind, port, cx.task())? else { continue };
        let name = match wanted {
            Some(wanted) => check_name(cx, wanted, &mut names),
            None => names.fresh(kind.word()),
        };
        if !matches!(kind, Kind::Script) {
            target::warn_of_node_port(cx, service, port, check)?;
        }
        let target = match provider {
            Provider::Consul => target::of_check(cx, service, port, check, &probe)?,
            Provider::Kubernetes => api::CheckTarget::Pod,
        };
        let spec = spec(&context, check, name, probe, on_update.unwrap_or_default())?;
        let spec = api::Check { target, ..spec };
        let trigger = Trigger::new(&context, &check.restart)?;
        converted.push(ConvertedCheck { spec, trigger, context });
        warn_of_other_fields(cx, check, kind);
    }
    Ok(converted)
}

fn warn_of_other_fields(cx: &Context<'_>, check: &Check, kind: Kind) {
    let of_any_type: Vec<_> = KINDS.iter().flat_map(|(_, it)| it.fields()).copied().collect();
    for Located { at, value: key } in &check.set_fields {
        if of_any_type.contains(&key.as_str()) && !kind.fields().contains(&key.as_str()) {
            let word = kind.word();
            cx.mention(
                *at,
                format!("{key} is left out: Nomad ignores it too in a check of type {word}"),
            );
        }
    }
    cx.warn_of_other_fields(&check.set_fields, &[FIELDS, &of_any_type].concat(), "a check");
}

fn check_name(cx: &Context<'_>, wanted: &Located<String>, names: &mut Distinct) -> String {
    let name = names.claim(&wanted.value);
    if name != wanted.value {
        cx.mention(wanted.at, format!(
            "check {:?} is renamed to {name}, as its name must be distinct, not reserved, and of \
             at most 63 letters, digits, -, _ and .",
            wanted.value
        ));
    }
    name
}

fn spec(
    cx: &Context<'_>,
    check: &Check,
    name: String,
    probe: Probe,
    on_update: OnUpdate,
) -> Result<api::Check> {
    if let Located { at, value: Mode::Host } = address::mode(cx, check.at, &check.address_mode)? {
        // This is Nomad's default, and so one of the differences that every job has.
        cx.mention(
            at,
            "address_mode is left out: a check probes the pod's own IP and container port",
        );
    }
    if let Some(expose) = check.expose.get()?.filter(|expose| expose.value) {
        cx.warn(
            expose.at,
            "expose is left out: the check goes past the proxy, so listen on the pod's IP",
        );
    }
    let threshold = |count| field::count(cx, count).map(|it| it.map_or(0, |count| count.value));
    let failures_before_critical = threshold(&check.failures_before_critical)?;
    let mut spec = api::Check {
        target: api::CheckTarget::Pod,
        name,
        interval: period(cx, check.at, &check.interval, GoDuration::seconds(10))?,
        timeout: period(cx, check.at, &check.timeout, GoDuration::seconds(5))?,
        script: None,
        http: None,
        tcp: None,
        grpc: None,
        tags: None,
        ttl: None,
        initial_status: field::choice(cx, &check.initial_status, &STATUSES)?.map(|it| it.value),
        success_before_passing: threshold(&check.success_before_passing)?,
        failures_before_warning: failures_before_warning(cx, check, failures_before_critical)?,
        failures_before_critical,
        on_update: field::choice(cx, &check.on_update, &ON_UPDATE)?
            .map_or(on_update, |it| it.value),
        notes: field::verbatim(cx, &check.notes)?
            .and_then(|notes| bounds::within(cx, MAX_NOTES, "notes", notes)),
    };
    match probe {
        Probe::Script(script) => spec.script = Some(script),
        Probe::Http(http) => spec.http = Some(http),
        Probe::Tcp(tcp) => spec.tcp = Some(tcp),
        Probe::Grpc(grpc) => spec.grpc = Some(grpc),
    }
    Ok(spec)
}

/// The `interval` or `timeout` of the check at `check`.
fn period(
    cx: &Context<'_>,
    check: At,
    field: &Field<GoDuration>,
    usual: GoDuration,
) -> Result<GoDuration> {
    // Nomad's JSON has a zero for a period that is left out.
    let Some(period) = field.get()?.filter(|period| !period.value.0.is_zero()) else {
        cx.warn(check, format!("{} is missing, and becomes {usual}", field.key));
        return Ok(usual);
    };
    Ok(bounds::at_least_a_second(cx, field.key, period))
}

fn failures_before_warning(cx: &Context<'_>, check: &Check, critical: u16) -> Result<Option<u16>> {
    let failures = field::count(cx, &check.failures_before_warning)?.filter(|it| it.value > 0);
    if let Some(failures) = failures.filter(|failures| failures.value > critical) {
        let message =
            "failures_before_warning is left out: it may not exceed failures_before_critical";
        cx.warn(failures.at, message);
        return Ok(None);
    }
    Ok(failures.map(|failures| failures.value))
}
