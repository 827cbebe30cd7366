//! A folder's size, as its quota counts it.

use std::io;

use cap_std::fs::Dir;

use crate::config::Quota;
use crate::model::limits;

#[derive(Clone, Copy, Default)]
pub(crate) struct FolderSize {
    pub bytes: u64,
    pub entries: u64,
}

pub(super) fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl FolderSize {
    /// A folder that cannot be measured counts as full.
    pub(crate) fn counted(folder: &Dir, quota: Quota) -> Self {
        let mut size = Self::default();
        size.add(folder, limits::FOLDER_DEPTH, quota).map_or(Self { bytes: u64::MAX, entries: u64::MAX }, |()| size)
    }

    pub(crate) fn has_room(self, bytes: u64, entries: u64, quota: Quota) -> bool {
        (bytes == 0 || self.bytes.saturating_add(bytes) <= quota.bytes)
            && (entries == 0 || self.entries.saturating_add(entries) <= quota.entries)
    }

    /// Fails when the folder has more entries than are worth counting.
    fn add(&mut self, folder: &Dir, depth: usize, quota: Quota) -> io::Result<()> {
        for entry in folder.entries()? {
            self.entries += 1;
            if depth == 0 || self.entries > quota.entries.saturating_add(limits::QUOTA_ENTRIES) {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            let added = entry.and_then(|entry| match entry.metadata()? {
                found if found.is_dir() => self.add(&entry.open_dir()?, depth - 1, quota),
                found => {
                    self.bytes = self.bytes.saturating_add(found.len());
                    Ok(())
                }
            });
            unless_gone(added)?;
        }
        Ok(())
    }
}
