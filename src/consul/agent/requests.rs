//! Sends the requests that change one service on an agent. The client's token is already chosen.

use super::fingerprint;
use crate::{
    consul::{
        client::{
            ConsulClient, PutOutcome,
            endpoints::{
                agent::{self, CheckRegistration, ServiceRegistration},
                definitions::CheckDefinition,
            },
        },
        translate,
    },
    model::{
        health::{CheckResult, Status},
        instance::{HASH_META, Service, ServiceId},
        problem::Problem,
        registry::{ServiceWrite, Written},
    },
};

pub async fn find(client: &ConsulClient<'_>, id: &ServiceId) -> Result<Option<Service>, Problem> {
    let found = client.find(&agent::service(&id.to_string())).await?;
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
            let stand_in = CheckRegistration {
                id: &format!("{check_id}:changing"),
                name: &check.name,
                service_id: &id.to_string(),
                ttl: "1h",
                status: status.into(),
            };
            client.put(&agent::register_check(&stand_in)).await?;
        }
        remove_check(client, &check_id).await?;
    }
    let checks =
        checks().map(|(check, status)| translate::check_definition(id, check, status)).collect();
    put_service(client, service, checks).await
}

/// Registers a service with the fingerprint of the client's token. Checks that are left out stay.
async fn put_service(
    client: &ConsulClient<'_>,
    mut service: Service,
    checks: Vec<CheckDefinition<'_>>,
) -> Result<Written, Problem> {
    fingerprint::add(&mut service, client.token());
    let definition = translate::service_definition(&service);
    let registration = ServiceRegistration { name: &service.name, definition, checks };
    match client.put(&agent::register_service(&registration)).await? {
        PutOutcome::Done => Ok(Written::Done),
        PutOutcome::Missing => Err(client.endpoint_missing().into()),
    }
}

/// The agent removes a service from the catalog with the token that registered it, which may have
/// been revoked since. So if that was another, the service is first registered as it is `listed`.
pub async fn deregister(
    client: &ConsulClient<'_>,
    id: &ServiceId,
    listed: Option<&Service>,
) -> Result<Written, Problem> {
    if let Some(listed) = listed.filter(|listed| !fingerprint::is_of(listed, client.token())) {
        put_service(client, listed.clone(), Vec::new()).await?;
    }
    Ok(client.put(&agent::deregister_service(&id.to_string())).await?.into())
}

pub async fn update_check(
    client: &ConsulClient<'_>,
    check_id: &str,
    result: &CheckResult,
) -> Result<Written, Problem> {
    let update = agent::update_check(check_id, result.status.into(), &result.output);
    Ok(client.put(&update).await?.into())
}

pub async fn remove_check(client: &ConsulClient<'_>, check_id: &str) -> Result<Written, Problem> {
    Ok(client.put(&agent::deregister_check(check_id)).await?.into())
}
