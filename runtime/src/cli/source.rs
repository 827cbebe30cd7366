//! Where a component comes from: a file, or this binary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use crate::model::id;
use crate::sandbox::{Component, Sandbox, read_component};

/// Built from `guest-examples/` by `scripts/bundle`, so that a new user needs no wasm toolchain.
const BUILT_IN: [(&str, &[u8]); 3] = [
    ("fetch", include_bytes!("../../assets/builtin/fetch.wasm")),
    ("files", include_bytes!("../../assets/builtin/files.wasm")),
    ("text", include_bytes!("../../assets/builtin/text.wasm")),
];

pub(super) struct Source {
    pub wasm: Vec<u8>,
    /// A capability's name, made from the file's.
    pub name: String,
    path: PathBuf,
}

impl Source {
    pub(super) fn read(source: &str) -> Result<Self> {
        if let Some(name) = source.strip_prefix("builtin:") {
            let Some((_, wasm)) = BUILT_IN.iter().find(|(known, _)| *known == name) else {
                bail!(
                    "there is no {source}; the built-in capabilities are builtin:{}",
                    BUILT_IN.map(|(name, _)| name).join(", builtin:")
                );
            };
            return Ok(Self { wasm: wasm.to_vec(), name: name.into(), path: source.into() });
        }
        let path = std::path::absolute(source).with_context(|| format!("cannot read {source:?}"))?;
        let generic = path.file_stem().is_some_and(|stem| stem == "component");
        let stem = if generic { path.parent().and_then(Path::file_name) } else { path.file_stem() };
        let name = stem
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(Self { wasm: read_component(Path::new(source))?, name, path: source.into() })
    }

    /// Compiles the component, and runs its `describe` with no grants.
    pub(super) async fn describe(&self, sandbox: &Sandbox) -> Result<Arc<Component>> {
        sandbox
            .load(&self.path, &id::sha256(&self.wasm), &self.wasm)
            .await
            .with_context(|| format!("cannot load {}", self.path.display()))
    }
}
