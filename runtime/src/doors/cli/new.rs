//! `toolcell new`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Context, terminal};
use crate::authoring::{Language, Project, scaffold, toolchain};
use crate::config::{DEFAULT_POLICY, check_name};

/// Start a capability's project, with a tool, a policy and a test
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  toolcell new weather --lang python\n  toolcell new time --from pypi:mcp-server-time"
)]
pub(super) struct New {
    /// The new folder, whose name becomes the capability's
    name: PathBuf,
    /// The language to write it in
    #[arg(long, required_unless_present = "from", conflicts_with = "from")]
    lang: Option<Language>,
    /// Make it around a server on the official Python or TypeScript SDK: a path, npm:PACKAGE or pypi:PACKAGE
    #[arg(long, value_name = "SERVER")]
    from: Option<String>,
    /// That server's own arguments
    #[arg(last = true, requires = "from")]
    arguments: Vec<String>,
}

impl New {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let folder = std::path::absolute(&self.name)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        check_name(&name)?;
        anyhow::ensure!(
            name.starts_with(|c: char| c.is_ascii_alphabetic()),
            "start the name with a letter: some toolchains and clients need that"
        );
        let Some(language) = self.lang else { return self.wrap(context, &folder, &name) };
        scaffold::create(&folder, &name, language, DEFAULT_POLICY, true)?;
        terminal::say(format_args!(
            "Made {0}. Next:\n  cd {0}\n  toolcell build --add\n  toolcell test\n  toolcell call {name}_greet '{{\"name\": \"Ada\"}}'",
            self.name.display()
        ));
        Ok(())
    }

    fn wrap(&self, context: &Context, folder: &Path, name: &str) -> Result<()> {
        let (language, server) = scaffold::identify(self.from.as_deref().unwrap_or_default())?;
        let cache = std::path::absolute(context.locate()?.cache)?;
        let existed = folder.exists();
        scaffold::create(folder, name, language, DEFAULT_POLICY, false)?;
        if let Err(error) =
            Project::find(folder).and_then(|project| toolchain::wrap(&project, &server, &self.arguments, &cache))
        {
            // It was empty, and must be for another try.
            for entry in fs::read_dir(folder)?.flatten() {
                if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())
                } else {
                    fs::remove_file(entry.path())
                }?;
            }
            if !existed {
                fs::remove_dir(folder)?;
            }
            return Err(error);
        }
        terminal::say(format_args!(
            "Made {0}. Next:\n  cd {0}\n  toolcell build --add\n  toolcell test",
            self.name.display()
        ));
        Ok(())
    }
}
