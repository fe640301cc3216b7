//! Notices a `template` with `env = true`, whose variables override those of the task's `env`.

use super::context::Context;
use crate::convert::source::At;

/// The first words of the actions of Go's templates that print nothing.
const SILENT_ACTIONS: [&str; 6] = ["if", "else", "end", "with", "range", "/*"];

/// Warns if a template may replace the value that `env` gives `key`, which is used at `at`.
pub fn warn_if_overridden(cx: &Context<'_>, at: At, key: &str) {
    let Some(task) = cx.environment else { return };
    let keys: Vec<_> = task.env_templates.iter().flat_map(|it| keys_of(it.as_deref())).collect();
    if keys.iter().flatten().any(|it| it == key) {
        cx.warn(at, format!(
            "${{{key}}} becomes its value in env, but a template overrides that in Nomad; write the \
             value that is meant"
        ));
    } else if keys.contains(&None) {
        cx.mention(
            at,
            format!(
                "${{{key}}} becomes its value in env, which is right unless a template sets it too"
            ),
        );
    }
}

/// The key of each line of a template. `None` stands for keys that are known only when it runs.
fn keys_of(template: Option<&str>) -> Vec<Option<String>> {
    let Some(template) = template else { return vec![None] };
    let key = |line: &str| {
        let (key, _) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let key = key.trim();
        key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)).then(|| key.into())
    };
    let text = without_actions(template);
    text.lines()
        .map(str::trim)
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
        .map(key)
        .collect()
}

/// An action that may print something becomes `?`, and any other ends its line.
fn without_actions(mut template: &str) -> String {
    let mut text = String::new();
    while let Some((before, inside)) = template.split_once("{{")
        && let Some((action, after)) = inside.split_once("}}")
    {
        let word = action.trim_matches('-').split_whitespace().next().unwrap_or_default();
        let is_silent = SILENT_ACTIONS.contains(&word) || action.contains(":=");
        text.extend([before, if is_silent { "\n" } else { "?" }]);
        template = after;
    }
    text + template
}
