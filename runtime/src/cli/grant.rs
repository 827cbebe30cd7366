//! `toolcell grant`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::ArgGroup;

use super::{Context, capability, terminal};
use crate::catalog::unless_changed;
use crate::config::{Diagnostic, Document, Grant, Policy, PolicyEdit, Surroundings, expand_tilde, guest_path, resolve};
use crate::platform;

/// Add one grant to a capability's policy
#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("what").required(true).args(["read", "write", "url", "env", "keyvalue"])),
    after_help = "Example:\n  toolcell grant files --read ~/notes --at /data\n  toolcell grant shop --url https://api.example.com/v1/ --method GET --method POST --header 'Authorization=Bearer ${SHOP_TOKEN}'"
)]
pub(super) struct GrantCommand {
    /// The capability
    name: String,
    /// Let it read this folder
    #[arg(long, value_name = "FOLDER")]
    read: Option<PathBuf>,
    /// Let it read and write this folder
    #[arg(long, value_name = "FOLDER")]
    write: Option<PathBuf>,
    /// Where it sees the folder [default: /NAME_OF_THE_FOLDER]
    #[arg(long, value_name = "PATH", conflicts_with_all = ["url", "env", "keyvalue"])]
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
    /// Let it see this variable: a value, or without one the secret of that name
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Option<String>,
    /// Give it a key-value store
    #[arg(long)]
    keyvalue: bool,
    /// The most that the writable folder or the store may hold, like "100 MiB"
    #[arg(long, value_name = "SIZE", conflicts_with_all = ["read", "url", "env"])]
    quota: Option<String>,
}

const NOT_URL: [&str; 4] = ["read", "write", "env", "keyvalue"];

fn header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once(['=', ':'])
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .ok_or("write it like 'Authorization=Bearer ${TOKEN}'")
}

/// A folder as someone typed it, in the form that means the same in a policy.
pub(super) fn host_path(typed: &Path) -> Result<String> {
    let path = resolve(&std::path::absolute(expand_tilde(typed))?);
    Ok(path.to_str().context("a folder's path must be Unicode")?.replace("${", "$${"))
}

impl GrantCommand {
    fn grant(&self) -> Result<Grant> {
        let quota = self.quota.clone();
        Ok(if let Some(folder) = self.read.as_ref().or(self.write.as_ref()) {
            let host = host_path(folder)?;
            let named = || {
                format!(
                    "/{}",
                    Path::new(&host).file_name().unwrap_or_default().to_string_lossy().trim_matches(['{', '}'])
                )
            };
            Grant::Folder {
                guest: guest_path(&self.at.clone().unwrap_or_else(named))?,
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
        } else if let Some(env) = &self.env {
            let (name, value) = env
                .split_once('=')
                .map_or_else(|| (env.as_str(), format!("${{{env}}}")), |(name, value)| (name, value.into()));
            Grant::Env { name: name.into(), value }
        } else {
            Grant::KeyValue { quota }
        })
    }

    pub(super) fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        capability::require(&home, &self.name)?;
        let (path, grant) = (home.policy(&self.name), self.grant()?);
        let document = loop {
            let before = Document::read(&path)?;
            let mut policy = PolicyEdit::of(&before)?;
            ensure!(
                !policy.has("upstream") && !policy.has("page"),
                "{} is an upstream or a page, which is not sandboxed, so no grant applies to it",
                self.name
            );
            if let Grant::Folder { guest, host, .. } = &grant
                && let Some(other) = policy.folder_at(guest).filter(|other| other != host)
            {
                ensure!(
                    self.at.is_some(),
                    "it sees {other} as {guest} already\nhelp: pass --at, with another path or with this one to replace that folder"
                );
                terminal::say(format_args!("This replaces {other}."));
            }
            policy.grant(&grant);
            let document = policy.document(&path);
            capability::check_policy(&home, document.clone()).map_err(|error| Diagnostic { place: None, ..error })?;
            if unless_changed(&home, &before, || platform::write_atomically(&path, document.text.as_bytes()))? {
                break document;
            }
        };
        let seen_at = if let Grant::Folder { guest, .. } = &grant {
            format!(" It sees the folder as {guest}.")
        } else {
            String::new()
        };
        terminal::say(format_args!("Granted, in {}.{seen_at}", path.display()));
        if let Err(unset) = Policy::parse(document, &Surroundings::of(&home)?) {
            terminal::say(format_args!("warning: {} is off for now: {unset}", self.name));
        }
        Ok(())
    }
}
