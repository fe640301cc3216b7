//! Reads the annotation that pauses restarts.

use k8s_openapi::jiff;

use crate::{
    api::PAUSE_ANNOTATION,
    model::{
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pause<'a> {
    Off,
    On,
    Until(Timestamp),
    /// Whoever wrote this wanted a pause, so it is one.
    Unreadable(&'a str),
}

impl<'a> From<Option<&'a str>> for Pause<'a> {
    fn from(value: Option<&'a str>) -> Self {
        match value {
            None | Some("false") => Self::Off,
            Some("true") => Self::On,
            Some(value) => match value.trim().parse::<jiff::Timestamp>() {
                Ok(end) => Self::Until(end.into()),
                Err(_) => Self::Unreadable(value),
            },
        }
    }
}

/// The hold that this value of the annotation puts on restarts. `bearer` names what carries it.
pub fn hold(value: Option<&str>, bearer: &str, now: Timestamp) -> Option<Problem> {
    let how = match Pause::from(value) {
        Pause::Off => return None,
        Pause::Until(end) if end <= now => return None,
        Pause::On => String::new(),
        Pause::Until(end) => format!(" until {end}"),
        Pause::Unreadable(value) => {
            format!(", whose value {value:.64?} is not true, false or an RFC 3339 time")
        }
    };
    Some(Reason::Paused.because(format!("{bearer} is paused by {PAUSE_ANNOTATION}{how}")))
}

pub fn is_unreadable(value: Option<&str>) -> bool {
    matches!(value.into(), Pause::Unreadable(_))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::at;

    #[test]
    fn only_false_and_a_past_time_let_restarts_through() {
        for (value, paused, unreadable) in [
            (None, false, false),
            (Some("false"), false, false),
            (Some("1970-01-01T00:01:00Z"), false, false),
            (Some("1970-01-01T01:01:01+01:00"), true, false),
            (Some("true"), true, false),
            (Some("False"), true, true),
            (Some(""), true, true),
            (Some("1970-01-01"), true, true),
        ] {
            assert_eq!(hold(value, "the pod", at(60.0)).is_some(), paused, "{value:?}");
            assert_eq!(is_unreadable(value), unreadable, "{value:?}");
        }
    }
}
