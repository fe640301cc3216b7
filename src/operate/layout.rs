//! Lays out text for a terminal.

use std::fmt::{self, Formatter};

/// Writes rows in columns, each on one line and after `indent`.
pub fn table<R: AsRef<[String]>>(f: &mut Formatter<'_>, indent: &str, rows: &[R]) -> fmt::Result {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.as_ref().get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, |row| row.as_ref().len())).map(width).collect();
    for row in rows {
        let cells = row.as_ref().iter().zip(&widths);
        let cells: Vec<_> = cells.map(|(cell, &width)| format!("{cell:width$}")).collect();
        writeln!(f, "{indent}{}", cells.join("  ").replace('\n', " ").trim_end())?;
    }
    Ok(())
}

/// Writes `text` after `lead`, and its further lines under its first. A pod's output can then not pass
/// for a line of ours.
pub fn hanging(f: &mut Formatter<'_>, lead: &str, text: &str) -> fmt::Result {
    let indent = format!("\n{}", " ".repeat(lead.chars().count()));
    writeln!(f, "{}", format!("{lead}{}", text.trim_end().replace('\n', &indent)).trim_end())
}

/// A number with its noun.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
