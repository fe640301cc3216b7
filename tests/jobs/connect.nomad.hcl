# Connect and canaries.

job "checkout" {
  group "api" {
    update {
      canary           = 1
      min_healthy_time = "30s"
    }

    network {
      mode = "bridge"
      port "stats" { to = 9102 }
    }

    service {
      name        = "checkout"
      port        = "9001"
      tags        = ["live"]
      canary_tags = ["canary"]

      meta { version = 1.0 }
      canary_meta { version = "1.1" }

      connect {
        sidecar_service {
          tags                      = ["proxy"]
          disable_default_tcp_check = true

          meta { role = "proxy" }

          proxy {
            local_service_address = "127.0.0.2"
            local_service_port    = 9002

            config {
              protocol     = "http"
              stats_prefix = "${NOMAD_JOB_NAME}"
              stats_bind   = "0.0.0.0:${NOMAD_PORT_stats}"

              limits { max_connections = 100 }
            }

            upstreams {
              destination_name = "cards"
              local_bind_port  = 7001
            }

            upstreams {
              destination_name   = "ledger"
              local_bind_port    = 7002
              local_bind_address = "127.0.0.3"
              datacenter         = "dc2"

              mesh_gateway { mode = "local" }
            }

            upstreams {
              destination_name       = "audit"
              local_bind_socket_path = "/run/audit.sock"
            }

            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9102
                listener_port   = "stats"
              }
            }
          }
        }

        sidecar_task {
          resources { cpu = 100 }
        }
      }

      check {
        type     = "http"
        path     = "/health"
        expose   = true
        interval = "10s"
        timeout  = "2s"
      }
    }

    service {
      name = "checkout-admin"
      port = 9003

      connect {
        sidecar_service {}
      }

      check {
        type     = "http"
        path     = "/"
        expose   = true
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "api" { driver = "docker" }
  }

  group "cards" {
    service {
      name = "cards"
      port = 7000
      task = "vault"

      connect { native = true }
    }

    task "vault" { driver = "docker" }
  }

  group "transparent" {
    network { mode = "bridge" }

    service {
      port = 7100

      connect {
        sidecar_service {
          proxy {
            transparent_proxy {}
          }
        }
      }
    }

    task "app" { driver = "docker" }
  }

  group "mesh" {
    network {
      mode = "bridge"
      port "wan" {}
    }

    service {
      port = "wan"

      connect {
        gateway {
          mesh {}
        }
      }
    }
  }
}
