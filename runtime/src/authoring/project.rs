//! A capability's source folder, which `capability.toml` marks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::config::{Document, check_name};

pub(super) const MARKER: &str = "capability.toml";
pub(super) const SDK_FOLDER: &str = "toolcell-sdk";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "ts")]
    Typescript,
    #[value(alias = "js")]
    Javascript,
    C,
    Go,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Project {
    pub name: String,
    pub lang: Language,
    /// Where the SDK is, if not in `toolcell-sdk`.
    sdk: Option<PathBuf>,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Project {
    /// The project that holds `start`.
    pub(crate) fn find(start: &Path) -> Result<Self> {
        let start = start.canonicalize().with_context(|| format!("cannot open {}", start.display()))?;
        let folder = start.ancestors().find(|folder| folder.join(MARKER).is_file()).with_context(|| {
            format!(
                "there is no {MARKER} in {} or above it\nhelp: make a project with `toolcell new NAME --lang rust`",
                start.display()
            )
        })?;
        let project: Self = Document::read(&folder.join(MARKER))?.parse()?;
        check_name(&project.name).map_err(|error| error.in_file(&folder.join(MARKER)))?;
        Ok(Self { folder: folder.into(), ..project })
    }

    /// Relative to the project's folder, unless the project says otherwise.
    pub(super) fn sdk(&self) -> &Path {
        self.sdk.as_deref().unwrap_or(Path::new(SDK_FOLDER))
    }

    pub(crate) fn component(&self) -> PathBuf {
        self.folder.join("component.wasm")
    }

    pub(crate) fn policy(&self) -> PathBuf {
        self.folder.join("policy.toml")
    }
}
