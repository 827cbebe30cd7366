//! `toolcell list`

use anyhow::Result;
use serde_json::json;

use super::{Context, terminal};

/// List the capabilities, each with its version, source, digest, confinement and grants
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell list")]
pub(super) struct List {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let holdings = context.admin()?.inventory(&context.sandbox()?).await?;
        if self.json {
            return terminal::print_json(&json!(holdings));
        }
        if holdings.is_empty() {
            terminal::say("There are no capabilities. `toolcell add` registers one.");
        }
        for (index, holding) in holdings.into_iter().enumerate() {
            let version = holding.version.map(|version| format!(" {}", crate::model::text::one_line(&version)));
            let confinement = holding.confinement.map(|confinement| format!(" ({confinement})"));
            let gap = if index > 0 { "\n" } else { "" };
            terminal::print(format_args!(
                "{gap}{}{}{}",
                holding.name,
                version.unwrap_or_default(),
                confinement.unwrap_or_default()
            ))?;
            let off = holding.off.iter().flat_map(|why| why.lines().map(|line| line.trim().to_owned())).collect();
            let facts = [
                ("source", Vec::from_iter(holding.source)),
                ("digest", Vec::from_iter(holding.digest)),
                ("grants", if holding.grants.is_empty() { vec!["None".into()] } else { holding.grants }),
                ("off", off),
            ];
            let rows = facts.into_iter().flat_map(|(label, lines)| {
                lines
                    .into_iter()
                    .enumerate()
                    .map(move |(at, line)| [format!("  {}", if at == 0 { label } else { "" }), line])
            });
            terminal::print(terminal::table(rows))?;
        }
        Ok(())
    }
}
