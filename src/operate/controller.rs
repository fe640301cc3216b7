//! Puts a question to an installation's leader, or finds out why that cannot be done.

use std::{collections::BTreeMap, net::Ipv4Addr, rc::Rc, slice::from_ref, time::Duration};

use http::{Request, header::HOST};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff;
use kube::api::ListParams;
use serde::Serialize;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{
    advice::Advised,
    caller::Caller,
    installations::{Installations, in_use, is_led, several},
    json::{items, text},
};
use crate::{
    checks::Forwarded,
    engine::Cache,
    kubernetes::{Collection, Contact, Installed, KubeClient},
    model::{
        account::{Account, PodAccount, QUESTION_PATH, Question},
        key::Key,
        text::{excerpt, with_causes},
        time::Timestamp,
    },
};

const PATIENCE: Duration = Duration::from_secs(8);
const LARGEST_ANSWER: usize = 256 << 20;

/// The controller of one namespace, as a command finds it.
#[derive(Debug, Serialize)]
pub struct Controller {
    pub state: State,
    pub message: String,
    #[serde(skip)]
    pub account: Option<Account>,
    /// The pause annotation on its Lease.
    #[serde(skip)]
    pub pause: Option<String>,
    /// With no account, when each registration's status was last written, by its UID.
    #[serde(skip)]
    pub recorded_at: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Answered,
    /// It has a leader, which this caller cannot ask.
    NotAsked,
    Down,
    NotWatching,
    NotInstalled,
    /// The caller may not see its Lease, or has to choose between several.
    Unknown,
}

impl Controller {
    pub fn new(state: State, message: String) -> Self {
        Self { state, message, account: None, pause: None, recorded_at: BTreeMap::new() }
    }

    pub async fn ask(kube: &KubeClient, installed: &Installed, question: &Question) -> Self {
        let Installed { lease, holder, renewed_at, pause, .. } = installed;
        let answer = match &installed.contact {
            Some(contact) => timeout(PATIENCE, put(kube, contact, question))
                .await
                .unwrap_or_else(|_| Err("it did not answer in time".into())),
            None => Err("it is of a release that takes no questions".into()),
        };
        let (state, message) = match &answer {
            Ok(_) => (State::Answered, format!("the leader {holder} has answered")),
            Err(why) if is_led(kube, installed).await => {
                (State::NotAsked, format!("the leader {holder} cannot be asked: {why}"))
            }
            Err(_) => {
                let message =
                    format!("no replica has renewed the Lease {lease} since {renewed_at}");
                (State::Down, message)
            }
        };
        Self { account: answer.ok(), pause: pause.clone(), ..Self::new(state, message) }
    }

    /// The API server notes the time of each write to a status. One that cannot be read proves nothing.
    async fn with_records(mut self, kube: &KubeClient, namespaces: &[String]) -> Self {
        for namespace in namespaces.iter().filter(|_| self.account.is_none()) {
            let all =
                kube.list_json(Collection::REGISTRATIONS, Some(namespace), ListParams::default());
            for registration in all.await.unwrap_or_default() {
                let meta = &registration["metadata"];
                let writes =
                    items(&meta["managedFields"]).iter().filter(|it| it["subresource"] == "status");
                let last =
                    writes.filter_map(|it| text(&it["time"]).parse::<jiff::Timestamp>().ok()).max();
                self.recorded_at.extend(last.map(|time| (text(&meta["uid"]).into(), time.into())));
            }
        }
        self
    }

    pub fn of_pod(&self, pod: &Key) -> Option<&PodAccount> {
        self.account.as_ref()?.pods.iter().find(|it| it.pod == *pod)
    }

    /// Set if nothing looks after the namespace.
    pub fn trouble(&self) -> Option<Advised> {
        let message = &self.message;
        Some(match self.state {
            State::Answered | State::NotAsked | State::Unknown => return None,
            State::Down => Advised::new(
                "ControllerDown",
                format!("{message}, so nothing is registered, checked or restarted"),
                "start the controller; proconsul check looks at its pods",
            ),
            State::NotWatching => Advised::new(
                "NamespaceNotWatched",
                message,
                "add the namespace to the chart's namespaces, or to --namespaces",
            ),
            State::NotInstalled => Advised::new(
                "NotInstalled",
                message,
                "install proconsul; if it is installed, proconsul check says why it has never led",
            ),
        })
    }

    /// Set if what is shown comes from statuses, though the controller may be well.
    pub fn caveat(&self) -> Option<String> {
        matches!(self.state, State::NotAsked | State::Unknown).then(|| {
            format!(
                "this is what the controller has recorded, with no countdowns, since {}",
                self.message
            )
        })
    }
}

/// Asks the controller of each namespace about the objects that the caller has read there.
pub async fn consult(
    caller: &Caller,
    cache: &Cache,
    namespaces: impl IntoIterator<Item = String>,
) -> BTreeMap<String, Rc<Controller>> {
    let installations = Installations::find(caller).await;
    let (mut groups, mut controllers) =
        (BTreeMap::<Vec<&Key>, Vec<String>>::new(), BTreeMap::new());
    for namespace in namespaces {
        let watching = installations.watching(Some(&namespace));
        if watching.is_empty() {
            let controller = absent(&installations, &namespace);
            let controller = controller.with_records(&caller.kube, from_ref(&namespace)).await;
            controllers.insert(namespace, Rc::new(controller));
        } else {
            groups
                .entry(watching.iter().map(|it| &it.lease).collect())
                .or_default()
                .push(namespace);
        }
    }
    for namespaces in groups.into_values() {
        let watching = installations.watching(namespaces.first().map(String::as_str));
        let controller = match &*in_use(&caller.kube, &watching).await {
            [only] => Controller::ask(&caller.kube, only, &question(cache, &namespaces)).await,
            all => Controller::new(State::Unknown, several(all)),
        };
        let controller = Rc::new(controller.with_records(&caller.kube, &namespaces).await);
        controllers.extend(namespaces.into_iter().map(|name| (name, controller.clone())));
    }
    controllers
}

/// For a namespace that no installation is seen to watch.
pub fn absent(Installations { found, hidden }: &Installations, namespace: &str) -> Controller {
    let describe = |it: &Installed| {
        let watched = it.namespaces.as_deref().unwrap_or_default().join(", ");
        format!("{} watches only {watched}", it.lease)
    };
    let known = found.iter().take(3).map(describe).collect::<Vec<_>>().join("; ");
    match hidden {
        Some(why) if found.is_empty() => {
            Controller::new(State::Unknown, format!("its Lease cannot be read: {why}"))
        }
        Some(_) => Controller::new(
            State::Unknown,
            format!("no installation that you may see watches the namespace {namespace}: {known}"),
        ),
        None if found.is_empty() => Controller::new(
            State::NotInstalled,
            "no Lease of proconsul was found, so no controller has run here".into(),
        ),
        None => Controller::new(
            State::NotWatching,
            format!("no installation watches the namespace {namespace}: {known}"),
        ),
    }
}

fn question(cache: &Cache, namespaces: &[String]) -> Question {
    let mut question = Question::default();
    for namespace in namespaces {
        let uids = &mut question.uids;
        uids.extend(cache.pods.within(namespace).map(|it| it.uid.to_string()));
        uids.extend(cache.registrations.within(namespace).map(|it| it.meta.uid.clone()));
        uids.extend(cache.policies.within(namespace).map(|it| it.meta.uid.clone()));
        uids.extend(cache.services.within(namespace).map(|it| it.uid.clone()));
    }
    question
}

async fn put(kube: &KubeClient, contact: &Contact, question: &Question) -> Result<Account, String> {
    let Contact { host, port, .. } = contact;
    if let Some(namespace) = &contact.namespace {
        let way = Forwarded::to(kube.client.clone(), &Key::new(namespace, host));
        return exchange(way.connect(*port).await?, question).await;
    }
    if hostname::get().ok().is_none_or(|own| own != **host) {
        return Err(format!(
            "it runs outside the cluster, and answers only on its own host, {host}"
        ));
    }
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).await;
    exchange(socket.map_err(|error| error.to_string())?, question).await
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    question: &Question,
) -> Result<Account, String> {
    let call = async {
        let body = Full::new(Bytes::from(serde_json::to_vec(question)?));
        let request = Request::post(QUESTION_PATH).header(HOST, "localhost").body(body)?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await?.to_bytes();
        if !head.status.is_success() {
            let said = excerpt(&String::from_utf8_lossy(&body));
            return Err(format!("{}: {said}", head.status).into());
        }
        Ok(serde_json::from_slice(&body)?)
    };
    call.await.map_err(|error: Box<dyn std::error::Error + Send + Sync>| with_causes(&*error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_called_unwatched_only_by_a_caller_who_sees_every_lease() {
        let other = Installed { namespaces: Some(vec!["other".into()]), ..Installed::default() };
        for (found, hidden, expected) in [
            (vec![other.clone()], None, State::NotWatching),
            (vec![other], Some("forbidden"), State::Unknown),
            (vec![], None, State::NotInstalled),
            (vec![], Some("forbidden"), State::Unknown),
        ] {
            let installations = Installations { found, hidden: hidden.map(String::from) };
            assert_eq!(absent(&installations, "shop").state, expected);
        }
    }
}
