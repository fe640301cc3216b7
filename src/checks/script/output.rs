//! Keeps the end of what a script prints, and turns the script's exit code into a check result.

use std::time::Duration;

use crate::{
    api::GoDuration,
    model::{
        health::{CheckResult, Status},
        text::tail,
    },
};

/// Consul keeps the first 4,096 bytes of what it is sent, and the end is what matters.
const KEPT: usize = 4096;
const LIMIT: usize = 16 << 20;

#[derive(Default)]
pub struct Output {
    end: Vec<u8>,
    total: usize,
}

/// Why a run was not left to finish.
#[derive(Clone, Copy)]
pub enum Overrun {
    Time(Duration),
    Output,
}

impl Output {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        // A few bytes to spare, so that a character cut in two falls outside what is kept.
        let room = KEPT + 4;
        self.end.extend_from_slice(&bytes[bytes.len().saturating_sub(room)..]);
        self.end.drain(..self.end.len().saturating_sub(room));
    }

    pub fn is_excessive(&self) -> bool {
        self.total > LIMIT
    }

    pub fn exited(&self, code: i32) -> CheckResult {
        let status = match code {
            _ if self.is_excessive() => return self.overran(Overrun::Output),
            0 => Status::Passing,
            1 => Status::Warning,
            _ => Status::Critical,
        };
        if code != 0 && self.end.trim_ascii().is_empty() {
            return status.saying(format!("exit status {code}, with no output"));
        }
        status.saying(self.followed_by(""))
    }

    /// As [`Self::exited`], for a command that the runtime started with no shell. One that the kernel
    /// then refuses, such as a program for another CPU, exits with 1 like a warning. Only the
    /// runtime's single line of complaint tells the two apart.
    pub fn exited_directly(&self, code: i32, program: &str) -> CheckResult {
        let result = self.exited(code);
        let line = result.output.trim_end();
        let path = line.strip_prefix("exec ").and_then(|rest| rest.rsplit_once(": "));
        let is_refusal = path.is_some_and(|(path, _)| path.ends_with(program))
            || line.contains(": exec user process caused")
            || line.contains("exec container process");
        if code == 1 && is_refusal && !line.contains('\n') {
            return Status::Critical.saying(result.output);
        }
        result
    }

    pub fn overran(&self, overrun: Overrun) -> CheckResult {
        let remark = match overrun {
            Overrun::Time(timeout) => format!("the script timed out after {}", GoDuration(timeout)),
            Overrun::Output => "the script printed more than 16 MiB".to_owned(),
        };
        let gap = if self.end.last().is_none_or(|&byte| byte == b'\n') { "" } else { "\n" };
        Status::Critical.saying(self.followed_by(&format!("{gap}{remark}")))
    }

    /// A remark goes last, where every excerpt includes it.
    fn followed_by(&self, remark: &str) -> String {
        tail(&(String::from_utf8_lossy(&self.end).into_owned() + remark), KEPT).to_owned()
    }
}

pub fn cannot_fork() -> CheckResult {
    Status::Critical.saying("the container cannot start another process; see its limit on PIDs")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::fixtures::seeded;

    #[test]
    fn exit_codes_mean_what_they_do_in_nomad() {
        let statuses = [0, 1, 2, 127].map(|code| Output::default().exited(code).status);
        assert_eq!(
            statuses,
            [Status::Passing, Status::Warning, Status::Critical, Status::Critical]
        );
        assert_eq!(Output::default().exited(2).output, "exit status 2, with no output");
    }

    #[test]
    fn a_program_that_the_kernel_refuses_is_critical_and_no_warning() {
        for (printed, status) in [
            ("exec /bin/check: exec format error\n", Status::Critical),
            ("exec /bin/check: no such file or directory\n", Status::Critical),
            (
                "standard_init_linux.go:228: exec user process caused: exec format error",
                Status::Critical,
            ),
            ("exec container process `/bin/check`: Exec format error", Status::Critical),
            ("exec time: slow\n", Status::Warning),
            ("step 1\nexec /bin/check: skipped\n", Status::Warning),
        ] {
            let mut output = Output::default();
            output.push(printed.as_bytes());
            assert_eq!(output.exited_directly(1, "check").status, status, "{printed}");
        }
    }

    #[test]
    fn too_much_output_is_critical_even_from_a_script_that_succeeds() {
        let mut output = Output::default();
        output.push(&vec![b'x'; LIMIT]);
        assert_eq!(output.exited(0).status, Status::Passing);
        output.push(b"x");
        assert_eq!(output.exited(0).status, Status::Critical);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn text_keeps_its_end_however_it_arrives(count in 0..3000_usize, chunk in 50..9000_usize) {
            let text = "€x".repeat(count);
            let mut output = Output::default();
            text.as_bytes().chunks(chunk).for_each(|chunk| output.push(chunk));
            prop_assert_eq!(output.exited(0).output, tail(&text, KEPT));
        }

        #[test]
        fn any_bytes_fit_in_a_ttl_update(bytes: [u8; 16], count in 0..600_usize) {
            let mut output = Output::default();
            output.push(&bytes.repeat(count));
            let result = output.overran(Overrun::Time(Duration::from_secs(1)));
            prop_assert!(result.output.len() <= KEPT && result.output.ends_with("timed out after 1s"));
        }
    }
}
