//! `toolcell upstream`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Context, terminal, upstream_import};
use crate::admin::write_pin;
use crate::config::PolicyEdit;
use crate::model::text;
use crate::provider::upstream::{Offered, ToolList};

/// Review, pin and confine other MCP servers
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  toolcell upstream pin docs --all")]
pub(super) enum Upstream {
    /// Print each tool that the server offers, as a table to paste into its policy
    #[command(after_help = "Example:\n  toolcell upstream describe docs")]
    Describe {
        /// The capability whose policy has [upstream]
        name: String,
        /// Print JSON, with the schemas
        #[arg(long)]
        json: bool,
    },
    /// Show how the server's tools differ from the policy, and write them into it
    #[command(after_help = "Example:\n  toolcell upstream pin docs\n  toolcell upstream pin docs search --yes")]
    Pin {
        /// The capability whose policy has [upstream]
        name: String,
        /// Only these tools, which are added if they are not listed [default: the listed ones]
        tools: Vec<String>,
        /// Add every tool that the server offers
        #[arg(long, conflicts_with = "tools")]
        all: bool,
        /// Leave the descriptions that the policy has as they are
        #[arg(long)]
        keep_descriptions: bool,
        /// Write without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Turn a client's servers into pinned, optional upstreams; this starts each of them once
    #[command(after_help = "Example:\n  toolcell upstream import ~/.cursor/mcp.json")]
    Import {
        /// The client's configuration file, which is not changed
        file: PathBuf,
        /// Let them keep all of your access, as under the client
        #[arg(long)]
        unconfined: bool,
    },
    /// Sign in to a remote server with OAuth
    #[command(after_help = "Example:\n  toolcell upstream login tracker")]
    Login(super::login::Login),
    /// Forget the sign-in to a remote server
    #[command(after_help = "Example:\n  toolcell upstream logout tracker")]
    Logout {
        /// The capability whose policy has [upstream]
        name: String,
    },
    /// Run a server with all of your access, on this machine only; its policy stays as it is
    #[command(after_help = "Example:\n  toolcell upstream unconfine docs")]
    Unconfine {
        /// The capability whose policy has [upstream]
        name: String,
    },
    /// Undo `unconfine`
    #[command(after_help = "Example:\n  toolcell upstream confine docs")]
    Confine {
        /// The capability whose policy has [upstream]
        name: String,
    },
}

fn describe(offer: &ToolList, as_json: bool) -> Result<()> {
    if as_json {
        let fields = |tool: &Offered| {
            json!({
                "name": tool.name, "description": tool.description, "schema_sha256": tool.digest, "output_schema_sha256": tool.output_digest(),
                "destructive": tool.destructive_hint, "input_schema": tool.input_schema, "output_schema": tool.output_schema,
            })
        };
        return terminal::print_json(&offer.tools.values().map(fields).collect());
    }
    for tool in offer.tools.values() {
        let mut stanza = PolicyEdit::default();
        write_pin(&mut stanza, &tool.name, tool);
        let claim = if tool.read_only_hint == Some(true) {
            "# kind = \"query\"   # the server says that it only reads\n"
        } else {
            ""
        };
        terminal::print(format_args!(
            "{}\n{claim}# input: {}\n",
            stanza.text().trim(),
            text::one_line(&tool.input_schema.to_string())
        ))?;
    }
    Ok(())
}

async fn pin(
    context: &Context,
    name: &str,
    named: &[String],
    all: bool,
    keep_descriptions: bool,
    yes: bool,
) -> Result<()> {
    let admin = context.admin()?;
    let pins = admin.review_pins(&context.trial()?, name, named, all, keep_descriptions).await?;
    for tool in &pins.changed {
        terminal::print(format_args!("{}{}", text::one_line(&tool.name), if tool.is_new { " (new)" } else { "" }))?;
        tool.differences.iter().try_for_each(|line| terminal::print(format_args!("  {}", text::one_line(line))))?;
    }
    if pins.changed.is_empty() {
        terminal::say(format_args!("The policy of {name} matches its server."));
        // Its definitions may be missing.
        return admin.pin(name, pins).await;
    }
    let agreed = yes || (terminal::is_interactive() && terminal::confirm("Write this into the policy?", false)?);
    ensure!(agreed, "nothing was written\nhelp: pass --yes to accept these changes");
    let count = text::count(pins.changed.len(), "tool");
    admin.pin(name, pins).await?;
    terminal::say(format_args!("Pinned {count} in {}.", context.home()?.policy(name).display()));
    Ok(())
}

impl Upstream {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        match self {
            Self::Describe { name, json } => describe(&context.trial()?.fetch_tool_list(&home, &name).await?.1, json),
            Self::Pin { name, tools, all, keep_descriptions, yes } => {
                pin(context, &name, &tools, all, keep_descriptions, yes).await
            }
            Self::Import { file, unconfined } => {
                upstream_import::run(context, &std::path::absolute(file)?, unconfined).await
            }
            Self::Login(login) => login.run(context).await,
            Self::Logout { name } => {
                let existed = context.admin()?.log_out(&name).await?;
                terminal::say(if existed {
                    format!("Signed out of {name}.")
                } else {
                    format!("{name} had no sign-in.")
                });
                Ok(())
            }
            Self::Unconfine { name } => {
                context.admin()?.set_confined(&name, false).await?;
                terminal::say(format_args!(
                    "On this machine {name} has all of your access. Its grants do not hold, and no header is added for it.\n\
                     `toolcell upstream confine {name}` undoes this."
                ));
                Ok(())
            }
            Self::Confine { name } => {
                context.admin()?.set_confined(&name, true).await?;
                terminal::say(format_args!("{name} reaches only what its policy grants."));
                Ok(())
            }
        }
    }
}
