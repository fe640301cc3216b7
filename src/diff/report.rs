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

impl Report {
    /// A mistyped namespace would otherwise look like a Consul that is up to date.
    pub(super) fn warn_if_empty(&mut self) {
        let compared = self.differences.len() + self.left_alone.len() + self.unchanged;
        if compared == 0 && self.errors.is_empty() {
            let advice = "there was no instance to compare; check --namespace, --namespaces and \
                          --context, and for the catalog sync, give --config";
            self.warnings.push(advice.into());
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_warns_if_it_compared_nothing_and_no_error_says_why() {
        let reports = [
            Report::default(),
            Report { unchanged: 1, ..Report::default() },
            Report { errors: vec!["Consul is down".into()], ..Report::default() },
        ];
        let warnings = reports.map(|mut report| {
            report.warn_if_empty();
            report.warnings.len()
        });
        assert_eq!(warnings, [1, 0, 0]);
    }
}
