//! Parses the text of a job file. When the text is not HCL2, the error suggests what to change.

use hcl_edit::structure::Body;

use crate::convert::source::{At, Result, USE_JSON};

pub fn parse_job(text: &str) -> Result<Body> {
    parse(text).map_err(|error| error.with_hint(USE_JSON))
}

/// The parser itself refuses what is nested more than 64 deep.
pub fn parse(text: &str) -> Result<Body> {
    hcl_edit::parser::parse_body(text).map_err(|error| {
        let hint = hint(error.line()).map(|hint| format!("; {hint}")).unwrap_or_default();
        At(error.location().offset()).says(format!("{}{hint}", error.message()))
    })
}

/// What to do about the usual reasons for a file not being HCL2, given the line that failed.
fn hint(line: &str) -> Option<&'static str> {
    let has = |marks: &[&str]| marks.iter().any(|mark| line.contains(mark));
    let key = line.split_once('=').map_or("", |(key, _)| key.trim());
    let is_quoted_or_dotted = key.starts_with('"') || key.contains('.') && !key.contains(' ');
    let hints = [
        (has(&["\r"]), "save the file with LF or CRLF line ends"),
        (line.contains(|c: char| c.is_control() && c != '\t'), "remove the control characters"),
        (has(&["\u{a0}", "“", "”"]), "replace no-break spaces and curly quotes with plain ones"),
        (has(&["[[", "{{", "{%", "{#", "<%"]), "if this is a template of a job, render it first"),
        (
            is_quoted_or_dotted,
            "this is HCL1, and in HCL2 a key with quotes or dots needs a map, as in meta = {",
        ),
        (
            is_crowded(line),
            "this is HCL1, and HCL2 needs each field and block on a line of its own, with no comma",
        ),
        (has(&["<<"]) && line.ends_with([' ', '\t']), "remove the spaces after the heredoc's name"),
        (
            line.replace("\\\"", "").matches('"').count() % 2 == 1,
            "a string may lack its closing quote",
        ),
        (has(&["${"]), "render a template first, or write $${ for a ${ that is not HCL's"),
    ];
    hints.into_iter().find_map(|(applies, hint)| applies.then_some(hint))
}

/// Whether a line has a block with more than one field in it, or a field that ends in a comma.
fn is_crowded(line: &str) -> bool {
    let outside_strings: String = line.replace("\\\"", "").split('"').step_by(2).collect();
    match outside_strings.split_once('{') {
        Some((head, body)) => {
            !head.contains(['=', '$']) && (body.matches('=').count() > 1 || body.contains(" {"))
        }
        None => outside_strings.contains('=') && outside_strings.trim_end().ends_with(','),
    }
}
