//! What is known of one check of one instance, in one life of its container. This is where a result
//! is judged to be evidence about the pod, or not.

use super::{
    finding::Observation, passes::Passes, run_trouble::RunTrouble, thresholds::ThresholdState,
};
use crate::model::{
    check_task::RunnerId,
    health::{CheckResult, Status},
    instance::{Check, Probe},
    pod::{Pod, Run},
    registry::{ObservedCheck, StatusSource},
    time::Timestamp,
};

pub struct CheckState {
    /// A check gets a new state, with a new number, when its definition or its container changes.
    pub number: u64,
    /// When a policy's grace starts.
    pub since: Timestamp,
    /// When it first gave a failure that counted.
    pub first_failed_at: Option<Timestamp>,
    /// Why the check's last run gave no result.
    pub run_trouble: RunTrouble,
    pub(super) run: Option<Run>,
    pub(super) runner: Option<RunnerId>,
    pub(super) thresholds: ThresholdState,
    /// The status that `restarts` last heard of, if that may count against the pod.
    suspect: Option<Status>,
    /// Whether a poll has shown a failure or no result, so that the next pass must be new.
    has_shown_no_pass: bool,
    /// Its passes, and its passes and warnings together. A status that may be left from before this
    /// state is neither.
    passes: [Option<Passes>; 2],
    /// Polls that show no change may pass it over.
    pub(super) is_resting: bool,
    silence: Silence,
    leftover: Leftover,
}

/// Whether polls show a check with no result at all.
#[derive(Clone, Copy, PartialEq)]
enum Silence {
    No,
    Since(Timestamp),
    /// The agent has had time to run it.
    Overdue,
}

/// A polled failure stays on show until the check's next run, even once its cause has passed.
#[derive(Clone, Copy)]
enum Leftover {
    No,
    /// The failure on show is from a time that does not count.
    Showing,
    Until(Timestamp),
}

/// What one poll shows of a check that the agent runs.
pub struct Poll<'a> {
    pub shown: Option<&'a ObservedCheck>,
    /// The result on show, if the agent is known to have got it by running the check.
    pub result: Option<&'a CheckResult>,
    pub is_node_ready: bool,
    /// `pod-ready` fails only for our own gate, or while it waits for kube-proxy.
    pub is_held_back: bool,
}

impl CheckState {
    /// Grace starts now, or with the container if that is later.
    pub(super) fn new(number: u64, run: Option<Run>, now: Timestamp) -> Self {
        Self {
            number,
            since: run.map_or(now, |run| run.since.max(now)),
            passes: [None; 2],
            is_resting: false,
            first_failed_at: None,
            has_shown_no_pass: false,
            run_trouble: RunTrouble::default(),
            run,
            runner: None,
            thresholds: ThresholdState::default(),
            suspect: None,
            silence: Silence::No,
            leftover: Leftover::No,
        }
    }

    /// Gives nothing if the check has yet to pass. With `ignore_warnings`, a warning is a pass.
    pub fn passes(&self, ignore_warnings: bool) -> Option<Passes> {
        self.passes[usize::from(ignore_warnings)]
    }

    /// Its latest warning or failure, unless it has passed since.
    pub fn suspect(&self) -> Option<Status> {
        self.suspect
    }

    /// Whether the agent should have shown a result by now, and has shown none.
    pub fn is_silent(&self) -> bool {
        self.silence == Silence::Overdue
    }

    /// Notes the status that was there before this state.
    pub(super) fn inherit(&mut self, shown: Option<&ObservedCheck>) -> Option<Observation> {
        let status = failure(shown)?;
        self.leftover = Leftover::Showing;
        self.tell(Observation::Inherited(status))
    }

    /// Takes the result of one of our own runs. Gives the result that stands after the thresholds.
    pub(super) fn on_run(
        &mut self,
        check: &Check,
        pod: Option<&Pod>,
        result: CheckResult,
        now: Timestamp,
    ) -> (CheckResult, Option<Observation>) {
        let ran_as = result.status;
        let standing = self.thresholds.fold(check.thresholds, result).clone();
        // A success does not count against the pod, even if the check is still critical because
        // `successBeforePassing` has not been reached.
        let counts = ran_as >= standing.status && is_up(pod, check);
        if is_up(pod, check) && (counts || ran_as == Status::Critical) {
            self.note(ran_as, now);
        }
        let observation = self.observe(counts.then_some(&standing), now);
        (standing, observation)
    }

    pub(super) fn on_poll(
        &mut self,
        check: &Check,
        pod: Option<&Pod>,
        poll: &Poll<'_>,
        now: Timestamp,
    ) -> Option<Observation> {
        let has_no_result = poll.shown.is_some_and(|shown| shown.source == StatusSource::Initial);
        self.silence = match self.silence {
            _ if !has_no_result => Silence::No,
            Silence::No => Silence::Since(now),
            Silence::Since(since) if now <= since + check.period() => Silence::Since(since),
            Silence::Since(_) | Silence::Overdue => Silence::Overdue,
        };
        // A node that is not ready makes its pods unready, whatever their health. So can we.
        let is_anothers_doing =
            check.probe == Probe::PodReady && (!poll.is_node_ready || poll.is_held_back);
        let is_excused = is_anothers_doing || !is_up(pod, check);
        let is_passing = poll.shown.is_some_and(|shown| shown.result.status == Status::Passing);
        self.leftover = match self.leftover {
            _ if is_passing => Leftover::No,
            _ if is_excused
                && (failure(poll.shown).is_some() || check.probe == Probe::PodReady) =>
            {
                Leftover::Showing
            }
            Leftover::Showing => Leftover::Until(now + check.period()),
            Leftover::Until(end) if now < end => Leftover::Until(end),
            Leftover::Until(_) | Leftover::No => Leftover::No,
        };
        if is_anothers_doing {
            return self.tell(Observation::Reset);
        }
        let counts = !is_excused && matches!(self.leftover, Leftover::No);
        let is_critical = poll.shown.is_some_and(|shown| shown.result.status == Status::Critical);
        let is_new = self.has_shown_no_pass || now >= self.since + check.period();
        if let Some(result) =
            poll.result.filter(|it| counts && (is_new || it.status == Status::Critical))
        {
            self.note(result.status, now);
        }
        self.has_shown_no_pass |= poll.shown.is_some() && (is_critical || has_no_result);
        self.observe(poll.result.filter(|_| counts), now)
    }

    /// Before [`Self::on_poll`]. Each poll that has passed the check over, up to the one that answered at
    /// `last_poll`, has shown it passing.
    pub(super) fn wake(&mut self, last_poll: Option<Timestamp>) {
        if let Some(last_poll) = last_poll.filter(|_| self.is_resting) {
            for passes in self.passes.iter_mut().flatten().filter(|it| it.unbroken_since.is_some())
            {
                passes.latest = passes.latest.max(last_poll);
            }
        }
    }

    /// After [`Self::on_poll`], the time from which another poll that shows the same must be taken
    /// in too. Only a check that passes, with nothing against it, can wait.
    pub(super) fn next_look(
        &self,
        check: &Check,
        pod: Option<&Pod>,
        poll: &Poll<'_>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let is_pod_ready = check.probe == Probe::PodReady;
        let is_excused =
            !is_up(pod, check) || (is_pod_ready && (!poll.is_node_ready || poll.is_held_back));
        if is_excused || poll.result.is_none_or(|result| result.status != Status::Passing) {
            return Some(now);
        }
        let silence_ends = match self.silence {
            Silence::Since(since) => Some(since + check.period()),
            Silence::No | Silence::Overdue => None,
        };
        let pass_counts =
            Some(self.since + check.period()).filter(|at| now < *at && !self.has_shown_no_pass);
        // A pass shows that the way to its node is open, but only for one period.
        let pass_ages = (!is_pod_ready).then(|| now + check.period() / 2);
        [silence_ends, pass_counts, pass_ages].into_iter().flatten().min()
    }

    fn note(&mut self, status: Status, now: Timestamp) {
        Passes::note(&mut self.passes[0], status == Status::Passing, now);
        Passes::note(&mut self.passes[1], status != Status::Critical, now);
    }

    fn observe(&mut self, result: Option<&CheckResult>, now: Timestamp) -> Option<Observation> {
        match result {
            Some(result) if result.status == Status::Passing => self.tell(Observation::Reset),
            Some(result) => {
                self.first_failed_at.get_or_insert(now);
                self.tell(Observation::Result(result.clone()))
            }
            None => self.tell(Observation::Inconclusive),
        }
    }

    /// Leaves out what `restarts` has no use for, because it holds nothing against this check.
    pub(super) fn tell(&mut self, observation: Observation) -> Option<Observation> {
        let before = self.suspect;
        self.suspect = match &observation {
            Observation::Result(CheckResult { status, .. }) | Observation::Inherited(status) => {
                Some(*status)
            }
            Observation::Inconclusive => before,
            Observation::Reset => None,
        };
        before.or(self.suspect).map(|_| observation)
    }
}

fn failure(shown: Option<&ObservedCheck>) -> Option<Status> {
    let shown = shown.filter(|shown| shown.source == StatusSource::Result)?;
    Some(shown.result.status).filter(|&status| status != Status::Passing)
}

/// Whether the check's container is running, and past its startup probe.
fn is_up(pod: Option<&Pod>, check: &Check) -> bool {
    let container = pod.and_then(|pod| pod.container(&check.container));
    container.is_some_and(|container| container.run.is_some() && container.started)
}
