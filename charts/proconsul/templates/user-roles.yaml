{{- if (include "proconsul.rbac" . | fromYaml).create }}
# Whoever may view a namespace may view the two kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "proconsul.globalName" . }}:view
  labels:
    {{- include "proconsul.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [proconsul.dev]
    resources: [serviceregistrations, checkrestarts]
    verbs: [get, list, watch]
{{- if .Values.admissionPolicy.enabled }}
---
# Writing them is safe to hand out only while the admission policy checks each author's own rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "proconsul.globalName" . }}:edit
  labels:
    {{- include "proconsul.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [proconsul.dev]
    resources: [serviceregistrations, checkrestarts]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
{{- end }}
