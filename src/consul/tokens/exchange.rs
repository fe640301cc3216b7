//! Makes the requests that create one token and that revoke one.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, sleep};

use crate::{
    consul::client::{
        ConsulClient,
        endpoints::acl::{self, Login, Token},
    },
    model::problem::Problem,
};

const REPLICATION_LIMIT: Duration = Duration::from_secs(5);

/// Trades a service account's bearer token, the `proof`, for a Consul token. Gives the new token's
/// secret, and what Consul says of that token.
pub async fn log_in(
    client: &ConsulClient<'_>,
    method: &str,
    proof: &SecretString,
) -> Result<(SecretString, Token), String> {
    let proof = proof.expose_secret();
    let reply = client.with_token(None).post(&acl::login(method, proof)).await;
    let Login { secret, token } = reply.map_err(|error| error.message.replace(proof, "<token>"))?;
    Ok((secret.into(), token))
}

/// Waits for the servers to know the client's new token. A server that has yet to hear of a token
/// refuses it, and an agent remembers that refusal. So this asks in a way that nothing caches.
pub async fn await_replication(client: &ConsulClient<'_>) {
    let deadline = Instant::now() + REPLICATION_LIMIT;
    let own_token = acl::own_token().allowing_stale();
    while client.find(&own_token).await.is_err_and(|error| error.is_unknown_token())
        && Instant::now() < deadline
    {
        sleep(Duration::from_millis(100)).await;
    }
}

/// Revokes the client's token. It is no error if Consul has already forgotten the token.
pub async fn log_out(client: &ConsulClient<'_>) -> Result<(), Problem> {
    match client.post(&acl::logout()).await {
        Err(error) if !error.is_unknown_token() => Err(error.into()),
        _ => Ok(()),
    }
}
