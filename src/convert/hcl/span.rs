//! Finds where a piece of HCL syntax is in its file, so that a message can point at it.

use hcl_edit::Span;

use crate::convert::source::At;

pub fn start(node: &impl Span) -> At {
    At(node.span().map_or(0, |span| span.start))
}
