//! The controller's probes and a real Consul agent, aimed at the same servers on loopback.

mod bounds;
mod garbage;
mod no_answer;
mod requests;
mod results;
pub mod servers;
mod thresholds;

use std::{net::SocketAddr, time::Duration};

use futures::future::join_all;
use serde_json::{Value, json};

use super::Prober;
use crate::{
    model::{
        health::CheckResult,
        instance::{Probe, TlsOptions},
        problem::Problem,
    },
    testing::dev_agent::DevAgent,
};

/// Only a server that never answers takes this long, however busy the machine is.
const TIMEOUT: Duration = Duration::from_secs(5);

pub const VERIFY: TlsOptions = TlsOptions { skip_verify: false, server_name: None };
const SKIP_VERIFY: TlsOptions = TlsOptions { skip_verify: true, server_name: None };

pub fn get(address: SocketAddr, path: &str) -> Probe {
    get_url(format!("http://{address}{path}"), VERIFY)
}

pub fn get_url(url: String, tls: TlsOptions) -> Probe {
    Probe::Http { url: url.into(), method: "GET".into(), headers: [].into(), body: None, tls }
}

pub fn grpc(address: SocketAddr, service: Option<&str>, tls: Option<TlsOptions>) -> Probe {
    let service = service.map(Into::into);
    Probe::Grpc { address, service, use_tls: tls.is_some(), tls: tls.unwrap_or(VERIFY) }
}

/// The same check, as Consul is told of it.
fn definition(name: &str, probe: &Probe) -> Value {
    let mut check = match probe {
        Probe::Http { url, method, headers, body, tls } => json!({
            "HTTP": url, "Method": method, "Header": headers, "Body": body,
            "TLSSkipVerify": tls.skip_verify,
        }),
        Probe::Tcp { address } => json!({"TCP": address}),
        Probe::Grpc { address, service, use_tls, tls } => json!({
            "GRPC": service.as_ref().map_or(address.to_string(), |name| format!("{address}/{name}")),
            "GRPCUseTLS": use_tls, "TLSSkipVerify": tls.skip_verify,
        }),
        _ => panic!("Consul cannot run {probe:?}"),
    };
    check["Name"] = name.into();
    check["Interval"] = "1s".into();
    check["Timeout"] = format!("{}s", TIMEOUT.as_secs()).into();
    check
}

fn result_in(check: &Value) -> CheckResult {
    let status = serde_json::from_value(check["Status"].clone()).unwrap();
    CheckResult { status, output: check["Output"].as_str().unwrap().into() }
}

/// Has Consul run the probe until it has a result.
async fn consuls_result(consul: &DevAgent, name: &str, probe: &Probe) -> CheckResult {
    consuls_results(consul, &[(name, probe)]).await.remove(0)
}

async fn consuls_results(consul: &DevAgent, probes: &[(&str, &Probe)]) -> Vec<CheckResult> {
    for (name, probe) in probes {
        consul.put("agent/check/register", &definition(name, probe)).await;
    }
    let all_ran = |checks: &Value| probes.iter().all(|(name, _)| checks[name]["Output"] != "");
    let checks = consul.until("agent/checks", all_ran).await;
    for (name, _) in probes {
        consul.put(&format!("agent/check/deregister/{name}"), &Value::Null).await;
    }
    probes.iter().map(|(name, _)| result_in(&checks[name])).collect()
}

/// A busy machine can make this process stand still too, which rightly gives no result.
async fn run(prober: &Prober, probe: &Probe) -> Result<CheckResult, Problem> {
    loop {
        match prober.run("shop", probe, TIMEOUT).await {
            Err(problem) if problem.message.contains("stood still") => {}
            result => return result,
        }
    }
}

/// Runs the probe three times, since its output must be the same each time, and fit for Consul.
async fn our_result(prober: &Prober, probe: &Probe) -> CheckResult {
    let runs = join_all([(); 3].map(|()| run(prober, probe))).await;
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:#?}");
    let result = runs[0].clone().unwrap();
    assert!((1..=4096).contains(&result.output.len()), "{result:?}");
    assert!(!result.output.starts_with("TTL expired"), "{result:?}");
    result
}
