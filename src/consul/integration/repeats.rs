//! Which repeats of a script's result an agent is spared. Each resync is ten seconds after the last.

use super::*;

fn ttl(rig: &Rig) -> Duration {
    rig.state.entry(&rig.id).unwrap().applied().unwrap().check("up").unwrap().ttl().unwrap()
}

async fn start(check: Value) -> Rig {
    let mut rig = Rig::start().await;
    rig.apply(json!({"mirrorReadiness": false, "checks": [check]})).await;
    rig
}

/// Reports each result in turn, and says which of them were written.
async fn written(rig: &mut Rig, results: &[(Status, &str)]) -> Vec<bool> {
    let mut written = Vec::new();
    for (status, output) in results {
        rig.state.report(&rig.id, &"up".into(), status.saying(*output), Some(ttl(rig)), rig.now);
        written.push(!rig.resync().await.is_empty());
    }
    written
}

const OK: (Status, &str) = (Status::Passing, "ok");

#[tokio::test]
async fn a_pass_that_repeats_is_written_every_thirty_seconds() {
    let mut rig = start(script("up")).await;
    for pass in [OK, (Status::Passing, "")] {
        assert_eq!(written(&mut rig, &[pass; 5]).await, [true, false, false, true, false]);
    }
}

#[tokio::test]
async fn a_new_status_a_new_output_and_a_failure_are_always_written() {
    let mut rig = start(script("up")).await;
    let (warning, critical) = ((Status::Warning, "ok"), (Status::Critical, "ok"));
    let results = [OK, warning, warning, OK, (Status::Passing, "fine"), critical, critical, OK];
    assert_eq!(written(&mut rig, &results).await, [true; 8]);
}

#[tokio::test]
async fn every_result_is_written_if_the_ttl_has_little_to_spare() {
    let mut check = script("up");
    check["ttl"] = "4m".into();
    assert_eq!(written(&mut start(check).await, &[OK; 3]).await, [true; 3]);
}

#[tokio::test]
async fn every_result_is_written_if_polls_are_rarer_than_runs() {
    let mut rig = Rig::start().await;
    let mut settings = Arc::into_inner(settings(&[("default", &rig.consul.url)]).0).unwrap();
    settings.poll_interval = Duration::from_secs(5);
    rig.state = RegistryState::new(settings.into(), rig.kind, 0, rig.now);
    let mut check = script("up");
    check["interval"] = "1s".into();
    rig.apply(json!({"mirrorReadiness": false, "checks": [check]})).await;
    assert_eq!(written(&mut rig, &[OK; 3]).await, [true; 3]);
}

#[tokio::test]
async fn a_repeat_is_written_while_the_agent_is_not_being_read() {
    let mut rig = start(script("up")).await;
    written(&mut rig, &[OK]).await;
    rig.now = rig.now + Duration::from_secs(10);
    assert_eq!(written(&mut rig, &[OK]).await, [true]);
}

#[tokio::test]
async fn a_status_that_the_agent_loses_is_put_back_at_the_next_poll() {
    let mut rig = start(script("up")).await;
    written(&mut rig, &[OK]).await;
    rig.put(&format!("check/fail/{}", rig.id.check("up")), json!({})).await;
    assert_eq!(written(&mut rig, &[OK]).await, [true]);
    assert_eq!(rig.status("up"), Some(Status::Passing));
}

#[tokio::test]
async fn a_repeat_that_was_not_written_does_not_revive_a_check_whose_ttl_ran_out() {
    let mut rig = start(script("up")).await;
    let end = rig.now + ttl(&rig);
    assert_eq!(written(&mut rig, &[OK; 3]).await, [true, false, false]);
    while rig.now + Duration::from_secs(10) < end {
        assert_eq!(rig.resync().await, []);
    }
    // The agent's own clock is not ours, so it is told to do what it would do now.
    let expired = json!({"Status": "critical", "Output": "TTL expired"});
    rig.put(&format!("check/update/{}", rig.id.check("up")), expired).await;
    assert_eq!((rig.resync().await, rig.status("up")), (vec![], Some(Status::Critical)));
}
