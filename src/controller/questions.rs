//! Takes the questions of `proconsul explain`, `status` and `check` to the leader's engine.
//!
//! It listens on localhost alone. In a cluster, only port-forward leads there, so the API server has
//! authenticated the caller and checked its rights, and the controller never sees a credential.

use std::{io, net::Ipv4Addr, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::model::account::{Account, QUESTION_PATH, Question};

/// Room for the UIDs of 100,000 objects.
const LARGEST_QUESTION: usize = 4 << 20;
const WAITING: usize = 8;
/// A standby has no engine, and so never answers.
const PATIENCE: Duration = Duration::from_secs(5);

type Asked = (Question, oneshot::Sender<Account>);
pub type Questions = mpsc::Receiver<Asked>;

pub struct Desk {
    listener: TcpListener,
    questions: mpsc::Sender<Asked>,
}

impl Desk {
    /// The system chooses the port, and the Lease tells callers of it.
    pub async fn open() -> io::Result<(Self, Questions)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (questions, receiver) = mpsc::channel(WAITING);
        Ok((Self { listener, questions }, receiver))
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.listener.local_addr()?.port())
    }

    pub async fn serve(self) -> io::Result<()> {
        let routes = Router::new()
            .route(QUESTION_PATH, post(answer))
            .layer(DefaultBodyLimit::max(LARGEST_QUESTION));
        axum::serve(self.listener, routes.with_state(self.questions)).await
    }
}

async fn answer(
    State(questions): State<mpsc::Sender<Asked>>,
    body: Bytes,
) -> Result<Vec<u8>, (StatusCode, String)> {
    let question = serde_json::from_slice(&body)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("this is no question: {error}")))?;
    let (reply, account) = oneshot::channel();
    let ask = async {
        questions.send((question, reply)).await.ok()?;
        account.await.ok()
    };
    let account = timeout(PATIENCE, ask).await.ok().flatten();
    account.and_then(|account| serde_json::to_vec(&account).ok()).ok_or_else(|| {
        (StatusCode::SERVICE_UNAVAILABLE, "this replica does not lead, or is too busy".into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_listens_on_localhost_alone() {
        let (desk, _) = Desk::open().await.unwrap();
        assert!(desk.listener.local_addr().unwrap().ip().is_loopback());
    }

    #[tokio::test(start_paused = true)]
    async fn a_standby_says_that_it_does_not_lead_and_garbage_reaches_no_engine() {
        let (sender, mut questions) = mpsc::channel(WAITING);
        let ask = |body: &'static str| answer(State(sender.clone()), body.into());
        assert_eq!(ask("{\"uids\": 1}").await.unwrap_err().0, StatusCode::BAD_REQUEST);
        assert!(questions.try_recv().is_err());
        assert_eq!(ask("{}").await.unwrap_err().0, StatusCode::SERVICE_UNAVAILABLE);
    }
}
