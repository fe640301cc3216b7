//! Holds the text of a job file, and the errors and warnings that point at places in it.

use std::{cell::RefCell, collections::BTreeSet, fmt, io::Read, path::Path};

/// Far more than any job needs, and little enough to parse at once.
const MAX_BYTES: u64 = 4 << 20;

/// The way round whatever keeps a file from being read.
pub const USE_JSON: &str =
    "for a job that is running, use: nomad job inspect JOB | proconsul convert -";

/// The text of one job file, with no byte order mark and with `\n` for every line end.
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    /// Reads no more than the limit, so that an endless stream is refused too.
    pub fn read(name: &str, input: impl Read) -> Result<Self, Diagnostic> {
        let mut bytes = Vec::new();
        let size = input.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        if size.map_err(|error| Diagnostic::about(name, error))? as u64 > MAX_BYTES {
            return Err(Diagnostic::about(
                name,
                "is over 4 MiB, which is too large for a job file",
            ));
        }
        // A byte order mark chooses the encoding. Bytes that mean nothing in it become U+FFFD.
        let source = Self::new(name, &encoding_rs::UTF_8.decode(&bytes).0);
        // UTF-16 with no byte order mark is valid UTF-8, full of NULs.
        match source.text.find('\0').map(At) {
            Some(at) => {
                Err(source.locate(&at.says("this is not UTF-8 text; save the file as UTF-8")))
            }
            None => Ok(source),
        }
    }

    pub(super) fn is_too_large(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.len() > MAX_BYTES)
    }

    fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let later_lines = text.match_indices('\n').map(|(offset, _)| offset + 1);
        Self { name: name.into(), line_starts: [0].into_iter().chain(later_lines).collect(), text }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// HCL never starts with a brace, but a template's `{{`, `{%` or `{#` may.
    pub(super) fn is_json(&self) -> bool {
        self.text.trim_start().strip_prefix('{').is_some_and(|it| !it.starts_with(['{', '%', '#']))
    }

    /// Where the first character is that could not be decoded.
    pub(super) fn first_damage(&self) -> Option<At> {
        self.text.find(char::REPLACEMENT_CHARACTER).map(At)
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn locate(&self, finding: &Finding) -> Diagnostic {
        let offset = self.text.floor_char_boundary(finding.at.0);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let column = self.text[self.line_starts[line - 1]..offset].chars().count() + 1;
        Diagnostic::about(&format!("{}:{line}:{column}", self.name), &finding.message)
    }
}

/// An error or a warning as the user sees it.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Diagnostic {
    place: String,
    message: String,
}

impl Diagnostic {
    /// A message may quote the file, which must not steer the terminal.
    pub fn about(place: &str, message: impl fmt::Display) -> Self {
        Self { place: place.into(), message: message.to_string().replace(char::is_control, " ") }
    }
}

/// A place in a [`Source`], in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct At(pub usize);

impl At {
    pub fn says(self, message: impl Into<String>) -> Finding {
        Finding { at: self, message: message.into() }
    }

    pub fn holds<T>(self, value: T) -> Located<T> {
        Located { at: self, value }
    }
}

/// A value, and where the file gives it.
#[derive(Clone, Copy, Debug)]
pub struct Located<T> {
    pub at: At,
    pub value: T,
}

/// Something to say about a place. Returned, it is an error. In [`Warnings`], it is a warning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub at: At,
    pub message: String,
}

impl Finding {
    pub fn with_hint(self, hint: &str) -> Self {
        self.at.says(format!("{}; {hint}", self.message))
    }
}

pub type Result<T, E = Finding> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The service will be reached, checked or stopped in another way than the job says.
    Loss,
    /// Nomad ignored the setting too, only a name changes, or the setting belongs elsewhere.
    Harmless,
}

pub struct Warning {
    pub diagnostic: Diagnostic,
    pub severity: Severity,
}

impl Warning {
    pub fn is_loss(&self) -> bool {
        self.severity == Severity::Loss
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = if self.is_loss() { "" } else { " (allowed by --strict)" };
        write!(f, "{}{ending}", self.diagnostic)
    }
}

/// One file's warnings, in its order. What a `dynamic` block repeats is said once.
#[derive(Default)]
pub struct Warnings(RefCell<BTreeSet<(Finding, Severity)>>);

impl Warnings {
    /// Warns of a loss.
    pub fn add(&self, at: At, message: impl Into<String>) {
        self.0.borrow_mut().insert((at.says(message), Severity::Loss));
    }

    /// Warns of something harmless.
    pub fn mention(&self, at: At, message: impl Into<String>) {
        self.0.borrow_mut().insert((at.says(message), Severity::Harmless));
    }

    pub fn locate(&self, source: &Source) -> Vec<Warning> {
        let locate = |(finding, severity): &(_, _)| Warning {
            diagnostic: source.locate(finding),
            severity: *severity,
        };
        self.0.borrow().iter().map(locate).collect()
    }
}
