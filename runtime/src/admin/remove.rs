//! Removing a capability. What it had is set aside, where no grant can reach it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use super::secrets::is_own_variable;
use super::{Admin, policy};
use crate::config::{Document, Home, Settings, Variables, resolve};
use crate::model::{id, json};
use crate::platform;
use crate::store::audit::{Change, Record};

/// A new folder's path for what a capability no longer uses. No grant can reach it.
fn aside(home: &Home, name: &str) -> PathBuf {
    home.state().join("removed").join(format!("{name}-{}", id::now_ms()))
}

fn prepare(home: &Home, place: &Path) -> std::io::Result<()> {
    home.prepare_state().and_then(|()| fs::create_dir_all(place))
}

/// Keeps a copy of a policy that is about to be replaced, and returns where.
pub(super) fn keep_policy(home: &Home, name: &str) -> Result<PathBuf> {
    let copy = aside(home, name).with_extension("toml");
    home.prepare_state()?;
    fs::create_dir_all(home.state().join("removed")).and_then(|()| fs::copy(home.policy(name), &copy))?;
    Ok(copy)
}

/// Fails if another capability is granted a folder inside this one's.
fn check_unused(home: &Home, name: &str) -> Result<()> {
    let folder = resolve(&home.capability(name));
    for other in home.capability_names()?.iter().filter(|other| *other != name) {
        let policy = Document::read(&home.policy(other)).and_then(|document| policy::check_policy(home, document));
        if policy.is_ok_and(|policy| policy.grants.files.iter().any(|grant| grant.base.starts_with(&folder))) {
            bail!("{other} is granted a folder inside that of {name}\nhelp: move that folder, and grant it again");
        }
    }
    Ok(())
}

impl Admin {
    /// Moves the secrets that were stored for this capability alone into `place`.
    async fn retire_secrets(&self, name: &str, place: &Path) -> Result<()> {
        let is_own = |variable: &String| is_own_variable(name, variable);
        let own: BTreeMap<_, _> =
            Variables::read(&self.home)?.stored.into_iter().filter(|(variable, _)| is_own(variable)).collect();
        if !own.is_empty() {
            prepare(&self.home, place)?;
            platform::write_atomically(&place.join("secrets.json"), json::to_text(&own).as_bytes())?;
            self.change_secrets(|stored| stored.retain(|variable, _| !is_own(variable))).await?;
        }
        Ok(())
    }

    /// Moves a capability's folder and keys aside, and returns where to, if there was anything to move.
    async fn retire(&self, name: &str, shared_too: bool) -> Result<Option<PathBuf>> {
        let home = &self.home;
        let place = aside(home, name);
        if home.capability(name).exists() {
            let _one_at_a_time = self.lock("policies").await?;
            let before = Document::read(&home.policy(name)).ok().map(|policy| policy.text);
            let was_registered = home.policy(name).exists();
            prepare(home, &place)
                .and_then(|()| fs::rename(home.capability(name), place.join(name)))
                .and_then(|()| platform::sync_folder(&home.capabilities()))
                .with_context(|| format!("cannot move {name} to {}", place.display()))?;
            if was_registered {
                let details = Record { reason: Some(name.into()), ..Record::default() };
                self.note_policy(Change::CapabilityRemoved, name, [before.as_deref(), None], details)?;
                self.accept_own_change(name, None, None)?;
            }
        }
        self.commit_records().await;
        self.retire_state(name, &place, shared_too).await?;
        Ok(place.exists().then_some(place))
    }

    /// All that it has outside its folder but its secrets. Keys in a database that nodes share move only if `shared_too`.
    async fn retire_state(&self, name: &str, place: &Path, shared_too: bool) -> Result<()> {
        let home = &self.home;
        let _ = fs::remove_file(home.first_seen(name));
        [home.unconfined(name), home.login(name)].iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?;
        if home.private_homes(name).exists() {
            prepare(home, place).and_then(|()| fs::rename(home.private_homes(name), place.join("homes")))?;
        }
        // Its lock file can bring it back.
        let _ = fs::remove_dir_all(home.packages(name));
        let _ = fs::remove_dir_all(home.previous(name));
        let is_shared = Settings::read(home).is_ok_and(|settings| settings.store.url.is_some());
        let has_keys = if is_shared { shared_too } else { home.state().join("store").exists() };
        if has_keys {
            let save = |rows: &str| {
                prepare(home, place)
                    .and_then(|()| platform::write_atomically(&place.join("keys.jsonl"), rows.as_bytes()))
            };
            self.store().await?.retire_keys(name, save).await?;
        }
        Ok(())
    }

    /// For one that a pull has taken away, so that the next of its name inherits nothing.
    pub(super) async fn retire_departed(&self, name: &str) -> Result<Option<PathBuf>> {
        let place = aside(&self.home, name);
        self.retire_state(name, &place, false).await?;
        self.retire_secrets(name, &place).await?;
        Ok(place.exists().then_some(place))
    }

    /// Keeps a new capability from inheriting what an earlier one of its name left behind.
    pub(super) async fn retire_leftovers(&self, name: &str) -> Result<()> {
        if let Some(place) = self.retire(name, false).await? {
            tracing::info!(capability = name, "What an earlier {name} left behind is now in {}", place.display());
        }
        Ok(())
    }

    /// Returns where its policy and data are kept, unless they were purged.
    pub(crate) async fn remove(&self, name: &str, purge: bool) -> Result<Option<PathBuf>> {
        policy::require(&self.home, name)?;
        check_unused(&self.home, name)?;
        let Some(place) = self.retire(name, true).await? else { return Ok(None) };
        self.retire_secrets(name, &place).await?;
        if purge {
            fs::remove_dir_all(&place).with_context(|| format!("cannot delete {}", place.display()))?;
        }
        Ok((!purge).then_some(place))
    }
}
