//! An instance's checks. They probe the pod's own IP and container port, unless their target is the
//! advertised address.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use arcstr::ArcStr;
use http::uri::Authority;

use super::planner::{Planner, container};
use crate::{
    api::{self, CheckTarget, POD_READY, Port, Provider, SIDECAR_ALIAS, SIDECAR_LISTENING, Scheme},
    model::{
        health::Thresholds,
        instance::{Check, Probe, TTL_SLACK, TlsOptions},
        interpolate::Context,
        problem::{Problem, Reason},
    },
};

impl Planner<'_> {
    /// Those of the list that set health. `field` is the path of the list.
    pub(super) fn checks(&self, field: &str, checks: &[api::Check]) -> Result<Vec<Check>, Problem> {
        let plan = |check: &api::Check| {
            self.check(check).map_err(|p| p.reason.because(format!("{field}[{}].{p}", check.name)))
        };
        // The catalog would keep one check of the two, and so hide the other from clients.
        let is_in_consul = self.inputs.spec.provider == Provider::Consul;
        let mut taken = vec![POD_READY, SIDECAR_ALIAS, SIDECAR_LISTENING];
        for name in checks.iter().map(|check| &*check.name).filter(|_| is_in_consul) {
            if let Some(other) =
                taken.iter().find(|it| **it != name && it.eq_ignore_ascii_case(name))
            {
                return Err(Reason::InvalidSpec.because(format!(
                    "{field}[{name}].name: Consul's catalog takes it for {other}; choose another"
                )));
            }
            taken.push(name);
        }
        checks.iter().filter(|check| check.tags.is_none()).map(plan).collect()
    }

    pub(super) fn check(&self, check: &api::Check) -> Result<Check, Problem> {
        for (field, duration) in [("interval", check.interval), ("timeout", check.timeout)] {
            if duration.0 < Duration::from_secs(1) {
                return Err(Reason::InvalidSpec.because("must be at least 1s").at(field));
            }
        }
        let advertised = match check.target {
            CheckTarget::Pod => None,
            CheckTarget::Advertised => self.advertised_target()?,
        };
        let own_probe = advertised.map(|_| self.probe(check, None)).transpose()?;
        let probe = self.probe(check, advertised)?;
        let container = match check.script.as_ref().and_then(|script| script.container.as_ref()) {
            Some(name) => container(self.inputs.pod, name).map_err(|p| p.at("script.container"))?,
            None => self.container,
        };
        Ok(Check {
            name: check.name.as_str().into(),
            probe,
            interval: check.interval.0,
            timeout: check.timeout.0,
            thresholds: Thresholds {
                passing: check.success_before_passing,
                // To Consul, zero means unset.
                warning: check.failures_before_warning.filter(|&failures| failures > 0),
                critical: check.failures_before_critical,
            },
            notes: check.notes.as_ref().map(ArcStr::from),
            initial: check.initial_status.map(Into::into),
            on_update: check.on_update,
            container: container.name.clone(),
            falls_to_us: false,
            own_probe: own_probe.map(Box::new),
        })
    }

    /// With no `address`, it goes to the pod.
    fn probe(&self, check: &api::Check, address: Option<SocketAddr>) -> Result<Probe, Problem> {
        let target = |kind, port: &Option<Port>| {
            address.map_or_else(|| self.target(kind, port.as_ref()), Ok)
        };
        match (&check.script, &check.http, &check.tcp, &check.grpc) {
            (Some(script), None, None, None) => self.script(check, script),
            (None, Some(http), None, None) => self.http(http, target("http", &http.port)?),
            (None, None, Some(tcp), None) => Ok(Probe::Tcp { address: target("tcp", &tcp.port)? }),
            (None, None, None, Some(grpc)) => self.grpc(grpc, target("grpc", &grpc.port)?),
            _ => Err(Reason::InvalidSpec.because("script, http, tcp, grpc: set exactly one")),
        }
    }

    pub(super) fn pod_ready(&self) -> Check {
        let notes = Some(arcstr::literal!("Passes while Kubernetes reports the pod as Ready."));
        Check { notes, ..self.built_in(arcstr::literal!(POD_READY), Probe::PodReady) }
    }

    pub(super) fn built_in(&self, name: impl Into<ArcStr>, probe: Probe) -> Check {
        Check { container: self.container.name.clone(), ..Check::built_in(name, probe) }
    }

    fn script(&self, check: &api::Check, script: &api::Script) -> Result<Probe, Problem> {
        let arguments =
            script.command.iter().map(|arg| self.scope().expand(&arg.0, Context::Command));
        let command: Vec<_> =
            arguments.collect::<Result<_, _>>().map_err(|p| p.at("script.command"))?;
        if command.first().is_none_or(|program| program.is_empty() || program.starts_with('-'))
            || command.iter().any(|argument| argument.contains('\0'))
        {
            return Err(Reason::InvalidValue.because(
                "script.command: must start with a program's name or path, and hold no NUL",
            ));
        }
        Ok(Probe::Script { ttl: ttl(check), command, mode: script.exec })
    }

    fn http(&self, http: &api::Http, address: SocketAddr) -> Result<Probe, Problem> {
        let path = self.text("http.path", &http.path)?;
        // Without its slash, a path such as `@elsewhere` would aim Consul at another host.
        if !path.starts_with('/') || path.contains(char::is_control) {
            let message = format!("http.path: {path:?} must start with / and be on one line");
            return Err(Reason::InvalidValue.because(message));
        }
        // An agent would report a request that it cannot make as the pod's failure.
        if !has_valid_escapes(&path) {
            let message = format!("http.path: {path:?} has a % that starts no escape; write %25");
            return Err(Reason::InvalidValue.because(message));
        }
        let mut headers = BTreeMap::new();
        for (name, templates) in &http.headers {
            let field = format!("http.headers.{name}");
            let values = templates.iter().map(|value| self.text(&field, &value.0));
            let values: Vec<_> = values.collect::<Result<_, _>>()?;
            self.room.take(name.len()).map_err(|problem| problem.at(&field))?;
            if values
                .iter()
                .any(|value| value.contains(|c: char| c.is_ascii_control() && c != '\t'))
            {
                let message = "must be on one line, with no control character";
                return Err(Reason::InvalidValue.because(message).at(field));
            }
            let is_host =
                |value: &String| value.is_empty() || value.trim().parse::<Authority>().is_ok();
            if name.eq_ignore_ascii_case("host") && !values.iter().all(is_host) {
                let message = "must be a host, with or without a port";
                return Err(Reason::InvalidValue.because(message).at(field));
            }
            headers.insert(name.clone(), values);
        }
        let scheme = match http.scheme {
            Scheme::Http => "http",
            Scheme::Https => "https",
        };
        Ok(Probe::Http {
            url: format!("{scheme}://{address}{path}").into(),
            method: http.method.as_str().into(),
            headers,
            body: self.optional("http.body", http.body.as_deref())?,
            tls: TlsOptions {
                skip_verify: http.tls_skip_verify,
                server_name: self
                    .optional("http.tlsServerName", http.tls_server_name.as_deref())?,
            },
        })
    }

    fn grpc(&self, grpc: &api::Grpc, address: SocketAddr) -> Result<Probe, Problem> {
        Ok(Probe::Grpc {
            address,
            service: self.optional("grpc.service", grpc.service.as_deref())?,
            use_tls: grpc.tls,
            tls: TlsOptions {
                skip_verify: grpc.tls_skip_verify,
                server_name: self
                    .optional("grpc.tlsServerName", grpc.tls_server_name.as_deref())?,
            },
        })
    }

    fn target(&self, kind: &str, port: Option<&Port>) -> Result<SocketAddr, Problem> {
        let field = format!("{kind}.port");
        let port = (port.or(self.port))
            .ok_or_else(|| Reason::InvalidSpec.because("set it, or spec.port").at(&field))?;
        Ok(SocketAddr::new(self.ip, self.port(&field, port)?))
    }
}

/// How long a result of the check stands, if it is one that we run.
pub(super) fn ttl(check: &api::Check) -> Duration {
    check.ttl.map_or(check.interval.0 + check.timeout.0 + TTL_SLACK, |ttl| ttl.0)
}

/// Go's parser, which an agent uses, checks the path and the fragment, and passes the query on as it is.
fn has_valid_escapes(target: &str) -> bool {
    let (rest, fragment) = target.split_once('#').unwrap_or((target, ""));
    let path = rest.split_once('?').map_or(rest, |(path, _)| path);
    let is_escape =
        |after: &str| after.get(..2).is_some_and(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()));
    [path, fragment].iter().all(|part| part.split('%').skip(1).all(is_escape))
}
