//! Who gets which shell, and how long it waits, in simulated time.

use serde_json::json;

use super::*;
use crate::{
    checks::script::shell::tests::scripted,
    testing::fixtures::{instance, pod},
};

const INTERVAL: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);

struct Rig {
    held: HeldShells,
    metrics: Metrics,
}

impl Rig {
    fn new(places: usize) -> Self {
        let metrics = Metrics::default();
        Self { held: HeldShells::new(places, &metrics), metrics }
    }

    fn seat(&self, name: &str) -> Seat {
        let checks = json!({"checks": [{"name": "up", "script": {"command": ["check"]}}]});
        let check = instance(&pod(name), checks).unwrap().checks.remove(0);
        let (pod, pod_uid) = (pod(name).key, name.into());
        self.held.seat(&CheckTask {
            pod,
            pod_uid,
            node: "node-1".into(),
            check,
            delay: Duration::ZERO,
        })
    }

    /// Lets the tasks of idle shells run first.
    async fn count(&self) -> i64 {
        sleep(Duration::from_millis(1)).await;
        self.metrics.held_shells.get()
    }
}

/// Gives what was borrowed, and how long that took.
async fn borrow(seat: &Seat) -> (Option<Borrowed>, Duration) {
    let began = Instant::now();
    (seat.borrow(began + PATIENCE).await, began.elapsed())
}

async fn hold_first(seat: &Seat, shell: Box<Shell>) {
    let (loan, none) = borrow(seat).await.0.unwrap();
    assert!(loan.is_first() && none.is_none());
    loan.give_back(shell);
}

async fn take(seat: &Seat) -> (Loan, Box<Shell>) {
    let (Some((loan, Some(shell))), Duration::ZERO) = borrow(seat).await else {
        panic!("no shell")
    };
    (loan, shell)
}

#[tokio::test(start_paused = true)]
async fn a_containers_scripts_share_one_place_which_goes_with_the_last_of_them() {
    let rig = Rig::new(1);
    let (first, second, elsewhere) = (rig.seat("a"), rig.seat("a"), rig.seat("b"));
    hold_first(&first, scripted(&[]).await).await;
    drop(first);
    let (loan, shell) = take(&second).await;
    loan.give_back(shell);
    assert!(borrow(&elsewhere).await.0.is_none());
    assert_eq!(rig.count().await, 1);

    drop(second);

    assert_eq!((rig.count().await, lock(&rig.held.0.containers).len()), (0, 1));
    assert!(borrow(&elsewhere).await.0.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_script_waits_for_a_first_shell_that_is_being_opened() {
    let rig = Rig::new(9);
    let (first, second) = (rig.seat("a"), rig.seat("a"));
    let (loan, _) = borrow(&first).await.0.unwrap();
    let opening = async {
        sleep(INTERVAL).await;
        loan.give_back(scripted(&[]).await);
    };
    let ((borrowed, waited), ()) = tokio::join!(borrow(&second), opening);
    assert!(borrowed.unwrap().1.is_some() && waited == INTERVAL);
}

#[tokio::test(start_paused = true)]
async fn a_shell_that_will_not_open_holds_another_script_up_for_a_second() {
    let rig = Rig::new(9);
    let (first, second) = (rig.seat("a"), rig.seat("a"));
    let (loan, _) = borrow(&first).await.0.unwrap();
    loan.begin_opening();
    assert!(matches!(borrow(&second).await, (None, OPENING)));
}

#[tokio::test(start_paused = true)]
async fn a_slow_run_holds_another_up_for_a_moment_at_most() {
    let rig = Rig::new(9);
    let (slow, other) = (rig.seat("a"), rig.seat("a"));
    hold_first(&slow, scripted(&[]).await).await;
    let _running = take(&slow).await;
    assert!(matches!(borrow(&other).await, (None, MOMENT)));
    assert!(matches!(borrow(&other).await, (None, Duration::ZERO)));
    other.add_place().unwrap().give_back(scripted(&[]).await);
    take(&other).await;
}

#[tokio::test(start_paused = true)]
async fn a_shell_in_which_a_script_left_a_process_is_never_lent_to_another() {
    let rig = Rig::new(9);
    let (untidy, other) = (rig.seat("a"), rig.seat("a"));
    let mut shell = scripted(&["0", "0 clear", "0"]).await;
    shell.run(&["check"], MOMENT, PATIENCE).await.unwrap();
    hold_first(&untidy, shell).await;
    assert!(matches!(borrow(&other).await, (None, Duration::ZERO)));

    for seat in [&untidy, &other] {
        let (loan, mut shell) = take(seat).await;
        shell.run(&["check"], MOMENT, PATIENCE).await.unwrap();
        loan.give_back(shell);
    }

    drop(other);
    assert_eq!(rig.count().await, 0);
}

/// Leaves the container with two idle shells.
async fn hold_two(seat: &Seat) {
    hold_first(seat, scripted(&[]).await).await;
    seat.add_place().unwrap().give_back(scripted(&[]).await);
}

#[tokio::test(start_paused = true)]
async fn a_second_shell_goes_once_it_is_not_needed() {
    let rig = Rig::new(2);
    let seat = rig.seat("a");
    hold_two(&seat).await;
    for count in [2, 2, 1, 1] {
        sleep(INTERVAL).await;
        let (loan, shell) = take(&seat).await;
        loan.give_back(shell);
        assert_eq!(rig.count().await, count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_shell_gives_way_to_a_container_that_has_none() {
    let rig = Rig::new(2);
    let (rich, poor) = (rig.seat("a"), rig.seat("b"));
    hold_two(&rich).await;
    assert!(borrow(&poor).await.0.is_none());
    for _ in 0..2 {
        let (loan, shell) = take(&rich).await;
        loan.give_back(shell);
    }
    hold_first(&poor, scripted(&[]).await).await;
    take(&rich).await;
}

#[tokio::test(start_paused = true)]
async fn a_shell_that_ends_while_idle_gives_up_its_place() {
    let rig = Rig::new(1);
    let seat = rig.seat("a");
    hold_first(&seat, scripted(&["cut"]).await).await;
    assert_eq!(rig.count().await, 0);
    assert!(borrow(&seat).await.0.unwrap().0.is_first());
}

#[tokio::test(start_paused = true)]
async fn an_old_shell_is_replaced_and_its_container_keeps_the_place() {
    let rig = Rig::new(1);
    let (seat, elsewhere, shell) = (rig.seat("a"), rig.seat("b"), scripted(&[]).await);
    sleep(Duration::from_hours(1)).await;
    hold_first(&seat, shell).await;
    assert!(borrow(&elsewhere).await.0.is_none());
    assert!(matches!(borrow(&seat).await.0, Some((loan, None)) if !loan.is_first()));
}

#[tokio::test(start_paused = true)]
async fn a_containers_scripts_are_spread_from_a_beat_that_other_containers_share() {
    let (rig, began) = (Rig::new(1), Instant::now());
    sleep(BEAT / 2).await;
    let mut seats = ["a", "a", "a", "b"].map(|name| rig.seat(name));
    let mut phases = || seats.each_mut().map(|it| Some((it.take_phase()? - began).as_millis()));
    assert_eq!(phases(), [0, 6180, 2360, 0].map(Some));
    assert_eq!(phases(), [None; 4]);
}
