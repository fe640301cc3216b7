//! Requests that are ready to send. The type of a request says what its reply holds.

use std::{marker::PhantomData, time::Duration};

use http::Method;
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{filter::Filter, lanes::Connection};

/// The parts that every request has. It is not `Debug`, because a body may hold a token.
#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    /// The segments that follow `/v1`, not yet escaped.
    pub path: Vec<String>,
    pub query: Vec<(&'static str, String)>,
    pub body: Option<Value>,
    pub connection: Connection,
    /// Replaces the usual limit on how long the request may take.
    pub timeout: Option<Duration>,
}

/// A read whose reply holds a `T`.
pub struct Get<T>(pub(super) Request, PhantomData<fn() -> T>);

/// A write whose reply says only whether it was done.
pub struct Put(pub(super) Request);

/// A request with a body, whose reply holds a `T`.
pub struct Post<T>(pub(super) Request, PhantomData<fn() -> T>);

impl Request {
    fn new(method: Method, path: &[&str], body: Option<Value>) -> Self {
        let path = path.iter().map(|&segment| segment.to_owned()).collect();
        Self { method, path, query: Vec::new(), body, connection: Connection::Any, timeout: None }
    }
}

impl<T> Get<T> {
    pub(super) fn new(path: &[&str]) -> Self {
        Self(Request::new(Method::GET, path, None), PhantomData)
    }

    /// A read that Consul takes as a `PUT`.
    pub(super) fn with_body(path: &[&str], body: Value) -> Self {
        Self(Request::new(Method::PUT, path, Some(body)), PhantomData)
    }

    /// With no name, the datacenter is that of the agent.
    pub fn in_datacenter(self, name: Option<&str>) -> Self {
        match name {
            Some(name) => self.with_parameter("dc", name.into()),
            None => self,
        }
    }

    /// Has the leader of the servers answer, even if the agent is set to allow stale reads.
    pub fn of_leader(self) -> Self {
        self.with_parameter("leader", String::new())
    }

    /// Lets any server answer, even one that lags behind the leader.
    pub fn allowing_stale(self) -> Self {
        self.with_parameter("stale", String::new())
    }

    pub fn filtered(self, filter: Filter) -> Self {
        self.with_parameter("filter", filter.into_expression())
    }

    pub fn over(mut self, connection: Connection) -> Self {
        self.0.connection = connection;
        self
    }

    /// Accepts any JSON as the reply, for a read that is made only to see whether it succeeds.
    pub fn ignoring_content(self) -> Get<IgnoredAny> {
        Get(self.0, PhantomData)
    }

    pub(super) fn with_parameter(mut self, name: &'static str, value: String) -> Self {
        self.0.query.push((name, value));
        self
    }
}

/// Deriving this would require `T: Clone`, although a request holds no `T`.
impl<T> Clone for Get<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl Put {
    pub(super) fn new(path: &[&str], body: &impl Serialize) -> Self {
        Self(Request::new(Method::PUT, path, Some(json!(body))))
    }
}

impl<T> Post<T> {
    pub(super) fn new(path: &[&str], body: &impl Serialize) -> Self {
        Self(Request::new(Method::POST, path, Some(json!(body))), PhantomData)
    }

    /// One that Consul takes as a `PUT`.
    pub(super) fn as_put(path: &[&str], body: Value) -> Self {
        Self(Request::new(Method::PUT, path, Some(body)), PhantomData)
    }
}
