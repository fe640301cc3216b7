//! Keeps the tokens from one cluster's logins, in memory and in a Secret.
//!
//! The Secret lets the next leader reuse the tokens. Without it, that leader would have to leak
//! them, or register everything again.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use k8s_openapi::ByteString;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::{
    kubernetes::TokenSecret,
    model::{instance::short_digest, key::Key},
};

/// Who a token is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Holder {
    pub method: String,
    /// A service account, or else the controller.
    pub account: Option<Key>,
}

/// One value of the Secret. Later releases must be able to read it.
#[derive(Deserialize, Serialize)]
struct Stored {
    cluster: String,
    #[serde(flatten)]
    holder: Holder,
    token: String,
}

pub struct TokenCache {
    cluster: String,
    /// Unset where the controller has no right to a Secret.
    token_secret: Option<Arc<TokenSecret>>,
    tokens: Mutex<BTreeMap<Holder, SecretString>>,
    is_loaded: tokio::sync::Mutex<bool>,
}

impl TokenCache {
    pub fn new(cluster: &str, token_secret: Option<Arc<TokenSecret>>) -> Self {
        Self {
            cluster: cluster.into(),
            token_secret,
            tokens: Mutex::default(),
            is_loaded: false.into(),
        }
    }

    pub fn is_durable(&self) -> bool {
        self.token_secret.is_some()
    }

    /// Another leader may have changed the Secret since this process last led.
    pub async fn expire(&self) {
        *self.is_loaded.lock().await = false;
    }

    pub async fn load(&self) -> Result<(), String> {
        let mut is_loaded = self.is_loaded.lock().await;
        if let Some(token_secret) = self.token_secret.as_ref().filter(|_| !*is_loaded) {
            let values = token_secret.load().await?.into_values();
            let stored = values.filter_map(|value| serde_json::from_slice::<Stored>(&value.0).ok());
            *self.tokens() = (stored.filter(|stored| stored.cluster == self.cluster))
                .map(|stored| (stored.holder, stored.token.into()))
                .collect();
            *is_loaded = true;
        }
        Ok(())
    }

    pub fn get(&self, holder: &Holder) -> Option<SecretString> {
        self.tokens().get(holder).cloned()
    }

    pub fn all(&self) -> BTreeMap<Holder, SecretString> {
        self.tokens().clone()
    }

    pub async fn put(&self, holder: &Holder, token: SecretString) -> Result<(), String> {
        if let Some(token_secret) = &self.token_secret {
            let (cluster, secret) = (self.cluster.clone(), token.expose_secret().into());
            let value =
                serde_json::json!(Stored { cluster, holder: holder.clone(), token: secret })
                    .to_string();
            token_secret.store(&self.key(holder), Some(ByteString(value.into()))).await?;
        }
        self.tokens().insert(holder.clone(), token);
        Ok(())
    }

    /// For a token that Consul no longer knows, so one that stays in the Secret does no harm.
    pub async fn discard(&self, holder: &Holder) {
        self.tokens().remove(holder);
        if let Some(token_secret) = &self.token_secret
            && let Err(why) = token_secret.store(&self.key(holder), None).await
        {
            tracing::warn!("{why}");
        }
    }

    /// A digest, since a Secret's keys are too short for every name that an account may have.
    fn key(&self, Holder { method, account }: &Holder) -> String {
        let account = account.as_ref().map(Key::to_string).unwrap_or_default();
        format!("{}.{}", self.cluster, short_digest(format!("{method}\n{account}").as_bytes()))
    }

    fn tokens(&self) -> MutexGuard<'_, BTreeMap<Holder, SecretString>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_stored_in_the_secret_keeps_its_format() {
        let value = r#"{"cluster":"default","method":"pods","account":{"namespace":"shop","name":"web"},"token":"t"}"#;
        let stored: Stored = serde_json::from_str(value).unwrap();
        assert_eq!(serde_json::to_string(&stored).unwrap(), value);
        assert_eq!(
            TokenCache::new("default", None).key(&stored.holder),
            "default.8548ee32e1a3d421"
        );
    }
}
