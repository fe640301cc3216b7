//! The endpoints that log in and out, describe a token, and say what a token may do.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::definitions::Empty;
use crate::consul::client::request::{Get, Post};

/// What Consul says of a token. Only Consul Enterprise names a namespace and a partition.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Token {
    pub namespace: String,
    pub partition: String,
    pub create_time: Option<Timestamp>,
    pub expiration_time: Option<Timestamp>,
}

/// Describes the token that the request is sent with.
pub fn own_token() -> Get<Token> {
    Get::new(&["acl", "token", "self"])
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct LoginRequest<'a> {
    auth_method: &'a str,
    bearer_token: &'a str,
    meta: LoginMeta,
}

/// Consul copies this into the token's description.
#[derive(Serialize)]
struct LoginMeta {
    client: &'static str,
}

#[derive(Deserialize)]
pub struct Login {
    #[serde(rename = "SecretID")]
    pub secret: String,
    #[serde(flatten)]
    pub token: Token,
}

/// Trades a bearer token that the auth method accepts for a new Consul token.
pub fn login(auth_method: &str, bearer_token: &str) -> Post<Login> {
    let meta = LoginMeta { client: "proconsul" };
    Post::new(&["acl", "login"], &LoginRequest { auth_method, bearer_token, meta })
}

/// Revokes the token that the request is sent with.
pub fn logout() -> Post<IgnoredAny> {
    Post::new(&["acl", "logout"], &Empty {})
}

/// One kind of access to one named resource.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Permission<'a> {
    pub resource: Resource,
    #[serde(rename = "Segment")]
    pub name: &'a str,
    pub access: AccessLevel,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Node,
    Service,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AccessLevel {
    Read,
    Write,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Authorization {
    pub allow: bool,
}

/// Asks whether the request's token has a permission. Consul's own web interface asks this way.
pub fn authorize(permission: &Permission<'_>) -> Post<[Authorization; 1]> {
    Post::new(&["internal", "acl", "authorize"], &[permission])
}
