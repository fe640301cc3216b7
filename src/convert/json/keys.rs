//! Gives each key of Nomad's JSON the name that the field has in HCL.

/// The names that differ by more than their case.
const RENAMED: [(&str, &str); 17] = [
    ("task_groups", "group"),
    ("tasks", "task"),
    ("services", "service"),
    ("checks", "check"),
    ("networks", "network"),
    ("reserved_ports", "port"),
    ("dynamic_ports", "port"),
    ("value", "static"),
    ("m_bits", "mbits"),
    ("port_label", "port"),
    ("task_name", "task"),
    ("restart_policy", "restart"),
    ("reschedule_policy", "reschedule"),
    ("expose_config", "expose"),
    ("templates", "template"),
    ("envvars", "env"),
    ("embedded_tmpl", "data"),
];

pub fn hcl_name(key: &str) -> String {
    let name = snake_case(key);
    RENAMED.iter().find(|(json, _)| *json == name).map_or(name, |&(_, hcl)| hcl.into())
}

/// A run of capitals is one word, so `TLSSkipVerify` becomes `tls_skip_verify`.
fn snake_case(key: &str) -> String {
    let letters: Vec<_> = key.chars().collect();
    let is_lower = |index: usize| letters.get(index).is_some_and(char::is_ascii_lowercase);
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if letter.is_ascii_uppercase() && index > 0 && (is_lower(index - 1) || is_lower(index + 1))
        {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
