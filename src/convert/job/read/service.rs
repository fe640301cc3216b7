//! Reads `service` blocks, and the blocks inside them.

use super::field::{field, list, map, optional, repeated};
use crate::convert::{
    block::Block,
    job::{
        check::{Check, CheckRestart},
        connect::{Connect, Proxy, SidecarService, Upstream},
        service::{Service, Weights},
    },
    source::Result,
};

/// Reads the services of a group or a task.
pub fn read_all(owner: &impl Block) -> Result<Vec<Service>> {
    Ok(owner.blocks("service")?.iter().map(service).collect())
}

fn service(block: &impl Block) -> Service {
    Service {
        at: block.at(),
        name: field(block, "name"),
        task: field(block, "task"),
        provider: field(block, "provider"),
        cluster: field(block, "cluster"),
        port: field(block, "port"),
        address: field(block, "address"),
        address_mode: field(block, "address_mode"),
        tagged_addresses: map(block, "tagged_addresses"),
        tags: list(block, "tags"),
        canary_tags: list(block, "canary_tags"),
        enable_tag_override: field(block, "enable_tag_override"),
        meta: map(block, "meta"),
        canary_meta: map(block, "canary_meta"),
        weights: optional(block, "weights", weights),
        on_update: field(block, "on_update"),
        checks: repeated(block, "check", check),
        check_restart: optional(block, "check_restart", check_restart),
        connect: optional(block, "connect", connect),
        set_fields: block.set_fields(),
    }
}

fn weights(block: &impl Block) -> Weights {
    Weights {
        passing: field(block, "passing"),
        warning: field(block, "warning"),
        set_fields: block.set_fields(),
    }
}

fn check(block: &impl Block) -> Check {
    Check {
        at: block.at(),
        name: field(block, "name"),
        kind: field(block, "type"),
        task: field(block, "task"),
        address_mode: field(block, "address_mode"),
        expose: field(block, "expose"),
        interval: field(block, "interval"),
        timeout: field(block, "timeout"),
        initial_status: field(block, "initial_status"),
        success_before_passing: field(block, "success_before_passing"),
        failures_before_warning: field(block, "failures_before_warning"),
        failures_before_critical: field(block, "failures_before_critical"),
        on_update: field(block, "on_update"),
        notes: field(block, "notes"),
        restart: optional(block, "check_restart", check_restart),
        port: field(block, "port"),
        tls_skip_verify: field(block, "tls_skip_verify"),
        tls_server_name: field(block, "tls_server_name"),
        protocol: field(block, "protocol"),
        method: field(block, "method"),
        path: field(block, "path"),
        header: map(block, "header"),
        body: field(block, "body"),
        grpc_service: field(block, "grpc_service"),
        grpc_use_tls: field(block, "grpc_use_tls"),
        command: field(block, "command"),
        args: list(block, "args"),
        set_fields: block.set_fields(),
    }
}

fn check_restart(block: &impl Block) -> CheckRestart {
    CheckRestart {
        at: block.at(),
        limit: field(block, "limit"),
        grace: field(block, "grace"),
        ignore_warnings: field(block, "ignore_warnings"),
        set_fields: block.set_fields(),
    }
}

fn connect(block: &impl Block) -> Connect {
    Connect {
        at: block.at(),
        native: field(block, "native"),
        sidecar_service: optional(block, "sidecar_service", sidecar_service),
        sidecar_task: optional(block, "sidecar_task", Block::at),
        gateway: optional(block, "gateway", Block::at),
        set_fields: block.set_fields(),
    }
}

fn sidecar_service(block: &impl Block) -> SidecarService {
    SidecarService {
        at: block.at(),
        port: field(block, "port"),
        address_mode: field(block, "address_mode"),
        tags: list(block, "tags"),
        meta: map(block, "meta"),
        disable_default_tcp_check: field(block, "disable_default_tcp_check"),
        proxy: optional(block, "proxy", proxy),
        set_fields: block.set_fields(),
    }
}

fn proxy(block: &impl Block) -> Proxy {
    Proxy {
        local_service_address: field(block, "local_service_address"),
        local_service_port: field(block, "local_service_port"),
        upstreams: repeated(block, "upstreams", upstream),
        config: map(block, "config"),
        set_fields: block.set_fields(),
    }
}

fn upstream(block: &impl Block) -> Upstream {
    Upstream {
        at: block.at(),
        destination_name: field(block, "destination_name"),
        datacenter: field(block, "datacenter"),
        local_bind_address: field(block, "local_bind_address"),
        local_bind_port: field(block, "local_bind_port"),
        set_fields: block.set_fields(),
    }
}
