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

impl Shell {
    async fn run(&mut self, limit: Duration) -> Outcome {
        match self.start().await? {
            Some(result) => Ok(result),
            None => self.finish(limit).await,
        }
    }
}

async fn open(runtime: &Runtime, command: &[&str]) -> Shell {
    let command: Vec<_> = command.iter().map(|&word| word.into()).collect();
    let Ok(Opened::Shell(shell)) = Shell::open(runtime, &command).await else { panic!("no shell") };
    *shell
}

/// The channel closes once the helper and all that it started have ended.
async fn local(sh: &'static str, command: &[&str]) -> (Shell, mpsc::Receiver<()>) {
    let (alive, ended) = mpsc::channel(1);
    let runtime = Runtime::serving(move |exec| {
        let alive = alive.clone();
        async move {
            exec.run_locally(sh).await;
            drop(alive);
        }
    });
    (open(&runtime, command).await, ended)
}

#[tokio::test]
async fn arguments_arrive_untouched_run_after_run() {
    let words = ["it's", "$HOME `id` \\", "two\n# lines", "", "*", "é", "@MARKER@"];
    let (mut shell, _) = local("sh", &[&["printf", "[%s]"], &words[..]].concat()).await;
    for _ in 0..3 {
        assert_eq!(
            shell.run(LONG).await,
            Ok(Status::Passing.saying(format!("[{}]", words.join("]["))))
        );
    }
}

#[tokio::test]
async fn a_missing_program_is_critical_and_named() {
    let result = local("sh", &["no-such-program"]).await.0.run(LONG).await.unwrap();
    assert!(
        result.status == Status::Critical && result.output.contains("no-such-program"),
        "{result:?}"
    );
}

#[tokio::test]
async fn a_script_that_signals_its_own_group_does_not_take_the_helper_along() {
    let (mut shell, _) = local(
        "sh",
        &["sh", "-c", "trap '' HUP INT TERM; sleep 0.5; kill -HUP 0; kill -INT 0; kill 0"],
    )
    .await;
    for _ in 0..2 {
        assert_eq!(shell.run(LONG).await.unwrap().status, Status::Passing);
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
            let (mut shell, mut ended) = local(sh, &[sh, "-c", script]).await;
            let timed_out = Status::Critical.saying("the script timed out after 200ms");
            assert_eq!(shell.run(SHORT).await, Ok(timed_out), "{sh}: {script}");
            timeout(LONG, shell.changed()).await.expect(script);
            assert!(shell.is_idle(), "{sh}: {script}");
            drop(shell);
            timeout(LONG, ended.recv()).await.expect(script);
        }
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_lost_stream_ends_the_script() {
    let (mut shell, mut ended) = local("sh", &["sh", "-c", "sleep 600 || exit 2"]).await;
    assert_eq!(shell.start().await, Ok(None));
    drop(shell);
    timeout(LONG, ended.recv()).await.unwrap();
}

/// Plays a helper that answers each line that it is sent with the next of these words. After the
/// last it falls silent, or at the word `cut` its stream ends.
async fn scripted(answers: &'static [&'static str]) -> Shell {
    let play = async move |mut exec: Exec| {
        let helper = exec.input().await.unwrap();
        let start = helper.find("proconsul-").unwrap();
        let marker = &helper[start..=start + helper[start..].find(':').unwrap()];
        exec.print(format!("{marker}ready\n").as_bytes()).await;
        for answer in answers {
            if *answer == "cut" {
                return;
            }
            exec.input().await;
            for byte in format!("out{marker}{answer}\n").bytes() {
                exec.print(&[byte]).await;
            }
        }
        pending::<()>().await;
    };
    open(&Runtime::serving(move |exec| async move { play(exec).await }), &["check"]).await
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stalls_is_no_timeout() {
    assert_eq!(scripted(&["started"]).await.run(LONG).await, Err(stalled()));
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_held_up_on_its_way_is_no_timeout() {
    let mut shell = scripted(&["started", "0"]).await;
    assert_eq!(shell.run(LONG).await, Ok(Status::Passing.saying("out")));
}

#[tokio::test(start_paused = true)]
async fn a_held_shell_that_dies_between_runs_is_noticed_and_gives_no_result() {
    let mut shell = scripted(&["cut"]).await;
    shell.changed().await;
    assert!(!shell.is_idle());
    assert_eq!(shell.start().await, Err(cut()));
}

#[tokio::test(start_paused = true)]
async fn a_script_that_cannot_be_ended_times_out_again_only_while_the_helper_says_so() {
    let mut shell = scripted(&["started", "stopping", "stopping"]).await;
    let result = shell.run(LONG).await.unwrap();
    assert_eq!(shell.still_running().await, Ok(Some(result)));
    assert_eq!(shell.still_running().await, Err(stalled()));
}
