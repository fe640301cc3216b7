//! The helper under this machine's own shells. The cluster tests run it in containers, where they
//! also see what PID 1 inherits.

use std::future::pending;

use tokio::sync::mpsc;

use super::*;
use crate::{
    checks::script::runtime::{Exec, Runtime},
    model::health::Status,
};

const LONG: Duration = Duration::from_mins(1);
const SHORT: Duration = Duration::from_millis(200);
const NONE: Duration = Duration::ZERO;

impl Shell {
    pub async fn run(&mut self, command: &[&str], trust: Duration, limit: Duration) -> Outcome {
        let command: Vec<_> = command.iter().map(|&word| word.into()).collect();
        match self.start(Run { command: &command, trust, is_shared: true }).await? {
            Some(result) => Ok(result),
            None => self.finish(limit).await,
        }
    }

    pub async fn on(runtime: &Runtime) -> Box<Self> {
        let Ok(Opened::Shell(shell)) = Self::open(runtime).await else { panic!("no shell") };
        shell
    }
}

/// The channel closes once the helper and all that it started have ended.
async fn local(sh: &'static str) -> (Box<Shell>, mpsc::Receiver<()>) {
    let (alive, ended) = mpsc::channel(1);
    let runtime = Runtime::serving(move |exec| {
        let alive = alive.clone();
        async move {
            exec.run_locally(sh).await;
            drop(alive);
        }
    });
    (Shell::on(&runtime).await, ended)
}

#[tokio::test]
async fn arguments_arrive_untouched_run_after_run_whatever_runs_between() {
    let words =
        ["it's", "$HOME `id` \\ \\n\\c", "two\n# lines\n", "", " * ", "é\u{1}\u{81}", "@MARKER@"];
    let (command, printed) = ([&["printf", "[%s]"], &words[..]].concat(), words.join("]["));
    for sh in ["sh", "bash"] {
        let (mut shell, _) = local(sh).await;
        for trust in [NONE, LONG, NONE] {
            let result = shell.run(&command, trust, LONG).await;
            assert_eq!(result, Ok(Status::Passing.saying(format!("[{printed}]"))), "{sh}");
            let other = shell.run(&["sh", "-c", "echo other >&2; exit 1"], trust, LONG).await;
            assert_eq!(other, Ok(Status::Warning.saying("other\n")), "{sh}");
        }
    }
}

#[tokio::test]
async fn a_missing_program_is_critical_and_named() {
    let result = local("sh").await.0.run(&["no-such-program"], NONE, LONG).await.unwrap();
    assert!(
        result.status == Status::Critical && result.output.contains("no-such-program"),
        "{result:?}"
    );
}

#[tokio::test]
async fn a_script_that_signals_its_own_group_does_not_take_the_helper_along() {
    let (mut shell, _) = local("sh").await;
    let script = "trap '' HUP INT TERM; sleep 0.5; kill -HUP 0; kill -INT 0; kill 0";
    for _ in 0..2 {
        let result = shell.run(&["sh", "-c", script], NONE, LONG).await;
        assert_eq!(result.unwrap().status, Status::Passing);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_shell_is_clear_only_while_nothing_is_left_that_could_print_or_signal() {
    for sh in ["sh", "bash"] {
        for stray in [
            "sleep 600 >/dev/null 2>&1",
            "setsid sleep 600",
            "setsid sleep 600 5>&1 >/dev/null 2>&1",
        ] {
            let (mut shell, _) = local(sh).await;
            let script = format!("{stray} & printf $!; sleep 0.1");
            let pid = shell.run(&["sh", "-c", &script], NONE, LONG).await.unwrap().output;
            let was_clear = shell.is_clear();
            shell.run(&["true"], NONE, LONG).await.unwrap();
            let was_clear = was_clear || shell.is_clear();
            shell.run(&["sh", "-c", &format!("kill {pid}")], NONE, LONG).await.unwrap();
            assert!(!was_clear, "{sh}: {stray}");
            // Other processes of this machine come and go, which can leave the helper in doubt.
            let cleared = async {
                while !shell.is_clear() {
                    shell.run(&["true"], NONE, LONG).await.unwrap();
                }
            };
            timeout(LONG, cleared).await.expect(stray);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_timeout_is_critical_and_ends_the_script_whatever_it_makes_of_sigterm() {
    for sh in ["sh", "bash"] {
        for script in [
            "sleep 600",
            "trap 'exit 0' TERM; sleep 600 & wait",
            "trap '' TERM; sleep 600 || exit 2",
            "sleep 600 | cat; exit 0",
            "until false; do sleep 600; done",
            "sleep 600 & a=$!; sleep 600 & wait $a || exit 2; wait",
            // Its child is dead, and it will never collect it.
            "true & exec sleep 600",
        ] {
            let (mut shell, mut ended) = local(sh).await;
            let timed_out = Status::Critical.saying("the script timed out after 200ms");
            assert_eq!(
                shell.run(&[sh, "-c", script], SHORT / 20, SHORT).await,
                Ok(timed_out),
                "{sh}: {script}"
            );
            timeout(LONG, shell.changed()).await.expect(script);
            assert!(shell.is_idle(), "{sh}: {script}");
            let next = shell.run(&["sh", "-c", "sleep 0.1; printf next"], NONE, LONG).await;
            assert_eq!(next, Ok(Status::Passing.saying("next")), "{sh}: {script}");
            drop(shell);
            timeout(LONG, ended.recv()).await.expect(script);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_lost_stream_ends_the_script() {
    let (mut shell, mut ended) = local("sh").await;
    let command = ["sh", "-c", "sleep 600 || exit 2"].map(String::from);
    assert_eq!(
        shell.start(Run { command: &command, trust: NONE, is_shared: false }).await,
        Ok(None)
    );
    drop(shell);
    timeout(LONG, ended.recv()).await.unwrap();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_helper_that_can_start_nothing_gives_no_timeout() {
    let (mut shell, _) = local("sh").await;
    let outcome = shell.run(&["sh", "-c", "kill -KILL $PPID"], LONG / 60, SHORT).await;
    assert_eq!(outcome, Err(cut()));
}

/// Plays a helper that answers each message that it is sent with the next of these lists of words.
/// After the last it falls silent, or at the word `cut` its stream ends.
pub async fn scripted(answers: &'static [&'static str]) -> Box<Shell> {
    let play = async move |mut exec: Exec| {
        let helper = exec.input().await.unwrap();
        let start = helper.find("proconsul-").unwrap();
        let marker = &helper[start..=start + helper[start..].find(':').unwrap()];
        exec.print(format!("{marker}ready 2\n").as_bytes()).await;
        for answer in answers {
            if *answer == "cut" {
                return;
            }
            exec.input().await;
            for word in answer.split_terminator(',') {
                for byte in format!("out{marker}{word}\n").bytes() {
                    exec.print(&[byte]).await;
                }
            }
        }
        pending::<()>().await;
    };
    Shell::on(&Runtime::serving(move |exec| async move { play(exec).await })).await
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stalls_is_no_timeout() {
    assert_eq!(scripted(&["heard"]).await.run(&["check"], NONE, LONG).await, Err(stalled()));
    assert_eq!(scripted(&[]).await.run(&["check"], SHORT, LONG).await, Err(stalled()));
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_held_up_on_its_way_is_no_timeout() {
    let mut shell = scripted(&["heard", "0"]).await;
    assert_eq!(shell.run(&["check"], NONE, LONG).await, Ok(Status::Passing.saying("outout")));
}

#[tokio::test(start_paused = true)]
async fn a_long_look_for_stray_processes_is_no_timeout() {
    let mut shell = scripted(&["heard,ended", "stopping,0 clear"]).await;
    assert_eq!(shell.run(&["check"], NONE, LONG).await.unwrap().status, Status::Passing);
}

#[tokio::test(start_paused = true)]
async fn a_quick_run_takes_one_message_each_way() {
    let mut shell = scripted(&["0", "1"]).await;
    for status in [Status::Passing, Status::Warning] {
        assert_eq!(shell.run(&["check"], SHORT, LONG).await, Ok(status.saying("out")));
        assert_eq!(shell.unheard, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_about_one_run_says_nothing_of_the_next() {
    let mut shell = scripted(&["0", "heard", "stopping"]).await;
    shell.run(&["first"], NONE, LONG).await.unwrap();
    assert_eq!(shell.run(&["second"], NONE, LONG).await, Err(stalled()));

    let mut shell = scripted(&["heard", "0", "stopping,heard"]).await;
    shell.run(&["first"], NONE, LONG).await.unwrap();
    assert_eq!(shell.run(&["second"], NONE, LONG).await, Err(stalled()));
}

#[tokio::test(start_paused = true)]
async fn a_held_shell_that_dies_between_runs_is_noticed_and_gives_no_result() {
    let mut shell = scripted(&["cut"]).await;
    shell.changed().await;
    assert!(!shell.is_idle());
    assert_eq!(shell.run(&["check"], SHORT, LONG).await, Err(cut()));
}

#[tokio::test(start_paused = true)]
async fn a_script_that_cannot_be_ended_times_out_again_only_while_the_helper_says_so() {
    let mut shell = scripted(&["heard", "stopping", "stopping"]).await;
    let result = shell.run(&["check"], NONE, LONG).await.unwrap();
    assert_eq!(shell.still_running().await, Ok(Some(result)));
    assert_eq!(shell.still_running().await, Err(stalled()));
}
