//! `make bench` and `make soak`. `hack/bench` starts this in a fresh cluster that has the CRDs.
//!
//! Results go to the standard output as Markdown, and progress to the standard error.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![allow(clippy::cast_precision_loss, reason = "counts stay far below 2^52")]

#[path = "../../tests/support/mod.rs"]
mod support;

mod report;
mod rig;
mod rows;
mod soak;

use std::process::ExitCode;

use clap::{Parser, Subcommand, builder::RangedU64ValueParser};

#[derive(Parser)]
#[command(bin_name = "hack/bench")]
struct Args {
    /// Only checks the arguments, and prints `released` if the last release's binary is needed
    #[arg(long, hide = true)]
    dry_run: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measures the controller against its targets
    Measure {
        /// The rows to measure [default: all]
        #[arg(long, value_delimiter = ',')]
        rows: Vec<rows::Name>,

        /// How many pods the large rows have
        #[arg(long, default_value_t = 5000, value_parser = RangedU64ValueParser::<usize>::new().range(100..=50_000))]
        pods: usize,
    },
    /// Looks for leaks
    Soak {
        #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=10_000))]
        minutes: u64,
    },
}

fn main() -> ExitCode {
    let Args { dry_run, command } = Args::parse();
    match command {
        Command::Measure { rows, .. } if rows.len() > 1 && rows.contains(&rows::Name::Rig) => {
            eprintln!("error: rig measures nothing, so it goes with no other row");
            return ExitCode::FAILURE;
        }
        Command::Measure { rows, .. } if dry_run && rows::need_released(&rows) => {
            println!("released");
        }
        _ if dry_run => {}
        Command::Measure { rows, pods } if rows == [rows::Name::Rig] => rig::offer(pods),
        Command::Measure { rows, pods } => rows::measure(&rows, pods).print(),
        Command::Soak { minutes } => return soak::run(minutes),
    }
    ExitCode::SUCCESS
}
