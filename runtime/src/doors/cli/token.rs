//! `toolcell token`

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::{Context, terminal};
use crate::config::parse_duration;
use crate::model::{Caller, id, text};
use crate::store::tokens;

/// Create, list and revoke bearer tokens
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  toolcell token create --account local --expires 30d")]
pub(super) enum Token {
    /// Make a token, and print it this once
    #[command(
        after_help = "Example:\n  toolcell token create --account billing --scope billing:read --tenant acme --expires 30d"
    )]
    Create {
        /// The account that it acts as; `local` has what `add` gives by default
        #[arg(long, value_parser = text::name)]
        account: String,
        /// A scope that it holds; repeat for more
        #[arg(long, value_parser = text::name)]
        scope: Vec<String>,
        /// The tenant whose data it works on
        #[arg(long, value_parser = text::name)]
        tenant: Option<String>,
        /// How long it lasts, like 12h or 30d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        expires: Option<Duration>,
        /// What tells it from the account's other tokens
        #[arg(long, value_parser = text::name)]
        label: Option<String>,
    },
    /// List the tokens, without their secret text
    #[command(after_help = "Example:\n  toolcell token list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token, in every running server within a second
    #[command(after_help = "Example:\n  toolcell token revoke 3fa94c01be27")]
    Revoke {
        /// Its id, as `token list` shows it, or the token itself
        id: String,
    },
}

fn as_row(token: &tokens::Token) -> [String; 8] {
    let expires = token.expires_ms.map_or("never".into(), id::timestamp);
    [
        token.id.clone(),
        token.account.clone(),
        token.tenant.clone().unwrap_or_default(),
        token.scopes.join(" "),
        token.status().into(),
        expires,
        token.used_ms.map_or("never".into(), id::timestamp),
        token.label.clone().unwrap_or_default(),
    ]
}

impl Token {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Create { account, scope, tenant, expires, label } => {
                let caller = Caller { tenant, scopes: scope, ..Caller::new(account) };
                let (token, secret) = context.admin()?.create_token(caller, expires, label).await?;
                terminal::say(format_args!(
                    "Made the token {} for {}. It cannot be shown again.",
                    token.id, token.account
                ));
                terminal::print_raw(secret)
            }
            Self::List { json } => {
                let tokens = context.with_store(async |store| Ok(store.tokens().await?)).await?;
                if json {
                    return terminal::print_json(&tokens.iter().map(tokens::Token::fields).collect());
                }
                let heading =
                    ["ID", "ACCOUNT", "TENANT", "SCOPES", "STATUS", "EXPIRES", "LAST USE", "LABEL"].map(String::from);
                terminal::print(terminal::table(std::iter::once(heading).chain(tokens.iter().map(as_row))))
            }
            Self::Revoke { id } => {
                let revoked = context.admin()?.revoke_token(&id).await?;
                let id = revoked.context("there is no such token\nhelp: `toolcell token list` shows their ids")?;
                terminal::say(format_args!("Revoked {id}."));
                Ok(())
            }
        }
    }
}
