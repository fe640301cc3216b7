//! The flags that say how to reach Consul, and Consul's own variables behind them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::config::{self, Check, Checked, ClusterEntry, Config, Mode};
use crate::{
    api::DEFAULT_CLUSTER,
    consul::{AuthMethods, Credentials, TlsFiles, TokenSource},
    model::{
        registry_key::RegistryTemplate,
        settings::{Allowance, Destination, ProbeAllowance, Settings},
        sync_catalog::SyncCatalog,
    },
};

// Doc comments here are help text, where backticks would be noise.
#[allow(clippy::doc_markdown)]
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Consul")]
pub struct ConsulArgs {
    /// How instances get into Consul [default: agent]
    #[arg(long = "consul-mode", env = "PROCONSUL_CONSUL_MODE", value_name = "MODE")]
    mode: Option<Mode>,

    /// Where Consul answers. With ${node.ip}, ${node.name} or ${node.labels.KEY}, the agent on each
    /// pod's own node. Also CONSUL_HTTP_ADDR [default: http://${node.ip}:8500]
    #[arg(long = "consul-address", env = "PROCONSUL_CONSUL_ADDRESS", value_name = "URL")]
    address: Option<String>,

    /// A file with the ACL token. Also CONSUL_HTTP_TOKEN_FILE, or the token in CONSUL_HTTP_TOKEN
    #[arg(long = "consul-token-file", env = "PROCONSUL_CONSUL_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// The CA that signed the agents' certificates. Also CONSUL_CACERT
    #[arg(long = "consul-ca-file", env = "PROCONSUL_CONSUL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// A client certificate, for mutual TLS. Also CONSUL_CLIENT_CERT
    #[arg(long = "consul-cert-file", env = "PROCONSUL_CONSUL_CERT_FILE", value_name = "FILE")]
    cert_file: Option<PathBuf>,

    /// The client certificate's key. Also CONSUL_CLIENT_KEY
    #[arg(long = "consul-key-file", env = "PROCONSUL_CONSUL_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// A folder with any of ca.crt, tls.crt and tls.key, such as a mounted Secret. It makes https
    /// the default scheme, and 8501 the default address's port
    #[arg(long = "consul-tls-dir", env = "PROCONSUL_CONSUL_TLS_DIR", value_name = "DIR")]
    tls_dir: Option<PathBuf>,

    /// The name to expect in the agents' certificates. Also CONSUL_TLS_SERVER_NAME
    #[arg(
        long = "consul-tls-server-name",
        env = "PROCONSUL_CONSUL_TLS_SERVER_NAME",
        value_name = "NAME"
    )]
    tls_server_name: Option<String>,

    /// A Kubernetes auth method to log in with, as the controller's service account. The static token
    /// is the fallback
    #[arg(long = "consul-auth-method", env = "PROCONSUL_CONSUL_AUTH_METHOD", value_name = "NAME")]
    auth_method: Option<String>,

    /// A Kubernetes auth method by which each pod is registered as its own service account
    #[arg(
        long = "consul-workload-auth-method",
        env = "PROCONSUL_CONSUL_WORKLOAD_AUTH_METHOD",
        value_name = "NAME"
    )]
    workload_auth_method: Option<String>,

    /// A YAML file with more Consul clusters, and with the catalog sync. The flags above define the
    /// cluster named default
    #[arg(long, env = "PROCONSUL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// How to be let into each cluster.
pub type Access = BTreeMap<String, (Credentials, AuthMethods)>;

/// All that is known of the clusters, by their names.
#[derive(Debug, Default)]
pub struct Resolved {
    pub destinations: BTreeMap<String, Destination>,
    pub access: Access,
    pub switched_off: BTreeSet<String>,
    /// The allow list of imports.
    pub importable: Option<Vec<Allowance>>,
    pub sync_catalog: SyncCatalog,
    pub advertised_checks: Vec<ProbeAllowance>,
}

impl ConsulArgs {
    /// The file outranks the flags, key by key. As in `consul`, a flag outranks a variable, and a
    /// token's file outranks its value. Other clusters take nothing from flags or variables.
    pub fn resolve(self, env: impl Fn(&str) -> Option<String>) -> Result<Resolved, String> {
        let env = |name: &str| {
            env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let Config { clusters: mut entries, importable, sync_catalog, advertised_checks } =
            self.config.as_deref().map(config::read).transpose()?.unwrap_or_default();
        let ssl = match env("CONSUL_HTTP_SSL").map(|value| value.to_lowercase()).as_deref() {
            Some("1" | "t" | "true") => true,
            Some("0" | "f" | "false") | None => false,
            Some(other) => {
                return Err(format!("CONSUL_HTTP_SSL: {other:?} is neither true nor false"));
            }
        };
        let default = self.under(entries.remove(DEFAULT_CLUSTER).unwrap_or_default(), &env)?;
        let token = env("CONSUL_HTTP_TOKEN")
            .map(|value| TokenSource::Value(value.into()))
            .unwrap_or_default();
        let mut resolved =
            Resolved { importable, sync_catalog, advertised_checks, ..Resolved::default() };
        resolved.add(DEFAULT_CLUSTER.into(), default, ssl, token)?;
        for (name, entry) in entries {
            resolved.add(name, entry, false, TokenSource::Anonymous)?;
        }
        resolved.check_sync_cluster()?;
        resolved.warn_of_lent_token();
        Ok(resolved)
    }

    fn under(
        self,
        file: ClusterEntry,
        env: &impl Fn(&str) -> Option<String>,
    ) -> Result<ClusterEntry, String> {
        let path = |file: Option<PathBuf>, flag, variable| {
            file.or(flag).or_else(|| env(variable).map(PathBuf::from))
        };
        let text = |flag: Option<String>, name, variable| {
            flag.map(|flag| (name, flag)).or_else(|| Some((variable, env(variable)?)))
        };
        let address = checked(
            text(self.address, "--consul-address", "CONSUL_HTTP_ADDR")
                .filter(|_| file.address.is_none()),
        )?;
        let server_name = checked(text(
            self.tls_server_name,
            "--consul-tls-server-name",
            "CONSUL_TLS_SERVER_NAME",
        ))?;
        Ok(ClusterEntry {
            address: file.address.or(address),
            mode: file.mode.or(self.mode),
            token_file: path(file.token_file, self.token_file, "CONSUL_HTTP_TOKEN_FILE"),
            ca_file: path(file.ca_file, self.ca_file, "CONSUL_CACERT"),
            cert_file: path(file.cert_file, self.cert_file, "CONSUL_CLIENT_CERT"),
            key_file: path(file.key_file, self.key_file, "CONSUL_CLIENT_KEY"),
            tls_dir: file.tls_dir.or(self.tls_dir),
            tls_server_name: file.tls_server_name.or(server_name),
            auth_method: file.auth_method.or(self.auth_method),
            workload_auth_method: file.workload_auth_method.or(self.workload_auth_method),
            allow: file.allow,
        })
    }
}

/// Checks a value that comes with the name of its flag or variable.
fn checked<T: Check>(given: Option<(&str, String)>) -> Result<Option<Checked<T>>, String> {
    given
        .map(|(source, text)| Checked::new(&text).map_err(|why| format!("{source}: {why}")))
        .transpose()
}

impl Resolved {
    /// The settings as far as the clusters and the file give them. The rest are empty.
    pub fn into_settings(self) -> (Settings, Access) {
        let settings = Settings {
            clusters: self.destinations,
            switched_off: self.switched_off,
            importable: self.importable,
            sync_catalog: self.sync_catalog,
            advertised_checks: self.advertised_checks,
            ..Settings::default()
        };
        (settings, self.access)
    }

    fn check_sync_cluster(&self) -> Result<(), String> {
        let SyncCatalog { to_consul, to_kubernetes, .. } = &self.sync_catalog;
        let cluster = to_consul.as_ref().map(|it| &it.cluster);
        match cluster.or(to_kubernetes.as_ref().map(|it| &it.cluster)) {
            Some(name) if !self.destinations.contains_key(name) => Err(format!(
                "syncCatalog.cluster: there is no Consul cluster {name}, or its mode is none; \
                 name one that is under clusters"
            )),
            _ => Ok(()),
        }
    }

    /// Workload tokens limit who may register which name, but a Service has no service account.
    fn warn_of_lent_token(&self) {
        let Some(cluster) = self.sync_catalog.to_consul.as_ref().map(|it| &it.cluster) else {
            return;
        };
        if self.access.get(cluster).is_some_and(|(_, methods)| methods.workload.is_some())
            && self.destinations.get(cluster).is_some_and(|it| it.allow.is_none())
        {
            tracing::warn!(
                "the catalog sync uses the controller's token, so any Service may take any name; \
                 give the cluster {cluster} an allow list"
            );
        }
    }

    fn add(
        &mut self,
        name: String,
        entry: ClusterEntry,
        ssl: bool,
        token: TokenSource,
    ) -> Result<(), String> {
        let default = if entry.tls_dir.is_some() { "${node.ip}:8501" } else { "${node.ip}:8500" };
        let url = entry.address.as_ref().map_or(default, |Checked(url)| &url.0);
        let address = RegistryTemplate::new(&name, url, ssl || entry.tls_dir.is_some())?;
        let address = match entry.mode.unwrap_or_default() {
            Mode::Agent => address,
            Mode::Catalog => address.catalog().ok_or_else(|| {
                let field = match name.as_str() {
                    DEFAULT_CLUSTER => "--consul-address".into(),
                    other => format!("clusters.{other}.address"),
                };
                format!(
                    "{field}: catalog mode needs one address for all nodes, and {url} depends on \
                     the node; give the servers', such as http://consul-server.consul:8500"
                )
            })?,
            Mode::None => {
                self.switched_off.insert(name);
                return Ok(());
            }
        };
        let tls = TlsFiles {
            ca: entry.ca_file,
            cert: entry.cert_file,
            key: entry.key_file,
            dir: entry.tls_dir,
            server_name: entry.tls_server_name.map(|Checked(name)| name),
        };
        let token = entry.token_file.map_or(token, TokenSource::File);
        let named = |method: Option<String>| method.filter(|method| !method.is_empty());
        let methods = AuthMethods {
            controller: named(entry.auth_method),
            workload: named(entry.workload_auth_method),
        };
        self.destinations.insert(name.clone(), Destination { address, allow: entry.allow });
        self.access.insert(name, (Credentials { token, tls }, methods));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::node;

    fn resolve(args: ConsulArgs, env: &[(&str, &str)]) -> Result<(String, Credentials), String> {
        let mut clusters =
            args.resolve(|name| env.iter().find(|var| var.0 == name).map(|var| var.1.into()))?;
        let address = clusters.destinations[DEFAULT_CLUSTER].address.of(&node("node-1")).unwrap();
        Ok((address.to_string(), clusters.access.remove(DEFAULT_CLUSTER).unwrap().0))
    }

    #[test]
    fn catalog_mode_needs_one_address_and_none_needs_nothing() {
        let args = |mode| ConsulArgs { mode: Some(mode), ..ConsulArgs::default() };
        assert!(resolve(args(Mode::Catalog), &[]).unwrap_err().starts_with("--consul-address"));
        assert!(resolve(args(Mode::Catalog), &[("CONSUL_HTTP_ADDR", "servers:8500")]).is_ok());
        let none = args(Mode::None).resolve(|_| None).unwrap();
        assert!(none.destinations.is_empty() && none.switched_off.contains(DEFAULT_CLUSTER));
    }

    #[test]
    fn the_file_overrides_the_flags_key_by_key_and_no_token_strays_to_another_cluster() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "clusters: {default: {address: from-file}, east: {address: east}}")
            .unwrap();
        let args = ConsulArgs {
            address: Some("from-flag".into()),
            ca_file: Some("ca".into()),
            config: Some(file.path().into()),
            ..ConsulArgs::default()
        };
        let clusters =
            args.resolve(|name| (name == "CONSUL_HTTP_TOKEN").then(|| "s3cret".into())).unwrap();
        assert_eq!(clusters.destinations["default"].address.to_string(), "http://from-file");
        assert!(matches!(
            clusters.access["default"].0,
            Credentials { token: TokenSource::Value(_), tls: TlsFiles { ca: Some(_), .. } }
        ));
        assert!(matches!(
            clusters.access["east"].0,
            Credentials { token: TokenSource::Anonymous, tls: TlsFiles { ca: None, .. } }
        ));
    }

    #[test]
    fn the_address_comes_from_the_flag_then_consuls_variables_then_the_default() {
        let env = [("CONSUL_HTTP_ADDR", "from-env:8501"), ("CONSUL_HTTP_SSL", "True")];
        let flag = ConsulArgs { address: Some("http://from-flag".into()), ..ConsulArgs::default() };
        assert_eq!(resolve(flag, &env).unwrap().0, "http://from-flag");
        assert_eq!(resolve(ConsulArgs::default(), &env).unwrap().0, "https://from-env:8501");
        assert_eq!(
            resolve(ConsulArgs::default(), &[("CONSUL_HTTP_ADDR", "")]).unwrap().0,
            "http://127.0.0.1:8500"
        );
        let secured = ConsulArgs { tls_dir: Some("tls".into()), ..ConsulArgs::default() };
        assert_eq!(resolve(secured, &[]).unwrap().0, "https://127.0.0.1:8501");
    }

    #[test]
    fn a_tokens_file_outranks_its_value_and_neither_is_printed() {
        let env = [("CONSUL_HTTP_TOKEN", "s3cret"), ("CONSUL_HTTP_TOKEN_FILE", "token")];
        assert!(matches!(
            resolve(ConsulArgs::default(), &env).unwrap().1.token,
            TokenSource::File(_)
        ));
        let (_, credentials) = resolve(ConsulArgs::default(), &env[..1]).unwrap();
        assert!(
            matches!(credentials.token, TokenSource::Value(_))
                && !format!("{credentials:?}").contains("s3cret")
        );
    }

    #[test]
    fn a_bad_variable_is_named() {
        for name in ["CONSUL_HTTP_SSL", "CONSUL_HTTP_ADDR"] {
            assert!(
                resolve(ConsulArgs::default(), &[(name, "not so")]).unwrap_err().starts_with(name)
            );
        }
    }
}
