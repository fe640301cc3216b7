{{- define "proconsul.servicesRules" }}
# Follow the Service that a registration's serviceRef names.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
{{- end }}

{{- define "proconsul.gatesRules" }}
# Set the condition of the readiness gate.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
{{- end }}

{{- define "proconsul.scriptsRules" }}
# Run script checks. Opening the WebSocket is a get, and newer API servers also ask for create.
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
{{- end }}

{{- define "proconsul.restartsRules" }}
# Delete a pod that stays unhealthy.
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
# Restart with `action: Evict`.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
# Ask a pod that gave no answer for a second opinion, before restarting it.
- apiGroups: [""]
  resources: [pods/portforward]
  verbs: [get, create]
{{- end }}

{{- define "proconsul.inPlaceRules" }}
# Restart one container, by giving its image another name.
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}

{{- define "proconsul.podRules" }}
# Watch pods to register them, and read one afresh before acting on it.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
{{- range $right, $where := omit (include "proconsul.rbac" . | fromYaml) "create" }}
{{- if and (kindIs "bool" $where) $where }}
{{- include (printf "proconsul.%sRules" $right) $ }}
{{- end }}
{{- end }}
# Say what happened, on pods and on the two kinds.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- if include "proconsul.usesWorkloadTokens" . }}
# Log in to Consul as each pod's service account.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "proconsul.clusterRules" }}
# Find each node's agent, fill in ${node.…}, and restart nothing on a node that is not ready.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
{{- if not .Values.ownerId }}
# This namespace's UID is the owner ID.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}
# Read registrations, and add and remove the finalizer. The two kinds are always granted for the
# whole cluster: a namespace that is being deleted loses its RoleBindings while finalizers still stand.
- apiGroups: [proconsul.dev]
  resources: [serviceregistrations]
  verbs: [get, list, watch, patch]
# Read restart policies.
- apiGroups: [proconsul.dev]
  resources: [checkrestarts]
  verbs: [get, list, watch]
# Report status, and record each restart before it starts.
- apiGroups: [proconsul.dev]
  resources: [serviceregistrations/status, checkrestarts/status]
  verbs: [patch]
{{- if .Values.namespaces }}
# Say so on a resource in a namespace that nobody watches.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}
{{- if not .Values.namespaces }}
{{- include "proconsul.podRules" . }}
{{- end }}
{{- end }}

{{- define "proconsul.leaderRules" }}
# Start the first election. Kubernetes cannot limit a create to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
# Take, renew and release the leader's Lease.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "proconsul.fullname" . | quote }}]
  verbs: [get, update]
{{- if include "proconsul.usesWorkloadTokens" . }}
# Keep the workloads' Consul tokens for the next leader.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "proconsul.tokensSecretName" . | quote }}]
  verbs: [get, patch]
{{- end }}
{{- end }}

{{- $name := include "proconsul.globalName" . }}
{{- include "proconsul.grant" (dict "root" . "name" $name "rules" "proconsul.clusterRules") }}
{{- include "proconsul.grant" (dict "root" . "name" (print $name ":leader") "rules" "proconsul.leaderRules" "namespace" .Release.Namespace) }}
{{- range .Values.namespaces }}
{{- include "proconsul.grant" (dict "root" $ "name" $name "rules" "proconsul.podRules" "namespace" .) }}
{{- end }}
{{- /* A right that is limited to a list of namespaces has a Role of its own in each. */}}
{{- range $right, $where := omit (include "proconsul.rbac" . | fromYaml) "create" }}
{{- range ternary $where list (kindIs "slice" $where) }}
{{- if and $.Values.namespaces (not (has . $.Values.namespaces)) }}
{{- fail (printf "rbac.%s names the namespace %s, which is not watched; add it to namespaces, or remove it" $right .) }}
{{- end }}
{{- include "proconsul.grant" (dict "root" $ "name" (print $name ":" (kebabcase $right)) "rules" (printf "proconsul.%sRules" $right) "namespace" .) }}
{{- end }}
{{- end }}
