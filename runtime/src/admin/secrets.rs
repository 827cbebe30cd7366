//! The values that policies use as `${NAME}`. Only their names are audited.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};

use super::Admin;
use crate::config::{Variables, check_variable_name};
use crate::model::json;
use crate::platform;
use crate::store::audit::{Change, Record};

/// The variable for one of a capability's own secrets. The double underscore, which `name` must
/// not have, keeps `a` with `B_KEY` apart from `a-b` with `KEY`.
pub(super) fn own_variable(capability: &str, name: &str) -> String {
    format!("TOOL_{}__{name}", capability.to_ascii_uppercase().replace('-', "_"))
}

pub(super) fn is_own_variable(capability: &str, variable: &str) -> bool {
    variable
        .strip_prefix(&own_variable(capability, ""))
        .is_some_and(|name| !name.starts_with('_') && !name.contains("__"))
}

impl Admin {
    pub(super) async fn change_secrets<T>(&self, edit: impl FnOnce(&mut BTreeMap<String, String>) -> T) -> Result<T> {
        let result = self.store_secrets(edit).await?;
        self.commit_records().await;
        Ok(result)
    }

    /// Changes the stored secrets, one process at a time. Their records are still to be committed.
    pub(super) async fn store_secrets<T>(&self, edit: impl FnOnce(&mut BTreeMap<String, String>) -> T) -> Result<T> {
        let _one_at_a_time = self.lock("secrets").await?;
        let before = Variables::read(&self.home)?.stored;
        let mut after = before.clone();
        let result = edit(&mut after);
        platform::write_atomically(&self.home.secrets(), json::to_text(&after).as_bytes())
            .context("cannot store the secrets")?;
        let set = after
            .iter()
            .filter(|(name, value)| before.get(*name) != Some(value))
            .map(|(name, _)| (Change::SecretSet, name));
        let removed = before.keys().filter(|name| !after.contains_key(*name)).map(|name| (Change::SecretRemoved, name));
        for (change, name) in set.chain(removed) {
            self.note(Record { reason: Some(name.clone()), ..Record::change(change) })?;
        }
        Ok(result)
    }

    pub(crate) fn has_variable(&self, name: &str) -> Result<bool> {
        Ok(Variables::read(&self.home)?.get(name).is_some())
    }

    pub(crate) async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        check_variable_name(name)?;
        ensure!(
            !value.trim().is_empty(),
            "the value is empty, so nothing was stored\nhelp: type it, or pipe it to stdin"
        );
        self.change_secrets(|stored| drop(stored.insert(name.into(), value.trim().into()))).await
    }

    pub(crate) async fn remove_secret(&self, name: &str) -> Result<()> {
        let existed = self.change_secrets(|stored| stored.remove(name).is_some()).await?;
        ensure!(existed, "there is no secret {name:?}\nhelp: `toolcell secret list` shows them");
        Ok(())
    }
}
