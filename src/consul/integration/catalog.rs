//! The catalog as the registry.

use super::*;
use crate::model::registry::{InUse, StatusSource};

const NODE: &str = "proconsul-us-node-1";
const HOUR: Duration = Duration::from_hours(1);

async fn start() -> Rig {
    Rig::on(DevAgent::start().await, "catalog").await
}

impl Rig {
    fn report(&mut self, check: &str, status: Status, output: &str, ttl: Duration) {
        self.state.report(&self.id, &check.into(), status.saying(output), Some(ttl), self.now);
    }

    /// The status, the output and the notes of a check, as Consul has them.
    async fn shown(&self, id: &str) -> [String; 3] {
        let checks = self.consul.get(&format!("health/node/{NODE}")).await;
        let check = checks.as_array().unwrap().iter().find(|check| check["CheckID"] == id).unwrap();
        ["Status", "Output", "Notes"].map(|field| check[field].as_str().unwrap().to_owned())
    }

    async fn has_node(&self) -> bool {
        !self.consul.get(&format!("catalog/node/{NODE}")).await.is_null()
    }
}

#[tokio::test]
async fn all_that_an_agent_takes_is_stored_and_then_nothing_differs() {
    let mut rig = start().await;
    let upstreams = json!([{"destinationName": "db", "localBindPort": 5432, "datacenter": "dc2"}]);
    for fields in [
        json!({"tags": ["b", "a"], "meta": {"k": ""}, "checks": [script("s"), {"name": "h", "http": {}}]}),
        json!({"taggedAddresses": {"wan": "web.test:443"}, "weights": {"passing": 5, "warning": 0}}),
        json!({"address": "::1", "connect": {"native": true}, "enableTagOverride": true}),
        json!({"connect": {"sidecarService": {"port": 21000, "proxy": {"config": {"n": 1}, "upstreams": upstreams}}}}),
    ] {
        assert_ne!(rig.apply(fields.clone()).await, []);
        assert_eq!(rig.resync().await, [], "{fields}");
        assert!(rig.state.entries().all(|(_, entry)| entry.is_in_sync()), "{fields}");
    }
    let proxies = rig.consul.get("health/connect/web").await;
    assert_eq!(proxies[0]["Service"]["ID"], json!(rig.id.sidecar()));
    assert_eq!(proxies[0]["Node"]["Node"], NODE, "this name is stored in Consul");
}

#[tokio::test]
async fn a_status_is_written_at_once_and_new_output_once_a_minute() {
    let mut rig = start().await;
    rig.apply(json!({"checks": [{"name": "up", "notes": "kept", "tcp": {}}]})).await;
    let mut written = Vec::new();
    for n in 0..9 {
        let status = if n < 8 { Status::Passing } else { Status::Warning };
        rig.report("up", status, &format!("run {n}"), HOUR);
        written.push(rig.resync().await.len());
    }
    assert_eq!(written, [1, 0, 0, 0, 0, 0, 1, 0, 1]);
    assert_eq!(rig.shown(&rig.id.check("up")).await, ["warning", "run 8", "kept"]);
}

#[tokio::test]
async fn a_result_runs_out_with_its_ttl_and_is_then_no_evidence() {
    let mut rig = start().await;
    rig.apply(json!({"checks": [script("up")]})).await;
    rig.report("up", Status::Passing, "ok", Duration::from_secs(25));
    let mut written = Vec::new();
    for _ in 0..4 {
        written.push(rig.resync().await.len());
    }
    assert_eq!(written, [1, 0, 1, 0]);
    assert_eq!(rig.shown(&rig.id.check("up")).await, ["critical", "TTL expired", ""]);
    assert_eq!(
        rig.state.entry(&rig.id).unwrap().reading("up").unwrap().source,
        StatusSource::Expired
    );
    rig.report("up", Status::Critical, "broken", HOUR);
    rig.resync().await;
    assert_eq!(rig.shown(&rig.id.check("up")).await, ["critical", "broken", ""]);
}

#[tokio::test]
async fn a_status_that_never_gets_a_result_runs_out_too() {
    let mut rig = start().await;
    let check = json!({"name": "up", "initialStatus": "Passing", "ttl": "20s", "script": {"command": ["x"]}});
    rig.apply(json!({"checks": [check]})).await;
    for expected in [Status::Passing, Status::Critical] {
        rig.resync().await;
        assert_eq!(rig.status("up"), Some(expected));
    }
}

#[tokio::test]
async fn a_sidecars_alias_follows_its_service() {
    let mut rig = start().await;
    let connect = json!({"sidecarService": {"port": 21000}});
    rig.apply(json!({"mirrorReadiness": false, "checks": [script("up")], "connect": connect}))
        .await;
    for status in [Status::Passing, Status::Warning, Status::Critical, Status::Passing] {
        rig.report("up", status, "so", HOUR);
        rig.resync().await;
        assert_eq!(
            rig.shown(&rig.id.sidecar().check("sidecar-alias")).await[0],
            status.to_string()
        );
    }
}

#[tokio::test]
async fn what_is_deleted_by_hand_comes_back_as_it_was() {
    let mut rig = start().await;
    rig.apply(json!({"checks": [script("up")]})).await;
    rig.report("up", Status::Passing, "ok", HOUR);
    rig.resync().await;
    for what in [json!({"Node": NODE, "ServiceID": rig.id}), json!({"Node": NODE})] {
        rig.consul.put("catalog/deregister", &what).await;
        assert!(matches!(rig.resync().await[..], [Write::Register(_)]));
        assert_eq!(rig.shown(&rig.id.check("up")).await, ["passing", "ok", ""]);
    }
}

#[tokio::test]
async fn a_node_goes_only_when_it_is_both_empty_and_unused() {
    let mut rig = start().await;
    let (in_use, unused) =
        (InUse { nodes: ["node-1".into()].into(), ..InUse::default() }, InUse::default());
    rig.apply(json!({})).await;
    rig.registry.remove_empty_nodes(&unused).await.unwrap();
    assert!(rig.has_node().await);
    assert_eq!(rig.write(Write::Deregister).await, Ok(Written::Done));
    rig.registry.remove_empty_nodes(&in_use).await.unwrap();
    assert!(rig.has_node().await);
    rig.registry.remove_empty_nodes(&unused).await.unwrap();
    assert!(!rig.has_node().await);

    let update = Write::UpdateCheck { name: "up".into(), result: Status::Passing.saying("") };
    assert_eq!(rig.write(update).await, Ok(Written::Missing));
    assert!(rig.write(Write::Deregister).await.is_ok() && !rig.has_node().await);
}

#[tokio::test]
async fn a_real_agents_node_is_never_written_even_under_our_name() {
    let consul = DevAgent::start_with(|agent| agent.args(["-node", NODE])).await;
    let mut rig = Rig::on(consul, "catalog").await;
    let index =
        async |rig: &Rig| rig.consul.get(&format!("catalog/node/{NODE}")).await["Services"].clone();
    let before = index(&rig).await;
    rig.apply(json!({})).await;
    assert_eq!(rig.state.entry(&rig.id).unwrap().problem().unwrap().reason, Reason::NodeTaken);
    assert_eq!(rig.write(Write::Deregister).await, Ok(Written::Missing));
    rig.registry.remove_empty_nodes(&InUse::default()).await.unwrap();
    assert_eq!(index(&rig).await, before);
}

#[tokio::test]
async fn maintenance_of_a_node_holds_its_instances() {
    let mut rig = start().await;
    rig.apply(json!({})).await;
    let check =
        json!({"CheckID": "_node_maintenance", "Name": "Maintenance", "Status": "critical"});
    rig.consul
        .put("catalog/register", &json!({"Node": NODE, "SkipNodeUpdate": true, "Check": check}))
        .await;
    assert_eq!(rig.resync().await, []);
    assert!(rig.state.entry(&rig.id).unwrap().in_maintenance());
}
