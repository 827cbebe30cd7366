//! A new project, with a copy of its language's SDK, so that it needs no published package.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Language;
use super::project::{MARKER, SDK_FOLDER};
use crate::model::json;

/// Each file under `sdk/`, by its path there. A name that ends in `.in` loses that ending.
const SDK_FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));

pub(crate) fn create(folder: &Path, name: &str, language: Language, policy: &str) -> Result<()> {
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists and is not empty\nhelp: choose another name, or move it away", folder.display());
    let (sdk, template, made) = match language {
        Language::Rust => ("rust/", "template/", "/target/"),
        Language::Python => ("python/", "template/", "/.venv/\n__pycache__/"),
        Language::Typescript => ("javascript/", "template/", "node_modules/"),
        Language::Javascript => ("javascript/", "template-js/", "node_modules/"),
        Language::C => ("c/", "template/", "/build/"),
    };
    let mut files = vec![
        (MARKER.to_owned(), format!("name = \"{name}\"\nlang = {}\n", json::to_text(&language))),
        ("policy.toml".into(), policy.into()),
        ("tests.toml".into(), include_str!("../../assets/tests.toml").into()),
        (".gitignore".into(), format!("/component.wasm\n{made}\n")),
    ];
    for (path, bytes) in SDK_FILES {
        let Some(path) = path.strip_prefix(sdk).map(|path| path.strip_suffix(".in").unwrap_or(path)) else { continue };
        let text = String::from_utf8_lossy(bytes);
        if let Some(path) = path.strip_prefix(template) {
            files.push((path.into(), text.replace("__NAME__", name)));
        } else if !path.starts_with("template") {
            // The Rust SDK leaves the repository's workspace for the project's.
            let kept = text
                .split_inclusive('\n')
                .filter(|line| !(path.ends_with("Cargo.toml") && line.starts_with("workspace = ")));
            files.push((format!("{SDK_FOLDER}/{path}"), kept.collect()));
        }
    }
    for (path, text) in files {
        let path = folder.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
