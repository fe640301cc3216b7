//! Holds what one purge has found so far, and reports each removal and each failure to the user.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, Write},
};

use crate::{
    consul::ConsulClusters,
    model::{key::Key, registry_key::RegistryTemplate, resource::Registration, settings::Settings},
};

pub struct Purge<'a> {
    pub(super) settings: &'a Settings,
    pub(super) clusters: &'a ConsulClusters,
    /// Whether to remove things, as opposed to listing them.
    pub(super) for_real: bool,
    /// Those that bear this installation's finalizer. Unknown without Kubernetes.
    pub(super) registrations: Option<Vec<Registration>>,
    /// The registrations of which an instance was found in the cluster in hand.
    pub(super) seen: BTreeSet<Key>,
    /// The addresses that the controller used in place of those that were given.
    pub(super) other_addresses: Vec<RegistryTemplate>,
    /// The synthetic nodes that have names of their own, and may hold instances.
    pub(super) named_nodes: BTreeSet<RegistryTemplate>,
    /// A token may read only some services.
    pub(super) has_blind_spots: bool,
    pub(super) found: usize,
    pub(super) failures: usize,
    /// Receives each line of the report.
    pub(super) print: &'a dyn Fn(Stream, &str),
}

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

impl<'a> Purge<'a> {
    pub fn new(settings: &'a Settings, clusters: &'a ConsulClusters, for_real: bool) -> Self {
        Self {
            settings,
            clusters,
            for_real,
            registrations: None,
            seen: BTreeSet::new(),
            other_addresses: Vec::new(),
            named_nodes: settings.sync_node().into_iter().collect(),
            has_blind_spots: false,
            found: 0,
            failures: 0,
            print: &print,
        }
    }

    pub(super) fn named_nodes_in(&self, cluster: &str) -> BTreeSet<&str> {
        let nodes = self.named_nodes.iter().filter(|it| *it.cluster == *cluster);
        nodes.filter_map(|it| it.node.as_deref()).collect()
    }

    /// Removes one thing if this is for real, and says how it went.
    pub(super) async fn remove<E: Display>(
        &mut self,
        what: String,
        removal: impl Future<Output = Result<(), E>>,
    ) {
        self.found += 1;
        if !self.for_real {
            return self.say(format!("would remove {what}"));
        }
        match removal.await {
            Ok(()) => self.say(format!("removed {what}")),
            Err(why) => self.fail(format!("cannot remove {what}: {why}")),
        }
    }

    pub(super) fn fail(&mut self, why: impl Display) {
        self.failures += 1;
        (self.print)(Stream::Stderr, &format!("error: {why}"));
    }

    pub(super) fn warn(&self, why: impl Display) {
        (self.print)(Stream::Stderr, &format!("warning: {why}"));
    }

    pub(super) fn say(&self, line: impl Display) {
        (self.print)(Stream::Stdout, &line.to_string());
    }
}

/// A reader that has gone, such as `head`, must not stop a purge half way.
fn print(stream: Stream, line: &str) {
    let _ = match stream {
        Stream::Stdout => writeln!(io::stdout(), "{line}"),
        Stream::Stderr => writeln!(io::stderr(), "{line}"),
    };
}
