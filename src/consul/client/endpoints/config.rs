//! The endpoints under `/v1/config`, which hold the configuration entries.

use serde::de::IgnoredAny;

use crate::consul::client::request::Get;

/// Reads a service's defaults, which most services lack. The servers refuse a token that may not
/// read the service, whether or not the entry or the service exists.
pub fn service_defaults(name: &str) -> Get<IgnoredAny> {
    Get::new(&["config", "service-defaults", name])
}
