# What the API server would refuse as it stands.

locals {
  long = join("", [for n in range(1000) : "0123456789"])
}

job "Über Job" {
  update { health_check = "manual" }

  group "names" {
    service { name = "user_api" }
    service { name = "user-api" }
    service { name = "User-API" }
    service { name = substr(local.long, 0, 70) }
    service { name = "node_${node.unique.name}" }

    service {
      name = "checks"
      port = 80

      dynamic "check" {
        for_each = ["is it up?", "is-it-up", "twin", "twin", "pod-ready", "sidecar-up", "${NOMAD_ALLOC_ID}"]
        content {
          name     = check.value
          type     = "tcp"
          interval = "10s"
          timeout  = "2s"
        }
      }
    }
  }

  group "Names" {
    restart { interval = "100ms" }

    service {
      name    = "values"
      port    = 80
      tags    = ["no", "1_000", "0o7", "~", "a: b", "line\nbreak", local.long]
      cluster = local.long
      kind    = "api-gateway"

      meta {
        consul-version = "b"
        long           = local.long
        y              = true
      }

      identity { aud = ["consul.io"] }

      check {
        name                     = "hasty"
        type                     = "HTTP"
        method                   = "head"
        path                     = "/"
        body                     = local.long
        address_mode             = "host"
        interval                 = "500ms"
        failures_before_warning  = 3
        failures_before_critical = 2

        check_restart { limit = 100000 }
      }

      check {
        type     = "tcp"
        path     = "/"
        interval = "10s"
        timeout  = "2s"
      }

      check {
        type = "http"
        path = local.long
      }

      check {
        type   = "http"
        path   = "/"
        method = "M-SEARCH"
      }

      check {
        type    = "script"
        command = "echo"
        args    = range(64)
      }
    }

    service {
      name = "counts"
      port = 80
      tags = range(66)

      dynamic "check" {
        for_each = range(17)
        content {
          type     = "tcp"
          interval = "10s"
          timeout  = "2s"
        }
      }
    }

    task "app" { driver = "docker" }
  }
}
