//! What counts as a timeout. The cluster tests stall the real hops.

use std::future::pending;

use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::checks::script::runtime::{Exec, Runtime};

const LIMIT: Duration = Duration::from_secs(5);
const NEVER: u64 = 99_999;

/// A container with no shell. Its runtime starts nothing until `stall` seconds have passed, and
/// then the command exits with 0 after `takes`. A `mute` stream answers no ping.
fn container(stall: u64, takes: u64, mute: bool) -> Runtime {
    let resumes = Instant::now() + Duration::from_secs(stall);
    Runtime::serving(move |mut exec: Exec| async move {
        if exec.command[0] == "sh" {
            tokio::time::sleep_until(resumes).await;
            let message = r#"exec: "sh": executable file not found in $PATH"#;
            return exec.end(json!({"status": "Failure", "message": message})).await;
        }
        if mute {
            pending::<()>().await;
        }
        timeout_at(resumes + Duration::from_secs(takes), exec.input()).await.ok();
        exec.exit(0).await;
    })
}

/// The first letters of the statuses of some looks at one run, with `?` for no result and `!` once
/// its stream is given up.
async fn looks(container: &Runtime, count: usize) -> String {
    let mut process = Process::start(container, &["check".into()], LIMIT).await.unwrap();
    let mut seen = String::new();
    for _ in 0..count {
        let (letter, is_last) = match process.follow(container, LIMIT).await {
            Progress::Ended(result) => (result.status.to_string(), true),
            Progress::Unfinished(Ok(result)) => (result.status.to_string(), false),
            Progress::Unfinished(Err(_)) => ("?".into(), false),
            Progress::Lost(_) | Progress::LeftAChild => ("!".into(), true),
        };
        seen += &letter[..1];
        if is_last {
            break;
        }
        sleep(Duration::from_secs(10)).await;
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn a_command_that_hangs_times_out_at_each_look_and_does_not_pass_by_ending_late() {
    assert_eq!(looks(&container(0, NEVER, false), 3).await, "ccc");
    assert_eq!(looks(&container(0, 8, false), 3).await, "cc");
}

#[tokio::test(start_paused = true)]
async fn a_runtime_that_stalls_is_no_result_and_the_command_then_gets_its_whole_timeout() {
    assert_eq!(looks(&container(NEVER, 0, false), 3).await, "???");
    assert_eq!(looks(&container(8, 4, false), 3).await, "p");
    assert_eq!(looks(&container(24, 4, false), 3).await, "?p");
    assert_eq!(looks(&container(24, NEVER, false), 3).await, "?cc");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_alone_is_mute_is_no_result_and_is_given_up_after_a_minute() {
    assert_eq!(looks(&container(0, 0, true), 9).await, "???!");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_ends_with_no_status_is_no_pass() {
    assert_eq!(looks(&Runtime::serving(|exec| async { drop(exec) }), 1).await, "!");
}
