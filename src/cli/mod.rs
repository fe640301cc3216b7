//! The command line, with one file for each command.

mod check;
mod config;
mod consul;
mod convert;
mod crds;
mod diff;
mod explain;
mod installation;
mod invocation;
mod kubeconfig;
mod output;
mod pause;
mod purge;
mod run;
mod scope;
mod status;
mod trial;
mod yaml;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;

#[cfg(test)]
pub use self::config::sync_settings;
use self::output::{Error, print};
use crate::model::text::with_causes;

const WHERE_TO_START: &str = "\
When something is wrong:
  with one pod, even one that is gone    proconsul explain POD -n NAMESPACE
  with one service                       proconsul status REGISTRATION -n NAMESPACE
  with many, or you cannot tell          proconsul check

See `proconsul COMMAND --help` for examples.";

/// Consul registration, script checks and restarts for Kubernetes pods.
#[derive(Parser)]
#[command(name = "proconsul", version, after_help = WHERE_TO_START)]
enum Command {
    /// Say why a pod is or is not in Consul, and why it was or will be restarted
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::Args),
    /// List the instances, each with its health and its problem
    #[command(after_help = status::EXAMPLES)]
    Status(status::Args),
    /// Test the installation, or a cluster before one, and give the fix for each failure
    #[command(after_help = check::EXAMPLES)]
    Check(check::Args),
    /// Run a registration's checks once, and print their output
    #[command(after_help = trial::EXAMPLES)]
    Test(trial::Args),
    /// Hold the restarts of a pod, a policy or the installation
    #[command(after_help = pause::PAUSE_EXAMPLES)]
    Pause(pause::PauseArgs),
    /// End a pause
    #[command(after_help = pause::RESUME_EXAMPLES)]
    Resume(pause::TargetArgs),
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
    let outcome = match parse() {
        Command::Explain(args) => explain::run(args),
        Command::Status(args) => status::run(args),
        Command::Check(args) => return check::run(args).unwrap_or_else(|it| fail(&it, 1)),
        Command::Test(args) => return trial::run(args).unwrap_or_else(|it| fail(&it, 1)),
        Command::Pause(args) => pause::pause(args),
        Command::Resume(args) => pause::resume(args),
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

fn parse() -> Command {
    let arguments = invocation::command_first(std::env::args_os().collect());
    let arguments = convert::with_nomad_flags(arguments);
    let matches =
        Command::command().bin_name(invocation::name(&arguments)).get_matches_from(arguments);
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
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
