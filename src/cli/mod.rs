//! The command line, with one file for each command.

mod config;
mod consul;
mod convert;
mod crds;
mod diff;
mod installation;
mod kubeconfig;
mod output;
mod purge;
mod run;
mod yaml;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

#[cfg(test)]
pub use self::config::sync_settings;
use self::output::{Error, print};
use crate::model::text::with_causes;

/// Consul registration, script checks and restarts for Kubernetes pods.
#[derive(Parser)]
#[command(name = "proconsul", version, after_help = "See `proconsul COMMAND --help` for examples.")]
enum Command {
    /// Run the controller, in a pod or with a kubeconfig
    #[command(args_override_self = true, after_help = run::EXAMPLES)]
    Run(Box<run::Args>),
    /// Show what the controller would change in Consul
    #[command(args_override_self = true, after_help = diff::EXAMPLES)]
    Diff(Box<diff::Args>),
    /// Print the custom resource definitions
    #[command(after_help = "Example:\n  proconsul crds | kubectl apply --server-side -f -")]
    Crds,
    /// Print the resources for the service blocks of Nomad jobs
    #[command(after_help = convert::EXAMPLES)]
    Convert(convert::Args),
    /// Remove an installation's instances, nodes, tokens and finalizers
    #[command(args_override_self = true, after_help = purge::EXAMPLES)]
    Purge(Box<purge::Args>),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(proconsul completions bash)")]
    Completions { shell: Shell },
}

/// Runs the `proconsul` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(*args),
        Command::Diff(args) => {
            return diff::run(*args).unwrap_or_else(|it| fail(&it, diff::TROUBLE));
        }
        Command::Crds => crds::yaml().map_err(Error::from).and_then(|yaml| print(yaml.as_bytes())),
        Command::Convert(args) => convert::run(args),
        Command::Purge(args) => purge::run(*args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "proconsul", &mut script);
            print(&script)
        }
    };
    outcome.map_or_else(|error| fail(&error, 1), |()| ExitCode::SUCCESS)
}

fn fail(error: &Error, code: u8) -> ExitCode {
    eprintln!("error: {}", with_causes(&**error));
    code.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        for command in Command::command().get_subcommands() {
            let help =
                command.get_after_help().or(command.get_after_long_help()).unwrap().to_string();
            let call = format!("proconsul {}", command.get_name());
            let examples: Vec<_> =
                help.lines().filter_map(|l| Some(&l[l.find(&call)?..])).collect();
            assert!(!examples.is_empty(), "{call}");
            for example in examples {
                let words = example.split(['|', ')', '>']).next().unwrap().split_whitespace();
                let words = words.map(|word| word.trim_matches('\''));
                assert!(Command::try_parse_from(words).is_ok(), "{example}");
            }
        }
    }
}
