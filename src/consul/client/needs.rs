//! The ACL right that a request needs. An old Consul's refusal says only "Permission denied".

use serde_json::Value;

use super::request::Request;

/// Gives nothing for a request whose reply Consul filters, and does not refuse for lack of a right.
pub(super) fn right_for(Request { path, body, .. }: &Request) -> Option<String> {
    let body = body.as_ref().unwrap_or(&Value::Null);
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    Some(match path[..] {
        ["agent", "self"] => "agent:read on the agent's node".into(),
        ["agent", "service", "register"] => to_register(&body["Name"], body),
        ["agent", "service", "deregister", _] | ["agent", "check", ..] => ON_THE_SERVICE.into(),
        ["agent", "service", _] | ["txn"] => "service:read on the instance's service".into(),
        ["config", _, name] => format!("service:read on {name:?}"),
        ["catalog", "register"] if body["Service"].is_object() => {
            to_register(&body["Service"]["Service"], &body["Service"])
        }
        ["catalog", "register" | "deregister"] => {
            let is_for_node = ["ServiceID", "CheckID", "Check"].iter().all(|it| body[it].is_null());
            if is_for_node {
                format!("node:write on {}", body["Node"])
            } else {
                ON_THE_SERVICE.into()
            }
        }
        _ => return None,
    })
}

const ON_THE_SERVICE: &str = "service:write on the instance's service";

/// A sidecar needs the right to the service that it stands for, too.
fn to_register(name: &Value, definition: &Value) -> String {
    match &definition["Proxy"]["DestinationServiceName"] {
        Value::Null => format!("service:write on {name}"),
        destination => format!("service:write on {name} and on {destination}"),
    }
}
