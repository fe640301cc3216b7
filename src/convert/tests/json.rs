//! Tests jobs in Nomad's JSON.

use serde_json::{Value, json};

use super::*;

#[test]
fn each_job_converts_alike_from_hcl_and_from_what_nomad_prints() {
    // What a `dynamic` block repeats has one place in HCL, and many in JSON.
    let meaning = |text: String| {
        let (manifests, mut warnings) = meaning(text).unwrap();
        warnings.dedup();
        (manifests, warnings)
    };
    // A server drops this block, since it merges it into the service's checks.
    let unwatched = |warning: &String| warning.contains("no check for it to watch");
    let mut refused_by_server = Vec::new();
    for name in job_names() {
        let mut expected = meaning(job(&name));
        let printed = json_of(&name, "run").expect("run hack/nomad-json");
        assert_eq!(meaning(printed), expected, "{name}, from nomad job run -output");

        expected.1.retain(|warning| !unwatched(warning));
        match json_of(&name, "inspect") {
            Some(printed) => assert_eq!(meaning(printed), expected, "{name}, inspected"),
            None => refused_by_server.push(name),
        }
    }
    assert_eq!(refused_by_server, ["enterprise", "mended"]);
}

#[test]
fn a_job_needs_no_key_around_it() {
    let wrapped = json_of("connect", "inspect").unwrap();
    let bare = serde_json::from_str::<Value>(&wrapped).unwrap()["Job"].to_string();
    assert_eq!(meaning(bare).unwrap(), meaning(wrapped).unwrap());
}

#[test]
fn a_task_may_go_back_to_a_default_that_its_group_has_changed() {
    let mut job: Value = serde_json::from_str(&json_of("web", "inspect").unwrap()).unwrap();
    job["Job"]["TaskGroups"][0]["RestartPolicy"]["Attempts"] = json!(9);
    let output = convert_one(job.to_string()).unwrap();
    assert!(output.contains("inPlace:\n    attempts: 2\n"), "{output}");
}

#[test]
fn a_warning_points_at_its_value_past_what_the_server_added() {
    let output = convert_one(
        r#"{"ID": "j", "Version": 0, "TaskGroups": [{"Name": "g", "Tasks": [
            {"Name": "proxy", "Kind": "connect-proxy:é"},
            {"Name": "é", "Services": [{"Tags": ["a", "${attr.x}"]}]}]}]}"#,
    );
    assert!(output.as_ref().unwrap().contains("# warning: job:3:55: ${attr.x}"), "{output:?}");
}

#[test]
fn json_that_is_no_job_is_refused_with_its_place() {
    for (text, place, words) in [
        ("{\n  \"Job\": ?\n}", "job:2:10:", "not one JSON object"),
        ("{}\n{}", "job:2:1:", "not one JSON object"),
        ("{\"Job\": {}}", "job:1:1:", "nomad job inspect JOB"),
        (r#"{"Job": 1, "Version": 1}"#, "job:1:1:", "no job with TaskGroups"),
        (r#"{"TaskGroups": []}"#, "job:1:1:", "this job needs a Name"),
        (r#"{"ID": "j", "Version": 1, "TaskGroups": [7]}"#, "job:1:42:", "group: expected a map"),
        (&"{\"a\":".repeat(1000), "job:1:", "recursion limit"),
    ] {
        let refusal = convert_one(text).unwrap_err();
        assert!(refusal.starts_with(place) && refusal.contains(words), "{refusal}");
    }
}
