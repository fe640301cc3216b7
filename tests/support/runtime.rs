//! The one runtime behind every blocking call, port-forward and proxy.

use std::{net::SocketAddr, sync::LazyLock};

use tokio::{net::TcpListener, runtime::Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring is the provider that the product uses")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .expect("no other provider is installed");
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// Serves each connection to a new loopback port, until the suite ends.
pub fn listen<F>(serve: impl Fn(tokio::net::TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    RUNTIME.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            connection.set_nodelay(true).ok();
            tokio::spawn(serve(connection));
        }
    });
    address
}

/// An HTTP client for loopback addresses, which a proxy named in the environment must not see.
pub fn http_client() -> reqwest::Client {
    // It speaks no TLS, and would otherwise read all the machine's root certificates.
    block_on(async { reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() })
}
