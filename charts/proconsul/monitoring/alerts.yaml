# A Prometheus rule file. The chart puts its own selector in place of job="proconsul".
groups:
  - name: proconsul
    rules:
      - alert: ProconsulNoLeader
        expr: absent(proconsul_leader{job="proconsul"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of proconsul leads.
          description: >-
            Nothing is registered, removed or restarted, and the controller's checks do not run. In agent
            mode, script checks turn critical when their ttl runs out.

      - alert: ProconsulChecksGiveNoResult
        expr: >-
          sum by (kind) (rate(proconsul_check_runs_total{job="proconsul", result="none"}[2m]))
          / sum by (kind) (rate(proconsul_check_runs_total{job="proconsul"}[2m])) > 0.25
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.kind }} checks give no result."
          description: >-
            The controller cannot reach the pods, and script checks turn critical when their ttl runs out.
            The registrations' status.problems name the cause.

      - alert: ProconsulConsulCallsFail
        expr: >-
          sum by (cluster) (rate(proconsul_consul_calls_total{job="proconsul", result!="ok"}[5m]))
          / sum by (cluster) (rate(proconsul_consul_calls_total{job="proconsul"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to the Consul cluster {{ $labels.cluster }} fail."
          description: The label result of these calls is the reason that registrations show in their status.

      - alert: ProconsulRegistrationsNotReady
        expr: sum(proconsul_registrations{job="proconsul", ready="false"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ServiceRegistrations are not ready."
          description: Some pods are not registered as specified. `kubectl get svcreg -A` gives each one's reason.

      - alert: ProconsulResourcesDegraded
        expr: sum by (reason) (proconsul_degraded{job="proconsul"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ServiceRegistrations or CheckRestarts are degraded by {{ $labels.reason }}."
          description: "`kubectl get svcreg,chkrst -A` shows which, in the column PROBLEM."

      - alert: ProconsulHealthUnknown
        expr: sum(proconsul_instances{job="proconsul", state="unknown"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The health of {{ $value }} instances cannot be read from Consul.
          description: >-
            Clients do not find the instances of an agent that is down, or cut off from the servers.
            `kubectl get svcreg -A` gives the reason.

      - alert: ProconsulNamespaceNotWatched
        expr: sum by (kind) (proconsul_unwatched{job="proconsul"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }}s are in namespaces that no installation watches."
          description: They do nothing. `kubectl get svcreg,chkrst -A` shows them as NamespaceNotWatched.

      - alert: ProconsulPodsRestarted
        expr: sum by (action) (increase(proconsul_restarts_total{job="proconsul", action!="Report"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Unhealthy pods have been restarted in the last 15 minutes, with the action {{ $labels.action }}.
          description: "`kubectl get events -A --field-selector reason=CheckRestart` names each pod and its check."

      # These two need the metrics by service. Their label namespace is the registration's, for routing.
      - alert: ProconsulServiceProblem
        expr: >-
          max by (registration_namespace, registration, consul_service, reason)
          (proconsul_service_problem{job="proconsul"}) > 0
        for: 5m
        labels: {severity: warning, namespace: "{{ $labels.registration_namespace }}"}
        annotations:
          summary: "The service {{ $labels.consul_service }} has the problem {{ $labels.reason }}."
          description: "`kubectl -n {{ $labels.registration_namespace }} describe svcreg,chkrst` gives the cause."

      - alert: ProconsulServiceRestarted
        expr: >-
          max by (registration_namespace, registration, consul_service)
          (delta(proconsul_service_restarts{job="proconsul"}[15m])) > 0
        labels: {severity: warning, namespace: "{{ $labels.registration_namespace }}"}
        annotations:
          summary: Pods of the service {{ $labels.consul_service }} have been restarted in the last 15 minutes.
          description: "`kubectl -n {{ $labels.registration_namespace }} describe chkrst` names each pod and its check."

      - alert: ProconsulSyncTroubled
        expr: >-
          sum(proconsul_sync_services{job="proconsul", state="troubled"}) > 0
          or sum(proconsul_sync_instances{job="proconsul", state=~"unregistered|abandoned"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some Services are not in Consul as the catalog sync should have them.
          description: "`kubectl get events -A --field-selector involvedObject.kind=Service,type=Warning` and the controller's log say why."

      - alert: ProconsulImportsNotReady
        expr: sum(proconsul_imports{job="proconsul", ready="false"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ConsulServices do not follow Consul."
          description: Their endpoints may be out of date. `kubectl get consulsvc -A` gives each one's reason.

      - alert: ProconsulExternalNamesStuck
        expr: sum(proconsul_external_names{job="proconsul", state=~"held|failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The catalog sync's ExternalName Services do not follow Consul.
          description: The controller's log names each Service and the cause.

      - alert: ProconsulRestartsHeld
        expr: >-
          sum by (reason) (proconsul_restarts_held{job="proconsul", reason=~"ProbeBlocked|BackingOff|BudgetExhausted|TooManyUnhealthy|RestartRefused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Unhealthy pods are not restarted, because of {{ $labels.reason }}.
          description: Restarts are not curing them, or are not allowed to. `kubectl get chkrst -A` shows the policy.

      - alert: ProconsulChecksRunLate
        expr: >-
          histogram_quantile(0.9, sum by (kind, le) (rate(proconsul_check_lateness_seconds_bucket{job="proconsul"}[5m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One in ten runs of {{ $labels.kind }} checks starts more than 2 s late.
          description: The controller or the API server is overloaded, or checks take longer than their interval.

      - alert: ProconsulHeldShellsFull
        expr: max(proconsul_held_shells{job="proconsul"} / (proconsul_max_held_shells{job="proconsul"} > 0)) >= 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Every place for a held shell is taken.
          description: Further script checks open a stream for each run, which costs more. Raise maxHeldShells.
