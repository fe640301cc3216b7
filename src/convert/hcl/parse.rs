//! Parses the text of a job file. When the text is not HCL2, the error suggests what to change.

use hcl_edit::structure::Body;

use crate::convert::source::{At, Result};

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
