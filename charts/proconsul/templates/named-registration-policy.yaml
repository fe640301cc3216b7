{{- if .Values.admissionPolicy.enabled }}
{{- $name := print (include "proconsul.globalName" .) ".restarts" }}
# Whoever writes a registration that a CheckRestart names chooses which pods are restarted, and when.
# The API server runs this once for each CheckRestart of the registration's namespace, as `params`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: proconsul.dev/v1alpha1
    kind: CheckRestart
  matchConstraints:
    resourceRules:
      - apiGroups: [proconsul.dev]
        apiVersions: ["*"]
        resources: [serviceregistrations]
        operations: [CREATE, UPDATE]
    {{- include "proconsul.namespaceSelector" .Values.namespaces | nindent 4 }}
  matchConditions:
    # Other writes must pass, or the garbage collector could not remove its finalizers.
    - name: writes-the-spec
      expression: oldObject == null || object.spec != oldObject.spec
    - name: is-named
      expression: params.spec.serviceRegistration == object.metadata.name && params.spec.limit > 0
  variables:
    - name: action
      expression: params.spec.?action.orValue('Delete')
    - name: deletes
      expression: >-
        variables.action == 'Delete' &&
        {{- include "proconsul.controllerMay" (dict "root" . "verb" "delete" "subresource" "") | nindent 8 }}
    - name: evicts
      expression: >-
        variables.action == 'Evict' &&
        {{- include "proconsul.controllerMay" (dict "root" . "verb" "create" "subresource" "eviction") | nindent 8 }}
    - name: restartsInPlace
      expression: >-
        dyn(params.spec).?inPlace.?attempts.orValue(0) > 0 &&
        {{- include "proconsul.controllerMay" (dict "root" . "verb" "patch" "subresource" "") | nindent 8 }}
  validations:
    - expression: >-
        authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed() ||
        !(variables.deletes || variables.evicts || variables.restartsInPlace)
      reason: Forbidden
      messageExpression: >-
        'writing the spec of this ServiceRegistration needs the right to delete pods in the namespace ' +
        request.namespace + ', because the CheckRestart ' + params.metadata.name +
        ' restarts the pods whose checks fail'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
  validationActions: [Deny]
{{- end }}
