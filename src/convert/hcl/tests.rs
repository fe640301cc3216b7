//! Tests the evaluator on one expression at a time.

use serde_json::{Value, json};

use super::{parse::parse, *};
use crate::convert::{block::Block, work::WorkLimit};

const INPUTS: &str = r#"
    variable "name" { default = "web" }
    variable "count" { default = 1 }
    variable "tags" { type = list(string) }
    variable "secret" {}
    variable "version" {
      type    = string
      default = 2
    }
    variable "zones" {
      type    = set(string)
      default = ["b", "a", "b"]
    }
    variable "nested" {
      type    = map(object({ ports = set(number), pair = tuple([string, bool]) }))
      default = { a = { ports = ["10", 9, 9], pair = [1, "true"], extra = 1 } }
    }
    variable "sizes" { default = [1] }
    variables { region = "eu" }
    locals {
      early = "${local.late}!"
      late  = upper(var.name)
      loop  = local.loop
      ports = [{ name = "http", to = 80 }, { name = "grpc", to = 90 }]
    }
"#;

fn evaluate(expression: &str, given: &[(&str, &str)]) -> Result<Value, String> {
    let mut variables = Variables::default();
    for &(name, value) in given {
        variables.set_by_flag(name.into(), value.into());
    }
    let body = parse(&format!("{INPUTS}\nresult = {expression}\n")).map_err(|it| it.message)?;
    let work = WorkLimit::default();
    let inputs = Inputs::new(&body, &variables, &work).map_err(|it| it.message)?;
    let result = HclBlock::file(&body, &inputs).value("result");
    result.map(Option::unwrap_or_default).map_err(|it| it.message)
}

#[track_caller]
fn assert_values(cases: &[(&str, Value)]) {
    for (expression, expected) in cases {
        assert_eq!(evaluate(expression, &[]).as_ref(), Ok(expected), "{expression}");
    }
}

#[test]
fn operators_convert_their_operands() {
    assert_values(&[
        (r#"1 + "2" * 3 - 8 / 2 % 3"#, json!(6)),
        (r#""v${2030010112000000001}""#, json!("v2030010112000000001")),
        ("[7 / 2, -var.count, 0 * -1]", json!([3.5, -1, 0])),
        ("[1 < 2, 2 <= 1, 1 > 2, 2 >= 2]", json!([true, false, false, true])),
        (r#"[1 == 1.0, 1 != "1", var.version == "2"]"#, json!([true, true, true])),
        (r#"!false && ("true" || false) ? "yes" : local.loop"#, json!("yes")),
        (r#"[true ? 1 : "a", false ? "a" : true, true ? 1 : local.loop]"#, json!(["1", "true", 1])),
    ]);
}

#[test]
fn paths_lead_through_inputs_in_any_order() {
    assert_values(&[
        (r#"[local.early, var["region"]]"#, json!(["WEB!", "eu"])),
        (r#"[local.ports[1].to, local.ports.0["name"]]"#, json!([90, "http"])),
        ("[local.ports[*].to, local.ports.*.to[0], var.name[*]]", json!([[80, 90], 80, ["web"]])),
    ]);
}

#[test]
fn unknown_names_are_left_for_the_client() {
    assert_values(&[
        (
            r#""${NOMAD_PORT_http}/${attr.unique.ip-address}""#,
            json!("${NOMAD_PORT_http}/${attr.unique.ip-address}"),
        ),
        (r#"[meta["rack"], "$${node.class}"]"#, json!(["${meta.rack}", "${node.class}"])),
    ]);
}

#[test]
fn loops_go_through_maps_and_sets_in_order() {
    assert_values(&[
        ("[for k, v in { b = 1, a = 2 } : [k, v]]", json!([["a", 2], ["b", 1]])),
        ("[for k, v in var.zones : k]", json!(["a", "b"])),
        ("{ for p in local.ports : p.name => p.to if p.to > 80 }", json!({"grpc": 90})),
        ("{ for n in range(3) : n % 2 => n... }", json!({"0": [0, 2], "1": [1]})),
    ]);
}

#[test]
fn templates_choose_repeat_and_trim() {
    assert_values(&[
        (r#""${var.count}""#, json!(1)),
        (r#""a ${~ var.count ~} \"b\"\\n""#, json!(r#"a1"b"\n"#)),
        (r#""%{ if var.count > 1 }many%{ else ~} one %{~ endif }""#, json!("one")),
        ("<<-END\n  %{ for z in var.zones ~}\n  ${z}\n  %{ endfor ~}\n  END", json!("a\nb\n")),
    ]);
}

#[test]
fn functions_give_what_nomads_do() {
    assert_values(&[
        (
            r#"[lower("É"), strlen("né"), chomp("a\n"), trimspace(" a ")]"#,
            json!(["é", 2, "a", "a"]),
        ),
        (
            r#"[trim("?a!", "!?"), trimprefix("aab", "a"), trimsuffix("a", "b")]"#,
            json!(["a", "ab", "a"]),
        ),
        (r#"[substr("hello", 1, 2), substr("hello", -3, -1)]"#, json!(["el", "llo"])),
        (r#"join("+", split(".", replace("a_b.c", "_", ".")))"#, json!("a+b+c")),
        (
            r#"format("%s:%03d %q %v%% %-3t|", "a", 7, "b", [1], true)"#,
            json!(r#"a:007 "b" [1]% true|"#),
        ),
        (r#"formatlist("%s=%s", ["a", "b"], 1)"#, json!(["a=1", "b=1"])),
        ("jsondecode(jsonencode({ a = [1] }))", json!({"a": [1]})),
        ("[abs(-1), ceil(1.2), floor(1.8), min(2, 1), max([1, 3]...)]", json!([1, 2, 1, 1, 3])),
        ("[range(2), range(3, 1), range(0, 5, 2)]", json!([[0, 1], [3, 2], [0, 2, 4]])),
        (r#"sort(distinct(compact(flatten(concat([["b"], ""], ["a", "b"])))))"#, json!(["a", "b"])),
        ("[length([1]), length({}), contains([1], 1), element([1, 2], 3)]", json!([1, 0, true, 2])),
        ("[coalesce(null, 1), coalescelist([], [1]), slice([1, 2], 1, 2)]", json!([1, [1], [2]])),
        (r#"merge({ a = 1 }, null, zipmap(["a", "b"], [2, 3]))"#, json!({"a": 2, "b": 3})),
        (r#"[keys({ a = 1 }), values({ a = 1 }), lookup({}, "a", 2)]"#, json!([["a"], [1], 2])),
        ("[try(local.ports[5], 1), can(local.ports[5]), can(var.name)]", json!([1, false, true])),
    ]);
}

#[test]
fn a_given_variable_is_read_by_its_type() {
    let given = [("name", "[1]"), ("count", "3"), ("tags", r#"["a"]"#), ("secret", "a=b")];
    let values = evaluate("[var.name, var.count, var.tags, var.secret]", &given);
    assert_eq!(values, Ok(json!(["[1]", 3, ["a"], "a=b"])));

    let refusal = evaluate("var.tags", &[("tags", "a")]).unwrap_err();
    assert!(refusal.starts_with(r#"--var tags: "a" is not an HCL value"#), "{refusal}");
}

#[test]
fn items_take_the_type_of_their_variable() {
    assert_values(&[("var.nested", json!({"a": {"ports": [9, 10], "pair": ["1", true]}}))]);
    let given = [("tags", "[80, true]"), ("sizes", r#"["2"]"#)];
    assert_eq!(evaluate("[var.tags, var.sizes]", &given), Ok(json!([["80", "true"], [2]])));

    let refusal = evaluate("var.tags", &[("tags", "[[1]]")]).unwrap_err();
    assert!(refusal.starts_with("--var tags: expected a string"), "{refusal}");
}

#[test]
fn a_mistake_is_named() {
    for (expression, words) in [
        ("var.secret", "--var secret=VALUE"),
        ("var.nmae", "var.nmae is not defined"),
        ("local.loop", "in terms of itself"),
        ("local.ports[2]", r#"no element "2""#),
        ("1 % 0", "not a finite number"),
        (r#""a${local.ports}""#, "expected a string"),
        ("{ for n in [1, 1] : n => n }", "comes twice"),
        ("[for n in 1 : n]", "a list or a map"),
        ("range(0, 1, 0)", "more than 1024"),
        (r#"format("%s")"#, "no value is left"),
        (r#"file("a")"#, "file() is not supported"),
        (r#"try(file("a"), "Nomad would not get here")"#, "file() is not supported"),
    ] {
        let refusal = evaluate(expression, &[]).unwrap_err();
        assert!(refusal.contains(words), "{expression}: {refusal}");
    }
}

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    let chain = |link: &str| {
        let line =
            |n: usize| format!("l{} = {}\n", n + 1, link.replace('@', &format!("local.l{n}")));
        format!("local.l40\nlocals {{\nl0 = \"xx\"\n{}}}", (0..40).map(line).collect::<String>())
    };
    for (expression, words) in [
        (chain(r#""${@}${@}""#), "too much"),
        (chain(r#"replace(@, "x", @)"#), "too much"),
        (chain("[[@]]"), "too deeply"),
        (chain("((((@))))"), "too deeply"),
        ("[for a in range(999) : [for b in range(999) : range(999)]]".into(), "too much"),
    ] {
        let refusal = evaluate(&expression, &[]).unwrap_err();
        assert!(refusal.contains(words), "{expression}: {refusal}");
    }
}
