//! `toolcell secret`

use anyhow::Result;
use serde_json::json;

use super::{Context, terminal};
use crate::admin::Admin;
use crate::config::{Variables, check_variable_name};
use crate::model::limits;

const SECRET_BYTES: usize = 64 * limits::KIB;

/// Store values for policies to use as ${NAME}
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  toolcell secret set API_TOKEN")]
pub(super) enum Secret {
    /// Store a secret, read from stdin
    #[command(after_help = "Example:\n  toolcell secret set API_TOKEN\n  toolcell secret set API_TOKEN < token.txt")]
    Set {
        /// Letters, digits and underscores
        name: String,
    },
    /// List the secrets' names
    #[command(after_help = "Example:\n  toolcell secret list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a secret
    #[command(after_help = "Example:\n  toolcell secret remove API_TOKEN")]
    Remove {
        /// Its name
        name: String,
    },
}

pub(super) async fn set(admin: &Admin, name: &str) -> Result<()> {
    check_variable_name(name)?;
    let value = match terminal::is_interactive() {
        true => rpassword::prompt_password(format!("Value of {name}: "))?,
        false => terminal::read_input(SECRET_BYTES)?,
    };
    admin.set_secret(name, &value).await?;
    terminal::say(format_args!("Stored {name}. A policy uses it as ${{{name}}}."));
    Ok(())
}

/// Asks for a variable that a capability needs, or else says how to set it. Returns whether it has a value now.
pub(super) async fn offer(admin: &Admin, capability: &str, variable: &str, asks: bool) -> Result<bool> {
    if admin.has_variable(variable)? {
        return Ok(true);
    }
    let is_wanted = asks && terminal::confirm(&format!("Store the secret {variable} for {capability} now?"), true)?;
    if is_wanted {
        set(admin, variable).await?;
    } else {
        terminal::say(format_args!("{capability} stays off until you run `toolcell secret set {variable}`."));
    }
    Ok(is_wanted)
}

impl Secret {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        match self {
            Self::Set { name } => set(&context.admin()?, &name).await,
            Self::List { json: true } => {
                terminal::print_json(&json!(Variables::read(&home)?.stored.keys().collect::<Vec<_>>()))
            }
            Self::List { json: false } => Variables::read(&home)?.stored.keys().try_for_each(terminal::print),
            Self::Remove { name } => {
                context.admin()?.remove_secret(&name).await?;
                terminal::say(format_args!("Removed {name}."));
                Ok(())
            }
        }
    }
}
