//! A new project, with a copy of its language's SDK, so that it needs no published package.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Language;
use super::project::{MARKER, SDK_FOLDER};
use crate::model::json;

/// Each file under `sdk/`, by its path there. A name that ends in `.in` loses that ending.
const SDK_FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk_files.rs"));

/// Without `with_example`, it has only the SDK, for a server that exists already.
pub(crate) fn create(folder: &Path, name: &str, language: Language, policy: &str, with_example: bool) -> Result<()> {
    // Made first, since a path like `missing/../mine` leads nowhere until then.
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    let is_free = entries.with_context(|| format!("cannot make the folder {}", folder.display()))?.next().is_none();
    ensure!(is_free, "{} exists and is not empty\nhelp: choose another name, or move it away", folder.display());
    let (sdk, template, made) = match language {
        Language::Rust => ("rust/", "template/", "/target/"),
        Language::Python => ("python/", "template/", "/.venv/\n__pycache__/"),
        Language::Typescript => ("javascript/", "template/", "node_modules/"),
        Language::Javascript => ("javascript/", "template-js/", "node_modules/"),
        Language::Go => ("go/", "template/", "/build/"),
        Language::C => ("c/", "template/", "/build/"),
    };
    let mut files = vec![
        (MARKER.to_owned(), format!("name = \"{name}\"\nlang = {}\n", json::to_text(&language))),
        ("policy.toml".into(), policy.into()),
        (".gitignore".into(), format!("/component.wasm\n{made}\n")),
    ];
    files.extend(with_example.then(|| ("tests.toml".into(), include_str!("../../assets/tests.toml").into())));
    for (path, bytes) in SDK_FILES {
        let Some(path) = path.strip_prefix(sdk).map(|path| path.strip_suffix(".in").unwrap_or(path)) else { continue };
        let text = String::from_utf8_lossy(bytes);
        if let Some(path) = path.strip_prefix(template) {
            files.extend(with_example.then(|| (path.into(), text.replace("__NAME__", name))));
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

/// The language of an existing server, and the server as the SDK's script takes it.
pub(crate) fn identify(server: &str) -> Result<(Language, String)> {
    if server.starts_with("npm:") || server.starts_with("pypi:") {
        return Ok((if server.starts_with("npm:") { Language::Javascript } else { Language::Python }, server.into()));
    }
    let help = "help: name its main file or its folder, or a package as npm:NAME or pypi:NAME";
    let path = Path::new(server).canonicalize().map_err(|error| anyhow!("cannot open {server}: {error}\n{help}"))?;
    let holds = |names: &[&str]| names.iter().any(|name| path.join(name).is_file());
    let language = match path.extension().and_then(|ending| ending.to_str()).filter(|_| path.is_file()) {
        Some("py") => Language::Python,
        Some("js" | "mjs" | "cjs" | "ts" | "mts") => Language::Javascript,
        _ if holds(&["pyproject.toml", "setup.py", "requirements.txt"]) => Language::Python,
        _ if holds(&["package.json"]) => Language::Javascript,
        _ => bail!("{server} is no server in Python, JavaScript or TypeScript\n{help}"),
    };
    Ok((language, path.to_str().context("the server's path must be Unicode")?.into()))
}
