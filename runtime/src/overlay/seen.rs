//! What a call has seen of a real folder, all of which must still hold when its changes land.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tree::EntryKind;
use crate::grants::is_draft;
use crate::model::{id, json, limits};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Seen {
    Nothing,
    Folder,
    /// A folder that was listed, by the digest of its entries.
    Listing(String),
    /// A file that was not opened: its size, and when it was modified.
    File(u64, Option<SystemTime>),
    /// A file that was, by its size and digest.
    Contents(u64, String),
    Link(PathBuf),
    Special,
}

/// cap-std has no empty path.
pub(super) fn or_dot(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

pub(super) fn status(root: &Dir, path: &str) -> io::Result<Option<Metadata>> {
    match root.symlink_metadata(or_dot(path)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}

/// In order, and without other calls' drafts. `None` if it is too long, or a name is not Unicode.
pub(super) fn listing(root: &Dir, path: &str) -> io::Result<Option<Vec<(String, EntryKind)>>> {
    let mut entries = Vec::new();
    for entry in root.read_dir(or_dot(path))? {
        let entry = entry?;
        match entry.file_name().into_string() {
            Ok(name) if is_draft(&name) => {}
            Ok(name) if (entries.len() as u64) < limits::QUOTA_ENTRIES => {
                entries.push((name, EntryKind::of(entry.file_type()?)));
            }
            _ => return Ok(None),
        }
    }
    entries.sort();
    Ok(Some(entries))
}

impl Seen {
    pub(super) fn of_status(root: &Dir, path: &str, found: Option<&Metadata>) -> io::Result<Self> {
        let Some(found) = found else { return Ok(Self::Nothing) };
        Ok(match EntryKind::of(found.file_type()) {
            EntryKind::Folder => Self::Folder,
            EntryKind::File => Self::File(found.len(), found.modified().ok().map(|time| time.into_std())),
            EntryKind::Link => Self::Link(root.read_link_contents(path)?),
            EntryKind::Special => Self::Special,
        })
    }

    pub(super) fn of_listing(entries: &[(String, EntryKind)]) -> Self {
        Self::Listing(id::sha256(json::to_text(&entries)))
    }

    pub(super) fn of_contents(mut contents: impl Read) -> io::Result<Self> {
        let mut digest = Sha256::new();
        let mut size = 0;
        let mut buffer = vec![0; 64 * limits::KIB];
        loop {
            match contents.read(&mut buffer)? {
                0 => return Ok(Self::Contents(size, id::hex(&digest.finalize()))),
                read => {
                    digest.update(&buffer[..read]);
                    size += read as u64;
                }
            }
        }
    }

    pub(super) fn still_holds(&self, root: &Dir, path: &str) -> io::Result<bool> {
        let now = match (self, Self::of_status(root, path, status(root, path)?.as_ref())?) {
            (Self::Listing(_), Self::Folder) => {
                Self::of_listing(&listing(root, path)?.ok_or(io::ErrorKind::InvalidData)?)
            }
            (Self::Contents(size, _), Self::File(now, _)) if now == *size => {
                Self::of_contents(root.open(path)?.take(size + 1))?
            }
            (_, now) => now,
        };
        Ok(now == *self)
    }
}
