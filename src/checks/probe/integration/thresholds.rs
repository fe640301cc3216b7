//! After each result of a series, a probe behind a `ThresholdState` has the status that Consul has.

use axum::{Router, http::StatusCode};
use futures::future::join_all;
use tokio::sync::{mpsc, oneshot};

use super::{
    TIMEOUT, definition, get, result_in,
    servers::{Version, serve},
};
use crate::{
    checks::Prober,
    engine::ThresholdState,
    model::{
        health::{Status, Thresholds},
        instance::Probe,
    },
    testing::dev_agent::DevAgent,
};

/// A server that holds each request until it is given the reply.
async fn prompted() -> (Probe, mpsc::UnboundedReceiver<oneshot::Sender<StatusCode>>) {
    let (sender, requests) = mpsc::unbounded_channel();
    let hold = move || {
        let (reply, code) = oneshot::channel();
        let _ = sender.send(reply);
        async { code.await.unwrap_or(StatusCode::GONE) }
    };
    (get(serve(Router::new().fallback(hold), Version::Http1, None).await, "/"), requests)
}

fn code(result: char) -> StatusCode {
    match result {
        'P' => StatusCode::OK,
        'W' => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

async fn consuls(consul: &DevAgent, thresholds: Thresholds, results: &str) -> Vec<Status> {
    let (probe, mut requests) = prompted().await;
    let mut check = definition(results, &probe);
    check["Timeout"] = "1m".into();
    check["SuccessBeforePassing"] = thresholds.passing.into();
    check["FailuresBeforeCritical"] = thresholds.critical.into();
    consul.put("agent/check/register", &check).await;
    let (mut request, mut statuses) = (requests.recv().await.unwrap(), Vec::new());
    for result in results.chars() {
        request.send(code(result)).unwrap();
        // Consul asks again only once it has dealt with the last reply.
        request = requests.recv().await.unwrap();
        statuses.push(result_in(&consul.get("agent/checks").await[results]).status);
    }
    statuses
}

async fn ours(thresholds: Thresholds, results: &str) -> Vec<Status> {
    let (probe, mut requests) = prompted().await;
    let (prober, mut state, mut statuses) =
        (Prober::new(99), ThresholdState::default(), Vec::new());
    for result in results.chars() {
        let reply = async { requests.recv().await.unwrap().send(code(result)).unwrap() };
        let (result, ()) = tokio::join!(prober.run("shop", &probe, TIMEOUT), reply);
        statuses.push(state.fold(thresholds, result.unwrap()).status);
    }
    statuses
}

#[tokio::test]
async fn thresholds_hold_a_status_back_as_consuls_do() {
    let consul = DevAgent::start().await;
    let series = [
        (0, 0, "PWCP"),
        (1, 1, "CPCW"),
        (0, 3, "PCCCP"),
        (0, 3, "PCCPCC"),
        (0, 3, "CPCC"),
        (0, 2, "WCWCC"),
        (3, 0, "PCPWP"),
        (3, 0, "CPPCPP"),
        (2, 2, "CPWCCP"),
    ];
    let compare = async |(passing, critical, results)| {
        let thresholds = Thresholds { passing, warning: None, critical };
        let both = tokio::join!(ours(thresholds, results), consuls(&consul, thresholds, results));
        assert_eq!(both.0, both.1, "{results} under {thresholds:?}");
    };
    join_all(series.map(compare)).await;
}
