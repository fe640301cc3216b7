{{- define "proconsul.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "proconsul.fullname" -}}
{{- $name := include "proconsul.name" . }}
{{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- default $full .Values.fullnameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/*
For whatever lives outside the release's namespace, where two releases of one name would collide.
A namespace's name has no dot, so no two releases share this one.
*/}}
{{- define "proconsul.globalName" -}}
{{ include "proconsul.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "proconsul.serviceAccountName" -}}
{{- if .Values.serviceAccount.create }}
{{- default (include "proconsul.fullname" .) .Values.serviceAccount.name }}
{{- else }}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- define "proconsul.selectorLabels" -}}
app.kubernetes.io/name: {{ include "proconsul.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "proconsul.labels" -}}
{{ include "proconsul.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "proconsul.image" -}}
{{- $tag := default .Chart.AppVersion .Values.image.tag }}
{{- /* A values file gives numbers as floats, which would print as 2.0240101e+07. */}}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end }}
{{- printf "%s:%v" .Values.image.repository $tag }}
{{- end }}

{{/*
The file for --config, or nothing when the flags say it all. Empty values are left out: they would
override a flag, and an empty allow would refuse every name.
*/}}
{{- define "proconsul.config" -}}
{{- $clusters := dict }}
{{- with .Values.consul.allow }}
{{- $_ := set $clusters "default" (dict "allow" .) }}
{{- end }}
{{- range $name, $values := .Values.clusters }}
{{- if and (ne $name "default") (not $values.address) (ne (default "" $values.mode) "none") }}
{{- fail (printf "clusters.%s.address is required, such as http://consul-agent.example.com:8500" $name) }}
{{- end }}
{{- $cluster := default dict (get $clusters $name) }}
{{- range $key, $value := omit $values "tokenSecret" "tlsSecret" }}
{{- if $value }}{{ $_ := set $cluster $key $value }}{{ end }}
{{- end }}
{{- if ($values.tokenSecret).name }}
{{- if $values.tokenFile }}
{{- fail (printf "clusters.%s sets both tokenSecret and tokenFile; remove one" $name) }}
{{- end }}
{{- $_ := set $cluster "tokenFile" (printf "/etc/proconsul/clusters/%s/token/token" $name) }}
{{- end }}
{{- if $values.tlsSecret }}
{{- $_ := set $cluster "tlsDir" (printf "/etc/proconsul/clusters/%s/tls" $name) }}
{{- end }}
{{- $_ := set $clusters $name $cluster }}
{{- end }}
{{- $file := dict }}
{{- with $clusters }}{{ $_ := set $file "clusters" . }}{{ end }}
{{- with (.Values.imports).allow }}{{ $_ := set $file "imports" (dict "allow" .) }}{{ end }}
{{- with (.Values.advertisedChecks).allow }}{{ $_ := set $file "advertisedChecks" (dict "allow" .) }}{{ end }}
{{- with include "proconsul.syncCatalog" . }}{{ $_ := set $file "syncCatalog" (fromYaml .) }}{{ end }}
{{- with $file }}{{ toYaml . }}{{ end }}
{{- end }}

{{/*
The keys of consul-k8s's syncCatalog that are about its own pod and pace, and mean nothing here.
*/}}
{{- define "proconsul.unusedSyncKeys" -}}
affinity annotations consulWriteInterval extraLabels image logLevel metrics nodeSelector priorityClassName resources serviceAccount tolerations
{{- end }}

{{/*
The configuration file's syncCatalog, or nothing while the sync has nothing to do.
*/}}
{{- define "proconsul.syncCatalog" -}}
{{- $sync := deepCopy (default dict .Values.syncCatalog) }}
{{- range $key, $value := $sync.consulNamespaces }}
{{- if not (kindIs "invalid" $value) }}
{{- fail (printf "syncCatalog.consulNamespaces.%s is for Consul Enterprise's namespaces, which proconsul does not support; if you use none, remove consulNamespaces" $key) }}
{{- end }}
{{- end }}
{{- with ($sync.aclSyncToken).secretName }}
{{- fail (printf "syncCatalog.aclSyncToken is not used, since the sync has the token of its cluster; remove it, and set consul.tokenSecret to {name: %s, key: %s}" . (default "token" $sync.aclSyncToken.secretKey)) }}
{{- end }}
{{- range concat (splitList " " (include "proconsul.unusedSyncKeys" .)) (list "consulNamespaces" "aclSyncToken") }}
{{- $_ := unset $sync . }}
{{- end }}
{{- if not $sync.writeNamespace }}{{ $_ := unset $sync "writeNamespace" }}{{ end }}
{{- if or $sync.enabled $sync.cleanupNodeOnRemoval }}{{ toYaml $sync }}{{ end }}
{{- end }}

{{/*
Stops the installation where the controller would refuse to start: catalog mode with no fixed address.
*/}}
{{- define "proconsul.checkModes" -}}
{{- $clusters := default dict .Values.clusters }}
{{- $override := default dict $clusters.default }}
{{- $default := dict "mode" (or $override.mode .Values.consul.mode) "address" (or $override.address .Values.consul.address) }}
{{- $all := dict (ternary "consul" "clusters.default" (empty $override.address)) $default }}
{{- range $name, $values := omit $clusters "default" }}
{{- $_ := set $all (print "clusters." $name) $values }}
{{- end }}
{{- range $path, $values := $all }}
{{- if and (eq (default "" $values.mode) "catalog") (or (not $values.address) (contains "${" $values.address)) }}
{{- fail (printf "catalog mode writes to Consul's servers, so %s.address must be a fixed address with no ${node.…}, such as http://consul-server.consul.svc:8500" $path) }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Not empty when some cluster registers pods with their own tokens.
*/}}
{{- define "proconsul.usesWorkloadTokens" -}}
{{- .Values.consul.workloadAuthMethod | default "" }}
{{- range .Values.clusters }}{{ .workloadAuthMethod | default "" }}{{ end }}
{{- end }}

{{/*
The controller derives this name from that of its Lease.
*/}}
{{- define "proconsul.tokensSecretName" -}}
{{ include "proconsul.fullname" . }}-tokens
{{- end }}

{{/*
The Prometheus Operator makes it the label job of every series.
*/}}
{{- define "proconsul.metricsName" -}}
{{ include "proconsul.fullname" . | trunc 55 | trimSuffix "-" }}-metrics
{{- end }}

{{/*
The values under rbac, as YAML. The defaults are repeated here, because `helm upgrade --reuse-values`
takes none from values.yaml.
*/}}
{{- define "proconsul.rbac" -}}
{{- $rbac := dict "create" true "services" true "gates" true "scripts" true "restarts" true "inPlace" false }}
{{- range $key, $value := .Values.rbac }}{{ $_ := set $rbac $key $value }}{{ end }}
{{- toYaml $rbac }}
{{- end }}

{{/*
Limits an admission policy to a list of namespaces. An empty list means all.
*/}}
{{- define "proconsul.namespaceSelector" -}}
{{- with . -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson . }}
{{- end }}
{{- end }}

{{/*
Not empty if this is an upgrade, and the namespace is missing or being deleted. Takes root and namespace.
Without a cluster, as under `helm template`, no lookup finds anything, not even kube-system.
*/}}
{{- define "proconsul.isGone" -}}
{{- if and .namespace .root.Release.IsUpgrade (ne .namespace .root.Release.Namespace) }}
{{- with lookup "v1" "Namespace" "" .namespace }}
{{- if .metadata.deletionTimestamp }}true{{ end }}
{{- else }}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The namespaces that have gone, of all in which the values ask for a Role, with commas between them.
*/}}
{{- define "proconsul.goneNamespaces" -}}
{{- $rbac := include "proconsul.rbac" . | fromYaml }}
{{- $named := concat (default list .Values.namespaces) (include "proconsul.syncNamespaces" . | fromJsonArray) }}
{{- $named = append $named (include "proconsul.externalNamesNamespace" .) }}
{{- range $rbac }}
{{- if kindIs "slice" . }}{{ $named = concat $named . }}{{ end }}
{{- end }}
{{- $gone := list }}
{{- range uniq $named }}
{{- if and $rbac.create (include "proconsul.isGone" (dict "root" $ "namespace" .)) }}{{ $gone = append $gone . }}{{ end }}
{{- end }}
{{- join ", " $gone }}
{{- end }}

{{/*
A role with its binding to the controller. Takes root, name, rules and, for a Role, namespace.
With hook, a map of annotations, both are Helm hooks. A namespace that has gone gets neither.
*/}}
{{- define "proconsul.grant" }}
{{- if and (include "proconsul.rbac" .root | fromYaml).create (not (include "proconsul.isGone" .)) }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "proconsul.labels" .root | nindent 4 }}
  {{- with .hook }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
rules: {{- include .rules .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "proconsul.labels" .root | nindent 4 }}
  {{- with .hook }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "proconsul.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- /*
Whether the controller may do something to the pods of the request's namespace. Takes root, verb and
subresource. The API server is asked, so that roles which the chart did not make count too, and an
answer that fails counts as yes.
*/}}
{{- define "proconsul.controllerMay" -}}
[authorizer.serviceAccount('{{ .root.Release.Namespace }}', '{{ include "proconsul.serviceAccountName" .root }}')
.group('').resource('pods').subresource('{{ .subresource }}').namespace(request.namespace).check('{{ .verb }}')]
.exists(answer, answer.allowed() || answer.errored())
{{- end }}
