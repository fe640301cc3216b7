//! A server cannot tell our request from Consul's, but for two headers.

use axum::{
    Router,
    extract::{Path, Request},
    http::{
        StatusCode,
        header::{ACCEPT_ENCODING, LOCATION, REFERER},
    },
    routing::any,
};

use super::{
    VERIFY, consuls_results, our_result,
    servers::{Version, serve},
};
use crate::{checks::Prober, model::instance::Probe, testing::dev_agent::DevAgent};

/// Fails, so that both keep the body, which describes the request.
async fn echo(request: Request) -> (StatusCode, String) {
    let (head, body) = request.into_parts();
    let mut headers: Vec<_> = (head.headers.iter())
        .filter(|(name, _)| ![ACCEPT_ENCODING, REFERER].contains(name))
        .collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    (StatusCode::IM_A_TEAPOT, format!("{} {} {headers:?} {body:?}", head.method, head.uri))
}

#[tokio::test]
async fn the_method_path_headers_and_body_are_consuls_after_a_redirect_too() {
    let redirect = async |Path(code)| (StatusCode::from_u16(code).unwrap(), [(LOCATION, "/echo")]);
    let routes = Router::new().route("/redirect/{code}", any(redirect)).fallback(echo);
    let address = serve(routes, Version::Http1, None).await;
    let probe = |method: &str, path: &str, headers: &[(&str, &[&str])], body: Option<&str>| {
        let owned = |values: &[&str]| values.iter().map(ToString::to_string).collect();
        Probe::Http {
            url: format!("http://{address}{path}").into(),
            method: method.into(),
            headers: headers.iter().map(|(name, values)| ((*name).into(), owned(values))).collect(),
            body: body.map(Into::into),
            tls: VERIFY,
        }
    };
    let own: &[(&str, &[&str])] =
        &[("Host", &["web.test"]), ("User-Agent", &["mine"]), ("X-Twice", &["1", " 2 "])];
    let probes = [
        ("plain", &probe("GET", "/", &[], None)),
        ("odd-path", &probe("GET", "/a b/é//c;d?e=%2F&f=[1]#g", &[], None)),
        ("escaped-path", &probe("GET", "/a%2Fb", &[], None)),
        ("empty-post", &probe("POST", "/", &[], None)),
        ("full", &probe("PUT", "/", own, Some("{\"é\": 1}"))),
        ("wrong-length", &probe("POST", "/", &[("Content-Length", &["99"])], Some("body"))),
        ("302", &probe("POST", "/redirect/302", own, Some("body"))),
        ("307", &probe("POST", "/redirect/307", own, Some("body"))),
    ];
    let consuls = consuls_results(&DevAgent::start().await, &probes).await;
    for ((name, probe), consuls) in probes.into_iter().zip(consuls) {
        let ours = our_result(&Prober::new(99), probe).await;
        let [ours, consuls] =
            [&ours, &consuls].map(|it| it.output.split_once("Output: ").unwrap().1);
        assert_eq!(ours, consuls, "{name}");
    }
}
