//! Reads the source, to hold the direction of imports and to keep I/O out of the engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Item, UseTree,
    visit::{self, Visit},
};

/// A module may import only from the lines below its own.
const CRATE: &[&[&str]] = &[
    &["cli"],
    &["controller", "purge", "diff", "convert", "operate"],
    &["imports", "unwatched"],
    &["consul", "checks"],
    &["kubernetes", "registry", "telemetry", "open_files"],
    &["engine"],
    &["model"],
    &["api"],
];
const ENGINE: &[&[&str]] = &[
    &["explain"],
    &["report", "preview"],
    &["restarts"],
    &["state"],
    &["health", "rights"],
    &["sync"],
    &["desired"],
    &["context", "io"],
    &["cache", "deadline", "map", "queue", "rest"],
];
const CONVERT: &[&[&str]] = &[
    &["batch", "files"],
    &["emit"],
    &["job"],
    &["hcl", "json"],
    &["block"],
    &["value", "work"],
    &["source"],
];

/// All that `engine` and `model` may use from outside themselves, as prefixes of paths.
const PURE: &str = "crate::api crate::model crate::engine std::cmp std::collections std::error \
    std::fmt std::hash std::iter std::mem std::ops std::ptr::eq std::cell std::sync::Arc std::sync::LazyLock \
    std::time::Duration std::net::IpAddr std::net::Ipv4Addr std::net::Ipv6Addr std::net::SocketAddr \
    arcstr backon foldhash::fast::FixedState \
    http::Uri http::uri ipnet k8s_openapi litemap ring::digest serde thiserror tracing wildmatch";

type Name = Vec<String>;

/// Each module outside the tests, with every path that it names, made absolute.
fn modules() -> BTreeMap<Name, BTreeSet<Name>> {
    let mut modules = BTreeMap::new();
    read(Path::new("src/lib.rs"), &["crate".into()], &mut modules);
    modules
}

fn read(file: &Path, module: &[String], modules: &mut BTreeMap<Name, BTreeSet<Name>>) {
    let source = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
    let mut reader = Reader::default();
    reader.visit_file(&source);
    let paths = reader.paths.into_iter().map(|path| {
        let ups = path.iter().take_while(|segment| *segment == "super").count();
        match &*path[0] {
            "self" => [module, &path[1..]].concat(),
            "super" => [&module[..module.len() - ups], &path[ups..]].concat(),
            _ if reader.children.contains(&path[0]) => [module, &path].concat(),
            _ => path,
        }
    });
    modules.insert(module.into(), paths.collect());
    for child in reader.children {
        let child = [module, &[child]].concat();
        let stem = Path::new("src").join(child[1..].join("/"));
        let file = if stem.join("mod.rs").exists() {
            stem.join("mod.rs")
        } else {
            stem.with_extension("rs")
        };
        read(&file, &child, modules);
    }
}

#[derive(Default)]
struct Reader {
    paths: Vec<Name>,
    children: Vec<String>,
}

impl Reader {
    fn flatten(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.flatten(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.flatten(prefix, it)),
            UseTree::Name(name) => self.paths.push(with(&name.ident)),
            UseTree::Rename(rename) => self.paths.push(with(&rename.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.into()),
        }
    }
}

impl Visit<'_> for Reader {
    fn visit_item(&mut self, item: &Item) {
        let is_for_tests = |attributes: &[syn::Attribute]| {
            let mut conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
            conditions.any(|it| it.parse_args::<syn::Ident>().is_ok_and(|it| it == "test"))
        };
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.push(module.ident.to_string());
            }
            Item::Use(import) if is_for_tests(&import.attrs) => {}
            Item::Use(import) => self.flatten(&[], &import.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

/// Who imports whom. An import from one folder into another counts as one between the two folders.
fn edges() -> BTreeSet<(String, String)> {
    let (modules, mut edges) = (modules(), BTreeSet::new());
    for (from, paths) in &modules {
        for path in paths.iter().filter(|path| path[0] == "crate") {
            let to =
                (1..=path.len()).rev().map(|n| &path[..n]).find(|it| modules.contains_key(*it));
            let shared = from.iter().zip(to.unwrap()).take_while(|(a, b)| a == b).count();
            let lift = |name: &[String]| name[..name.len().min(shared + 1)].join("::");
            edges.extend((from != to.unwrap()).then(|| (lift(from), lift(to.unwrap()))));
        }
    }
    edges
}

#[test]
fn imports_point_down() {
    let edges = edges();
    for (parent, layers) in
        [("crate::", CRATE), ("crate::engine::", ENGINE), ("crate::convert::", CONVERT)]
    {
        let child = |name: &str| {
            name.strip_prefix(parent).filter(|it| !it.contains("::")).map(String::from)
        };
        let layer = |name: &str| layers.iter().position(|layer| layer.contains(&name));
        let siblings: Vec<_> =
            edges.iter().filter_map(|(from, to)| child(from).zip(child(to))).collect();
        assert!(!siblings.is_empty(), "found no imports in {parent}");
        let upward: Vec<_> = (siblings.iter())
            .filter(|(from, to)| layer(from).zip(layer(to)).is_none_or(|(from, to)| from >= to))
            .collect();
        assert!(upward.is_empty(), "in {parent}, these do not point down: {upward:?}");
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut edges = edges();
    // Variables and locals are expressions, and expressions name them.
    edges.remove(&("crate::convert::hcl::inputs".into(), "crate::convert::hcl::eval".into()));
    let leads_to = |start: &String, end: &String| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            let imported = edges.iter().filter(|(from, _)| from == module).map(|(_, to)| to);
            next.extend(imported.filter(|to| reached.insert(*to)));
        }
        reached.contains(end)
    };
    let circular = edges.iter().filter(|(from, to)| leads_to(to, from));
    let lines: Vec<_> = circular.map(|(from, to)| format!("{from} -> {to}")).collect();
    assert!(lines.is_empty(), "these imports form circles:\n{}", lines.join("\n"));
}

#[test]
fn the_engine_and_the_model_do_no_io_and_read_no_clock() {
    let manifest = fs::read_to_string("Cargo.toml").unwrap().replace('-', "_");
    let is_crate =
        |name: &str| ["crate", "std"].contains(&name) || manifest.contains(&format!("\n{name} = "));
    let mut impure = Vec::new();
    for (module, paths) in modules() {
        if module.get(1).is_some_and(|it| it == "engine" || it == "model") {
            for path in paths {
                let text = path.join("::");
                let is_pure = PURE.split_whitespace().any(|prefix| text.starts_with(prefix));
                if text.ends_with("::now") || (is_crate(&path[0]) && !is_pure) {
                    impure.push(format!("{} uses {text}", module.join("::")));
                }
            }
        }
    }
    assert!(impure.is_empty(), "{impure:#?}");
}

#[test]
fn the_consul_client_knows_nothing_of_the_rest() {
    for (module, paths) in modules() {
        if module.join("::").starts_with("crate::consul::client") {
            let own = |path: &str| {
                ["crate::consul::client", "crate::open_files"].iter().any(|it| path.starts_with(it))
            };
            for path in paths.iter().filter(|path| path[0] == "crate").map(|path| path.join("::")) {
                assert!(own(&path), "{} uses {path}", module.join("::"));
            }
        }
    }
}
