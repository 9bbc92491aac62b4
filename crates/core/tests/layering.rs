//! A module may use only itself and the modules that `lib.rs` declares above it, and only `backend` knows its devices.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

fn source_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| source_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The layer of each name at the crate's root. A re-export has that of the module it comes from.
fn layers(lib: &str) -> HashMap<&str, usize> {
    let mut layers = HashMap::new();
    let statements = lib.split(';').map(|statement| words(statement).skip_while(|word| !["mod", "use"].contains(word)));
    for (position, mut statement) in statements.enumerate() {
        match (statement.next(), statement.next()) {
            (Some("mod"), Some(module)) => drop(layers.insert(module, position)),
            (Some("use"), Some(module)) => {
                let layer = layers[module];
                statement.for_each(|name| _ = layers.entry(name).or_insert(layer));
            }
            _ => {}
        }
    }
    layers
}

/// The first segment of each path that follows `root`, which may be a group in braces.
fn names_after<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for path in code.split(root).skip(1) {
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if at == 0 || (depth == 1 && c == ',') {
                names.extend(words(&path[at..]).next());
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

/// The file without its comments, and without the unit tests that end it.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    before_tests.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

#[test]
fn modules_use_only_those_above_them() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = code(&root.join("lib.rs"));
    let layers = layers(&lib);
    let (mut checked, mut violations) = (0, Vec::new());
    for file in source_files(&root).iter().filter(|file| !file.ends_with("lib.rs") && !file.ends_with("tests.rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let segments: Vec<_> = path.iter().map(|segment| segment.to_str().unwrap()).filter(|s| *s != "mod").collect();
        let code = code(file);
        for name in ["crate::", &"super::".repeat(segments.len())].iter().flat_map(|root| names_after(&code, root)) {
            checked += 1;
            if layers.get(name).is_some_and(|layer| *layer > layers[segments[0]]) {
                violations.push(format!("{} uses {name}", path.display()));
            }
        }
    }
    assert!(checked > 0, "no paths were found");
    assert!(violations.is_empty(), "{violations:#?}");
}

/// Whether the code names a device's module, or passes on something of one.
fn reaches_a_device(code: &str, is_in_backend: bool) -> bool {
    let is_device = |name: &str| ["cpu", "cuda"].contains(&name);
    let exports = code.split(';').filter(|statement| {
        let words: Vec<_> = words(statement).collect();
        words.iter().position(|&word| word == "pub").is_some_and(|at| {
            let rest = &words[at + 1..];
            matches!(rest, ["use" | "mod" | "type", ..] | ["crate" | "super", "use" | "mod" | "type", ..])
        })
    });
    match is_in_backend {
        true => exports.flat_map(words).any(is_device),
        false => names_after(code, "backend::").into_iter().any(is_device),
    }
}

#[test]
fn only_the_backend_knows_its_devices() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_a_device =
        |file: &&PathBuf| file.starts_with(root.join("backend/cpu")) || file.starts_with(root.join("backend/cuda"));
    let files = source_files(&root);
    let offenders: Vec<_> = (files.iter().filter(|file| !is_a_device(file)))
        .filter(|file| reaches_a_device(&code(file), file.starts_with(root.join("backend"))))
        .collect();
    assert!(offenders.is_empty(), "{offenders:#?}");
}

#[test]
fn ways_round_the_seam_are_found() {
    assert!(reaches_a_device("use crate::backend::{Call, cpu::gemm};", false));
    assert!(!reaches_a_device("use crate::backend::{Call, submit};", false));
    for code in
        ["pub mod cpu;", "pub use cpu::repeat;", "pub(crate) use super::cuda::launch;", "pub type Host = cpu::Cpu;"]
    {
        assert!(reaches_a_device(code, true), "{code}");
    }
    assert!(!reaches_a_device("mod cpu; use cpu::Cpu;", true));
}

#[test]
fn paths_are_found_in_groups_and_through_re_exports() {
    let code = "use crate::{ops::{self, add}, Tensor}; crate::strided::LoopNest::new()";
    assert_eq!(names_after(code, "crate::"), ["ops", "Tensor", "strided"]);
    let layers = layers("mod plan; pub mod tensor; pub use tensor::{Operand, Tensor};");
    assert_eq!([layers["plan"], layers["tensor"], layers["Tensor"]], [0, 1, 1]);
}
