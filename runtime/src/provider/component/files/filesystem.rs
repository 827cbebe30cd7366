//! wasi:filesystem: each operation is checked, then handed to wasmtime-wasi or to the overlay.

use std::sync::Arc;

use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntryStream, ErrorCode, HostDescriptor,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::links;
use super::mounts::Place;
use super::reader::Reader;
use super::view::{Fd, Outside, View, beneath, borrow};
use crate::grants::{Use, is_draft};
use crate::model::limits;
use crate::provider::component::guest::Guest;

const NO_LINKS: &str =
    "a tool may not make links, or move one or a folder that holds one, since they would mislead other programs";
/// Any other file of such a name would pass the guards, and outlast the call.
const ONLY_NEW_DRAFTS: &str = "only a new draft may have this name";

struct Checked;

impl HasData for Checked {
    type Data<'a> = View<'a>;
}

/// Takes the place of wasmtime-wasi's own wasi:filesystem.
pub(in crate::provider::component) fn replace_in(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    fn view(guest: &mut Guest) -> View<'_> {
        View {
            wasi: WasiFilesystemCtxView { ctx: guest.wasi.get().filesystem(), table: &mut guest.table },
            files: &mut guest.files,
        }
    }
    types::add_to_linker::<_, Checked>(linker, view)?;
    preopens::add_to_linker::<_, Checked>(linker, view)
}

/// Answers a question about a file's status from its stand-in, if it can have one.
macro_rules! answer_at_once {
    ($view:ident.$question:ident($fd:ident, $path:expr)) => {
        if let Some(stand_in) = $view.stand_in(&$fd, $path) {
            let answer = $view.wasi.$question(borrow(&stand_in)).await;
            $view.wasi.table.delete(stand_in)?;
            return answer;
        }
    };
}

impl types::Host for View<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        self.wasi.convert_error_code(error)
    }

    fn filesystem_error_code(&mut self, error: Resource<wasmtime::Error>) -> wasmtime::Result<Option<ErrorCode>> {
        self.wasi.filesystem_error_code(error)
    }
}

impl HostDescriptor for View<'_> {
    async fn advise(&mut self, fd: Fd, offset: u64, length: u64, advice: Advice) -> FsResult<()> {
        self.check_inside(&fd)?;
        self.wasi.advise(fd, offset, length, advice).await
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        self.check_inside(&fd)?;
        match self.read_cached(&fd, length, offset) {
            Some(read) => Ok(read),
            None => self.wasi.read(fd, length, offset).await,
        }
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.check_inside(&fd)?;
        beneath!(self.sync(fd))
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.check_inside(&fd)?;
        beneath!(self.sync_data(fd))
    }

    async fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        if self.folder(&fd).is_ok() {
            self.writable(&fd, ".", Use::MakeOrRemoveFolder).await?;
        }
        self.check_inside(&fd)?;
        beneath!(self.set_times(fd, accessed, modified))
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.check_inside(&fd)?;
        answer_at_once!(self.stat(fd, None));
        beneath!(self.stat(fd))
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.check_inside(&fd)?;
        answer_at_once!(self.metadata_hash(fd, None));
        beneath!(self.metadata_hash(fd))
    }

    /// The empty root has no flags, which is how a guest can tell it from a granted folder.
    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        answer_at_once!(self.get_flags(fd, None));
        if self.is_outside(&fd) { Ok(DescriptorFlags::empty()) } else { self.wasi.get_flags(fd).await }
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        answer_at_once!(self.get_type(fd, None));
        if self.is_outside(&fd) { Ok(DescriptorType::Directory) } else { self.wasi.get_type(fd).await }
    }

    async fn is_same_object(&mut self, one: Fd, other: Fd) -> wasmtime::Result<bool> {
        if self.is_outside(&one) || self.is_outside(&other) {
            return Ok(self.is_outside(&one) && self.is_outside(&other));
        }
        beneath!(self.is_same_object(one, other))
    }

    async fn open_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let (fd, path) = self.to_named_folder(fd, path);
        let writes = open.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) || flags.contains(DescriptorFlags::WRITE);
        let action = if writes { "write" } else { "read" };
        let (place, allowance) = match writes {
            true => {
                self.writable(&fd, &path, Use::WriteFile).await.map(|(place, allowance)| (place, Some(allowance)))?
            }
            false => (self.visible(&fd, &path).await?, None),
        };
        let is_draft = writes && is_draft(&path);
        if is_draft && !open.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE) {
            return self.files.never(action, &place, ONLY_NEW_DRAFTS);
        }
        self.files.reserve_descriptor(action, &place)?;
        if let Some(opened) = self.open_cached(&fd, &path, open, flags) {
            self.files.descriptors.opened(self.wasi.table.get(&opened)?);
            self.keep_for_reading(&opened, &fd, &path, place.clone()).await?;
            return self.files.noted(action, &place, Ok(opened));
        }
        let _landing = match (self.kind_at(&fd, follow, &path).await, &allowance) {
            (None, Some(allowance)) if open.contains(OpenFlags::CREATE) => Some(allowance.charge_entry(&place.path)?),
            (
                None | Some(DescriptorType::RegularFile | DescriptorType::Directory | DescriptorType::SymbolicLink),
                _,
            ) => None,
            // Opening a FIFO would park a thread for good.
            _ => return self.files.never(action, &place, "only regular files and folders can be opened"),
        };
        let opened = beneath!(self.open_at(borrow(&fd), follow, path.clone(), open, flags));
        let opened = if is_draft {
            self.files.confined(action, &place, opened)
        } else {
            self.files.noted(action, &place, opened)
        }?;
        self.files.descriptors.opened(self.wasi.table.get(&opened)?);
        if is_draft
            && self.overlaid(fd.rep()).is_none()
            && let Descriptor::File(file) = self.wasi.table.get(&opened)?
        {
            self.files.drafts.add(self.folder(&fd)?, path.clone(), place.path.clone(), file.file.clone())?;
        }
        if let Some(allowance) = allowance.filter(|_| open.contains(OpenFlags::TRUNCATE)) {
            allowance.freed();
        }
        match writes {
            true => _ = self.files.places.insert(opened.rep(), place),
            false => self.keep_for_reading(&opened, &fd, &path, place).await?,
        }
        Ok(opened)
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.files.local.remove(&fd.rep());
        self.files.overlay.iter_mut().for_each(|overlay| _ = overlay.nodes.remove(&fd.rep()));
        match self.files.places.remove(&fd.rep()) {
            Some(Place { mount: None, .. }) => {
                Ok(self.wasi.table.delete(Resource::<Outside>::new_own(fd.rep())).map(drop)?)
            }
            _ => HostDescriptor::drop(&mut self.wasi, fd).inspect(|()| self.files.descriptors.recount()),
        }
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        self.readable(&fd, "")?;
        match self.local_file(&fd).map(|file| Reader::new(file.file.clone(), offset)) {
            Some(reader) => Ok(self.wasi.table.push(Box::new(reader) as DynInputStream)?),
            None => self.wasi.read_via_stream(fd, offset),
        }
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.metered(fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.metered(fd, None)
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let (place, allowance, file) = self.open_file(&fd)?;
        let _landing = allowance.charge_write(&place.path, &file, Some(offset), bytes.len() as u64)?;
        self.wasi.write(fd, bytes, offset).await
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        let (place, allowance, file) = self.open_file(&fd)?;
        let _landing = allowance.charge_write(&place.path, &file, Some(size), 0)?;
        self.wasi.set_size(fd, size).await.inspect(|()| allowance.freed())
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let place = self.readable(&fd, "")?;
        if self.files.listings.len() == limits::OPEN_LISTINGS {
            return Err(ErrorCode::InsufficientMemory.into());
        }
        let listing = match self.local_folder(&fd).map(|folder| folder.dir.clone()) {
            Some(folder) => self.list_local(folder).await?,
            None => beneath!(self.read_directory(fd))?,
        };
        self.files.listings.insert(listing.rep(), place);
        Ok(listing)
    }

    async fn stat_at(&mut self, fd: Fd, follow: PathFlags, path: String) -> FsResult<DescriptorStat> {
        let (fd, path) = self.to_named_folder(fd, path);
        let place = self.visible(&fd, &path).await?;
        answer_at_once!(self.stat(fd, Some(&path)));
        let result = beneath!(self.stat_at(fd, follow, path));
        self.files.confined("read", &place, result)
    }

    async fn metadata_hash_at(&mut self, fd: Fd, follow: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        let (fd, path) = self.to_named_folder(fd, path);
        self.visible(&fd, &path).await?;
        answer_at_once!(self.metadata_hash(fd, Some(&path)));
        beneath!(self.metadata_hash_at(fd, follow, path))
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        self.visible(&fd, &path).await?;
        beneath!(self.readlink_at(fd, path))
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        follow: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let (place, _) = self.writable(&fd, &path, Use::WriteFile).await?;
        let result = beneath!(self.set_times_at(fd, follow, path, accessed, modified));
        self.files.noted("write", &place, result)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let (fd, path) = self.to_named_folder(fd, path);
        if !self.is_outside(&fd) && self.kind_at(&fd, PathFlags::empty(), &path).await.is_some() {
            return Err(ErrorCode::Exist.into());
        }
        let (place, allowance) = self.writable(&fd, &path, Use::MakeOrRemoveFolder).await?;
        let _landing = allowance.charge_entry(&place.path)?;
        let result = beneath!(self.create_directory_at(fd, path)).inspect_err(|_| allowance.freed());
        self.files.noted("write", &place, result)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let (place, allowance) = self.writable(&fd, &path, Use::MakeOrRemoveFolder).await?;
        let result = beneath!(self.remove_directory_at(fd, path)).inspect(|()| allowance.freed());
        self.files.noted("delete", &place, result)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let (place, allowance) = self.writable(&fd, &path, Use::WriteFile).await?;
        let result = beneath!(self.unlink_file_at(fd, path)).inspect(|()| allowance.freed());
        self.files.noted("delete", &place, result)
    }

    async fn rename_at(&mut self, fd: Fd, path: String, new_fd: Fd, new_path: String) -> FsResult<()> {
        self.files.writable(&self.files.place(&fd, &path)?).await?;
        let kind = self.kind_at(&fd, PathFlags::empty(), path.trim_end_matches('/')).await;
        let wanted = if kind == Some(DescriptorType::Directory) { Use::MoveFolder } else { Use::MoveFile };
        let (from, allowance) = self.writable(&fd, &path, wanted).await?;
        let (to, new_allowance) = self.writable(&new_fd, &new_path, wanted).await?;
        // Moving between grants would carry bytes past a quota, and likewise a folder past its guards.
        // Programs copy instead on this error.
        let leaves_guards = wanted == Use::MoveFolder && from.lacks_default_guards() != to.lacks_default_guards();
        if !Arc::ptr_eq(&allowance, &new_allowance) || leaves_guards {
            return Err(ErrorCode::CrossDevice.into());
        }
        let moves_link = match kind {
            Some(DescriptorType::Directory) => match self.overlaid(fd.rep()) {
                Some(mut overlay) => overlay.holds_link(&fd, path.clone()).await?,
                None => links::may_be_below(self.folder(&fd)?, path.clone()).await,
            },
            kind => kind == Some(DescriptorType::SymbolicLink),
        };
        if moves_link {
            return self.files.never("link", &to, NO_LINKS);
        }
        if is_draft(new_path.trim_end_matches('/')) {
            return self.files.never("write", &to, ONLY_NEW_DRAFTS);
        }
        let prepared = self.files.drafts.prepare(&from.path, self.folder(&new_fd)?, new_path.clone()).await;
        self.files.confined("write", &to, prepared.map_err(FsError::from))?;
        let result = beneath!(self.rename_at(fd, path, new_fd, new_path)).inspect(|()| allowance.freed());
        self.files.noted("write", &to, result)?;
        self.files.drafts.forget(&from.path);
        if is_draft(&from.path) { Ok(()) } else { self.files.noted("delete", &from, Ok(())) }
    }

    async fn link_at(&mut self, _: Fd, _: PathFlags, _: String, new_fd: Fd, new_path: String) -> FsResult<()> {
        self.files.never("link", &self.files.place(&new_fd, &new_path)?, NO_LINKS)
    }

    async fn symlink_at(&mut self, fd: Fd, _: String, path: String) -> FsResult<()> {
        self.files.never("link", &self.files.place(&fd, &path)?, NO_LINKS)
    }
}
