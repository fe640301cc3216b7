//! Tests what becomes of the runtime variables and the template markers in a service's text.

use super::*;

#[test]
fn a_groups_service_has_its_tasks_variables_only_in_a_script() {
    let output = convert_group(
        r#"meta { both = "group" }
        service {
          task = "a"
          tags = ["${KEY}", "${NOMAD_META_own}", "of-${NOMAD_META_both}", "${NOMAD_TASK_NAME}"]
          check {; type = "script"; command = "run-${KEY}-${NOMAD_META_both}"; }
        }
        task "a" {; env { KEY = "value" }; meta {; own = "task"; both = "task"; }; }"#,
    );
    for name in ["${KEY}", "${NOMAD_META_own}", "${NOMAD_TASK_NAME}"] {
        assert!(output.contains(&format!("${name}")), "{output}");
        assert_eq!(is_loss(&output, name), Some(false), "{output}");
    }
    assert!(output.contains("of-group") && output.contains("run-value-task"), "{output}");
}

#[test]
fn a_value_of_env_that_a_template_overrides_is_a_loss() {
    for (template, expected) in [
        (r#"env = true; data = "A=1\nexport KEY = 2""#, Some(true)),
        (r#"env = true; data = "{{ with secret `a` }}KEY={{ .b }}{{ end }}""#, Some(true)),
        (r#"env = true; data = "{{ range ls `a` }}{{ .Key }}={{ .Value }}{{ end }}""#, Some(false)),
        (r#"env = true; data = file("a")"#, Some(false)),
        (r#"env = true; source = "a""#, Some(false)),
        (r#"env = true; data = "{{- if .a -}}\n# KEY=1\nMY_KEY={{ .b }}\n{{end}}""#, None),
        (r#"data = "KEY=2""#, None),
    ] {
        let output = convert_group(&format!(
            r#"task "a" {{; env {{ KEY = 1 }}; template {{; {template}; }}; service {{ tags = ["${{KEY}}"] }}; }}"#
        ));
        assert_eq!(is_loss(&output, "its value in env"), expected, "{template}: {output}");
    }
    let output = convert_one(
        r#"{"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "a", "Env": {"KEY": "1"},
            "Templates": [{"Envvars": true, "EmbeddedTmpl": "KEY=2"}], "Services": [{"Tags": ["${KEY}"]}]}]}]}"#,
    );
    assert_eq!(is_loss(&output.unwrap(), "its value in env"), Some(true));
}

#[test]
fn a_dollar_sign_before_a_variable_escapes_nothing_at_run_time() {
    let job = r#"{"ID": "j", "TaskGroups": [{"Name": "g", "Services": [{"Tags": ["$${NOMAD_ALLOC_ID}"]}]}]}"#;
    let output = convert_one(job).unwrap();
    assert!(output.contains("${port.-:-$}${pod.uid}"), "{output}");
}

#[test]
fn a_go_template_in_a_scripts_argument_is_no_loss() {
    let output = convert_group(
        r#"task "a" {; service {; check {; type = "script"; command = "a"; args = ["{{.Own}} [[ .left ]]"]; }; }; }"#,
    );
    assert_eq!(is_loss(&output, "{{.Own}}"), Some(false), "{output}");
    assert_eq!(is_loss(&output, "[[ .left ]]"), Some(true), "{output}");
    assert!(output.contains("leave out --strict if the job runs with this text"), "{output}");
}
