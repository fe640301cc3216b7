//! HTTP to one address, and what its replies mean across Consul's versions.

use std::{net::SocketAddr, sync::Arc};

use hyper_util::client::legacy::connect::HttpInfo;
use reqwest::{Method, RequestBuilder, StatusCode, Url, header::HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    access::ClientConfig,
    lanes::{Connection, Lane},
};
use crate::model::{
    problem::{Problem, Reason},
    registry::Written,
    registry_key::RegistryKey,
    text::{head, with_causes},
};

/// Calls with one token, however the token's file changes meanwhile.
#[derive(Clone)]
pub struct ConsulClient<'a> {
    address: &'a RegistryKey,
    lane: &'a Lane,
    session: Arc<ClientConfig>,
    pub token: Option<SecretString>,
    /// The lane is another address's, so no connection may be kept.
    is_detour: bool,
}

pub struct Reply<T> {
    pub content: T,
    /// Our end of the connection that it came over.
    pub connection: Option<SocketAddr>,
    /// Consul says that it has left out what the token may not read. Old versions never say so.
    pub is_filtered: bool,
}

impl<'a> ConsulClient<'a> {
    pub fn new(address: &'a RegistryKey, lane: &'a Lane, session: Arc<ClientConfig>) -> Self {
        Self { address, lane, token: session.token.clone(), session, is_detour: false }
    }

    pub fn with(&self, token: Option<SecretString>) -> Self {
        Self { token, ..self.clone() }
    }

    /// The same calls, to another address of the cluster.
    pub fn via(&self, address: &'a RegistryKey) -> Self {
        Self { address, is_detour: true, ..self.clone() }
    }

    pub fn uses(&self, token: &SecretString) -> bool {
        self.token.as_ref().is_some_and(|own| own.expose_secret() == token.expose_secret())
    }

    /// Gives nothing if there is no such thing. `path` follows `/v1`.
    pub async fn find<T: DeserializeOwned>(
        &self,
        connection: Connection,
        path: &[&str],
        query: &[(&str, Option<&str>)],
    ) -> Result<Option<Reply<T>>, Problem> {
        let reply = self.send(connection, Method::GET, path, |request| request.query(query)).await;
        // Each server answers for the catalog, and one that has lost its leader may be alone in that.
        if self.address.backend.lists_slowly()
            && !self.address.is_former
            && let Err(problem) = &reply
            && matches!(problem.reason, Reason::ConsulError | Reason::ConsulUnreachable)
        {
            self.session.pools.spend();
        }
        let Some(Reply { content, connection, is_filtered }) = reply? else { return Ok(None) };
        let content =
            serde_json::from_slice(&content).map_err(|error| self.not_an_agent(&error))?;
        Ok(Some(Reply { content, connection, is_filtered }))
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        connection: Connection,
        path: &[&str],
    ) -> Result<Reply<T>, Problem> {
        self.found(self.find(connection, path, &[]).await?)
    }

    /// Reads the catalog as its leader has it, whatever staleness the agent would allow.
    pub async fn ask_leader<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<&str>,
    ) -> Result<Option<Reply<T>>, Problem> {
        self.find(Connection::Any, path, &[("leader", Some("")), ("filter", filter)]).await
    }

    /// As [`Self::ask_leader`], for a path that every Consul has.
    pub async fn query<T: DeserializeOwned>(
        &self,
        path: &[&str],
        filter: Option<&str>,
    ) -> Result<T, Problem> {
        Ok(self.found(self.ask_leader(path, filter).await?)?.content)
    }

    pub async fn put(&self, path: &[&str], body: &impl Serialize) -> Result<Written, Problem> {
        let reply = self.send(Connection::Any, Method::PUT, path, |request| request.json(body));
        Ok(reply.await?.map_or(Written::Missing, |_| Written::Done))
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        let reply = self.send(Connection::Any, Method::POST, path, |request| request.json(body));
        // The error could quote the reply, which holds a token.
        serde_json::from_slice(&self.found(reply.await?)?.content)
            .map_err(|_| self.not_an_agent(&"its reply is not the expected JSON"))
    }

    pub fn found<T>(&self, reply: Option<T>) -> Result<T, Problem> {
        reply.ok_or_else(|| self.not_an_agent(&"404 Not Found"))
    }

    pub fn not_an_agent(&self, why: &dyn std::fmt::Display) -> Problem {
        Reason::ConsulError
            .because(format!("{} does not answer as a Consul agent does: {why}", self.address))
    }

    async fn send(
        &self,
        connection: Connection,
        method: Method,
        path: &[&str],
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Reply<Vec<u8>>>, Problem> {
        let mut url: Url =
            self.address.to_string().parse().map_err(|error| self.not_an_agent(&error))?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        let connection = if self.is_detour { Connection::Fresh } else { connection };
        let (http, _room) = self.lane.enter(&self.session.pools, connection).await;
        let mut request = complete(http.request(method, url));
        if let Some(Ok(mut token)) =
            self.token.as_ref().map(|t| HeaderValue::from_str(t.expose_secret()))
        {
            token.set_sensitive(true);
            request = request.header("X-Consul-Token", token);
        }
        self.exchange(request).await
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Option<Reply<Vec<u8>>>, Problem> {
        let at = |problem: Problem| match (&self.session.fault, problem.reason) {
            (Some(fault), Reason::ConsulTlsFailed | Reason::ConsulForbidden) => {
                Reason::ConsulCredentialsInvalid.because(fault)
            }
            _ => problem.at(format!("Consul at {}", self.address)),
        };
        let mut response = request.send().await.map_err(|error| at(transport_problem(error)))?;
        let (status, connection) =
            (response.status(), response.extensions().get().map(HttpInfo::local_addr));
        let is_filtered = response.headers().contains_key("X-Consul-Results-Filtered-By-ACLs");
        // Chunk by chunk, since each one that is kept makes the connection allocate another buffer.
        let mut content = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|e| at(transport_problem(e)))? {
            content.extend_from_slice(&chunk);
        }
        if status.is_success() {
            return Ok(Some(Reply { content, connection, is_filtered }));
        }
        let mut text = String::from_utf8_lossy(&content).into_owned();
        if let Some(token) = &self.token {
            text = text.replace(token.expose_secret(), "<token>");
        }
        refusal(status, head(text.trim(), 300)).map_or(Ok(None), |problem| Err(at(problem)))
    }
}

/// Whether Consul does not know the token at all, as opposed to denying it a right.
pub fn is_unknown_token(problem: &Problem) -> bool {
    problem.reason == Reason::ConsulForbidden && problem.message.contains("ACL not found")
}

fn transport_problem(error: reqwest::Error) -> Problem {
    if error.is_timeout() {
        return Reason::ConsulUnreachable.because("no answer in time");
    }
    let causes = with_causes(&error.without_url());
    let cause = causes.trim_start_matches("error sending request: ");
    // rustls's error is buried in an `io::Error` that hides it from `source`.
    if ["certificate", "fatal alert", "corrupt message", "tls handshake"]
        .iter()
        .any(|sign| cause.contains(sign))
    {
        return Reason::ConsulTlsFailed.because(format!(
            "{cause}; check the scheme, the CA, the server name and the client certificate"
        ));
    }
    Reason::ConsulUnreachable.because(cause)
}

/// What a reply other than 2xx means. Nothing, if it only says that there is no such thing.
fn refusal(status: StatusCode, text: &str) -> Option<Problem> {
    let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    Some(match status.as_u16() {
        404 => return None,
        500 if says(&["does not have associated TTL", "Unknown check", "Unknown service"]) => return None,
        500 if says(&["Missing service registration", "Missing node registration"]) => return None,
        401 | 403 => Reason::ConsulForbidden.because(format!("{text}; check the token and its policy")),
        500 if says(&["ACL not found", "Permission denied"]) => {
            Reason::ConsulForbidden.because(format!("{text}; check the token and its policy"))
        }
        400 if says(&["HTTP request to an HTTPS server"]) => {
            Reason::ConsulTlsFailed.because("this port speaks HTTPS; use https:// in the address")
        }
        400 if says(&["unknown field"]) => Reason::ConsulUnsupported
            .because(format!("this version lacks a field that the spec uses; upgrade it, or remove the field ({text})")),
        429 => Reason::ConsulRateLimited.because(format!("{status}: {text}")),
        500 | 503 if says(&["rate limit exceeded"]) => Reason::ConsulRateLimited.because(text),
        400 => Reason::ConsulRejected.because(text),
        _ => Reason::ConsulError.because(format!("{status}: {text}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_versions_are_understood_alike() {
        for (status, text, expected) in [
            (500, r#"CheckID "a:b" does not have associated TTL"#, None),
            (500, r#"Unknown check "a:b""#, None),
            (500, r#"Unknown service "a""#, None),
            (500, "failed inserting check: Missing service registration", None),
            (
                404,
                r#"Unknown check ID "a:b". Ensure that the check ID is passed, not the check name."#,
                None,
            ),
            (
                404,
                r#"Unknown service ID "a". Ensure that the service ID is passed, not the service name."#,
                None,
            ),
            (403, "ACL not found", Some(Reason::ConsulForbidden)),
            (
                403,
                "Permission denied: token with AccessorID 'x' lacks permission 'service:write' on \"web\"",
                Some(Reason::ConsulForbidden),
            ),
            (500, "rpc error making call: ACL not found", Some(Reason::ConsulForbidden)),
            (
                400,
                r#"Request decode failed: json: unknown field "TLSServerName""#,
                Some(Reason::ConsulUnsupported),
            ),
            (400, "Invalid Service Meta: Value is too long", Some(Reason::ConsulRejected)),
            (400, "Client sent an HTTP request to an HTTPS server.", Some(Reason::ConsulTlsFailed)),
            (
                429,
                "Your IP is issuing too many concurrent connections",
                Some(Reason::ConsulRateLimited),
            ),
            (429, "", Some(Reason::ConsulRateLimited)),
            (
                503,
                "rate limit exceeded for operation that can only be performed by the leader",
                Some(Reason::ConsulRateLimited),
            ),
            (500, "No cluster leader", Some(Reason::ConsulError)),
        ] {
            let meaning = refusal(StatusCode::from_u16(status).unwrap(), text);
            assert_eq!(meaning.map(|problem| problem.reason), expected, "{status} {text}");
        }
    }
}
