//! Makes the connections of one second opinion, and blames the pod only for what the pod did.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::FutureExt;
use tokio::{
    io::{DuplexStream, duplex},
    time::{Instant, timeout},
};

use super::{
    forward::Way,
    tunnel::{End, Tunnel},
};
use crate::checks::probe::{deadline::within, fault::Fault};

/// How long a runtime is given to report a dial that failed.
const SETTLE: Duration = Duration::from_millis(300);
/// How long the second try at a connection may take, which on localhost is very long.
const SECOND_TRY: Duration = Duration::from_millis(500);
/// A healthy server may hang up on a client that keeps it waiting for longer.
const IDLE: Duration = Duration::from_secs(1);

pub struct Visit<'a, W> {
    way: &'a W,
    port: u16,
    timeout: Duration,
    /// What is left of the timeout. Only time in which the pod has its turn counts.
    left: Duration,
    /// How long the latest stream was open before we could use it.
    idle: Duration,
}

/// Why a connection brought no answer.
pub enum Failure {
    Ended(End),
    /// The pod said nothing, or nothing that makes sense, over a stream that works.
    NoAnswer,
}

impl From<End> for Failure {
    fn from(end: End) -> Self {
        Self::Ended(end)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            // This can quote the pod, so it goes no further.
            Fault::Target(_) => Self::NoAnswer,
            Fault::Ours(why) => End::Lost(why).into(),
        }
    }
}

impl<'a, W: Way> Visit<'a, W> {
    pub fn new(way: &'a W, port: u16, timeout: Duration) -> Self {
        Self { way, port, timeout, left: timeout, idle: Duration::ZERO }
    }

    /// Connects, and sends nothing.
    pub async fn knock(&mut self) -> Result<(), Failure> {
        let mut tunnel = self.connect().await?;
        let (theirs, _) = duplex(1);
        let _ = timeout(SETTLE, tunnel.carry(theirs)).await;
        match tunnel.prove().await {
            Ok(()) | Err(End::HungUp) => Ok(()),
            Err(end) => Err(end.into()),
        }
    }

    /// Connects, and has `talk` use the connection.
    pub async fn converse<T, F>(
        &mut self,
        talk: impl FnOnce(DuplexStream) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut tunnel = self.connect().await?;
        let ((ours, theirs), start) = (duplex(4096), Instant::now());
        let result = tokio::select! {
            result = within(self.left, talk(ours)) => result,
            never = tunnel.carry(theirs).then(|()| pending::<Infallible>()) => match never {},
        };
        self.left = self.left.saturating_sub(start.elapsed());
        match result {
            // The agent may have a client certificate, or a cipher, that the controller lacks.
            Err(Fault::Target(why)) if why.contains("received fatal alert") => {
                Err(End::Lost("the pod's server turns down the controller's TLS".into()).into())
            }
            Err(Fault::Target(_)) => Err(match tunnel.prove().await {
                Ok(()) if tunnel.lag > self.timeout / 2 => End::stalled().into(),
                Ok(()) => Failure::NoAnswer,
                Err(End::HungUp) if self.idle + tunnel.lag > IDLE => End::stalled().into(),
                Err(end) => end.into(),
            }),
            result => Ok(result?),
        }
    }

    async fn connect(&mut self) -> Result<Tunnel, Failure> {
        match self.dial(self.left).await {
            // A hung server's queue of connections fills up, and a runtime that is still dialling
            // answers no ping. That looks like a stall, unless a new stream stops at the same point.
            Err(Failure::NoAnswer) => {
                self.dial(SECOND_TRY).await?;
                Err(End::stalled().into())
            }
            result => result,
        }
    }

    async fn dial(&mut self, patience: Duration) -> Result<Tunnel, Failure> {
        let socket = self.way.open(self.port).await.map_err(End::Lost)?;
        let opened = Instant::now();
        self.way.confirm().await.map_err(End::Lost)?;
        let mut tunnel = Tunnel::reach(socket).await?;
        self.idle = opened.elapsed();
        let start = Instant::now();
        let dialled = within(patience, tunnel.dialled().map(Ok)).await;
        self.left = self.left.saturating_sub(start.elapsed());
        dialled??;
        Ok(tunnel)
    }
}
