# PostgreSQL on VMs, as pods see it. Both need the chart's imports.enabled.
#
# db:5432 leads to the healthy instance of the Consul service postgres that has the tag primary.
apiVersion: proconsul.dev/v1alpha1
kind: ConsulService
metadata:
  name: db
spec:
  name: postgres
  tags: [primary]
  port: 5432
---
# db-replicas:5432 spreads connections over the replicas that have not even a warning.
apiVersion: proconsul.dev/v1alpha1
kind: ConsulService
metadata:
  name: db-replicas
spec:
  name: postgres
  tags: [replica]
  port: 5432
  onlyPassing: true
