{{- define "proconsul.externalNameRules" }}
# Keep an ExternalName Service for each service in Consul.
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch, create, update, delete]
{{- end }}

{{- /* Where the sync writes Services, or nothing while it writes none. */}}
{{- define "proconsul.externalNamesNamespace" }}
{{- $sync := default dict .Values.syncCatalog }}
{{- /* A key that is absent or null means true. */}}
{{- if and $sync.enabled (ne (toString $sync.toK8S) "false") }}
{{- default .Release.Namespace $sync.writeNamespace }}
{{- end }}
{{- end }}

{{- with include "proconsul.externalNamesNamespace" . }}
{{- $name := printf "%s:external-names" (include "proconsul.globalName" $) }}
{{- include "proconsul.grant" (dict "root" $ "name" $name "rules" "proconsul.externalNameRules" "namespace" .) }}
{{- end }}
