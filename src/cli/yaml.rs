//! The one place that knows the YAML library, which is no longer maintained.

use serde::{Serialize, de::DeserializeOwned};

pub fn to_string(value: &impl Serialize) -> Result<String, String> {
    serde_yaml::to_string(value).map_err(|error| error.to_string())
}

/// An error names the field and its line.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = text.trim_start_matches('\u{feff}');
    // Only an untyped pass refuses a key that is given twice, and does not let the last one win.
    serde_yaml::from_str::<serde_yaml::Value>(text)
        .and_then(|_| serde_yaml::from_str(text))
        .map_err(|error| {
            // The library leaves out a position at the very start.
            let message = error.to_string();
            let place = if message.contains(" at line ") { "" } else { " at line 1" };
            let hint = if text.contains(['\t', '\u{a0}']) {
                "; replace tabs and no-break spaces with plain spaces"
            } else {
                ""
            };
            format!("{message}{place}{hint}")
        })
}

/// Each document of a stream, such as a file of manifests.
pub fn documents(text: &str) -> Result<Vec<serde_json::Value>, String> {
    let all = serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let all: Result<_, _> = all.map(serde::Deserialize::deserialize).collect();
    all.map_err(|error| error.to_string())
}
