//! What an unruly server cannot make the controller do.

use std::time::Duration;

use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::TcpListener,
    time::{sleep, timeout},
};

use super::{
    TIMEOUT, get, grpc,
    servers::{listen, read_head, saying},
};
use crate::{
    checks::Prober,
    model::{health::Status, problem::Reason},
};

const FOREVER: Duration = Duration::from_hours(1);

#[tokio::test]
async fn a_body_without_end_is_left_long_before_the_timeout_whether_fast_or_slow() {
    for (chunk, pause) in [(&[b'x'; 4096][..], 0), (b"x", 50)] {
        let server = listen(move |mut socket| async move {
            read_head(&mut socket).await;
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            while socket.write_all(chunk).await.is_ok() {
                sleep(Duration::from_millis(pause)).await;
            }
        });
        let (prober, probe) = (Prober::new(99), get(server.await, "/"));
        let result = timeout(TIMEOUT, prober.run("shop", &probe, FOREVER)).await.unwrap();
        assert_eq!(result.unwrap().status, Status::Passing);
    }
}

#[tokio::test]
async fn headers_beyond_what_we_read_are_no_result() {
    let server = saying(format!("HTTP/1.1 200 OK\r\nX-Long: {}\r\n\r\n", "x".repeat(1 << 18)));
    let problem = Prober::new(99).run("shop", &get(server.await, "/"), TIMEOUT).await.unwrap_err();
    assert_eq!(problem.reason, Reason::ProbeFailed);
    assert!(problem.message.contains("headers"), "{problem}");
}

#[tokio::test]
async fn a_long_url_leaves_room_for_the_end_of_the_body() {
    let server = saying(format!("HTTP/1.1 500 Oops\r\n\r\n{}the end", "x".repeat(9000))).await;
    let probe = get(server, &"/é".repeat(2000));
    let output = Prober::new(99).run("shop", &probe, TIMEOUT).await.unwrap().output;
    assert!(output.len() <= 4096 && output.ends_with("the end"), "{output}");
}

#[tokio::test]
async fn a_run_that_is_dropped_closes_its_socket() {
    let (prober, listener) = (Prober::new(99), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap();
    for probe in [get(address, "/"), grpc(address, None, None)] {
        let asked = async {
            let (socket, _) = listener.accept().await.unwrap();
            socket.readable().await.unwrap();
            socket
        };
        let mut socket = tokio::select! {
            result = prober.run("shop", &probe, FOREVER) => panic!("nothing answers, yet: {result:?}"),
            socket = asked => socket,
        };
        timeout(TIMEOUT, copy(&mut socket, &mut sink())).await.unwrap().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_server_that_replies_before_it_is_asked_passes() {
    let server = listen(|mut socket| async move {
        socket.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
        read_head(&mut socket).await;
    });
    let (prober, probe) = (Prober::new(99), get(server.await, "/"));
    for _ in 0..200 {
        let result = prober.run("shop", &probe, TIMEOUT).await.unwrap();
        assert_eq!(result.status, Status::Passing, "{result:?}");
    }
}
