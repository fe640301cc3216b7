# The node's network, UDP, addresses outside the pod, and how tasks stop.

job "gateway" {
  group "on-the-node" {
    network {
      port "metrics" { to = 9090 }
      port "sip" {
        static = 5060
        to     = 15060
      }
      port "ui" {
        static = 8000
        to     = 80
      }
    }

    task "switch" {
      driver         = "docker"
      shutdown_delay = "10s"
      kill_timeout   = "2m"

      config {
        network_mode = "host"
      }

      service {
        name = "sip"
        port = "sip"
      }

      service {
        name = "gateway-metrics"
        port = "metrics"
      }
    }

    task "console" {
      driver = "docker"

      config {
        ports = ["ui"]
      }
    }
  }

  group "protocols" {
    network {
      mode = "bridge"

      port "syslog" { static = 514 }
      port "syslog_udp" {
        static = 1514
        to     = 514
      }
      port "web" { to = 8080 }
      port "site" {
        static = 80
        to     = 8080
      }
      port "site-tls" {
        static = 443
        to     = 8080
      }
      port "admin" {
        static       = 80
        to           = 9000
        host_network = "private"
      }
      port "peer" { to = 80 }
    }

    service {
      name = "syslog"
      port = "syslog_udp"
    }

    service {
      name = "web"
      port = "web"
      task = "renamed-long-ago"
    }

    service {
      name         = "peer"
      port         = "peer"
      address_mode = "host"
    }

    task "collector" {
      driver       = "docker"
      kill_timeout = "20s"
    }
  }

  group "process" {
    network {
      port "http" {
        static = 3000
        to     = 80
      }
    }

    task "server" {
      driver = "raw_exec"

      service {
        name = "process"
        port = "http"
      }
    }
  }

  group "elsewhere" {
    service {
      name    = "mainframe"
      address = "192.0.2.7"
      port    = 2300

      check {
        name     = "follows-the-address"
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }

      check {
        name     = "at-another-port"
        type     = "tcp"
        port     = 2301
        interval = "10s"
        timeout  = "2s"
      }

      check {
        name         = "in-the-pod"
        type         = "tcp"
        address_mode = "alloc"
        interval     = "10s"
        timeout      = "2s"
      }
    }

    service {
      name    = "hosted"
      address = "db.example.com"
      port    = 5432

      check {
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "idle" { driver = "docker" }
  }
}
