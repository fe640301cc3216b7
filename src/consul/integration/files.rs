//! More agents than this machine could run, so each is a stand-in that takes any write.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::*;

#[derive(Default)]
struct Connections {
    open: AtomicUsize,
    peak: AtomicUsize,
}

async fn stand_in(connections: Arc<Connections>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = service_fn(async |_| {
        sleep(Duration::from_millis(20)).await;
        http::Response::builder().body(String::new())
    });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let connections = connections.clone();
            connections.peak.fetch_max(connections.open.fetch_add(1, Relaxed) + 1, Relaxed);
            tokio::spawn(async move {
                let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), answer).await;
                connections.open.fetch_sub(1, Relaxed);
            });
        }
    });
    url
}

#[tokio::test]
async fn many_busy_agents_are_all_served_within_the_files_that_consul_may_have() {
    const FILES: usize = 200;
    let connections = Arc::<Connections>::default();
    let clusters = ConsulClusters::new([("default".into(), Default::default())], None, FILES);
    let mut agents = Vec::new();
    for _ in 0..150 {
        let (_, key) = settings(&[("default", &stand_in(connections.clone()).await)]);
        agents.push(clusters.registry(OWNER, &key).unwrap());
    }
    let origin = origin(&pod("web-1"));
    let (id, result) = (origin.service_id(), Status::Passing.saying(""));
    let update = Write::UpdateCheck { name: "up".into(), result };

    let eight_each = agents.iter().flat_map(|agent| [agent; 8]);
    let outcomes =
        join_all(eight_each.map(|agent| agent.write(&id, &origin, update.clone()))).await;

    assert_eq!(outcomes, vec![Ok(Written::Done); 1200]);
    let peak = connections.peak.load(Relaxed);
    assert!(peak <= FILES, "{peak} connections");
}
