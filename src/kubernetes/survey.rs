//! Reads what a command's caller may read, and notes what it may not.

use super::{
    call::CallError,
    client::{KubeClient, scoped},
    lists::{fill, list},
    network::ApiService,
    pod::ApiPod,
    stored::Stored,
};
use crate::{
    api::{CheckRestart, ServiceRegistration},
    engine::{Cache, Change, Update},
    model::resource::{Policy, Registration},
};

/// The objects of one namespace, or of all.
#[derive(Default)]
pub struct Survey {
    pub cache: Cache,
    /// Why the registrations are not known.
    pub no_registrations: Option<String>,
    /// Whether that is for want of a right.
    pub is_forbidden: bool,
    /// What else could not be read.
    pub gaps: Vec<String>,
}

impl KubeClient {
    /// Lists the registrations, the policies and the Services, and no pods.
    pub async fn survey(&self, namespace: Option<&str>) -> Survey {
        let (mut survey, client) = (Survey::default(), || self.client.clone());
        let registrations = scoped::<Stored<ServiceRegistration>>(client(), namespace);
        let policies = scoped::<Stored<CheckRestart>>(client(), namespace);
        let (registrations, policies) = tokio::join!(
            list(registrations, |_: &Registration| true),
            list(policies, |_: &Policy| true),
        );
        match registrations {
            Ok(all) => all
                .into_iter()
                .for_each(|it| survey.cache.apply(Update::Registration(Change::Found(it).into()))),
            Err(error) => {
                survey.no_registrations = Some(unread("ServiceRegistrations", &error));
                survey.is_forbidden = error.code() == Some(403);
            }
        }
        match policies {
            Ok(all) => all
                .into_iter()
                .for_each(|it| survey.cache.apply(Update::Policy(Change::Found(it).into()))),
            Err(error) => survey.gaps.push(unread("CheckRestarts", &error)),
        }
        let services = scoped::<ApiService>(client(), namespace);
        if let Err(why) = fill(&mut survey.cache, services, |it| Update::Service(it.into())).await
            && survey.cache.registrations.all().any(|it| it.service_ref().is_some())
        {
            survey.gaps.push(why);
        }
        survey
    }

    /// Adds the pods of each namespace that has a registration.
    pub async fn survey_pods(&self, survey: &mut Survey) {
        let registrations = survey.cache.registrations.all();
        let mut namespaces: Vec<_> =
            registrations.map(|it| it.meta.key.namespace.clone()).collect();
        namespaces.dedup();
        for namespace in namespaces {
            let pods = scoped::<ApiPod>(self.client.clone(), Some(&namespace));
            survey.gaps.extend(fill(&mut survey.cache, pods, Update::Pod).await.err());
        }
    }
}

fn unread(kind: &str, error: &CallError) -> String {
    match error.code() {
        Some(404) => format!("the cluster has no CRD for {kind}; proconsul check says what to do"),
        _ => format!("cannot list {kind}: {error}"),
    }
}
