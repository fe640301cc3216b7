{{- if .Values.admissionPolicy.enabled }}
# The controller deletes pods, makes them unready and runs commands in them for whoever writes a spec.
# This keeps it from lending those rights to an author who lacks them.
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
    {{- include "proconsul.namespaceSelector" .Values.namespaces | nindent 4 }}
  matchConditions:
    # Other writes must pass, or the garbage collector could not remove its finalizers.
    - name: writes-the-spec
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    # dyn(), because the two kinds have different fields.
    - name: spec
      expression: dyn(object.spec)
    - name: isPolicy
      expression: request.resource.resource == 'checkrestarts'
    - name: mayDelete
      expression: authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed()
    - name: specs
      expression: "oldObject == null ? [dyn(object.spec)] : [dyn(object.spec), dyn(oldObject.spec)]"
    # The old spec counts too, because whoever can disarm a policy can then edit the registration that it names.
    - name: deletes
      expression: >-
        variables.isPolicy && variables.specs.exists(spec, spec.limit > 0 && spec.?action.orValue('Delete') != 'Report')
    - name: restartsInPlace
      expression: >-
        variables.isPolicy && variables.specs.exists(spec, spec.limit > 0 && spec.?inPlace.?attempts.orValue(0) > 0)
    # The old spec counts too, because an instance that the new one cannot build keeps its hold on the gate.
    - name: gateShutters
      expression: >-
        variables.specs.map(spec,
          spec.?provider.orValue('') == 'Kubernetes' ? 'provider: Kubernetes' :
          spec.?readinessGate.?mode.orValue('') == 'Always' ? 'readinessGate.mode: Always' :
          spec.?addressMode.orValue('') == 'NodePort' ? 'addressMode: NodePort' :
          spec.?addressMode.orValue('') == 'LoadBalancer' ? 'addressMode: LoadBalancer' : ''
        ).filter(setting, setting != '')
    - name: hasScript
      expression: >-
        !variables.isPolicy && variables.spec.?checks.orValue([]).exists(check, has(check.script))
    - name: hasSidecarScript
      expression: >-
        variables.spec.?connect.?sidecarService.?checks.orValue([]).exists(check, has(check.script))
  validations:
    - expression: >-
        !variables.deletes || variables.mayDelete
      reason: Forbidden
      messageExpression: >-
        'writing the spec of a CheckRestart needs the right to delete pods in the namespace ' + request.namespace +
        ', because proconsul deletes pods whose checks fail; one that has only ever had action: Report needs no such right'
    - expression: >-
        size(variables.gateShutters) == 0 || variables.mayDelete
      reason: Forbidden
      messageExpression: >-
        'writing the spec of a ServiceRegistration that has or had ' + string(variables.gateShutters[0]) +
        ' needs the right to delete pods in the namespace ' + request.namespace +
        ', because proconsul then makes a pod unready when its checks fail'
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
