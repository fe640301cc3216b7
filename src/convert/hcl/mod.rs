//! HCL2, as Nomad evaluates it.
//!
//! ```text
//! text ──parse──▶ Body ──▶ Block ──asks for a field──▶ Scope ──▶ Inputs (var.*, local.*)
//! ```
//!
//! `hcl-edit` parses. Evaluation is done here, because a job needs three things that a general
//! evaluator lacks. An unknown name such as `attr.cpu.arch` is no error, but stays in the text for
//! Nomad's client to fill in. A field is evaluated only when it is asked for, so a `file()` in a
//! task's template is no obstacle. And every value keeps its place, for warnings to point at.

mod block;
mod eval;
mod format;
mod functions;
mod inputs;
mod template;
mod value;

use hcl_edit::{Span, structure::Body};

use super::source::{At, Finding, Result};
pub use block::{Block, Pair};
pub use inputs::{Inputs, Variables};

/// The parser itself refuses what is nested more than 64 deep.
pub fn parse(text: &str) -> Result<Body> {
    hcl_edit::parser::parse_body(text).map_err(|error| {
        let hint = hint(text, error.line()).map(|hint| format!("; {hint}")).unwrap_or_default();
        At(error.location().offset()).says(format!("{}{hint}", error.message()))
    })
}

/// What to do about the usual reasons for a file not being HCL2, given the line that failed.
fn hint(text: &str, line: &str) -> Option<&'static str> {
    let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    let key = line.split_once('=').map_or("", |(key, _)| key.trim());
    let is_quoted_or_dotted = key.starts_with('"') || key.contains('.') && !key.contains(' ');
    let hints = [
        (has(&["\r"]), "save the file with LF or CRLF line ends"),
        (line.contains(|c: char| c.is_control() && c != '\t'), "remove the control characters"),
        (has(&["\u{a0}", "“", "”"]), "replace no-break spaces and curly quotes with plain ones"),
        (has(&["[[", "{{", "{%"]), "if this is a template of a job, render it first"),
        (text.trim_start().starts_with('{'), "JSON is not supported, so give the job's HCL file"),
        (is_quoted_or_dotted, "a key with quotes or dots needs a map, as in meta = {"),
        (has(&["<<"]) && line.ends_with([' ', '\t']), "remove the spaces after the heredoc's name"),
        (
            line.replace("\\\"", "").matches('"').count() % 2 == 1,
            "a string may lack its closing quote",
        ),
        (has(&["${"]), "render a template first, or write $${ for a ${ that is not HCL's"),
    ];
    hints.into_iter().find_map(|(applies, hint)| applies.then_some(hint))
}

fn start(node: &impl Span) -> At {
    At(node.span().map_or(0, |span| span.start))
}

/// Why an expression has no value.
enum Failure {
    /// Nomad would fail too, so `try` and `can` may go on.
    Invalid(Finding),
    /// Nomad might have a value, so going on could give another result than it does.
    Unknowable(Finding),
}

impl From<Finding> for Failure {
    fn from(finding: Finding) -> Self {
        Self::Invalid(finding)
    }
}

impl From<Failure> for Finding {
    fn from(failure: Failure) -> Self {
        let (Failure::Invalid(finding) | Failure::Unknowable(finding)) = failure;
        finding
    }
}

#[cfg(test)]
mod tests;
