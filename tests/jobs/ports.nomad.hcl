# Port labels, and the ways to advertise them.

job "edge" {
  group "proxy" {
    network {
      port "https" {
        static = 443
        to     = 8443
      }
      port "dns" { static = 53 }
      port "Prometheus_Metrics" {}
      port "peer" { to = -1 }
      port "admin" { to = 9901 }
    }

    service {
      name = "static"
      port = "https"

      tagged_addresses {
        wan = "edge.example.com:443"
      }

      weights {
        passing = 10
      }
    }

    service {
      name = "static-by-number"
      port = 443
    }

    service {
      name         = "static-in-the-pod"
      port         = "dns"
      address_mode = "alloc_ipv6"
    }

    service {
      name                = "dynamic"
      port                = "Prometheus_Metrics"
      enable_tag_override = true
    }

    service {
      name         = "dynamic-on-the-node"
      port         = "admin"
      address_mode = "host"
    }

    service {
      name         = "numbered-on-the-node"
      port         = 7946
      address_mode = "host"
    }

    service {
      name    = "balanced"
      port    = "https"
      address = "lb.example.com"
    }

    service {
      name    = "balanced-dynamic"
      port    = "peer"
      address = "${attr.unique.network.ip-address}"
    }

    task "envoy" { driver = "docker" }
  }

  # Before groups had networks, each task had its own labels.
  group "legacy" {
    task "blog" {
      driver = "docker"

      config {
        port_map { http = 80 }
      }

      resources {
        network {
          port "http" {}
        }
      }

      service {
        name = "blog"
        port = "http"
      }
    }

    task "wiki" {
      driver = "docker"

      config {
        port_map = [{ http = 80 }]
      }

      resources {
        network {
          port "http" {}
        }
      }

      service {
        name         = "wiki"
        port         = "http"
        address_mode = "driver"
      }
    }
  }

  task "ungrouped" {
    driver = "docker"

    service {}
  }
}
