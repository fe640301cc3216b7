{{- include "proconsul.checkModes" . }}
{{- with (.Values.syncCatalog).enabled }}
{{- $name := default "default" $.Values.syncCatalog.cluster }}
{{- $cluster := get (default dict $.Values.clusters) $name | default dict }}
{{- $mode := or $cluster.mode (ternary $.Values.consul.mode "" (eq $name "default")) "agent" }}
{{- if or (eq $mode "none") (and (ne $name "default") (not $cluster)) }}
{{- fail (printf "syncCatalog.cluster: there is no Consul cluster %s, or its mode is none; name one that is under clusters" $name) }}
{{- end }}
{{- end }}
{{- $config := include "proconsul.config" . }}
{{- /* The file is read only at start-up, so a change to it must replace the pods. */}}
{{- $checksum := ternary dict (dict "checksum/config" (sha256sum $config)) (empty $config) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "proconsul.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{- include "proconsul.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "proconsul.labels" . | fromYaml) (default dict .Values.podLabels) | toYaml | nindent 8 }}
      {{- with merge $checksum (default dict .Values.podAnnotations) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "proconsul.pod" (dict "root" . "configMap" (include "proconsul.fullname" .)) | trim | nindent 6 }}
      containers:
        - name: proconsul
          args:
            - run
            {{- include "proconsul.sharedArgs" . | trim | nindent 12 }}
            - --log-format={{ .Values.logFormat }}
            {{- if hasKey .Values "maxHeldShells" }}
            - --max-held-shells={{ int64 .Values.maxHeldShells }}
            {{- end }}
            {{- if hasKey .Values "maxRestartsPerMinute" }}
            - --max-restarts-per-minute={{ int64 .Values.maxRestartsPerMinute }}
            {{- end }}
            {{- if ((.Values.metrics).byService).enabled }}
            - --metrics-by-service={{ int64 (default 500 .Values.metrics.byService.limit) }}
            {{- end }}
            {{- if (.Values.imports).enabled }}
            - --imports
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          # Standbys are ready too, so that a rollout can finish.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          {{- include "proconsul.container" . | trim | nindent 10 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "proconsul.selectorLabels" . | nindent 14 }}
          # Counting the replicas that a rollout is about to remove could put the new ones on one node.
          matchLabelKeys: [pod-template-hash]
        {{- end }}
