//! A client for Consul's HTTP API. It uses no type from the rest of the controller.
//!
//! ```text
//! endpoints ─▶ Get, Put or Post ─▶ ConsulClient ─▶ Reply or Error
//!                                    │      └─▶ Lane: which connection the request takes
//!                                    └─▶ Access: the static token and TLS, from their files
//! ```
//!
//! A function in [`endpoints`] describes a request, and a [`ConsulClient`] sends it.

mod access;
pub mod blocking;
mod body;
mod buffers;
mod credentials;
pub mod endpoints;
mod error;
mod filter;
mod http;
mod lanes;
mod needs;
mod pools;
mod reply;
mod request;
mod route;
mod tls;

pub use self::{
    access::Access,
    body::{Digest, Undecoded},
    credentials::{Credentials, TokenSource},
    error::{Error, ErrorKind, UNKNOWN_TOKEN},
    filter::Filter,
    http::{ConsulClient, Target},
    lanes::{Connection, Lane, Lanes},
    reply::{PutOutcome, Reply},
    request::{Get, Put},
    tls::TlsFiles,
};
