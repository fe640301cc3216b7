//! A label selector with bounds, which the one in `k8s-openapi` lacks and CEL rules need.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{field_rule, rule};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "(has(self.matchLabels) && size(self.matchLabels) > 0) || \
     (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
    "must not be empty; set matchLabels or matchExpressions",
))]
pub struct PodSelector {
    /// Labels that a pod must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    match_labels: BTreeMap<String, String>,

    /// Requirements that a pod's labels must all meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[schemars(transform = field_rule(
    ".values",
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "must be set for In and NotIn, and left out for Exists and DoesNotExist",
))]
struct Requirement {
    /// The label's key.
    #[schemars(length(min = 1))]
    key: String,

    /// How the label relates to the values: In, NotIn, Exists or DoesNotExist.
    operator: Operator,

    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl PodSelector {
    pub fn matching(labels: BTreeMap<String, String>) -> Self {
        Self { match_labels: labels, match_expressions: Vec::new() }
    }

    pub fn match_labels(&self) -> &BTreeMap<String, String> {
        &self.match_labels
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|rule| rule.is_met(label(&rule.key)))
    }

    pub fn terms(&self) -> usize {
        self.match_labels.len() + self.match_expressions.len()
    }

    /// Empty exactly if it selects the pod.
    pub fn unmet<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Vec<Unmet<'_>> {
        let labels = self.match_labels.iter().filter(|(key, value)| label(key) != Some(value));
        let labels = labels.map(|(key, value)| Unmet {
            key,
            values: std::slice::from_ref(value),
            text: format!("{key}={value}"),
        });
        let rules = self.match_expressions.iter().filter(|rule| !rule.is_met(label(&rule.key)));
        labels.chain(rules.map(Requirement::as_unmet)).collect()
    }
}

/// A term of a selector that a pod does not meet.
pub struct Unmet<'a> {
    pub key: &'a str,
    /// The values that would meet it, if it lists any.
    pub values: &'a [String],
    /// As `kubectl get -l` takes it.
    pub text: String,
}

impl Requirement {
    fn as_unmet(&self) -> Unmet<'_> {
        let (key, list) = (&self.key, self.values.join(","));
        let (text, values) = match self.operator {
            Operator::In => (format!("{key} in ({list})"), &*self.values),
            Operator::NotIn => (format!("{key} notin ({list})"), &[][..]),
            Operator::Exists => (key.clone(), &[][..]),
            Operator::DoesNotExist => (format!("!{key}"), &[][..]),
        };
        Unmet { key, values, text }
    }

    fn is_met(&self, value: Option<&str>) -> bool {
        let listed = self.values.iter().any(|listed| Some(&**listed) == value);
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn expressions_select_as_kubernetes_does() {
        let label = |key: &str| (key == "app").then_some("web");
        for (key, operator, values, selected) in [
            ("app", "In", vec!["db", "web"], true),
            ("app", "In", vec!["db"], false),
            ("tier", "In", vec!["web"], false),
            ("app", "NotIn", vec!["web"], false),
            ("tier", "NotIn", vec!["web"], true),
            ("app", "Exists", vec![], true),
            ("tier", "Exists", vec![], false),
            ("app", "DoesNotExist", vec![], false),
        ] {
            let expression = json!({"key": key, "operator": operator, "values": values});
            let selector: PodSelector =
                from_value(json!({"matchExpressions": [expression]})).unwrap();
            assert_eq!(selector.selects(label), selected, "{expression}");
            assert_eq!(selector.unmet(label).is_empty(), selected, "{expression}");
        }
    }
}
