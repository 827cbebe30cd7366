//! What a synced home has accepted. A `git pull` changes files without asking, so only what stays within that is in force.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io};

use toml::Table;

use super::repository::{check_state_is_own, synced_marker};
use super::widening::{self, Widening};
use super::{Diagnostic, Document, Home};
use crate::model::{id, text};
use crate::platform;

fn read_if_there(path: &Path) -> Result<Option<Document>, Diagnostic> {
    if path.try_exists().is_ok_and(|exists| !exists) { Ok(None) } else { Document::read(path).map(Some) }
}

fn table_in(path: &Path) -> Result<Option<Table>, Diagnostic> {
    read_if_there(path)?.map(|document| document.parse()).transpose()
}

pub(crate) struct Accepted<'a>(pub &'a Home);

impl Accepted<'_> {
    /// Has the digest of each trusted key's text.
    fn keys(&self) -> PathBuf {
        self.0.accepted().join("keys")
    }

    /// Whether the home has been synced. If that cannot be told, it has.
    pub(crate) fn is_in_force(&self) -> bool {
        self.0.accepted_settings().try_exists().unwrap_or(true)
            || synced_marker(self.0).is_some_and(|marker| marker.exists())
    }

    pub(crate) fn names(&self) -> io::Result<Vec<String>> {
        let files = fs::read_dir(self.0.accepted())?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        Ok(files.filter_map(|file| file.strip_suffix(".policy.toml").map(String::from)).collect())
    }

    /// The policy of that name as it was accepted.
    pub(crate) fn policy(&self, name: &str) -> Result<Option<Document>, Diagnostic> {
        read_if_there(&self.0.accepted_policy(name))
    }

    /// What a person has not accepted of it, even if it is disabled.
    pub(crate) fn widenings(&self, name: &str, policy: &Document) -> Result<Vec<Widening>, Diagnostic> {
        let mut before = table_in(&self.0.accepted_policy(name))?;
        let mut after: Table = policy.parse()?;
        if after.get("enabled") == Some(&false.into()) {
            before.iter_mut().chain([&mut after]).for_each(|policy| drop(policy.remove("enabled")));
        }
        Ok(widening::in_policy(before, after))
    }

    /// Fails if the policy waits for `sync`. It names only a key, since it may be logged.
    pub(crate) fn check(&self, name: &str, policy: &Document) -> Result<(), Diagnostic> {
        if !self.is_in_force() {
            return Ok(());
        }
        check_state_is_own(self.0)?;
        let found = self.widenings(name, policy)?;
        let what = match found.first().map(|first| text::one_line(&first.key.join(".")).into_owned()) {
            None => return Ok(()),
            Some(key) if key.is_empty() => "is new or newly enabled".into(),
            Some(key) => format!("has a change to `{key}` that may widen access"),
        };
        // A slip in it is better told as that.
        policy.parse::<super::policy_file::PolicyFile>()?;
        Err(Diagnostic::new(format!("the policy of {name} {what}, and has not been accepted"))
            .help("run `toolcell sync`, which shows it and asks"))
    }

    /// With `None`, nothing of that name is accepted any more.
    pub(crate) fn set_policy(&self, name: &str, text: Option<&str>) -> io::Result<()> {
        let path = self.0.accepted_policy(name);
        platform::create_folder_durably(&self.0.accepted())?;
        match text {
            Some(text) => platform::write_atomically(&path, text.as_bytes()),
            None if path.exists() => fs::remove_file(path).and_then(|()| platform::sync_folder(&self.0.accepted())),
            None => Ok(()),
        }
    }

    /// The settings as they are written, whether or not they are accepted.
    pub(crate) fn written_settings(&self) -> Result<Document, Diagnostic> {
        let path = self.0.settings();
        Ok(read_if_there(&path)?.unwrap_or(Document { path, text: String::new() }))
    }

    pub(crate) fn settings_widenings(&self, written: &Document) -> Result<Vec<Widening>, Diagnostic> {
        Ok(widening::in_settings(table_in(&self.0.accepted_settings())?.unwrap_or_default(), written.parse()?))
    }

    /// The settings, with each table that widens access as it was accepted.
    pub(super) fn settings_in_force(&self) -> Result<Document, Diagnostic> {
        static WARNING: Once = Once::new();
        let written = self.written_settings()?;
        if !self.is_in_force() {
            return Ok(written);
        }
        check_state_is_own(self.0)?;
        let found = self.settings_widenings(&written)?;
        if found.is_empty() {
            return Ok(written);
        }
        // An error should point into the file that can be seen.
        written.parse::<super::Settings>()?;
        let accepted = table_in(&self.0.accepted_settings())?.unwrap_or_default();
        let mut merged: Table = written.parse()?;
        let mut tables: Vec<&str> = found.iter().filter_map(|found| Some(found.key.first()?.as_str())).collect();
        tables.dedup();
        for table in &tables {
            merged.remove(*table);
            merged.extend(accepted.get(*table).map(|before| ((*table).into(), before.clone())));
        }
        WARNING.call_once(|| {
            tracing::warn!(
                "the changes to [{}] in toolcell.toml may widen access, and are ignored until `toolcell sync` accepts them",
                tables.join("], [")
            );
        });
        Ok(Document { text: merged.to_string(), ..written })
    }

    /// From then on the home counts as synced.
    pub(crate) fn set_settings(&self, settings: &Document, keys: &[Document]) -> io::Result<()> {
        platform::create_folder_durably(&self.0.accepted())?;
        let digests: Vec<String> = keys.iter().map(|key| id::sha256(&key.text)).collect();
        platform::write_atomically(&self.keys(), digests.join("\n").as_bytes())?;
        platform::write_atomically(&self.0.accepted_settings(), settings.text.as_bytes())?;
        synced_marker(self.0)
            .filter(|marker| !marker.exists())
            .map_or(Ok(()), |marker| platform::write_atomically(&marker, b""))
    }

    /// Whether a trusted key's file is as it was accepted. The first key only narrows what `add` takes.
    pub(crate) fn has_key(&self, key: &Document) -> bool {
        fs::read_to_string(self.keys())
            .is_ok_and(|digests| digests.is_empty() || digests.lines().any(|digest| digest == id::sha256(&key.text)))
    }
}
