//! Tests what the files of one run share: their variables, and one namespace.

use super::*;

fn variables(environment: Option<&str>, files: &[&str], flag: Option<&str>) -> Variables {
    let pair =
        |text: &str| text.split_once('=').map(|(name, it)| (name.into(), it.into())).unwrap();
    let mut variables = Variables::from_environment(environment.map(pair));
    if let Some((name, value)) = flag.map(pair) {
        variables.set_by_flag(name, value);
    }
    for file in files {
        read_var_file(&Source::read("vars", file.as_bytes()).unwrap(), &mut variables).unwrap();
    }
    variables
}

fn convert_two(variables: &Variables) -> Result<String, String> {
    convert_all(&[("web", job("web").as_bytes()), ("vars", job("variables").as_bytes())], variables)
}

#[test]
fn a_flag_overrides_the_last_file_and_a_file_overrides_the_environment() {
    let (environment, files) = (Some("NOMAD_VAR_env=a"), [r#"env = "b""#, r#"{"env": "c"}"#]);
    for (given, name) in [
        (variables(Some("env=a"), &[], None), "staging"),
        (variables(environment, &[], None), "a"),
        (variables(environment, &files[..1], None), "b"),
        (variables(environment, &files, None), "c"),
        (variables(environment, &files, Some("env=d")), "d"),
    ] {
        let output = convert_two(&given).unwrap();
        assert!(output.contains(&format!("name: billing-{name}\n")), "{name}: {output}");
    }
}

#[test]
fn a_variable_that_no_file_declares_is_reported_unless_it_is_the_environments() {
    let refusal = convert_two(&variables(None, &[], Some("evn=a"))).unwrap_err();
    assert!(refusal.starts_with("--var evn: no file declares"), "{refusal}");
    let output = convert_two(&variables(None, &["evn = 1"], None)).unwrap();
    assert!(output.contains("# warning: evn in vars: no file declares"), "{output}");
    let output = convert_two(&variables(Some("NOMAD_VAR_evn=a"), &[], None));
    assert_eq!(output, convert_two(&Variables::default()));
}

#[test]
fn a_mistake_in_a_variable_file_is_refused_with_its_place() {
    for (text, expected) in [
        ("a = 1\nenv = prod", "vars:2:1: env: put this text in quotes"),
        ("variable \"env\" {}", "vars:1:1: a variable file has no blocks"),
        ("{\"env\": }", "vars:1:9: this is not one JSON object"),
    ] {
        let file = Source::read("vars", text.as_bytes()).unwrap();
        let refusal = read_var_file(&file, &mut Variables::default()).unwrap_err().to_string();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn a_job_has_the_same_resources_whatever_is_converted_with_it() {
    let [a, b] = ["\"a\"", "\"b\""].map(|id| service(r#"name = "api""#).replace("\"j\"", id));
    let [alone_a, alone_b] = [&a, &b].map(|job| convert_one(job).unwrap());
    assert!(alone_a.contains("metadata:\n  name: a-g-api\nspec:\n  name: api\n"), "{alone_a}");
    assert!(alone_b.contains("metadata:\n  name: b-g-api\nspec:\n  name: api\n"), "{alone_b}");

    let together = convert_all(&[("b", b.as_bytes()), ("a", a.as_bytes())], &Variables::default());

    assert_eq!(together.unwrap(), alone_b + &alone_a);
}

#[test]
fn two_files_that_would_replace_each_other_get_a_warning() {
    let web = job("web");
    let files = [("staging", web.as_bytes()), ("prod", web.as_bytes())];
    let output = convert_all(&files, &Variables::default()).unwrap();
    for what in
        ["ServiceRegistration shop-web-storefront", "CheckRestart shop-web-storefront", "name=shop"]
    {
        assert!(output.contains(&format!("{what} also comes from staging")), "{output}");
    }
}

#[test]
fn two_jobs_collide_only_if_their_names_are_alike_in_ascii() {
    let long = "a".repeat(70);
    for (ids, name, collide) in [
        (["東", "西"], "s", false),
        ([&format!("{long}1"), &format!("{long}2")], "s", false),
        (["a_b", "a.b"], "s", true),
        (["api", "api-worker"], "api-worker", true),
    ] {
        let job = service(&format!("name = {name:?}"));
        let [a, b] = ids.map(|id| job.replace("\"j\"", &format!("\"{id}\"")));
        let output =
            convert_all(&[("a", a.as_bytes()), ("b", b.as_bytes())], &Variables::default());
        assert_eq!(output.unwrap().contains("also comes from a"), collide, "{ids:?}");
    }
}

#[test]
fn no_given_variable_overrides_a_local() {
    let job = format!("locals {{ a = \"own\" }}\n{}", service("name = local.a"));
    for given in ["NOMAD_VAR_=zz", "NOMAD_VAR_a=zz", "NOMAD_VAR_local.a=zz"] {
        let output = convert_all(&[("job", job.as_bytes())], &variables(Some(given), &[], None));
        assert!(output.unwrap().contains("name: own\n"), "{given}");
    }
}
