//! `proconsul run`.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    consul::{Access, ConsulArgs},
    installation::Installation,
    output::Error,
};
use crate::{
    api::GoDuration,
    checks::Runners,
    consul::ConsulClusters,
    controller::{Controller, Desk},
    imports::Imports,
    kubernetes::{Elector, KubeClient, TokenSecret},
    model::settings::Settings,
    open_files::OpenFiles,
    telemetry::{self, LogFormat, Metrics, Readiness},
};

pub const EXAMPLES: &str = "\
Examples:
  With the Consul agent on each pod's own node:
    proconsul run

  With no agents, through the servers:
    proconsul run --consul-mode catalog --consul-address https://consul:8501 --consul-token-file token

  With no Consul, for registrations with provider: Kubernetes:
    proconsul run --consul-mode none --namespaces shop,billing";

// Doc comments here are help text, where backticks would be noise.
#[allow(clippy::doc_markdown)]
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub installation: Installation,

    /// How often check statuses are read from Consul
    #[arg(long, env = "PROCONSUL_POLL_INTERVAL", value_name = "DURATION", default_value = "1s", value_parser = interval)]
    poll_interval: Duration,

    /// How often whole services are compared, and orphans are looked for
    #[arg(long, env = "PROCONSUL_RESYNC_INTERVAL", value_name = "DURATION", default_value = "30s", value_parser = interval)]
    resync_interval: Duration,

    /// How many shells are held between runs. A container's scripts share one. 0 opens a stream for every run
    #[arg(long, env = "PROCONSUL_MAX_HELD_SHELLS", value_name = "N", default_value_t = 500)]
    max_held_shells: usize,

    /// How many restarts may begin in any minute, under all policies together. 0 sets no limit
    #[arg(long, env = "PROCONSUL_MAX_RESTARTS_PER_MINUTE", value_name = "N", default_value_t = 60)]
    max_restarts_per_minute: usize,

    /// Keep a Service and its endpoints for each ConsulService
    #[arg(long, env = "PROCONSUL_IMPORTS", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    imports: bool,

    /// With --namespaces, say so in the status of resources that no installation serves
    #[arg(long, env = "PROCONSUL_REPORT_UNWATCHED", value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    report_unwatched: bool,

    /// How many ServiceRegistrations get metrics of their own, with labels that name them
    #[arg(long, env = "PROCONSUL_METRICS_BY_SERVICE", value_name = "N", default_value_t = 0)]
    metrics_by_service: usize,

    /// Where /livez, /readyz and /metrics are served
    #[arg(long, env = "PROCONSUL_LISTEN", value_name = "IP:PORT", default_value = "0.0.0.0:8080")]
    listen: SocketAddr,

    /// The log's format. RUST_LOG sets its level
    #[arg(long, env = "PROCONSUL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    #[command(flatten)]
    consul: ConsulArgs,
}

impl Args {
    /// The owner is left empty, since its default has to be read from the cluster.
    pub fn settings(&self) -> Result<(Settings, Access), String> {
        let resolved = self.consul.clone().resolve(|name| std::env::var(name).ok())?;
        let (settings, access) = resolved.into_settings();
        let settings = Settings {
            namespaces: self.installation.namespaces(),
            poll_interval: self.poll_interval,
            resync_interval: self.resync_interval,
            max_restarts_per_minute: self.max_restarts_per_minute,
            metrics_by_service: self.metrics_by_service,
            ..settings
        };
        Ok((settings, access))
    }
}

const CLOSING_TIME: Duration = Duration::from_secs(3);

pub fn run(args: Args) -> Result<(), Error> {
    telemetry::start_log(args.log_format);
    // The engine has this thread, and every call shares one other. The work is mostly waiting, and
    // each further thread would keep a heap of its own.
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?
        .block_on(serve(args))
}

async fn serve(args: Args) -> Result<(), Error> {
    let (settings, access) = args.settings()?;
    // Imports add to the watches of each namespace.
    let watched = settings.namespaces.len() * if args.imports { 2 } else { 1 };
    let files = OpenFiles::claim(watched, args.max_held_shells)
        .map_err(|error| format!("cannot raise the limit on open files: {error}"))?;
    let metrics = Arc::new(Metrics::default());
    for (name, destination) in &settings.clusters {
        tracing::info!(cluster = name, address = %destination.address, "using Consul");
        metrics.expect_calls_to(name);
    }
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(args.listen)
        .await
        .map_err(|e| format!("--listen: cannot listen on {}: {e}", args.listen))?;
    let readiness = Readiness::default();
    let cluster = KubeClient::connect().await?;
    let Installation { owner_id, lease_namespace, lease_name, .. } = &args.installation;
    let lease = cluster.lease(lease_namespace.as_deref(), lease_name);
    let mut elector = Elector::new(&cluster, &lease);
    let (desk, questions) = (Desk::open().await)
        .map_err(|error| format!("cannot listen on localhost for the commands: {error}"))?;
    elector.announce(cluster.contact(desk.port()?));
    let consul = Arc::new(ConsulClusters::new(
        access,
        Some(TokenSecret::new(&cluster, &lease)),
        files.consul,
    ));

    let control = async {
        let owner = match owner_id {
            Some(owner) => owner.clone(),
            None => cluster.await_id().await,
        };
        let former = cluster.installation(&lease).await.ok().flatten();
        elector.stand_for(&owner, &args.installation.namespaces());
        tracing::info!(version = env!("CARGO_PKG_VERSION"), owner, "starting");
        let settings = Arc::new(Settings { owner, ..settings });
        let (consul, readiness, metrics) = (consul.clone(), readiness.clone(), metrics.clone());
        let runners = Runners::new(cluster.client.clone(), files, metrics.clone());
        Controller {
            kubernetes: cluster,
            consul,
            runners: runners.into(),
            imports: Imports {
                is_enabled: args.imports,
                allow: settings.importable.clone(),
                own_namespace: lease.namespace.to_string(),
            },
            reports_unwatched: args.report_unwatched,
            former,
            settings,
            readiness,
            metrics,
        }
        .run(&mut elector, questions)
        .await
    };
    let outcome = tokio::select! {
        Err(fatal) = control => Err(fatal.into()),
        ended = telemetry::serve(listener, readiness.clone(), metrics.clone()) => ended.map_err(Error::from),
        ended = desk.serve() => ended.map_err(Error::from),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    tracing::info!("stopping; instances stay in Consul");
    elector.release().await;
    if timeout(CLOSING_TIME, consul.close()).await.is_err() {
        tracing::warn!("Consul did not confirm the logout in time");
    }
    outcome
}

fn interval(text: &str) -> Result<Duration, String> {
    let GoDuration(interval) = text.parse()?;
    (interval >= Duration::from_millis(10))
        .then_some(interval)
        .ok_or("must be at least 10ms".into())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::Command;

    fn parse(flags: &[&str]) -> Result<Args, String> {
        match Command::try_parse_from([&["proconsul", "run"], flags].concat()) {
            Ok(Command::Run(args)) => Ok(*args),
            other => Err(other.err().unwrap().to_string()),
        }
    }

    /// The chart's `extraArgs` come last, and must be able to override its own.
    #[test]
    fn a_repeated_flag_overrides_the_earlier() {
        let args = parse(&["--namespaces=a", "--namespaces", "c, b,c,"]).unwrap();
        assert_eq!(args.installation.namespaces(), ["b", "c"]);
    }

    #[test]
    fn a_bad_value_names_its_flag() {
        for (flag, value) in [
            ("--poll-interval", "0s"),
            ("--resync-interval", "30"),
            ("--namespaces", "a b"),
            ("--owner-id", ""),
            ("--max-held-shells", "many"),
            ("--consul-mode", "server"),
        ] {
            assert!(parse(&[flag, value]).unwrap_err().contains(flag));
        }
    }
}
