//! Instances on a node of ours that bear no owner's mark, and that nothing here asks for. They may be
//! another cluster's, so they are reported and never removed.

use crate::model::instance::{OWNER_META, Service, ServiceId};

#[derive(Clone, Debug, PartialEq)]
pub struct Unmarked {
    pub id: ServiceId,
    pub name: String,
}

pub(super) fn among(listed: &[Service], is_claimed: impl Fn(&ServiceId) -> bool) -> Vec<Unmarked> {
    let unmarked =
        listed.iter().filter(|it| it.meta.get(OWNER_META).is_none() && !is_claimed(&it.id));
    unmarked.map(|it| Unmarked { id: it.id.clone(), name: it.name.clone() }).collect()
}
