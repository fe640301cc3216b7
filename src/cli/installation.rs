//! The flags that name an installation: its owner ID, its Lease and its namespaces.

// Doc comments here are help text, where backticks would be noise.
#[allow(clippy::doc_markdown)]
#[derive(Debug, clap::Args)]
pub struct Installation {
    /// Tells apart installations that share a Consul [default: the UID of the namespace kube-system]
    #[arg(long, env = "PROCONSUL_OWNER_ID", value_name = "ID", value_parser = owner_id)]
    pub owner_id: Option<String>,

    /// The namespaces to act on, comma-separated [default: all]
    #[arg(long, env = "PROCONSUL_NAMESPACES", value_name = "NAMES", value_parser = namespaces)]
    namespaces: Option<Namespaces>,

    /// The namespace of the Lease that elects the leader [default: the client's own]
    #[arg(long, env = "PROCONSUL_LEASE_NAMESPACE", value_name = "NAME")]
    pub lease_namespace: Option<String>,

    /// The name of that Lease
    #[arg(long, env = "PROCONSUL_LEASE_NAME", value_name = "NAME", default_value = "proconsul")]
    pub lease_name: String,
}

#[derive(Clone, Debug, Default)]
struct Namespaces(Vec<String>);

impl Installation {
    /// Empty for all.
    pub fn namespaces(&self) -> Vec<String> {
        self.namespaces.clone().unwrap_or_default().0
    }
}

/// It goes into meta, and must be fit for the name of a Consul node.
fn owner_id(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    (is_plain && (1..=128).contains(&text.len()))
        .then(|| text.into())
        .ok_or("use 1 to 128 letters, digits, -, _ and .")
}

fn namespaces(text: &str) -> Result<Namespaces, String> {
    let mut names: Vec<_> =
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
    let is_valid =
        |name: &String| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if let Some(bad) = names.iter().find(|name| !is_valid(name)) {
        return Err(format!("{bad:?} is not a namespace's name; separate names with commas"));
    }
    names.sort();
    names.dedup();
    Ok(Namespaces(names))
}
