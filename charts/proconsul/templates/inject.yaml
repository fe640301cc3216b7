{{- if (.Values.inject).enabled }}
{{- $api := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $api = . }}{{ end }}
{{- end }}
{{- if not $api }}
{{- fail "inject.enabled needs MutatingAdmissionPolicy, which this cluster does not serve; see docs/rollouts.md for how to switch it on, or set inject.enabled to false. With helm template, add --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- /* A gate that the controller cannot open would hold its pod for ever. */}}
{{- $gates := (include "proconsul.rbac" . | fromYaml).gates }}
{{- if not $gates }}
{{- fail "inject.enabled adds a readiness gate that only rbac.gates lets the controller open; grant rbac.gates, or set inject.enabled to false" }}
{{- end }}
{{- $name := print (include "proconsul.globalName" .) ".inject" }}
# Gives a labelled pod what a safe rollout needs: the readiness gate, and a sleep before it stops.
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # A container that a webhook adds later, such as a proxy, must outlast the clients too.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    objectSelector:
      matchLabels: {proconsul.dev/inject: "true"}
    {{- include "proconsul.namespaceSelector" (ternary $gates .Values.namespaces (kindIs "slice" $gates)) | nindent 4 }}
  matchConditions:
    # With the gate, the controller's own pods would wait for themselves.
    - name: not-the-controller
      expression: >-
        request.namespace != '{{ .Release.Namespace }}' ||
        object.spec.?serviceAccountName.orValue('') != '{{ include "proconsul.serviceAccountName" . }}'
    # The values do not show roles of your own, nor a namespace that has been made anew without its Role.
    - name: the-controller-can-open-the-gate
      expression: >-
        {{- include "proconsul.controllerMay" (dict "root" . "verb" "patch" "subresource" "status") | nindent 8 }}
  variables:
    - name: limit
      expression: "{{ ternary (int64 .Values.inject.preStopSeconds) 5 (hasKey .Values.inject "preStopSeconds") }}"
    # The sleep is part of the grace period, and the container needs the rest to stop in.
    - name: halfOfGrace
      expression: (object.spec.?terminationGracePeriodSeconds.orValue(30) + 1) / 2
    - name: seconds
      expression: "variables.limit < variables.halfOfGrace ? variables.limit : variables.halfOfGrace"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !has(object.spec.readinessGates)
            ? [JSONPatch{op: 'add', path: '/spec/readinessGates', value: [{'conditionType': 'proconsul.dev/healthy'}]}]
            : object.spec.readinessGates.exists(gate, gate.conditionType == 'proconsul.dev/healthy')
            ? []
            : [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'proconsul.dev/healthy'}}]
    # Native sidecars need none, since they are stopped after these containers.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(index, container,
            variables.seconds > 0 && !container.?lifecycle.?preStop.hasValue(),
            has(container.lifecycle)
              ? JSONPatch{op: 'add', path: '/spec/containers/' + string(index) + '/lifecycle/preStop',
                  value: {'sleep': {'seconds': variables.seconds}}}
              : JSONPatch{op: 'add', path: '/spec/containers/' + string(index) + '/lifecycle',
                  value: {'preStop': {'sleep': {'seconds': variables.seconds}}}})
---
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
{{- end }}
