{{- /*
The purge must come after the controller has gone, or the controller would put everything back. By then
Helm has removed the release's roles and ConfigMap, so the job brings its own, under other names.
*/}}
{{- define "proconsul.purgeClusterRules" }}
# Find each node's agent, and name the pods that still wait for the readiness gate. Not by a Role for
# each watched namespace, since one that has been deleted would stop the hook.
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list]
{{- if not .Values.ownerId }}
# This namespace's UID is the owner ID.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}
# See which installations have a leader, and which namespaces are another owner's.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
# Remove the finalizer.
- apiGroups: [proconsul.dev]
  resources: [serviceregistrations]
  verbs: [get, list, patch]
{{- end }}

{{- if .Values.purgeOnUninstall }}
{{- $name := print (include "proconsul.fullname" . | trunc 57 | trimSuffix "-") "-purge" }}
{{- $roles := print (include "proconsul.globalName" .) ":purge" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- include "proconsul.grant" (dict "root" . "name" $roles "rules" "proconsul.purgeClusterRules" "hook" $first) }}
{{- include "proconsul.grant" (dict "root" . "name" $roles "rules" "proconsul.leaderRules" "hook" $first "namespace" .Release.Namespace) }}
{{- with include "proconsul.config" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "proconsul.labels" $ | nindent 4 }}
  annotations: {{- toYaml $first | nindent 4 }}
data:
  config.yaml: |
    {{- . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
spec:
  backoffLimit: 1
  template:
    metadata:
      # The controller's own, so that the same NetworkPolicies let it reach Consul.
      labels: {{- merge (include "proconsul.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # A pod that failed stays, and its log says what is left.
      restartPolicy: Never
      {{- include "proconsul.pod" (dict "root" . "configMap" $name) | trim | nindent 6 }}
      containers:
        - name: purge
          args:
            {{- include "proconsul.purgeArgs" . | trim | nindent 12 }}
          {{- include "proconsul.container" . | trim | nindent 10 }}
{{- end }}
