//! What the world needs to know of each kind of effect.

use std::{
    hash::{DefaultHasher, Hash},
    mem::discriminant,
};

use serde_json::json;

use crate::{
    engine::{Effect, Input, Request, SaveError},
    model::problem::Reason,
};

pub fn hash_target(effect: &Effect, digest: &mut DefaultHasher) {
    match effect {
        Effect::Read(address, _) | Effect::ReadCatalog(address, _) => address.url.hash(digest),
        Effect::Write(address, id, _, write) => {
            (&address.url, id, discriminant(write)).hash(digest);
        }
        Effect::StartRunner(_, task) => (&task.pod_uid, &task.check.name, task.delay).hash(digest),
        Effect::StopRunner(id) => id.hash(digest),
        Effect::Kubernetes(request) => match request {
            Request::LiveGet { origin, .. } => origin.pod_uid().hash(digest),
            Request::LiveGetService { service, .. } => service.hash(digest),
            Request::SetFinalizers(meta, finalizers) => (&meta.uid, finalizers).hash(digest),
            Request::SetRegistrationStatus(_, status) => json!(status).hash(digest),
            Request::SetPolicyStatus(_, status) => json!(status).hash(digest),
            Request::SetPolicyConditions(_, conditions) => json!(conditions).hash(digest),
            Request::Restart { uid, .. } => uid.hash(digest),
            Request::SetGate { uid, state, .. } => (uid, state.open, &state.message).hash(digest),
            Request::AskRight(namespace, right) => (namespace, right).hash(digest),
            Request::Emit(event) => event.note.hash(digest),
        },
        _ => {}
    }
}

/// What the caller of a lost call is told.
pub fn timed_out(call: &Effect) -> Option<Input> {
    let (problem, failed) =
        (Reason::ConsulUnreachable.because("timed out"), SaveError::Failed("timed out".into()));
    Some(match call {
        Effect::Read(address, _) => Input::Read(address.clone(), Err(problem)),
        Effect::ReadCatalog(address, _) => Input::ReadCatalog(address.clone(), Err(problem)),
        Effect::AskPod(id, _) => Input::Heard(*id, Err(problem)),
        Effect::Write(address, id, ..) => Input::Written(address.clone(), id.clone(), Err(problem)),
        Effect::Kubernetes(request) => match request {
            Request::LiveGet { purpose, .. } | Request::LiveGetService { purpose, .. } => {
                Input::GotLive(purpose.clone(), Err(problem))
            }
            Request::SetFinalizers(meta, _) | Request::SetRegistrationStatus(meta, _) => {
                Input::SavedRegistration(meta.key.clone(), Err(failed))
            }
            Request::SetPolicyStatus(meta, _) | Request::SetPolicyConditions(meta, _) => {
                Input::SavedPolicy(meta.key.clone(), Err(failed))
            }
            Request::Restart { restart, .. } => Input::Restarted(*restart, Err(problem)),
            Request::SetGate { pod, .. } => Input::SavedGate(pod.clone(), Err(failed)),
            Request::AskRight(namespace, right) => Input::HasRight(namespace.clone(), *right, None),
            Request::Emit(_) => return None,
        },
        _ => return None,
    })
}
