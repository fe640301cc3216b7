//! Tests rights: the controller's against what its resources need, and the caller's before installing.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use super::report::Report;
use crate::{
    engine::Cache,
    kubernetes::{Installed, KubeClient, Permission},
    model::{key::Key, right::Right},
};

const OURS: &str = "proconsul.dev";
const RBAC: &str = "rbac.authorization.k8s.io";
const REVIEWS_IN_FLIGHT: usize = 16;

/// Each with what needs it, and the fix.
type Needs = BTreeMap<Permission, (String, String)>;

fn permission(
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
    namespace: Option<&str>,
) -> Permission {
    Permission { verb, group, resource, namespace: namespace.map(String::from), name: None }
}

pub async fn of_controller(
    kube: &KubeClient,
    account: &Key,
    installed: &Installed,
    cache: &Cache,
    report: &mut Report,
) {
    let who = format!("the service account {account}");
    review(kube, Some(account), &who, needs(installed, cache), report).await;
}

pub async fn to_install(kube: &KubeClient, namespace: &str, report: &mut Report) {
    report.begin("Your rights");
    let kinds = [
        ("apiextensions.k8s.io", "customresourcedefinitions", None),
        (RBAC, "clusterroles", None),
        (RBAC, "clusterrolebindings", None),
        ("admissionregistration.k8s.io", "validatingadmissionpolicies", None),
        (RBAC, "roles", Some(namespace)),
        ("", "serviceaccounts", Some(namespace)),
        ("apps", "deployments", Some(namespace)),
    ];
    let need =
        || ("the chart".to_owned(), "have an administrator of the cluster install it".to_owned());
    let needs = kinds.map(|(group, resource, namespace)| {
        (permission("create", group, resource, namespace), need())
    });
    review(kube, None, "you", needs.into(), report).await;
}

async fn review(
    kube: &KubeClient,
    account: Option<&Key>,
    who: &str,
    needs: Needs,
    report: &mut Report,
) {
    let answers =
        stream::iter(&needs).map(async |(it, need)| (it, need, kube.may(account, it).await));
    let mut is_whole = true;
    for (permission, (needer, fix), answer) in
        answers.buffered(REVIEWS_IN_FLIGHT).collect::<Vec<_>>().await
    {
        match answer {
            Ok(true) => continue,
            Ok(false) => {
                report.fail(format!("{who} may not {permission}, which {needer} needs"), fix);
            }
            Err(why) => return report.skip(format!("rights cannot be tested: {why}")),
        }
        is_whole = false;
    }
    if is_whole {
        report.pass(format!("{who} may do all that is needed"));
    }
}

/// A right that no resource needs is not asked for, so an installation that only registers passes.
fn needs(installed: &Installed, cache: &Cache) -> Needs {
    let mut needs = Needs::new();
    let restore = "if the namespace exists, run helm upgrade, which restores the chart's roles, or grant it as docs/security.md says";
    let lease = Permission {
        name: Some(installed.lease.name.to_string()),
        ..permission("update", "coordination.k8s.io", "leases", Some(&installed.lease.namespace))
    };
    let mut basics = vec![lease, permission("watch", "", "nodes", None)];
    let scopes: Vec<_> = match installed.namespaces.as_deref() {
        Some([]) => vec![None],
        names => names.unwrap_or_default().iter().map(|name| Some(&**name)).collect(),
    };
    for scope in scopes {
        basics.extend([
            permission("list", "", "pods", scope),
            permission("watch", "", "pods", scope),
            permission("create", "events.k8s.io", "events", scope),
            permission("watch", OURS, "serviceregistrations", scope),
            permission("patch", OURS, "serviceregistrations", scope),
            permission("patch", OURS, "serviceregistrations/status", scope),
            permission("watch", OURS, "checkrestarts", scope),
            permission("patch", OURS, "checkrestarts/status", scope),
        ]);
    }
    needs.extend(basics.into_iter().map(|it| (it, ("the controller".into(), restore.into()))));

    let mut need = |kind: &str, key: &Key, permission, value: &str| {
        if installed.watches(&key.namespace) != Some(false) {
            let fix = format!("add {} to the chart's {value}", key.namespace);
            needs.entry(permission).or_insert((format!("{kind} {}", key.name), fix));
        }
    };
    let mut on_pods = Vec::new();
    for registration in cache.registrations.all() {
        let (key, Ok(spec)) = (&registration.meta.key, &registration.spec) else { continue };
        on_pods.push(("ServiceRegistration", key, Right::of_registration(spec, false)));
        if spec.service_ref.is_some() {
            let services = permission("watch", "", "services", Some(&key.namespace));
            need("ServiceRegistration", key, services, "rbac.services");
        }
    }
    for pod in cache.pods.all().filter(|pod| pod.gate.is_some()) {
        on_pods.push(("the readiness gate of pod", &pod.key, vec![Right::SetGate]));
    }
    for policy in cache.policies.all() {
        let (key, Ok(spec)) = (&policy.meta.key, &policy.spec) else { continue };
        let registration = cache.registrations.get(&key.sibling(&spec.service_registration));
        let rights = Right::of_policy(spec, registration.and_then(|it| it.spec.as_ref().ok()));
        on_pods.push(("CheckRestart", key, rights));
    }
    for (kind, key, rights) in on_pods {
        for right in rights {
            need(kind, key, Permission::on_pods(right, &key.namespace), right.chart_value());
        }
    }
    needs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        engine::{Change, Update},
        testing::fixtures::{policy, registration},
    };

    #[test]
    fn the_rights_to_exec_delete_and_patch_are_asked_for_only_where_a_resource_needs_them() {
        let on_pods = |checks, fields| {
            let mut cache = Cache::default();
            cache.apply(Update::Registration(
                Change::Found(registration(json!({"checks": checks}))).into(),
            ));
            cache.apply(Update::Policy(Change::Found(policy("web", fields)).into()));
            let installed = Installed { namespaces: Some(Vec::new()), ..Installed::default() };
            let own = needs(&installed, &cache)
                .into_keys()
                .filter(|it| it.namespace.as_deref() == Some("shop"));
            own.map(|it| format!("{} {}", it.verb, it.resource)).collect::<Vec<_>>()
        };
        assert!(on_pods(json!([{"name": "a", "tcp": {}}]), json!({"action": "Report"})).is_empty());
        assert_eq!(
            on_pods(
                json!([{"name": "a", "script": {"command": ["a"]}}]),
                json!({"inPlace": {"attempts": 1}})
            ),
            ["delete pods", "get pods/exec", "patch pods"]
        );
    }
}
