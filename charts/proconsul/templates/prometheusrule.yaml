{{- $rule := default dict (.Values.metrics).prometheusRule }}
{{- if $rule.enabled }}
{{- $name := include "proconsul.fullname" . }}
{{- $selector := default (printf "job=%q, namespace=%q" (include "proconsul.metricsName" .) .Release.Namespace) $rule.selector }}
{{- $alerts := list }}
{{- $unknown := default list $rule.without }}
{{- range (first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups).rules }}
{{- if has .alert $unknown }}
{{- $unknown = without $unknown .alert }}
{{- else }}
{{- $_ := set . "expr" (replace "job=\"proconsul\"" $selector .expr) }}
{{- /* The sums drop this label, by which Alertmanager usually routes. */}}
{{- $_ := set .labels "namespace" (default $.Release.Namespace .labels.namespace) }}
{{- $alerts = append $alerts . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "metrics.prometheusRule.without names no alert of the chart: %s" (join ", " .)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) (default dict $rule.labels) (include "proconsul.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: proconsul
      rules: {{- toYaml $alerts | nindent 8 }}
{{- end }}
