//! The `ServiceMonitor`, the alerts and the dashboard fit what the controller serves.

use std::collections::BTreeSet;

use crate::{release::*, support::*};

fn render_with(metrics: &Value) -> Result<Vec<Value>, String> {
    let on = json!({"enabled": true});
    let all = json!({"serviceMonitor": on, "prometheusRule": on, "dashboard": on});
    render(&json!({"metrics": merged(all, metrics)}))
}

#[track_caller]
fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    let [object] = found.try_into().unwrap();
    object
}

fn alerts(objects: &[Value]) -> &[Value] {
    items(&only(objects, "PrometheusRule")["spec"]["groups"][0]["rules"])
}

/// What a query needs to be served: each metric, and each metric with each label value that it asks for.
fn needs(query: &str) -> Vec<String> {
    let mut needs = Vec::new();
    for (start, _) in query.match_indices("proconsul_") {
        let rest = &query[start..];
        let (name, rest) = rest.split_at(rest.find(['{', ',', ')']).unwrap());
        needs.push(name.to_owned());
        let matchers = rest.strip_prefix('{').map_or("", |rest| rest.split('}').next().unwrap());
        for (label, values) in matchers.split(", ").filter_map(|it| it.split_once('=')) {
            let label = label.trim_end_matches('!');
            // Prometheus adds these two.
            if !["job", "namespace"].contains(&label) {
                let values = values.trim_matches(['~', '"']).split('|');
                needs.extend(values.map(|value| format!("{name}{{{label}={value:?}}}")));
            }
        }
    }
    needs
}

#[test]
fn every_replica_is_scraped_and_serves_all_that_the_alerts_and_the_dashboard_name() {
    let objects = render_with(&json!({})).unwrap();
    let dashboard = objects.iter().find_map(|it| it["data"]["proconsul.json"].as_str());
    let dashboard: Value = serde_json::from_str(dashboard.unwrap()).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let variables = items(&dashboard["templating"]["list"]).iter().map(|it| &it["query"]);
    let queries = alerts(&objects).iter().chain(targets).map(|it| &it["expr"]).chain(variables);
    let mut needed: BTreeSet<_> = queries.flat_map(|query| needs(text(query))).collect();
    // These exist only for a registration. The faults suite has their alerts fire.
    needed.retain(|metric| !metric.starts_with("proconsul_service_"));
    assert!(needed.contains(r#"proconsul_restarts_held{reason="TooManyUnhealthy"}"#), "{needed:?}");

    // This cluster lacks the Prometheus Operator's CRDs, so the test does what the operator would.
    let mut app = App::new("scraped");
    let release = Release::serving([&mut app]);
    release.install(&json!({"metrics": {"dashboard": {"enabled": true}}}));
    let (service, monitor) = (only(&objects, "Service"), only(&objects, "ServiceMonitor"));
    let labels = &service["metadata"]["labels"];
    assert_eq!(&merged(labels.clone(), &monitor["spec"]["selector"]["matchLabels"]), labels);
    release.ns.create(&merged(service.clone(), &json!({"metadata": {"namespace": null}})));
    let slices = await_that(
        "both replicas",
        || release.ns.list("EndpointSlice"),
        |slices| slices.len() == 1 && items(&slices[0]["endpoints"]).len() == 2,
    );
    let port = &slices[0]["ports"][0];
    assert_eq!(port["name"], monitor["spec"]["endpoints"][0]["port"]);
    let port = serde_json::from_value(port["port"].clone()).unwrap();

    for pod in release.pods() {
        let metrics = Metrics::scrape(forward::forward(&pod, port));
        let missing: Vec<_> = needed.iter().filter(|it| metrics.sum(it).is_none()).collect();
        assert!(missing.is_empty(), "{} does not serve {missing:#?}", pod.name);
    }
}

#[test]
fn metrics_by_service_are_opt_in_and_their_alerts_keep_the_teams_namespace() {
    let flags = |metrics: Value| json!(render_with(&metrics).unwrap()).to_string();
    assert!(!flags(json!({})).contains("--metrics-by-service"));
    assert!(flags(json!({"byService": {"enabled": true}})).contains("--metrics-by-service=500"));

    let objects = render_with(&json!({})).unwrap();
    for alert in alerts(&objects) {
        let is_the_teams = text(&alert["labels"]["namespace"]).contains("registration_namespace");
        assert_eq!(is_the_teams, text(&alert["expr"]).contains("proconsul_service_"), "{alert}");
    }
}

#[test]
fn the_docs_list_every_alert() {
    let page = std::fs::read_to_string(tools::repository("docs/metrics.md")).unwrap();
    let objects = render_with(&json!({})).unwrap();

    let names = alerts(&objects).iter().map(|alert| text(&alert["alert"]));

    let listed = page.split('`').filter(|word| word.starts_with("Proconsul"));
    assert_eq!(listed.collect::<BTreeSet<_>>(), names.collect());
}

#[test]
fn alerts_pick_the_releases_own_series_and_can_be_left_out_by_name() {
    let rule = |fields: Value| render_with(&json!({"prometheusRule": fields}));
    let all_pick = |objects: &[Value], selector: &str| {
        alerts(objects).iter().map(|alert| text(&alert["expr"])).all(|query| {
            query.matches("proconsul_").count() == query.matches(&format!("{{{selector}")).count()
        })
    };
    let usual = rule(json!({})).unwrap();
    let service = &only(&usual, "Service")["metadata"];
    assert!(all_pick(
        &usual,
        &format!("job={}, namespace={}", service["name"], service["namespace"])
    ));

    let own = rule(json!({"selector": "app=\"mine\"", "without": ["ProconsulNoLeader"]})).unwrap();
    assert!(all_pick(&own, "app=\"mine\""));
    assert_eq!(alerts(&own).len(), alerts(&usual).len() - 1);

    assert!(
        rule(json!({"without": ["NoLeader"]}))
            .unwrap_err()
            .contains("no alert of the chart: NoLeader")
    );
}
