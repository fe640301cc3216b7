# Settings that bear on addresses, health or shutdown, and that only a warning can carry.

job "archive" {
  reschedule { unlimited = false }

  update {
    auto_revert      = true
    healthy_deadline = "3m"
  }

  group "store" {
    disconnect { lost_after = "1h" }
    migrate { min_healthy_time = "1m" }

    network {
      mode     = "cni/storage"
      hostname = "archive"

      dns { servers = ["192.0.2.53"] }

      cni {
        args = { vlan = "7" }
      }

      port "http" { static = 8080 }
    }

    service {
      name = "archive"
      port = "http"
      tags = ["site=[[ .site ]]"]

      identity {
        aud = ["archive.example.com"]
        ttl = "1h"
      }

      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"

        check_restart { limit = 3 }
      }
    }

    task "store" {
      driver      = "docker"
      leader      = true
      kill_signal = "SIGQUIT"

      config {
        network_mode    = "backend"
        network_aliases = ["files"]
        ipv4_address    = "192.0.2.9"
        dns_servers     = ["192.0.2.53"]
        extra_hosts     = ["tape:192.0.2.10"]
      }
    }

    task "index" { driver = "docker" }

    task "flush" {
      driver = "docker"
      lifecycle { hook = "poststop" }
    }
  }
}
