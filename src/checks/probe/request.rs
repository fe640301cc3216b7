//! Builds the request that Consul would send for a check, and the request that follows each redirect.

use std::{collections::BTreeMap, net::SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header, uri::Authority};
use http_body_util::Full;
use hyper::body::Bytes;
use url::Url;

use super::{as_consul::USER_AGENT, fault::Fault};

const ACCEPT: &str = "text/plain, text/*, */*";

pub struct Request {
    /// Where `url` leads. Its IP never changes.
    pub address: SocketAddr,
    url: Url,
    method: Method,
    /// The check's own `Host` header.
    host: Option<Authority>,
    headers: HeaderMap,
    body: Bytes,
}

impl Request {
    /// A request that cannot be made is the spec's fault, which no restart of the pod would mend.
    pub fn new(
        url: &str,
        method: &str,
        given: &BTreeMap<String, Vec<String>>,
        body: Option<&str>,
    ) -> Result<Self, Fault> {
        let invalid = |field: &str, why: &str| Fault::Ours(format!("http.{field}: {why}"));
        let (address, url) = (Url::parse(url).ok().and_then(|url| Some((address(&url)?, url))))
            .ok_or_else(|| invalid("path", "must make a URL"))?;
        let method = method.parse().map_err(|_| invalid("method", "must be an HTTP method"))?;
        let mut headers = HeaderMap::new();
        for (name, values) in given {
            let invalid = |why| invalid(&format!("headers.{name}"), why);
            let name: HeaderName = name.parse().map_err(|_| invalid("must be a header's name"))?;
            for value in values {
                let value = HeaderValue::from_bytes(value.as_bytes().trim_ascii())
                    .map_err(|_| invalid("may hold no control character"))?;
                headers.append(&name, value);
            }
        }
        let host = (headers.remove(header::HOST).filter(|host| !host.is_empty()))
            .map(|host| Authority::try_from(host.as_bytes()))
            .transpose()
            .map_err(|_| invalid("headers.Host", "must be a host, with or without a port"))?;
        for framing in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::TRAILER] {
            headers.remove(framing);
        }
        for (name, default) in [(header::USER_AGENT, USER_AGENT), (header::ACCEPT, ACCEPT)] {
            if headers.get(&name).is_none_or(HeaderValue::is_empty) {
                headers.insert(name, HeaderValue::from_static(default));
            }
        }
        let body = Bytes::copy_from_slice(body.unwrap_or_default().as_bytes());
        Ok(Self { address, url, method, host, headers, body })
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Becomes the next request. An error leaves out the location's query, which often holds a nonce.
    pub fn redirect(&mut self, status: StatusCode, location: &str) -> Result<(), String> {
        let next = self.url.join(location).map_err(|why| format!("it has no URL: {why}"))?;
        if !matches!(next.scheme(), "http" | "https") {
            return Err("it leads to neither HTTP nor HTTPS".into());
        }
        self.address =
            address(&next).filter(|to| to.ip() == self.address.ip()).ok_or_else(|| {
                format!("it leads to another host, {}", next.host_str().unwrap_or_default())
            })?;
        self.url = next;
        // The rest is as in Go's client, where only a location without a scheme keeps the `Host`.
        if Url::parse(location).is_ok() {
            self.host = None;
        }
        if !matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
            self.body.clear();
            if self.method != Method::HEAD {
                self.method = Method::GET;
            }
        }
        Ok(())
    }

    pub fn build(&self, h2: bool) -> Result<http::Request<Full<Bytes>>, http::Error> {
        let host = self.host.as_ref().map_or(self.address.to_string(), Authority::to_string);
        let mut request = http::Request::builder().method(&self.method);
        let mut uri = Uri::builder().path_and_query(match self.url.query() {
            Some(query) => format!("{}?{query}", self.url.path()),
            None => self.url.path().into(),
        });
        if h2 {
            uri = uri.scheme(self.url.scheme()).authority(host);
        } else {
            request = request.header(header::HOST, host).header(header::CONNECTION, "close");
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        // Some servers refuse these methods without a length, even one of zero.
        if !self.body.is_empty()
            || matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            request = request.header(header::CONTENT_LENGTH, self.body.len());
        }
        request.uri(uri.build()?).body(Full::new(self.body.clone()))
    }
}

/// No name is ever resolved.
fn address(url: &Url) -> Option<SocketAddr> {
    format!("{}:{}", url.host_str()?, url.port_or_known_default()?).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn follow(location: &str) -> Result<String, String> {
        let mut request = Request::new("http://[::1]:8080/a/b?c", "GET", &[].into(), None).unwrap();
        request.redirect(StatusCode::FOUND, location)?;
        Ok(request.build(true).unwrap().uri().to_string())
    }

    #[test]
    fn a_redirect_may_change_anything_but_the_host() {
        for (location, expected) in [
            ("d e?f", "http://[::1]:8080/a/d%20e?f"),
            ("../d#e", "http://[::1]:8080/d"),
            ("//[0::1]:9/", "http://[::1]:9/"),
            ("https://[::1]", "https://[::1]:443/"),
        ] {
            assert_eq!(follow(location).unwrap(), expected);
        }
        for location in [
            "http://localhost:8080/",
            "//127.0.0.1:8080/",
            "\\\\other.test/",
            "http://[::1]:8080@other.test/",
            "ftp://[::1]/",
            "http://",
        ] {
            assert!(follow(location).is_err(), "{location}");
        }
    }

    #[test]
    fn a_header_that_cannot_be_sent_is_no_result_and_is_named() {
        for (name, value) in [("X-A", "a\u{7}b"), ("Host", "two words")] {
            let headers = [(name.into(), vec![value.into()])].into();
            let fault = Request::new("http://[::1]:80/", "GET", &headers, None).err();
            assert!(matches!(&fault, Some(Fault::Ours(why)) if why.contains(name)), "{fault:?}");
        }
    }
}
