//! Notices text that is not what Nomad would have been given: the markers of a template that was
//! never rendered, and characters that were lost to the file's encoding.

use crate::{
    convert::source::{At, Result, Warnings},
    model::text::head,
};

/// The delimiters of Go's templates, Jinja, ERB, Levant and Nomad Pack.
const DELIMITERS: [(&str, &str); 4] = [("{{", "}}"), ("{%", "%}"), ("<%", "%>"), ("[[", "]]")];

pub fn check(warnings: &Warnings, at: At, text: &str) -> Result<()> {
    warn_of_markers(warnings, at, text, &DELIMITERS)
}

/// A command such as `docker inspect` takes a Go template of its own, so that marker is no loss.
pub fn check_argument(warnings: &Warnings, at: At, text: &str) -> Result<()> {
    let (of_go, others) = DELIMITERS.split_at(1);
    if let Some(marker) = marker(text, of_go) {
        warnings.mention(
            at,
            format!(
                "{} is passed to the command as it is written; if it is not meant for the command, \
             render the job's file",
                head(marker, 60)
            ),
        );
    }
    warn_of_markers(warnings, at, text, others)
}

fn warn_of_markers(
    warnings: &Warnings,
    at: At,
    text: &str,
    delimiters: &[(&str, &str)],
) -> Result<()> {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(at.says("this text, or a variable in it, is not UTF-8; save the file as UTF-8"));
    }
    if let Some(marker) = marker(text, delimiters) {
        warnings.add(at, format!(
            "{} looks like an unrendered template, and stays as it is written; render the job's \
             file, or leave out --strict if the job runs with this text",
            head(marker, 60)
        ));
    }
    Ok(())
}

fn marker<'a>(text: &'a str, delimiters: &[(&str, &str)]) -> Option<&'a str> {
    delimiters.iter().find_map(|&(opening, closing)| {
        let mut starts = text.match_indices(opening).map(|(start, _)| start);
        let start = starts.find(|start| opening != "[[" || is_action(&text[start + 2..]))?;
        let length = text[start..].find(closing)? + closing.len();
        Some(&text[start..start + length])
    })
}

/// Whether what follows `[[` is a template's, and not a shell's test, a character class or a list.
fn is_action(inside: &str) -> bool {
    let inside = inside.strip_prefix("- ").unwrap_or(inside).trim_start();
    inside.starts_with(|c: char| c == '.' || c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_alone_are_no_marker() {
        for text in ["[[ -f /a ]]", "[[ $a = b ]]", "[[:space:]]", "[[1], [2]]", r#"{"a":{}}"#] {
            assert_eq!(marker(text, &DELIMITERS), None);
        }
        for text in ["[[ .a ]]", "[[- var \"a\" . ]]", "{{a}}", "{% if a %}", "<%= a %>"] {
            assert_eq!(marker(&format!("x={text},"), &DELIMITERS), Some(text));
        }
    }
}
