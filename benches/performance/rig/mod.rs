//! What the rows and the soak run on.
//!
//! ```text
//! API server ◀── (Relay) ◀── Controller ──▶ Agents, on loopback ──▶ the Fleet's health page
//!  ├ Fleet: made-up nodes and pods      └─▶ the cluster's own agents
//!  └ real pods
//! ```

pub mod account;
pub mod agents;
pub mod controller;
pub mod fleet;
pub mod http;
pub mod load;
pub mod machine;
pub mod manifests;
pub mod real_pods;
pub mod relay;
pub mod requests;
pub mod run;
pub mod simulated;

use std::{
    fs,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use tokio::signal::unix::{SignalKind, signal};

use self::{agents::Agents, fleet::Fleet};
use crate::support::{
    runtime::block_on,
    tools::{repository, variable},
};

/// A command whose process cannot outlive the thread that starts it, however that ends.
fn child(program: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", program]).env_clear().env("PATH", variable("PATH"));
    command
}

/// Waits for a condition whose time is being measured, and returns when it was seen to hold.
#[track_caller]
pub fn poll(what: &str, pause: Duration, mut holds: impl FnMut() -> bool) -> Instant {
    let deadline = Instant::now() + Duration::from_mins(5);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        sleep(pause);
    }
    Instant::now()
}

/// Sleeps for a random part of `span`, so that what follows keeps step with no timer.
pub fn sleep_within(span: Duration) {
    sleep(span.mul_f64(fastrand::f64()));
}

/// Sets up the fleet and its agents for a controller that is run by hand, and never returns.
pub fn offer(pods: usize) -> ! {
    let mut requests = block_on(async { signal(SignalKind::user_defined1()) }).unwrap();
    let mut fleet = Fleet::new();
    fleet.grow_to(pods);
    let mut agents = Agents::start();
    let kubeconfig = std::env::temp_dir().join("kubeconfig");
    fs::write(&kubeconfig, account::kubeconfig()).unwrap();
    println!(
        "\nRun a controller like this. A profiler goes before the binary, which any other can replace.\n\n\
         CLUSTER={} CLUSTER_DIR='{}' '{}' run env KUBECONFIG='{}' \\\n  '{}' run --listen=127.0.0.1:18080 '{}'\n\n\
         To empty the agents for another cold start: kill -USR1 {pid}\n\
         To end: Ctrl-C, or kill {pid}",
        variable("CLUSTER"),
        variable("CLUSTER_DIR"),
        repository("hack/cluster").display(),
        kubeconfig.display(),
        variable("CONTROLLER_BINARY"),
        fleet.flags().join("' '"),
        pid = std::process::id(),
    );
    loop {
        block_on(requests.recv());
        drop(agents);
        agents = Agents::start();
        println!("The agents are empty.");
    }
}
