//! `toolcell account`

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Context, terminal};
use crate::admin::Admin;
use crate::model::text;
use crate::store::Store;

/// Give accounts credits and entitlements
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  toolcell account credit billing 100")]
pub(super) enum Account {
    /// List the accounts that hold credits or entitlements
    #[command(after_help = "Example:\n  toolcell account list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add credits, or with a negative number take some away
    #[command(after_help = "Example:\n  toolcell account credit billing 100")]
    Credit {
        /// The account, as its tokens name it
        #[arg(value_parser = text::name)]
        account: String,
        /// How many
        #[arg(allow_negative_numbers = true)]
        credits: i32,
    },
    /// Give an entitlement, or take it away
    #[command(after_help = "Example:\n  toolcell account entitle billing pro")]
    Entitle {
        /// The account, as its tokens name it
        #[arg(value_parser = text::name)]
        account: String,
        /// As policies name it in `entitlement`
        #[arg(value_parser = text::name)]
        entitlement: String,
        /// Take it away
        #[arg(long)]
        remove: bool,
    },
}

impl Account {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        context.with_store(async |store| self.apply(store, &context.admin()?).await).await
    }

    async fn apply(self, store: &Store, admin: &Admin) -> Result<()> {
        match self {
            Self::List { json: true } => return terminal::print_json(&json!(store.accounts().await?)),
            Self::List { json: false } => {
                let rows =
                    store.accounts().await?.into_iter().map(|held| {
                        [held.account, held.credits.to_string(), Vec::from_iter(held.entitlements).join(" ")]
                    });
                return terminal::print(terminal::table(
                    std::iter::once(["ACCOUNT", "CREDITS", "ENTITLEMENTS"].map(String::from)).chain(rows),
                ));
            }
            Self::Credit { account, credits } => {
                let added = admin.add_credits(&account, credits, None).await?;
                let balance = match store.balance(&account).await {
                    // A failure would invite a second try.
                    Err(error) if added => {
                        terminal::say(format_args!(
                            "warning: the credits were changed, but the balance cannot be read: {error}"
                        ));
                        return Ok(());
                    }
                    balance => balance?,
                };
                ensure!(added, "{account} has only {balance} credits, so none were taken");
                terminal::say(format_args!("The balance of {account} is {balance}."));
            }
            Self::Entitle { account, entitlement, remove } => {
                let changed = admin.set_entitled(&account, &entitlement, !remove).await?;
                ensure!(
                    changed || !remove,
                    "{account} does not have {entitlement}\nhelp: `toolcell account list` shows what it has"
                );
                terminal::say(format_args!(
                    "{account} {} {entitlement}.",
                    if remove { "no longer has" } else { "has" }
                ));
            }
        }
        Ok(())
    }
}
