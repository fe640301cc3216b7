//! Second opinions on real servers, through a stand-in for the runtime. Cluster tests have the real one.

use std::{net::SocketAddr, time::Duration};

use futures::future::join_all;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::{
    Asker,
    runtime::{Runtime, Trouble},
    tunnel::End,
};
use crate::{
    checks::probe::integration::{
        VERIFY, get, get_url, grpc,
        servers::{
            Authority,
            Version::{Http1, Http2},
            closed_port, health, listen, resetting, saying, serve, silent, web,
        },
    },
    model::{
        instance::Probe,
        opinion::{
            Opinion::{self, Connects, Fails, Passes, Refuses},
            OpinionTask,
        },
    },
    testing::fixtures::{instance, pod},
};

const TIMEOUT: Duration = Duration::from_secs(2);

fn task(probe: Probe) -> OpinionTask {
    let pod = pod("web-1");
    let checks = json!({"checks": [{"name": "up", "tcp": {}}]});
    let mut check = instance(&pod, checks).unwrap().checks.remove(0);
    (check.probe, check.timeout) = (probe, TIMEOUT);
    OpinionTask { pod: pod.key, pod_uid: pod.uid, host_network: false, check, may_forward: true }
}

/// A busy machine can make this process stand still too, which rightly gives no opinion.
async fn ask(trouble: Trouble, task: &OpinionTask) -> Result<Opinion, String> {
    loop {
        match Asker::new(2).ask(&Runtime::with(trouble), task).await {
            Err(problem) if problem.message.contains("stood still") => {}
            opinion => return opinion.map_err(|problem| problem.message),
        }
    }
}

fn request(address: SocketAddr, method: &str, header: &str, body: Option<&str>) -> Probe {
    Probe::Http {
        url: format!("http://{address}/200").into(),
        method: method.into(),
        headers: [(header.into(), vec!["DELETE".into()])].into(),
        body: body.map(Into::into),
        tls: VERIFY,
    }
}

#[tokio::test]
async fn an_opinion_is_what_the_pod_did() {
    let (site, (closed, _held)) = (serve(web(), Http1, None).await, closed_port());
    let stranger = Some(Authority::new("unknown").certify("web.test", 4000));
    let https = format!("https://{}/moved/200", serve(web(), Http2, stranger.clone()).await);
    let away = async |to: String| {
        get(saying(format!("HTTP/1.1 302 Found\r\nLocation: {to}\r\n\r\n")).await, "/")
    };
    let cases = [
        (get(site, "/200"), Passes),
        (request(site, "HEAD", "X-A", None), Passes),
        (get(site, "/429"), Passes),
        (get(site, "/huge/200"), Passes),
        (get(site, "/500"), Fails),
        (get(site, "/moved/500"), Fails),
        (get(site, "/hops/9"), Passes),
        (get(site, "/hops/10"), Fails),
        (away(format!("http://{site}/500")).await, Passes),
        (away(format!("http://localhost:{}/500", site.port())).await, Passes),
        (get_url(https, VERIFY), Passes),
        (get(silent().await, "/"), Fails),
        (get(resetting().await, "/"), Fails),
        (get(saying("SSH-2.0\r\n").await, "/"), Fails),
        (get(closed, "/"), Refuses),
        (request(closed, "POST", "X-A", None), Refuses),
        (Probe::Tcp { address: silent().await }, Passes),
        (Probe::Tcp { address: listen(async |_| ()).await }, Passes),
        (Probe::Tcp { address: closed }, Refuses),
        (grpc(serve(health().await, Http2, None).await, Some("down"), None), Connects),
        (grpc(serve(health().await, Http2, stranger).await, None, Some(VERIFY)), Connects),
        (grpc(saying("HTTP/1.1 400 Bad Request\r\n\r\n").await, None, None), Fails),
        (grpc(silent().await, None, None), Fails),
        (grpc(silent().await, None, Some(VERIFY)), Fails),
        (grpc(closed, None, None), Refuses),
    ];
    let check = async |(probe, expected): (Probe, Opinion)| {
        assert_eq!(ask(Trouble::None, &task(probe.clone())).await, Ok(expected), "{probe:?}");
    };
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn no_byte_is_sent_for_a_request_that_may_change_something_or_to_a_nodes_localhost() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let on_host = |probe| OpinionTask { host_network: true, ..task(probe) };
    for task in [
        task(request(address, "POST", "X-A", None)),
        task(request(address, "GET", "X-A", Some("flush"))),
        task(request(address, "GET", "X-HTTP-Method-Override", None)),
        on_host(get(address, "/")),
        on_host(grpc(address, None, Some(VERIFY))),
    ] {
        assert_eq!(ask(Trouble::None, &task).await, Ok(Connects), "{task:?}");
        let (mut socket, _) = listener.accept().await.unwrap();
        assert_eq!(socket.read(&mut [0]).await.unwrap(), 0, "{task:?}");
    }
}

#[tokio::test]
async fn silence_is_no_opinion_unless_the_stream_worked_throughout_and_the_pod_is_ours() {
    let task = task(get(silent().await, "/"));
    let check = async |(trouble, words): (Trouble, &str)| {
        let why = ask(trouble, &task).await.unwrap_err();
        assert!(why.contains(words), "{trouble:?}: {why}");
    };
    let cases = [
        (Trouble::Mute, "stalled"),
        (Trouble::Dialling(1), "stalled"),
        (Trouble::Stalls(Duration::from_hours(1)), "stalled"),
        (Trouble::Stalls(TIMEOUT * 9 / 10), "stalled"),
        (Trouble::Cut, "was cut"),
        (Trouble::Replaced(0), "replaced"),
        (Trouble::Replaced(1), "replaced"),
        (Trouble::Panics, "a bug"),
    ];
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn a_server_that_hangs_up_because_we_kept_it_waiting_is_not_at_fault() {
    let impatient = listen(async |_socket| tokio::time::sleep(TIMEOUT / 4).await).await;
    let opinion = ask(Trouble::Stalls(TIMEOUT * 3 / 4), &task(get(impatient, "/"))).await;
    assert!(opinion.unwrap_err().contains("stalled"));
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_is_never_accepted_fails_and_a_call_that_never_opens_ends() {
    let (address, _held) = closed_port();
    let task = task(Probe::Tcp { address });
    assert_eq!(ask(Trouble::Dialling(2), &task).await, Ok(Fails));
    assert!(ask(Trouble::NeverOpens, &task).await.unwrap_err().contains("no answer in time"));
}

#[tokio::test]
async fn a_server_that_turns_down_our_tls_gives_no_opinion() {
    let server = listen(async |mut socket| {
        socket.read_u8().await?;
        // The fatal alert `handshake_failure`.
        socket.write_all(&[21, 3, 3, 0, 2, 2, 40]).await?;
        socket.read_to_end(&mut Vec::new()).await
    });
    let task = task(get_url(format!("https://{}/", server.await), VERIFY));
    assert!(ask(Trouble::None, &task).await.unwrap_err().contains("turns down"));
}

#[test]
fn only_an_error_about_the_pods_port_is_the_pods_doing() {
    let dial = |v4| {
        format!(
            "IPv4: dial tcp4 127.0.0.1:80: {v4} IPv6 dial tcp6 [::1]:80: connect: connection refused"
        )
    };
    assert_eq!(End::of(&dial("connect: connection refused")), End::Refused);
    assert_eq!(End::of(&dial("connect: connection timed out")), End::Ignored);
    assert_eq!(
        End::of("read tcp4 127.0.0.1:4000->127.0.0.1:80: read: connection reset by peer"),
        End::HungUp
    );
    assert!(matches!(End::of("network namespace for sandbox is closed"), End::Lost(_)));
}
