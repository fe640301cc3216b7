//! Keeps the static token and the TLS set-up current, by reading their files again as they change.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use secrecy::SecretString;

use super::{
    credentials::Credentials,
    error::{Error, ErrorKind},
    pools::Pools,
    tls::TlsMaterial,
};

const REREAD_EVERY: Duration = Duration::from_secs(1);

/// The credentials as they were last read, and the connections that use them.
pub struct ClientConfig {
    pub(super) token: Option<SecretString>,
    pub(super) pools: Pools,
    /// What is wrong with the files, while older credentials stand in for them.
    pub(super) fault: Option<String>,
}

pub struct Access {
    credentials: Credentials,
    loaded: Mutex<Option<Loaded>>,
}

struct Loaded {
    read_at: Instant,
    material: Option<TlsMaterial>,
    config: Result<Arc<ClientConfig>, Error>,
}

impl Access {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, loaded: Mutex::default() }
    }

    pub fn config(&self) -> Result<Arc<ClientConfig>, Error> {
        let mut slot = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match slot.take() {
            Some(loaded) if loaded.read_at.elapsed() < REREAD_EVERY => loaded,
            stale => self.reread(stale),
        };
        slot.insert(loaded).config.clone()
    }

    /// The files are small and local, so reading them does not hold up the runtime.
    fn reread(&self, old: Option<Loaded>) -> Loaded {
        let (old_material, old_config) =
            old.map(|old| (old.material, old.config.ok())).unwrap_or_default();
        let load = || -> Result<_, String> {
            let (token, material) = (self.credentials.token.read()?, self.credentials.tls.read()?);
            let pools = match &old_config {
                Some(old) if old_material.as_ref() == Some(&material) && !old.pools.is_spent() => {
                    old.pools.clone()
                }
                old => {
                    let rotation = old.as_ref().map_or(0, |old| old.pools.rotation + 1);
                    Pools::new(material.config(&self.credentials.tls)?, rotation)
                }
            };
            Ok((Some(material), Ok(Arc::new(ClientConfig { token, pools, fault: None }))))
        };
        let (material, config) = load().unwrap_or_else(|why| match old_config {
            // A change of files that is half done must not cut us off from Consul.
            Some(old) => {
                if old.fault.as_ref() != Some(&why) {
                    tracing::warn!("keeping the Consul credentials in use: {why}");
                }
                let (token, pools) = (old.token.clone(), old.pools.clone());
                (old_material, Ok(Arc::new(ClientConfig { token, pools, fault: Some(why) })))
            }
            None => (None, Err(ErrorKind::CredentialsInvalid.because(why))),
        });
        Loaded { read_at: Instant::now(), material, config }
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;
    use crate::consul::client::credentials::TokenSource;

    #[test]
    fn a_file_that_breaks_leaves_the_last_token_in_use() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let access = Access::new(Credentials {
            token: TokenSource::File(file.path().into()),
            ..Credentials::default()
        });
        let mut loaded = None;
        for (text, expected) in
            [("", None), ("old", Some("old")), ("", Some("old")), ("new", Some("new"))]
        {
            std::fs::write(&file, text).unwrap();
            let reread = access.reread(loaded.take());
            let config = loaded.insert(reread).config.clone().ok();
            assert_eq!(
                config.as_ref().map(|c| c.token.as_ref().unwrap().expose_secret()),
                expected
            );
        }
    }
}
