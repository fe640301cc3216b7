//! The names that users write or read in manifests, and that must never change.

/// Holds a deleted registration until its instances have left Consul.
pub const FINALIZER: &str = "proconsul.dev/deregister";

/// On a pod or a policy, holds restarts.
pub const PAUSE_ANNOTATION: &str = "proconsul.dev/pause-restarts";

/// With the value `true` on a pod, has the chart's admission policy add the readiness gate.
pub const INJECT_LABEL: &str = "proconsul.dev/inject";

/// The check that follows a pod's readiness.
pub const POD_READY: &str = "pod-ready";

/// The check that dials a sidecar's public listener.
pub const SIDECAR_LISTENING: &str = "sidecar-listening";

/// The check by which a sidecar shares its service's health.
pub const SIDECAR_ALIAS: &str = "sidecar-alias";

/// The type of the pod condition that a readiness gate waits for.
pub const GATE_CONDITION: &str = "proconsul.dev/healthy";

/// The type of the condition that a resource has only while something is wrong that `Ready` does not cover.
pub const DEGRADED: &str = "Degraded";

/// The Consul cluster that the flags define.
pub const DEFAULT_CLUSTER: &str = "default";
/// The one check of an instance that stands for a load balancer.
pub const HEALTHIEST_POD: &str = "healthiest-pod";
