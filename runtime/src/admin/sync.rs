//! Accepting what a colleague has changed, and fetching what the policies pin.

use std::fs;

use anyhow::{Context as _, Result, ensure};

use super::policy::{check_policy, check_unchanged, read_accepted};
use super::{Admin, InstallOptions, Progress, Source, Trial, source};
use crate::catalog::words;
use crate::config::{Accepted, Document, PolicyEdit, Settings, check_name};
use crate::model::{id, text};
use crate::platform;
use crate::store::audit::{Change, Record};

/// The settings and the keys that they trust, as they were shown.
pub(crate) struct SettingsReview {
    /// What may widen access, a line each.
    pub changes: Vec<String>,
    settings: Document,
    keys: Vec<Document>,
}

/// A policy as it was shown.
pub(crate) struct Review {
    pub name: String,
    /// Whether there is anything to ask.
    pub widens: bool,
    pub is_new: bool,
    /// What may widen access, a line each, in the policy's own terms.
    pub changes: Vec<String>,
    /// All that it may touch and who may call it, in words; or why that cannot be told here.
    pub reach: Vec<String>,
    policy: Document,
}

impl Admin {
    pub(crate) fn review_settings(&self) -> Result<SettingsReview> {
        let accepted = Accepted(&self.home);
        let settings = accepted.written_settings()?;
        let files = Settings::parse(&settings)?.trust.key_files(&self.home);
        let keys = files.iter().map(|file| Document::read(file)).collect::<Result<Vec<_>, _>>()?;
        let widenings = accepted.settings_widenings(&settings)?.into_iter().map(|change| change.to_string());
        let new_keys = keys.iter().filter(|key| !accepted.has_key(key));
        let new_keys =
            new_keys.map(|key| format!("+ trusts the key in {}, sha256:{}", key.path.display(), id::sha256(&key.text)));
        Ok(SettingsReview { changes: widenings.chain(new_keys).collect(), settings, keys })
    }

    pub(crate) fn review(&self, name: &str) -> Result<Review> {
        check_name(name)?;
        let policy = Document::read(&self.home.policy(name))?;
        let written = PolicyEdit::of(&policy)?;
        let widenings = Accepted(&self.home).widenings(name, &policy)?;
        let is_new = widenings.first().is_some_and(|first| first.key.is_empty());
        let (arrivals, others): (Vec<_>, Vec<_>) = widenings.iter().partition(|change| change.is_arrival());
        let listed: Vec<String> = arrivals.iter().filter_map(|arrival| arrival.key.last().cloned()).collect();
        let mut changes: Vec<String> = others.iter().map(ToString::to_string).collect();
        changes.extend(
            (!listed.is_empty()).then(|| text::one_line(&format!("+ serves {}", listed.join(", "))).into_owned()),
        );
        let mut reach = match check_policy(&self.home, policy.clone()) {
            Ok(resolved) => words::reach(self.confinement_of(name, &resolved), &resolved.grants, true, None),
            Err(problem) => vec![format!("It cannot be used here yet: {problem}")],
        };
        let mut variables = written.variables();
        variables.sort();
        variables.dedup();
        reach.extend((!variables.is_empty()).then(|| format!("Use your values of {}", variables.join(", "))));
        Ok(Review { name: name.into(), widens: !widenings.is_empty(), is_new, changes, reach, policy })
    }

    /// Accepts these as they were shown, and no other. From then on, a widening waits for this.
    pub(crate) async fn accept(&self, settings: &SettingsReview, policies: &[Review]) -> Result<()> {
        let accepted = Accepted(&self.home);
        let one_at_a_time = self.lock("policies").await?;
        let note = |capability: Option<&str>, document: &Document, what: &str| {
            let reason = Some(format!("{what}: sha256:{}", id::sha256(&document.text)));
            self.note(Record { capability: capability.map(String::from), reason, ..Record::change(Change::Accepted) })
        };
        // A command may have revoked something since.
        policies.iter().try_for_each(|review| check_unchanged(&review.policy))?;
        for Review { name, policy, widens, .. } in policies {
            if *widens {
                note(Some(name), policy, name)?;
            }
            accepted.set_policy(name, Some(&policy.text)).context("cannot keep what was accepted")?;
        }
        if !settings.changes.is_empty() {
            note(None, &settings.settings, "toolcell.toml")?;
        }
        // Last, so that a running server never finds a first sync half done.
        accepted.set_settings(&settings.settings, &settings.keys).context("cannot keep what was accepted")?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(())
    }

    /// Returns whether it was missing. Nothing of it is run.
    async fn fetch_component(&self, name: &str, document: &Document, progress: &dyn Progress) -> Result<bool> {
        let policy = PolicyEdit::of(document)?;
        let path = self.home.component(name);
        let pin = policy.get("sha256").map(|pin| pin.trim().trim_start_matches("sha256:").to_ascii_lowercase());
        let digest = fs::read(&path).ok().map(id::sha256);
        if digest.is_some() && (pin.is_none() || digest == pin) {
            return Ok(false);
        }
        let problem = if digest.is_some() { "is not the one that the policy pins" } else { "is missing" };
        let origin = policy.get("source").filter(|origin| !source::is_file(origin));
        let (origin, pin) = origin.zip(pin).with_context(|| {
            format!("its component {problem}, and the policy has no `source` and `sha256` to fetch it by\nhelp: commit it, or add it again")
        })?;
        let Source { wasm, .. } = Source::fetch(origin, None, Some(&self.home), progress).await?;
        let found = id::sha256(&wasm);
        ensure!(
            found == pin,
            "{origin} has changed, and is refused by its pin: its digest is {found}, not {pin}\n\
             help: `toolcell update {name}` shows the new one, and asks"
        );
        let _one_at_a_time = self.lock("policies").await?;
        check_unchanged(document)?;
        platform::write_atomically(&path, &wasm).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(true)
    }

    /// Gets what an accepted policy pins. Returns the variables that are still to be set.
    pub(crate) async fn fetch_pinned(
        &self,
        name: &str,
        options: &InstallOptions,
        trial: &Trial,
        progress: &dyn Progress,
    ) -> Result<Vec<String>> {
        let _one_version_at_a_time =
            self.lock_for(&format!("draft-{name}"), crate::model::limits::INSTALL_TIME).await?;
        let document = read_accepted(&self.home, name)?;
        let policy = PolicyEdit::of(&document)?;
        if !policy.is_enabled() {
            return Ok(Vec::new());
        }
        let was_missing = match policy.is_for_component() {
            true => self.fetch_component(name, &document, progress).await?,
            false => self.install_pinned(name, &policy, document.folder(), options, trial, progress).await?,
        };
        if was_missing {
            self.remove_other_installations(name, &policy);
            let component = policy.get("sha256").map(String::from);
            let reason = Some(name.to_owned());
            self.note(Record { capability: reason.clone(), component, reason, ..Record::change(Change::Fetched) })?;
            self.commit_records().await;
        }
        check_policy(&self.home, document)?;
        self.unset_variables(&policy)
    }
}
