//! The flags that the commands for a running installation share, and how each of those commands runs.

use std::fmt::Display;

use k8s_openapi::jiff;
use serde::Serialize;

use super::{
    kubeconfig::Kubeconfig,
    output::{Error, Format, print},
};
use crate::{
    kubernetes::KubeClient,
    model::{key::Key, time::Timestamp},
    operate::Caller,
};

// Doc comments here are help text, where backticks would be noise.
#[allow(clippy::doc_markdown)]
#[derive(Debug, clap::Args)]
pub struct Scope {
    /// The namespace to look in
    #[arg(short, long, value_name = "NAME", value_parser = name)]
    pub namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The output's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// The installation's Lease, if there are several, or you may not list Leases [default: found]
    #[arg(long, env = "PROCONSUL_INSTALLATION", value_name = "NAMESPACE[/NAME]", value_parser = lease)]
    installation: Option<Key>,

    #[command(flatten)]
    kubeconfig: Kubeconfig,
}

/// Where a command looks when it is given neither `-n` nor `-A`.
#[derive(Clone, Copy, PartialEq)]
pub enum ByDefault {
    ContextsNamespace,
    Everywhere,
}

impl Scope {
    /// Connects, does the work, and prints what it gives.
    pub fn run<T: Display + Serialize>(
        self,
        by_default: ByDefault,
        work: impl AsyncFnOnce(&Caller, Timestamp) -> Result<T, String>,
    ) -> Result<T, Error> {
        let Self { namespace, all_namespaces, output, installation, kubeconfig } = self;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let found = runtime.block_on(async {
            let kube =
                KubeClient::connect_to(kubeconfig.path.as_deref(), kubeconfig.context).await?;
            let is_narrow = !all_namespaces && by_default == ByDefault::ContextsNamespace;
            let namespace = namespace.or(is_narrow.then(|| kube.client.default_namespace().into()));
            let caller = Caller { kube, namespace, installation };
            Ok::<_, Error>(work(&caller, jiff::Timestamp::now().into()).await?)
        })?;
        let text = match output {
            Format::Text => printable(&found.to_string()),
            Format::Json => serde_json::to_string_pretty(&found)? + "\n",
        };
        print(text.as_bytes())?;
        Ok(found)
    }
}

/// Pods and other users choose much of what is printed, and must not be able to steer a terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', " ")
}

/// It goes into the path of a call, or into a selector.
pub fn name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    (is_plain && text.starts_with(char::is_alphanumeric) && text.len() <= 253)
        .then(|| text.into())
        .ok_or("a name in Kubernetes has only lower-case letters, digits, - and .".into())
}

/// A name, with or without one of these kinds before it, as `kubectl get -o name` prints it.
pub fn name_of(kinds: &[&str], text: &str) -> Result<String, String> {
    match text.split_once('/') {
        Some((kind, rest)) if is_kind(kinds, kind) => name(rest),
        Some((kind, _)) => {
            Err(format!("{kind} is not {}; give a namespace with -n", kinds.join(" or ")))
        }
        None => name(text),
    }
}

pub fn is_kind(kinds: &[&str], text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let text = text.trim_end_matches(".proconsul.dev");
    kinds.iter().any(|kind| text == *kind || text.strip_suffix('s') == Some(kind))
}

pub const POD: &[&str] = &["pod", "po"];
pub const REGISTRATION: &[&str] = &["serviceregistration", "svcreg", "registration"];

fn lease(text: &str) -> Result<Key, String> {
    Ok(match text.split_once('/') {
        Some((namespace, lease)) => Key::new(&name(namespace)?, &name(lease)?),
        None => Key::new(&name(text)?, ""),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_its_kind_and_nothing_that_changes_a_path() {
        for text in ["web-1", "pod/web-1", "Pods/web-1"] {
            assert_eq!(name_of(POD, text).unwrap(), "web-1");
        }
        for text in ["", "..", "shop/web-1", "pod/a/exec", "a?b", "a,b=c"] {
            assert!(name_of(POD, text).is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_printed_cannot_steer_a_terminal() {
        assert_eq!(printable("a\x1b[2J\rb\u{9b}\n"), "a [2J b \n");
    }
}
