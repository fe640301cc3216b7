//! The registry behind `provider: Kubernetes`. It lasts for one term, and only the engine reads it.
//! Clients see the pod's readiness gate, which the engine sets from this registry as from any other.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};

use super::interface::Registry;
use crate::model::{
    health::CheckResult,
    instance::{Instance, Kind, ServiceId},
    origin::Origin,
    problem::Problem,
    registry::{
        CatalogView, Extent, Inventory, ListedCheck, ObservedCheck, ReadKind, Snapshot, Write,
        Written,
    },
};

#[derive(Default)]
pub struct Memory(Mutex<HashMap<ServiceId, Record>>);

struct Record {
    instance: Arc<Instance>,
    /// By the check's ID.
    checks: BTreeMap<String, ObservedCheck>,
}

impl Registry for Memory {
    fn read(&self, kind: ReadKind) -> BoxFuture<'_, Result<Snapshot, Problem>> {
        let records = self.records();
        // Only our own writes change it, and the engine asks about each instance that it has written.
        let (extent, listed): (_, Vec<_>) = match &kind {
            ReadKind::Changes(ids) => (
                Extent::Only(ids.iter().cloned().collect()),
                ids.iter().filter_map(|id| records.get_key_value(id)).collect(),
            ),
            ReadKind::Checks | ReadKind::Everything => (Extent::All, records.iter().collect()),
        };
        let checks = listed.into_iter().flat_map(|(service, record)| {
            record.checks.iter().map(|(id, reading)| ListedCheck {
                service: service.clone(),
                id: id.clone(),
                reading: reading.clone(),
            })
        });
        let inventory = (kind == ReadKind::Everything).then(|| Inventory {
            identity: ["kubernetes".into()].into(),
            services: records.values().map(|record| record.instance.service.clone()).collect(),
        });
        ready(Ok(Snapshot { extent, checks: checks.collect(), inventory, ..Snapshot::default() }))
            .boxed()
    }

    fn read_catalog(&self, _: Option<ServiceId>) -> BoxFuture<'_, Result<CatalogView, Problem>> {
        ready(Ok(CatalogView::default())).boxed()
    }

    fn write<'a>(
        &'a self,
        id: &'a ServiceId,
        _: &'a Origin,
        write: Write,
    ) -> BoxFuture<'a, Result<Written, Problem>> {
        ready(Ok(self.apply(id, write).map_or(Written::Missing, |()| Written::Done))).boxed()
    }
}

impl Memory {
    fn records(&self) -> MutexGuard<'_, HashMap<ServiceId, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives nothing if there is no such service or check.
    fn apply(&self, id: &ServiceId, write: Write) -> Option<()> {
        let reading = |result: &CheckResult| {
            ObservedCheck::of(Some(Kind::Ttl), result.status, &result.output)
        };
        let mut records = self.records();
        match write {
            Write::Register(service_write) => {
                let ids = service_write.instance.checks.iter().map(|check| id.check(&check.name));
                let checks = ids.zip(service_write.results.iter().map(reading)).collect();
                records.insert(id.clone(), Record { instance: service_write.instance, checks });
            }
            Write::Deregister | Write::Unpublish => drop(records.remove(id)?),
            Write::UpdateCheck { name, result } => {
                *records.get_mut(id)?.checks.get_mut(&id.check(&name))? = reading(&result);
            }
            Write::RemoveCheck { id: check } => drop(records.get_mut(id)?.checks.remove(&check)?),
        }
        Some(())
    }
}
