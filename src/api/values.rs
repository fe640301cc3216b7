//! Scalar field types, each with the schema that keeps bad values out.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Deref, time::Duration};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::schema::rule;

/// A duration in Go's notation, such as `1m30s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

impl GoDuration {
    /// Ten years, which keeps all arithmetic on times far from overflow.
    pub const MAX: Duration = Duration::from_hours(87_600);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl std::str::FromStr for GoDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<kube::core::Duration>() {
            Ok(parsed) if !text.is_empty() && !parsed.is_negative() && parsed <= Self::MAX => {
                Ok(Self(parsed.into()))
            }
            _ => Err(format!("{text:?} is not a duration; write it like 500ms, 90s or 1m30s")),
        }
    }
}

impl TryFrom<String> for GoDuration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.as_secs(), self.0.subsec_millis()) {
            (seconds @ 60.., 0) if seconds % 60 == 0 => write!(f, "{}m", seconds / 60),
            (seconds, 0) => write!(f, "{seconds}s"),
            _ => write!(f, "{}ms", self.0.as_millis()),
        }
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.to_string()
    }
}

/// A port number, or the name of a container port.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(untagged, expecting = "a number from 1 to 65535, or the name of a container port")]
pub enum Port {
    Number(u16),
    Name(String),
}

/// A number of pods, or a percentage of the matched ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Share {
    Pods(u16),
    Percent(u16),
}

impl TryFrom<IntOrString> for Share {
    type Error = &'static str;

    fn try_from(value: IntOrString) -> Result<Self, Self::Error> {
        match value {
            IntOrString::Int(pods) => pods.try_into().ok().map(Self::Pods),
            IntOrString::String(text) => {
                text.strip_suffix('%').and_then(|n| n.parse().ok()).map(Self::Percent)
            }
        }
        .ok_or("write a number of pods, or a percentage such as 25%")
    }
}

impl From<Share> for IntOrString {
    fn from(share: Share) -> Self {
        match share {
            Share::Pods(pods) => Self::Int(pods.into()),
            Share::Percent(_) => Self::String(share.to_string()),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Text of at most `MAX` characters that takes `${…}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Text<const MAX: usize>(pub String);

/// Like [`Text`], in a list of lists, where a CEL rule would be over the API server's cost limit.
/// A plain pattern refuses the same mistakes for free, in worse words.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct NestedText<const MAX: usize>(pub String);

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A service's metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("maxProperties" = 50))]
#[schemars(transform = rule(
    "self.all(key, key.matches('^[A-Za-z0-9_-]{1,128}$'))",
    "each key must be at most 128 letters, digits, - and _",
))]
#[schemars(transform = rule(
    "self.all(key, !key.startsWith('consul-') && !key.startsWith('proconsul-'))",
    "keys that start with consul- or proconsul- are reserved; choose another prefix",
))]
pub struct Meta(pub BTreeMap<String, Text<512>>);

const DURATION: &str = r"^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$";

/// A CEL rule that is judged only if these fields are durations. One that is not has its own
/// message, which a failed conversion would bury.
pub fn given_durations(fields: &[&str], rule: &str) -> String {
    let excuses = fields.iter().map(|field| format!("!{field}.matches(r'{DURATION}')"));
    excuses.chain([rule.to_owned()]).collect::<Vec<_>>().join(" || ")
}

pub fn at_least_a_second(schema: &mut Schema) {
    rule(&given_durations(&["self"], "duration(self) >= duration('1s')"), "must be at least 1s")(
        schema,
    );
}

/// Matches text in which every `${word.…}` is a known key. RE2 has no lookahead, so the pattern
/// spells out everything else that may follow a `$`.
const KNOWN_KEYS: &str = concat!(
    r"^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)",
    r"|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}",
    r"|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$",
);

/// Implements `JsonSchema` for a scalar from its base schema and its `rule => message` pairs.
macro_rules! scalar_schema {
    ($([$($generics:tt)*])? for $type:ty, $base:tt $(, $rule:expr => $message:expr)* $(,)?) => {
        impl$(<$($generics)*>)? JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                #[allow(unused_mut)]
                let mut schema = json_schema!($base);
                $(rule($rule, $message)(&mut schema);)*
                schema
            }
        }
    };
}

scalar_schema!(for GoDuration, {"type": "string", "maxLength": 32},
    &format!("self.matches(r'{DURATION}') && duration(self) <= duration('87600h')")
        => "must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h",
);

// Before 1.34, Kubernetes prices a match, or even `==`, on an int-or-string as if it could fill a whole
// request. So the rule asks only for a letter, and the pattern, which is free, does the rest.
scalar_schema!(for Port,
    {"x-kubernetes-int-or-string": true, "maxLength": 15, "pattern": "^[a-z0-9-]*[a-z][a-z0-9-]*$"},
    r"type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r'\D')"
        => "must be an unquoted number from 1 to 65535, or the name of a container port",
);

scalar_schema!(for Share, {"x-kubernetes-int-or-string": true, "maxLength": 8},
    "type(self) == int ? self >= 0 && self <= 65535 : self.matches('^(100|[1-9]?[0-9])%$')"
        => "must be an unquoted number of pods up to 65535, or a percentage from 0% to 100%",
);

scalar_schema!([const MAX: usize] for Text<MAX>, {"type": "string", "maxLength": MAX},
    &format!("self.matches(r'{KNOWN_KEYS}')")
        => "has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, \
            pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, \
            node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${",
    r"!self.matches(r'(^|[^$])\$\{NOMAD_')"
        => "has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}",
);

scalar_schema!([const MAX: usize] for NestedText<MAX>,
    {"type": "string", "maxLength": MAX, "pattern": KNOWN_KEYS},
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, millis) in [("500ms", 500), ("1m30s", 90_000), ("1.5h", 5_400_000), ("0", 0)] {
            let parsed: GoDuration = text.parse().unwrap();
            assert_eq!(parsed.0.as_millis(), millis, "{text}");
            assert_eq!(parsed.to_string().parse(), Ok(parsed), "{text}");
        }
    }

    #[test]
    fn a_bad_duration_is_refused_with_an_example() {
        for text in ["", "10", "-1s", "1d", "five", "99999999h"] {
            assert!(text.parse::<GoDuration>().unwrap_err().contains("1m30s"), "{text}");
        }
    }
}
