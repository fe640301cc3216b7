//! Sends requests to one Consul address, and decodes the replies.

use std::{fmt::Display, sync::Arc};

use http::{HeaderValue, Response, header};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::timeout;
use url::Url;

use super::{
    access::ClientConfig,
    body::{Rows, Undecoded},
    buffers::Buffers,
    endpoints::values::Values,
    error::{Error, ErrorKind},
    lanes::{Connection, Lane},
    needs::right_for,
    pools::REQUEST_TIMEOUT,
    reply::{PutOutcome, Reply, ReplyHeaders},
    request::{Get, Post, Put, Request},
    route::{HttpRequest, local_address},
};

/// How many bytes of a refusal's text an error quotes.
const QUOTED_BYTES: usize = 300;
const USER_AGENT: &str = concat!("proconsul/", env!("CARGO_PKG_VERSION"));

/// Where requests go.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub url: &'a str,
    /// The URL's host may stand for several servers, so a read that fails makes later requests
    /// dial the next one. A server that has lost its leader may be the only one that has.
    pub fails_over: bool,
}

/// Sends each request with the same token, even if the token's file changes meanwhile.
#[derive(Clone)]
pub struct ConsulClient<'a> {
    target: Target<'a>,
    lane: &'a Lane,
    config: Arc<ClientConfig>,
    token: Option<SecretString>,
    /// The lane belongs to another address, so no connection may be kept.
    is_detour: bool,
}

impl<'a> ConsulClient<'a> {
    /// The client starts with the static token of `config`, if there is one.
    pub fn new(target: Target<'a>, lane: &'a Lane, config: Arc<ClientConfig>) -> Self {
        Self { target, lane, token: config.token.clone(), config, is_detour: false }
    }

    pub fn with_token(&self, token: Option<SecretString>) -> Self {
        Self { token, ..self.clone() }
    }

    /// Gives a client with the same token, for another address of the same cluster.
    pub fn via(&self, target: Target<'a>) -> Self {
        Self { target, is_detour: true, ..self.clone() }
    }

    pub fn token(&self) -> Option<&SecretString> {
        self.token.as_ref()
    }

    pub fn uses(&self, token: &SecretString) -> bool {
        self.token().is_some_and(|own| own.expose_secret() == token.expose_secret())
    }

    /// Reads something that may not exist.
    pub async fn find<T: DeserializeOwned>(&self, get: &Get<T>) -> Result<Option<Reply<T>>, Error> {
        let reply = self.fail_over(self.send(&get.0).await);
        let Some(Reply { content, headers, connection }) = reply? else { return Ok(None) };
        let content = self.decode(&Undecoded::new(content))?;
        Ok(Some(Reply { content, headers, connection }))
    }

    /// Reads something that every Consul has, so "not found" is an error.
    pub async fn get<T: DeserializeOwned>(&self, get: &Get<T>) -> Result<Reply<T>, Error> {
        self.find(get).await?.ok_or_else(|| self.endpoint_missing())
    }

    /// As [`Self::get`], for a caller that may have no need to [`Self::decode`] the reply.
    pub async fn get_undecoded<T>(&self, get: &Get<T>) -> Result<Reply<Undecoded<T>>, Error> {
        let reply = self.fail_over(self.send(&get.0).await)?;
        let Reply { content, headers, connection } =
            reply.ok_or_else(|| self.endpoint_missing())?;
        Ok(Reply { content: Undecoded::new(content), headers, connection })
    }

    pub fn decode<T: DeserializeOwned>(&self, body: &Undecoded<T>) -> Result<T, Error> {
        serde_json::from_slice(&body.0).map_err(|error| self.not_an_agent(&error))
    }

    /// Finds the rows of a list, at a fraction of the cost of decoding them.
    pub fn split<T>(&self, list: &Undecoded<Values<T>>) -> Result<Vec<Undecoded<T>>, Error> {
        let rows: Values<&RawValue> =
            serde_json::from_slice(&list.0).map_err(|error| self.not_an_agent(&error))?;
        Ok(rows
            .0
            .into_iter()
            .map(|row| Undecoded::new(list.0.slice_ref(row.get().as_bytes())))
            .collect())
    }

    /// As [`Self::get`], for a list that is too long to hold. After an error, the rows that `take` has
    /// been given are only a part of the list.
    pub async fn get_rows<T: DeserializeOwned>(
        &self,
        get: &Get<Vec<T>>,
        mut take: impl FnMut(T),
    ) -> Result<ReplyHeaders, Error> {
        let (mut rows, mut decoded) = (Rows::default(), Ok(()));
        let push = |piece: &[u8]| {
            if decoded.is_ok() {
                decoded = rows.push(piece, &mut take);
            }
        };
        let reply = self.fail_over(self.send_for_pieces(&get.0, push).await)?;
        let headers = reply.ok_or_else(|| self.endpoint_missing())?.headers;
        decoded.and_then(|()| rows.finish()).map_err(|error| self.not_an_agent(&error))?;
        Ok(headers)
    }

    /// Passes a read's outcome on, and has later requests dial the next server if this one failed.
    fn fail_over<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        if self.target.fails_over
            && let Err(error) = &outcome
            && matches!(error.kind, ErrorKind::Other | ErrorKind::Unreachable)
        {
            self.config.pools.spend();
        }
        outcome
    }

    pub async fn put(&self, put: &Put) -> Result<PutOutcome, Error> {
        Ok(self.send(&put.0).await?.map_or(PutOutcome::Missing, |_| PutOutcome::Done))
    }

    pub async fn post<T: DeserializeOwned>(&self, post: &Post<T>) -> Result<T, Error> {
        let reply = self.send(&post.0).await?.ok_or_else(|| self.endpoint_missing())?;
        // The parser's error could quote the reply, which may hold a token.
        serde_json::from_slice(&reply.content)
            .map_err(|_| self.not_an_agent(&"its reply is not the expected JSON"))
    }

    /// The error for "not found" from an endpoint where Consul never gives that answer.
    pub fn endpoint_missing(&self) -> Error {
        self.not_an_agent(&"404 Not Found")
    }

    pub(super) fn not_an_agent(&self, why: &dyn Display) -> Error {
        Error::not_an_agent(self.target.url, why)
    }

    /// Gives the undecoded reply, or nothing if Consul says that there is no such thing.
    async fn send(&self, request: &Request) -> Result<Option<Reply<Bytes>>, Error> {
        static BUFFERS: Buffers = Buffers::new();
        // Each piece is copied and dropped, because a piece that is kept makes the connection
        // allocate another buffer.
        let mut buffer = BUFFERS.lend();
        let reply = self.send_for_pieces(request, |piece| buffer.push(piece)).await?;
        let content = Bytes::from_owner(buffer);
        Ok(reply.map(|Reply { headers, connection, .. }| Reply { content, headers, connection }))
    }

    /// The same, but the body of a reply that is no refusal goes to `take` as it arrives.
    async fn send_for_pieces(
        &self,
        request: &Request,
        take: impl FnMut(&[u8]),
    ) -> Result<Option<Reply<()>>, Error> {
        let built = self.build(request)?;
        let connection = if self.is_detour { Connection::Fresh } else { request.connection };
        let (route, _permit) = self.lane.enter(&self.config.pools, connection).await;
        let exchange = Box::pin(route.exchange(built, |response| self.read(response, take)));
        timeout(request.timeout.unwrap_or(REQUEST_TIMEOUT), exchange)
            .await
            .unwrap_or_else(|_| Err(Error::of_silence()))
            .map_err(|error| self.attribute(&error.for_lack_of(|| right_for(request))))
    }

    fn build(&self, request: &Request) -> Result<HttpRequest, Error> {
        let mut url: Url = self.target.url.parse().map_err(|error| self.not_an_agent(&error))?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(&request.path);
        }
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(String::from(url))
            .header(header::ACCEPT, const { HeaderValue::from_static("*/*") })
            .header(header::USER_AGENT, const { HeaderValue::from_static(USER_AGENT) });
        if request.body.is_some() {
            builder = builder.header(header::CONTENT_TYPE, "application/json");
        }
        if let Some(Ok(mut token)) = self.token().map(|t| HeaderValue::from_str(t.expose_secret()))
        {
            token.set_sensitive(true);
            builder = builder.header("X-Consul-Token", token);
        }
        let body = request.body.as_ref().map(ToString::to_string).unwrap_or_default();
        builder.body(body.into()).map_err(|error| self.not_an_agent(&error))
    }

    async fn read(
        &self,
        response: Response<Incoming>,
        mut take: impl FnMut(&[u8]),
    ) -> Result<Option<Reply<()>>, Error> {
        let (status, headers) = (response.status(), ReplyHeaders::parse(response.headers()));
        let connection = local_address(&response);
        let mut body = response.into_body().map_err(|error| Error::of_transport(&error));
        if status.is_success() {
            while let Some(frame) = body.frame().await {
                take(&frame?.into_data().unwrap_or_default());
            }
            return Ok(Some(Reply { content: (), headers, connection }));
        }
        let content = body.collect().await?.to_bytes();
        let mut text = String::from_utf8_lossy(&content).into_owned();
        if let Some(token) = &self.token {
            text = text.replace(token.expose_secret(), "<token>");
        }
        let text = text.trim();
        let quoted = &text[..text.floor_char_boundary(QUOTED_BYTES)];
        Error::of_refusal(status, quoted).map_or(Ok(None), Err)
    }

    /// Names the address in an error. If old credentials are in use because their files are broken,
    /// and Consul refuses them, the error names the broken files instead.
    fn attribute(&self, error: &Error) -> Error {
        match (&self.config.fault, error.kind) {
            (Some(fault), ErrorKind::TlsFailed | ErrorKind::Forbidden) => {
                ErrorKind::CredentialsInvalid.because(fault)
            }
            (_, kind) => kind.because(format!("Consul at {}: {error}", self.target.url)),
        }
    }
}
