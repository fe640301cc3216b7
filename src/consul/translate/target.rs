//! Turns a registry's key into the target of the client's requests.

use crate::{consul::client::Target, model::registry_key::RegistryKey};

/// Any server can answer for the catalog, so a catalog fails over. Failing over replaces the
/// connections of the whole cluster, which a former address must not cause.
pub fn target(key: &RegistryKey) -> Target<'_> {
    Target { url: &key.url, fails_over: key.kind.lists_slowly() && !key.is_former }
}
