{{- define "proconsul.importRules" }}
# Keep a Service and its endpoints for each ConsulService.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch, create, update, patch, delete]
{{- include "proconsul.importStatusRules" . }}
{{- end }}

{{- define "proconsul.importStatusRules" }}
- apiGroups: [proconsul.dev]
  resources: [consulservices]
  verbs: [list, watch]
- apiGroups: [proconsul.dev]
  resources: [consulservices/status]
  verbs: [patch]
{{- end }}

{{- if (.Values.imports).enabled }}
{{- $name := printf "%s:imports" (include "proconsul.globalName" .) }}
{{- range default (list "") .Values.namespaces }}
{{- include "proconsul.grant" (dict "root" $ "name" $name "rules" "proconsul.importRules" "namespace" .) }}
{{- end }}
{{- if .Values.namespaces }}
{{- /* So that a ConsulService in any other namespace can be told that nobody serves it. */}}
{{- include "proconsul.grant" (dict "root" . "name" (print $name ":unwatched") "rules" "proconsul.importStatusRules" "namespace" "") }}
{{- end }}
{{- $makesRoles := (include "proconsul.rbac" . | fromYaml).create }}
{{- if $makesRoles }}
---
# Whoever may view a namespace may view its ConsulServices.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:view
  labels:
    {{- include "proconsul.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [proconsul.dev]
    resources: [consulservices]
    verbs: [get, list, watch]
{{- end }}
{{- if .Values.admissionPolicy.enabled }}
{{- if $makesRoles }}
---
# Writing them is safe to hand out only while the admission policy checks each author's own rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:edit
  labels:
    {{- include "proconsul.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [proconsul.dev]
    resources: [consulservices]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
{{- $policy := printf "imports.%s" (include "proconsul.globalName" .) }}
---
# The controller makes a Service for whoever writes a ConsulService. This keeps it from lending that
# right to an author who lacks it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $policy }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [proconsul.dev]
        apiVersions: ["*"]
        resources: [consulservices]
        operations: [CREATE, UPDATE]
    {{- include "proconsul.namespaceSelector" .Values.namespaces | nindent 4 }}
  matchConditions:
    # Other writes must pass, or the garbage collector could not remove its finalizers.
    - name: writes-the-spec
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: >-
        authorizer.group('').resource('services').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        'writing the spec of a ConsulService needs the right to create services in the namespace ' +
        request.namespace + ', because proconsul creates a Service for it'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $policy }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $policy }}
  validationActions: [Deny]
{{- end }}
{{- end }}
