//! Notices a token that belongs to another Enterprise namespace or partition than the controller's.
//!
//! The controller could neither see nor remove what such a token registers.

use secrecy::SecretString;

use super::cache::Holder;
use crate::{
    consul::client::{
        ConsulClient,
        endpoints::acl::{self, Token},
    },
    model::problem::Problem,
};

/// Says why the holder's `token` must not be used, if it is in the wrong namespace or partition.
/// `reference` is the controller's token to compare it with.
pub async fn misplacement(
    client: &ConsulClient<'_>,
    reference: Option<SecretString>,
    holder: &Holder,
    token: &Token,
) -> Result<Option<String>, Problem> {
    let is_of_enterprise = !(token.namespace.is_empty() && token.partition.is_empty());
    let expected = match reference {
        _ if !is_of_enterprise => return Ok(None),
        None if holder.account.is_none() => return Ok(None),
        None => home(&Token::default()),
        Some(secret) => match client.with_token(Some(secret)).get(&acl::own_token()).await {
            // A static token that Consul does not know can register nothing.
            Err(error) if holder.account.is_none() && error.is_unknown_token() => return Ok(None),
            reply => home(&reply?.content),
        },
    };
    let actual = home(token);
    Ok((actual != expected).then(|| {
        format!(
            "its token is in {actual}, and the controller looks only in {expected}, so it would \
             never remove those instances; switch off the method's namespace rules and MapNamespaces"
        )
    }))
}

/// Requests with this token see only the services that are registered here.
fn home(token: &Token) -> String {
    let [namespace, partition] = [&token.namespace, &token.partition]
        .map(|name| if name.is_empty() { "default" } else { name });
    format!("namespace {namespace} of partition {partition}")
}
