//! The output of a failed check tells how far it came, whether an agent or the controller ran it.

use std::{net::SocketAddr, time::Duration};

use futures::future::join_all;
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use super::{
    SKIP_VERIFY, VERIFY, consuls_results, get, get_url, grpc, our_result,
    servers::{
        Authority,
        Version::{Http1, Http2},
        closed_port, health, resetting, saying, serve, silent, web,
    },
};
use crate::{
    checks::Prober,
    model::{
        instance::Probe,
        opinion::NoAnswer::{self, Connected, HungUp, Refused, Unreached},
        text::excerpt,
    },
    testing::{
        dev_agent::DevAgent,
        fixtures::{instance, pod},
    },
};

/// A port whose queue is full, so that it drops new connections as a firewall does, and what keeps it so.
async fn dropping() -> (SocketAddr, impl Sized) {
    let (address, socket) = closed_port();
    let (listener, mut queued) = (socket.listen(1).unwrap(), Vec::new());
    while let Ok(socket) = timeout(Duration::from_millis(500), TcpStream::connect(address)).await {
        queued.push(socket.unwrap());
    }
    (address, (listener, queued))
}

fn post(address: SocketAddr) -> Probe {
    let url = format!("http://{address}/");
    Probe::Http {
        url: url.into(),
        method: "POST".into(),
        headers: [].into(),
        body: None,
        tls: VERIFY,
    }
}

#[tokio::test]
async fn the_output_tells_an_answer_from_a_refusal_a_hang_and_a_blocked_path() {
    let ((closed, _held), (blocked, _full)) = (closed_port(), dropping().await);
    let (site, rpc) = (serve(web(), Http1, None).await, serve(health().await, Http2, None).await);
    let blaming = saying("HTTP/1.1 503 Oops\r\n\r\ndial tcp: connect: connection refused").await;
    let stranger =
        serve(web(), Http1, Some(Authority::new("unknown").certify("a.test", 4000))).await;
    let https = |address, tls| get_url(format!("https://{address}/"), tls);
    let hung = silent().await;
    let cases = [
        ("status", get(site, "/500"), None),
        ("long-body", get(site, "/huge/500"), None),
        ("blaming", get(blaming, "/"), None),
        ("blaming-post", post(blaming), None),
        ("redirects", get(site, "/hops/10"), None),
        ("certificate", https(stranger, VERIFY), None),
        ("refused", get(closed, "/"), Some(Refused)),
        ("refused-post", post(closed), Some(Refused)),
        ("blocked", get(blocked, "/"), Some(Unreached)),
        ("blocked-post", post(blocked), Some(Unreached)),
        ("blocked-tls", https(blocked, SKIP_VERIFY), Some(Unreached)),
        ("hung", get(hung, "/"), Some(Connected)),
        ("hung-post", post(hung), Some(Connected)),
        ("reset", get(resetting().await, "/"), Some(HungUp)),
        ("hang-up", get(saying("").await, "/"), Some(HungUp)),
        ("not-http", get(saying("SSH-2.0\r\n").await, "/"), Some(HungUp)),
        ("tcp-refused", Probe::Tcp { address: closed }, Some(Refused)),
        ("tcp-blocked", Probe::Tcp { address: blocked }, Some(Unreached)),
        ("grpc-down", grpc(rpc, Some("down"), None), None),
        ("grpc-unknown", grpc(rpc, Some("other"), None), None),
        ("grpc-refused", grpc(closed, None, None), Some(Refused)),
        ("grpc-blocked", grpc(blocked, None, None), Some(Unreached)),
        ("hung-grpc", grpc(hung, None, None), Some(Connected)),
    ];
    let (consul, prober) = (DevAgent::start().await, Prober::new(999));
    let named: Vec<_> = cases.iter().map(|(name, probe, _)| (*name, probe)).collect();
    let ours = join_all(named.iter().map(|(_, probe)| our_result(&prober, probe)));
    let (consuls, ours) = tokio::join!(consuls_results(&consul, &named), ours);

    let checks = json!({"checks": [{"name": "up", "tcp": {}}]});
    let mut check = instance(&pod("web-1"), checks).unwrap().checks.remove(0);
    for (((name, probe, expected), consuls), ours) in cases.into_iter().zip(consuls).zip(ours) {
        check.probe = probe;
        let [consuls, ours] = [consuls, ours].map(|result| excerpt(&result.output));
        assert_eq!(NoAnswer::of(&check, &ours), expected, "{name}: {ours}");
        // An agent's timeout does not always say whether it had a connection.
        let is_vague = name.starts_with("hung") && consuls.contains("context deadline exceeded");
        let expected = if is_vague { Some(Unreached) } else { expected };
        assert_eq!(NoAnswer::of(&check, &consuls), expected, "{name}: {consuls}");
    }
}
