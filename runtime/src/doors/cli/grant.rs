//! `toolcell grant` and `toolcell revoke`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgGroup;

use super::{Context, terminal};
use crate::admin::host_path;
use crate::config::{Accepted, Document, Grant, Policy, PolicyContext, PolicyEdit, WORKSPACE, guest_path};

/// Add one grant to a capability's policy
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  toolcell grant files --read ~/notes --at /data\n  toolcell grant shop --url https://api.example.com/v1/ --method GET --method POST --header 'Authorization=Bearer ${SHOP_TOKEN}'"
)]
pub(super) struct GrantCommand {
    #[command(flatten)]
    flags: GrantFlags,
}

/// Take back a grant, named with the flags of `grant`
///
/// A folder goes whole, whether --read or --write names it. Of a URL, only the methods, headers
/// and switches go that are named, if any are.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  toolcell revoke files --read ~/notes\n  toolcell revoke shop --url https://api.example.com/v1/ --method POST"
)]
#[command(mut_args(for_revoking))]
pub(super) struct Revoke {
    #[command(flatten)]
    flags: GrantFlags,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("what").required(true).args(["read", "write", "url", "socket", "env", "keyvalue"])))]
struct GrantFlags {
    /// The capability
    name: String,
    /// Let it read this folder
    #[arg(long, value_name = "FOLDER")]
    read: Option<PathBuf>,
    /// Let it read and write this folder
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,
    /// Where it sees the folder [default: /NAME_OF_THE_FOLDER; an upstream, and {workspace}, keep the real path]
    #[arg(long, value_name = "PATH", conflicts_with_all = ["url", "socket", "env", "keyvalue"])]
    at: Option<String>,
    /// Let it request this URL and those below it
    #[arg(long)]
    url: Option<String>,
    /// With this method; repeat for more [default: GET and HEAD]
    #[arg(long, conflicts_with_all = NOT_URL)]
    method: Vec<String>,
    /// Add this header for it, unseen; put a secret in as '${NAME}'
    #[arg(long, value_name = "NAME=VALUE", value_parser = header, conflicts_with_all = NOT_URL)]
    header: Vec<(String, String)>,
    /// The URL's host may be at a private address
    #[arg(long, conflicts_with_all = NOT_URL)]
    private: bool,
    /// Queries may use the URL's every method
    #[arg(long, conflicts_with_all = NOT_URL)]
    queries: bool,
    /// Let an upstream open TCP connections to this address, as for a database
    #[arg(long, value_name = "HOST:PORT")]
    socket: Option<String>,
    /// Let it see this variable: a value, or without one the secret of that name
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Option<String>,
    /// Give it a key-value store
    #[arg(long)]
    keyvalue: bool,
    /// The most that the writable folder or the store may hold, like "100 MiB"
    #[arg(long, value_name = "SIZE", conflicts_with_all = ["read", "url", "socket", "env"])]
    quota: Option<String>,
}

const NOT_URL: [&str; 5] = ["read", "write", "socket", "env", "keyvalue"];

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once(['=', ':'])
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .ok_or("write it like 'Authorization=Bearer ${TOKEN}'")
}

fn for_revoking(flag: clap::Arg) -> clap::Arg {
    let help = match flag.get_id().as_str() {
        "read" | "write" => "This folder",
        "at" => "Only where it sees the folder at this path",
        "url" => "This URL",
        "method" => "Only this method of the URL; repeat for more",
        "header" => return flag.value_name("NAME").value_parser(header_name).help("Only this header of the URL"),
        "private" | "queries" => "Only this switch of the URL",
        "socket" => "This address",
        "env" => return flag.value_name("NAME").help("This variable"),
        "keyvalue" => "The key-value store, whose keys are kept",
        "quota" => return flag.hide(true),
        _ => return flag,
    };
    flag.help(help)
}

fn header_name(text: &str) -> Result<(String, String), &'static str> {
    header(&format!("{text}="))
}

/// `NAME=VALUE`, or `NAME` for the secret of that name.
pub(super) fn variable(typed: &str) -> Grant {
    let (name, value) =
        typed.split_once('=').map_or_else(|| (typed, format!("${{{typed}}}")), |(name, value)| (name, value.into()));
    Grant::Env { name: name.into(), value }
}

impl GrantFlags {
    fn grant(&self, needs_guest: bool) -> Result<Grant> {
        let quota = self.quota.clone();
        Ok(if let Some(folder) = self.read.as_ref().or(self.write.as_ref()) {
            let host = host_path(folder)?;
            let named = || {
                format!(
                    "/{}",
                    Path::new(&host).file_name().unwrap_or_default().to_string_lossy().trim_matches(['{', '}'])
                )
            };
            let guest = self.at.clone().or_else(|| (needs_guest && !host.starts_with(WORKSPACE)).then(named));
            Grant::Folder {
                guest: guest.as_deref().map(guest_path).transpose()?,
                host,
                write: self.write.is_some(),
                quota,
            }
        } else if let Some(url) = self.url.clone() {
            Grant::Url {
                url,
                methods: self.method.clone(),
                headers: self.header.iter().cloned().collect(),
                private: self.private,
                queries: self.queries,
            }
        } else if let Some(address) = self.socket.clone() {
            Grant::Socket { address }
        } else if let Some(env) = &self.env {
            variable(env)
        } else {
            Grant::KeyValue { quota }
        })
    }
}

impl Revoke {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let Self { flags } = self;
        ensure!(flags.quota.is_none(), "taking a quota away would allow more\nhelp: set another with `toolcell grant`");
        context.admin()?.revoke_like(&flags.name, &flags.grant(false)?).await?;
        terminal::say(format_args!("Revoked, in {}.", context.home()?.policy(&flags.name).display()));
        Ok(())
    }
}

impl GrantCommand {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let Self { flags } = self;
        let home = context.home()?;
        let policy = Document::read(&home.policy(&flags.name)).and_then(|document| PolicyEdit::of(&document));
        let grant = flags.grant(policy.map_or(true, |policy| policy.is_for_component()))?;
        let replace = |other: &str, guest: &str| {
            ensure!(
                flags.at.is_some(),
                "it sees {other} as {guest} already\nhelp: pass --at, with another path or with this one to replace that folder"
            );
            terminal::say(format_args!("This replaces {other}."));
            Ok(())
        };
        context.admin()?.grant(&flags.name, &grant, replace).await?;
        let path = home.policy(&flags.name);
        let seen_at = if let Grant::Folder { guest: Some(guest), .. } = &grant {
            format!(" It sees the folder as {guest}.")
        } else {
            String::new()
        };
        terminal::say(format_args!("Granted, in {}.{seen_at}", path.display()));
        if home.unconfined(&flags.name).exists() {
            terminal::say(format_args!(
                "warning: no grant holds on this machine until you run `toolcell upstream confine {}`",
                flags.name
            ));
        }
        let document = Document::read(&path)?;
        if let Err(unset) =
            Accepted(&home).check(&flags.name, &document).and(Policy::parse(document, &PolicyContext::of(&home)?))
        {
            terminal::say(format_args!("warning: {} is off for now: {unset}", flags.name));
        }
        Ok(())
    }
}
