//! `toolcell init`

use std::fs;

use anyhow::{Context as _, Result};

use super::add::Add;
use super::{Context, terminal};

/// Make a home, with the `text` capability to try
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell init")]
pub(super) struct Init {
    /// Leave out the `text` capability
    #[arg(long)]
    pub empty: bool,
}

impl Init {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.locate()?;
        let existed = home.settings().exists();
        fs::create_dir_all(home.capabilities())
            .and_then(|()| home.prepare_state())
            .with_context(|| format!("cannot make a home at {}", home.root.display()))?;
        if existed {
            terminal::say(format_args!("{} is a home already; nothing was changed.", home.root.display()));
            return Ok(());
        }
        let with_example = !self.empty && !home.capability("text").exists();
        if with_example {
            Box::pin(Add { quiet: true, ..Add::of("builtin:text") }.run(context)).await?;
        }
        // Last, so that an `init` that failed can be run again.
        fs::write(home.settings(), include_str!("../../../assets/toolcell.toml"))?;
        terminal::say(format_args!("Made a home at {}.", home.root.display()));
        if with_example {
            terminal::say("Try it: toolcell call text_count '{\"text\": \"one two three\"}'");
        }
        Ok(())
    }
}
