//! Holds the values that the user gives to the jobs' variables.

use std::collections::BTreeMap;

use serde_json::Value;

const PREFIX: &str = "NOMAD_VAR_";

/// As in Nomad, a flag overrides a file, and a file overrides the environment.
#[derive(Default)]
pub struct Variables(BTreeMap<String, Given>);

pub struct Given {
    pub origin: Origin,
    /// From a flag or the environment this is a string, which the variable's type may have parsed.
    pub value: Value,
}

#[derive(PartialEq, Eq)]
pub enum Origin {
    Environment,
    File(String),
    Flag,
}

impl Variables {
    /// Takes the `NOMAD_VAR_*` among these variables of the environment.
    pub fn from_environment(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut variables = Self::default();
        for (name, text) in environment {
            if let Some(name) = name.strip_prefix(PREFIX) {
                variables.give(name.into(), Origin::Environment, text.into());
            }
        }
        variables
    }

    pub fn set_by_flag(&mut self, name: String, text: String) {
        self.give(name, Origin::Flag, text.into());
    }

    /// Among values of the same rank, the last one counts.
    pub(super) fn give(&mut self, name: String, origin: Origin, value: Value) {
        if self.0.get(&name).is_none_or(|known| known.origin.rank() <= origin.rank()) {
            self.0.insert(name, Given { origin, value });
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Given> {
        self.0.get(name)
    }

    pub(in crate::convert) fn iter(&self) -> impl Iterator<Item = (&str, &Given)> {
        self.0.iter().map(|(name, given)| (name.as_str(), given))
    }
}

impl Given {
    /// The value as it was typed, unless it is from a file, where it has been parsed already.
    pub fn text(&self) -> Option<&str> {
        self.value.as_str().filter(|_| !matches!(self.origin, Origin::File(_)))
    }
}

impl Origin {
    /// Says where the user gave the variable `name`.
    pub fn describe(&self, name: &str) -> String {
        match self {
            Self::Environment => format!("{PREFIX}{name}"),
            Self::File(file) => format!("{name} in {file}"),
            Self::Flag => format!("--var {name}"),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Environment => 0,
            Self::File(_) => 1,
            Self::Flag => 2,
        }
    }
}
