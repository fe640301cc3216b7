//! Tests the conversion of whole files, above all of the jobs in `tests/jobs`.

mod fields;
mod files;
mod hcl;
mod json;
mod network;
mod runs;
mod text;

use std::{fs, path::Path};

use super::{source::Source, *};

const JOBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs");

/// The resources, and after them each warning as a comment.
fn convert_all(files: &[(&str, &[u8])], variables: &Variables) -> Result<String, String> {
    let (mut batch, mut output, mut warnings) = (Batch::new(variables), String::new(), Vec::new());
    for &(name, text) in files {
        let conversion = batch.convert(Source::read(name, text)).map_err(|it| it.to_string())?;
        output += &conversion.manifests;
        warnings.extend(conversion.warnings);
    }
    warnings.extend(batch.finish().map_err(|it| it.to_string())?);
    let warnings = warnings.iter().map(|warning| format!("# warning: {warning}\n"));
    Ok([output].into_iter().chain(warnings).collect())
}

fn convert_one(text: impl AsRef<[u8]>) -> Result<String, String> {
    convert_all(&[("job", text.as_ref())], &Variables::default())
}

/// The resources, and the warnings in the order of their words and without their places.
fn meaning(text: impl AsRef<[u8]>) -> Result<(String, Vec<String>), String> {
    let output = convert_one(text)?;
    let mut parts = output.split("# warning: ");
    let manifests = parts.next().unwrap().to_owned();
    let mut warnings: Vec<_> = parts.map(|it| it.split_once(": ").unwrap().1.to_owned()).collect();
    warnings.sort();
    Ok((manifests, warnings))
}

fn job_names() -> Vec<String> {
    let files = fs::read_dir(JOBS).unwrap().map(|entry| entry.unwrap().file_name().into_string());
    let names = files.flatten().filter_map(|it| it.strip_suffix(".nomad.hcl").map(String::from));
    let mut names: Vec<_> = names.collect();
    assert!(!names.is_empty());
    names.sort();
    names
}

fn job(name: &str) -> String {
    fs::read_to_string(Path::new(JOBS).join(format!("{name}.nomad.hcl"))).unwrap()
}

/// What `hack/nomad-json` has written for a job. `form` is `run` or `inspect`.
fn json_of(name: &str, form: &str) -> Option<String> {
    fs::read_to_string(Path::new(JOBS).join(format!("json/{name}.{form}.json"))).ok()
}

/// A job whose one service has this body, from line 5 on.
fn service(body: &str) -> String {
    format!("job \"j\" {{\ngroup \"g\" {{\nservice {{\nport = 80\n{body}\n}}\n}}\n}}\n")
}

/// Converts a job whose one group has this body. `; ` stands for the end of a line.
fn convert_group(body: &str) -> String {
    convert_one(format!("job \"j\" {{\ngroup \"g\" {{\n{}\n}}\n}}\n", body.replace("; ", "\n")))
        .unwrap()
}

/// Whether the first warning with these words is of a loss, if there is such a warning.
fn is_loss(output: &str, words: &str) -> Option<bool> {
    let warning = output.lines().find(|it| it.starts_with("# warning: ") && it.contains(words))?;
    Some(!warning.ends_with("(allowed by --strict)"))
}

#[test]
fn each_job_converts_to_its_snapshot() {
    for name in job_names() {
        let (file, text) = (format!("{name}.nomad.hcl"), job(&name));
        let output = convert_all(&[(&file, text.as_bytes())], &Variables::default()).unwrap();
        insta::with_settings!(
            {snapshot_path => JOBS, prepend_module_to_snapshot => false, omit_expression => true},
            { insta::assert_snapshot!(name, output) }
        );
    }
}
