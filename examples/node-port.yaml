# A server that VMs reach through a NodePort Service. Try: kubectl rollout restart deployment/store
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
spec:
  replicas: 2
  # A new pod passes in Consul two seconds after it is Ready. An old pod must stay until then.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      # A pod gets the node port's traffic only while its checks pass.
      readinessGates:
        - conditionType: proconsul.dev/healthy
      containers:
        - name: store
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              trap exit TERM
              hostname >/tmp/index.html
              touch /tmp/health
              httpd -f -p 8080 -h /tmp & wait
          ports:
            - {name: http, containerPort: 8080}
          # A terminating pod leaves Consul at once. It keeps serving until clients have noticed.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  type: NodePort
  # A node sends requests only to its own pods, so each instance stands for the pods of its node.
  externalTrafficPolicy: Local
  selector: {app: store}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: proconsul.dev/v1alpha1
kind: ServiceRegistration
metadata:
  name: store
spec:
  # The Service gives the selector and the ports.
  serviceRef: {name: store}
  # Advertises each pod's node, and the node port that Kubernetes assigned.
  addressMode: NodePort
  checks:
    - name: http
      interval: 1s
      timeout: 1s
      http: {path: /health}
