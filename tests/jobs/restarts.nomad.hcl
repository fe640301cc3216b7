# check_restart merged from a service into its checks, and restart from a group into its tasks.

job "queue" {
  reschedule {
    delay          = "20s"
    delay_function = "exponential"
    max_delay      = "30m"
  }

  group "broker" {
    shutdown_delay = "5s"

    restart {
      attempts = 5
      interval = "1h"
      mode     = "delay"
    }

    network {
      port "amqp" { to = 5672 }
    }

    service {
      name = "broker"
      port = "amqp"

      check_restart {
        limit = 3
        grace = "90s"
      }

      dynamic "check" {
        for_each = ["first", "second"]
        content {
          name     = check.value
          type     = "tcp"
          interval = "10s"
          timeout  = "2s"
        }
      }

      check {
        name     = "patient"
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"

        check_restart {
          limit           = 10
          ignore_warnings = true
        }
      }

      check {
        name     = "eager"
        type     = "tcp"
        interval = "10s"
        timeout  = "2s"

        # To Nomad, a limit of 0 here is no limit of its own.
        check_restart {
          limit = 0
          grace = "0s"
        }
      }
    }

    task "broker" { driver = "docker" }

    task "worker" {
      driver         = "docker"
      shutdown_delay = "2500ms"

      restart {
        attempts = 1
        delay    = "30s"
        mode     = "fail"
      }

      service {
        name = "worker"

        check_restart { limit = 2 }

        check {
          type     = "script"
          command  = "/bin/ping-worker"
          interval = "10s"
          timeout  = "2s"
        }
      }
    }
  }

  group "janitor" {
    restart { attempts = 0 }

    reschedule {
      delay          = "10s"
      delay_function = "fibonacci"
      max_delay      = "5m"
    }

    update { health_check = "task_states" }

    task "sweep" {
      driver = "docker"

      service {
        name         = "janitor"
        port         = 7000
        address_mode = "driver"

        check_restart { limit = 2 }

        check {
          type         = "tcp"
          address_mode = "driver"
          interval     = "10s"
          timeout      = "2s"
        }
      }

      service {
        name = "unwatched"

        check_restart { limit = 2 }
      }
    }
  }
}
