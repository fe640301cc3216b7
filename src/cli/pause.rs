//! `proconsul pause` and `proconsul resume`.

use std::time::Duration;

use super::{
    output::Error,
    scope::{ByDefault, POD, Scope, is_kind, name},
};
use crate::{
    api::GoDuration,
    operate::pause::{Order, Target, carry_out},
};

pub const PAUSE_EXAMPLES: &str = "\
Only restarts are held. Checks go on, and a pod that fails them still gets no traffic.

Examples:
  proconsul pause pod web-6d4cf56db6-x2v9q -n shop
  proconsul pause policy web -n shop --for 2h
  proconsul pause installation --for 30m";

pub const RESUME_EXAMPLES: &str = "\
A pod that is still failing may be restarted straight away.

Examples:
  proconsul resume pod web-6d4cf56db6-x2v9q -n shop
  proconsul resume policy web -n shop
  proconsul resume installation";

const POLICY: &[&str] = &["policy", "policies", "checkrestart", "chkrst"];

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct PauseArgs {
    /// How long the pause lasts, such as 2h [default: until it is resumed]
    #[arg(long = "for", value_name = "DURATION", value_parser = length)]
    length: Option<Duration>,

    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Debug, clap::Args)]
pub struct TargetArgs {
    /// pod NAME, policy NAME or installation. KIND/NAME works too
    #[arg(required = true, num_args = 1..=2, value_name = "WHAT")]
    words: Vec<String>,

    #[command(flatten)]
    scope: Scope,
}

pub fn pause(PauseArgs { length, target }: PauseArgs) -> Result<(), Error> {
    run(target, true, length)
}

pub fn resume(target: TargetArgs) -> Result<(), Error> {
    run(target, false, None)
}

fn run(
    TargetArgs { words, scope }: TargetArgs,
    pauses: bool,
    length: Option<Duration>,
) -> Result<(), Error> {
    let target = target(&words.join("/"))?;
    let by_default = if target == Target::Installation {
        ByDefault::Everywhere
    } else {
        ByDefault::ContextsNamespace
    };
    let outcome = scope.run(by_default, async |caller, now| {
        // The annotation has whole seconds, and a pause must not end early.
        let until = length.map(|length| (now + length).next_second());
        carry_out(caller, &target, if pauses { Order::Pause { until } } else { Order::Resume }, now)
            .await
    });
    outcome.map(drop)
}

fn target(text: &str) -> Result<Target, String> {
    match text.split_once('/') {
        None if text == "installation" => Ok(Target::Installation),
        None if is_kind(POD, text) || is_kind(POLICY, text) => {
            Err(format!("give a name after {text}"))
        }
        None => name(text).map(Target::Either),
        Some((kind, rest)) if is_kind(POD, kind) => name(rest).map(Target::Pod),
        Some((kind, rest)) if is_kind(POLICY, kind) => name(rest).map(Target::Policy),
        Some(("installation", _)) => Err("name an installation with --installation".into()),
        Some((kind, _)) => {
            Err(format!("{kind} cannot be paused; write pod NAME, policy NAME or installation"))
        }
    }
}

fn length(text: &str) -> Result<Duration, String> {
    let GoDuration(length) = text.parse()?;
    (length >= Duration::from_secs(1)).then_some(length).ok_or("must be at least 1s".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_read_in_the_forms_of_kubectl() {
        for (text, expected) in [
            ("pod/a", Some(Target::Pod("a".into()))),
            ("checkrestart.proconsul.dev/a", Some(Target::Policy("a".into()))),
            ("policy/a", Some(Target::Policy("a".into()))),
            ("a", Some(Target::Either("a".into()))),
            ("installation", Some(Target::Installation)),
            ("pod", None),
            ("deployment/a", None),
        ] {
            assert_eq!(target(text).ok(), expected, "{text}");
        }
        assert!(length("0s").is_err() && length("2").is_err());
    }
}
