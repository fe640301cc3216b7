//! Records the calls that a fake server receives, and picks the fault that each call meets.
//!
//! A call is described by one line of text. A pattern matches the call if the line contains each of
//! the pattern's words, so `PUT leases` matches every update of a Lease.

use std::sync::Mutex;

pub struct Script<F> {
    calls: Mutex<Vec<String>>,
    rules: Mutex<Vec<Rule<F>>>,
}

struct Rule<F> {
    pattern: String,
    fault: F,
    times: usize,
}

impl<F> Default for Script<F> {
    fn default() -> Self {
        Self { calls: Mutex::default(), rules: Mutex::default() }
    }
}

impl<F: Copy> Script<F> {
    pub fn once(&self, pattern: &str, fault: F) {
        self.times(1, pattern, fault);
    }

    pub fn always(&self, pattern: &str, fault: F) {
        self.times(usize::MAX, pattern, fault);
    }

    /// Where several rules match a call, the earliest applies.
    pub fn times(&self, times: usize, pattern: &str, fault: F) {
        self.rules.lock().unwrap().push(Rule { pattern: pattern.into(), fault, times });
    }

    /// Ends every fault.
    pub fn heal(&self) {
        self.rules.lock().unwrap().clear();
    }

    pub fn calls(&self, pattern: &str) -> Vec<String> {
        self.calls.lock().unwrap().iter().filter(|call| matches(pattern, call)).cloned().collect()
    }

    pub fn count(&self, pattern: &str) -> usize {
        self.calls(pattern).len()
    }

    pub fn forget_calls(&self) {
        self.calls.lock().unwrap().clear();
    }

    /// Records a call, and returns the fault that it meets.
    pub fn receive(&self, call: String) -> Option<F> {
        let mut rules = self.rules.lock().unwrap();
        let rule = rules.iter_mut().find(|rule| rule.times > 0 && matches(&rule.pattern, &call));
        self.calls.lock().unwrap().push(call);
        rule.map(|rule| {
            rule.times -= 1;
            rule.fault
        })
    }
}

fn matches(pattern: &str, call: &str) -> bool {
    pattern.split_whitespace().all(|word| call.contains(word))
}
