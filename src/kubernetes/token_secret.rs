//! Makes the Kubernetes calls that logging in to Consul needs.
//!
//! A login presents a service account's token, which the code calls a proof. The Consul tokens that
//! logins return are kept in a Secret, so that the next leader can reuse them.

use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::{Secret, ServiceAccount},
    },
};
use kube::api::{Api, ObjectMeta, Patch, PatchParams, PostParams};
use secrecy::SecretString;
use serde_json::json;

use super::{
    call::{CallError, with_deadline},
    client::KubeClient,
};
use crate::model::key::Key;

/// The least that the API server grants. A proof is used once, at once.
const PROOF_SECONDS: i64 = 600;

pub struct TokenSecret {
    cluster: KubeClient,
    secrets: Api<Secret>,
    secret: String,
}

impl TokenSecret {
    /// The Secret sits beside the Lease, and is named after it.
    pub fn new(cluster: &KubeClient, lease: &Key) -> Self {
        let secrets = Api::namespaced(cluster.client.clone(), &lease.namespace);
        Self { cluster: cluster.clone(), secrets, secret: format!("{}-tokens", lease.name) }
    }

    /// The controller's own bearer token, read afresh since the kubelet rotates it.
    pub fn own_proof(&self) -> Result<SecretString, String> {
        let auth = &self.cluster.auth;
        match (&auth.token_file, &auth.token) {
            (Some(path), _) => std::fs::read_to_string(path)
                .map(|token| token.trim().into())
                .map_err(|e| format!("cannot read {path}: {e}")),
            (None, Some(token)) => Ok(token.clone()),
            (None, None) => {
                Err("the kubeconfig has no service account token to log in with".into())
            }
        }
    }

    pub async fn proof_for(&self, account: &Key) -> Result<SecretString, String> {
        let accounts =
            Api::<ServiceAccount>::namespaced(self.cluster.client.clone(), &account.namespace);
        let spec = TokenRequestSpec {
            expiration_seconds: Some(PROOF_SECONDS),
            ..TokenRequestSpec::default()
        };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let reply = with_deadline(accounts.create_token_request(
            &account.name,
            &PostParams::default(),
            &request,
        ))
        .await;
        let reply = reply.map_err(|error| format!("cannot request a token: {error}"))?;
        reply
            .status
            .map(|status| status.token.into())
            .ok_or_else(|| "the API server gave no token".into())
    }

    pub async fn load(&self) -> Result<BTreeMap<String, ByteString>, String> {
        let secret = with_deadline(self.secrets.get_opt(&self.secret))
            .await
            .map_err(|e| self.failure(&e))?;
        Ok(secret.and_then(|secret| secret.data).unwrap_or_default())
    }

    /// Sets or removes one key, and leaves the others alone.
    pub async fn store(&self, key: &str, value: Option<ByteString>) -> Result<(), String> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({"data": {key: value}})));
        let mut outcome = with_deadline(self.secrets.patch(&self.secret, &params, &patch)).await;
        if outcome.as_ref().is_err_and(|error| error.code() == Some(404)) {
            let metadata = ObjectMeta { name: Some(self.secret.clone()), ..ObjectMeta::default() };
            let created = with_deadline(
                self.secrets
                    .create(&PostParams::default(), &Secret { metadata, ..Secret::default() }),
            )
            .await;
            if let Some(error) = created.err().filter(|error| error.code() != Some(409)) {
                return Err(self.failure(&error));
            }
            outcome = with_deadline(self.secrets.patch(&self.secret, &params, &patch)).await;
        }
        outcome.map(drop).map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &CallError) -> String {
        format!("cannot use the Secret {}: {error}", self.secret)
    }
}
