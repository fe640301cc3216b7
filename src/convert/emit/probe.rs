//! Converts the fields that say what a check does, which differ with the check's type.

use std::collections::BTreeMap;

use super::{
    address::{self, Target},
    bounds,
    context::Context,
    field,
    phrase::Phrase,
    runtime::{Use, interpolate},
    script,
};
use crate::{
    api::{Grpc, Http, NestedText, Port, Scheme, Script, Tcp},
    convert::{
        job::{Check, Task},
        source::Result,
    },
};

const MAX_HEADERS: usize = 32;
const MAX_METHOD: usize = 16;

const SCHEMES: [(&str, Scheme); 2] = [("http", Scheme::Http), ("https", Scheme::Https)];

pub const KINDS: [(&str, Kind); 4] = [
    (Kind::Http.word(), Kind::Http),
    (Kind::Tcp.word(), Kind::Tcp),
    (Kind::Grpc.word(), Kind::Grpc),
    (Kind::Script.word(), Kind::Script),
];

#[derive(Clone, Copy)]
pub enum Kind {
    Http,
    Tcp,
    Grpc,
    Script,
}

impl Kind {
    pub const fn word(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Tcp => "tcp",
            Self::Grpc => "grpc",
            Self::Script => "script",
        }
    }

    /// The fields that are converted for this type of check, beside those that all types have.
    pub const fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Http => &[
                "port",
                "protocol",
                "method",
                "path",
                "header",
                "body",
                "tls_skip_verify",
                "tls_server_name",
            ],
            Self::Tcp => &["port"],
            Self::Grpc => {
                &["port", "grpc_service", "grpc_use_tls", "tls_skip_verify", "tls_server_name"]
            }
            Self::Script => &["command", "args"],
        }
    }
}

pub enum Probe {
    Http(Http),
    Tcp(Tcp),
    Grpc(Grpc),
    Script(Script),
}

/// Returns nothing if a manifest cannot express the check. `port` is the service's port, and `home`
/// is the service's task.
pub fn convert(
    cx: &Context<'_>,
    check: &Check,
    kind: Kind,
    port: Option<Target<'_>>,
    home: Option<&Task>,
) -> Result<Option<Probe>> {
    let own_port = || {
        let own = address::port(cx, &check.port, &check.address_mode)?;
        match (own.map(Target::port), port.map(Target::port)) {
            (None, None) => {
                Err(check.at.says("this check has no port; set one here or in its service"))
            }
            (own, usual) => Ok(own.filter(|own| Some(own) != usual.as_ref())),
        }
    };
    Ok(match kind {
        Kind::Http => http(cx, check, own_port()?)?.map(Probe::Http),
        Kind::Tcp => Some(Probe::Tcp(Tcp { port: own_port()? })),
        Kind::Grpc => Some(Probe::Grpc(Grpc {
            port: own_port()?,
            service: field::text(cx, &check.grpc_service)?,
            tls: check.grpc_use_tls.is_true()?,
            tls_skip_verify: check.tls_skip_verify.is_true()?,
            tls_server_name: field::text(cx, &check.tls_server_name)?,
        })),
        Kind::Script => script::convert(cx, check, home)?.map(Probe::Script),
    })
}

fn http(cx: &Context<'_>, check: &Check, port: Option<Port>) -> Result<Option<Http>> {
    let missing = || check.at.says(r#"an http check needs a path, such as path = "/health""#);
    let path = check.path.get()?.ok_or_else(missing)?;
    let phrase = interpolate(cx, &path, Use::Field)?;
    if phrase.constant().is_some_and(|it| it.starts_with("http://") || it.starts_with("https://")) {
        return Err(path.at.says("path is a whole URL; keep only what follows its host and port"));
    }
    let slash = if phrase.render().starts_with('/') { "" } else { "/" };
    let phrase = Phrase::literal(slash).then(phrase);
    let Some(path) = bounds::fit(cx, "the check with this path", path.at, &phrase) else {
        return Ok(None);
    };

    let method = field::word(cx, &check.method)?.unwrap_or(check.at.holds("GET".into()));
    let capitals = method.value.to_ascii_uppercase();
    if !(1..=MAX_METHOD).contains(&capitals.len())
        || !capitals.bytes().all(|it| it.is_ascii_uppercase())
    {
        cx.warn(
            method.at,
            "this check is left out: a method has at most 16 letters, and nothing else",
        );
        return Ok(None);
    }
    if capitals != method.value {
        cx.warn(method.at, format!("method becomes {capitals}, as it must be in capitals"));
    }
    let body = field::verbatim(cx, &check.body)?;
    Ok(Some(Http {
        path,
        port,
        scheme: field::choice(cx, &check.protocol, &SCHEMES)?
            .map(|it| it.value)
            .unwrap_or_default(),
        method: capitals,
        headers: headers(cx, check)?,
        body: body.and_then(|body| bounds::fit(cx, "body", body.at, &Phrase::literal(body.value))),
        tls_skip_verify: check.tls_skip_verify.is_true()?,
        tls_server_name: field::text(cx, &check.tls_server_name)?,
    }))
}

fn headers<const MAX: usize>(
    cx: &Context<'_>,
    check: &Check,
) -> Result<BTreeMap<String, Vec<NestedText<MAX>>>> {
    let mut entries = Vec::new();
    for entry in check.header.entries.get()? {
        let name = field::constant(cx, "a header's name", entry.at.holds(entry.key.clone()))?.value;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&*+.^_|~-".contains(c);
        if name.is_empty() || !name.chars().all(is_allowed) {
            cx.warn(entry.at, format!("header {name:?} is left out: that is not a header's name"));
            continue;
        }
        let mut values = Vec::new();
        for value in &entry.value.get()?.value {
            let text =
                field::translate::<MAX>(cx, "a header's value", &entry.at.holds(value.clone()))?;
            values.extend(text.map(|text| NestedText(text.0)));
        }
        entries.push(entry.at.holds((name, values)));
    }
    let mut headers = BTreeMap::<_, Vec<_>>::new();
    for (name, values) in bounds::at_most(cx, MAX_HEADERS, "headers", entries) {
        headers.entry(name).or_default().extend(values);
    }
    Ok(headers)
}
