//! Sums a registration's members up, for its status.

use super::{
    Engine, Gauges, SubjectKind,
    members::{Group, Member, Plan},
};
use crate::{
    api::{GATE_CONDITION, POD_READY, SIDECAR_ALIAS, ServiceRegistrationStatus},
    model::{
        health::Status,
        ledger::{Entry, Reachability, RegistryState},
        problem::{Problem, Reason},
        registry::StatusSource,
        resource::Registration,
        time::Timestamp,
    },
};

/// Counts, and problems by the name of their pod.
#[derive(Default)]
pub(super) struct Summary {
    pub counts: ServiceRegistrationStatus,
    /// What keeps the registration from being ready.
    pub blockers: Vec<(String, Problem)>,
    /// What is wrong with instances that are registered, or on their way out.
    pub remarks: Vec<(String, Problem)>,
}

impl Engine {
    /// Gives nothing while an agent has yet to be heard from, so a takeover shows no false dip.
    pub(super) fn summarise(&self, registration: &Registration, group: &Group) -> Option<Summary> {
        let mut summary = Summary::default();
        for (pod, id) in &group.members {
            let Some(member) = self.members.get(id) else { continue };
            let place = self.entry_of(id, member);
            if place.is_some_and(|(site, entry)| site.is_starting() || entry.is_presumed()) {
                return None;
            }
            let status_of = |(site, entry): (&RegistryState, &Entry)| {
                let in_maintenance = site.node_in_maintenance() || entry.in_maintenance();
                let is_withheld =
                    !entry.is_in_catalog() && site.sync_problem(entry, self.now).is_some();
                entry
                    .status()
                    .filter(|_| !is_withheld)
                    .map(|status| if in_maintenance { Status::Critical } else { status })
            };
            let sidecar = self.members.get_key_value(&id.sidecar());
            let sidecar = sidecar.map(|(id, part)| (part, self.entry_of(id, part)));
            let parts = || [(member, place)].into_iter().chain(sidecar);
            let status = place
                .and_then(status_of)
                .and(parts().filter_map(|(_, place)| status_of(place?)).max());
            // With no selector, every pod of the namespace is a member, lest any be removed.
            if registration.selector.is_none() && status.is_none() {
                continue;
            }
            let counts = &mut summary.counts;
            counts.matched_pods += 1;
            counts.registered += usize::from(status.is_some());
            match status {
                Some(Status::Passing) => counts.passing += 1,
                Some(Status::Warning) => counts.warning += 1,
                Some(Status::Critical) => counts.critical += 1,
                None => {}
            }
            let blocker = parts()
                .filter_map(|(part, place)| blocker(part, place, self.now))
                .min_by_key(|problem| problem.reason);
            summary.blockers.extend(blocker.map(|problem| (pod.clone(), problem)));
            let mut remarks = Vec::new();
            for (part, place) in parts().filter(|_| !matches!(member.plan, Plan::Restarting)) {
                for remark in
                    place.map(|(site, entry)| self.remarks(part, site, entry)).unwrap_or_default()
                {
                    if !remarks.contains(&remark) {
                        remarks.push(remark);
                    }
                }
            }
            summary.remarks.extend(remarks.into_iter().map(|remark| (pod.clone(), remark)));
        }
        Some(summary)
    }

    fn remarks(&self, member: &Member, site: &RegistryState, entry: &Entry) -> Vec<Problem> {
        let mut remarks = Vec::new();
        if entry.is_listed() && (site.node_in_maintenance() || entry.in_maintenance()) {
            let what = if entry.in_maintenance() { "service" } else { "node" };
            remarks.push(
                Reason::Maintenance.because(format!("its {what} is in maintenance mode in Consul")),
            );
        }
        if matches!(site.reachability(), Reachability::Readable { .. })
            && !site.identity().is_known()
        {
            remarks.push(Reason::AgentUnidentified.because("the token lacks agent:read, so a load balancer in front of the agent would go unnoticed"));
        }
        if site.is_catalog_hidden() {
            remarks.push(Reason::CatalogHidden.because("the token lacks node:read, so an agent that fails to sync to the catalog would go unnoticed"));
        }
        remarks.extend(site.catalog_problem().filter(|_| entry.is_published()).cloned());
        if let Plan::Built(instance) = &member.plan
            && !member.routes_by_gate()
            && instance.service.id.parent().is_none()
            && instance.service.name.contains('.')
        {
            remarks.push(Reason::NameNotInDns.because(format!(
                "Consul's DNS reads a dot as the end of a tag, so only its HTTP API serves {}",
                instance.service.name
            )));
        }
        if member.routes_by_gate() && member.pod.gate.is_none() {
            remarks.push(Reason::GateMissing.because(format!(
                "its checks cannot take it out of a Service; add readinessGates: [{{conditionType: {GATE_CONDITION}}}] to the pod template"
            )));
        }
        if let Some(why) = self.outbox.failure(SubjectKind::Pod, &member.pod.key) {
            remarks.push(
                Reason::GateNotWritten.because(format!("cannot set its readiness gate: {why}")),
            );
        }
        for (name, watch) in &member.watches {
            remarks.extend(
                watch
                    .unreachable
                    .clone()
                    .map(|problem| problem.at(format!("check {name} cannot run"))),
            );
        }
        for (name, reading) in entry.readings().filter(|(_, r)| r.result.status != Status::Passing)
        {
            let failing = |output: &str| {
                Reason::CheckFailing
                    .because(format!("check {name} is {}: {output}", reading.result.status))
            };
            let check = member.live.as_ref().and_then(|live| live.check(name));
            let silent_since = member.watches.get(name).and_then(|watch| watch.silent_since);
            let is_overdue = silent_since
                .zip(check)
                .is_some_and(|(since, check)| self.now > since + check.period());
            let is_ready = member.pod.is_ready(self.cache.node(&member.pod.node));
            remarks.push(match reading.source {
                _ if name == SIDECAR_ALIAS => continue,
                _ if name == POD_READY && !is_ready => failing("the pod is not Ready"),
                StatusSource::Result | StatusSource::Expired => failing(&reading.result.output),
                StatusSource::Initial if name != POD_READY && is_overdue => {
                    Reason::CheckSilent.because(format!(
                        "check {name} is {} with no output, which restarts nothing; is discard_check_output set in Consul?",
                        reading.result.status
                    ))
                }
                StatusSource::Initial => continue,
            });
        }
        remarks
    }

    /// The totals of what the registrations' and the policies' statuses say.
    pub(super) fn gauges(&self) -> Gauges {
        let mut gauges = Gauges { held: self.candidates.holds().collect(), ..Gauges::default() };
        for Registration { status, .. } in self.cache.registrations.all().map(|r| &**r) {
            gauges.passing += status.passing;
            gauges.warning += status.warning;
            gauges.critical += status.critical;
            gauges.unregistered += status.matched_pods.saturating_sub(status.registered);
            let is_ready =
                status.conditions.iter().any(|c| c.type_ == "Ready" && c.status == "True");
            *if is_ready { &mut gauges.ready } else { &mut gauges.unready } += 1;
        }
        gauges
    }

    /// The instances that should be gone and may not be, with the cause if there is one.
    pub(super) fn leftovers(&self) -> impl Iterator<Item = (&Entry, Option<Problem>)> {
        self.sites.values().flat_map(move |site| {
            let leaving =
                site.entries().filter(|(_, entry)| !entry.is_wanted() && !entry.has_left());
            leaving.map(move |(_, entry)| (entry, trouble(site, entry, self.now)))
        })
    }
}

fn blocker(
    member: &Member,
    place: Option<(&RegistryState, &Entry)>,
    now: Timestamp,
) -> Option<Problem> {
    match &member.plan {
        Plan::Broken(problem) => Some(problem.clone()),
        Plan::AwaitingIp | Plan::Restarting => None,
        Plan::Built(_) => {
            let (site, entry) = place?;
            trouble(site, entry, now).or_else(|| {
                (!entry.is_in_sync() || !entry.is_in_catalog())
                    .then(|| Reason::Registering.because("being registered"))
            })
        }
    }
}

fn trouble(site: &RegistryState, entry: &Entry, now: Timestamp) -> Option<Problem> {
    match site.reachability() {
        Reachability::Lost { problem, .. } => Some(problem.clone()),
        Reachability::NotYet | Reachability::Readable { .. } => {
            entry.problem().or_else(|| site.sync_problem(entry, now))
        }
    }
}
