//! The version that an update replaced, and going back to it.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context as _, Result, ensure};

use super::policy::{check_unchanged, read_accepted};
use super::{Admin, InstallOptions, Progress, Trial};
use crate::config::{Document, Home, PolicyEdit, Registry, resolve};
use crate::model::id;
use crate::platform;
use crate::store::audit::{Change, Record};

/// What a version is made of. The policy comes last, since it pins the others.
const FILES: [&str; 6] = [
    "component.wasm",
    Registry::Npm.lock_file(),
    Registry::Pypi.lock_file(),
    "tools.json",
    ".gitignore",
    "policy.toml",
];
/// Has the digest of the policy that the update wrote.
const REPLACED_BY: &str = "replaced-by";

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    // Only a policy may be a link to a file elsewhere.
    let place_of = |file| if file == "policy.toml" { resolve(&to.join(file)) } else { to.join(file) };
    let present = FILES.into_iter().filter(|file| from.join(file).exists());
    let prepared = present.map(|file| platform::prepare_replace(place_of(file), &fs::read(from.join(file))?));
    prepared.collect::<io::Result<Vec<_>>>()?.into_iter().try_for_each(|place| place())
}

/// Copies the capability's files, which are about to be replaced along with its policy.
pub(super) fn keep(home: &Home, name: &str, new_policy: &str) -> io::Result<()> {
    let place = home.previous(name);
    if place.exists() {
        fs::remove_dir_all(&place)?;
    }
    platform::create_folder_durably(&place)?;
    copy_files(&home.capability(name), &place)?;
    platform::write_atomically(&place.join(REPLACED_BY), id::sha256(new_policy).as_bytes())
}

impl Admin {
    /// Brings back the version before the last update, with its policy.
    pub(crate) async fn undo_update(
        &self,
        name: &str,
        options: &InstallOptions,
        trial: &Trial,
        progress: &dyn Progress,
    ) -> Result<()> {
        let home = &self.home;
        let now = read_accepted(home, name)?;
        let _one_version_at_a_time = self.lock(&format!("draft-{name}")).await?;
        let place = home.previous(name);
        let replaced_by = fs::read_to_string(place.join(REPLACED_BY)).ok();
        let replaced_by = replaced_by.with_context(|| format!("this machine has no earlier version of {name}"))?;
        let earlier = Document { path: now.path.clone(), ..Document::read(&place.join("policy.toml"))? };
        let policy = PolicyEdit::of(&earlier)?;
        let source = policy.get_in("upstream", "package").and_then(|package| package.as_str()).or(policy.get("source"));
        // The earlier policy would bring back whatever has been revoked since.
        ensure!(
            replaced_by == id::sha256(&now.text),
            "the policy of {name} has changed since its update, so nothing was undone\n\
             help: `toolcell add {} --name {name}` goes back, and keeps today's grants",
            source.unwrap_or("SOURCE")
        );
        self.install_pinned(name, &policy, &place, options, trial, progress).await?;

        let one_at_a_time = self.lock("policies").await?;
        check_unchanged(&now)?;
        copy_files(&place, &home.capability(name))
            .with_context(|| format!("cannot write to {}", home.capability(name).display()))?;
        let component = policy.pin();
        let details = Record { component, reason: Some(format!("{name}: the update was undone")), ..Record::default() };
        self.note_policy(Change::CapabilityUpdated, name, [Some(&now.text), Some(&earlier.text)], details)?;
        self.accept_own_change(name, Some(&now), Some(&earlier.text))?;
        fs::remove_dir_all(&place)?;
        drop(one_at_a_time);
        self.remove_other_installations(name, &policy);
        self.commit_records().await;
        Ok(())
    }
}
