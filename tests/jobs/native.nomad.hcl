# Nomad's own service discovery, in a batch job.

job "report" {
  type = "batch"

  group "render" {
    network {
      port "http" { static = 8080 }
    }

    service {
      provider     = "nomad"
      name         = "report"
      port         = "http"
      address_mode = "host"
      tags         = ["nightly"]
      canary_tags  = []

      meta { format = "pdf" }

      check {
        type     = "http"
        path     = "/"
        interval = "10s"
        timeout  = "2s"

        check_restart { limit = 3 }
      }
    }

    task "render" {
      driver = "docker"

      restart { attempts = 4 }
    }
  }
}
