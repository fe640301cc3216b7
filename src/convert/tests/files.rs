//! Tests how files are found and decoded.

use std::{io::Read, os::unix::fs::symlink, path::PathBuf};

use super::*;

/// A text as editors and shells save it.
fn saved_forms(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        text.trim_end().into(),
        format!("{text}\n\n").into_bytes(),
    ]
}

#[test]
fn the_way_that_a_job_is_saved_changes_nothing() {
    let json: serde_json::Value = serde_json::from_str(&json_of("checks", "run").unwrap()).unwrap();
    for text in [job("checks"), job("mended"), format!("{json:#}"), service("name = \"é\" é")] {
        for saved in saved_forms(&text) {
            assert_eq!(convert_one(saved), convert_one(&text));
        }
    }
}

#[test]
fn the_way_that_a_variable_file_is_saved_changes_nothing() {
    for text in ["env = \"zürich\" # A city\n", "{\n\"env\": \"zürich\"\n}\n"] {
        for saved in saved_forms(text) {
            let mut variables = Variables::default();
            read_var_file(&Source::read("vars", &*saved).unwrap(), &mut variables).unwrap();
            let output = convert_all(&[("job", job("variables").as_bytes())], &variables).unwrap();
            assert!(output.contains("env=zürich\""), "{output}");
        }
    }
}

#[test]
fn a_byte_of_another_encoding_matters_only_in_text_that_is_converted() {
    let latin1 =
        |body| -> Vec<u8> { service(body).chars().map(|it| it.try_into().unwrap()).collect() };

    let output = convert_one(latin1("# café")).unwrap();
    assert!(
        output.contains("name: j-g\n") && output.contains("job:5:6: this is not UTF-8"),
        "{output}"
    );
    let refusal = convert_one(latin1("tags = [\"café\"]")).unwrap_err();
    assert!(
        refusal.starts_with("job:5:9:") && refusal.contains("save the file as UTF-8"),
        "{refusal}"
    );
}

#[test]
fn a_file_over_4_mib_is_refused_before_its_end() {
    let spaces = || std::io::repeat(b' ');
    assert!(Source::read("job", spaces().take(4 << 20)).is_ok());
    let refusal = Source::read("job", spaces()).err().unwrap().to_string();
    assert!(refusal.starts_with("job: is over 4 MiB"), "{refusal}");
}

#[test]
fn a_folder_stands_for_the_jobs_under_it() {
    let (folder, job) = (tempfile::tempdir().unwrap(), service(""));
    let json = json_of("web", "run").unwrap();
    let taken = [
        ("A.NOMAD", "even with no job"),
        ("b/deep/c.hcl", &job),
        ("b/web.json", &json),
        ("d.nomad.j2", "job \"{{ name }}\" {"),
    ];
    let passed_over = [
        (".git/e.nomad", job.as_str()),
        ("README.md", "job files are here"),
        ("old.nomad.disabled", &job),
        ("web.json.bak", &json),
        ("web.nomad.j2.bak", &job),
        ("scale.json", r#"{"TaskGroups": {"g": {}}}"#),
        ("f.nomad.vars.hcl", "job = \"a\""),
        ("package.json", "{}"),
        ("data.json.gz", "\0"),
        ("huge.json", &" ".repeat(5 << 20)),
    ];
    for (name, text) in taken.iter().chain(&passed_over) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    let (jobs, named) = found(folder.path(), &[]);

    assert_eq!(jobs, taken.map(|(name, _)| name));
    assert_eq!(named, ["old.nomad.disabled", "web.json.bak", "web.nomad.j2.bak"]);
}

/// The names of a folder's jobs, and of what is said to be passed over.
fn found(folder: &Path, var_files: &[PathBuf]) -> (Vec<String>, Vec<String>) {
    let files = Files::find(&[folder.into()], var_files);
    assert!(!files.passed_over.iter().any(Warning::is_loss));
    let prefix = format!("{}/", folder.display());
    let name =
        |text: &str| text.strip_prefix(&prefix).unwrap().split(':').next().unwrap().to_owned();
    let named = files.passed_over.iter().map(|it| name(&it.to_string())).collect();
    (files.jobs.into_iter().map(|it| name(it.unwrap().name())).collect(), named)
}

#[test]
fn a_link_gives_no_job_twice_and_a_variable_file_gives_none() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let path = |name| folder.path().join(name);
    fs::write(path("a.nomad"), service("")).unwrap();
    fs::write(path("vars.nomad.hcl"), "a = 1").unwrap();
    symlink("a.nomad", path("b.nomad")).unwrap();
    symlink(other.path(), path("linked")).unwrap();
    let var_files = [path("./vars.nomad.hcl")];

    let (jobs, named) = found(folder.path(), &var_files);

    assert_eq!(jobs, ["a.nomad"]);
    assert_eq!(named, ["linked"]);
    let arguments = ["a.nomad", "b.nomad", "vars.nomad.hcl"].map(path);
    assert_eq!(Files::find(&arguments, &var_files).jobs.len(), 1);
}

#[test]
fn a_folder_with_no_job_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let refusal =
        Files::find(&[folder.path().into()], &[]).jobs.remove(0).err().unwrap().to_string();
    assert!(refusal.contains("holds a job"), "{refusal}");
}
