//! Tests the mistakes and the oddities of HCL files.

use super::*;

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
        (
            check(r#"type = "script"; task = "web""#),
            r#"job:7:1: task: the group has no task "web""#,
        ),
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
        (b"j\0o\0b\0", "job:1:2:", "save the file as UTF-8"),
        (b"{{ if .a }}", "job:1:1:", "render it first"),
        (b"a { b = \"${c}\" d = 1 }", "job:1:", "this is HCL1"),
        (b"a {\n  b = 1,\n}", "job:2:", "this is HCL1"),
        (b"a = ?", "job:1:5:", "nomad job inspect JOB | proconsul convert -"),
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

#[test]
fn a_map_that_a_block_could_not_hold_is_kept_within_bounds() {
    for (body, expected) in [
        (r#"meta = { "a.b" = 1 }"#, r#"meta "a.b" is left out"#),
        (r#"meta = { for n in range(51) : "k${n}" => n }"#, "only 50 entries of meta fit"),
        (
            "check {\ntype = \"http\"\npath = \"/\"\nheader = { \"a b\" = [] }\n}",
            r#"header "a b" is left out"#,
        ),
    ] {
        let output = convert_one(service(body)).unwrap();
        assert!(output.contains(expected), "{body}: {output}");
    }
}

#[test]
fn a_setting_of_a_task_that_cannot_be_evaluated_is_only_a_warning() {
    let job = "job \"j\" {\ntask \"t\" {\nservice {}\nkill_timeout = var.a\n\
               config { network_mode = var.b }\n}\n}";
    let output = convert_one(job).unwrap();
    for expected in ["kill_timeout is left out: var.a", "network_mode is left out: var.b"] {
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn a_template_marker_gets_a_warning_wherever_it_would_be_printed() {
    let body = "check {\ntype = \"http\"\npath = \"/\"\nbody = \"{{ a }}\"\n}";
    let named = |name: &str| service("").replace(name, "\"{{ a }}\"");
    for job in [service(body), service(r#"name = "{{ a }}""#), named("\"j\""), named("\"g\"")] {
        let output = convert_one(job).unwrap();
        assert!(output.contains("{{ a }} looks like an unrendered template"), "{output}");
    }
}

#[test]
fn a_check_stays_on_the_pod_if_its_services_address_is_the_nodes_own_or_loopback() {
    let check = "check {\ntype = \"tcp\"\ninterval = \"1s\"\ntimeout = \"1s\"\n}";
    for (address, warns) in [("${attr.unique.network.ip-address}", false), ("127.0.0.1", true)] {
        let output = convert_one(service(&format!("address = \"{address}\"\n{check}"))).unwrap();
        assert!(!output.contains("Advertised"), "{output}");
        assert_eq!(output.contains("this check moves from the address"), warns, "{output}");
    }
}

#[test]
fn a_restart_delay_is_no_loss_if_it_is_nomads_default() {
    let job = job("restarts").replace(r#"delay    = "30s""#, r#"delay = "15s""#);
    let output = convert_one(job).unwrap();
    assert!(output.contains("cooldown spaces restarts (allowed by --strict)"), "{output}");
}

#[test]
fn a_group_with_no_service_is_mentioned() {
    let output = convert_group(r#"service {}; }; group "quiet" {"#);
    assert_eq!(is_loss(&output, r#"group "quiet" has no service"#), Some(false), "{output}");
}

#[test]
fn a_policy_says_so_if_it_deletes_a_pod_that_nomad_would_restart_in_place() {
    let service = r#"service {; port = 80; check { type = "tcp" }; check_restart { limit = 1 }; }"#;
    for (restart, says) in
        [("", true), ("restart { attempts = 0 }", false), ("restart { attempts = 2 }", false)]
    {
        let output = convert_group(&format!("{restart}; {service}"));
        assert_eq!(output.contains("# This deletes the pod"), says, "{output}");
    }
}
