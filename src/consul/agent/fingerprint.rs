//! Records in a service's hash which token registered it.
//!
//! An agent syncs a service to the catalog with the token that registered it. Once that token is
//! revoked the catalog stands still, dead pods and all, so a new token must register everything
//! again. With the token in the hash, that follows from the usual comparison, in any later leader.

use secrecy::{ExposeSecret, SecretString};

use crate::model::instance::{HASH_META, Service, short_digest};

/// Salted with the service's ID and cut to 32 bits, it is of no use in recovering the token.
pub fn of(salt: &str, token: Option<&SecretString>) -> String {
    token.map_or_else(String::new, |token| {
        let digest = short_digest(format!("{salt}\n{}", token.expose_secret()).as_bytes());
        format!("-{digest:.8}")
    })
}

pub fn add(service: &mut Service, token: Option<&SecretString>) {
    replace(service, &of(&service.id.to_string(), token));
}

/// Whether [`add`] was done with this token.
pub fn is_of(service: &Service, token: Option<&SecretString>) -> bool {
    split(service).is_none_or(|(_, fingerprint)| fingerprint == of(&service.id.to_string(), token))
}

/// Undoes [`add`].
pub fn erase(service: &mut Service) {
    replace(service, "");
}

/// Leaves the hash as it was planned if its token is current, and unlike any plan if not.
pub fn resolve(service: &mut Service, is_current: bool) {
    replace(service, if is_current { "" } else { "-" });
}

/// The hash as it was planned, and the token's fingerprint.
fn split(service: &Service) -> Option<(&str, &str)> {
    let hash = service.meta.get(HASH_META)?;
    Some(hash.split_at(hash.find('-').unwrap_or(hash.len())))
}

fn replace(service: &mut Service, fingerprint: &str) {
    if let Some((planned, _)) = split(service).filter(|(_, old)| *old != fingerprint) {
        service.meta.set(HASH_META, &format!("{planned}{fingerprint}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::fixtures::{instance, pod};

    #[test]
    fn a_service_matches_its_plan_only_under_the_token_that_registered_it() {
        let planned = instance(&pod("web-1"), json!({})).unwrap().service;
        let tokens = [None, Some(SecretString::from("a")), Some("b".into())];
        for (then, earlier) in tokens.iter().enumerate() {
            for (now, later) in tokens.iter().enumerate() {
                let mut service = planned.clone();
                add(&mut service, earlier.as_ref());
                let is_current = is_of(&service, later.as_ref());
                resolve(&mut service, is_current);
                assert_eq!(service == planned, then == now);
            }
        }
        assert_eq!(of("id", tokens[1].as_ref()), "-610b3f47", "this is stored in Consul");
    }
}
