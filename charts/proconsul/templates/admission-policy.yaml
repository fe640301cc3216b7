{{- if .Values.admissionPolicy.enabled }}
# The controller deletes pods and runs commands in them for whoever writes a spec. This keeps it
# from lending those rights to an author who lacks them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "proconsul.globalName" . | quote }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [proconsul.dev]
        apiVersions: ["*"]
        resources: [serviceregistrations, checkrestarts]
        operations: [CREATE, UPDATE]
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
    {{- end }}
  matchConditions:
    # Other writes must pass, or the garbage collector could not remove its finalizers.
    - name: writes-the-spec
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    # dyn(), because the two kinds' checks have different types.
    - name: hasScript
      expression: >-
        request.resource.resource == 'serviceregistrations' &&
        has(dyn(object.spec).checks) && dyn(object.spec).checks.exists(check, has(check.script))
    - name: hasSidecarScript
      expression: >-
        request.resource.resource == 'serviceregistrations' &&
        has(dyn(object.spec).connect) && has(dyn(object.spec).connect.sidecarService) &&
        has(dyn(object.spec).connect.sidecarService.checks) &&
        dyn(object.spec).connect.sidecarService.checks.exists(check, has(check.script))
    - name: restartsInPlace
      expression: >-
        request.resource.resource == 'checkrestarts' && has(dyn(object.spec).inPlace) &&
        has(dyn(object.spec).inPlace.attempts) && dyn(object.spec).inPlace.attempts > 0
  validations:
    - expression: >-
        authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed()
      reason: Forbidden
      messageExpression: >-
        'writing the spec of a ' + request.kind.kind + ' needs the right to delete pods in the namespace ' +
        request.namespace + ', because proconsul deletes pods whose checks fail'
    - expression: >-
        !(variables.hasScript || variables.hasSidecarScript) ||
        authorizer.group('').resource('pods').subresource('exec').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      messageExpression: >-
        'a script in ' + (variables.hasScript ? 'spec.checks' : 'spec.connect.sidecarService.checks') +
        ' needs the right to create pods/exec in the namespace ' +
        request.namespace + ', because proconsul runs the script inside the selected pods'
    - expression: >-
        !variables.restartsInPlace ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('patch').allowed()
      reason: Forbidden
      messageExpression: >-
        'spec.inPlace.attempts above 0 needs the right to patch pods in the namespace ' +
        request.namespace + ', because proconsul patches a pod to restart its container'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "proconsul.globalName" . | quote }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  policyName: {{ include "proconsul.globalName" . | quote }}
  validationActions: [Deny]
{{- end }}
