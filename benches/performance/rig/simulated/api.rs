//! As much of an API server as the controller uses: lists, watches, its own writes and the Lease.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    objects::{self, NAMESPACE, PodTemplate, Size},
    server::{Call, Caller, Connections, Service},
};
use crate::{rig::manifests, support::merged};

const PODS: usize = 0;
const NODES: usize = 1;
const REGISTRATIONS: usize = 2;
const POLICIES: usize = 3;
const PLURALS: [&str; 4] = ["pods", "nodes", "serviceregistrations", "checkrestarts"];

pub struct Api {
    size: Size,
    pod: PodTemplate,
    /// Registrations, and then policies.
    resources: [Vec<Resource>; 2],
    version: u64,
    /// For each kind, every event so far with its version.
    events: [Vec<(u64, String)>; 4],
    watches: Vec<Watch>,
    lease: Option<Value>,
    /// When the Lease was written, and for which holder.
    pub renewals: Vec<(Instant, String)>,
    /// To anything but the Lease.
    pub writes: usize,
}

struct Resource {
    kind: &'static str,
    spec: String,
    version: u64,
    finalizers: String,
    status: String,
    /// The pods that its status shows as passing, or as watched.
    reported: usize,
}

struct Watch {
    caller: Caller,
    kind: usize,
    /// How many of the kind's events it has had.
    sent: usize,
    ends: Instant,
}

impl Api {
    pub fn new(size: Size, health_port: u16) -> Self {
        let of_apps = |kind, manifest: &dyn Fn(&str) -> Value| {
            let resource = |app| Resource {
                kind,
                spec: manifest(&objects::app_name(app))["spec"].to_string(),
                version: 1,
                finalizers: "[]".into(),
                status: "null".into(),
                reported: 0,
            };
            (0..size.apps).map(resource).collect()
        };
        // A default of the CRD, by which the controller knows that the CRD is current.
        let policy =
            |app: &str| merged(manifests::policy(app), &json!({"spec": {"secondOpinion": true}}));
        Self {
            size,
            pod: PodTemplate::new(health_port),
            resources: [
                of_apps("ServiceRegistration", &manifests::registration),
                of_apps("CheckRestart", &policy),
            ],
            version: 1,
            events: Default::default(),
            watches: Vec::new(),
            lease: None,
            renewals: Vec::new(),
            writes: 0,
        }
    }

    pub fn pod_bytes(&self) -> usize {
        let mut pod = String::new();
        self.pod.write(self.size, 0, 1, &mut pod);
        pod.len()
    }

    /// Whether the statuses show every pod as passing and as watched.
    pub fn is_reported(&self) -> bool {
        let total = |all: &Vec<Resource>| all.iter().map(|it| it.reported).sum::<usize>();
        self.resources.iter().all(|all| total(all) == self.size.pods)
    }

    /// Tells the watches of a pod beyond the cluster's size, which no list will have.
    pub fn announce_pod(&mut self, event: &str, number: usize) {
        self.version += 1;
        let mut pod = String::new();
        self.pod.write(self.size, number, self.version, &mut pod);
        self.record(PODS, event, &pod);
    }

    fn record(&mut self, kind: usize, event: &str, object: &str) {
        let line = format!("{{\"type\":\"{event}\",\"object\":{object}}}\n");
        self.events[kind].push((self.version, format!("{:x}\r\n{line}\r\n", line.len())));
    }

    fn resource(&self, kind: usize, app: usize) -> String {
        let Resource { kind, spec, version, finalizers, status, .. } =
            &self.resources[kind - REGISTRATIONS][app];
        let (name, uid) = (objects::app_name(app), objects::uid(app));
        format!(
            r#"{{"apiVersion":"proconsul.dev/v1alpha1","kind":"{kind}","metadata":{{"name":"{name}","namespace":"{NAMESPACE}","uid":"{uid}","generation":1,"resourceVersion":"{version}","finalizers":{finalizers}}},"spec":{spec},"status":{status}}}"#
        )
    }

    fn list(&self, kind: usize, call: &Call<'_>) -> String {
        let number = |name| call.parameter(name).map(|text| text.parse::<usize>().unwrap());
        let count = [self.size.pods, self.size.nodes, self.size.apps, self.size.apps][kind];
        let first = number("continue").unwrap_or(0);
        let end = number("limit").map_or(count, |limit| count.min(first + limit));
        // A later page may be newer than the first, so the watch replays all that has ever happened.
        let version = if matches!(kind, PODS | NODES) { self.version } else { 1 };
        let next = if end < count { format!(r#","continue":"{end}""#) } else { String::new() };
        let mut page = format!(r#"{{"metadata":{{"resourceVersion":"{version}"{next}}},"items":["#);
        for number in first..end {
            page += if number == first { "" } else { "," };
            match kind {
                PODS => self.pod.write(self.size, number, 1, &mut page),
                NODES => page += &objects::node(number),
                _ => page += &self.resource(kind, number),
            }
        }
        page + "]}"
    }

    fn watch(&mut self, kind: usize, call: &Call<'_>, out: &mut Connections) {
        let number = |name| call.parameter(name).unwrap().parse::<u64>().unwrap();
        let (since, lasts) =
            (number("resourceVersion"), Duration::from_secs(number("timeoutSeconds")));
        let sent = self.events[kind].partition_point(|(version, _)| *version <= since);
        self.watches.push(Watch { caller: call.caller, kind, sent, ends: Instant::now() + lasts });
        out.send(call.caller, &["HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n"]);
    }

    /// A merge patch sets the finalizers, and a JSON patch the status. Each names a version.
    fn patch(&mut self, kind: usize, name: &str, body: &str) -> (u16, String) {
        #[derive(Deserialize)]
        struct Operation<'a> {
            #[serde(borrow)]
            value: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Counts {
            #[serde(default, alias = "watchedPods")]
            passing: usize,
        }
        let app = name.rsplit_once('-').unwrap().1.parse().unwrap();
        let resource: &mut Resource = &mut self.resources[kind - REGISTRATIONS][app];
        if !body.contains(&format!("\"{}\"", resource.version)) {
            return refusal(409);
        }
        if let Ok([_, Operation { value }]) = serde_json::from_str::<[Operation; 2]>(body) {
            resource.status = value.get().into();
            resource.reported = serde_json::from_str::<Counts>(value.get()).unwrap().passing;
        } else {
            resource.finalizers =
                serde_json::from_str::<Value>(body).unwrap()["metadata"]["finalizers"].to_string();
        }
        self.version += 1;
        resource.version = self.version;
        let object = self.resource(kind, app);
        self.record(kind, "MODIFIED", &object);
        (200, object)
    }

    fn lease(&mut self, call: &Call<'_>) -> (u16, String) {
        if call.method != "GET" {
            let mut lease: Value = serde_json::from_str(call.body).unwrap();
            let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
            if self.lease.as_ref().map(version).unwrap_or_default() != version(&lease) {
                return refusal(409);
            }
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            self.renewals.push((Instant::now(), holder.into()));
            lease["metadata"]["resourceVersion"] = self.renewals.len().to_string().into();
            self.lease = Some(lease);
        }
        self.lease.as_ref().map_or_else(|| refusal(404), |lease| (200, lease.to_string()))
    }
}

impl Service for Api {
    fn answer(&mut self, call: &Call<'_>, out: &mut Connections) {
        let mut segments = call.path.trim_end_matches("/status").rsplit('/');
        let (last, before) = (segments.next().unwrap(), segments.next().unwrap());
        let kind = |plural| PLURALS.iter().position(|it| *it == plural);
        let (code, body) = match (call.method, kind(last), kind(before)) {
            _ if last == "leases" || before == "leases" => self.lease(call),
            ("GET", Some(kind), _) if call.parameter("watch").is_some() => {
                self.watch(kind, call, out);
                return self.tick(out);
            }
            ("GET", Some(kind), _) => (200, self.list(kind, call)),
            ("PATCH", _, Some(kind @ (REGISTRATIONS | POLICIES))) => {
                self.writes += 1;
                self.patch(kind, last, call.body)
            }
            ("POST", ..) if last == "selfsubjectaccessreviews" => (
                201,
                merged(
                    serde_json::from_str(call.body).unwrap(),
                    &json!({"status": {"allowed": true}}),
                )
                .to_string(),
            ),
            ("POST", ..) if last == "events" => {
                self.writes += 1;
                (201, call.body.into())
            }
            _ => refusal(404),
        };
        out.reply(call.caller, code, "", &body);
        self.tick(out);
    }

    fn tick(&mut self, out: &mut Connections) {
        let now = Instant::now();
        self.watches.retain_mut(|Watch { caller, kind, sent, ends }| {
            for (_, chunk) in &self.events[*kind][*sent..] {
                out.send(*caller, &[chunk]);
                *sent += 1;
            }
            if now >= *ends {
                out.send(*caller, &["0\r\n\r\n"]);
            }
            now < *ends
        });
    }
}

fn refusal(code: u16) -> (u16, String) {
    let reason = if code == 404 { "NotFound" } else { "Conflict" };
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason}).to_string())
}
