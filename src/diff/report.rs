//! What a diff has found, as text for people and as JSON for programs.

use std::fmt;

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub differences: Vec<Difference>,
    /// What is in Consul, and would be neither updated nor removed.
    pub left_alone: Vec<Difference>,
    pub unchanged: usize,
    pub warnings: Vec<String>,
    /// Each of these makes the report incomplete.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    #[serde(rename = "action")]
    pub kind: Kind,
    pub service: String,
    pub id: String,
    pub registry: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The Kubernetes object that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Add,
    Change,
    Remove,
    Leave,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for difference in self.differences.iter().chain(&self.left_alone) {
            difference.fmt(f)?;
        }
        let count = |kind| self.differences.iter().filter(|it| it.kind == kind).count();
        let [added, changed, removed] = [Kind::Add, Kind::Change, Kind::Remove].map(count);
        let (unchanged, left) = (self.unchanged, self.left_alone.len());
        writeln!(
            f,
            "{added} to add, {changed} to change, {removed} to remove, {unchanged} unchanged, {left} left alone."
        )
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.kind {
            Kind::Add => '+',
            Kind::Change => '~',
            Kind::Remove => '-',
            Kind::Leave => '?',
        };
        write!(f, "{sign} {} {}", self.service.escape_debug(), self.id.escape_debug())?;
        if let Some(source) = &self.source {
            write!(f, " of {source}")?;
        }
        match &self.node {
            Some(node) => writeln!(f, " on node {node}")?,
            None => writeln!(f, " at {}", self.registry)?,
        }
        self.details.iter().try_for_each(|detail| writeln!(f, "    {detail}"))
    }
}
