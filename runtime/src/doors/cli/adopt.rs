//! `toolcell adopt` and `toolcell uninstall`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Context;
use super::init::Init;
use super::install::{local_entry, text_of};
use super::terminal::{self, Download};
use crate::admin::{ENTRY, Host, Import, Plan};
use crate::clients::Client;
use crate::config::resolve;
use crate::model::text;

#[derive(clap::Args)]
struct Target {
    client: Client,
    /// The client's configuration file [default: the user's own]
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Target {
    fn path(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(self.file.clone().map_or_else(|| self.client.file(), Ok)?)?)
    }
}

/// Put a client's servers behind Toolcell, confined, and Toolcell in their place
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell adopt claude-code\n  toolcell adopt vscode --file .vscode/mcp.json")]
pub(super) struct Adopt {
    #[command(flatten)]
    target: Target,
    /// Carry out the plan without asking; no host is granted
    #[arg(long, short)]
    yes: bool,
}

/// Take Toolcell out of a client, and put back what `adopt` took
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell uninstall claude-code")]
pub(super) struct Uninstall {
    #[command(flatten)]
    target: Target,
    /// The name of Toolcell's entry
    #[arg(long, default_value = ENTRY)]
    name: String,
}

fn show(plan: &Plan) {
    if !plan.moves.is_empty() {
        terminal::say("\nThese move behind Toolcell, where a process gets only the variables that its entry names:");
    }
    for moved in &plan.moves {
        terminal::say(format_args!("\n  {} becomes {}", text::one_line(&moved.server.name), moved.summary));
        moved.details.iter().for_each(|line| terminal::say(format_args!("    - {}", text::one_line(line))));
    }
    if !plan.stays.is_empty() {
        terminal::say("\nThese stay with the client, as they are:\n");
    }
    for (name, why) in &plan.stays {
        terminal::say(format_args!("  {}: {}", text::one_line(name), text::one_line(why)));
    }
}

impl Adopt {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let Target { client, .. } = self.target;
        let path = self.target.path()?;
        ensure!(
            path.exists(),
            "there is no file {}\nhelp: with no servers to adopt, run `toolcell install {client}`; or name the file with --file",
            path.display()
        );
        if context.home().is_err() {
            Init { empty: true }.run(context).await?;
        }
        let import = Import::read(&path, Some(client), context.trial()?, false)?;
        let installed = import.servers.iter().find(|server| server.name == ENTRY).map(|server| &server.entry);
        let words = installed.and_then(|entry| entry["args"].as_array()).into_iter().flatten();
        let words: Vec<&str> = words.filter_map(|word| word.as_str()).collect();
        let home = resolve(&context.home()?.root);
        let is_elsewhere = words.windows(2).any(|pair| pair[0] == "--home" && resolve(pair[1].as_ref()) != home);
        ensure!(
            installed.is_none() || (words.contains(&"serve") && !is_elsewhere),
            "the entry {ENTRY} leads to another Toolcell, and would be replaced\nhelp: rename it, or pass its --home"
        );
        let mut entry = local_entry(context, ENTRY, words.contains(&"--facade"))?;
        // An entry from `install` has all of the home's tools, and keeps them.
        if installed.is_none() || words.contains(&"--client") {
            entry.args.extend(["--client".into(), client.to_string()]);
        }
        if let Some(project) = import.project() {
            entry.args.extend(["--project".into(), text_of(project)?]);
        }
        import.check_starts(&entry)?;
        let asks = !self.yes && terminal::is_interactive();
        let allow = |name: &str, host: &Host| {
            Ok(asks && terminal::confirm(&format!("Let {name} reach {}?", host.address()), false)?)
        };
        let admin = context.admin()?;
        let plan = admin.plan_adoption(client, import, &allow, &Download::default()).await?;
        show(&plan);
        if plan.is_empty() {
            terminal::say(format_args!("\n{} has no server to move, and was not changed.", path.display()));
            return Ok(());
        }
        let agreed =
            self.yes || (asks && terminal::confirm(&format!("\nDo this, and change {}?", path.display()), false)?);
        ensure!(agreed, "nothing was changed\nhelp: pass --yes to carry out this plan");
        let count = plan.moves.len();
        admin.adopt(plan, entry).await?;
        if count > 0 {
            terminal::say(format_args!(
                "\nMoved {}. Restart the client to see their tools.\n`toolcell uninstall {client}{}` puts everything back.",
                text::count(count, "server"),
                if self.target.file.is_some() { " --file FILE" } else { "" }
            ));
        }
        Ok(())
    }
}

impl Uninstall {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let path = self.target.path()?;
        if context.home().is_err() {
            Init { empty: true }.run(context).await?;
        }
        let done = context.admin()?.uninstall(self.target.client, &path, &self.name).await?;
        terminal::say(match done.had_entry {
            true => format!("Took Toolcell out of {}.", path.display()),
            false => format!("{} has no entry {}.", path.display(), self.name),
        });
        if !done.restored.is_empty() {
            terminal::say(format_args!("Put back {}.", text::one_line(&done.restored.join(", "))));
        }
        done.notes.iter().for_each(|note| terminal::say(format_args!("note: {}", text::one_line(note))));
        Ok(())
    }
}
