//! Expressions in Consul's filter language, which make Consul leave rows out of a list.

/// A value goes between backticks as it is, so it must not contain a backtick.
pub struct Filter(String);

impl Filter {
    /// Keeps the service with this ID, in a list of a node's services.
    pub fn service_id(id: &str) -> Self {
        Self(format!("ID == `{id}`"))
    }

    /// Keeps the checks of the service with this ID.
    pub fn checks_of_service(id: &str) -> Self {
        Self(format!("ServiceID == `{id}`"))
    }

    /// Keeps the checks with any of these IDs.
    pub fn check_ids(ids: &[&str]) -> Self {
        Self(ids.iter().map(|id| format!("CheckID == `{id}`")).collect::<Vec<_>>().join(" or "))
    }

    /// Keeps the rows whose node has a name with this prefix. The prefix becomes part of a regular
    /// expression, so the dot is the only special character that it may contain.
    pub fn node_prefix(prefix: &str) -> Self {
        Self(format!("Node matches `^{}`", prefix.replace('.', r"\.")))
    }

    /// The same as [`Self::node_prefix`], in a list of a service's instances.
    pub fn instances_on_node_prefix(prefix: &str) -> Self {
        Self(format!("Node.{}", Self::node_prefix(prefix).0))
    }

    pub(super) fn into_expression(self) -> String {
        self.0
    }
}
