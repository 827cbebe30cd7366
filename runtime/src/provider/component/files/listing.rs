//! Listing a folder, without its hidden entries. wasmtime-wasi asks for the status of each entry, which a local folder spares.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, DirEntry};
use wasmtime::component::Resource;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode, HostDirectoryEntryStream,
};

use super::view::{View, beneath};
use crate::model::limits;
use crate::provider::component::schedule;

/// No disk answers this quickly.
const FROM_MEMORY: Duration = Duration::from_micros(100);
/// The size of a folder's own file, for up to some thousand names.
const SMALL_BYTES: u64 = 16 * limits::KIB as u64;

struct Listing(std::vec::IntoIter<FsResult<DirectoryEntry>>);

fn described(entry: io::Result<DirEntry>) -> FsResult<DirectoryEntry> {
    let entry = entry?;
    let is_known = |kind: &cap_std::fs::FileType| kind.is_file() || kind.is_dir() || kind.is_symlink();
    // Some file systems do not say in the listing.
    let kind = Some(entry.file_type()?)
        .filter(is_known)
        .map_or_else(|| entry.metadata().map(|found| found.file_type()), Ok)?;
    let type_ = match kind {
        _ if kind.is_file() => DescriptorType::RegularFile,
        _ if kind.is_dir() => DescriptorType::Directory,
        _ if kind.is_symlink() => DescriptorType::SymbolicLink,
        _ => DescriptorType::Unknown,
    };
    Ok(DirectoryEntry { type_, name: entry.file_name().into_string().map_err(|_| ErrorCode::IllegalByteSequence)? })
}

/// With the time that it took.
fn list(folder: &File) -> io::Result<(Listing, Duration)> {
    let started = Instant::now();
    let entries: Vec<_> = Dir::from_std_file(folder.try_clone()?).entries()?.map(described).collect();
    Ok((Listing(entries.into_iter()), started.elapsed()))
}

impl View<'_> {
    /// The kernel cannot be asked to list only from memory. A busy guest that walks a tree which has been
    /// there so far is spared the hand-off, and a disk then holds up only other busy guests, for one folder.
    pub(super) async fn list_local(&mut self, folder: Arc<File>) -> FsResult<Resource<DirectoryEntryStream>> {
        let is_small = || folder.metadata().is_ok_and(|found| found.len() <= SMALL_BYTES);
        let (listing, took) = match self.files.lists_quickly && schedule::is_on_busy_thread() && is_small() {
            true => list(&folder)?,
            false => tokio::task::spawn_blocking(move || list(&folder)).await.map_err(|_| ErrorCode::Io)??,
        };
        self.files.lists_quickly = took < FROM_MEMORY;
        Ok(Resource::new_own(self.wasi.table.push(listing)?.rep()))
    }
}

impl HostDirectoryEntryStream for View<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        loop {
            let entry = match self.wasi.table.get_mut(&Resource::<Listing>::new_borrow(stream.rep())) {
                Ok(Listing(entries)) => entries.next().transpose()?,
                Err(_) => beneath!(self.read_directory_entry(Resource::new_borrow(stream.rep())))?,
            };
            if !entry
                .as_ref()
                .zip(self.files.listings.get(&stream.rep()))
                .is_some_and(|(entry, folder)| folder.hides(&entry.name))
            {
                return Ok(entry);
            }
        }
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.files.listings.remove(&stream.rep());
        let local = Resource::<Listing>::new_own(stream.rep());
        if self.wasi.table.get(&local).is_ok() {
            return Ok(self.wasi.table.delete(local).map(drop)?);
        }
        match self.overlaid(stream.rep()) {
            Some(mut overlay) => overlay.drop_listing(&stream),
            None => HostDirectoryEntryStream::drop(&mut self.wasi, stream),
        }
    }
}
