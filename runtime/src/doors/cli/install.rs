//! `toolcell install`

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::init::Init;
use super::remote::Remote;
use super::{Context, terminal};
use crate::clients::{Client, ClientFile, Entry};
use crate::config::{Document, Home, NETWORK_VARIABLES, PolicyEdit, Variables};

/// Register Toolcell with an MCP client, and keep the rest of its file as it is
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  toolcell install claude-desktop\n  toolcell install vscode --file .vscode/mcp.json\n  toolcell install codex --print"
)]
pub(super) struct Install {
    client: Client,
    /// The client's configuration file [default: the user's own]
    #[arg(long)]
    file: Option<PathBuf>,
    /// The entry's name
    #[arg(long, default_value = "toolcell")]
    name: String,
    /// Print the entry, and change nothing
    #[arg(long, conflicts_with = "file")]
    print: bool,
    /// Offer three tools, which find and run all the others
    #[arg(long, conflicts_with = "url")]
    facade: bool,
    /// Bridge to a remote Toolcell, rather than serve this home
    #[command(flatten)]
    remote: Option<Remote>,
}

pub(super) fn text_of(path: &Path) -> Result<String> {
    std::path::absolute(path)?
        .into_os_string()
        .into_string()
        .ok()
        .with_context(|| format!("{} is not Unicode", path.display()))
}

/// The variables that the home's policies take from the environment.
fn variables_from_outside(home: &Home) -> Vec<String> {
    let stored = Variables::read(home).unwrap_or_default().stored;
    let policies = home.capability_names().unwrap_or_default().into_iter();
    let policies = policies.filter_map(|name| PolicyEdit::of(&Document::read(&home.policy(&name)).ok()?).ok());
    let names: BTreeSet<String> = policies.flat_map(|policy| policy.variables()).collect();
    names.into_iter().filter(|name| !stored.contains_key(name) && name != "PATH" && name != "HOME").collect()
}

/// An entry that runs this binary on this home, with `words` after that.
fn entry(context: &Context, name: &str, words: Vec<String>) -> Result<Entry> {
    let home = context.locate()?;
    let binary = env::current_exe()?;
    // A desktop client has no shell's PATH, without which an upstream's `node` or `python` is not found.
    let mut folders: Vec<PathBuf> = Vec::new();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute() && folder.is_dir())
    {
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    let mut variables = vec![("PATH".into(), env::join_paths(folders)?.to_string_lossy().into_owned())];
    if env::var_os("TOOLCELL_CACHE").is_some() {
        variables.push(("TOOLCELL_CACHE".into(), text_of(&home.cache)?));
    }
    // Nor has it the shell's proxy. A password does not belong in its file.
    let network = NETWORK_VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)));
    let (with_password, plain): (Vec<_>, Vec<_>) =
        network.partition(|(name, value)| !name.starts_with("SSL_") && value.contains('@'));
    variables.extend(plain);
    let passed: Vec<String> = with_password.into_iter().map(|(name, _)| name).collect();
    if !passed.is_empty() {
        terminal::say(format_args!(
            "warning: {} holds a password, and so is not written; start the client where it is set",
            passed.join(", ")
        ));
    }
    if binary.iter().any(|part| part == "archive-v0") {
        terminal::say(
            "warning: this binary is in uv's cache, which may be cleaned; install it with `uv tool install`, then run this again",
        );
    }
    let args = ["--home".into(), text_of(&home.root)?].into_iter().chain(words).collect();
    Ok(Entry { name: name.into(), command: text_of(&binary)?, args, env: variables, passed, ..Entry::default() })
}

/// An entry that serves this home.
pub(super) fn local_entry(context: &Context, name: &str, facade: bool) -> Result<Entry> {
    let words = ["serve", "--stdio"].into_iter().chain(facade.then_some("--facade")).map(String::from).collect();
    let mut entry = entry(context, name, words)?;
    entry.passed.extend(variables_from_outside(&context.locate()?));
    Ok(entry)
}

impl Install {
    fn entry(&self, context: &Context) -> Result<Entry> {
        let Some(remote) = &self.remote else { return local_entry(context, &self.name, self.facade) };
        let paired = remote.paired(context)?;
        let mut words = vec!["bridge".into(), "--url".into(), remote.endpoint(paired.as_ref())?.into()];
        if let Some(file) = &remote.token_file {
            words.extend(["--token-file".into(), text_of(file)?]);
        } else if paired.is_none() {
            terminal::say(
                "warning: without --token-file or `toolcell pair`, the client is anonymous unless it sets TOOLCELL_TOKEN",
            );
        }
        entry(context, &self.name, words)
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let entry = self.entry(context)?;
        let path = std::path::absolute(self.file.clone().map_or_else(|| self.client.file(), Ok)?)?;
        let mut file = if self.print {
            ClientFile::empty(&path, Some(self.client))
        } else {
            ClientFile::read(&path, Some(self.client))?
        };
        file.set(self.client, &entry)?;
        if self.print {
            return terminal::print_raw(file.document.text.trim());
        }
        if self.remote.is_none() && context.home().is_err() {
            Init { empty: false }.run(context).await?;
        }
        file.save()?;
        let unset = variables_from_outside(&context.locate()?);
        if self.client == Client::ClaudeDesktop && self.remote.is_none() && !unset.is_empty() {
            terminal::say(format_args!(
                "warning: this client has none of your shell's variables, so run `toolcell secret set NAME` for {}",
                unset.join(", ")
            ));
        }
        terminal::say(format_args!(
            "Registered {} in {}. Restart the client to see its tools.",
            self.name,
            path.display()
        ));
        Ok(())
    }
}
