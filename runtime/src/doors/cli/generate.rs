//! `toolcell generate`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};

use super::{Context, terminal};
use crate::authoring::documents::{Documents, is_generated};
use crate::config::{Home, Settings};
use crate::doors::mcp::wire;

/// Write the MCP manifest, a SKILL.md for each capability, and an OpenAPI document
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell generate --out docs/tools\n  toolcell generate --out docs/tools --check")]
pub(super) struct Generate {
    /// Where to write them [default: generated, in the home]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write nothing, and fail if any file is stale
    #[arg(long)]
    check: bool,
}

pub(super) fn default_folder(home: &Home) -> PathBuf {
    home.root.join("generated")
}

pub(super) fn names(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

impl Generate {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let snapshot = context.snapshot(crate::catalog::Scope::Once).await?;
        if let Some((name, why)) =
            snapshot.broken().map(|(name, why)| (name, why.to_owned())).chain(snapshot.troubles()).next()
        {
            bail!("the files would lack {name}, which is off: {why}");
        }
        let folder = self.out.unwrap_or_else(|| default_folder(&home));
        let documents = Documents::of(&snapshot, &Settings::read(&home)?, wire::manifest);
        if self.check {
            let stale = documents.stale(&folder);
            ensure!(
                stale.is_empty(),
                "these files are stale: {}\nhelp: run `toolcell generate --out {}`",
                names(&stale),
                folder.display()
            );
            return Ok(());
        }
        let files = || documents.0.iter().map(|(path, text)| (folder.join(path), text));
        if let Some((path, _)) =
            files().find(|(path, _)| path.ends_with("SKILL.md") && path.exists() && !is_generated(path))
        {
            bail!(
                "{} was not generated, so nothing was written\nhelp: move it away, or choose another --out",
                path.display()
            );
        }
        for (path, text) in files() {
            let written = fs::create_dir_all(path.parent().unwrap_or(&folder)).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
            terminal::print(path.display())?;
        }
        for orphan in documents.orphans(&folder).iter().map(|path| folder.join(path)) {
            fs::remove_file(&orphan)?;
            // The folder stays if anything else is in it.
            let _ = orphan.parent().map(fs::remove_dir);
        }
        Ok(())
    }
}
