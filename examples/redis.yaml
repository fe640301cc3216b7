# Redis with a primary and two replicas. primary.redis.service.consul leads to whichever pod is the primary,
# and a Redis that hangs is restarted in place, with its data. That needs the chart's rbac.inPlace.
# It has no password, so keep it to a cluster for trying things out. See docs/redis.md.
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  # Gives each pod a name, such as redis-0.redis, by which the replicas find their primary.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      # A Redis that hangs may ignore SIGTERM, and its restart then takes this long.
      terminationGracePeriodSeconds: 10
      securityContext: {runAsUser: 999, runAsGroup: 999}
      containers:
        - name: redis
          image: redis:8
          workingDir: /data
          command:
            - sh
            - -c
            - |
              # The file outlives the container, so a role that CONFIG REWRITE has saved does too.
              if [ ! -e redis.conf ]; then
                printf '%s\n' 'appendonly yes' 'protected-mode no' >redis.conf
                [ "$HOSTNAME" = redis-0 ] || echo 'replicaof redis-0.redis 6379' >>redis.conf
              fi
              exec redis-server /data/redis.conf
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: proconsul.dev/v1alpha1
kind: ServiceRegistration
metadata:
  name: redis
spec:
  selector:
    matchLabels: {app: redis}
  port: redis
  checks:
    # A Redis that is loading data, as a replica does in a full sync, must get no traffic.
    - name: ping
      interval: 2s
      timeout: 2s
      script:
        command: [sh, -c, "redis-cli ping | grep PONG || exit 2"]
    # But it has not hung, and a restart would only make it load again.
    - name: alive
      interval: 2s
      timeout: 2s
      script:
        command: [sh, -c, "redis-cli ping | grep -e PONG -e LOADING || exit 2"]
    # This check sets tags and not health, so the replicas stay passing.
    - name: role
      interval: 1s
      timeout: 2s
      # A pod that cannot be asked for this long is called neither primary nor replica.
      ttl: 1m
      script:
        command: [sh, -c, "redis-cli role | grep -qx master"]
      tags:
        passing: [primary]
        failing: [replica]
---
apiVersion: proconsul.dev/v1alpha1
kind: CheckRestart
metadata:
  name: redis
spec:
  serviceRegistration: redis
  checks: [alive]
  limit: 3
  # Redis has five minutes to start. Once it has answered, failures count at once.
  grace: 5m
  graceEndsOnPass: true
  # Restarts only the container, so the pod keeps its IP and its emptyDir.
  inPlace: {attempts: 2}
  # Deleting the pod would lose its data, so after those attempts there is only an Event.
  action: Report
