//! `toolcell sync`

use anyhow::{Result, ensure};

use super::add_package::InstallFlags;
use super::terminal::{self, Download};
use super::{Context, secret};
use crate::admin::Review;

/// Accept and fetch what the policies pin, as after `git clone` or `git pull`
///
/// It shows what each new or widened capability may touch, and asks. From then on, a policy or
/// setting that widens access stays off until this has accepted it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell sync\n  toolcell sync --yes")]
pub(super) struct SyncCommand {
    /// Accept everything without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    installing: InstallFlags,
}

fn show(Review { name, is_new, changes, reach, .. }: &Review) {
    let heading = if *is_new { "is new" } else { "has changed" };
    terminal::say(format_args!("\n{name} {heading}:"));
    changes.iter().for_each(|line| terminal::say(format_args!("  {line}")));
    match reach.is_empty() {
        true => terminal::say("It has no grants."),
        false => terminal::say(format_args!("It can reach:\n  - {}", reach.join("\n  - "))),
    }
}

impl SyncCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let admin = context.admin()?;
        let asks = !self.yes && terminal::is_interactive();
        let mut failed = Vec::new();
        let mut fail = |name: &str, error: anyhow::Error| {
            failed.push(name.to_owned());
            terminal::say(format_args!("error: {name}: {error:#}"));
        };

        let settings = admin.review_settings()?;
        let mut has_questions = !settings.changes.is_empty();
        if has_questions {
            terminal::say(format_args!("toolcell.toml has changed:\n  {}", settings.changes.join("\n  ")));
            ensure!(!asks || terminal::confirm("Accept these settings?", false)?, "nothing was changed");
        }
        let mut wanted = Vec::new();
        let mut declined = Vec::new();
        for name in admin.registered()? {
            let Ok(review) = admin.review(&name).map_err(|error| fail(&name, error)) else { continue };
            if review.widens {
                has_questions = true;
                show(&review);
            }
            match !review.widens || !asks || terminal::confirm(&format!("Accept {name}?"), false)? {
                true => wanted.push(review),
                false => declined.push(name),
            }
        }
        ensure!(
            self.yes || asks || !has_questions,
            "nothing was accepted or fetched\nhelp: run this at a terminal, or pass --yes to accept all of the above"
        );
        let mut agreed = Vec::new();
        for review in wanted {
            match admin.check_signature(&settings, &review, &Download::default()).await {
                Ok(()) => agreed.push(review),
                Err(error) => fail(&review.name, error),
            }
        }
        admin.accept(&settings, &agreed).await?;

        let options = self.installing.options(false);
        let trial = context.trial()?;
        let mut unset = Vec::new();
        for Review { name, .. } in &agreed {
            match admin.fetch_pinned(name, &options, &trial, &Download::default()).await {
                Ok(variables) => unset.extend(variables.into_iter().map(|variable| (name, variable))),
                Err(error) => fail(name, error),
            }
        }
        for (name, variable) in unset {
            secret::offer(&admin, name, &variable, asks).await?;
        }
        declined.iter().for_each(|name| terminal::say(format_args!("{name} stays off until it is accepted.")));
        admin.clear_departed().await?.into_iter().for_each(terminal::say);
        ensure!(failed.is_empty(), "all is in sync but {}", failed.join(", "));
        terminal::say("The home is in sync with its policies.");
        Ok(())
    }
}
