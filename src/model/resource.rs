//! Registrations and policies as they are stored, which includes those that do not parse.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{
    binding::{Binding, Lookup},
    key::Key,
    pod::{Pod, PodPhase},
    problem::{Problem, Reason},
    time::Timestamp,
};
use crate::api::{
    CheckRestartSpec, CheckRestartStatus, FINALIZER, GoDuration, PAUSE_ANNOTATION, PodSelector,
    RestartInProgress, ServiceRef, ServiceRegistrationSpec, ServiceRegistrationStatus,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub key: Key,
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub created: Timestamp,
    pub deleting: bool,
}

impl From<&ObjectMeta> for Meta {
    fn from(meta: &ObjectMeta) -> Self {
        Self {
            key: Key::of(meta),
            uid: meta.uid.clone().unwrap_or_default(),
            version: meta.resource_version.clone().unwrap_or_default(),
            generation: meta.generation.unwrap_or_default(),
            created: meta.creation_timestamp.as_ref().map_or(Timestamp::default(), |t| t.0.into()),
            deleting: meta.deletion_timestamp.is_some(),
        }
    }
}

impl Meta {
    /// Whether the two are one object with one spec, and both or neither are being deleted.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        (&self.uid, self.generation, self.deleting)
            == (&other.uid, other.generation, other.deleting)
    }

    /// Whether this is an earlier version of the same object. Resource versions of one kind are
    /// decimal numbers that only grow.
    pub fn precedes(&self, other: &Self) -> bool {
        let order = |version: &str| version.parse::<u128>().ok();
        self.uid == other.uid
            && order(&self.version).zip(order(&other.version)).is_some_and(|(a, b)| a < b)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    pub meta: Meta,
    pub finalizers: Vec<String>,
    /// Its own, or that of its Service. It is read by itself, so that pods still come and go while the
    /// rest of the spec is broken.
    pub selector: Option<PodSelector>,
    pub binding: Binding,
    pub spec: Result<ServiceRegistrationSpec, Problem>,
    pub status: ServiceRegistrationStatus,
}

impl Registration {
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// Whether the pod's labels qualify. With no readable selector, no pod can be ruled out.
    pub fn selects(&self, pod: &Pod) -> bool {
        !matches!(self.binding, Binding::Closed(_))
            && self.selector.as_ref().is_none_or(|selector| pod.is_selected_by(selector))
    }

    pub fn service_ref(&self) -> Option<&ServiceRef> {
        self.spec.as_ref().ok()?.service_ref.as_ref()
    }

    /// Takes the selector and the ports from the Service that it names, if it names one.
    pub fn bind<'a>(&mut self, look_up: impl FnOnce(&Key) -> Lookup<'a>) {
        if let Ok(spec) = &self.spec
            && let Some(reference) = &spec.service_ref
        {
            let service = look_up(&self.meta.key.sibling(&reference.name));
            (self.binding, self.selector) = Binding::of(reference, spec.address_mode, service);
        }
    }

    /// The spec, unless something keeps every instance from being built.
    pub fn usable_spec(&self) -> Result<&ServiceRegistrationSpec, Problem> {
        let spec = self.spec.as_ref().map_err(Problem::clone)?;
        self.binding.problem().cloned().map_or(Ok(spec), Err)
    }

    /// Whether the pod belongs in Consul under this registration.
    pub fn matches(&self, pod: &Pod) -> bool {
        !self.meta.deleting && pod.phase == PodPhase::Alive && self.selects(pod)
    }
}

/// A custom resource whose parts are still text. Each is read by itself, so that one that cannot be
/// read spoils nothing else.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub metadata: ObjectMeta,
    pub spec: Option<Box<RawValue>>,
    pub status: Option<Box<RawValue>>,
}

impl From<Document> for Registration {
    fn from(Document { metadata, spec, status }: Document) -> Self {
        let selector = field(spec.as_deref(), "selector").filter(|s: &PodSelector| !s.is_empty());
        let spec =
            parse::<ServiceRegistrationSpec>("spec", spec.as_deref()).and_then(|spec| {
                match (&selector, &spec.service_ref) {
                    (None, None) => Err("spec.selector: must not be empty".into()),
                    (_, None) if spec.address_mode.is_assigned() => {
                        Err("spec.serviceRef: must be set with this addressMode".into())
                    }
                    _ => Ok(spec),
                }
            });
        Self {
            meta: (&metadata).into(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            selector,
            binding: Binding::None,
            spec: spec.map_err(|why| Reason::InvalidSpec.because(why)),
            // It only reports, so one that cannot be read is simply written anew.
            status: parse("status", status.as_deref()).unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub meta: Meta,
    pub pause: Option<String>,
    pub spec: Result<CheckRestartSpec, Problem>,
    pub status: CheckRestartStatus,
    /// Why the record of restarts cannot be read. `status` then has only its conditions, and the
    /// policy restarts nothing, since its budget is not known.
    pub unreadable: Option<Problem>,
    /// The installed CRD would drop `status.backoff`, so the back-off is switched off in `spec`.
    pub has_old_crd: bool,
}

impl Policy {
    /// The restart that is on record for the pod with this UID.
    pub fn restart_of(&self, uid: &str) -> Option<&RestartInProgress> {
        self.status.in_progress.iter().find(|restart| restart.uid == uid)
    }
}

impl From<Document> for Policy {
    fn from(Document { metadata, spec, status }: Document) -> Self {
        let text = status.as_deref();
        let (status, unreadable) = match text.map(|text| parse("status", Some(text))).transpose() {
            Ok(status) => (status.unwrap_or_default(), None),
            Err(why) => {
                let status = CheckRestartStatus {
                    observed_generation: field(text, "observedGeneration").unwrap_or_default(),
                    conditions: field(text, "conditions").unwrap_or_default(),
                    ..CheckRestartStatus::default()
                };
                let fix =
                    "mend it with kubectl edit --subresource=status, or create the policy anew";
                (status, Some(Reason::InvalidStatus.because(format!("{why}; {fix}"))))
            }
        };
        // The API server fills this field in, if it knows of it.
        let has_old_crd = field::<bool>(spec.as_deref(), "secondOpinion").is_none();
        let mut spec = parse::<CheckRestartSpec>("spec", spec.as_deref());
        if let Some(spec) = spec.as_mut().ok().filter(|_| has_old_crd) {
            spec.backoff.max = GoDuration::seconds(0);
        }
        Self {
            has_old_crd,
            meta: (&metadata).into(),
            pause: metadata.annotations.and_then(|mut all| all.remove(PAUSE_ANNOTATION)),
            spec: spec.map_err(|why| Reason::InvalidSpec.because(why)),
            status,
            unreadable,
        }
    }
}

/// An error names the field. It goes by way of a `Value`, whose errors have no line and column.
fn parse<T: DeserializeOwned>(name: &str, text: Option<&RawValue>) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(text.map_or("null", RawValue::get));
    let named = |error: serde_path_to_error::Error<_>| {
        let field = format!("{name}.{}", error.path());
        format!("{}: {}", field.trim_end_matches('.'), error.inner())
    };
    let value: Value = serde_path_to_error::deserialize(&mut reader).map_err(named)?;
    serde_path_to_error::deserialize(value).map_err(named)
}

/// One field of an object, whatever its others hold.
fn field<T: DeserializeOwned>(object: Option<&RawValue>, name: &str) -> Option<T> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object?.get()).ok()?;
    serde_json::from_str(fields.get(name)?.get()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;
    use crate::testing::fixtures::{pod, registration};

    #[test]
    fn a_spec_that_does_not_parse_names_its_field_and_still_selects() {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        for (fields, start) in [
            (
                json!({"checks": [{"name": "a", "interval": "often"}]}),
                "spec.checks[0].interval: \"often\" is not a",
            ),
            (
                json!({"connect": {"sidecarService": {"port": 1, "proxy": {"config": {"a": deep}}}}}),
                "spec.connect.sidecarService.proxy.config.a[0]",
            ),
        ] {
            let broken = registration(fields);
            assert!(broken.selector.is_some() && broken.matches(&pod("web-1")));
            let message = broken.spec.unwrap_err().message;
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn an_empty_selector_is_an_error_and_not_a_wish_for_every_pod() {
        assert!(registration(json!({"selector": {}})).spec.is_err());
    }

    #[test]
    fn a_record_of_restarts_that_cannot_be_read_is_named_and_not_taken_for_none() {
        let read = |status: Option<Value>| {
            let status = status.map(|status| to_raw_value(&status).unwrap());
            Policy::from(Document { status, ..Document::default() }).unreadable
        };
        assert_eq!(read(None), None);
        assert_eq!(read(Some(json!({"restarts": 1, "addedLater": true}))), None);
        let problem =
            read(Some(json!({"budget": {"used": 1, "windowStart": "9999-12-31T23:59:59Z"}})));
        assert!(problem.unwrap().message.starts_with("status.budget.windowStart: "));
    }
}
