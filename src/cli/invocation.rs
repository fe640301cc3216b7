//! Lets the program be called as `kubectl` is: as its plugin, and with flags before the command.

use std::{ffi::OsString, path::Path};

const PLUGIN: &str = "kubectl-proconsul";
const WITH_VALUE: [&str; 7] =
    ["-n", "--namespace", "-o", "--output", "--context", "--kubeconfig", "--installation"];
const ALONE: [&str; 2] = ["-A", "--all-namespaces"];

/// What a user types to call the program, for the help.
pub fn name(arguments: &[OsString]) -> &'static str {
    let program = arguments.first().and_then(|path| Path::new(path).file_stem());
    if program.is_some_and(|name| name == PLUGIN) { "kubectl proconsul" } else { "proconsul" }
}

/// Moves the command ahead of the shared flags that were put before it.
pub fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut index = 1;
    while let Some(word) = arguments.get(index).and_then(|word| word.to_str()) {
        if !word.starts_with('-') {
            arguments[1..=index].rotate_right(1);
            break;
        }
        index += match word.split_once('=') {
            None if WITH_VALUE.contains(&word) => 2,
            None if ALONE.contains(&word) => 1,
            Some((flag, _)) if WITH_VALUE.contains(&flag) => 1,
            _ => break,
        };
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn shared_flags_may_come_before_the_command() {
        for (typed, meant) in [
            ("p -n shop --context=a -A explain web", "p explain -n shop --context=a -A web"),
            ("p status -n shop", "p status -n shop"),
            ("p --help status", "p --help status"),
            ("p -n", "p -n"),
        ] {
            assert_eq!(command_first(words(typed)), words(meant));
        }
    }

    #[test]
    fn as_a_plugin_it_goes_by_the_name_that_is_typed() {
        assert_eq!(name(&words("/bin/kubectl-proconsul status")), "kubectl proconsul");
        assert_eq!(name(&words("./proconsul")), "proconsul");
    }
}
