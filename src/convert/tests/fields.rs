//! Holds that no field of a Nomad job is lost in silence.
//!
//! Nomad prints every field of a block, set or not, so the JSON in `tests/jobs/json` is the list of
//! its fields. Each field is given other values, and one of them must change the resources or the
//! warnings. When a newer Nomad adds a field, this test fails until someone decides what it means.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::*;

/// The fields that bear on no address, health or shutdown, under the key of their block.
const UNRELATED: [(&str, &str); 12] = [
    // The server's records, where the job is placed, and when it starts.
    (
        "Job",
        "Affinities AllAtOnce Constraints CreateIndex Datacenters DispatchIdempotencyToken \
         Dispatched JobModifyIndex ModifyIndex Multiregion Namespace NodePool NomadTokenID \
         ParameterizedJob ParentID Payload Periodic Priority Region Spreads Stable Status \
         StatusDescription Stop SubmitTime UI VaultNamespace Version VersionTag",
    ),
    ("TaskGroups", "Affinities Constraints Count EphemeralDisk Scaling Spreads Volumes"),
    (
        "Tasks",
        "Actions Affinities Artifacts Constraints DispatchPayload Identities Identity LogConfig \
         ScalingPolicies Secrets User Vault VolumeMounts",
    ),
    ("Resources", "CPU Cores Devices DiskMB IOPS MemoryMB MemoryMaxMB NUMA SecretsMB"),
    // How many instances a rollout replaces at once.
    ("Update", "AutoPromote Canary MaxParallel Stagger"),
    ("RestartPolicy", "RenderTemplates"),
    // The period of `Attempts`, which has the warning.
    ("ReschedulePolicy", "Interval"),
    ("Reschedule", "Interval"),
    // One matters only if it overrides a key of `Env` that a service uses, which has its own test.
    ("Tasks", "Templates"),
    // Nomad ignores it.
    ("Networks", "MBits"),
    // Only a server sets it, for the proxies that it adds.
    ("Tasks", "Kind"),
    // The number that the scheduler will choose.
    ("DynamicPorts", "Value"),
];

/// Maps whose keys are the user's, and blocks that get one warning for all that is in them.
/// The options in a driver's `Config` are judged by their names, which has its own test.
const TAKEN_WHOLE: &str = "CanaryMeta Config Env Header Meta TaggedAddresses \
    CNI DNS Disconnect Expose Gateway Identity MeshGateway Migrate SidecarTask TransparentProxy";

/// The words that some field takes.
const WORDS: &str = "other host alloc manual batch constant delay ignore warning https nomad tcp \
    poststop exec 8";

/// Each field, with the job and the JSON pointer of every place that has it.
type Fields = BTreeMap<(String, String), Vec<(usize, String)>>;

fn collect(job: usize, block: &str, pointer: &str, value: &Value, fields: &mut Fields) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(job, block, &format!("{pointer}/{index}"), item, fields);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{key}");
        fields.entry((block.into(), key.clone())).or_default().push((job, pointer.clone()));
        if !is_unrelated(block, key) && !TAKEN_WHOLE.split_whitespace().any(|it| it == key) {
            collect(job, key, &pointer, inner, fields);
        }
    }
}

fn is_unrelated(block: &str, key: &str) -> bool {
    UNRELATED.iter().any(|(it, keys)| *it == block && keys.split_whitespace().any(|it| it == key))
}

fn other_values() -> Vec<Value> {
    let mut values = vec![json!(null), json!(true), json!(7), json!(7_000_000_000_u64)];
    values.extend(WORDS.split_whitespace().map(Value::from));
    values.extend([json!(["a"]), json!({"a": "b"}), json!({"a": ["b"]})]);
    values.push(json!({"Namespace": "a", "Delay": 7_000_000_000_u64}));
    values.push(json!({"Networks": [{"Mode": "none"}]}));
    values
}

#[test]
fn every_field_of_nomad_is_carried_over_or_named_in_a_warning() {
    let printed =
        job_names().into_iter().flat_map(|it| ["run", "inspect"].map(|form| json_of(&it, form)));
    let mut jobs: Vec<_> = printed.flatten().collect();
    // The small jobs convert soonest.
    jobs.sort_by_key(String::len);
    let meanings: Vec<_> = jobs.iter().map(|job| meaning(job).unwrap()).collect();
    let jobs: Vec<Value> = jobs.iter().map(|job| serde_json::from_str(job).unwrap()).collect();
    let mut fields = Fields::new();
    for (index, job) in jobs.iter().enumerate() {
        collect(index, "Job", "/Job", &job["Job"], &mut fields);
    }

    let is_noticed = |index: usize, pointer: &str, value: &Value| {
        let mut job = jobs[index].clone();
        let old = std::mem::replace(job.pointer_mut(pointer).unwrap(), value.clone());
        old != *value && meaning(job.to_string()).is_ok_and(|it| it != meanings[index])
    };
    let mut silent = BTreeSet::new();
    for ((block, key), places) in
        fields.iter().filter(|((block, key), _)| !is_unrelated(block, key))
    {
        // A field is most likely to matter where a job sets it.
        let mut places = places.clone();
        places.sort_by_key(|(job, at)| value::is_nothing(jobs[*job].pointer(at).unwrap()));
        let values = other_values();
        if !places.iter().any(|(job, at)| values.iter().any(|it| is_noticed(*job, at, it))) {
            silent.insert(format!("{block}.{key}"));
        }
    }
    assert!(silent.is_empty(), "these change neither a resource nor a warning: {silent:?}");

    for (block, keys) in UNRELATED {
        for key in keys.split_whitespace() {
            assert!(fields.contains_key(&(block.into(), key.into())), "Nomad has no {block}.{key}");
        }
    }
}
