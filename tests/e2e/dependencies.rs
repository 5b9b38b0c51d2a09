//! Dependencies point one way. Cargo refuses a cycle of crates, and this refuses one of modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

const SOURCES: [&str; 8] = [
    "app/api/src",
    "app/cli",
    "app/fleet/src",
    "app/git/src",
    "app/providers/src",
    "app/ui/src",
    "store/src",
    "terminal/src",
];

type Graph = BTreeMap<String, BTreeSet<String>>;

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn is_test_code(path: &Path) -> bool {
    ["tests", "testing", "properties", "replay"].iter().any(|name| path.file_stem().unwrap() == *name)
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        _ if is_test_code(&path) => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then_some(path)),
    }
}

/// For each top-level module, the others that its code names. Items of the root count as the module `root`.
fn module_graph(folder: &Path) -> Graph {
    let word = Regex::new(r"\w+").unwrap();
    let root =
        ["lib.rs", "main.rs"].map(|name| folder.join(name)).into_iter().find(|file| file.exists()).unwrap();
    let mut owners = BTreeMap::new();
    for found in Regex::new(r"(?m)^(?:pub )?(?:mod (\w+)|use (?:crate::)?(\w+)::([^;]*));")
        .unwrap()
        .captures_iter(&read(&root))
    {
        let module = found.get(1).or(found.get(2)).unwrap().as_str();
        for name in word.find_iter(found.get(3).map_or(module, |names| names.as_str())) {
            owners.entry(name.as_str().to_owned()).or_insert(module.to_owned());
        }
    }
    let path = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let mut graph = Graph::new();
    for file in files(folder.into()).into_iter().filter(|file| *file != root) {
        let top = Path::new(file.strip_prefix(folder).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        let text = read(&file);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let names = path.captures_iter(code).flat_map(|found| word.find_iter(found.get(1).unwrap().as_str()));
        let used = names.map(|name| owners.get(name.as_str()).map_or("root", String::as_str));
        graph.entry(module.into()).or_default().extend(used.filter(|other| *other != module).map(Into::into));
    }
    graph
}

/// What is left once no module can be taken away from either end of the graph.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.values_mut().for_each(|used| used.retain(|other| before.contains_key(other)));
        graph
            .retain(|module, used| !used.is_empty() && before.values().any(|others| others.contains(module)));
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_of_top_level_modules() {
    let graphs =
        SOURCES.map(|folder| (folder, module_graph(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))));
    let mut fleet = graphs[2].1.clone();
    fleet.get_mut("runtime").unwrap().insert("work".into());
    assert!(cycles(fleet).contains_key("agents"), "a cycle would be found");

    let found = graphs.map(|(folder, graph)| (folder, cycles(graph)));
    assert!(found.iter().all(|(_, cycles)| cycles.is_empty()), "{found:?}");
}

#[test]
fn the_window_does_not_depend_on_the_supervisor() {
    for name in ["ui", "api", "providers", "git"] {
        let manifest = read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("app/{name}/Cargo.toml")));
        assert!(!manifest.contains("bridgeview-fleet"), "{name}");
    }
}
