# Every kind of check, with and without names. Zürich, 東京: text need not be ASCII.

job "search" {
  group "index" {
    network {
      port "http" { to = 9200 }
      port "rpc" { to = 9300 }
    }

    service {
      port      = "http"
      on_update = "ignore_warnings"
      tags      = ["site=Zürich", "東京"]

      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }

      check {
        type     = "tcp"
        port     = "rpc"
        interval = "1m30s"
        timeout  = 1500000000
      }

      check {
        name                     = "query"
        type                     = "http"
        protocol                 = "https"
        method                   = "POST"
        path                     = "_search?size=0"
        tls_skip_verify          = true
        tls_server_name          = "search.internal"
        interval                 = "15s"
        timeout                  = "3s"
        initial_status           = "warning"
        success_before_passing   = 2
        failures_before_warning  = 1
        failures_before_critical = 3
        on_update                = "require_healthy"
        notes                    = "An empty query: it touches every shard."

        header {
          Content-Type = ["application/json"]
          X-Probe      = ["consul", "${NOMAD_ALLOC_NAME}"]
        }

        body = <<-JSON
          {
            "query": "$${not.filled.in}"
          }
        JSON
      }

      check {
        type         = "grpc"
        port         = 9400
        address_mode = "alloc"
        grpc_service = "search.Index"
        grpc_use_tls = true
        interval     = "5s"
        timeout      = "1s"
        on_update    = "ignore"
      }

      check {
        type     = "script"
        task     = "Log_Shipper"
        command  = "/bin/backlog"
        args     = ["--max", 100]
        interval = "30s"
        timeout  = "10s"
      }
    }

    task "migrate" {
      driver = "docker"

      lifecycle { hook = "prestart" }
    }

    task "Log_Shipper" {
      driver = "docker"

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
    }

    task "engine" {
      driver = "docker"

      service {}

      service {
        name = "${BASE}-admin"
      }

      service {
        name = "${TASK}-of-${TASKGROUP}-in-${JOB}"
      }
    }
  }
}
