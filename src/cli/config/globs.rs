//! One glob, or a list of them.

use serde::Deserialize;
use wildmatch::WildMatch;

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a glob such as \"shop-*\", or a list of them")]
pub enum Globs {
    One(String),
    Many(Vec<String>),
}

impl From<Globs> for Vec<WildMatch> {
    fn from(globs: Globs) -> Self {
        match globs {
            Globs::One(glob) => vec![WildMatch::new(&glob)],
            Globs::Many(globs) => globs.iter().map(|glob| WildMatch::new(glob)).collect(),
        }
    }
}
