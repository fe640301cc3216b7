//! Reads a job in the JSON of Nomad's API, as `nomad job inspect` and `nomad job run -output` print
//! it. Nomad has already evaluated such a job.
//!
//! ```text
//! text ──parse──▶ Value ──server::undo──▶ Node (a value and its place) ──▶ JsonBlock
//! ```

mod block;
mod keys;
mod node;
mod server;

use serde_json::Value;

use self::{block::JsonBlock, node::Node};
use super::{
    source::{At, Result, USE_JSON},
    value::parse_json,
};

pub struct Document<'a> {
    text: &'a str,
    value: Value,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut value = parse_json(text).map_err(|error| error.with_hint(USE_JSON))?;
        match value.get_mut("Job") {
            Some(job) => server::undo(job),
            None => server::undo(&mut value),
        }
        Ok(Self { text, value })
    }

    /// The job is under the key `Job`, or is the whole document, as with `inspect -json`.
    pub fn job(&self) -> Result<JsonBlock<'_>> {
        let root = Node::root(&self.value, self.text);
        let inner = root.members().into_iter().find(|(key, _)| key.eq_ignore_ascii_case("job"));
        let job = JsonBlock::new("job", inner.map_or(root, |(_, job)| job));
        if !job.has("group") {
            return Err(At(0).says("this JSON has no job with TaskGroups").with_hint(USE_JSON));
        }
        Ok(job)
    }
}
