{{- define "proconsul.externalNameRules" }}
# Keep an ExternalName Service for each service in Consul.
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch, create, update, delete]
{{- end }}

{{- $sync := default dict .Values.syncCatalog }}
{{- /* A key that is absent or null means true. */}}
{{- if and $sync.enabled (ne (toString $sync.toK8S) "false") }}
{{- $name := printf "%s:external-names" (include "proconsul.globalName" .) }}
{{- $namespace := default .Release.Namespace $sync.writeNamespace }}
{{- include "proconsul.grant" (dict "root" . "name" $name "rules" "proconsul.externalNameRules" "namespace" $namespace) }}
{{- end }}
