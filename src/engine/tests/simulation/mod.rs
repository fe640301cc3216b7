//! Seeded random histories. Pods, nodes, specs, agents and leaders come and go while calls are lost or
//! late. Then the trouble ends, and Consul must come right.
//!
//! ```text
//! mishaps ──▶ History ──▶ World, with the real engine ──▶ evidence, guards, cures, services: what must hold
//! ```
//!
//! `SIMULATION_SEED=n` replays one history, and `SIMULATION_RUNS=n` sets how many there are.

mod app;
mod cures;
mod evidence;
mod guards;
mod history;
mod mishaps;
mod services;

use std::panic::catch_unwind;

use self::history::{History, Outcome};

const RUNS: u64 = 160;

#[test]
fn no_history_harms_a_healthy_pod_breaks_a_guard_or_leaves_consul_wrong() {
    let number = |name| std::env::var(name).ok().map(|n| n.parse::<u64>().unwrap());
    let seeds = number("SIMULATION_SEED")
        .map_or(0..number("SIMULATION_RUNS").unwrap_or(RUNS), |seed| seed..seed + 1);
    let threads = std::thread::available_parallelism().unwrap().get();
    let play = |seed| catch_unwind(|| History::play(seed)).map_err(|_| seed);
    let outcomes: Vec<Result<Outcome, u64>> = std::thread::scope(|scope| {
        let share = |first| seeds.clone().skip(first).step_by(threads);
        let workers: Vec<_> = (0..threads)
            .map(share)
            .map(|seeds| scope.spawn(move || seeds.map(play).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    assert!(failed.is_empty(), "replay one of {failed:?} with SIMULATION_SEED");
    let outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    let restarts: usize = outcomes.iter().map(|outcome| outcome.restarts).sum();
    // A change that is meant to keep the engine's behaviour must keep this digest.
    let digest = outcomes.iter().fold(0, |all, outcome| all ^ outcome.digest);
    println!("{} histories, {restarts} restarts, digest {digest:016x}", outcomes.len());
    assert!(restarts >= outcomes.len() - 1, "too few restarts to show anything");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..4 {
        assert_eq!(History::play(seed).digest, History::play(seed).digest, "{seed}");
    }
}
