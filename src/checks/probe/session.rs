//! One HTTP connection. It has no task of its own, so dropping it closes its socket.

use std::{error::Error, future::pending};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    future::BoxFuture,
};
use http_body_util::Full;
use hyper::{
    body::{Body, Bytes},
    client::conn::{http1, http2},
    rt::Executor,
};
use hyper_util::rt::TokioIo;

use super::{dial::Stream, fault::Fault};

const HEADER_BYTES: u16 = u16::MAX;
const HEADER_COUNT: usize = 256;
/// How much an HTTP/2 server may send ahead of our reading.
const WINDOW: u32 = 64 << 10;

pub struct Session {
    queue: Queue,
    /// Runs what is queued.
    driver: BoxFuture<'static, ()>,
}

/// Takes the futures that hyper would have spawned as tasks.
#[derive(Clone)]
struct Queue(UnboundedSender<BoxFuture<'static, ()>>);

impl<F: Future + Send + 'static> Executor<F> for Queue {
    fn execute(&self, future: F) {
        // The receiver is gone only once the session is over.
        let _ = self.0.unbounded_send(future.map(drop).boxed());
    }
}

impl Default for Session {
    fn default() -> Self {
        let (sender, futures) = unbounded();
        let driver = futures.for_each_concurrent(None, |future| future).boxed();
        Self { queue: Queue(sender), driver }
    }
}

impl Session {
    /// Waits for work that needs the connection, and meanwhile moves the connection's bytes.
    pub async fn drive<F: Future>(&mut self, work: F) -> F::Output {
        tokio::select! {
            output = work => output,
            never = self.driver.as_mut().then(|()| pending()) => never,
        }
    }

    pub async fn http1(
        &mut self,
        stream: Stream,
    ) -> Result<http1::SendRequest<Full<Bytes>>, Fault> {
        // Go's client writes names in title case, and forgives more than hyper does by default.
        let (sender, connection) = http1::Builder::new()
            .title_case_headers(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(HEADER_COUNT)
            .max_buf_size(HEADER_BYTES.into())
            .handshake(TokioIo::new(stream))
            .await?;
        self.queue.execute(connection);
        Ok(sender)
    }

    pub async fn http2<B>(&mut self, stream: Stream) -> Result<http2::SendRequest<B>, Fault>
    where
        B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static,
    {
        let (sender, connection) = http2::Builder::new(self.queue.clone())
            .initial_connection_window_size(WINDOW)
            .initial_stream_window_size(WINDOW)
            .max_header_list_size(HEADER_BYTES.into())
            .handshake(TokioIo::new(stream))
            .await?;
        self.queue.execute(connection);
        Ok(sender)
    }
}
