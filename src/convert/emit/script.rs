//! Converts the command of a script check, and chooses the container that runs it.

use super::{
    context::Context,
    runtime::{Use, interpolate},
};
use crate::{
    api::{ExecMode, NestedText, Script},
    convert::{
        job::{Check, Task},
        source::{Located, Result},
    },
};

const MAX_ARGUMENTS: usize = 64;
const MAX_ARGUMENT: usize = 8192;

const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];

/// Returns nothing if the API server would refuse the command. `home` is the service's task.
pub fn convert(cx: &Context<'_>, check: &Check, home: Option<&Task>) -> Result<Option<Script>> {
    let missing = || check.at.says("a script check needs a command");
    let mut words = vec![check.command.get()?.ok_or_else(missing)?];
    words.extend(check.args.get()?.iter().cloned());
    let homeless = || check.at.says("a group's script check needs a task to run in; set task");
    let container = cx.evident_container().ok_or_else(homeless)?;
    let cx = &Context { container: Some(container), environment: Some(container.task), ..*cx };

    let mut command = Vec::new();
    for word in &words {
        command.push(word.at.holds(interpolate(cx, word, Use::Command)?.render()));
    }
    if let Some(flaw) = flaw(&command) {
        cx.warn(check.at, format!("this check is left out: {flaw}"));
        return Ok(None);
    }
    warn_of_lost_variables(cx, &command);
    let is_at_home = home.is_some_and(|home| home.name == container.task.name);
    Ok(Some(Script {
        command: command.into_iter().map(|word| NestedText(word.value)).collect(),
        container: (!is_at_home).then(|| container.name.clone()),
        exec: ExecMode::default(),
    }))
}

/// Variables that Nomad would have put in the arguments, or in the script's environment.
fn warn_of_lost_variables(cx: &Context<'_>, command: &[Located<String>]) {
    let is_shell = |word: &Located<String>| {
        word.value.rsplit('/').next().is_some_and(|it| SHELLS.contains(&it))
    };
    let has_shell = command.iter().any(is_shell);
    for Located { at, value } in command {
        if value.contains("$NOMAD_") {
            cx.warn(
                *at,
                "nothing sets $NOMAD_... in a pod; write it in braces, or set it in the container",
            );
        }
        if !has_shell && value.split("$${").skip(1).any(is_shell_variable) {
            cx.warn(
                *at,
                "no shell runs this, so its ${...} stays as it is written; run it with sh -c",
            );
        }
    }
}

/// Whether the text after a `${` is a shell's, and so has had no warning of its own.
fn is_shell_variable(inside: &str) -> bool {
    inside
        .split_once('}')
        .is_some_and(|(name, _)| !name.starts_with("NOMAD_") && !name.contains('.'))
}

/// Why the API server would refuse a command.
fn flaw(command: &[Located<String>]) -> Option<&'static str> {
    let mut words = command.iter().map(|word| word.value.as_str());
    if command.len() > MAX_ARGUMENTS || words.clone().any(|word| word.len() > MAX_ARGUMENT) {
        Some("a command has at most 64 words of 8192 bytes")
    } else if words.clone().any(|word| word.contains("${pod.annotations.")) {
        Some("a command may not hold ${pod.annotations.KEY}")
    } else if words.next().is_none_or(|program| program.is_empty() || program.starts_with('-')) {
        Some("a command starts with a program's name or path")
    } else {
        None
    }
}
