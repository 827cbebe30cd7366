//! Reading a store whose files cannot be written. Opening one repairs and locks it, so that is done to a copy.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use tempfile::TempDir;

use super::files::journal_folder;
use super::journal::Survey;
use super::salvage::copy_into;
use super::{Embedded, OpResult, log};
use crate::platform;
use crate::store::interface::{Backend, Op, StoreError};

/// Opening changes only the newest of the audit log's files, so the others are linked.
const COPIED_LOG_FILES: usize = 3;

pub(in crate::store) struct ReadOnly {
    copy: Embedded,
    _folder: TempDir,
}

pub(super) fn copy_rows(store: &Path, copy: &Path) -> io::Result<()> {
    ["format", "witness", "journal", "rows", "rows.seal"].iter().try_for_each(|part| copy_into(&store.join(part), copy))
}

/// Copies the audit log as it was when the rows were copied.
pub(super) fn copy_log(store: &Path, copy: &Path) -> io::Result<()> {
    let copied_log = copy.join(log::FOLDER);
    fs::create_dir_all(&copied_log)?;
    let files = fs::read_dir(store.join(log::FOLDER))?.map(|entry| Ok(entry?.file_name()));
    let mut files = files.collect::<io::Result<Vec<_>>>()?;
    files.sort();
    for (age, name) in files.iter().rev().enumerate() {
        let file = store.join(log::FOLDER).join(name);
        if age < COPIED_LOG_FILES {
            copy_into(&file, &copied_log)?;
        } else {
            platform::link_or_copy(&file, &copied_log.join(name))?;
        }
    }
    // A server may write through another mount. Its newer records would look like a journal that has gone back in time.
    let has_moved_on = fs::read(store.join("witness")).ok() != fs::read(copy.join("witness")).ok();
    if has_moved_on && let Some(head) = Survey::of(journal_folder(copy))?.head() {
        log::Log::at(copy, head.synced_log.clone())?.drop_unsynced()?;
    }
    Ok(())
}

impl ReadOnly {
    pub(in crate::store) async fn open(state: &Path) -> Result<Self, StoreError> {
        let folder = tempfile::tempdir()?;
        platform::private_folder(folder.path())?;
        let (store, copy) = (state.join("store"), folder.path().join("store"));
        copy_rows(&store, &copy)
            .and_then(|()| copy_log(&store, &copy))
            .map_err(|error| StoreError(format!("cannot read {}: {error}", state.display())))?;
        Ok(Self { copy: Embedded::open(folder.path(), 0).await?, _folder: folder })
    }

    pub(in crate::store) fn refusal() -> StoreError {
        StoreError(
            "the home is read-only, so only its audit log, tokens and accounts can be read; copy it to change it"
                .into(),
        )
    }
}

#[async_trait::async_trait]
impl Backend for ReadOnly {
    async fn execute(&self, op: Arc<Op>) -> OpResult {
        match *op {
            Op::Get(_) | Op::Scan { .. } | Op::Span | Op::ReadLog { .. } | Op::Snapshot(_) => {
                self.copy.execute(op).await
            }
            Op::Commit(_) | Op::PruneLog(_) | Op::Restore(..) | Op::Recover { .. } => Err(Self::refusal()),
        }
    }

    fn process(&self) -> &str {
        self.copy.process()
    }

    async fn is_alive(&self, _: &str) -> bool {
        true
    }

    async fn close(&self) {
        self.copy.close().await;
    }
}
