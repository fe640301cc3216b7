{{/*
What the controller's pods and the purge job's have in common.
*/}}

{{/*
The flags that `proconsul run` and `proconsul purge` share.
*/}}
{{- define "proconsul.sharedArgs" }}
{{- $consul := .Values.consul }}
- --lease-name={{ include "proconsul.fullname" . }}
{{- with $consul.mode }}
- --consul-mode={{ . }}
{{- end }}
{{- with $consul.address }}
- {{ print "--consul-address=" . | quote }}
{{- end }}
{{- if $consul.tokenSecret.name }}
- --consul-token-file=/etc/proconsul/token/token
{{- end }}
{{- if $consul.tlsSecret }}
- --consul-tls-dir=/etc/proconsul/tls
{{- end }}
{{- with $consul.tlsServerName }}
- {{ print "--consul-tls-server-name=" . | quote }}
{{- end }}
{{- with $consul.authMethod }}
- {{ print "--consul-auth-method=" . | quote }}
{{- end }}
{{- with $consul.workloadAuthMethod }}
- {{ print "--consul-workload-auth-method=" . | quote }}
{{- end }}
{{- if include "proconsul.config" . }}
- --config=/etc/proconsul/config/config.yaml
{{- end }}
{{- with .Values.ownerId }}
- {{ print "--owner-id=" . | quote }}
{{- end }}
{{- with .Values.namespaces }}
- --namespaces={{ join "," . }}
{{- end }}
{{- end }}

{{/*
The arguments with which `proconsul` purges this installation.
*/}}
{{- define "proconsul.purgeArgs" }}
- purge
- --yes
# The leader may have lost its rights before it could release the Lease.
- --wait=60s
{{- include "proconsul.sharedArgs" . | trim | nindent 0 }}
{{- /* A flag's value may be the next item. */}}
{{- $shared := false }}
{{- range .Values.extraArgs }}
{{- if hasPrefix "-" . }}
{{- $shared = regexMatch "^--(consul-|lease-|(config|owner-id|namespaces)(=|$))" . }}
{{- end }}
{{- if $shared }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/*
The container's fields, but for its name, arguments, ports and probes.
*/}}
{{- define "proconsul.container" }}
image: {{ include "proconsul.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [proconsul]
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "resources" "securityContext" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with (include "proconsul.storage" (dict "root" .) | fromYaml).mounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
The pod's fields, but for its containers. Takes root, and the name of the configMap.
*/}}
{{- define "proconsul.pod" }}
{{- $values := .root.Values }}
serviceAccountName: {{ include "proconsul.serviceAccountName" .root | quote }}
# A Service named consul or proconsul would add variables that look like settings.
enableServiceLinks: false
{{- with (include "proconsul.storage" . | fromYaml).volumes }}
volumes: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.podSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/*
The pod's volumes and the container's mounts, as YAML with the keys volumes and mounts.
Takes root, and the name of the configMap.
No mount has a subPath, with which the kubelet would not pass on a changed Secret.
*/}}
{{- define "proconsul.storage" -}}
{{- $configMap := .configMap }}
{{- with .root }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- $sources := list (dict "values" .Values.consul "prefix" "consul" "dir" "/etc/proconsul") }}
{{- range $name, $values := .Values.clusters }}
{{- /* Numbered, because a cluster's name may be as long as a volume's. */}}
{{- $prefix := printf "cluster-%d" (len $sources) }}
{{- $sources = append $sources (dict "values" $values "prefix" $prefix "dir" (print "/etc/proconsul/clusters/" $name)) }}
{{- end }}
{{- range $source := $sources }}
{{- $token := default dict $source.values.tokenSecret }}
{{- with $token.name }}
{{- $name := print $source.prefix "-token" }}
{{- $item := dict "key" (default "token" $token.key) "path" "token" }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" . "items" (list $item))) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print $source.dir "/token") "readOnly" true) }}
{{- end }}
{{- with $source.values.tlsSecret }}
{{- $name := print $source.prefix "-tls" }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print $source.dir "/tls") "readOnly" true) }}
{{- end }}
{{- end }}
{{- if include "proconsul.config" . }}
{{- $volumes = append $volumes (dict "name" "proconsul-config" "configMap" (dict "name" $configMap)) }}
{{- $mounts = append $mounts (dict "name" "proconsul-config" "mountPath" "/etc/proconsul/config" "readOnly" true) }}
{{- end }}
{{- $volumes = concat $volumes (default list .Values.extraVolumes) }}
{{- $mounts = concat $mounts (default list .Values.extraVolumeMounts) }}
{{- toYaml (dict "volumes" $volumes "mounts" $mounts) }}
{{- end }}
{{- end }}
