//! The file that `--config` names.

mod advertised_checks;
mod checked;
mod globs;
mod sync_catalog;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rustls::pki_types::ServerName;
use serde::{Deserialize, Deserializer};

pub use self::checked::{Check, Checked};
use self::globs::Globs;
use super::yaml;
use crate::{
    api::DEFAULT_CLUSTER,
    model::{
        registry_key::RegistryTemplate,
        settings::{Allowance, ProbeAllowance},
        sync_catalog::SyncCatalog,
    },
};

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map with keys such as `clusters`"
)]
struct File {
    clusters: Option<BTreeMap<Checked<Name>, Option<ClusterEntry>>>,
    imports: Option<ImportsSection>,
    sync_catalog: Option<sync_catalog::Section>,
    advertised_checks: Option<advertised_checks::Section>,
}

#[derive(Debug, Default)]
pub struct Config {
    pub clusters: BTreeMap<String, ClusterEntry>,
    /// The allow list of imports.
    pub importable: Option<Vec<Allowance>>,
    pub sync_catalog: SyncCatalog,
    pub advertised_checks: Vec<ProbeAllowance>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `allow`")]
struct ImportsSection {
    #[serde(default, deserialize_with = "allowances")]
    allow: Option<Vec<Allowance>>,
}

/// How to reach one cluster. The flags fill one in too.
#[derive(Debug, Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a cluster's settings, such as `address`"
)]
pub struct ClusterEntry {
    pub address: Option<Checked<Url>>,
    pub mode: Option<Mode>,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub tls_dir: Option<PathBuf>,
    pub tls_server_name: Option<Checked<ServerName<'static>>>,
    pub auth_method: Option<String>,
    pub workload_auth_method: Option<String>,
    #[serde(default, deserialize_with = "allowances")]
    pub allow: Option<Vec<Allowance>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Register with agents, which run the HTTP, TCP and gRPC checks
    #[default]
    Agent,
    /// Write to the servers' catalog, and run every check here
    Catalog,
    /// Use no Consul
    None,
}

pub fn read(path: &Path) -> Result<Config, String> {
    let in_file = |why: String| format!("--config {}: {why}", path.display());
    let bytes = std::fs::read(path).map_err(|error| in_file(error.to_string()))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        in_file(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })?;
    parse(text, path.parent().unwrap_or(Path::new(""))).map_err(in_file)
}

/// Reads the value of `syncCatalog`.
#[cfg(test)]
pub fn sync_settings(section: &str) -> Result<SyncCatalog, String> {
    parse(&format!("syncCatalog: {section}"), Path::new("")).map(|config| config.sync_catalog)
}

/// A relative path in the file starts at `folder`.
fn parse(text: &str, folder: &Path) -> Result<Config, String> {
    // An empty file is more likely a failed copy than a wish to drop every `allow`.
    let file = yaml::from_str::<Option<File>>(text)?
        .ok_or("is empty at line 1; write `clusters: {}` if that is meant")?;
    let mut clusters = BTreeMap::new();
    for (Checked(Name(name)), entry) in file.clusters.unwrap_or_default() {
        let mut entry = entry.unwrap_or_default();
        if entry.address.is_none() && name != DEFAULT_CLUSTER && entry.mode != Some(Mode::None) {
            let names_it = |line: &str| {
                line.replace(['"', '\''], "")
                    .split([' ', '{', ','])
                    .any(|word| word.strip_suffix(':') == Some(&name))
            };
            let line = text.lines().position(names_it).unwrap_or(0) + 1;
            return Err(format!(
                "clusters.{name}: has no address at line {line}; add one, such as `address: https://consul.example.com:8501`"
            ));
        }
        let paths = [
            &mut entry.token_file,
            &mut entry.ca_file,
            &mut entry.cert_file,
            &mut entry.key_file,
            &mut entry.tls_dir,
        ];
        paths.into_iter().flatten().for_each(|path| *path = folder.join(&path));
        clusters.insert(name, entry);
    }
    Ok(Config {
        clusters,
        importable: file.imports.and_then(|imports| imports.allow),
        sync_catalog: file.sync_catalog.unwrap_or_default().into(),
        advertised_checks: file.advertised_checks.unwrap_or_default().into(),
    })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Name(String);

impl Check for Name {
    fn check(text: &str) -> Result<Self, String> {
        let is_valid = (1..=63).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        is_valid.then(|| Self(text.into())).ok_or(format!(
            "{text:?} cannot name a cluster; use at most 63 letters, digits, - and _"
        ))
    }
}

#[derive(Clone, Debug)]
pub struct Url(pub String);

impl Check for Url {
    fn check(text: &str) -> Result<Self, String> {
        RegistryTemplate::new("", text, false).map(|_| Self(text.into()))
    }
}

impl Check for ServerName<'static> {
    fn check(text: &str) -> Result<Self, String> {
        text.trim().to_owned().try_into().map_err(|_| format!("{text:?} is not a host name"))
    }
}

/// An `allow` with nothing under it allows nothing. Taking it as unset would allow everything.
fn allowances<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Allowance>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a map with `namespaces` and `services`")]
    struct Rule {
        namespaces: Globs,
        services: Globs,
    }
    let rules = Option::<Vec<Rule>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(Some(
        rules
            .into_iter()
            .map(|rule| Allowance {
                namespaces: rule.namespaces.into(),
                services: rule.services.into(),
            })
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::settings::Destination;

    #[test]
    fn a_file_is_read_as_editors_save_it() {
        let text = "clusters:\n  east:\n    address: east:8500/\n    tokenFile: east.token\n";
        for text in [text.into(), format!("\u{feff}---\n{text}"), text.replace('\n', "\r\n")] {
            let east = &parse(&text, Path::new("etc")).unwrap().clusters["east"];
            assert_eq!(east.token_file, Some("etc/east.token".into()));
        }
        for empty in ["clusters: {}", "clusters:\n"] {
            assert!(parse(empty, Path::new("")).unwrap().clusters.is_empty());
        }
    }

    #[test]
    fn a_mistake_is_given_with_its_line_and_its_fix() {
        for (text, line, words) in [
            ("cluster: {}", 1, "`clusters`"),
            ("clusters:\n  a:\n    address: x\n    token: y", 4, "`tokenFile`"),
            ("clusters:\n  a:\n    caFile: x\n    address: ftp://x", 4, "use http:// or https://"),
            ("clusters:\n  default: {}\n  a:\n    caFile: x", 3, "has no address"),
            (
                "clusters:\n  a: {address: x}\n  a: {address: y}",
                2,
                "duplicate entry with key \"a\"",
            ),
            ("clusters:\n  default: {}\n  a b: {address: x}", 3, "letters, digits"),
            (
                "clusters:\n  default:\n    allow:\n      - namespaces: a",
                4,
                "missing field `services`",
            ),
            ("clusters:\n  default:\n    mode: server", 3, "`agent`, `catalog`, `none`"),
            ("clusters:\n\ta: {}", 2, "replace tabs"),
            ("# nothing yet\n", 1, "is empty"),
        ] {
            let error = parse(text, Path::new("")).unwrap_err();
            assert!(error.contains(&format!("line {line}")) && error.contains(words), "{error}");
        }
    }

    #[test]
    fn the_sync_takes_the_values_of_consul_k8s_and_refuses_what_it_cannot_honour_by_name() {
        let pasted = "{enabled: true, image: null, k8sPrefix: null, k8sTag: null, consulWriteInterval: 30s, \
            resources: {limits: {cpu: 50m}}, aclSyncToken: {secretName: null, secretKey: null}}";
        let SyncCatalog { to_consul, to_kubernetes, .. } = sync_settings(pasted).unwrap();
        assert_eq!((&*to_consul.unwrap().node, &*to_kubernetes.unwrap().tag), ("k8s-sync", "k8s"));
        assert!(sync_settings("{toConsul: true}").unwrap().to_consul.is_none());

        let unset = sync_settings("{enabled: true, k8sSourceNamespace: ''}").unwrap();
        assert!(unset.to_consul.unwrap().covers("shop"));

        let long = format!("{{consulNodeName: {}}}", "n".repeat(64));
        for (section, words) in [
            (
                "{consulNamespaces: {consulDestinationNamespace: a}}",
                "consulDestinationNamespace is for Consul Enterprise",
            ),
            ("{consulNamespaces: {mirroringK8S: true}}", "mirroringK8S is for Consul Enterprise"),
            (
                "{consulNamespaces: {mirroringK8SPrefix: a-}}",
                "mirroringK8SPrefix is for Consul Enterprise",
            ),
            ("{aclSyncToken: {secretName: a}}", "--consul-token-file"),
            ("{consulNodeName: a_b}", "syncCatalog.consulNodeName"),
            ("{consulNodeName: proconsul-a}", "choose another"),
            (&long, "at most 63"),
            ("{nodePortSyncType: Any}", "`ExternalFirst`"),
            ("{k8sAllowNamespaces: [shop-*]}", "write each name in full"),
            ("{k8sSourceNamespace: 'shop,ops'}", "syncCatalog.k8sSourceNamespace"),
            ("{enabled: '-'}", "syncCatalog.enabled"),
        ] {
            let error = sync_settings(section).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn an_advertised_check_may_probe_only_what_one_rule_covers() {
        let rules = "advertisedChecks: {allow: [{namespaces: shop-*, addresses: [10.0.0.0/16, 'fd00::1'], ports: [80, 300-301]}]}";
        let [rule] = parse(rules, Path::new("")).unwrap().advertised_checks.try_into().unwrap();
        for (namespace, address, is_covered) in [
            ("shop-eu", "10.0.9.9:301", true),
            ("shop-eu", "[fd00::1]:80", true),
            ("shop-eu", "10.1.0.1:80", false),
            ("shop-eu", "10.0.9.9:302", false),
            ("ops", "10.0.9.9:80", false),
        ] {
            assert_eq!(rule.covers(namespace, address.parse().unwrap()), is_covered, "{address}");
        }
        assert!(
            parse(&rules.replace("300-301", "9-1"), Path::new("")).unwrap_err().contains("ports")
        );
    }

    #[test]
    fn a_name_is_allowed_only_where_one_rule_covers_both_it_and_its_namespace() {
        let permits = |allow: &str, namespace, service| {
            let entry = parse(&format!("clusters:\n  default:\n    {allow}"), Path::new(""))
                .unwrap()
                .clusters
                .remove("default");
            let address = RegistryTemplate::new("default", "consul", false).unwrap();
            Destination { address, allow: entry.unwrap().allow }.permit(namespace, service).is_ok()
        };
        let allow = "allow: [{namespaces: shop-*, services: [web, 'cart-?']}, {namespaces: [ops], services: '*'}]";
        let cases = [
            ("shop-eu", "web"),
            ("shop-eu", "cart-1"),
            ("ops", "db"),
            ("shop-eu", "db"),
            ("shop", "web"),
        ];
        assert_eq!(
            cases.map(|(namespace, service)| permits(allow, namespace, service)),
            [true, true, true, false, false]
        );
        assert_eq!(
            ["{}", "allow: []", "allow:"].map(|allow| permits(allow, "a", "b")),
            [true, false, false]
        );
    }
}
