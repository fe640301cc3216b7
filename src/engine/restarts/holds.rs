//! What keeps one pod from being restarted, whatever its policy's other pods are doing. Each function
//! here only reads, and returns its reason.

use super::pause;
use crate::{
    api::{Action, CheckRestartSpec, PAUSE_ANNOTATION},
    engine::{context::Context, io::LiveObjects, state::State, sync::Entry},
    model::{
        instance::ServiceId,
        key::Key,
        pod::{ManagedBy, Pod},
        problem::{Problem, Reason},
        resource::Policy,
    },
};

/// Why a pod that is due because of this instance must wait.
pub fn why_held(state: &State, policy: &Policy, pod: &Pod, id: &ServiceId) -> Option<Problem> {
    let State { context, desired, registries, health, .. } = state;
    if let Some(problem) = policy.unreadable.clone().or_else(|| why_paused(context, policy, pod)) {
        return Some(problem);
    }
    if !context.cache.is_node_ready(&pod.node) {
        return Some(Reason::NodeNotReady.because(format!("node {} is not Ready", pod.node)));
    }
    let instance = desired.get(id);
    let Some((registry, entry)) = instance.and_then(|it| registries.entry_of(id, it)) else {
        return Some(Reason::ConsulUnreadable.because("it has no Consul agent"));
    };
    if !registry.is_readable(context.now) {
        let outage = registry.reachability().problem().map(|problem| &*problem.message);
        let why = outage.unwrap_or("its Consul agent is slow to answer");
        return Some(Reason::ConsulUnreadable.because(why));
    }
    let mut parts = desired.parts(id).filter_map(|(id, _)| registry.entry(id));
    if registry.node_in_maintenance() || parts.any(Entry::in_maintenance) {
        let why = "its service or node is in maintenance mode in Consul";
        return Some(Reason::Maintenance.because(why));
    }
    let built = instance.and_then(|instance| instance.built());
    (built.is_none() || built != health.instance(id) || !entry.is_in_sync()).then(|| {
        Reason::Unconfirmed
            .because("it is not registered as specified; see the ServiceRegistration's status")
    })
}

/// Why the pod is only ever reported.
pub fn why_report_only(pod: &Pod, spec: &CheckRestartSpec) -> Option<Problem> {
    let why = match pod.managed_by {
        ManagedBy::Kubelet => "it is a static pod, which deleting does not restart",
        ManagedBy::Nobody if !spec.allow_unmanaged => {
            "no controller would recreate it; set allowUnmanaged to delete it"
        }
        ManagedBy::Nobody | ManagedBy::Controller => return None,
    };
    Some(Reason::UnmanagedPod.because(why))
}

/// A restart may go on record only if the API server itself shows what the cache showed.
pub fn why_unconfirmed(
    context: &Context,
    pod: &Key,
    uid: &str,
    live: &LiveObjects,
) -> Option<Problem> {
    let is_same_registration = live.registration.as_ref().is_some_and(|live| {
        let cached = context.cache.registrations.get(&live.meta.key);
        cached.is_some_and(|cached| {
            cached.meta.has_terms_of(&live.meta) && cached.selector == live.selector
        })
    });
    let is_same_pod = context.cache.pod(pod, uid).is_some_and(|pod| live.pod.as_ref() == Some(pod));
    let is_node_ready = live.node.as_ref().is_some_and(|node| node.ready);
    (!is_same_registration || !is_same_pod || !is_node_ready).then(|| {
        Reason::Unconfirmed
            .because("the pod, its node or its registration has changed; waiting for the watch")
    })
}

/// Why a restart that is on record must not go on. Because of this, whoever can write a policy's
/// status can remove no pod that the policy itself could not.
pub fn why_cancelled(
    context: &Context,
    policy: &Policy,
    pod: &Pod,
    is_in_place: bool,
) -> Option<&'static str> {
    let Ok(spec) = &policy.spec else { return Some("its policy is gone or broken") };
    let registration =
        context.cache.registrations.get(&pod.key.sibling(&spec.service_registration));
    let selector = registration.and_then(|registration| registration.selector.as_ref());
    if why_paused(context, policy, pod).is_some() {
        Some("restarts are paused")
    } else if spec.limit == 0
        || if is_in_place { spec.in_place.attempts == 0 } else { spec.action == Action::Report }
    {
        Some("restarts are switched off")
    } else if !selector.is_some_and(|selector| pod.is_selected_by(selector)) {
        Some("the registration does not select the pod")
    } else if is_in_place {
        (pod.managed_by == ManagedBy::Kubelet).then_some("it is a static pod")
    } else {
        why_report_only(pod, spec).map(|_| "nothing would recreate the pod")
    }
}

fn why_paused(context: &Context, policy: &Policy, pod: &Pod) -> Option<Problem> {
    let bearers = [
        (context.pause.as_deref(), "the whole installation, on its Lease,"),
        (policy.pause.as_deref(), "the policy"),
        (pod.annotations.get(PAUSE_ANNOTATION), "the pod"),
    ];
    bearers.into_iter().find_map(|(value, bearer)| pause::hold(value, bearer, context.now))
}
