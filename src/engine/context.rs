//! What every component may read.

use std::sync::Arc;

use super::cache::Cache;
use crate::model::{settings::Settings, time::Timestamp};

pub struct Context {
    pub settings: Arc<Settings>,
    pub cache: Cache,
    /// The pause annotation on the Lease.
    pub pause: Option<String>,
    /// The time that came with the input or the poll in hand.
    pub now: Timestamp,
}
