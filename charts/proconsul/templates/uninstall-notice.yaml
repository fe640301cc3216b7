{{- /*
`helm uninstall` prints no notes, but it does name each object that it keeps. So the name is the message.
*/}}
{{- define "proconsul.noticeName" -}}
{{ include "proconsul.fullname" . }}-uninstall-leaves-instances-in-consul.read-me-to-purge
{{- end }}

{{- /* The purge job's command, for a shell outside the cluster. */}}
{{- define "proconsul.purgeCommand" -}}
{{- $arguments := include "proconsul.purgeArgs" . | fromYamlArray }}
{{- if not (regexMatch " --lease-namespace[= ]" (join " " $arguments)) }}
{{- $arguments = append $arguments (print "--lease-namespace=" .Release.Namespace) }}
{{- end -}}
proconsul
{{- range $arguments }} {{ ternary . (replace "'" `'\''` . | squote) (regexMatch "^[-A-Za-z0-9_=:/.,]+$" .) }}{{ end }}
{{- end }}

{{- $name := include "proconsul.noticeName" . }}
{{- $command := include "proconsul.purgeCommand" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
  {{- /* With a purge it is still made, since an upgrade that left it out would keep it for ever. */}}
  {{- if not .Values.purgeOnUninstall }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  README: |
    Unless purgeOnUninstall is set, uninstalling the release {{ .Release.Name }} leaves these behind:

    - Its instances in Consul. Nothing updates or removes them, even when their pods die.
    - The finalizer on each ServiceRegistration, which blocks its deletion and that of its namespace.
    {{- if include "proconsul.usesWorkloadTokens" . }}
    - The workloads' tokens in Consul. The Secret that listed them goes with the release, so revoke them in Consul.
    {{- end }}
    - The readiness gate proconsul.dev/healthy in pod templates. New pods that list it never become Ready.

    If you install proconsul again with the same values, it takes all of these over. Otherwise, run this
    where Kubernetes and Consul can be reached. It removes the instances and the finalizers, and names
    the pods that list the gate. Without --yes, it only lists what is left. A name that ends in
    .svc.cluster.local resolves only inside the cluster, so put an address that you can reach in its place.
    {{ print "" }}
      {{- $file := "/etc/proconsul/config/config.yaml" }}
      {{- if contains $file $command }}
      {{- $command = replace $file "proconsul-config.yaml" $command }}
      kubectl -n {{ .Release.Namespace }} get configmap {{ $name }} -o 'jsonpath={.data.config\.yaml}' >proconsul-config.yaml
      {{- end }}
      {{ $command }}
      kubectl -n {{ .Release.Namespace }} delete configmap {{ $name }}
    {{- if contains "/etc/proconsul/" (print $command (include "proconsul.config" .)) }}

    The paths under /etc/proconsul are those of the controller's pod, so give your own copies of those files.
    {{- end }}

    To purge from inside the cluster instead, give Helm the chart and the values that the release had:

      helm install {{ .Release.Name }} CHART -n {{ .Release.Namespace }} -f VALUES --set replicaCount=0,purgeOnUninstall=true
      helm uninstall {{ .Release.Name }} -n {{ .Release.Namespace }}
  {{- with include "proconsul.config" . }}
  config.yaml: |
    {{- . | nindent 4 }}
  {{- end }}
