//! The flags that choose a Kubernetes cluster, as those of `kubectl` do.

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct Kubeconfig {
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long = "kubeconfig", value_name = "FILE")]
    pub path: Option<PathBuf>,

    /// The context in that file [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}
