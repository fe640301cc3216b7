{{- define "proconsul.syncRules" }}
# Register each Service's addresses and endpoints in Consul.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
{{- if ((.Values.syncCatalog).ingress).enabled }}
# Register an Ingress's address in place of its Service's endpoints.
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- /* Where the sync reads Services, as a JSON list. An empty name stands for the whole cluster. */}}
{{- define "proconsul.syncNamespaces" }}
{{- $sync := default dict .Values.syncCatalog }}
{{- $scopes := list }}
{{- /* A key that is absent or null has its default. */}}
{{- if and $sync.enabled (ne (toString $sync.toConsul) "false") }}
{{- $allowed := ternary $sync.k8sAllowNamespaces (list "*") (kindIs "slice" $sync.k8sAllowNamespaces) }}
{{- with $sync.k8sSourceNamespace }}{{ $allowed = list . }}{{ end }}
{{- $denied := ternary $sync.k8sDenyNamespaces (list "kube-system" "kube-public") (kindIs "slice" $sync.k8sDenyNamespaces) }}
{{- $named := default $allowed .Values.namespaces }}
{{- if has "*" $named }}
{{- $scopes = list "" }}
{{- else }}
{{- range uniq $named }}
{{- if and (or (has "*" $allowed) (has . $allowed)) (not (has . $denied)) }}{{ $scopes = append $scopes . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $scopes }}
{{- end }}

{{- $name := printf "%s:sync" (include "proconsul.globalName" .) }}
{{- range include "proconsul.syncNamespaces" . | fromJsonArray }}
{{- include "proconsul.grant" (dict "root" $ "name" $name "rules" "proconsul.syncRules" "namespace" .) }}
{{- end }}
