//! Asks the API server what the controller may do. Every account may ask that, and nothing is stored.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, api::PostParams};

use super::{call::with_deadline, client::KubeClient};
use crate::model::right::Right;

impl KubeClient {
    /// Gives nothing if the API server does not say.
    pub(super) async fn has_right(&self, namespace: &str, right: Right) -> Option<bool> {
        let (verb, subresource) = right.access();
        let attributes = ResourceAttributes {
            namespace: Some(namespace.into()),
            verb: Some(verb.into()),
            resource: Some("pods".into()),
            subresource: subresource.map(String::from),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let reviews = Api::all(self.client.clone());
        let reply = with_deadline(reviews.create(&PostParams::default(), &review)).await;
        let reply = reply.inspect_err(|error| {
            tracing::warn!(namespace, ?right, "cannot ask whether a right is granted: {error}");
        });
        Some(reply.ok()?.status?.allowed)
    }
}
