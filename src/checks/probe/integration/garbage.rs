//! Whatever bytes a pod answers with, a probe ends with a result or with no result. It never panics.

use axum::{Router, body::Body};
use futures::stream;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use proptest::{prelude::*, string::bytes_regex};
use tokio::io::{AsyncWriteExt, copy, sink};

use super::{
    SKIP_VERIFY, TIMEOUT, get, get_url, grpc,
    servers::{Version, listen, serve},
};
use crate::{
    checks::Prober,
    model::{health::Status, instance::Probe},
    testing::fixtures::seeded,
};

type Headers = Vec<(String, Vec<u8>)>;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

async fn status_of(probe: &Probe) -> Option<Status> {
    let outcome = Prober::new(9).run("shop", probe, TIMEOUT).await;
    let said = outcome.as_ref().map_or_else(|problem| &*problem.message, |result| &result.output);
    assert!(said.len() <= 4096, "{said}");
    outcome.ok().map(|result| result.status)
}

async fn grpc_status(headers: &Headers, body: Vec<u8>, trailers: &Headers) -> Option<Status> {
    let map = |headers: &Headers| -> HeaderMap {
        let pair = |(name, value): &(String, Vec<u8>)| {
            (HeaderName::try_from(name).unwrap(), HeaderValue::from_bytes(value).unwrap())
        };
        headers.iter().map(pair).collect()
    };
    let (headers, trailers) = (map(headers), map(trailers));
    let routes = Router::new().fallback(async move || {
        let frames = [Frame::data(Bytes::from(body)), Frame::trailers(trailers)];
        let frames = stream::iter(frames.map(Ok::<_, std::io::Error>));
        let mut reply = Response::new(Body::new(StreamBody::new(frames)));
        *reply.headers_mut() = headers;
        reply
    });
    status_of(&grpc(serve(routes, Version::Http2, None).await, None, None)).await
}

#[tokio::test]
async fn grpc_details_that_are_not_base64_are_the_pods_failure() {
    let status = vec![
        ("grpc-status".into(), b"13".into()),
        ("grpc-status-details-bin".into(), b"!!!".into()),
    ];
    assert_eq!(grpc_status(&status, vec![], &vec![]).await, Some(Status::Critical));
    assert_eq!(grpc_status(&vec![], vec![], &status).await, Some(Status::Critical));
}

fn grpc_headers() -> impl Strategy<Value = Headers> {
    let name =
        "grpc-(status|status|message|status-details-bin|encoding|timeout|x-bin)|content-type";
    let value = bytes_regex(r"0|[0-9]{1,3}|gzip|(?-u:[%!-~\x80-\xff]){0,12}").unwrap();
    prop::collection::vec((name, value), 0..4)
}

const HTTP_REPLY: &str = concat!(
    r"(HTTP/1\.[01] ([1-5]0[0-8]|[0-9]{0,4}) ?\r?\n)?",
    r"((Location|Content-Length|Transfer-Encoding|Upgrade|x y): ?",
    r"(chunked|-?[0-9]{1,22}|(//|http:|/)(?-u:[^\n]){0,9})\r?\n){0,3}",
    r"\r\n([0-9a-f]{1,18}\r\n)?(?s-u:.){0,40}",
);
/// The server's settings, and then frames of any type and with any content on the call's stream.
const HTTP2_REPLY: &str = concat!(
    r"(?s-u)\x00\x00\x00\x04\x00\x00\x00\x00\x00",
    r"(\x00\x00\x08[\x00-\x09][\x00-\x2d]\x00\x00\x00[\x00\x01]\x88?.{7,8}){0,4}",
);

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_grpc_reply(
        headers in grpc_headers(),
        body in bytes_regex(r"(?s-u)([\x00\x01]\x00\x00\x00[\x00-\x03]\x08?.{0,2}|.{0,9}){0,2}").unwrap(),
        trailers in grpc_headers(),
    ) {
        let says_serving = body.windows(2).any(|pair| pair[0] == 8 && pair[1] & 0x7f == 1);
        let status = block_on(grpc_status(&headers, body, &trailers));
        prop_assert!(says_serving || status != Some(Status::Passing));
    }

    #[test]
    fn any_bytes_to_any_probe(reply in bytes_regex(&format!("{HTTP_REPLY}|{HTTP2_REPLY}")).unwrap()) {
        let is_success = reply.starts_with(b"HTTP/1.") && reply.get(9) == Some(&b'2');
        let statuses = block_on(async {
            let server = listen(move |mut socket| {
                let reply = reply.clone();
                async move {
                    socket.write_all(&reply).await?;
                    socket.shutdown().await?;
                    copy(&mut socket, &mut sink()).await
                }
            });
            let server = server.await;
            let secure = get_url(format!("https://{server}/"), SKIP_VERIFY);
            let probes = [get(server, "/"), secure, grpc(server, None, None)];
            futures::future::join_all(probes.iter().map(status_of)).await
        });
        prop_assert!(is_success || statuses[0] != Some(Status::Passing));
        prop_assert!(!statuses[1..].contains(&Some(Status::Passing)));
    }
}
