//! `toolcell build`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;

use super::add::Add;
use super::init::Init;
use super::{Context, consent, terminal};
use crate::admin::Source;
use crate::authoring::{Project, toolchain};
use crate::model::text;

/// Build a project's component.wasm with its language's toolchain
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell build --add")]
pub(super) struct Build {
    /// The project, or a folder inside it
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Register the result, under the project's policy.toml if that is newer than the registered policy
    #[arg(long)]
    add: bool,
}

impl Build {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let project = Project::find(&self.folder)?;
        let started = Instant::now();
        terminal::say(format_args!("Building {}", project.name));
        toolchain::build(&project, &std::path::absolute(context.locate()?.cache)?)?;
        let path = project.component().to_string_lossy().into_owned();
        let source = Source::read(&path)?;
        let component = source.describe(&context.sandbox()?).await?;
        let tools = component.manifest.tools.len();
        let size = text::size(source.wasm.len() as u64);
        let seconds = started.elapsed().as_secs_f32();
        terminal::say(format_args!("Built {path} in {seconds:.1} s: {size}, {}", text::count(tools, "tool")));
        if !self.add {
            consent::lost_state(&component.manifest.keeps_state).into_iter().for_each(terminal::say);
            return Ok(());
        }
        if context.home().is_err() {
            Init { empty: true }.run(context).await?;
        }
        // Whichever was edited last holds: the project's policy, or the one that `grant` has changed.
        let home = context.home()?;
        let edited = |path: PathBuf| path.metadata().and_then(|found| found.modified()).ok();
        let policy = (edited(project.policy()) > edited(home.policy(&project.name))).then(|| project.policy());
        if policy.is_some() && home.policy(&project.name).exists() {
            terminal::say("policy.toml has changed, and replaces the registered policy with any grants made there.");
        }
        Add { name: Some(project.name), policy, yes: true, ..Add::of(&path) }.run(context).await
    }
}
