# Variables, locals and dynamic blocks, and then the variables that Nomad fills in at run time.

variable "env" {
  type    = string
  default = "staging"
}

variable "endpoints" {
  type    = map(object({ port = number, paths = list(string) }))
  default = {
    public = { port = 8080, paths = ["/live", "/ready"] }
    admin  = { port = 8081, paths = [] }
  }
}

# No service needs this, so it needs no value.
variable "image" {}

locals {
  name = "billing-${var.env}"
  tags = concat(["env=${var.env}"], var.env == "prod" ? ["paged"] : [])
}

job "billing" {
  meta {
    team    = "payments"
    release = "1"
    site    = "north"
  }

  dynamic "group" {
    for_each = ["api"]
    labels   = [group.value]

    content {
      meta = { release = "2024.10" }

      network {
        dynamic "port" {
          for_each = var.endpoints
          labels   = [port.key]
          content { to = port.value.port }
        }

        port "node-stats" {
          static = 9100
          to     = 9101
        }
      }

      dynamic "service" {
        for_each = var.endpoints
        iterator = endpoint

        content {
          name = endpoint.key == "public" ? local.name : format("%s-%s", local.name, endpoint.key)
          port = endpoint.key
          tags = local.tags

          dynamic "check" {
            for_each = endpoint.value.paths
            content {
              name     = trimprefix(check.value, "/")
              type     = "http"
              path     = check.value
              interval = "${(check.key + 1) * 5}s"
              timeout  = "2s"
            }
          }
        }
      }

      task "app" {
        driver = "docker"

        config { image = var.image }

        meta { team = "invoices" }

        env {
          LISTEN  = "${NOMAD_META_team}:${NOMAD_PORT_public}"
          LICENCE = file("/dev/null")
        }

        service {
          name = "${NOMAD_JOB_NAME}-${NOMAD_NAMESPACE}"

          meta {
            identity = "${NOMAD_GROUP_NAME}/${NOMAD_TASK_NAME}/${NOMAD_ALLOC_NAME}"
            owner    = "${NOMAD_META_team} ${NOMAD_META_RELEASE} ${NOMAD_META_site}"
            listen   = "${LISTEN}"
            pod      = "${NOMAD_IP_admin} ${NOMAD_PORT_admin} ${NOMAD_ALLOC_ADDR_node_stats}"
            node     = "${node.unique.name} ${attr.cpu.arch} ${NOMAD_ADDR_node_stats}"
            price    = "${"$"}${NOMAD_PORT_admin}"
          }

          tags = [
            "${NOMAD_ALLOC_INDEX}",
            "${node.datacenter}",
            "${meta.rack}",
            "${FROM_A_TEMPLATE}",
            "${NOMAD_HOST_PORT_admin}",
            "${attr.cpu.numcores}",
            "${JOB}",
          ]

          check {
            name     = "in-a-shell"
            type     = "script"
            command  = "/bin/sh"
            args     = ["-c", "test -d $${HOME} && nc -z localhost $NOMAD_PORT_admin"]
            interval = "10s"
            timeout  = "2s"
          }

          check {
            name     = "in-no-shell"
            type     = "script"
            command  = "${NOMAD_TASK_DIR}/probe"
            args     = ["${FROM_A_TEMPLATE}"]
            interval = "10s"
            timeout  = "2s"
          }
        }
      }
    }
  }
}
