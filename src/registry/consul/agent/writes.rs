//! The calls behind each kind of write to an agent.

use serde_json::{Value, json};

use super::stamp;
use crate::{
    model::{
        health::{Status, Verdict},
        instance::{HASH_META, Service, ServiceId},
        ledger::{Enrolment, Written},
        problem::Problem,
    },
    registry::consul::{client::Calls, lanes::Connection, listing::AgentService, wire},
};

pub async fn find(calls: &Calls<'_>, id: &ServiceId) -> Result<Option<Service>, Problem> {
    let path = ["agent", "service", &id.to_string()];
    let found = calls.find::<AgentService>(Connection::Any, &path, &[]).await?;
    Ok(found.map(|reply| reply.content.into()))
}

pub async fn register(
    calls: &Calls<'_>,
    Enrolment { instance, verdicts, changed_kind }: &Enrolment,
) -> Result<Written, Problem> {
    let (mut service, id) = (instance.service.clone(), &instance.service.id);
    // Tags that were changed in Consul outlast a repair or a new token, though not an edit.
    if service.tag_override
        && let Some(mut listed) = find(calls, id).await?
    {
        stamp::erase(&mut listed);
        if listed.meta.get(HASH_META) == service.meta.get(HASH_META) {
            service.tags = listed.tags;
        }
    }
    let checks = || instance.checks.iter().zip(verdicts.iter().map(|verdict| verdict.status));
    // Registered over another kind, a check's old runner would live on, so it goes first. A
    // stand-in keeps a failing service from looking healthy meanwhile. The next poll removes it.
    for (check, status) in checks().filter(|(check, _)| changed_kind.contains(&check.name)) {
        let check_id = id.check(&check.name);
        if status != Status::Passing {
            let stand_in = json!({
                "ID": format!("{check_id}:changing"), "Name": check.name, "ServiceID": id, "TTL": "1h", "Status": status,
            });
            calls.put(&["agent", "check", "register"], &stand_in).await?;
        }
        remove_check(calls, &check_id).await?;
    }
    let checks = checks().map(|(check, status)| wire::check(id, check, status)).collect();
    put_service(calls, service, checks).await
}

/// Checks that are left out stay, which `replace-existing-checks` would change only by also
/// ending an operator's maintenance mode.
async fn put_service(
    calls: &Calls<'_>,
    mut service: Service,
    checks: Vec<Value>,
) -> Result<Written, Problem> {
    stamp::add(&mut service, calls.token.as_ref());
    match calls
        .put(&["agent", "service", "register"], &wire::agent_service(&service, checks))
        .await?
    {
        Written::Done => Ok(Written::Done),
        Written::Missing => Err(calls.not_an_agent(&"404 Not Found")),
    }
}

/// The agent removes a service from the catalog with the token that registered it, which may have
/// been revoked since. So if that was another, the service is first registered as it is `listed`.
pub async fn deregister(
    calls: &Calls<'_>,
    id: &ServiceId,
    listed: Option<&Service>,
) -> Result<Written, Problem> {
    if let Some(listed) = listed.filter(|listed| !stamp::is_of(listed, calls.token.as_ref())) {
        put_service(calls, listed.clone(), Vec::new()).await?;
    }
    calls.put(&["agent", "service", "deregister", &id.to_string()], &json!({})).await
}

pub async fn update_check(
    calls: &Calls<'_>,
    check_id: &str,
    verdict: &Verdict,
) -> Result<Written, Problem> {
    calls
        .put(
            &["agent", "check", "update", check_id],
            &json!({"Status": verdict.status, "Output": verdict.output}),
        )
        .await
}

pub async fn remove_check(calls: &Calls<'_>, check_id: &str) -> Result<Written, Problem> {
    calls.put(&["agent", "check", "deregister", check_id], &json!({})).await
}
