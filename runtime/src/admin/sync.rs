//! Accepting what a colleague has changed, and fetching what the policies pin.

use std::fs;

use anyhow::{Context as _, Result, ensure};

use super::policy::{check_policy, check_unchanged, read_accepted};
use super::source::Trusted;
use super::{Admin, InstallOptions, Progress, Source, Trial, source};
use crate::config::{Accepted, Document, PolicyEdit, Settings, check_name, check_state_is_own};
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

fn check_pin(name: &str, origin: &str, pin: &str, fetched: &Source) -> Result<()> {
    let found = id::sha256(&fetched.wasm);
    ensure!(
        found == pin,
        "{origin} has changed, and is refused by its pin: its digest is {found}, not {pin}\n\
         help: `toolcell update {name}` shows the new one, and asks"
    );
    Ok(())
}

impl Admin {
    fn note_unchanged(&self, change: Change, name: &str, policy: &Document, component: Option<&str>) -> Result<()> {
        let details = Record { component: component.map(String::from), reason: Some(name.into()), ..Record::default() };
        self.note_policy(change, name, [Some(&policy.text); 2], details)
    }

    fn changes_in(&self, settings: &Document, keys: &[Document]) -> Result<Vec<String>> {
        let accepted = Accepted(&self.home);
        let widenings = accepted.settings_widenings(settings)?.into_iter().map(|change| change.to_string());
        let in_words =
            |key: &Document| format!("+ trusts the key in {}, sha256:{}", key.path.display(), id::sha256(&key.text));
        Ok(widenings.chain(keys.iter().filter(|key| !accepted.has_key(key)).map(in_words)).collect())
    }

    pub(crate) fn review_settings(&self) -> Result<SettingsReview> {
        check_state_is_own(&self.home)?;
        let settings = Accepted(&self.home).written_settings()?;
        let files = Settings::parse(&settings)?.trust.key_files(&self.home);
        let keys = files.iter().map(|file| Document::read(file)).collect::<Result<Vec<_>, _>>()?;
        Ok(SettingsReview { changes: self.changes_in(&settings, &keys)?, settings, keys })
    }

    /// Clears up after each capability that a pull has taken away. Returns what a person should know of that.
    pub(crate) async fn clear_departed(&self) -> Result<Vec<String>> {
        let accepted = Accepted(&self.home);
        let mut notes = Vec::new();
        for name in accepted.names()?.iter().filter(|name| !self.home.is_registered(name)) {
            let place = self.retire_departed(name).await?;
            notes
                .extend(place.map(|place| format!("{name} is gone. What it had stored is now in {}", place.display())));
        }
        let _one_at_a_time = self.lock("policies").await?;
        for name in self.home.capability_names()?.into_iter().filter(|name| !self.home.is_registered(name)) {
            let before = accepted.policy(&name)?.and_then(|policy| PolicyEdit::of(&policy).ok()).unwrap_or_default();
            let digest = fs::read(self.home.component(&name)).ok().map(id::sha256);
            if digest.is_some()
                && digest == before.pin()
                && before.get("source").is_some_and(|origin| !source::is_file(origin))
            {
                fs::remove_file(self.home.component(&name))?;
            }
            if fs::remove_dir(self.home.capability(&name)).is_err() {
                notes.push(format!("{name} has no policy any more. `toolcell remove {name}` sets its files aside."));
            }
        }
        for name in accepted.names()?.iter().filter(|name| !self.home.is_registered(name)) {
            accepted.set_policy(name, None)?;
        }
        Ok(notes)
    }

    pub(crate) fn review(&self, name: &str) -> Result<Review> {
        check_name(name)?;
        let policy = Document::read(&self.home.policy(name))?;
        let written = PolicyEdit::of(&policy)?;
        let widenings = Accepted(&self.home).widenings(name, &policy)?;
        let is_new = Accepted(&self.home).policy(name)?.is_none();
        let is_turned_on = !is_new && widenings.first().is_some_and(|first| first.key.is_empty());
        let (arrivals, others): (Vec<_>, Vec<_>) = widenings.iter().partition(|change| change.is_arrival());
        let listed: Vec<String> = arrivals.iter().filter_map(|arrival| arrival.key.last().cloned()).collect();
        let mut changes = Vec::from_iter(is_turned_on.then(|| "+ enabled = true, with all of this:".to_owned()));
        changes.extend(others.iter().map(ToString::to_string));
        changes.extend(
            (!listed.is_empty()).then(|| text::one_line(&format!("+ serves {}", listed.join(", "))).into_owned()),
        );
        let mut reach = match check_policy(&self.home, policy.clone()) {
            Ok(resolved) => self.grants_in_words(name, &resolved),
            Err(problem) => vec![format!("What is listed above, once this is mended: {}", problem.message)],
        };
        let is_unpinned = if written.is_for_component() {
            written.pin().is_none()
        } else {
            written.get_in("upstream", "command").is_some()
        };
        changes.extend(
            (is_unpinned && !widenings.is_empty())
                .then(|| "! its code is not pinned, so it can change without a question".into()),
        );
        let mut variables = written.variables();
        variables.sort();
        variables.dedup();
        reach.extend((!variables.is_empty()).then(|| format!("What you have set for {}", variables.join(", "))));
        Ok(Review { name: name.into(), widens: !widenings.is_empty(), is_new, changes, reach, policy })
    }

    /// A component that came with the pull is never fetched, so its signature is checked before it is accepted.
    pub(crate) async fn check_signature(
        &self,
        settings: &SettingsReview,
        review: &Review,
        progress: &dyn Progress,
    ) -> Result<()> {
        let policy = PolicyEdit::of(&review.policy)?;
        let keys: Vec<_> = settings.keys.iter().map(|key| key.path.clone()).collect();
        let before = Accepted(&self.home).policy(&review.name)?.and_then(|before| PolicyEdit::of(&before).ok()?.pin());
        let is_known = !review.widens || (before.is_some() && before == policy.pin());
        if keys.is_empty() || !policy.is_for_component() || is_known {
            return Ok(());
        }
        let trust = Trusted { keys, allow_files: Settings::parse(&settings.settings)?.trust.allow_files };
        match policy.get("source").filter(|origin| !source::is_file(origin)).zip(policy.pin()) {
            Some((origin, pin)) => {
                check_pin(&review.name, origin, &pin, &Source::fetch_trusted(origin, &trust, progress).await?)
            }
            None => trust.check_file(),
        }
    }

    /// Accepts these as they were shown, and no other. From then on, a widening waits for this.
    pub(crate) async fn accept(&self, settings: &SettingsReview, policies: &[Review]) -> Result<()> {
        let accepted = Accepted(&self.home);
        let one_at_a_time = self.lock("policies").await?;
        // A command may have revoked something since.
        policies.iter().try_for_each(|review| check_unchanged(&review.policy))?;
        for Review { name, policy, .. } in policies {
            if !accepted.widenings(name, policy)?.is_empty() {
                self.note_unchanged(Change::Accepted, name, policy, None)?;
            }
            accepted.set_policy(name, Some(&policy.text)).context("cannot keep what was accepted")?;
        }
        if !self.changes_in(&settings.settings, &settings.keys)?.is_empty() {
            let reason = Some(format!("toolcell.toml: sha256:{}", id::sha256(&settings.settings.text)));
            self.note(Record { reason, ..Record::change(Change::Accepted) })?;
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
        let pin = policy.pin();
        let digest = fs::read(&path).ok().map(id::sha256);
        if digest.is_some() && (pin.is_none() || digest == pin) {
            return Ok(false);
        }
        let problem = if digest.is_some() { "is not the one that the policy pins" } else { "is missing" };
        let origin = policy.get("source").filter(|origin| !source::is_file(origin));
        let (origin, pin) = origin.zip(pin).with_context(|| {
            format!("its component {problem}, and the policy has no `source` and `sha256` to fetch it by\nhelp: commit it, or add it again")
        })?;
        let fetched = Source::fetch(origin, None, Some(&self.home), progress).await?;
        check_pin(name, origin, &pin, &fetched)?;
        let _one_at_a_time = self.lock("policies").await?;
        check_unchanged(document)?;
        platform::replace_atomically(&path, &fetched.wasm)
            .with_context(|| format!("cannot write {}", path.display()))?;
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
            self.note_unchanged(Change::Fetched, name, &document, policy.pin().as_deref())?;
            self.commit_records().await;
        }
        check_policy(&self.home, document)?;
        self.unset_variables(&policy)
    }
}
