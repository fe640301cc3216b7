//! The calls behind each kind of write to an agent.

use serde_json::{Value, json};

use super::fingerprint;
use crate::{
    consul::{client::ConsulClient, lanes::Connection, listing::AgentService, wire},
    model::{
        health::{CheckResult, Status},
        instance::{HASH_META, Service, ServiceId},
        problem::Problem,
        registry::{ServiceWrite, Written},
    },
};

pub async fn find(client: &ConsulClient<'_>, id: &ServiceId) -> Result<Option<Service>, Problem> {
    let path = ["agent", "service", &id.to_string()];
    let found = client.find::<AgentService>(Connection::Any, &path, &[]).await?;
    Ok(found.map(|reply| reply.content.into()))
}

pub async fn register(
    client: &ConsulClient<'_>,
    ServiceWrite { instance, results, changed_kind }: &ServiceWrite,
) -> Result<Written, Problem> {
    let (mut service, id) = (instance.service.clone(), &instance.service.id);
    // Tags that were changed in Consul outlast a repair or a new token, though not an edit.
    if service.tag_override
        && let Some(mut listed) = find(client, id).await?
    {
        fingerprint::erase(&mut listed);
        if listed.meta.get(HASH_META) == service.meta.get(HASH_META) {
            service.tags = listed.tags;
        }
    }
    let checks = || instance.checks.iter().zip(results.iter().map(|result| result.status));
    // Registered over another kind, a check's old runner would live on, so it goes first. A
    // stand-in keeps a failing service from looking healthy meanwhile. The next poll removes it.
    for (check, status) in checks().filter(|(check, _)| changed_kind.contains(&check.name)) {
        let check_id = id.check(&check.name);
        if status != Status::Passing {
            let stand_in = json!({
                "ID": format!("{check_id}:changing"), "Name": check.name, "ServiceID": id, "TTL": "1h", "Status": status,
            });
            client.put(&["agent", "check", "register"], &stand_in).await?;
        }
        remove_check(client, &check_id).await?;
    }
    let checks = checks().map(|(check, status)| wire::check(id, check, status)).collect();
    put_service(client, service, checks).await
}

/// Checks that are left out stay, which `replace-existing-checks` would change only by also
/// ending an operator's maintenance mode.
async fn put_service(
    client: &ConsulClient<'_>,
    mut service: Service,
    checks: Vec<Value>,
) -> Result<Written, Problem> {
    fingerprint::add(&mut service, client.token.as_ref());
    match client
        .put(&["agent", "service", "register"], &wire::agent_service(&service, checks))
        .await?
    {
        Written::Done => Ok(Written::Done),
        Written::Missing => Err(client.not_an_agent(&"404 Not Found")),
    }
}

/// The agent removes a service from the catalog with the token that registered it, which may have
/// been revoked since. So if that was another, the service is first registered as it is `listed`.
pub async fn deregister(
    client: &ConsulClient<'_>,
    id: &ServiceId,
    listed: Option<&Service>,
) -> Result<Written, Problem> {
    if let Some(listed) = listed.filter(|listed| !fingerprint::is_of(listed, client.token.as_ref()))
    {
        put_service(client, listed.clone(), Vec::new()).await?;
    }
    client.put(&["agent", "service", "deregister", &id.to_string()], &json!({})).await
}

pub async fn update_check(
    client: &ConsulClient<'_>,
    check_id: &str,
    result: &CheckResult,
) -> Result<Written, Problem> {
    client
        .put(
            &["agent", "check", "update", check_id],
            &json!({"Status": result.status, "Output": result.output}),
        )
        .await
}

pub async fn remove_check(client: &ConsulClient<'_>, check_id: &str) -> Result<Written, Problem> {
    client.put(&["agent", "check", "deregister", check_id], &json!({})).await
}
