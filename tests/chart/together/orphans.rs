//! What was left behind while no controller ran.

use crate::{release::*, support::*};

/// Services that are not the release's, which the test must take out of the shared agents itself.
struct Bystanders(Vec<(Agent, String)>);

impl Drop for Bystanders {
    fn drop(&mut self) {
        for (agent, id) in &self.0 {
            agent
                .send(http::Method::PUT, &format!("agent/service/deregister/{id}"), &Value::Null)
                .ok();
        }
    }
}

#[test]
fn orphans_are_swept_on_every_node_while_other_peoples_services_survive() {
    let mut app = App::new("orphans");
    let release = Release::serving([&mut app]);
    release.install(&json!({"replicaCount": 1, "extraArgs": ["--resync-interval=1s"]}));
    let doomed = app.run_on_every_node("doomed");
    app.register(&json!({}));
    app.await_exactly(&doomed);
    app.instance(&doomed[0]).await_service(&json!({"Meta": {"proconsul-owner": app.owner}}));
    let mut bystanders = Bystanders(Vec::new());
    for agent in app.consul.agents() {
        agent.put("agent/service/register", &json!({"ID": app.service(), "Name": app.service()}));
        let ids = [app.service().to_owned(), agent.plant_orphan("another-owner", &app.ns.name)];
        bystanders.0.extend(ids.map(|id| (agent.clone(), id)));
    }

    release.scale(0);
    for pod in &doomed {
        pod.object().delete();
        pod.object().await_gone();
        assert!(
            app.instance(pod).is_registered(),
            "stopping the controller deregistered {}",
            pod.name
        );
    }
    release.scale(1);

    // No matched pod is left on any node to lead the controller to its agent.
    for pod in &doomed {
        app.instance(pod).await_gone();
    }
    // A second sweep of each agent shows that the first one has run to its end.
    for agent in app.consul.agents() {
        let orphan = agent.plant_orphan(&app.owner, &app.ns.name);
        await_eq("the orphan's presence", || agent.has(&orphan), &false);
    }
    for (agent, id) in &bystanders.0 {
        assert!(agent.has(id), "{id} was swept");
    }
}
