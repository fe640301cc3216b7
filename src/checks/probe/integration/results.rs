//! The results agree, but for the differences that `docs/probes.md` lists.

use std::sync::Arc;

use futures::future::join_all;

use super::{
    SKIP_VERIFY, VERIFY, consuls_result, consuls_results, get, get_url, grpc, our_result,
    servers::{
        Authority,
        Version::{Http1, Http2},
        closed_port, health, resetting, saying, serve, silent, web,
    },
};
use crate::{
    checks::probe::{Prober, Shared, tls::Tls},
    model::{
        health::Status::{self, Critical, Passing, Warning},
        instance::{Probe, TlsOptions},
    },
    testing::dev_agent::DevAgent,
};

/// A name, a probe, the status that both must give, and a part of our output.
type Case = (&'static str, Probe, Status, &'static str);

async fn assert_agreed(consul: &DevAgent, prober: &Prober, cases: &[Case]) {
    let named: Vec<_> = cases.iter().map(|(name, probe, ..)| (*name, probe)).collect();
    let ours = join_all(named.iter().map(|(_, probe)| our_result(prober, probe)));
    let (consuls, ours) = tokio::join!(consuls_results(consul, &named), ours);
    for (((name, _, status, words), consuls), ours) in cases.iter().zip(consuls).zip(ours) {
        let both = format!("{name}\nConsul: {consuls:.200?}\nours: {ours:.200?}");
        assert_eq!([consuls.status, ours.status], [*status; 2], "{both}");
        assert!(ours.output.contains(words), "{both}");
    }
}

fn trusting(authority: &Authority) -> Prober {
    Prober(Arc::new(Shared {
        detour: None,
        tls: Tls::trusting(authority.roots()),
        permits: super::super::ProbePermits::new(99),
    }))
}

#[tokio::test]
async fn http_and_tcp_results_are_consuls() {
    let (web, (closed, _held)) = (serve(web(), Http1, None).await, closed_port());
    let raw = async |reply: &str| get(saying(reply).await, "/");
    let other_port = format!("HTTP/1.1 302 Found\r\nLocation: http://{web}/429\r\n\r\n");
    let cut_short = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
    let untidy = "HTTP/1.0 200\nA : 1\nB: 2\n folded\n\n";
    let hints = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n";
    let cases = [
        ("200", get(web, "/200"), Passing, "/200: 200 OK"),
        ("204", get(web, "/204"), Passing, "204 No Content"),
        ("299", get(web, "/299"), Passing, ": 299"),
        ("301-to-200", get(web, "/moved/200"), Passing, "200 OK"),
        ("301-to-500", get(web, "/moved/500"), Critical, "500 Internal"),
        ("301-to-nowhere", get(web, "/301"), Critical, "301 Moved"),
        ("302-to-another-port", raw(&other_port).await, Warning, "429"),
        ("9-redirects", get(web, "/hops/9"), Passing, "200 OK"),
        ("10-redirects", get(web, "/hops/10"), Critical, "stopped after 10 redirects"),
        ("304", get(web, "/304"), Critical, "304 Not Modified"),
        ("404", get(web, "/404"), Critical, "404 Not Found Output: the body"),
        ("429", get(web, "/429"), Warning, "429 Too Many Requests Output: the body"),
        ("500", get(web, "/500"), Critical, "500 Internal Server Error Output: the body"),
        ("slow", get(web, "/slow"), Passing, "200 OK"),
        ("too-slow", get(silent().await, "/"), Critical, "timed out after 5s"),
        ("huge-200", get(web, "/huge/200"), Passing, "200 OK"),
        ("huge-500", get(web, "/huge/500"), Critical, "Output: xxx"),
        ("long-500", get(web, "/long/500"), Critical, "Output: ééé"),
        ("cut-short", raw(cut_short).await, Passing, "200 OK"),
        ("untidy", raw(untidy).await, Passing, "200 OK"),
        ("hints", raw(hints).await, Passing, "204"),
        ("not-http", raw("SSH-2.0\r\n").await, Critical, "invalid HTTP"),
        ("hang-up", raw("").await, Critical, "closed without a reply"),
        ("reset", get(resetting().await, "/"), Critical, "closed without a reply"),
        ("refused", get(closed, "/"), Critical, "connection refused"),
        ("tcp", Probe::Tcp { address: silent().await }, Passing, "Success"),
        ("tcp-refused", Probe::Tcp { address: closed }, Critical, "connection refused"),
    ];
    assert_agreed(&DevAgent::start().await, &Prober::new(99), &cases).await;
}

#[tokio::test]
async fn grpc_results_are_consuls() {
    let (server, (closed, _held)) = (serve(health().await, Http2, None).await, closed_port());
    let plain = |address| grpc(address, None, None);
    let cases = [
        ("server", plain(server), Passing, "success"),
        ("serving", grpc(server, Some("up"), None), Passing, "/up: success"),
        ("not-serving", grpc(server, Some("down"), None), Critical, "NOT_SERVING"),
        ("unknown-service", grpc(server, Some("other"), None), Critical, "NotFound"),
        ("no-health", plain(serve(web(), Http2, None).await), Critical, "Unimplemented"),
        ("not-grpc", plain(serve(web(), Http1, None).await), Critical, "gRPC check"),
        ("too-slow", plain(silent().await), Critical, "timed out after 5s"),
        ("reset", plain(resetting().await), Critical, "closed without a reply"),
        ("refused", plain(closed), Critical, "connection refused"),
    ];
    assert_agreed(&DevAgent::start().await, &Prober::new(99), &cases).await;
}

#[tokio::test]
async fn tls_results_are_consuls() {
    let (known, unknown) = (Authority::new("known"), Authority::new("unknown"));
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, known.pem()).unwrap();
    let consul = DevAgent::start_with(|consul| consul.env("SSL_CERT_FILE", roots.path())).await;
    let (good, stranger) = (known.certify("127.0.0.1", 4000), unknown.certify("127.0.0.1", 4000));
    let (expired, misnamed) = (known.certify("127.0.0.1", 2001), known.certify("web.test", 4000));
    let https = async |server, options| {
        get_url(format!("https://{}/200", serve(web(), Http1, server).await), options)
    };
    let grpcs = async |server, options| {
        grpc(serve(health().await, Http2, Some(server)).await, None, Some(options))
    };
    let cases = [
        ("good", https(Some(good.clone()), VERIFY).await, Passing, "200 OK"),
        ("stranger", https(Some(stranger.clone()), VERIFY).await, Critical, "unknown authority"),
        ("expired", https(Some(expired.clone()), VERIFY).await, Critical, "has expired"),
        ("misnamed", https(Some(misnamed), VERIFY).await, Critical, "not valid for name"),
        ("skipped", https(Some(expired), SKIP_VERIFY).await, Passing, "200 OK"),
        ("no-tls", https(None, SKIP_VERIFY).await, Critical, "TLS"),
        ("grpc-good", grpcs(good, VERIFY).await, Passing, "success"),
        ("grpc-stranger", grpcs(stranger.clone(), VERIFY).await, Critical, "unknown authority"),
        ("grpc-skipped", grpcs(stranger, SKIP_VERIFY).await, Passing, "success"),
    ];
    assert_agreed(&consul, &trusting(&known), &cases).await;
}

/// Old agents have neither, so there is nothing to compare with.
#[tokio::test]
async fn a_server_name_is_verified_in_place_of_the_ip_and_https_may_be_http2() {
    let authority = Authority::new("known");
    let (prober, server) = (trusting(&authority), authority.certify("web.test", 4000));
    let web = serve(web(), Http2, Some(server.clone())).await;
    let health = serve(health().await, Http2, Some(server)).await;
    for (name, expected) in [("web.test", Passing), ("other.test", Critical)] {
        let tls = TlsOptions { server_name: Some(name.into()), ..VERIFY };
        let https = get_url(format!("https://{web}/moved/200"), tls.clone());
        for probe in [https, grpc(health, None, Some(tls))] {
            assert_eq!(our_result(&prober, &probe).await.status, expected, "{probe:?}");
        }
    }
}

#[tokio::test]
async fn unlike_consul_we_stay_on_the_pod_and_keep_no_passing_body() {
    let (consul, prober) = (DevAgent::start().await, Prober::new(99));
    let web = serve(web(), Http1, None).await;
    let away =
        format!("HTTP/1.1 302 Found\r\nLocation: http://localhost:{}/200\r\n\r\n", web.port());
    let away = get(saying(away).await, "/");
    assert_eq!(consuls_result(&consul, "away", &away).await.status, Passing);
    let ours = our_result(&prober, &away).await;
    assert_eq!(ours.status, Critical);
    assert!(ours.output.ends_with("it leads to another host, localhost"), "{ours:?}");

    let passing = get(web, "/200");
    assert!(consuls_result(&consul, "body", &passing).await.output.contains("the body"));
    assert!(!our_result(&prober, &passing).await.output.contains("the body"));
}
