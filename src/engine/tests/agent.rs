//! A Consul agent in memory. The integration tests hold the real one to the same behaviour.

use std::collections::BTreeMap;

use crate::model::{
    health::{CheckResult, Status},
    instance::{Kind, Service, ServiceId},
    problem::{Problem, Reason},
    registry::{
        CatalogView, Extent, Inventory, ListedCheck, ObservedCheck, ReadKind, Snapshot,
        StatusSource, Write, Written,
    },
};

#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Agent {
    pub name: String,
    pub services: BTreeMap<ServiceId, Service>,
    /// By service, and by the check's ID.
    pub checks: BTreeMap<(ServiceId, String), ObservedCheck>,
    /// How many seconds each TTL check has gone without an update, for a test that counts them.
    pub silence: BTreeMap<String, u64>,
    pub is_down: bool,
    pub is_rate_limited: bool,
    pub in_maintenance: bool,
    /// Refuses every registration with this.
    pub refusal: Option<Reason>,
    /// For each replica, whether it has yet to notice that its connection was lost.
    pub has_restarted: [bool; 2],
    /// It stands for the catalog, where a registration replaces what its checks show.
    pub is_catalog: bool,
    /// What the catalog has had of it since it was cut off from the servers.
    pub cut_off: Option<CatalogView>,
}

impl Agent {
    pub fn read(&mut self, who: usize, kind: &ReadKind) -> Result<Snapshot, Problem> {
        self.reach()?;
        let CatalogView { inventory, checks, .. } = self.view();
        Ok(Snapshot {
            extent: Extent::All,
            checks,
            inventory: (*kind == ReadKind::Everything).then_some(inventory),
            services_in_maintenance: [].into(),
            node_in_maintenance: self.in_maintenance,
            reconnected: std::mem::take(&mut self.has_restarted[who]),
        })
    }

    /// While it is cut off, the answer is another agent's.
    pub fn read_catalog(&self, only: Option<&ServiceId>) -> Result<CatalogView, Problem> {
        self.reach()?;
        let mut view = self.cut_off.clone().unwrap_or_else(|| self.view());
        if let Some(id) = only.filter(|_| !self.is_catalog) {
            view.inventory.services.retain(|service| service.id == *id);
            view.checks.retain(|check| check.service == *id);
        }
        Ok(view)
    }

    pub fn cut_off(&mut self, is_cut_off: bool) {
        let cut_off = Some(Reason::ConsulError.because("No known Consul servers"));
        self.cut_off = is_cut_off.then(|| CatalogView { cut_off, ..self.view() });
    }

    fn view(&self) -> CatalogView {
        let listed = |((service, id), reading): (&(ServiceId, String), &ObservedCheck)| {
            ListedCheck { service: service.clone(), id: id.clone(), reading: reading.clone() }
        };
        CatalogView {
            inventory: Inventory {
                identity: [self.name.clone()].into(),
                services: self.services.values().cloned().collect(),
            },
            checks: self.checks.iter().map(listed).collect(),
            ..CatalogView::default()
        }
    }

    pub fn write(&mut self, id: &ServiceId, write: Write) -> Result<Written, Problem> {
        self.reach()?;
        let existed = match write {
            Write::Register(_) if let Some(reason) = self.refusal => {
                return Err(reason.because("refused"));
            }
            Write::Register(service_write) => {
                for name in &service_write.changed_kind {
                    self.checks.remove(&(id.clone(), id.check(name)));
                }
                for (check, result) in
                    service_write.instance.checks.iter().zip(service_write.results)
                {
                    let shown = self.checks.entry((id.clone(), id.check(&check.name)));
                    let shown = shown.or_insert(ObservedCheck::of(None, result.status, ""));
                    if self.is_catalog {
                        *shown = ObservedCheck::of(None, result.status, &result.output);
                    }
                    shown.kind = Some(check.kind());
                }
                self.services.insert(id.clone(), service_write.instance.service.clone());
                true
            }
            Write::Deregister => {
                self.checks.retain(|(service, _), _| service != id);
                self.services.remove(id).is_some()
            }
            Write::Unpublish => {
                if let Some(view) = &mut self.cut_off {
                    view.inventory.services.retain(|service| service.id != *id);
                    view.checks.retain(|check| check.service != *id);
                }
                true
            }
            Write::UpdateCheck { name, result } => {
                self.silence.remove(&id.check(&name));
                let check = self.check(id, &name).filter(|check| check.kind == Some(Kind::Ttl));
                check
                    .map(|check| {
                        *check = ObservedCheck::of(check.kind, result.status, &result.output);
                    })
                    .is_some()
            }
            Write::RemoveCheck { id: check } => self.checks.remove(&(id.clone(), check)).is_some(),
        };
        Ok(if existed { Written::Done } else { Written::Missing })
    }

    pub fn check(&mut self, id: &ServiceId, name: &str) -> Option<&mut ObservedCheck> {
        self.checks.get_mut(&(id.clone(), id.check(name)))
    }

    /// With its data, it comes back with every check critical and showing some older output.
    pub fn restart(&mut self, with_data: bool) {
        self.has_restarted = [true; 2];
        if with_data && self.is_catalog {
            self.has_restarted = [false; 2];
        } else if with_data {
            self.checks
                .values_mut()
                .for_each(|check| show(check, Status::Critical.saying("from before")));
        } else {
            self.checks.clear();
            self.services.clear();
        }
    }

    fn reach(&self) -> Result<(), Problem> {
        if self.is_down {
            Err(Reason::ConsulUnreachable.because("connection refused"))
        } else if self.is_rate_limited {
            Err(Reason::ConsulRateLimited.because("429"))
        } else {
            Ok(())
        }
    }
}

pub fn show(check: &mut ObservedCheck, result: CheckResult) {
    (check.source, check.result) = (StatusSource::Result, result);
}
