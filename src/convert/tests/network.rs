//! Tests the ports and addresses whose meaning depends on the network that a task is in.

use super::*;

const STATIC: &str = r#"network {; port "http" {; static = 80; to = 8080; }; }"#;
const DYNAMIC: &str = r#"network {; port "http" { to = 8080 }; }"#;

#[test]
fn a_port_that_no_task_lists_belongs_to_the_task_of_its_service() {
    let (process, on_host) = (r#"driver = "raw_exec""#, r#"config { network_mode = "host" }"#);
    let of_check = r#"service {; check {; type = "tcp"; port = "http"; }; }"#;
    for (shared, own, other, number) in [
        ("", format!(r#"{process}; service {{ port = "http" }}"#), "", 80),
        ("", format!("{process}; service {{ port = 80 }}"), "", 80),
        ("", format!("{process}; {of_check}"), "", 80),
        (r#"service {; task = "a"; port = "http"; }"#, String::new(), on_host, 8080),
    ] {
        let output = convert_group(&format!(
            r#"{STATIC}; {shared}; task "a" {{; {own}; }}; task "b" {{; {other}; }}"#
        ));
        assert!(output.contains(&format!("containerPort: {number}\n")), "{output}");
        assert_eq!(is_loss(&output, "wrong number"), None, "{output}");
    }
}

#[test]
fn a_mapped_port_of_no_known_task_is_a_loss_if_the_tasks_differ_in_network() {
    for (network, driver, expected) in [
        (STATIC, "exec", Some(true)),
        (STATIC, "docker", None),
        (&STATIC.replace("8080", "80"), "exec", None),
    ] {
        let output = convert_group(&format!(
            r#"{network}; service {{ port = "http" }}; task "a" {{ driver = "{driver}" }}; task "b" {{}}"#
        ));
        assert_eq!(is_loss(&output, "wrong number"), expected, "{output}");
    }
}

#[test]
fn containerds_host_network_is_the_nodes_network() {
    let output = convert_group(&format!(
        r#"{STATIC}; task "a" {{; config {{ host_network = true }}; service {{ port = "http" }}; }}"#
    ));
    assert!(
        output.contains("hostNetwork: true") && output.contains("containerPort: 80\n"),
        "{output}"
    );
    assert!(!output.contains("warning"), "{output}");
}

#[test]
fn a_drivers_unknown_option_is_a_loss_if_its_name_speaks_of_addresses_or_shutdown() {
    let telling = "network_veth host_dns bind_ip ipv6 listen_address stop_signal graceful_shutdown";
    for (options, count) in [(telling, 1), ("dns_servers", 1), ("image ipc_mode export script", 0)]
    {
        for option in options.split(' ') {
            let output = convert_group(&format!(
                r#"task "a" {{; config {{ {option} = "a" }}; service {{}}; }}"#
            ));
            assert_eq!(output.matches("# warning").count(), count, "{output}");
            assert_eq!(is_loss(&output, option), (count > 0).then_some(true), "{output}");
        }
    }
}

#[test]
fn a_check_of_a_port_on_the_node_is_a_loss_unless_that_port_leads_to_a_task() {
    let node = r#"address = "${attr.unique.network.ip-address}""#;
    for (service, check, task, expected) in [
        (node, "port = 22", "", Some(true)),
        ("", r#"port = 22; address_mode = "host""#, "", Some(true)),
        ("port = 22", "", "", Some(true)),
        (r#"port = 22; provider = "nomad""#, "", "", Some(true)),
        (node, "port = 22", r#"driver = "exec""#, None),
        (node, "port = 80", "", None),
        (node, r#"port = "http""#, "", None),
        ("", r#"port = 22; address_mode = "driver""#, "", None),
        (r#"address = "192.0.2.1"; port = 22"#, "", "", None),
    ] {
        let output = convert_group(&format!(
            r#"{STATIC}; service {{; {service}; check {{; type = "tcp"; {check}; }}; }}; task "a" {{; {task}; }}"#
        ));
        assert_eq!(is_loss(&output, "of the node to the pod"), expected, "{output}");
    }
}

#[test]
fn an_address_outside_the_pod_with_a_dynamic_port_is_a_loss() {
    for (field, is_dead) in [
        (r#"tags = ["http://${attr.unique.network.ip-address}:${NOMAD_PORT_http}"]"#, true),
        (r#"meta { a = "${node.unique.name}.lan:${NOMAD_PORT_http}" }"#, true),
        (r#"tagged_addresses { a = "${attr.unique.network.ip-address}" }"#, true),
        (r#"tagged_addresses { a = "192.0.2.1:443" }"#, false),
        (r#"tagged_addresses { a = "${NOMAD_IP_http}" }"#, false),
        (r#"tags = ["${NOMAD_ADDR_http}"]"#, false),
    ] {
        for (network, expected) in [(DYNAMIC, is_dead.then_some(true)), (STATIC, None)] {
            let output =
                convert_group(&format!(r#"{network}; service {{; port = "http"; {field}; }}"#));
            assert_eq!(is_loss(&output, "is dynamic"), expected, "{output}");
        }
    }
}
