//! What the health component tells the others.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::{
    engine::sync::{CheckTags, OwnCheck},
    model::{
        health::{CheckResult, Status},
        instance::ServiceId,
        origin::Origin,
    },
};

pub enum Finding {
    /// For `sync`, which sends it to the registry.
    Result(OwnCheck),
    /// For `sync`, which puts the tags on the instance.
    Tags(CheckTags),
    /// For `restarts`. There is none while a check goes on passing.
    Evidence(Evidence),
    /// For `report`: a check of this instance has begun or ceased to give results.
    Remark(Arc<Origin>),
}

pub struct Evidence {
    pub id: ServiceId,
    pub check: ArcStr,
    pub observation: Observation,
}

#[derive(Debug, PartialEq)]
pub enum Observation {
    /// A warning or a failure that the pod itself gave, seen just now.
    Result(CheckResult),
    /// A run or a poll that proves nothing about the pod.
    Inconclusive,
    /// The status that the registry showed before we followed the check.
    Inherited(Status),
    /// The failures so far no longer count, because the check has passed, changed or ended.
    Reset,
}
