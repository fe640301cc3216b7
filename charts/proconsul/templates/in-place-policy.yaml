{{- if and .Values.admissionPolicy.enabled (include "proconsul.rbac" . | fromYaml).inPlace }}
{{- $name := print (include "proconsul.globalName" .) ".in-place" }}
# The right to patch pods could swap in any image. This confines the controller to the one change that
# restarts a container: another name for the image that the container already runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, pods/status]
        operations: [UPDATE]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "proconsul.serviceAccountName" . }}'
  variables:
    # dyn(), so that fields can be walked by name, and those of a later Kubernetes are covered too.
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    - name: isStatus
      expression: has(request.subResource) && request.subResource == 'status'
    - name: oldContainers
      expression: variables.before.spec.containers + variables.before.spec.?initContainers.orValue([])
    - name: statuses
      expression: >-
        variables.before.status.?containerStatuses.orValue([]) +
        variables.before.status.?initContainerStatuses.orValue([])
    - name: changed
      expression: >-
        (variables.after.spec.containers + variables.after.spec.?initContainers.orValue([]))
        .filter(container, !(container in variables.oldContainers))
  validations:
    # The controller may patch the status for its readiness gate, and the last rule trusts the status.
    - expression: >-
        variables.statuses ==
        variables.after.status.?containerStatuses.orValue([]) +
        variables.after.status.?initContainerStatuses.orValue([])
      reason: Forbidden
      message: proconsul may not change the status of a container
    - expression: >-
        variables.isStatus ||
        ['metadata', 'spec'].all(part, [variables.before, variables.after].all(pod, pod[part].all(field,
          field in ['containers', 'initContainers', 'generation', 'managedFields', 'resourceVersion'] ||
          variables.before[part][?field] == variables.after[part][?field]))) &&
        size(variables.changed) <= 1 &&
        variables.changed.all(now, variables.oldContainers.exists(was, was.name == now.name &&
          [was, now].all(container, container.all(field, field == 'image' || was[?field] == now[?field]))))
      reason: Forbidden
      message: proconsul may change nothing in a pod but the image of one container
    # An image that was never pulled has only an ID, which is also accepted without its last digit.
    - expression: >-
        variables.changed.all(now, variables.statuses.exists(status, status.name == now.name && (
          status.imageID.matches('^sha256:[0-9a-f]{64}$')
            ? now.image == status.imageID || now.image == status.imageID.substring(0, 70)
            : now.image.matches('^[^@]+@sha256:[0-9a-f]{64}$') &&
              status.imageID.endsWith(now.image.find('@.*')) &&
              variables.oldContainers.exists(was, was.name == now.name &&
                was.image.find('^([^@]*/)?[^:@]*') == now.image.find('^([^@]*/)?[^:@]*')))))
      reason: Forbidden
      message: >-
        proconsul may only pin a container's image to the digest in the pod's own status, in the same repository
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "proconsul.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
