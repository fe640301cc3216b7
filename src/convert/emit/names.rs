//! Makes names valid and distinct. Nomad accepts almost any name, but Kubernetes and our custom
//! resources do not.

use std::collections::{BTreeMap, BTreeSet};

use crate::{api::POD_READY, model::text::head};

/// The length of a DNS label.
pub const MAX_LENGTH: usize = 63;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A DNS label in lower case: a resource, a container or a label's value.
    Object,
    Service,
    Check,
    Port,
}

impl Style {
    fn max_length(self) -> usize {
        if self == Self::Port { 15 } else { MAX_LENGTH }
    }

    /// The name itself if it is valid, or else a valid one like it.
    pub fn mend(self, name: &str) -> String {
        let is_valid = match self {
            Self::Service => name.trim_matches(['-', '.']) == name,
            Self::Check => true,
            Self::Object | Self::Port => false,
        } && name.chars().all(|c| c == '-' || self.keeps(c));
        let words = name.split(|c| !self.keeps(c)).filter(|word| !word.is_empty());
        let mut name = if is_valid { name.into() } else { words.collect::<Vec<_>>().join("-") };
        if matches!(self, Self::Object | Self::Port) {
            name.make_ascii_lowercase();
        }
        match self {
            Self::Service if name.trim_matches(['-', '.']).is_empty() => name = "unnamed".into(),
            _ if name.is_empty() => name.push_str("unnamed"),
            Self::Check if name == POD_READY || name.starts_with("sidecar-") => {
                name.insert_str(0, "check-");
            }
            Self::Port if !cut(&name, 10).contains(char::is_alphabetic) => {
                name.insert_str(0, "port-");
            }
            _ => {}
        }
        let name = cut(&name, self.max_length());
        if self == Self::Service { name.trim_matches(['-', '.']) } else { name }.into()
    }

    fn keeps(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!((self, c), (Self::Check | Self::Service, '_' | '.'))
    }
}

/// The runs of letters and digits in a name, in lower case and joined by hyphens.
pub fn words(name: &str) -> String {
    let words = name.split(|c| !Style::Object.keeps(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

pub fn cut(name: &str, length: usize) -> &str {
    if name.len() > length { head(name, length).trim_end_matches('-') } else { name }
}

/// Hands out valid names, each once.
pub struct Distinct {
    style: Style,
    taken: BTreeSet<String>,
    reserved: BTreeSet<String>,
    last_suffix: BTreeMap<String, usize>,
}

impl Distinct {
    pub fn new(style: Style) -> Self {
        Self::reserving(style, [])
    }

    /// Keeps those of `names` that are valid for [`Self::claim`], so that no mended name takes one.
    pub fn reserving<'a>(style: Style, names: impl IntoIterator<Item = &'a str>) -> Self {
        let valid = names.into_iter().filter(|name| style.mend(name) == *name);
        let reserved: BTreeSet<_> = valid.map(String::from).collect();
        Self { style, taken: reserved.clone(), reserved, last_suffix: BTreeMap::new() }
    }

    /// A reserved name, for the first to claim it, or else a fresh one.
    pub fn claim(&mut self, wanted: &str) -> String {
        self.reserved.take(wanted).unwrap_or_else(|| self.fresh(wanted))
    }

    /// A name like `wanted` that is neither taken nor reserved.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let base = self.style.mend(wanted);
        let number = self.last_suffix.entry(base.clone()).or_insert(1);
        let mut name = base.clone();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            let suffix = format!("-{number}");
            // A suffix can make a reserved name of a free one, such as sidecar.
            name = self
                .style
                .mend(&[cut(&base, self.style.max_length() - suffix.len()), &suffix].concat());
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_changed_only_as_far_as_its_use_demands() {
        for (style, name, mended) in [
            (Style::Object, "_Web  API.v2_", "web-api-v2"),
            (Style::Object, "日本", "unnamed"),
            (Style::Service, "Web--API", "Web--API"),
            (Style::Service, "web_api.v2-", "web_api.v2"),
            (Style::Check, "-is_up.v2", "-is_up.v2"),
            (Style::Check, "service: \"web\" check", "service-web-check"),
            (Style::Check, "pod ready", "check-pod-ready"),
            (Style::Port, "8080", "port-8080"),
            (Style::Port, "prometheus_ext_metrics", "prometheus-ext"),
        ] {
            assert_eq!(style.mend(name), mended);
        }
    }

    #[test]
    fn a_valid_name_is_never_lost_to_a_mended_one() {
        let wanted = ["a b", "a-b", "a-b", "a-b-2", "sidecar", "sidecar"];
        let mut names = Distinct::reserving(Style::Check, wanted);
        assert_eq!(
            wanted.map(|name| names.claim(name)),
            ["a-b-3", "a-b", "a-b-4", "a-b-2", "sidecar", "check-sidecar-2"]
        );
    }

    #[test]
    fn a_suffix_fits_within_the_limit() {
        let mut names = Distinct::new(Style::Port);
        let long = ["administration-a", "administration-b"];
        assert_eq!(long.map(|name| names.fresh(name)), ["administration", "administratio-2"]);
    }
}
