//! The order of the modules, which `docs/architecture.md` draws.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

/// Lowest first. A module may import only those before it, so no import runs in a circle.
const ORDER: &str = "model platform lines schema config transfer clients registry store telemetry grants overlay confine provider identity \
    catalog budgets audit billing approvals tasks gate authoring admin host doors";

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Each source file's top module, path, and code without comments or tests.
fn modules() -> Vec<(String, PathBuf, String)> {
    let root = repository().join("runtime/src");
    let read = |path: PathBuf| {
        let top = Path::new(path.strip_prefix(&root).unwrap().iter().next().unwrap()).file_stem().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let code =
            text.split("#[cfg(test)]\nmod tests").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
        (top.to_string_lossy().into_owned(), path.clone(), code.collect::<Vec<_>>().join("\n"))
    };
    sources(&root).into_iter().map(read).filter(|(top, ..)| top != "lib" && top != "main").collect()
}

#[test]
fn no_import_points_upward() {
    let rank = |name: &str| ORDER.split_whitespace().position(|known| known == name);
    let mut upward = Vec::new();
    for (module, path, code) in modules() {
        let own = rank(&module).unwrap_or_else(|| panic!("{module} has no place in the order"));
        for rest in code.split("crate::").skip(1) {
            let paths =
                rest.strip_prefix('{').map_or(vec![rest], |list| list.split(';').next().unwrap().split(',').collect());
            for import in paths {
                let name = import.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                // Any other name is the public interface, which stands above all but the doors.
                if rank(name).map_or(module != "doors" && !name.is_empty(), |used| used > own) {
                    upward.push(format!("{} imports {name}", path.display()));
                }
            }
        }
    }
    assert_eq!(upward, [""; 0]);
}

#[test]
fn only_the_component_provider_knows_wasmtime() {
    let using: Vec<_> =
        modules().into_iter().filter(|(.., code)| code.contains("wasmtime")).map(|(_, path, _)| path).collect();
    assert!(!using.is_empty());
    assert!(
        using.iter().all(|path| path.starts_with(repository().join("runtime/src/provider/component"))),
        "{using:?}"
    );
}
