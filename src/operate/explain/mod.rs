//! `proconsul explain`: why a pod is or is not in Consul, and why it was or will be restarted.

mod explanation;
mod gone;
mod history;
mod living;
mod text;
mod warnings;

pub use self::explanation::Explanation;
use self::history::History;
use super::{
    caller::Caller,
    controller::consult,
    json::{key_of, pod_of},
};
use crate::{
    engine::{Change, Update},
    kubernetes::Collection,
    model::{key::Key, time::Timestamp},
};

pub async fn explain(caller: &Caller, name: &str, now: Timestamp) -> Result<Explanation, String> {
    let found = caller.find(Collection::PODS, name).await?;
    let namespace = found.as_ref().map(|pod| key_of(pod).namespace.to_string());
    let namespace = namespace.or(caller.namespace.clone());
    let mut survey = caller.kube.survey(namespace.as_deref()).await;
    let history = History::read(&caller.kube, &survey.cache, namespace.as_deref(), name).await;
    let missing = || gone::no_trace(caller, name);
    let key =
        Key::new(namespace.as_ref().or(history.namespace.as_ref()).ok_or_else(missing)?, name);

    let pod = found.as_ref().map(pod_of).transpose()?;
    if let Some(pod) = &pod {
        survey.cache.apply(Update::Pod(Change::Found(pod.clone())));
    }
    let mut controllers = consult(caller, &survey.cache, [key.namespace.to_string()]).await;
    let controller = controllers.remove(&*key.namespace).ok_or_else(missing)?;

    let mut explanation = Explanation::begin(&key, &survey, controller, history);
    if let Some((object, pod)) = found.zip(pod) {
        living::describe(&mut explanation, &survey, (&object, &pod), now);
        if !explanation.instances.is_empty() {
            let may_set_gate = explanation.controller.of_pod(&key).and_then(|it| it.may_set_gate);
            explanation.warnings =
                warnings::find(&caller.kube, &survey.cache, (&object, &pod), may_set_gate).await;
        }
    } else if !gone::describe(&mut explanation) {
        return Err(missing());
    }
    Ok(explanation)
}
