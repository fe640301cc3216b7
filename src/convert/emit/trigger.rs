//! Converts a `check_restart` block, which says when a failing check triggers a restart.

use super::{context::Context, field};
use crate::{
    api::GoDuration,
    convert::{
        job::{CheckRestart, Deferred},
        source::{At, Result},
    },
};

const FIELDS: &[&str] = &["limit", "grace", "ignore_warnings"];

#[derive(Clone, Copy, Default)]
pub struct Trigger {
    /// Where the block is, if there is one.
    pub at: Option<At>,
    pub limit: Option<u16>,
    pub grace: Option<GoDuration>,
    pub ignore_warnings: bool,
}

impl Trigger {
    pub fn new(cx: &Context<'_>, block: &Deferred<Option<CheckRestart>>) -> Result<Self> {
        let Some(block) = block.get()? else { return Ok(Self::default()) };
        cx.warn_of_other_fields(&block.set_fields, FIELDS, "a CheckRestart");
        Ok(Self {
            at: Some(block.at),
            limit: field::count(cx, &block.limit)?.map(|it| it.value).filter(|&limit| limit > 0),
            grace: block.grace.value()?,
            ignore_warnings: block.ignore_warnings.is_true()?,
        })
    }

    /// As in Nomad, a check cannot undo its service's limit or `ignore_warnings`.
    pub fn over(self, service: Self) -> Self {
        Self {
            at: self.at.or(service.at),
            limit: self.limit.or(service.limit),
            grace: self.grace.or(service.grace),
            ignore_warnings: self.ignore_warnings || service.ignore_warnings,
        }
    }
}
