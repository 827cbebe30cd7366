//! `toolcell export` and `toolcell import`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::{Context, terminal};
use crate::config::Variables;

/// Back up tokens, tasks, request ids, keys and the audit log, while servers run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell export backup.jsonl")]
pub(super) struct Export {
    /// Where to write it, readable by you alone [default: stdout]
    file: Option<PathBuf>,
    /// Include what `secret set` stored, as plain text
    #[arg(long)]
    secrets: bool,
}

/// Restore a backup into a home that has no tokens, accounts or calls yet
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell import backup.jsonl")]
pub(super) struct Import {
    /// What `export` wrote, or - for stdin
    file: PathBuf,
}

impl Export {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let mut secrets = Variables::read(&home)?.stored;
        if !self.secrets && !std::mem::take(&mut secrets).is_empty() {
            terminal::say("The stored secrets are left out; --secrets includes them.");
        }
        let scratch = if home.is_read_only() { std::env::temp_dir() } else { home.state() };
        let export = async |out: &mut dyn Write| {
            let mut out = BufWriter::new(out);
            context.with_store(async |store| Ok(store.export(&scratch, &secrets, &mut out).await?)).await?;
            anyhow::Ok(out.flush()?)
        };
        let Some(path) = self.file.filter(|path| path != "-") else { return export(&mut io::stdout()).await };
        // An earlier backup at this path is replaced only by a whole one.
        let path = std::path::absolute(path)?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")))
            .with_context(|| format!("cannot write {}", path.display()))?;
        export(&mut file).await?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        path.parent().map_or(Ok(()), crate::platform::sync_folder)?;
        terminal::say(format_args!("Exported to {}.", path.display()));
        Ok(())
    }
}

impl Import {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let admin = context.admin()?;
        let backup: Box<dyn io::Read> = match self.file.as_os_str() == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?),
        };
        admin.restore(backup).await?;
        terminal::say("Imported.");
        Ok(())
    }
}
