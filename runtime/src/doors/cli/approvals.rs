//! `toolcell approvals`

use anyhow::{Result, ensure};

use super::{Context, terminal};
use crate::approvals::{Permission, end_void, permissions};
use crate::catalog::Scope;

/// List and revoke standing approvals, which are made in the console
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  toolcell approvals list")]
pub(super) enum Approvals {
    /// List the tools that run without asking, and the hosts that are allowed for a day
    #[command(after_help = "Example:\n  toolcell approvals list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End one at once, in every running server
    #[command(after_help = "Example:\n  toolcell approvals revoke 01a0c4f29b3e8c1f03b2a97d4e60d511")]
    Revoke {
        /// Its id, as `approvals list` shows it
        id: String,
    },
}

fn as_row(one: Permission) -> [String; 7] {
    let what = match (one.host, one.tool) {
        (Some(host), _) => format!("{} to {host}", one.capability),
        (None, Some(tool)) => tool,
        (None, None) => format!("all of {}", one.capability),
    };
    let [account, tenant, folder, by] =
        [one.account, one.tenant, one.folder.or(one.workspace), one.by].map(Option::unwrap_or_default);
    [one.id, account, tenant, what, folder, by, one.expires]
}

impl Approvals {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List { json } => {
                let served = context.snapshot(Scope::Once).await?;
                let listing = context.with_store(async |store| {
                    end_void(store, &served).await?;
                    Ok(permissions(store, None).await?)
                });
                let all = listing.await?;
                if json {
                    return terminal::print_json(&serde_json::json!(all));
                }
                let heading = ["ID", "ACCOUNT", "TENANT", "ALLOWS", "IN", "BY", "EXPIRES"].map(String::from);
                terminal::print(terminal::table(std::iter::once(heading).chain(all.into_iter().map(as_row))))
            }
            Self::Revoke { id } => {
                let revoked = context.admin()?.revoke_standing(&id, None).await?;
                ensure!(revoked, "there is no such standing approval\nhelp: `toolcell approvals list` shows their ids");
                terminal::say(format_args!("Revoked {id}."));
                Ok(())
            }
        }
    }
}
