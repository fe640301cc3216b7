//! Why a check's last run gave no result.

use crate::model::problem::{Problem, Reason};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTrouble(Option<Box<(Problem, Course)>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// One run, which a cut stream is enough to spoil.
    Once,
    Lasting,
}

impl RunTrouble {
    pub fn get(&self) -> Option<(&Problem, Course)> {
        self.0.as_deref().map(|(problem, course)| (problem, *course))
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.0.as_deref().is_some_and(|(problem, _)| problem.reason == reason)
    }

    /// Takes the problem of the latest run, if it had one, and answers whether that is news.
    pub fn on_run(&mut self, problem: Option<Problem>) -> bool {
        let new = problem.map(|problem| {
            let may_pass = matches!(problem.reason, Reason::ExecFailed | Reason::ProbeFailed);
            Box::new((
                problem,
                if may_pass && self.0.is_none() { Course::Once } else { Course::Lasting },
            ))
        });
        std::mem::replace(&mut self.0, new) != self.0
    }
}
