//! Writes that share a transaction must leave the catalog as they would have alone.

use std::ops::Range;

use futures::future::join_all;

use super::{
    recorded::{Recorded, id, node, registration},
    *,
};
use crate::{model::problem::Problem, testing::scripted_consul::Fault};

const ANY: &str = "";
const TXN: &str = "/v1/txn";
const ALONE: &str = "/catalog/register";

impl Recorded {
    /// Makes a write for each of these pods, all at once. Gives the pods whose write was not done.
    async fn together(
        &self,
        numbers: Range<usize>,
        write: impl Fn(usize) -> Write,
    ) -> Vec<(usize, Result<Written, Reason>)> {
        let outcomes = join_all(numbers.clone().map(|it| self.write(it, write(it)))).await;
        let reasons = outcomes.into_iter().map(|it| it.map_err(|problem: Problem| problem.reason));
        numbers.zip(reasons).filter(|(_, outcome)| *outcome != Ok(Written::Done)).collect()
    }

    /// All that Consul has of the service, apart from when it was written.
    async fn stored(&self) -> Value {
        fn strip(value: &mut Value) {
            if let Some(fields) = value.as_object_mut() {
                fields.retain(|name, _| !name.ends_with("Index"));
                fields.values_mut().for_each(strip);
            }
            value.as_array_mut().into_iter().flatten().for_each(strip);
        }
        let mut instances = self.consul.agent.get("health/service/web").await;
        strip(&mut instances);
        instances
    }
}

fn plain(number: usize) -> Write {
    let check = json!({"name": "up", "notes": "kept", "tcp": {}});
    let weights = json!({"passing": 5, "warning": 0});
    let fields =
        json!({"tags": ["b", "a"], "meta": {"k": ""}, "weights": weights, "checks": [check]});
    Write::Register(registration(number, fields))
}

fn warning(_: usize) -> Write {
    Write::UpdateCheck { name: "up".into(), result: Status::Warning.saying("so-so") }
}

#[tokio::test]
async fn writes_that_come_together_take_a_few_calls_and_store_what_they_would_alone() {
    let (batched, alone) = tokio::join!(Recorded::start(), Recorded::start());
    for write in [plain, warning] {
        batched.calls([]);
        assert_eq!(batched.together(0..20, write).await, []);
        let [calls, transactions] = batched.calls([ANY, TXN]);
        assert!(transactions > 0 && calls < 20, "{transactions} transactions among {calls} calls");
        for number in 0..20 {
            alone.write(number, write(number)).await.unwrap();
        }
        assert_eq!(alone.calls([TXN]), [0]);
        assert_eq!(batched.stored().await, alone.stored().await);
    }
}

#[tokio::test]
async fn what_an_old_consul_would_drop_from_a_transaction_is_written_alone() {
    let rig = Recorded::start().await;
    let fields =
        [json!({"connect": {"native": true}}), json!({"taggedAddresses": {"wan": "web.test:443"}})];
    let write = |number: usize| Write::Register(registration(number, fields[number / 2].clone()));

    assert_eq!(rig.together(0..4, write).await, []);

    let stored = rig.stored().await;
    let service = |number: usize| &stored[number]["Service"];
    assert_eq!([0, 1].map(|it| &service(it)["Connect"]["Native"]), [true; 2]);
    assert_eq!([2, 3].map(|it| &service(it)["TaggedAddresses"]["wan"]["Port"]), [443; 2]);
}

#[tokio::test]
async fn a_service_that_consul_skips_in_silence_gets_its_error_and_holds_up_no_other() {
    for mirrors_readiness in [true, false] {
        let rig = Recorded::start().await;
        let write = |number| {
            let mut write = registration(number, json!({"mirrorReadiness": mirrors_readiness}));
            if number == 1 {
                Arc::make_mut(&mut write.instance).service.meta.set("consul-reserved", "");
            }
            Write::Register(write)
        };

        assert_eq!(rig.together(0..4, write).await, [(1, Err(Reason::ConsulError))]);
        assert_eq!(rig.stored().await.as_array().unwrap().len(), 3);
    }
}

#[tokio::test]
async fn no_transaction_writes_to_a_node_that_an_agent_has_taken_since_it_was_seen() {
    let rig = Recorded::start().await;
    assert_eq!(rig.together(0..4, plain).await, []);
    let agent = "11111111-2222-3333-4444-555555555555";
    rig.by_hand("register", 1, json!({"ID": agent})).await;

    assert_eq!(rig.together(4..8, plain).await, [(5, Err(Reason::NodeTaken))]);

    let taken = rig.consul.agent.get(&format!("catalog/node/{}", node(1))).await;
    assert_eq!(taken["Node"]["ID"], agent);
    assert_eq!(taken["Services"].as_object().unwrap().len(), 1);
}

#[tokio::test]
async fn a_node_that_someone_has_given_meta_keeps_it() {
    let rig = Recorded::start().await;
    rig.by_hand("register", 1, json!({"NodeMeta": {"rack": "7"}})).await;
    rig.registry.read_catalog(None).await.unwrap();

    assert_eq!(rig.together(0..4, plain).await, []);

    let found = rig.consul.agent.get(&format!("catalog/node/{}", node(1))).await;
    assert_eq!(found["Node"]["Meta"], json!({"rack": "7"}));
}

#[tokio::test]
async fn a_result_among_others_does_not_bring_back_a_check_that_has_gone() {
    let rig = Recorded::start().await;
    assert_eq!(rig.together(0..4, plain).await, []);
    rig.by_hand("deregister", 2, json!({"CheckID": id(2).check("up")})).await;

    assert_eq!(rig.together(0..4, warning).await, [(2, Ok(Written::Missing))]);

    assert_eq!(rig.consul.agent.get("health/state/warning").await.as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_transaction_that_is_refused_as_too_much_is_not_followed_by_a_call_for_each_write() {
    let rig = Recorded::start().await;
    rig.consul.proxy.script.once(TXN, Fault::Reply(429, "rate limit exceeded"));

    let refused = [0, 1, 2].map(|number| (number, Err(Reason::ConsulRateLimited)));
    assert_eq!(rig.together(0..3, plain).await, refused);
    assert_eq!(rig.calls([ALONE]), [0]);
}
