---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceregistrations.proconsul.dev
spec:
  group: proconsul.dev
  names:
    categories:
    - proconsul
    kind: ServiceRegistration
    plural: serviceregistrations
    shortNames:
    - svcreg
    singular: serviceregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.service
      name: Service
      type: string
    - jsonPath: .status.matchedPods
      name: Pods
      type: integer
    - jsonPath: .status.registered
      name: Registered
      type: integer
    - jsonPath: .status.passing
      name: Passing
      type: integer
    - jsonPath: .status.warning
      name: Warning
      type: integer
    - jsonPath: .status.critical
      name: Critical
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Registers each selected pod in Consul as an instance of one service, with its checks.
        properties:
          spec:
            description: The service and its checks.
            properties:
              address:
                description: An IP or a domain name to advertise instead. Takes ${...}. Checks still probe the pod, unless their target is Advertised.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                  rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                  rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
              addressMode:
                default: Pod
                description: Pod advertises the pod's IP and the container port. Host advertises the node's IP and that port's hostPort. The other two need serviceRef. NodePort advertises the node's IP and the Service's node port. LoadBalancer registers one instance for each of the balancer's addresses.
                enum:
                - Pod
                - Host
                - NodePort
                - LoadBalancer
                type: string
              advertisedPort:
                description: A port to advertise instead.
                maximum: 65535.0
                minimum: 1.0
                nullable: true
                type: integer
              canary:
                description: Other tags and metadata for some of the pods.
                nullable: true
                properties:
                  meta:
                    additionalProperties:
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                        rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                      - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                        rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                    description: If set, replaces spec.meta for a canary. Each value takes ${...}.
                    maxProperties: 50
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be at most 128 letters, digits, - and _
                      rule: self.all(key, key.matches('^[A-Za-z0-9_-]{1,128}$'))
                    - message: keys that start with consul- or proconsul- are reserved; choose another prefix
                      rule: self.all(key, !key.startsWith('consul-') && !key.startsWith('proconsul-'))
                  selector:
                    description: Selects the canaries among the registration's pods.
                    properties:
                      matchExpressions:
                        description: Requirements that a pod's labels must all meet.
                        items:
                          properties:
                            key:
                              description: The label's key.
                              minLength: 1
                              type: string
                            operator:
                              description: 'How the label relates to the values: In, NotIn, Exists or DoesNotExist.'
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .values
                            message: must be set for In and NotIn, and left out for Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a pod must have.
                        maxProperties: 64
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: must not be empty; set matchLabels or matchExpressions
                      rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
                  tags:
                    description: If set, replaces spec.tags for a canary. Each takes ${...}.
                    items:
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                        rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                      - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                        rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                    maxItems: 64
                    nullable: true
                    type: array
                required:
                - selector
                type: object
              checks:
                description: The service's health checks.
                items:
                  description: One health check, with exactly one of script, http, tcp and grpc.
                  properties:
                    failuresBeforeCritical:
                      default: 0
                      description: Failures in a row before the check turns critical.
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    failuresBeforeWarning:
                      description: Failures in a row before the check turns warning. Defaults to failuresBeforeCritical.
                      maximum: 65535.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    grpc:
                      description: Has Consul ask the pod through the standard gRPC health protocol.
                      nullable: true
                      properties:
                        port:
                          description: The container port to probe, by number or by name. Defaults to spec.port.
                          maxLength: 15
                          nullable: true
                          pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be an unquoted number from 1 to 65535, or the name of a container port
                            rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                        service:
                          description: The gRPC service to ask about. Takes ${...}. Defaults to the whole server.
                          maxLength: 256
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        tls:
                          default: false
                          description: Connects with TLS.
                          type: boolean
                        tlsServerName:
                          description: The name to send in the handshake and to expect in the certificate. Takes ${...}.
                          maxLength: 256
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        tlsSkipVerify:
                          default: false
                          description: Accepts any certificate.
                          type: boolean
                      type: object
                    http:
                      description: Has Consul send an HTTP request to the pod. 2xx is passing, 429 is warning, all else critical.
                      nullable: true
                      properties:
                        body:
                          description: The request's body. Takes ${...}.
                          maxLength: 8192
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        headers:
                          additionalProperties:
                            items:
                              maxLength: 4096
                              pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                              type: string
                            type: array
                          description: Maps a header's name to a list of values. Each value takes ${...}.
                          maxProperties: 32
                          type: object
                          x-kubernetes-validations:
                          - message: each key must be a header's name, such as X-Probe, with no space or colon
                            rule: self.all(name, name.matches('^[A-Za-z0-9!#$%&*+.^_|~-]+$'))
                        method:
                          default: GET
                          description: The request's method.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be an HTTP method in capitals, such as GET or POST
                            rule: self.matches('^[A-Z]+$')
                        path:
                          default: /
                          description: The path and query to request. Takes ${...}.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                          - message: must start with /
                            rule: self.startsWith('/') || self.startsWith('${')
                        port:
                          description: The container port to probe, by number or by name. Defaults to spec.port.
                          maxLength: 15
                          nullable: true
                          pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be an unquoted number from 1 to 65535, or the name of a container port
                            rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                        scheme:
                          default: HTTP
                          description: HTTP or HTTPS.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                        tlsServerName:
                          description: The name to send in the handshake and to expect in the certificate. Takes ${...}.
                          maxLength: 256
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        tlsSkipVerify:
                          default: false
                          description: Accepts any certificate.
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .path
                        message: has a % that starts no escape; write %25 for a literal %
                        optionalOldSelf: true
                        rule: '!self.path.matches(''^[^?$]*%[0-9A-Fa-f]?([^0-9A-Fa-f$]|$)'') || oldSelf.hasValue() && !(!oldSelf.value().path.matches(''^[^?$]*%[0-9A-Fa-f]?([^0-9A-Fa-f$]|$)''))'
                    initialStatus:
                      description: The status until the first result. By default it is Critical on a new instance, and the instance's current status on one that is already registered.
                      enum:
                      - Passing
                      - Warning
                      - Critical
                      - null
                      nullable: true
                      type: string
                    interval:
                      default: 10s
                      description: The time between two runs, at least 1s.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                        rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                      - message: must be at least 1s
                        rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                    name:
                      description: 'The check''s name in Consul: letters, digits, hyphens, underscores and dots.'
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: may hold only letters, digits, -, _ and .
                        rule: self.matches('^[A-Za-z0-9_.-]+$')
                      - message: pod-ready and sidecar-* are reserved; choose another name
                        rule: self != 'pod-ready' && !self.startsWith('sidecar-')
                    notes:
                      description: Free text that Consul shows with the check.
                      maxLength: 1024
                      nullable: true
                      type: string
                    onUpdate:
                      default: RequireHealthy
                      description: 'What the readiness gate accepts of this check: RequireHealthy, IgnoreWarnings or Ignore.'
                      enum:
                      - RequireHealthy
                      - IgnoreWarnings
                      - Ignore
                      type: string
                    script:
                      description: Runs a command in a container of the pod. Exit 0 is passing, 1 is warning, all else critical.
                      nullable: true
                      properties:
                        command:
                          description: The program and its arguments. No shell reads them. Each takes ${...}, but not annotations.
                          items:
                            maxLength: 8192
                            pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-validations:
                          - message: must start with a program's name or path, which is not empty and does not start with -
                            rule: size(self) == 0 || (self[0] != '' && !self[0].startsWith('-'))
                          - message: may not use ${pod.annotations.KEY}, since a shell might read that free text; use a label
                            rule: self.all(argument, !argument.contains('${pod.annotations.'))
                        container:
                          description: The container to run in, which may be a native sidecar. Defaults to spec.container.
                          maxLength: 63
                          minLength: 1
                          nullable: true
                          type: string
                        exec:
                          default: Auto
                          description: Auto runs the command under a helper sh, if the image has one, which ends it and its children on a timeout. Direct runs it as it is, so nothing can end it.
                          enum:
                          - Auto
                          - Direct
                          type: string
                      required:
                      - command
                      type: object
                    successBeforePassing:
                      default: 0
                      description: Successes in a row before the check turns passing. A warning counts as a success.
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    tags:
                      description: Makes the check set tags on the instance, and not its health. The controller runs it. It is no check in Consul, and no readiness gate or CheckRestart waits for it.
                      nullable: true
                      properties:
                        failing:
                          description: Tags that the instance has while the check is warning or critical. Each takes ${...}.
                          items:
                            maxLength: 1024
                            pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                            type: string
                          maxItems: 16
                          type: array
                        passing:
                          description: Tags that the instance has while the check is passing. Each takes ${...}.
                          items:
                            maxLength: 1024
                            pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                            type: string
                          maxItems: 16
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: names no tag; list one in passing or in failing, or remove tags to make this a health check
                        rule: has(self.passing) && size(self.passing) > 0 || has(self.failing) && size(self.failing) > 0
                    target:
                      default: Pod
                      description: Pod probes the pod's own IP and container port. Advertised probes the advertised address and port, if the controller's advertisedChecks.allow lists them. Its failure restarts a pod only if the pod also fails at its own address, and the readiness gate does not wait for it.
                      enum:
                      - Pod
                      - Advertised
                      type: string
                    tcp:
                      description: Has Consul open a TCP connection to the pod.
                      nullable: true
                      properties:
                        port:
                          description: The container port to probe, by number or by name. Defaults to spec.port.
                          maxLength: 15
                          nullable: true
                          pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be an unquoted number from 1 to 65535, or the name of a container port
                            rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                      type: object
                    timeout:
                      default: 5s
                      description: How long one run may take before it is critical, at least 1s.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                        rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                      - message: must be at least 1s
                        rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                    ttl:
                      description: 'For scripts and checks with tags: how long the last result is trusted. Defaults to interval + timeout + 5m.'
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                        rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of script, http, tcp and grpc
                    rule: '[has(self.script), has(self.http), has(self.tcp), has(self.grpc)].exists_one(set, set)'
                  - fieldPath: .ttl
                    message: is only for script checks and checks with tags; remove it
                    rule: '!has(self.ttl) || has(self.script) || has(self.tags)'
                  - fieldPath: .initialStatus
                    message: means nothing in a check with tags, which sets none before its first result; remove it
                    rule: '!has(self.initialStatus) || !has(self.tags)'
                  - fieldPath: .ttl
                    message: must be more than interval plus timeout, or it runs out between two results
                    rule: '!has(self.ttl) || !self.ttl.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || !self.interval.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || !self.timeout.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self.ttl) > duration(self.interval) + duration(self.timeout)'
                  - fieldPath: .failuresBeforeWarning
                    message: may not exceed failuresBeforeCritical
                    rule: '!has(self.failuresBeforeWarning) || self.failuresBeforeWarning <= self.failuresBeforeCritical'
                  - fieldPath: .target
                    message: Advertised is for an http, tcp or grpc check with no port and no tags of its own
                    rule: self.target == 'Pod' || !has(self.tags) && (has(self.http) && !has(self.http.port) || has(self.tcp) && !has(self.tcp.port) || has(self.grpc) && !has(self.grpc.port))
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              cluster:
                default: default
                description: The Consul cluster to register with, by its name in the controller's configuration.
                maxLength: 63
                minLength: 1
                type: string
              connect:
                description: Joins the service to Consul's service mesh.
                nullable: true
                properties:
                  native:
                    default: false
                    description: The application speaks the mesh's protocol itself.
                    type: boolean
                  sidecarService:
                    description: Registers a proxy that runs as a container of the pod.
                    nullable: true
                    properties:
                      checks:
                        description: Checks in place of sidecar-listening. Their port and container default to the sidecar's.
                        items:
                          description: One health check, with exactly one of script, http, tcp and grpc.
                          properties:
                            failuresBeforeCritical:
                              default: 0
                              description: Failures in a row before the check turns critical.
                              maximum: 65535.0
                              minimum: 0.0
                              type: integer
                            failuresBeforeWarning:
                              description: Failures in a row before the check turns warning. Defaults to failuresBeforeCritical.
                              maximum: 65535.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                            grpc:
                              description: Has Consul ask the pod through the standard gRPC health protocol.
                              nullable: true
                              properties:
                                port:
                                  description: The container port to probe, by number or by name. Defaults to spec.port.
                                  maxLength: 15
                                  nullable: true
                                  pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: must be an unquoted number from 1 to 65535, or the name of a container port
                                    rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                                service:
                                  description: The gRPC service to ask about. Takes ${...}. Defaults to the whole server.
                                  maxLength: 256
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                tls:
                                  default: false
                                  description: Connects with TLS.
                                  type: boolean
                                tlsServerName:
                                  description: The name to send in the handshake and to expect in the certificate. Takes ${...}.
                                  maxLength: 256
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                tlsSkipVerify:
                                  default: false
                                  description: Accepts any certificate.
                                  type: boolean
                              type: object
                            http:
                              description: Has Consul send an HTTP request to the pod. 2xx is passing, 429 is warning, all else critical.
                              nullable: true
                              properties:
                                body:
                                  description: The request's body. Takes ${...}.
                                  maxLength: 8192
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                headers:
                                  additionalProperties:
                                    items:
                                      maxLength: 4096
                                      pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                                      type: string
                                    type: array
                                  description: Maps a header's name to a list of values. Each value takes ${...}.
                                  maxProperties: 32
                                  type: object
                                  x-kubernetes-validations:
                                  - message: each key must be a header's name, such as X-Probe, with no space or colon
                                    rule: self.all(name, name.matches('^[A-Za-z0-9!#$%&*+.^_|~-]+$'))
                                method:
                                  default: GET
                                  description: The request's method.
                                  maxLength: 16
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be an HTTP method in capitals, such as GET or POST
                                    rule: self.matches('^[A-Z]+$')
                                path:
                                  default: /
                                  description: The path and query to request. Takes ${...}.
                                  maxLength: 2048
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                  - message: must start with /
                                    rule: self.startsWith('/') || self.startsWith('${')
                                port:
                                  description: The container port to probe, by number or by name. Defaults to spec.port.
                                  maxLength: 15
                                  nullable: true
                                  pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: must be an unquoted number from 1 to 65535, or the name of a container port
                                    rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                                scheme:
                                  default: HTTP
                                  description: HTTP or HTTPS.
                                  enum:
                                  - HTTP
                                  - HTTPS
                                  type: string
                                tlsServerName:
                                  description: The name to send in the handshake and to expect in the certificate. Takes ${...}.
                                  maxLength: 256
                                  nullable: true
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                tlsSkipVerify:
                                  default: false
                                  description: Accepts any certificate.
                                  type: boolean
                              type: object
                              x-kubernetes-validations:
                              - fieldPath: .path
                                message: has a % that starts no escape; write %25 for a literal %
                                optionalOldSelf: true
                                rule: '!self.path.matches(''^[^?$]*%[0-9A-Fa-f]?([^0-9A-Fa-f$]|$)'') || oldSelf.hasValue() && !(!oldSelf.value().path.matches(''^[^?$]*%[0-9A-Fa-f]?([^0-9A-Fa-f$]|$)''))'
                            initialStatus:
                              description: The status until the first result. By default it is Critical on a new instance, and the instance's current status on one that is already registered.
                              enum:
                              - Passing
                              - Warning
                              - Critical
                              - null
                              nullable: true
                              type: string
                            interval:
                              default: 10s
                              description: The time between two runs, at least 1s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                                rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                              - message: must be at least 1s
                                rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                            name:
                              description: 'The check''s name in Consul: letters, digits, hyphens, underscores and dots.'
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: may hold only letters, digits, -, _ and .
                                rule: self.matches('^[A-Za-z0-9_.-]+$')
                              - message: pod-ready and sidecar-* are reserved; choose another name
                                rule: self != 'pod-ready' && !self.startsWith('sidecar-')
                            notes:
                              description: Free text that Consul shows with the check.
                              maxLength: 1024
                              nullable: true
                              type: string
                            onUpdate:
                              default: RequireHealthy
                              description: 'What the readiness gate accepts of this check: RequireHealthy, IgnoreWarnings or Ignore.'
                              enum:
                              - RequireHealthy
                              - IgnoreWarnings
                              - Ignore
                              type: string
                            script:
                              description: Runs a command in a container of the pod. Exit 0 is passing, 1 is warning, all else critical.
                              nullable: true
                              properties:
                                command:
                                  description: The program and its arguments. No shell reads them. Each takes ${...}, but not annotations.
                                  items:
                                    maxLength: 8192
                                    pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                                    type: string
                                  maxItems: 64
                                  minItems: 1
                                  type: array
                                  x-kubernetes-validations:
                                  - message: must start with a program's name or path, which is not empty and does not start with -
                                    rule: size(self) == 0 || (self[0] != '' && !self[0].startsWith('-'))
                                  - message: may not use ${pod.annotations.KEY}, since a shell might read that free text; use a label
                                    rule: self.all(argument, !argument.contains('${pod.annotations.'))
                                container:
                                  description: The container to run in, which may be a native sidecar. Defaults to spec.container.
                                  maxLength: 63
                                  minLength: 1
                                  nullable: true
                                  type: string
                                exec:
                                  default: Auto
                                  description: Auto runs the command under a helper sh, if the image has one, which ends it and its children on a timeout. Direct runs it as it is, so nothing can end it.
                                  enum:
                                  - Auto
                                  - Direct
                                  type: string
                              required:
                              - command
                              type: object
                            successBeforePassing:
                              default: 0
                              description: Successes in a row before the check turns passing. A warning counts as a success.
                              maximum: 65535.0
                              minimum: 0.0
                              type: integer
                            tags:
                              description: Makes the check set tags on the instance, and not its health. The controller runs it. It is no check in Consul, and no readiness gate or CheckRestart waits for it.
                              nullable: true
                              properties:
                                failing:
                                  description: Tags that the instance has while the check is warning or critical. Each takes ${...}.
                                  items:
                                    maxLength: 1024
                                    pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                                    type: string
                                  maxItems: 16
                                  type: array
                                passing:
                                  description: Tags that the instance has while the check is passing. Each takes ${...}.
                                  items:
                                    maxLength: 1024
                                    pattern: ^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$
                                    type: string
                                  maxItems: 16
                                  type: array
                              type: object
                              x-kubernetes-validations:
                              - message: names no tag; list one in passing or in failing, or remove tags to make this a health check
                                rule: has(self.passing) && size(self.passing) > 0 || has(self.failing) && size(self.failing) > 0
                            target:
                              default: Pod
                              description: Pod probes the pod's own IP and container port. Advertised probes the advertised address and port, if the controller's advertisedChecks.allow lists them. Its failure restarts a pod only if the pod also fails at its own address, and the readiness gate does not wait for it.
                              enum:
                              - Pod
                              - Advertised
                              type: string
                            tcp:
                              description: Has Consul open a TCP connection to the pod.
                              nullable: true
                              properties:
                                port:
                                  description: The container port to probe, by number or by name. Defaults to spec.port.
                                  maxLength: 15
                                  nullable: true
                                  pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: must be an unquoted number from 1 to 65535, or the name of a container port
                                    rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                              type: object
                            timeout:
                              default: 5s
                              description: How long one run may take before it is critical, at least 1s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                                rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                              - message: must be at least 1s
                                rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                            ttl:
                              description: 'For scripts and checks with tags: how long the last result is trusted. Defaults to interval + timeout + 5m.'
                              maxLength: 32
                              nullable: true
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                                rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of script, http, tcp and grpc
                            rule: '[has(self.script), has(self.http), has(self.tcp), has(self.grpc)].exists_one(set, set)'
                          - fieldPath: .ttl
                            message: is only for script checks and checks with tags; remove it
                            rule: '!has(self.ttl) || has(self.script) || has(self.tags)'
                          - fieldPath: .initialStatus
                            message: means nothing in a check with tags, which sets none before its first result; remove it
                            rule: '!has(self.initialStatus) || !has(self.tags)'
                          - fieldPath: .ttl
                            message: must be more than interval plus timeout, or it runs out between two results
                            rule: '!has(self.ttl) || !self.ttl.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || !self.interval.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || !self.timeout.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self.ttl) > duration(self.interval) + duration(self.timeout)'
                          - fieldPath: .failuresBeforeWarning
                            message: may not exceed failuresBeforeCritical
                            rule: '!has(self.failuresBeforeWarning) || self.failuresBeforeWarning <= self.failuresBeforeCritical'
                          - fieldPath: .target
                            message: Advertised is for an http, tcp or grpc check with no port and no tags of its own
                            rule: self.target == 'Pod' || !has(self.tags) && (has(self.http) && !has(self.http.port) || has(self.tcp) && !has(self.tcp.port) || has(self.grpc) && !has(self.grpc.port))
                        maxItems: 16
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      container:
                        description: The container that the proxy lives in. Defaults to spec.container.
                        maxLength: 63
                        minLength: 1
                        nullable: true
                        type: string
                      disableDefaultTCPCheck:
                        default: false
                        description: Leaves out the check sidecar-listening.
                        type: boolean
                      meta:
                        additionalProperties:
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        description: The sidecar's metadata. Each value takes ${...}. Defaults to the service's.
                        maxProperties: 50
                        nullable: true
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be at most 128 letters, digits, - and _
                          rule: self.all(key, key.matches('^[A-Za-z0-9_-]{1,128}$'))
                        - message: keys that start with consul- or proconsul- are reserved; choose another prefix
                          rule: self.all(key, !key.startsWith('consul-') && !key.startsWith('proconsul-'))
                      port:
                        description: The container port of the proxy's public listener, by number or by name.
                        maxLength: 15
                        pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be an unquoted number from 1 to 65535, or the name of a container port
                          rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                      proxy:
                        default: {}
                        description: What the proxy is told to do.
                        properties:
                          config:
                            description: Free-form settings, which Consul passes on to the proxy.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          localServiceAddress:
                            description: Where the proxy reaches the application. Defaults to 127.0.0.1.
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                          localServicePort:
                            description: The application's port, by number or by name. Defaults to spec.port.
                            maxLength: 15
                            nullable: true
                            pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be an unquoted number from 1 to 65535, or the name of a container port
                              rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                          upstreams:
                            description: Services that the application reaches through the proxy.
                            items:
                              properties:
                                datacenter:
                                  description: The service's datacenter. Defaults to the agent's.
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                destinationName:
                                  description: The name of the service to reach. Takes ${...}.
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                                localBindAddress:
                                  description: The address on which it does so. Defaults to the loopback address.
                                  maxLength: 64
                                  minLength: 1
                                  nullable: true
                                  type: string
                                localBindPort:
                                  description: The port on which the proxy offers it to the application.
                                  maximum: 65535.0
                                  minimum: 1.0
                                  type: integer
                              required:
                              - destinationName
                              - localBindPort
                              type: object
                            maxItems: 64
                            type: array
                        type: object
                      tags:
                        description: The sidecar's tags. Each takes ${...}. Defaults to the service's.
                        items:
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                            rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                          - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                            rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                        maxItems: 64
                        nullable: true
                        type: array
                    required:
                    - port
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .checks
                      message: a sidecar's check cannot have tags; move that check to spec.checks
                      rule: '!has(self.checks) || self.checks.all(c, !has(c.tags))'
                    - fieldPath: .checks
                      message: 'a sidecar''s check cannot have target: Advertised; remove target'
                      rule: '!has(self.checks) || self.checks.all(c, c.target == ''Pod'')'
                type: object
                x-kubernetes-validations:
                - message: 'set either native: true or sidecarService'
                  rule: self.native != has(self.sidecarService)
              container:
                description: The container that the service lives in. Defaults to the pod's default container.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
              enableTagOverride:
                default: false
                description: Leaves tags that are changed in Consul alone.
                type: boolean
              ipFamily:
                description: 'Which of a dual-stack pod''s IPs to advertise and probe: IPv4 or IPv6. Defaults to its first.'
                enum:
                - IPv4
                - IPv6
                - null
                nullable: true
                type: string
              meta:
                additionalProperties:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                description: The service's metadata. Each value takes ${...}.
                maxProperties: 50
                nullable: true
                type: object
                x-kubernetes-validations:
                - message: each key must be at most 128 letters, digits, - and _
                  rule: self.all(key, key.matches('^[A-Za-z0-9_-]{1,128}$'))
                - message: keys that start with consul- or proconsul- are reserved; choose another prefix
                  rule: self.all(key, !key.startsWith('consul-') && !key.startsWith('proconsul-'))
              mirrorReadiness:
                default: true
                description: Adds the check pod-ready, which passes while the pod is Ready.
                type: boolean
              name:
                description: 'The service''s name in Consul: up to 63 letters, digits, hyphens, underscores and dots. Takes ${...}. Defaults to metadata.name.'
                maxLength: 256
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                  rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                  rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                - message: must be at most 63 letters, digits and _, with any - and . inside
                  rule: self.contains('${') || self.matches('^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9_])?$')
              port:
                description: The container port that the service listens on, by number or by name.
                maxLength: 15
                nullable: true
                pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an unquoted number from 1 to 65535, or the name of a container port
                  rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
              provider:
                default: Consul
                description: 'Consul registers the pods in Consul. Kubernetes needs no Consul: the checks drive each pod''s readiness gate, and so any Service that selects it.'
                enum:
                - Consul
                - Kubernetes
                type: string
              readinessGate:
                default:
                  minHealthyTime: 0s
                  mode: UntilHealthy
                description: How the condition proconsul.dev/healthy is set on pods that list it in readinessGates.
                properties:
                  minHealthyTime:
                    default: 0s
                    description: How long the checks must be acceptable before the gate opens.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                      rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                  mode:
                    default: UntilHealthy
                    description: UntilHealthy opens the gate once. Always also closes it while a check fails.
                    enum:
                    - UntilHealthy
                    - Always
                    type: string
                type: object
              selector:
                description: Selects the pods of this namespace that are instances of the service. Set either this or serviceRef.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that a pod's labels must all meet.
                    items:
                      properties:
                        key:
                          description: The label's key.
                          minLength: 1
                          type: string
                        operator:
                          description: 'How the label relates to the values: In, NotIn, Exists or DoesNotExist.'
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: must be set for In and NotIn, and left out for Exists and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that a pod must have.
                    maxProperties: 64
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must not be empty; set matchLabels or matchExpressions
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)
              serviceRef:
                description: A Service of this namespace, which gives the selector and the port.
                nullable: true
                properties:
                  name:
                    description: The name of a Service in this namespace. Its selector picks the pods.
                    maxLength: 63
                    minLength: 1
                    type: string
                  port:
                    description: One of the Service's ports, by name or by number. Its targetPort is the default of spec.port. Defaults to the Service's only port.
                    maxLength: 15
                    nullable: true
                    pattern: ^[a-z0-9-]*[a-z][a-z0-9-]*$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be an unquoted number from 1 to 65535, or the name of a container port
                      rule: 'type(self) in [int] ? self >= 1 && self <= 65535 : self.matches(r''\D'')'
                required:
                - name
                type: object
              taggedAddresses:
                additionalProperties:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                description: Other addresses of the instance, such as wan, each as host or host:port. Each takes ${...}.
                maxProperties: 16
                type: object
              tags:
                description: The service's tags. Each takes ${...}.
                items:
                  maxLength: 1024
                  type: string
                  x-kubernetes-validations:
                  - message: has an unknown ${...}; use pod.name, pod.namespace, pod.uid, pod.ip, pod.serviceAccount, pod.labels.KEY, pod.annotations.KEY, node.name, node.ip, node.labels.KEY, port.NAME or env.NAME, or write $${ for a literal ${
                    rule: self.matches(r'^(\$\{(pod\.(name|namespace|uid|ip|serviceAccount)|node\.(name|ip)|(pod\.labels|pod\.annotations|node\.labels|port|env)\.[^}:]+)(:-[^}]*)?\}|[^$]|\$+[^{$]|\$\$+\{|\$\{(\w*[^\w.]|\.))*(\$+|\$\{\w*)?$')
                  - message: has a ${NOMAD_...} variable, which only Nomad sets; use a key such as ${pod.name}
                    rule: '!self.matches(r''(^|[^$])\$\{NOMAD_'')'
                maxItems: 64
                type: array
              weights:
                default:
                  passing: 1
                  warning: 1
                description: The instance's weights in DNS SRV answers.
                properties:
                  passing:
                    default: 1
                    description: The weight of a passing instance.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  warning:
                    default: 1
                    description: The weight of an instance with a warning.
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .selector
              message: set exactly one of selector and serviceRef
              rule: has(self.selector) != has(self.serviceRef)
            - fieldPath: .port
              message: a check has no port to probe; set spec.port, or a port in each http, tcp and grpc check
              rule: has(self.port) || has(self.serviceRef) || !has(self.checks) || self.checks.all(c, has(c.script) || has(c.http) && has(c.http.port) || has(c.tcp) && has(c.tcp.port) || has(c.grpc) && has(c.grpc.port))
            - fieldPath: .address
              message: 'cannot be set with addressMode: Host, which advertises the node''s IP; remove one of them'
              rule: '!has(self.address) || self.addressMode != ''Host'''
            - fieldPath: .connect.sidecarService.checks
              message: each name must differ from those in spec.checks
              rule: '!has(self.checks) || !has(self.connect) || !has(self.connect.sidecarService) || !has(self.connect.sidecarService.checks) || self.connect.sidecarService.checks.all(s, self.checks.all(c, c.name != s.name))'
            - fieldPath: .port
              message: must be set with connect.native, since the mesh dials the service itself
              optionalOldSelf: true
              rule: has(self.port) || has(self.advertisedPort) || has(self.serviceRef) || !has(self.connect) || !self.connect.native || oldSelf.hasValue() && !(has(oldSelf.value().port) || has(oldSelf.value().advertisedPort) || has(oldSelf.value().serviceRef) || !has(oldSelf.value().connect) || !oldSelf.value().connect.native)
            - fieldPath: .enableTagOverride
              message: cannot be set while a check has tags, since it leaves the tags to others; remove one of them
              rule: '!self.enableTagOverride || !has(self.checks) || self.checks.all(c, !has(c.tags))'
            - fieldPath: .checks
              message: 'checks[].tags means nothing with provider: Kubernetes; remove that check, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.checks) || self.checks.all(c, !has(c.tags))
            - fieldPath: .checks
              message: 'target: Advertised means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.checks) || self.checks.all(c, c.target == 'Pod')
            - fieldPath: .tags
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.tags) || size(self.tags) == 0
            - fieldPath: .meta
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.meta) || size(self.meta) == 0
            - fieldPath: .address
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.address)
            - fieldPath: .addressMode
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || self.addressMode == 'Pod'
            - fieldPath: .advertisedPort
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.advertisedPort)
            - fieldPath: .taggedAddresses
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.taggedAddresses) || size(self.taggedAddresses) == 0
            - fieldPath: .weights
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || self.weights.passing == 1 && self.weights.warning == 1
            - fieldPath: .enableTagOverride
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !self.enableTagOverride
            - fieldPath: .canary
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.canary)
            - fieldPath: .connect
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || !has(self.connect)
            - fieldPath: .cluster
              message: 'means nothing with provider: Kubernetes; remove it, or use provider: Consul'
              rule: self.provider != 'Kubernetes' || self.cluster == 'default'
            - fieldPath: .serviceRef
              message: 'must be set with addressMode: NodePort or LoadBalancer'
              rule: '!(self.addressMode in [''NodePort'', ''LoadBalancer'']) || has(self.serviceRef)'
            - fieldPath: .address
              message: 'cannot be set with addressMode: NodePort or LoadBalancer; remove one of them'
              rule: '!(self.addressMode in [''NodePort'', ''LoadBalancer'']) || !has(self.address)'
            - fieldPath: .advertisedPort
              message: 'cannot be set with addressMode: NodePort or LoadBalancer; choose the port with serviceRef.port'
              rule: '!(self.addressMode in [''NodePort'', ''LoadBalancer'']) || !has(self.advertisedPort)'
            - fieldPath: .mirrorReadiness
              message: 'must be true with addressMode: NodePort or LoadBalancer, since only a Ready pod gets that traffic'
              rule: '!(self.addressMode in [''NodePort'', ''LoadBalancer'']) || self.mirrorReadiness'
            - fieldPath: .connect
              message: 'cannot have a sidecarService with addressMode: NodePort or LoadBalancer; use addressMode: Pod or Host'
              rule: '!(self.addressMode in [''NodePort'', ''LoadBalancer'']) || !has(self.connect) || !has(self.connect.sidecarService)'
            - fieldPath: .canary
              message: 'with addressMode: LoadBalancer, all pods share one instance and its tags; remove it'
              rule: self.addressMode != 'LoadBalancer' || !has(self.canary)
            - fieldPath: .enableTagOverride
              message: 'with addressMode: LoadBalancer, all pods share one instance and its tags; remove it'
              rule: self.addressMode != 'LoadBalancer' || !self.enableTagOverride
            - fieldPath: .checks
              message: 'with addressMode: LoadBalancer, all pods share one instance and its tags; remove the check that has tags'
              rule: self.addressMode != 'LoadBalancer' || !has(self.checks) || self.checks.all(c, !has(c.tags))
          status:
            description: What is in Consul for this registration, and what stands in the way.
            nullable: true
            properties:
              conditions:
                description: Ready is true when every matched pod that has an IP, and is not being restarted, is registered as specified. It does not say that they are healthy. Degraded is present while something else is wrong, such as a missing right or a selector that misses its pods.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              critical:
                default: 0
                description: Instances with a critical check.
                minimum: 0.0
                type: integer
              matchedPods:
                default: 0
                description: Selected pods that are not terminating or finished.
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              passing:
                default: 0
                description: Instances whose checks all pass.
                minimum: 0.0
                type: integer
              problems:
                description: Up to ten things that are wrong, the gravest first.
                items:
                  properties:
                    message:
                      description: The cause. For a failing check, the end of its output.
                      type: string
                    pod:
                      description: The pod's name. It is empty for a problem that is no one pod's.
                      type: string
                    reason:
                      description: The kind of problem, as one word.
                      type: string
                  required:
                  - message
                  - pod
                  - reason
                  type: object
                type: array
              registered:
                default: 0
                description: Instances in Consul. One whose health cannot be read is in none of the next three counts.
                minimum: 0.0
                type: integer
              service:
                description: The service's name, before ${...} is filled in.
                type: string
              warning:
                default: 0
                description: Instances whose worst check is a warning.
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ServiceRegistration
        type: object
        x-kubernetes-validations:
        - message: metadata.name is over 63 characters, so it cannot name the service; set spec.name
          rule: has(self.spec.name) || size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: checkrestarts.proconsul.dev
spec:
  group: proconsul.dev
  names:
    categories:
    - proconsul
    kind: CheckRestart
    plural: checkrestarts
    shortNames:
    - chkrst
    singular: checkrestart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceRegistration
      name: Registration
      type: string
    - jsonPath: .spec.limit
      name: Limit
      type: integer
    - jsonPath: .status.watchedPods
      name: Watched
      type: integer
    - jsonPath: .status.failingPods
      name: Failing
      type: integer
    - jsonPath: .status.restarts
      name: Restarts
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Throttled")].reason
      name: Throttled
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Replaces a pod whose checks, those of one ServiceRegistration, stay unhealthy.
        properties:
          spec:
            description: When a pod is restarted, and what holds restarts back.
            properties:
              action:
                default: Delete
                description: Delete removes the pod. Evict does so only as PodDisruptionBudgets allow. Report only emits an Event.
                enum:
                - Report
                - Delete
                - Evict
                type: string
              allowUnmanaged:
                default: false
                description: Also deletes pods that no controller would recreate.
                type: boolean
              backoff:
                default:
                  initial: 30s
                  max: 60m
                description: Slows restarts down while they cure nothing.
                properties:
                  initial:
                    default: 30s
                    description: The wait after the first restart that cures nothing, at least 1s. It doubles with each further one.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                      rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                    - message: must be at least 1s
                      rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                  max:
                    default: 60m
                    description: The longest wait. 0s switches off the back-off, and the trial of one pod when most fail together.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                      rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                type: object
              budget:
                default:
                  attempts: 3
                  interval: 10m
                description: Caps the restarts in a fixed window of time.
                properties:
                  attempts:
                    default: 3
                    description: Restarts in one window, for each matched pod.
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  interval:
                    default: 10m
                    description: The window's length, at least 1s. It opens with its first restart.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                      rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
                    - message: must be at least 1s
                      rule: '!self.matches(r''^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$'') || duration(self) >= duration(''1s'')'
                type: object
              checks:
                description: The names of the checks to watch. Defaults to all in the registration's spec.checks. pod-ready, sidecar-listening and a sidecar's own checks count only when they are named.
                items:
                  maxLength: 63
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              cooldown:
                description: How long a restart keeps its place in maxConcurrent after its pod is gone. Defaults to the larger of grace and 15s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                  rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
              grace:
                default: 1s
                description: The time after a container starts in which failures do not count.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                  rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
              graceEndsOnPass:
                default: false
                description: Ends a check's grace as soon as it really passes.
                type: boolean
              ignoreWarnings:
                default: false
                description: Treats a warning as passing.
                type: boolean
              inPlace:
                default:
                  attempts: 0
                description: Restarts only the failing check's container before action applies.
                properties:
                  attempts:
                    default: 0
                    description: How many times in one budget.interval a pod's container is restarted in place. The pod keeps its IP and its volumes. After that, action applies. Needs the chart's rbac.inPlace.
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                type: object
              limit:
                description: Unhealthy intervals before a restart. 0 switches restarts off for these checks.
                maximum: 65535.0
                minimum: 0.0
                type: integer
              maxConcurrent:
                default: 25%
                description: 'Pods restarting at once: a number, or a percentage of matched pods, rounded up. The result is kept between 1 and 100.'
                maxLength: 8
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an unquoted number of pods up to 65535, or a percentage from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 65535 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              maxUnhealthy:
                default: 100%
                description: While more pods than this are failing, the cause is taken to be shared and none is restarted. A number, or a percentage of matched pods.
                maxLength: 8
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an unquoted number of pods up to 65535, or a percentage from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 65535 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              secondOpinion:
                default: true
                description: Before a restart for an HTTP, TCP or gRPC check that got no answer, asks the pod again through port-forward. A pod that answers there is kept.
                type: boolean
              serviceRegistration:
                description: The name of the ServiceRegistration in this namespace whose checks are watched.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of a ServiceRegistration in this namespace
                  rule: self.matches('^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$')
              shutdownDelay:
                default: 0s
                description: The wait between the pod's leaving Consul and its restart.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with a unit, such as 500ms, 90s or 1m30s, of at most 87600h
                  rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$') && duration(self) <= duration('87600h')
            required:
            - limit
            - serviceRegistration
            type: object
          status:
            description: The policy's pods and restarts. It is also the record from which a new leader carries on.
            nullable: true
            properties:
              backoff:
                description: Present while restarts have yet to cure anything, or many pods have failed together.
                nullable: true
                properties:
                  curedAt:
                    description: When a restart first cured a pod.
                    format: date-time
                    nullable: true
                    type: string
                  firstRestartAt:
                    description: When the first of those began.
                    format: date-time
                    nullable: true
                    type: string
                  lastRestartAt:
                    description: When the latest restart began. The wait runs from here.
                    format: date-time
                    nullable: true
                    type: string
                  recoveredAt:
                    description: When a pod last recovered by itself. The others then get time to do the same.
                    format: date-time
                    nullable: true
                    type: string
                  shared:
                    default: false
                    description: Whether most pods, and at least three, have failed together.
                    type: boolean
                  since:
                    description: When the trouble began.
                    format: date-time
                    type: string
                  unaffected:
                    description: The pods from before the trouble that are not failing. It grows when one recovers by itself.
                    minimum: 0.0
                    nullable: true
                    type: integer
                  uncured:
                    default: 0
                    description: The restarts since a restart last cured a pod. Each doubles the wait.
                    minimum: 0.0
                    type: integer
                required:
                - since
                type: object
              budget:
                description: The budget's latest window.
                nullable: true
                properties:
                  used:
                    description: Restarts charged to the window.
                    minimum: 0.0
                    type: integer
                  windowStart:
                    description: When the window opened.
                    format: date-time
                    type: string
                required:
                - used
                - windowStart
                type: object
              conditions:
                description: Ready is true when the policy watches all that it names. Throttled is true while a pod is due for a restart and waits. Degraded is present while the controller lacks a right that the policy needs.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failingPods:
                default: 0
                description: Watched pods with a failing check, whether or not it counts yet.
                minimum: 0.0
                type: integer
              inPlace:
                description: The pods that have used some of their inPlace.attempts.
                items:
                  properties:
                    uid:
                      description: The pod's UID.
                      type: string
                    used:
                      description: The attempts that it has used in the window.
                      maximum: 65535.0
                      minimum: 0.0
                      type: integer
                    windowStart:
                      description: When the pod's first restart in place began. The window lasts for budget.interval.
                      format: date-time
                      type: string
                  required:
                  - uid
                  - used
                  - windowStart
                  type: object
                type: array
              inProgress:
                description: Restarts that hold a place in maxConcurrent.
                items:
                  properties:
                    check:
                      description: The check that failed.
                      type: string
                    goneAt:
                      description: When the pod was gone or past its deletionTimestamp, or its container had restarted. The cooldown runs from here.
                      format: date-time
                      nullable: true
                      type: string
                    inPlace:
                      description: Set while the restart is in place.
                      nullable: true
                      properties:
                        container:
                          description: The container's name.
                          type: string
                        image:
                          description: Its image in the pod's spec when the restart began.
                          type: string
                        restartCount:
                          description: Its restartCount when the restart began.
                          format: int32
                          type: integer
                      required:
                      - container
                      - image
                      - restartCount
                      type: object
                    pod:
                      description: The pod's name.
                      type: string
                    startedAt:
                      description: When the restart began.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - check
                  - pod
                  - startedAt
                  - uid
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              recentRestarts:
                description: The last ten restarts, oldest first.
                items:
                  properties:
                    action:
                      description: How the pod was removed, unless container is set.
                      enum:
                      - Report
                      - Delete
                      - Evict
                      type: string
                    check:
                      description: The check that failed.
                      type: string
                    container:
                      description: The container, if it was restarted in place and the pod was kept.
                      nullable: true
                      type: string
                    node:
                      description: The node that the pod ran on.
                      type: string
                    output:
                      description: The end of the check's last output.
                      type: string
                    pod:
                      description: The pod's name.
                      type: string
                    startedAt:
                      description: When the restart began.
                      format: date-time
                      type: string
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - action
                  - check
                  - node
                  - output
                  - pod
                  - startedAt
                  - uid
                  type: object
                type: array
              restarts:
                default: 0
                description: All restarts by this policy.
                minimum: 0.0
                type: integer
              watchedPods:
                default: 0
                description: Pods whose checks this policy watches.
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: CheckRestart
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consulservices.proconsul.dev
spec:
  group: proconsul.dev
  names:
    categories:
    - proconsul
    kind: ConsulService
    plural: consulservices
    shortNames:
    - consulsvc
    singular: consulservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.service
      name: Service
      type: string
    - jsonPath: .spec.port
      name: Port
      type: integer
    - jsonPath: .status.instances
      name: Instances
      type: integer
    - jsonPath: .status.ready
      name: Endpoints
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a Service of the same name in step with the healthy instances of a service in Consul.
        properties:
          spec:
            description: Which instances to import, and the Service that leads to them.
            properties:
              cluster:
                default: default
                description: The Consul cluster to ask, by its name in the controller's configuration.
                maxLength: 63
                minLength: 1
                type: string
              datacenter:
                description: The datacenter to ask. Defaults to the cluster's own.
                maxLength: 63
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a datacenter: lower-case letters, digits, - and _'
                  rule: self.matches('^[a-z0-9_-]+$')
              headless:
                default: false
                description: Gives the Service no cluster IP, so that its name resolves to the instances' own addresses. A change replaces the Service.
                type: boolean
              name:
                description: The service's name in Consul. Defaults to metadata.name.
                maxLength: 255
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a service in Consul: letters, digits and _, with any -, . and : after the first'
                  rule: self.matches('^[A-Za-z0-9_][A-Za-z0-9_.:-]*$')
              onlyPassing:
                default: false
                description: Sends no traffic to instances with a warning. Critical instances never get any.
                type: boolean
              port:
                description: The Service's port. Each endpoint keeps the port of its instance, and gets this one if the instance has none.
                maximum: 65535.0
                minimum: 1.0
                type: integer
              protocol:
                default: TCP
                description: 'The protocol of the port: TCP, UDP or SCTP.'
                enum:
                - TCP
                - UDP
                - SCTP
                type: string
              tags:
                description: Only instances that have all of these tags are imported. As in Consul's DNS, case is ignored.
                items:
                  maxLength: 255
                  minLength: 1
                  type: string
                maxItems: 64
                type: array
            required:
            - port
            type: object
          status:
            description: What the Service leads to, and what stands in the way.
            nullable: true
            properties:
              conditions:
                description: Ready is true while the endpoints follow Consul. It does not say that any is healthy.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instances:
                default: 0
                description: Instances in Consul that have the tags, whatever their health.
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              problems:
                description: Up to ten instances that cannot be endpoints.
                items:
                  properties:
                    instance:
                      description: The instance's node and ID in Consul, as node/ID.
                      type: string
                    message:
                      description: The cause.
                      type: string
                    reason:
                      description: The kind of problem, as one word.
                      type: string
                  required:
                  - instance
                  - message
                  - reason
                  type: object
                type: array
              ready:
                default: 0
                description: Endpoints that get traffic.
                minimum: 0.0
                type: integer
              service:
                default: ''
                description: The service's name in Consul.
                type: string
            type: object
        required:
        - spec
        title: ConsulService
        type: object
        x-kubernetes-validations:
        - message: metadata.name also names the Service, so it must be at most 63 lower-case letters, digits and -, and begin with a letter; put Consul's name in spec.name
          rule: self.metadata.name.matches('^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
