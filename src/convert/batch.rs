//! Converts the files of one run. Each file is converted by itself, so its resources are the same
//! whatever other files the run has. The run only notices what several files get wrong together.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    emit,
    hcl::{self, HclBlock, Inputs, Variables},
    job::{self, Job},
    json,
    source::{Diagnostic, Result, Severity, Source, Warning, Warnings},
    work::WorkLimit,
};

pub struct Conversion {
    /// YAML documents for `kubectl apply`.
    pub manifests: String,
    pub warnings: Vec<Warning>,
}

pub struct Batch<'a> {
    variables: &'a Variables,
    /// The given variables that some file declares.
    declared: BTreeSet<&'a str>,
    /// Whether a file has failed, perhaps before its variables were seen.
    has_failed: bool,
    /// The first file to use each name that must be unique in a namespace.
    owners: BTreeMap<String, String>,
}

impl<'a> Batch<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self { variables, declared: BTreeSet::new(), has_failed: false, owners: BTreeMap::new() }
    }

    /// Takes a file, or the reason why it could not be read.
    pub fn convert(&mut self, file: Result<Source, Diagnostic>) -> Result<Conversion, Diagnostic> {
        let conversion =
            file.and_then(|source| self.conversion(&source).map_err(|it| source.locate(&it)));
        self.has_failed |= conversion.is_err();
        conversion
    }

    /// Reports the given variables that no file declares. A misspelt name would leave the default
    /// in force. A variable file may serve more jobs than the run has, so it gets only a warning.
    pub fn finish(self) -> Result<Vec<Warning>, Diagnostic> {
        let mut warnings = Vec::new();
        for (name, given) in self.variables.iter() {
            if self.declared.contains(name) || given.origin == hcl::Origin::Environment {
                continue;
            }
            let message = "no file declares this variable; check its spelling";
            let diagnostic = Diagnostic::about(&given.origin.describe(name), message);
            if given.origin == hcl::Origin::Flag && !self.has_failed {
                return Err(diagnostic);
            }
            warnings.push(Warning { diagnostic, severity: Severity::Loss });
        }
        Ok(warnings)
    }

    fn conversion(&mut self, source: &Source) -> Result<Conversion> {
        let (warnings, work) = (Warnings::default(), WorkLimit::default());
        if let Some(at) = source.first_damage() {
            warnings.mention(at, "this is not UTF-8, so some characters could not be read");
        }
        let job = self.read_job(source, &work)?;
        let output = emit::convert(&job, &warnings, &work)?;
        for claim in output.claims {
            if let Some(owner) = self.owners.get(&claim.value) {
                warnings.add(claim.at, format!(
                    "{} also comes from {owner}; apply the two jobs in different namespaces, or rename one",
                    claim.value
                ));
            } else {
                self.owners.insert(claim.value, source.name().into());
            }
        }
        Ok(Conversion { manifests: output.manifests, warnings: warnings.locate(source) })
    }

    fn read_job(&mut self, source: &Source, work: &WorkLimit) -> Result<Job> {
        if source.is_json() {
            return job::read(&json::Document::parse(source.text())?.job()?);
        }
        let body = hcl::parse_job(source.text())?;
        let inputs = Inputs::new(&body, self.variables, work)?;
        let names = self.variables.iter().map(|(name, _)| name);
        self.declared.extend(names.filter(|name| inputs.declares(name)));
        job::read_file(&HclBlock::file(&body, &inputs))
    }
}
