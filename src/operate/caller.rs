//! Whoever runs a command, and where they have asked it to look.

use kube::api::ListParams;
use serde_json::Value;

use super::json::key_of;
use crate::{
    kubernetes::{Collection, KubeClient},
    model::key::Key,
};

pub struct Caller {
    pub kube: KubeClient,
    /// Unset for all.
    pub namespace: Option<String>,
    /// The Lease of the installation that was named. With an empty name, any in that namespace.
    pub installation: Option<Key>,
}

impl Caller {
    /// The object of this name. Across all namespaces, it must be the only one.
    pub async fn find(&self, kind: Collection, name: &str) -> Result<Option<Value>, String> {
        if let Some(namespace) = &self.namespace {
            let found = self.kube.get_json(kind, &Key::new(namespace, name)).await;
            return found.map_err(|error| error.to_string());
        }
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let mut all = self.kube.list_json(kind, None, named).await.map_err(|it| it.to_string())?;
        if all.len() > 1 {
            let namespaces: Vec<_> = all.iter().map(|it| key_of(it).namespace).collect();
            return Err(format!("{name} is in {}; choose one with -n", namespaces.join(" and ")));
        }
        Ok(all.pop())
    }

    /// Says so if this namespace is known not to exist.
    pub async fn misses(&self, namespace: &str) -> Option<String> {
        let found = self.kube.get_json(Collection::NAMESPACES, &Key::new("", namespace)).await;
        matches!(found, Ok(None)).then(|| format!("there is no namespace {namespace}"))
    }

    /// Where it has looked, for a message about what is not there.
    pub fn place(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("in the namespace {namespace}"),
            None => "in any namespace".into(),
        }
    }
}
