//! `toolcell outdated` and `toolcell update`

use anyhow::{Result, ensure};
use serde_json::json;

use super::add::{Add, LeftAsItIs};
use super::add_package::{self, InstallFlags};
use super::terminal::{self, Download};
use super::{Context, Reported};
use crate::admin::{Freshness, Latest, Outdated, PackageRequest};

/// List the capabilities whose source has something newer
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell outdated")]
pub(super) struct OutdatedCommand {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Follow the sources to their latest versions: show what changed, and ask
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell update\n  toolcell update weather --undo")]
pub(super) struct Update {
    /// The capability [default: each that is outdated]
    name: Option<String>,
    /// Ask nothing, and grant nothing new
    #[arg(long, short)]
    yes: bool,
    /// Go back to the version before its last update
    #[arg(long, requires = "name")]
    undo: bool,
    #[command(flatten)]
    installing: InstallFlags,
}

/// Those that are outdated, and whether every source could be asked.
async fn find(context: &Context, only: Option<&String>) -> Result<(Vec<(String, Outdated)>, bool)> {
    let admin = context.admin()?;
    let mut found = Vec::new();
    let mut is_whole = true;
    for name in only.map_or_else(|| admin.registered(), |name| Ok(vec![name.clone()]))? {
        match admin.freshness(&name, &Download::default()).await {
            Ok(Freshness::Current) => {}
            Ok(Freshness::Outdated(outdated)) => found.push((name, outdated)),
            Ok(Freshness::Unknown(why)) => {
                is_whole &= only.is_none();
                terminal::say(format_args!("{name} has no source to follow: {why}."));
            }
            Err(error) => {
                is_whole = false;
                terminal::say(format_args!("error: {name}: {error:#}"));
            }
        }
    }
    if found.is_empty() && is_whole {
        terminal::say("Nothing is outdated.");
    }
    Ok((found, is_whole))
}

impl OutdatedCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let (found, is_whole) = find(context, None).await?;
        let rows = found.into_iter().map(|(name, outdated)| [name, outdated.current, outdated.latest]);
        if self.json {
            let object =
                |[name, current, latest]: [String; 3]| json!({"name": name, "current": current, "latest": latest});
            terminal::print_json(&rows.map(object).collect())?;
        } else if rows.len() > 0 {
            let heading = ["NAME", "CURRENT", "LATEST"].map(String::from);
            terminal::print(terminal::table(std::iter::once(heading).chain(rows)))?;
        }
        ensure!(is_whole, Reported);
        Ok(())
    }
}

impl Update {
    async fn follow(
        &self,
        context: &Context,
        name: &str,
        Outdated { current, latest, target }: Outdated,
    ) -> Result<()> {
        terminal::say(format_args!("\n{name}: {current} -> {latest}"));
        match target {
            Latest::Component { source, sha256 } => {
                Add { name: Some(name.into()), sha256, yes: self.yes, ..Add::of(&source) }.add_component(context).await
            }
            Latest::Package(spec) => {
                let request = PackageRequest::for_version(name, spec, self.installing.options(false));
                add_package::install(context, request, self.yes).await
            }
        }
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        if let Some(name) = self.name.as_ref().filter(|_| self.undo) {
            let options = self.installing.options(false);
            context.admin()?.undo_update(name, &options, &context.trial()?, &Download::default()).await?;
            terminal::say(format_args!("{name} is back at the version before its update."));
            return Ok(());
        }
        let (found, mut is_whole) = find(context, self.name.as_ref()).await?;
        for (name, outdated) in found {
            match Box::pin(self.follow(context, &name, outdated)).await {
                Ok(()) => terminal::say(format_args!("`toolcell update {name} --undo` goes back.")),
                Err(error) if error.is::<LeftAsItIs>() => {
                    is_whole = false;
                    terminal::say(format_args!(
                        "{name} was left as it is. `toolcell update {name} --yes` asks nothing."
                    ));
                }
                Err(error) => {
                    is_whole = false;
                    terminal::say(format_args!("error: {error:#}"));
                }
            }
        }
        ensure!(is_whole, Reported);
        Ok(())
    }
}
