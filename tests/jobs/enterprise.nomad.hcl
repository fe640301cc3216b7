# Consul's clusters and namespaces, which need Nomad Enterprise.

job "ledger" {
  group "api" {
    consul {
      cluster   = "payments"
      namespace = "finance"
    }

    service {
      name = "ledger"
    }

    service {
      name    = "ledger-reports"
      cluster = "default"
    }

    task "api" { driver = "docker" }
  }
}
