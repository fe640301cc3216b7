//! When a check has really passed.

use crate::model::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Passes {
    pub first: Timestamp,
    pub latest: Timestamp,
    /// When its present run of passes began. Unset if it has failed since the latest.
    pub unbroken_since: Option<Timestamp>,
}

impl Passes {
    pub(super) fn note(passes: &mut Option<Self>, is_pass: bool, now: Timestamp) {
        if is_pass {
            let passes =
                passes.get_or_insert(Self { first: now, latest: now, unbroken_since: None });
            passes.latest = now;
            passes.unbroken_since.get_or_insert(now);
        } else if let Some(passes) = passes {
            passes.unbroken_since = None;
        }
    }
}
