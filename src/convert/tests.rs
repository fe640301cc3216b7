//! Tests the conversion of whole files: the jobs in `tests/jobs`, and files that must be refused.

use std::{fs, io::Read, path::Path};

use super::*;

const JOBS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jobs");

/// The resources, and after them each warning as a comment.
fn convert_all(files: &[(&str, &[u8])], variables: &[(&str, &str)]) -> Result<String, String> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let sources: Result<Vec<_>, _> =
        files.iter().map(|&(name, text)| Source::read(name, text)).collect();
    let conversion =
        sources.and_then(|it| convert(&it, &variables)).map_err(|it| it.to_string())?;
    let warnings = conversion.warnings.iter().map(|warning| format!("# warning: {warning}\n"));
    Ok([conversion.manifests].into_iter().chain(warnings).collect())
}

fn convert_one(text: impl AsRef<[u8]>) -> Result<String, String> {
    convert_all(&[("job", text.as_ref())], &[])
}

fn job(name: &str) -> String {
    fs::read_to_string(Path::new(JOBS).join(format!("{name}.nomad.hcl"))).unwrap()
}

/// A job whose one service has this body, from line 5 on.
fn service(body: &str) -> String {
    format!("job \"j\" {{\ngroup \"g\" {{\nservice {{\nport = 80\n{body}\n}}\n}}\n}}\n")
}

#[test]
fn each_job_converts_to_its_snapshot() {
    let files = fs::read_dir(JOBS).unwrap().map(|entry| entry.unwrap().file_name().into_string());
    let files: Vec<_> = files.flatten().filter(|file| file.ends_with(".nomad.hcl")).collect();
    assert!(!files.is_empty());
    for file in &files {
        let name = file.trim_end_matches(".nomad.hcl");
        let output = convert_all(&[(file, job(name).as_bytes())], &[]).unwrap();
        insta::with_settings!(
            {snapshot_path => JOBS, prepend_module_to_snapshot => false, omit_expression => true},
            { insta::assert_snapshot!(name, output) }
        );
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for text in [job("checks"), job("mended"), service("name = \"é\" é")] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(convert_one(windows), convert_one(text));
    }
}

#[test]
fn a_variable_may_be_given_if_some_file_declares_it() {
    let (web, variables) = (job("web"), job("variables"));
    let files = [("web", web.as_bytes()), ("variables", variables.as_bytes())];

    let output = convert_all(&files, &[("env", "prod")]).unwrap();
    assert!(output.contains("name: billing-prod\n"), "{output}");
    let refusal = convert_all(&files, &[("evn", "prod")]).unwrap_err();
    assert!(refusal.starts_with("--var evn: no file declares"), "{refusal}");
}

#[test]
fn files_share_a_service_but_no_resource_and_no_selector() {
    let text = service(r#"name = "api""#);
    let output = convert_all(&[("a", text.as_bytes()), ("b", text.as_bytes())], &[]).unwrap();
    for (words, count) in [
        ("spec:\n  name: api\n", 2),
        ("metadata:\n  name: api\n", 1),
        ("metadata:\n  name: api-2\n", 1),
        ("\n      app.kubernetes.io/name: j\n", 1),
        ("\n      app.kubernetes.io/name: j-2\n", 1),
    ] {
        assert_eq!(output.matches(words).count(), count, "{words} in {output}");
    }
}

#[test]
fn a_job_with_no_service_is_a_warning() {
    let output = convert_one("job \"j\" {\ngroup \"g\" {}\n}").unwrap();
    assert!(output.starts_with("# warning: job:1:1: this job has no service"), "{output}");
}

#[test]
fn a_mistake_in_a_service_is_refused_with_its_place() {
    let check = |body: &str| format!("check {{\n{}\n}}", body.replace("; ", "\n"));
    for (body, expected) in [
        (r#"tags = ["é", "ü" "x"]"#.into(), "job:5:18: expected `]`"),
        (r#"tags = "a""#.into(), "job:5:1: tags: expected a list of strings"),
        ("name = var.name".into(), "job:5:8: var.name is not defined"),
        (r#"provider = "etcd""#.into(), "job:5:1: provider: expected one of consul, nomad"),
        (r#"task = "web""#.into(), r#"job:5:1: task: the group has no task "web""#),
        ("check = {}".into(), "job:5:1: check is a block"),
        ("weights {}\nweights {}".into(), "job:6:1: a service takes one weights block"),
        (r#"dynamic "check" {}"#.into(), "job:5:1: a dynamic block needs for_each"),
        ("address = \"a\"\naddress_mode = \"host\"".into(), "job:5:1: address needs"),
        ("provider = \"nomad\"\nconnect {}".into(), "job:6:1: connect needs provider"),
        ("connect {\nnative = true\nsidecar_service {}\n}".into(), "job:7:1: a native service"),
        (check(""), "job:5:1: a check needs a type"),
        (check(r#"type = "udp""#), "job:6:1: type: expected one of http, tcp, grpc, script"),
        (check(r#"type = "http""#), "job:5:1: an http check needs a path"),
        (check(r#"type = "http"; path = "http://a/b""#), "job:7:1: path is a whole URL"),
        (check(r#"type = "tcp"; port = "db""#), r#"job:7:1: port: "db" is neither"#),
        (check(r#"type = "tcp"; interval = "10""#), "job:7:1: interval: expected a duration"),
        (check(r#"type = "script""#), "job:5:1: a script check needs a command"),
        (check(r#"type = "script"; command = "true""#), "job:5:1: a group's script check"),
    ] {
        let refusal = convert_one(service(&body)).unwrap_err();
        assert!(refusal.starts_with(expected), "{body}: {refusal}");
    }
}

#[test]
fn a_file_that_is_no_job_is_refused_with_what_to_do() {
    for (text, place, words) in [
        (&b""[..], "job:1:1:", "no job block"),
        (b"job {}", "job:1:1:", "needs a name"),
        (b"job \"a\" {}\njob \"b\" {}", "job:2:1:", "one job block"),
        (b"job \"a\" {\n  service {}\n}", "job:2:3:", "belongs in a group or a task"),
        (b"job \"a\" {\n  # caf\xe9\n}", "job:2:8:", "save the file as UTF-8"),
        (b"j\0o\0b\0", "job:1:2:", "save the file as UTF-8"),
        (b"{\"Job\": {}}", "job:1:1:", "JSON is not supported"),
        (b"job [[ .name ]] {}", "job:1:5:", "render it first"),
        (b"meta {\n  \"a.b\" = 1\n}", "job:2:3:", "needs a map"),
        (b"meta {\n  a.b = 1\n}", "job:2:4:", "needs a map"),
        (b"job \"a\" {\r}\r", "job:1:10:", "LF or CRLF"),
        (b"\x1b[0mjob", "job:1:1:", "control characters"),
        (b"a = <<END \nEND\n", "job:1:10:", "spaces after the heredoc"),
        (b"a = 1\nb = \"c\n", "job:2:1:", "closing quote"),
        (b"job \"${name}\" {}", "job:1:5:", "render a template"),
        (b"a = \"${B:-c}\"", "job:1:9:", "write $${"),
        (b"locals { a = 1 }\nlocals { a = 2 }", "job:2:10:", "defined twice"),
    ] {
        let refusal = convert_one(text).unwrap_err();
        assert!(refusal.starts_with(place) && refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_file_over_4_mib_is_refused_before_its_end() {
    let spaces = || std::io::repeat(b' ');
    assert!(Source::read("job", spaces().take(4 << 20)).is_ok());
    let refusal = Source::read("job", spaces()).err().unwrap().to_string();
    assert!(refusal.starts_with("job: is over 4 MiB"), "{refusal}");
}

#[test]
fn nesting_over_64_deep_is_refused() {
    for (start, opening) in
        [("", "a {\n"), ("a = ", "["), ("a = ", "("), ("a = ", "\"${"), ("a = ", "!")]
    {
        let refusal = convert_one(start.to_owned() + &opening.repeat(100_000)).unwrap_err();
        assert!(refusal.contains("at most 64 nested levels"), "{opening}: {refusal}");
    }
}

#[test]
fn a_mistake_in_a_field_that_is_not_used_is_only_a_warning() {
    for (body, expected) in [
        ("provider = \"nomad\"\ntags = var.none", "job:6:1: tags is left out"),
        ("provider = \"nomad\"\nweights = 1", "job:6:1: weights is left out"),
        ("check {\ntype = \"tcp\"\npath = file(\"a\")\n}", "job:7:1: path is left out"),
        ("tags = var.none\nconnect {\ngateway {}\n}", "job:7:1: this service is left out"),
    ] {
        let output = convert_one(service(body)).unwrap();
        assert!(output.contains(expected), "{body}: {output}");
    }
}

#[test]
fn too_much_work_is_blamed_on_the_field_that_asks_for_it() {
    let body = "tags = [for a in range(999) : range(999)]\ncheck {\ntype = \"tcp\"\n}";
    let refusal = convert_one(service(body)).unwrap_err();
    assert!(refusal.starts_with("job:5:") && refusal.contains("too much"), "{refusal}");
}
