//! The audit records of changes to a home's files.
//!
//! The store may be away, or the change may be what makes it reachable, as its password does. So each record
//! is first a file in `state/unrecorded/`, and then committed by this command, a later one or a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Admin;
use crate::catalog::Snapshot;
use crate::config::{Accepted, Document, Home};
use crate::model::{id, json};
use crate::platform;
use crate::store::audit::{Change, Record, VerifyError};
use crate::store::policies::FileChange;
use crate::store::{Link, Store};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unrecorded {
    Change(FileChange),
    /// A record of the log that an import replaces. It is needed only if that log, which ended at `head`, is gone.
    Replaced {
        record: Record,
        head: Link,
    },
}

/// Each policy's digest, or `None` if it cannot be read.
fn policies_on_disk(home: &Home) -> io::Result<BTreeMap<String, Option<String>>> {
    let digest = |name: String| {
        let digest = Document::read(&home.policy(&name)).ok().map(|policy| id::sha256(&policy.text));
        (name, digest)
    };
    Ok(home.capability_names()?.into_iter().filter(|name| home.is_registered(name)).map(digest).collect())
}

impl Admin {
    pub(super) fn spool(&self, unrecorded: &Unrecorded) -> Result<PathBuf> {
        let folder = self.home.unrecorded();
        let nanos = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let path = folder.join(format!("{nanos:020}-{}.json", std::process::id()));
        platform::create_folder_durably(&folder)
            .and_then(|()| platform::write_atomically(&path, json::to_text(unrecorded).as_bytes()))
            .with_context(|| format!("cannot keep the audit record in {}", folder.display()))?;
        Ok(path)
    }

    fn note_replacing(&self, record: Record, replaced: Option<&str>) -> Result<()> {
        let record = Record { actor: Some(self.actor.to_string()), ..record };
        let change = Unrecorded::Change(FileChange { record, replaced: replaced.map(id::sha256) });
        self.spool(&change).map(drop).context("the change was made, but is not audited")
    }

    /// Keeps the record of a change that has been made, for [`Self::commit_records`].
    pub(super) fn note(&self, record: Record) -> Result<()> {
        self.note_replacing(record, None)
    }

    /// As `note`, with the text of the capability's policy before and after. The caller holds the lock on policies.
    pub(super) fn note_policy(
        &self,
        change: Change,
        name: &str,
        [before, after]: [Option<&str>; 2],
        details: Record,
    ) -> Result<()> {
        let Record { time, event, .. } = Record::change(change);
        let record = Record { time, event, capability: Some(name.into()), policy: after.map(id::sha256), ..details };
        self.note_replacing(record, before)
    }

    /// In a synced home, a command's own change counts as accepted. It must not bring in another that was waiting
    /// in the policy that it was `based_on`. The caller holds the lock on policies.
    pub(super) fn accept_own_change(&self, name: &str, based_on: Option<&Document>, after: Option<&str>) -> Result<()> {
        let accepted = Accepted(&self.home);
        if !accepted.is_in_force() {
            return Ok(());
        }
        let is_accepted =
            |text: &str| accepted.check(name, &Document { path: self.home.policy(name), text: text.into() }).is_ok();
        // Otherwise nothing stays accepted, or a pull could bring back what the command has revoked.
        let after = after.filter(|after| based_on.is_none_or(|before| is_accepted(&before.text) || is_accepted(after)));
        accepted.set_policy(name, after).context("the change was made, but waits for `toolcell sync`")
    }

    /// Commits the records that wait. If the store is away, they go on waiting.
    pub(crate) async fn commit_records(&self) {
        let committing = async {
            if !self.is_store_away.load(Relaxed) && !self.home.unrecorded_files()?.is_empty() {
                let store = self.store.get(&self.home).await?;
                let _one_at_a_time = self.lock("records").await?;
                self.drain(&store).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = committing.await {
            self.is_store_away.store(true, Relaxed);
            tracing::warn!("changes are audited once the store can be used: {error:#}");
        }
    }

    /// The caller holds the lock on records.
    pub(super) async fn drain(&self, store: &Store) -> Result<()> {
        for path in self.home.unrecorded_files()? {
            match serde_json::from_slice(&fs::read(&path)?) {
                Ok(Unrecorded::Change(change)) => {
                    store
                        .record_change(&self.home, &path.file_name().unwrap_or_default().to_string_lossy(), &change)
                        .await?;
                }
                Ok(Unrecorded::Replaced { record, head }) => match store.verify_log(Some(&head)).await {
                    Ok(_) => {}
                    Err(VerifyError::Broken(_)) => store.record_again(&record).await?,
                    Err(error) => return Err(error.into()),
                },
                Err(error) => {
                    let kept = path.with_extension("damaged");
                    fs::rename(&path, &kept)?;
                    tracing::warn!("the record of a change cannot be read, and is kept as {}: {error}", kept.display());
                    continue;
                }
            }
            fs::remove_file(path)?;
            platform::sync_folder(&self.home.unrecorded())?;
        }
        Ok(())
    }

    /// Records each policy that a server finds changed, if no command has recorded it.
    pub(crate) async fn record_changes_on_disk(self, mut snapshots: watch::Receiver<Option<Arc<Snapshot>>>) {
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            if let Some(snapshot) = snapshot.filter(|found| found.unlisted.is_none() && found.fatal.is_none())
                && let Err(error) = self.compare(&snapshot).await
            {
                tracing::debug!("cannot record changed policies yet: {error:#}");
                tokio::time::sleep(RETRY).await;
            } else if snapshots.changed().await.is_err() {
                return;
            }
        }
    }

    async fn compare(&self, snapshot: &Snapshot) -> Result<()> {
        let store = self.store.get(&self.home).await?;
        let _one_at_a_time = self.lock("records").await?;
        self.drain(&store).await?;
        let on_disk = {
            // A command holds this lock from its write until its record is a file.
            let _no_command = self.lock("policies").await?;
            ensure!(self.home.unrecorded_files()?.is_empty(), "a command has just changed one");
            let home = self.home.clone();
            tokio::task::spawn_blocking(move || policies_on_disk(&home)).await??
        };
        let is_current =
            |name: &str, digest: Option<&String>| on_disk.get(name).map(Option::as_ref) == digest.map(Some);
        Ok(store.record_changed_policies(&self.home, &snapshot.policies, is_current).await?)
    }
}
