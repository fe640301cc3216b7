//! What each kind of check does.

use std::collections::BTreeMap;

use super::{
    hcl::Block,
    job::Task,
    phrase::Phrase,
    runtime::Use,
    site::{Site, Target},
    source::{Located, Result},
};
use crate::api::{ExecMode, Grpc, Http, NestedText, Port, Scheme, Script, Tcp};

const MAX_ARGUMENTS: usize = 64;
const MAX_ARGUMENT: usize = 8192;
const MAX_HEADERS: usize = 32;
const MAX_METHOD: usize = 16;

const SCHEMES: [(&str, Scheme); 2] = [("http", Scheme::Http), ("https", Scheme::Https)];
const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];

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
}

pub enum Probe {
    Http(Http),
    Tcp(Tcp),
    Grpc(Grpc),
    Script(Script),
}

impl Site<'_> {
    /// The probe, unless it cannot be expressed. `port` and `home` are those of the service.
    pub fn probe(
        &self,
        block: &Block<'_>,
        kind: Kind,
        port: Option<Target<'_>>,
        home: Option<&Task<'_>>,
    ) -> Result<Option<Probe>> {
        let own_port = || match (self.port(block)?.map(Target::port), port.map(Target::port)) {
            (None, None) => {
                Err(block.at.says("this check has no port; set one here or in its service"))
            }
            (own, usual) => Ok(own.filter(|own| Some(own) != usual.as_ref())),
        };
        Ok(match kind {
            Kind::Http => self.http(block, own_port()?)?.map(Probe::Http),
            Kind::Tcp => Some(Probe::Tcp(Tcp { port: own_port()? })),
            Kind::Grpc => Some(Probe::Grpc(Grpc {
                port: own_port()?,
                service: self.text(block, "grpc_service")?,
                tls: block.flag("grpc_use_tls")?,
                tls_skip_verify: block.flag("tls_skip_verify")?,
                tls_server_name: self.text(block, "tls_server_name")?,
            })),
            Kind::Script => self.script(block, home)?.map(Probe::Script),
        })
    }

    fn http(&self, block: &Block<'_>, port: Option<Port>) -> Result<Option<Http>> {
        let missing = || block.at.says(r#"an http check needs a path, such as path = "/health""#);
        let path: Located<String> = block.get("path")?.ok_or_else(missing)?;
        let phrase = self.interpolate(&path, Use::Field)?;
        if phrase
            .constant()
            .is_some_and(|it| it.starts_with("http://") || it.starts_with("https://"))
        {
            return Err(path
                .at
                .says("path is a whole URL; keep only what follows its host and port"));
        }
        let slash = if phrase.render().starts_with('/') { "" } else { "/" };
        let phrase = Phrase::literal(slash).then(phrase);
        let Some(path) = self.fit("the check with this path", path.at, &phrase) else {
            return Ok(None);
        };

        let method = self.word(block, "method")?.unwrap_or(block.at.holds("GET".into()));
        let capitals = method.value.to_ascii_uppercase();
        if !(1..=MAX_METHOD).contains(&capitals.len())
            || !capitals.bytes().all(|it| it.is_ascii_uppercase())
        {
            self.warn(
                method.at,
                "this check is left out: a method has at most 16 letters, and nothing else",
            );
            return Ok(None);
        }
        if capitals != method.value {
            self.warn(method.at, format!("method becomes {capitals}, as it must be in capitals"));
        }
        // Nomad fills in no variable in a body.
        let body = block.get::<String>("body")?;
        Ok(Some(Http {
            path,
            port,
            scheme: self
                .choice(block, "protocol", &SCHEMES)?
                .map(|it| it.value)
                .unwrap_or_default(),
            method: capitals,
            headers: self.headers(block)?,
            body: body.and_then(|body| self.fit("body", body.at, &Phrase::literal(body.value))),
            tls_skip_verify: block.flag("tls_skip_verify")?,
            tls_server_name: self.text(block, "tls_server_name")?,
        }))
    }

    fn headers<const MAX: usize>(
        &self,
        block: &Block<'_>,
    ) -> Result<BTreeMap<String, Vec<NestedText<MAX>>>> {
        let mut entries = Vec::new();
        for pair in block.pairs("header")? {
            let name = self.constant("a header's name", pair.at.holds(pair.key.clone()))?.value;
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&*+.^_|~-".contains(c);
            if name.is_empty() || !name.chars().all(is_allowed) {
                self.warn(
                    pair.at,
                    format!("header {name:?} is left out: that is not a header's name"),
                );
                continue;
            }
            let mut values = Vec::new();
            for value in pair.value::<Vec<String>>()?.value {
                let text = self.translate::<MAX>("a header's value", &pair.at.holds(value))?;
                values.extend(text.map(|text| NestedText(text.0)));
            }
            entries.push(pair.at.holds((name, values)));
        }
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, values) in self.at_most(MAX_HEADERS, "headers", entries) {
            headers.entry(name).or_default().extend(values);
        }
        Ok(headers)
    }

    fn script(&self, block: &Block<'_>, home: Option<&Task<'_>>) -> Result<Option<Script>> {
        let missing = || block.at.says("a script check needs a command");
        let mut words = vec![block.get("command")?.ok_or_else(missing)?];
        words.extend(block.list("args")?);
        let homeless = || block.at.says("a group's script check needs a task to run in; set task");
        let task = self.evident_task().ok_or_else(homeless)?;
        let site = Site { task: Some(task), ..*self };

        let mut command = Vec::new();
        for word in &words {
            command.push(word.at.holds(site.interpolate(word, Use::Command)?.render()));
        }
        if let Some(flaw) = flaw(&command) {
            self.warn(block.at, format!("this check is left out: {flaw}"));
            return Ok(None);
        }
        self.warn_of_lost_variables(&command);
        let is_at_home = home.is_some_and(|home| home.name == task.name);
        Ok(Some(Script {
            command: command.into_iter().map(|word| NestedText(word.value)).collect(),
            container: (!is_at_home).then(|| task.container.clone()),
            exec: ExecMode::default(),
        }))
    }

    /// Variables that Nomad would have put in the arguments, or in the script's environment.
    fn warn_of_lost_variables(&self, command: &[Located<String>]) {
        let is_shell = |word: &Located<String>| {
            word.value.rsplit('/').next().is_some_and(|it| SHELLS.contains(&it))
        };
        let has_shell = command.iter().any(is_shell);
        for Located { at, value } in command {
            if value.contains("$NOMAD_") {
                self.warn(*at, "nothing sets $NOMAD_... in a pod; write it in braces, or set it in the container");
            }
            if !has_shell && value.split("$${").skip(1).any(is_shell_variable) {
                self.warn(
                    *at,
                    "no shell runs this, so its ${...} stays as it is written; run it with sh -c",
                );
            }
        }
    }
}

/// Whether the text after a `${` is a shell's, and so has had no warning of its own.
fn is_shell_variable(inside: &str) -> bool {
    inside
        .split_once('}')
        .is_some_and(|(name, _)| !name.starts_with("NOMAD_") && !name.contains('.'))
}

/// Why the API server would refuse a command.
fn flaw(command: &[Located<String>]) -> Option<&'static str> {
    let mut words = command.iter().map(|word| word.value.as_str());
    if command.len() > MAX_ARGUMENTS || words.clone().any(|word| word.len() > MAX_ARGUMENT) {
        Some("a command has at most 64 words of 8192 bytes")
    } else if words.clone().any(|word| word.contains("${pod.annotations.")) {
        Some("a command may not hold ${pod.annotations.KEY}")
    } else if words.next().is_none_or(|program| program.is_empty() || program.starts_with('-')) {
        Some("a command starts with a program's name or path")
    } else {
        None
    }
}
