//! An upstream's policy that can be tried and shown before anything of it is written.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::pin::{write_instructions, write_pin};
use super::pin_resources::list_resources_and_prompts;
use super::policy::{check_unchanged, read_accepted};
use super::{Admin, previous};
use crate::catalog::words;
use crate::config::{Diagnostic, Document, Home, PackageSpec, Policy, PolicyContext, PolicyEdit, check_name};
use crate::platform;
use crate::provider::Confinement;
use crate::provider::upstream::{ToolList, write_definitions};
use crate::store::audit::{Change, Record};

const POLICY: &str = "\
# Only the tools below are served. A confined server reaches only what `toolcell grant` adds here.
expose = [\"mcp\", \"http\"]

[access]
accounts = [\"local\"]
";

/// Unless it is added, dropping it deletes what was installed for it.
pub(crate) struct Draft {
    pub name: String,
    pub(super) home: Home,
    pub(super) policy: PolicyEdit,
    /// The policy that it would replace.
    pub(super) before: Option<Document>,
    pub(super) secrets: BTreeMap<String, String>,
    pub(super) package: Option<LockedPackage>,
    /// The server's names for the listed tools whose definitions stay as they were pinned.
    pub(super) unreviewed: Vec<String>,
    /// Whether what it replaces is kept, for `update --undo`.
    pub(super) is_new_version: bool,
    pub(super) unless_added: Leftovers,
    _one_at_a_time: fs::File,
}

pub(super) struct LockedPackage {
    pub spec: PackageSpec,
    pub lock: Vec<u8>,
    pub folder: PathBuf,
}

pub(super) struct Leftovers(pub Vec<PathBuf>);

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

pub(super) fn empty_policy(home: &Home, name: &str) -> Result<PolicyEdit, Diagnostic> {
    PolicyEdit::of(&Document { path: home.policy(name), text: POLICY.into() })
}

/// What it can reach, in words.
pub(super) fn reach(confinement: Confinement, policy: &Policy) -> Vec<String> {
    let mut reach = words::reach(confinement, &policy.grants, true, None);
    reach.extend(confinement.gaps(&policy.grants).iter().map(|gap| format!("On this machine, {gap}")));
    reach
}

impl Draft {
    pub(super) fn context(&self) -> Result<PolicyContext, Diagnostic> {
        let mut context = PolicyContext::of(&self.home)?;
        context.variables.stored.extend(self.secrets.clone());
        Ok(context)
    }

    pub(super) fn resolve(&self, policy: &PolicyEdit) -> Result<Policy, Diagnostic> {
        Policy::resolve(policy.document(&self.home.policy(&self.name)), &self.context()?)
            .map_err(|error| Diagnostic { place: None, ..error })
    }

    /// The variables of its policy that must come from the environment.
    pub(super) fn variables_from_outside(&self) -> Vec<String> {
        let stored = self.context().map(|context| context.variables.stored).unwrap_or_default();
        self.policy.variables().into_iter().filter(|name| !stored.contains_key(name)).collect()
    }

    pub(crate) fn package(&self) -> Option<&PackageSpec> {
        self.package.as_ref().map(|package| &package.spec)
    }

    /// Lists all that the server offers. Returns what could not be listed, in words.
    pub(super) fn pin_all(&mut self, offer: &ToolList) -> Result<Vec<String>> {
        let resolved = self.resolve(&self.policy)?;
        write_instructions(&mut self.policy, offer);
        offer.tools.values().for_each(|tool| write_pin(&mut self.policy, &tool.name, tool));
        let listed = list_resources_and_prompts(&mut self.policy, &resolved, offer);
        let left_out =
            listed.iter().filter_map(|item| Some((&item.name, item.differences.first()?.strip_prefix("- ")?)));
        Ok(left_out.map(|(name, why)| format!("{name}: {why}")).collect())
    }
}

impl Admin {
    /// Starts from the capability's policy, or else from one that grants nothing.
    pub(super) async fn draft(&self, name: &str) -> Result<Draft> {
        let home = &self.home;
        check_name(name)?;
        let one_at_a_time = self.lock(&format!("draft-{name}")).await?;
        let path = home.policy(name);
        let before = path.try_exists()?.then(|| read_accepted(home, name)).transpose()?;
        let mut unless_added = Leftovers(Vec::new());
        if before.is_none() {
            self.retire_leftovers(name).await?;
            unless_added.0 = vec![home.packages(name), home.private_homes(name)];
        }
        Ok(Draft {
            name: name.into(),
            home: home.clone(),
            policy: before.as_ref().map_or_else(|| empty_policy(home, name), PolicyEdit::of)?,
            before,
            secrets: BTreeMap::new(),
            package: None,
            unreviewed: Vec::new(),
            is_new_version: false,
            unless_added,
            _one_at_a_time: one_at_a_time,
        })
    }

    /// Writes its policy last. `origin` says for the audit where it came from.
    pub(crate) async fn add_draft(&self, mut draft: Draft, offer: Option<&ToolList>, origin: &str) -> Result<()> {
        draft.policy.make_portable();
        let home = &self.home;
        let name = &draft.name;
        let text = draft.policy.text();
        let one_at_a_time = self.lock("policies").await?;
        ensure!(
            draft.before.is_some() || !home.policy(name).exists(),
            "{name} was added meanwhile, so nothing was written; try again"
        );
        draft.before.iter().try_for_each(check_unchanged)?;
        if !draft.secrets.is_empty() {
            self.store_secrets(|stored| stored.append(&mut draft.secrets)).await?;
        }
        // A crash between the last two leaves a pin that does not match, which turns the capability off.
        let write = || {
            platform::create_folder_durably(&home.capability(name))?;
            if draft.is_new_version {
                previous::keep(home, name, &text)?;
            }
            offer.iter().try_for_each(|offer| write_definitions(home, name, offer, &draft.unreviewed))?;
            let place_policy = platform::prepare_write(&home.policy(name), text.as_bytes())?;
            if let Some(LockedPackage { spec, lock, .. }) = &draft.package {
                platform::replace_atomically(&home.capability(name).join(spec.registry.lock_file()), lock)?;
            }
            place_policy()
        };
        write().with_context(|| format!("cannot write to {}", home.capability(name).display()))?;
        let installations = fs::read_dir(home.packages(name)).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_used = |folder: &PathBuf| draft.package.as_ref().is_some_and(|package| package.folder == *folder);
        draft.unless_added.0 = installations.filter(|folder| !is_used(folder)).collect();
        let change = if draft.before.is_some() { Change::CapabilityUpdated } else { Change::CapabilityAdded };
        let details = Record { reason: Some(format!("{name}: from {origin}")), ..Record::default() };
        self.note_policy(
            change,
            name,
            [draft.before.as_ref().map(|before| before.text.as_str()), Some(&text)],
            details,
        )?;
        self.accept_own_change(name, draft.before.as_ref(), Some(&text))?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(())
    }
}
