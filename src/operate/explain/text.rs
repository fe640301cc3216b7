//! An explanation as text. The answer comes first, and then the evidence.

use std::fmt::{self, Formatter};

use super::{
    explanation::{Explanation, Selection},
    gone,
};
use crate::{
    model::account::{Health, InstanceAccount, RestartPhase},
    operate::{
        advice::Advised,
        layout::{hanging, table},
    },
};

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        if !self.causes.is_empty() {
            writeln!(f, "\nWhy")?;
        }
        for Advised { cause, fix } in &self.causes {
            hanging(f, &format!("  {}: ", cause.reason), &cause.message)?;
            fix.iter().try_for_each(|fix| hanging(f, "    fix: ", fix))?;
        }
        let verb = if self.controller.account.is_some() { "is" } else { "was last recorded as" };
        self.instances.iter().try_for_each(|it| instance(f, it, verb))?;
        self.misses(f)?;
        if let Some(gate) = &self.gate {
            writeln!(f, "\nReadiness gate: {}", if gate.open { "open" } else { "shut" })?;
        }
        self.restarts(f)?;
        self.history(f)?;
        if !self.warnings.is_empty() {
            writeln!(f, "\nWhat will hurt later")?;
        }
        for warning in &self.warnings {
            writeln!(f, "  {}: {}", warning.reason, warning.message)?;
            match &warning.command {
                Some(command) => writeln!(f, "    {command}")?,
                None => writeln!(f, "    in whatever makes the pod: {}", warning.patch)?,
            }
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| hanging(f, "note: ", note))
    }
}

impl Explanation {
    fn misses(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let row = |it: &Selection| Some([it.name.clone(), it.mismatch.clone()?]);
        let rows: Vec<_> = self.registrations.iter().filter_map(row).collect();
        if !rows.is_empty() {
            writeln!(f, "\nRegistrations that do not select it")?;
        }
        table(f, "  ", &rows)
    }

    fn restarts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_registered = self.instances.iter().any(|it| it.registration.is_some());
        if self.restarts.is_empty() && self.exists && is_registered && self.notes.is_empty() {
            writeln!(f, "\nNo CheckRestart covers it, so proconsul never restarts it.")?;
        }
        for restart in &self.restarts {
            writeln!(f, "\nCheckRestart {}", restart.policy)?;
            hanging(f, "  ", &restart.message)?;
            if let Some(guard) = &restart.guard {
                let is_held = matches!(
                    restart.phase,
                    RestartPhase::Held | RestartPhase::Restarting | RestartPhase::Off
                );
                let lead = if is_held { "held by" } else { "a restart would be held by" };
                hanging(f, &format!("  {lead} {}: ", guard.reason), &guard.message)?;
            }
        }
        Ok(())
    }

    fn history(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (restarts, events) = (&self.history.past_restarts, &self.history.events);
        // The summary of a pod that is gone has told of its last restart.
        if restarts.len() > usize::from(self.causes.iter().any(|it| it.cause.reason == "Restarted"))
        {
            writeln!(f, "\nPast restarts")?;
            for it in restarts {
                writeln!(f, "  CheckRestart {} {}", it.policy, gone::deed(&it.record))?;
                hanging(f, "    ", &gone::why(&it.record))?;
            }
        }
        if !events.is_empty() {
            writeln!(f, "\nEvents")?;
        }
        let rows = events.iter().map(|it| [it.time.clone(), it.reason.clone(), it.message.clone()]);
        table(f, "  ", &rows.collect::<Vec<_>>())
    }
}

fn instance(f: &mut Formatter<'_>, instance: &InstanceAccount, verb: &str) -> fmt::Result {
    match (&instance.registration, &instance.synced_service) {
        (Some(name), _) => writeln!(f, "\nServiceRegistration {name}")?,
        (None, name) => writeln!(
            f,
            "\nService {}, through the catalog sync",
            name.as_deref().unwrap_or_default()
        )?,
    }
    write!(f, "  {}", instance.service.as_deref().unwrap_or("its instance"))?;
    instance.address.iter().try_for_each(|address| write!(f, " at {address}"))?;
    if !instance.tags.is_empty() {
        write!(f, ", tagged {},", instance.tags.join(" and "))?;
    }
    match instance.health {
        Health::Unregistered => write!(f, " {verb} not registered")?,
        Health::Unknown => write!(f, " has an unknown health")?,
        health => write!(f, " {verb} {health}")?,
    }
    instance.registry.iter().try_for_each(|registry| write!(f, " in Consul at {registry}"))?;
    writeln!(f)?;
    let rows = instance.checks.iter().map(|check| {
        let status = check.status.map_or("no result".into(), |status| status.to_string());
        [check.name.clone(), status, check.description.clone()]
    });
    table(f, "    ", &rows.collect::<Vec<_>>())
}
