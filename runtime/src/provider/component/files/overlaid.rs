//! wasi:filesystem's operations on paths and folders, for a call that runs in an overlay.
//!
//! They stand in for wasmtime-wasi's, behind the same checks. An open file is still wasmtime-wasi's own: the real one,
//! opened only for reading, or the call's copy. A folder's descriptor is the granted folder's, only for reading, so an
//! operation that went round this file could change nothing.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::UNIX_EPOCH;

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::filesystem::{Descriptor, Dir, File};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    Datetime, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{FsError, FsResult};
use wasmtime_wasi::{FsPerms, OpenMode};

use super::descriptors::Descriptors;
use super::mounts::Mount;
use super::view::{Fd, View};
use crate::overlay::{EntryKind, NodeId, Opening, Status, Tree};

#[derive(Default)]
pub(super) struct OverlayState {
    /// What each descriptor and listing stands for.
    pub nodes: HashMap<u32, (Arc<Mount>, NodeId)>,
    pub overflow: Arc<AtomicBool>,
}

pub(super) struct Overlaid<'a> {
    table: &'a mut ResourceTable,
    state: &'a mut OverlayState,
    descriptors: &'a mut Descriptors,
}

struct Listing(std::vec::IntoIter<(String, EntryKind)>);

impl View<'_> {
    /// For a descriptor or a listing of a granted folder. The call's own `/tmp` is real.
    pub(super) fn overlaid(&mut self, handle: u32) -> Option<Overlaid<'_>> {
        let state = self.files.overlay.as_mut().filter(|overlay| overlay.nodes.contains_key(&handle))?;
        Some(Overlaid { table: self.wasi.table, state, descriptors: &mut self.files.descriptors })
    }
}

fn wasi_error(error: io::Error) -> FsError {
    match error.kind() {
        _ if error.raw_os_error().is_some() => error.into(),
        ErrorKind::NotADirectory => ErrorCode::NotDirectory.into(),
        ErrorKind::IsADirectory => ErrorCode::IsDirectory.into(),
        ErrorKind::DirectoryNotEmpty => ErrorCode::NotEmpty.into(),
        ErrorKind::TooManyLinks => ErrorCode::Loop.into(),
        ErrorKind::InvalidFilename => ErrorCode::NameTooLong.into(),
        ErrorKind::ResourceBusy => ErrorCode::Busy.into(),
        _ => error.into(),
    }
}

fn wasi_type(kind: EntryKind) -> DescriptorType {
    match kind {
        EntryKind::File => DescriptorType::RegularFile,
        EntryKind::Folder => DescriptorType::Directory,
        EntryKind::Link => DescriptorType::SymbolicLink,
        EntryKind::Special => DescriptorType::Unknown,
    }
}

fn wasi_stat(Status { kind, size, modified }: Status) -> DescriptorStat {
    let since = modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let time = Some(Datetime { seconds: since.as_secs(), nanoseconds: since.subsec_nanos() });
    DescriptorStat {
        type_: wasi_type(kind),
        link_count: 1,
        size,
        data_access_timestamp: time,
        data_modification_timestamp: time,
        status_change_timestamp: time,
    }
}

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

const SETS_TIMES: &str = "it sets a file's times";

impl Overlaid<'_> {
    fn node(&self, fd: &Fd) -> FsResult<(Arc<Mount>, NodeId)> {
        Ok(self.state.nodes.get(&fd.rep()).cloned().ok_or(ErrorCode::BadDescriptor)?)
    }

    /// Once the overlay has given up, the rest of the run is of no use, and the guest is stopped.
    async fn on_tree<T: Send + 'static>(
        &mut self,
        fd: &Fd,
        work: impl FnOnce(&mut Tree, NodeId) -> io::Result<T> + Send + 'static,
    ) -> FsResult<T> {
        let (mount, node) = self.node(fd)?;
        let tree = mount.tree.clone().ok_or(ErrorCode::BadDescriptor)?;
        let working = tokio::task::spawn_blocking(move || {
            let tree = &mut *tree.lock();
            Some(work(tree, node)).filter(|_| !tree.is_unfit())
        });
        match working.await.map_err(FsError::trap)? {
            Some(result) if !self.state.overflow.load(SeqCst) => result.map_err(wasi_error),
            _ => Err(FsError::trap(wasmtime::format_err!("the call does not fit in an overlay"))),
        }
    }

    pub(super) async fn open_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        if !(DescriptorFlags::READ | DescriptorFlags::WRITE | DescriptorFlags::MUTATE_DIRECTORY).contains(flags) {
            return Err(ErrorCode::Unsupported.into());
        }
        let how = Opening {
            follow: follows(follow),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
            write: flags.contains(DescriptorFlags::WRITE),
            only_folder: open.contains(OpenFlags::DIRECTORY),
        };
        let (mount, _) = self.node(&fd)?;
        let (node, contents) = self.on_tree(&fd, move |tree, start| tree.open(start, &path, how)).await?;
        let mut mode = OpenMode::empty();
        mode.set(OpenMode::READ, flags.contains(DescriptorFlags::READ) || !how.write);
        mode.set(OpenMode::WRITE, how.write || how.create || how.truncate);
        let opened = match contents {
            None => Descriptor::Dir(Dir::new(mount.root.try_clone()?, FsPerms::ReadOnly, mode, false)),
            Some(contents) if mode.contains(OpenMode::WRITE) => {
                self.share(&mount, node, &contents)?;
                Descriptor::File(File::new(contents.try_clone()?, FsPerms::ReadWrite, mode, false))
            }
            Some(contents) => Descriptor::File(File::new(contents.try_clone()?, FsPerms::ReadOnly, mode, false)),
        };
        let opened = self.table.push(opened)?;
        self.state.nodes.insert(opened.rep(), (mount, node));
        Ok(opened)
    }

    /// Counts a file's copy, and lets the descriptors that were opened before there was one read it too.
    fn share(&mut self, mount: &Arc<Mount>, node: NodeId, copy: &Arc<std::fs::File>) -> FsResult<()> {
        self.descriptors.keep(copy);
        for (fd, _) in self.state.nodes.iter().filter(|(_, (other, at))| Arc::ptr_eq(other, mount) && *at == node) {
            if let Descriptor::File(file) = self.table.get_mut(&Fd::new_borrow(*fd))? {
                file.file = copy.clone();
            }
        }
        Ok(())
    }

    pub(super) async fn follow(&mut self, fd: &Fd, path: String) -> FsResult<Vec<PathBuf>> {
        self.on_tree(fd, move |tree, start| tree.follow(start, &path)).await
    }

    pub(super) async fn holds_link(&mut self, fd: &Fd, path: String) -> FsResult<bool> {
        self.on_tree(fd, move |tree, start| tree.find(start, &path, false).and_then(|node| tree.holds_link(node))).await
    }

    pub(super) async fn sync(&mut self, _: Fd) -> FsResult<()> {
        Ok(())
    }

    pub(super) async fn sync_data(&mut self, _: Fd) -> FsResult<()> {
        Ok(())
    }

    pub(super) async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.on_tree(&fd, |tree, node| tree.status(node)).await.map(wasi_stat)
    }

    pub(super) async fn stat_at(&mut self, fd: Fd, follow: PathFlags, path: String) -> FsResult<DescriptorStat> {
        let stat =
            move |tree: &mut Tree, start| tree.find(start, &path, follows(follow)).and_then(|node| tree.status(node));
        self.on_tree(&fd, stat).await.map(wasi_stat)
    }

    /// Unique among the call's folders, which is all that a guest can rely on.
    fn hash(&self, fd: &Fd, node: NodeId) -> FsResult<MetadataHashValue> {
        let (mount, _) = self.node(fd)?;
        let folder = u64::from(crc32fast::hash(mount.guest.as_bytes()));
        Ok(MetadataHashValue { lower: (folder << 32) | (node as u64 + 1), upper: folder })
    }

    pub(super) async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.hash(&fd, self.node(&fd)?.1)
    }

    pub(super) async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        let node = self.on_tree(&fd, move |tree, start| tree.find(start, &path, follows(follow))).await?;
        self.hash(&fd, node)
    }

    pub(super) async fn is_same_object(&mut self, one: Fd, other: Fd) -> wasmtime::Result<bool> {
        let both = self.node(&one).ok().zip(self.node(&other).ok());
        Ok(both.is_some_and(|(one, other)| Arc::ptr_eq(&one.0, &other.0) && one.1 == other.1))
    }

    pub(super) async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.on_tree(&fd, move |tree, start| tree.read_link(start, &path)).await
    }

    pub(super) async fn set_times(&mut self, fd: Fd, _: NewTimestamp, _: NewTimestamp) -> FsResult<()> {
        self.on_tree(&fd, |tree, _| tree.give_up(SETS_TIMES)).await
    }

    pub(super) async fn set_times_at(
        &mut self,
        fd: Fd,
        _: PathFlags,
        _: String,
        _: NewTimestamp,
        _: NewTimestamp,
    ) -> FsResult<()> {
        self.on_tree(&fd, |tree, _| tree.give_up(SETS_TIMES)).await
    }

    pub(super) async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on_tree(&fd, move |tree, start| tree.make_folder(start, &path)).await
    }

    pub(super) async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on_tree(&fd, move |tree, start| tree.remove(start, &path, true)).await
    }

    pub(super) async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        self.on_tree(&fd, move |tree, start| tree.remove(start, &path, false)).await
    }

    /// Both descriptors must be of one granted folder.
    pub(super) async fn rename_at(&mut self, fd: Fd, path: String, new_fd: Fd, new_path: String) -> FsResult<()> {
        let (_, new_start) = self.node(&new_fd)?;
        self.on_tree(&fd, move |tree, start| tree.rename((start, &path), (new_start, &new_path))).await
    }

    pub(super) async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let entries = self.on_tree(&fd, Tree::list).await?;
        let listing = self.table.push(Listing(entries.into_iter()))?.rep();
        self.state.nodes.insert(listing, self.node(&fd)?);
        Ok(Resource::new_own(listing))
    }

    pub(super) async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let Listing(entries) = self.table.get_mut(&Resource::new_borrow(stream.rep()))?;
        Ok(entries.next().map(|(name, kind)| DirectoryEntry { type_: wasi_type(kind), name }))
    }

    pub(super) fn drop_listing(&mut self, stream: &Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.state.nodes.remove(&stream.rep());
        Ok(self.table.delete(Resource::<Listing>::new_own(stream.rep())).map(drop)?)
    }
}
