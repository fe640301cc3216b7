//! The token and the TLS set-up for calls to Consul, read again when their files change.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use secrecy::{ExposeSecret, SecretString};

use super::tls::{TlsFiles, TlsMaterial};
use crate::model::{
    problem::{Problem, Reason},
    text::with_causes,
};

const REREAD_EVERY: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// An agent with no leader holds each write for 7 s, and reads wait behind it.
const CALL_TIMEOUT: Duration = Duration::from_secs(12);

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub token: TokenSource,
    pub tls: TlsFiles,
}

#[derive(Clone, Debug, Default)]
pub enum TokenSource {
    #[default]
    Anonymous,
    Value(SecretString),
    File(PathBuf),
}

/// All that one call needs.
pub struct ClientConfig {
    pub token: Option<SecretString>,
    pub pools: Pools,
    /// What is wrong with the files, while older credentials stand in for them.
    pub fault: Option<String>,
}

#[derive(Clone)]
pub struct Pools {
    /// By how many idle connections each keeps to an address: one, eight, one and none.
    pub polls: reqwest::Client,
    pub wide: reqwest::Client,
    pub narrow: reqwest::Client,
    pub fresh: reqwest::Client,
    /// Which of a name's addresses is dialled first.
    turn: usize,
    is_spent: Arc<AtomicBool>,
}

/// Resolves a name that lists several servers, as a headless Service does, to each in turn.
struct Rotation(usize);

impl Resolve for Rotation {
    fn resolve(&self, name: Name) -> Resolving {
        let turn = self.0;
        Box::pin(async move {
            let mut found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.sort();
            let first = turn.checked_rem(found.len()).unwrap_or(0);
            found.rotate_left(first);
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

pub struct Access {
    credentials: Credentials,
    loaded: Mutex<Option<Loaded>>,
}

struct Loaded {
    read_at: Instant,
    material: Option<TlsMaterial>,
    session: Result<Arc<ClientConfig>, Problem>,
}

impl Access {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, loaded: Mutex::default() }
    }

    pub fn session(&self) -> Result<Arc<ClientConfig>, Problem> {
        let mut slot = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = match slot.take() {
            Some(loaded) if loaded.read_at.elapsed() < REREAD_EVERY => loaded,
            stale => self.reread(stale),
        };
        slot.insert(loaded).session.clone()
    }

    /// The files are small and local, so reading them does not hold up the runtime.
    fn reread(&self, old: Option<Loaded>) -> Loaded {
        let (old_material, old_session) =
            old.map(|old| (old.material, old.session.ok())).unwrap_or_default();
        let load = || -> Result<_, String> {
            let (token, material) = (self.credentials.token.read()?, self.credentials.tls.read()?);
            let pools = match &old_session {
                Some(old) if old_material.as_ref() == Some(&material) && !old.pools.is_spent() => {
                    old.pools.clone()
                }
                old => {
                    let turn = old.as_ref().map_or(0, |old| old.pools.turn + 1);
                    Pools::new(&material.config(&self.credentials.tls)?, turn)?
                }
            };
            Ok((Some(material), Ok(Arc::new(ClientConfig { token, pools, fault: None }))))
        };
        let (material, session) = load().unwrap_or_else(|why| match old_session {
            // A rotation that is half done must not cut us off from Consul.
            Some(old) => {
                if old.fault.as_ref() != Some(&why) {
                    tracing::warn!("keeping the Consul credentials in use: {why}");
                }
                let (token, pools) = (old.token.clone(), old.pools.clone());
                (old_material, Ok(Arc::new(ClientConfig { token, pools, fault: Some(why) })))
            }
            None => (None, Err(Reason::ConsulCredentialsInvalid.because(why))),
        });
        Loaded { read_at: Instant::now(), material, session }
    }
}

impl TokenSource {
    fn read(&self) -> Result<Option<SecretString>, String> {
        let (text, place) = match self {
            Self::Anonymous => return Ok(None),
            Self::Value(value) => (value.clone(), "CONSUL_HTTP_TOKEN".to_owned()),
            Self::File(path) => {
                let place = format!("the token file {}", path.display());
                let text = std::fs::read_to_string(path)
                    .map_err(|e| format!("cannot read {place}: {e}"))?;
                (text.into(), place)
            }
        };
        let token = text.expose_secret().trim_start_matches('\u{feff}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{place} must hold one token, the SecretID, and nothing else"));
        }
        Ok(Some(token.into()))
    }
}

impl Pools {
    /// Has later calls dial anew, starting at the next server.
    pub fn spend(&self) {
        self.is_spent.store(true, Ordering::Relaxed);
    }

    fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed)
    }

    fn new(tls: &rustls::ClientConfig, turn: usize) -> Result<Self, String> {
        let build = |idle| {
            let mut builder = reqwest::Client::builder();
            // New connections keep the resolver's own order, which shows a name that lists several agents.
            if idle > 0 {
                builder = builder.dns_resolver(Rotation(turn));
            }
            builder
                .tls_backend_preconfigured(tls.clone())
                // Either would carry the token to a host that nobody named.
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent(concat!("proconsul/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(CALL_TIMEOUT)
                .pool_max_idle_per_host(idle)
                .build()
                .map_err(|error| with_causes(&error))
        };
        let (polls, wide, narrow, fresh) = (build(1)?, build(8)?, build(1)?, build(0)?);
        Ok(Self { polls, wide, narrow, fresh, turn, is_spent: Arc::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_read_as_editors_save_it_and_never_echoed() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            TokenSource::File(file.path().into())
                .read()
                .map(|t| t.unwrap().expose_secret().to_owned())
        };
        for text in ["s3cret", "s3cret\n", " s3cret \r\n\r\n", "\u{feff}s3cret"] {
            assert_eq!(read(text).unwrap(), "s3cret");
        }
        for text in ["", "\n", "SecretID: s3cret", "s3cret\ns3cret"] {
            let error = read(text).unwrap_err();
            assert!(error.contains("must hold one token") && !error.contains("s3cret"), "{error}");
        }
    }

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
            let session = loaded.insert(reread).session.clone().ok();
            assert_eq!(
                session.as_ref().map(|s| s.token.as_ref().unwrap().expose_secret()),
                expected
            );
        }
    }
}
