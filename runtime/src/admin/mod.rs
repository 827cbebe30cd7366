//! Every change to a home: its capabilities, policies, secrets, tokens and accounts. Each is audited with who
//! made it. Nothing here prints or prompts, so any door can use it.

mod access;
mod adopt;
mod backup;
mod confinement;
mod draft;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod import;
mod import_values;
mod install;
mod inventory;
mod login;
mod needs;
mod outdated;
mod package;
mod pairing;
mod pin;
mod pin_resources;
mod policy;
mod previous;
mod record;
mod remove;
mod secrets;
mod server_json;
mod source;
mod sync;
mod wassette;

use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

pub(crate) use self::adopt::{ENTRY, Host, Plan};
pub(crate) use self::import::{Import, Imported};
pub(crate) use self::install::Install;
pub(crate) use self::outdated::{Freshness, Latest, Outdated};
pub(crate) use self::package::{InstallOptions, PackageRequest};
pub(crate) use self::pairing::Pairing;
pub(crate) use self::pin::{Trial, write_pin};
pub(crate) use self::policy::{Terms, host_path};
pub(crate) use self::server_json::{RemoteDraft, ServerJson};
pub(crate) use self::source::{Progress, Source};
pub(crate) use self::sync::Review;
use crate::config::Home;
use crate::platform;
use crate::store::{LazyStore, Store, StoreError, policies};

/// How long a change waits for another to end.
const LOCK_WAIT: Duration = Duration::from_secs(15);

/// Who makes a change.
#[derive(Clone)]
pub(crate) enum Actor {
    /// A user of this machine.
    Cli(String),
    /// Someone who is signed in.
    Console(String),
    /// A page, for the account that is signed in there.
    Page(String),
    /// Whoever edited a file.
    Disk,
}

impl fmt::Display for Actor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cli(user) => write!(out, "cli:{user}"),
            Self::Console(name) => write!(out, "console:{name}"),
            Self::Page(account) => write!(out, "page:{account}"),
            Self::Disk => out.write_str(policies::DISK),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Admin {
    home: Home,
    store: LazyStore,
    actor: Actor,
    /// Spares each later step of a command the wait for a store that did not answer.
    is_store_away: Arc<AtomicBool>,
}

impl Admin {
    pub(crate) fn new(home: Home, store: LazyStore, actor: Actor) -> Self {
        Self { home, store, actor, is_store_away: Arc::default() }
    }

    /// The store, which names the actor in each record. Earlier changes are recorded first.
    async fn store(&self) -> Result<Store, StoreError> {
        self.commit_records().await;
        Ok(self.store.get(&self.home).await?.acting_as(&self.actor.to_string()))
    }

    /// Keeps other processes from changing `what` until the file is dropped.
    async fn lock(&self, what: &str) -> Result<File> {
        self.lock_for(what, LOCK_WAIT).await
    }

    async fn lock_for(&self, what: &str, patience: Duration) -> Result<File> {
        let state = self.home.state();
        let cannot_use = || format!("cannot use {}", state.display());
        self.home.prepare_state().with_context(cannot_use)?;
        match platform::lock_within(&state.join(format!("{what}.lock")), patience).await {
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                bail!("another command is changing the {what}, so nothing was changed\nhelp: resume or end it")
            }
            lock => lock.with_context(cannot_use),
        }
    }
}
