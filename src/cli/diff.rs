//! `proconsul diff`.

use std::{process::ExitCode, sync::Arc};

use super::{
    kubeconfig::Kubeconfig,
    output::{Error, Format, print},
    run,
};
use crate::{
    consul::ConsulClusters, diff, kubernetes::KubeClient, model::registry_key::RegistryTemplates,
};

pub const EXAMPLES: &str = "\
It takes the flags of `proconsul run`, and writes nothing. It exits with 1 if a service or a check
would be added, changed or removed, and with 2 if it could not compare everything.

Examples:
  Before the catalog sync takes over from consul-k8s:
    proconsul diff --consul-mode catalog --consul-address localhost:8500 --config sync.yaml

  For the registrations of one namespace, as JSON:
    proconsul diff -n shop -o json";

/// Far below any limit on open files.
const CONNECTIONS: usize = 128;
pub const TROUBLE: u8 = 2;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Look only at this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Look at every namespace that the controller watches, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The report's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    kubeconfig: Kubeconfig,

    #[command(flatten)]
    run: run::Args,
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(compare(args))
}

async fn compare(Args { namespace, output, kubeconfig, run, .. }: Args) -> Result<ExitCode, Error> {
    let (mut settings, access) = run.settings()?;
    let cluster = KubeClient::connect_to(kubeconfig.path.as_deref(), kubeconfig.context).await?;
    let installation = &run.installation;
    settings.owner = match &installation.owner_id {
        Some(owner) => owner.clone(),
        None => cluster.id().await?,
    };
    if let Some(namespace) = namespace {
        if !settings.watches(&namespace) {
            return Err(format!("--namespace: {namespace} is not among --namespaces").into());
        }
        settings.namespaces = vec![namespace];
    }
    let lease = cluster.lease(installation.lease_namespace.as_deref(), &installation.lease_name);
    let (recorded, unread) = match cluster.installation(&lease).await {
        Ok(found) => (found.map(|it| it.registries).unwrap_or_default(), None),
        Err(why) => (RegistryTemplates::new(), Some(why)),
    };
    let cache = cluster.list_everything(&settings).await?;
    // A login would create a token in Consul, so only the static token is used.
    let consul = ConsulClusters::new(access, None, CONNECTIONS);
    let mut report = diff::find(Arc::new(settings), &consul, cache, recorded).await;
    report.warnings.extend(unread.map(|why| {
        format!("cannot read the Lease {lease}, so former addresses were not looked at: {why}")
    }));

    match output {
        Format::Text => print(report.to_string().as_bytes())?,
        Format::Json => print(format!("{:#}\n", serde_json::json!(report)).as_bytes())?,
    }
    report.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    report.errors.iter().for_each(|error| eprintln!("error: {error}"));
    Ok(match (&*report.errors, &*report.differences) {
        ([], []) => ExitCode::SUCCESS,
        ([], _) => ExitCode::FAILURE,
        _ => TROUBLE.into(),
    })
}
