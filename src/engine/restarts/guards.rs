//! The limits on how many of a policy's pods restart: `maxUnhealthy`, the budget and `maxConcurrent`.
//! They are worked out from the record of restarts in the policy's status, which this file also keeps.

use crate::{
    api::{
        BudgetWindow, CheckRestartSpec, CheckRestartStatus, ContainerRestart, PastRestart,
        RestartInProgress, Share,
    },
    model::{
        problem::{Problem, Reason},
        time::Timestamp,
    },
};

const RECENT_RESTARTS: usize = 10;

/// The pods of a policy's registration.
#[derive(Clone, Copy, Debug, Default)]
pub struct PodCounts {
    pub matched: usize,
    pub failing: usize,
}

/// Whether one more restart may begin, beside the `pending` ones that are not yet on record.
pub fn admit(
    spec: &CheckRestartSpec,
    record: &CheckRestartStatus,
    counts: PodCounts,
    pending: usize,
    now: Timestamp,
) -> Result<(), Problem> {
    let PodCounts { matched, failing } = counts;
    if is_too_many(spec, counts) {
        return Err(Reason::TooManyUnhealthy.because(format!(
            "{failing} of {matched} pods are failing and maxUnhealthy is {}, so the cause is taken to be shared",
            spec.max_unhealthy
        )));
    }

    let allowed = usize::from(spec.restarts_for_each_pod()) * matched;
    let window = open_window(spec, record, now);
    if window.map_or(0, |window| window.used) + pending >= allowed {
        let end =
            window.map(|window| Timestamp::from(&window.window_start) + spec.budget.interval.0);
        return Err(Reason::BudgetExhausted.because(format!(
            "the budget of {allowed} restarts in {} is used up{}",
            spec.budget.interval,
            end.map(|end| format!(" until {end}")).unwrap_or_default()
        )));
    }

    let places = match spec.max_concurrent {
        Share::Pods(pods) => pods.into(),
        Share::Percent(percent) => (usize::from(percent) * matched).div_ceil(100),
    }
    .clamp(1, 100);
    if record.in_progress.len() + pending >= places {
        return Err(Reason::MaxConcurrent.because(format!(
            "maxConcurrent allows {places} at once, and a restart keeps its place until its cooldown ends"
        )));
    }
    Ok(())
}

/// Why `maxUnhealthy` can never let this many pods restart, if that is so.
pub fn why_never(spec: &CheckRestartSpec, matched: usize) -> Option<String> {
    (matched > 0 && spec.may_restart() && is_too_many(spec, PodCounts { matched, failing: 1 })).then(|| {
        format!(
            "maxUnhealthy is {}, which one failing pod of {matched} exceeds; raise it, or give a number of pods",
            spec.max_unhealthy
        )
    })
}

fn is_too_many(spec: &CheckRestartSpec, PodCounts { matched, failing }: PodCounts) -> bool {
    match spec.max_unhealthy {
        Share::Pods(pods) => failing > pods.into(),
        Share::Percent(percent) => failing * 100 > usize::from(percent) * matched,
    }
}

/// Puts a restart on record, and charges the budget for it.
pub fn begin(
    spec: &CheckRestartSpec,
    record: &mut CheckRestartStatus,
    restart: PastRestart,
    in_place: Option<ContainerRestart>,
) {
    let open = open_window(spec, record, (&restart.started_at).into()).cloned();
    let window = open.unwrap_or(BudgetWindow { window_start: restart.started_at.clone(), used: 0 });
    record.budget = Some(BudgetWindow { used: window.used + 1, ..window });
    record.restarts += 1;
    record.in_progress.push(RestartInProgress {
        pod: restart.pod.clone(),
        uid: restart.uid.clone(),
        check: restart.check.clone(),
        started_at: restart.started_at.clone(),
        in_place,
        gone_at: None,
    });
    record.recent_restarts.push(restart);
    record.recent_restarts.drain(..record.recent_restarts.len().saturating_sub(RECENT_RESTARTS));
}

/// Strikes a restart that did not happen from the record, and refunds it.
pub fn refund(record: &mut CheckRestartStatus, pod_uid: &str) -> Option<RestartInProgress> {
    let place = record.in_progress.iter().position(|restart| restart.uid == pod_uid)?;
    let restart = record.in_progress.remove(place);
    record.restarts = record.restarts.saturating_sub(1);
    record
        .recent_restarts
        .retain(|past| past.uid != pod_uid || past.started_at != restart.started_at);
    if let Some(window) = &mut record.budget
        && window.window_start <= restart.started_at
    {
        window.used = window.used.saturating_sub(1);
    }
    Some(restart)
}

/// Notes which pods have gone, and frees the places whose cooldown has ended.
pub fn settle(
    spec: &CheckRestartSpec,
    record: &mut CheckRestartStatus,
    is_gone: impl Fn(&RestartInProgress) -> bool,
    now: Timestamp,
) {
    record.in_progress.retain_mut(|restart| {
        if restart.gone_at.is_none() && is_gone(restart) {
            restart.gone_at = Some(now.into());
        }
        restart.gone_at.as_ref().is_none_or(|gone| now < Timestamp::from(gone) + spec.cooldown())
    });
}

fn open_window<'a>(
    spec: &CheckRestartSpec,
    record: &'a CheckRestartStatus,
    now: Timestamp,
) -> Option<&'a BudgetWindow> {
    let window = record.budget.as_ref()?;
    (now < Timestamp::from(&window.window_start) + spec.budget.interval.0).then_some(window)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::Action,
        testing::fixtures::{at, policy},
    };

    fn spec(fields: Value) -> CheckRestartSpec {
        policy("web", fields).spec.unwrap()
    }

    fn restart(uid: &str, time: f64) -> PastRestart {
        let [pod, uid, node, check, output] = [uid; 5].map(str::to_owned);
        PastRestart {
            pod,
            uid,
            node,
            check,
            action: Action::Delete,
            container: None,
            started_at: at(time).into(),
            output,
        }
    }

    fn held(spec: &CheckRestartSpec, record: &CheckRestartStatus, time: f64) -> Option<Reason> {
        admit(spec, record, PodCounts { matched: 2, failing: 1 }, 0, at(time))
            .err()
            .map(|p| p.reason)
    }

    #[test]
    fn max_concurrent_is_rounded_up_and_kept_between_1_and_100() {
        for (share, matched, places) in
            [(json!("25%"), 5, 2), (json!("0%"), 5, 1), (json!(0), 5, 1), (json!("100%"), 900, 100)]
        {
            let (spec, counts) =
                (spec(json!({"maxConcurrent": share})), PodCounts { matched, failing: 1 });
            let record = CheckRestartStatus::default();
            let admitted = (0..).take_while(|&n| admit(&spec, &record, counts, n, at(0.0)).is_ok());
            assert_eq!(admitted.count(), places, "{share}");
        }
    }

    #[test]
    fn max_unhealthy_holds_only_when_it_is_exceeded() {
        for (share, failing, admitted) in [
            (json!("50%"), 2, true),
            (json!("49%"), 2, false),
            (json!(1), 2, false),
            (json!("100%"), 4, true),
        ] {
            let (spec, counts) =
                (spec(json!({"maxUnhealthy": share})), PodCounts { matched: 4, failing });
            let result = admit(&spec, &CheckRestartStatus::default(), counts, 0, at(0.0));
            assert_eq!(result.is_ok(), admitted, "{share}");
        }
    }

    #[test]
    fn a_place_is_held_until_the_cooldown_after_its_pod_is_gone() {
        let (spec, mut record) = (spec(json!({"grace": "20s"})), CheckRestartStatus::default());
        begin(&spec, &mut record, restart("a", 0.0), None);
        for (time, gone, free) in
            [(99.0, false, false), (100.0, true, false), (119.9, true, false), (120.0, true, true)]
        {
            settle(&spec, &mut record, |_| gone, at(time));
            assert_eq!(
                held(&spec, &record, time),
                (!free).then_some(Reason::MaxConcurrent),
                "{time}"
            );
        }
    }

    #[test]
    fn the_budgets_window_is_fixed_and_a_refund_goes_to_the_window_that_paid() {
        let spec = spec(json!({"maxConcurrent": 9, "budget": {"attempts": 1, "interval": "100s"}}));
        let mut record = CheckRestartStatus::default();
        begin(&spec, &mut record, restart("a", 10.0), None);
        begin(&spec, &mut record, restart("b", 109.0), None);
        assert_eq!(held(&spec, &record, 109.9), Some(Reason::BudgetExhausted));
        assert_eq!(held(&spec, &record, 110.0), None);

        begin(&spec, &mut record, restart("c", 110.0), None);
        refund(&mut record, "b");
        assert_eq!(record.budget.as_ref().unwrap().used, 1);
        refund(&mut record, "c");
        assert_eq!(record.budget.as_ref().unwrap().used, 0);
        assert_eq!((record.restarts, record.recent_restarts.len()), (1, 1));
    }

    #[test]
    fn the_last_ten_restarts_are_kept() {
        let (spec, mut record) = (spec(json!({})), CheckRestartStatus::default());
        (0..12).for_each(|n| begin(&spec, &mut record, restart(&n.to_string(), 0.0), None));
        assert_eq!((record.recent_restarts.len(), &*record.recent_restarts[0].uid), (10, "2"));
    }
}
