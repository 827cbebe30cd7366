//! Lookups that the kernel can answer from memory, which need no other thread. `None` leaves one to
//! wasmtime-wasi, which alone follows links and refuses.

use wasmtime_wasi::filesystem::{Descriptor, Dir, File};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, OpenFlags};
use wasmtime_wasi::{FsPerms, OpenMode};

use super::view::{Fd, View};
use crate::platform::cached;

impl View<'_> {
    fn local_folder(&self, fd: &Fd) -> Option<&Dir> {
        match self.wasi.table.get(fd).ok().filter(|_| self.files.local.contains(&fd.rep()))? {
            Descriptor::Dir(folder) => Some(folder),
            Descriptor::File(_) => None,
        }
    }

    pub(super) fn local_file(&self, fd: &Fd) -> Option<&File> {
        match self.wasi.table.get(fd).ok().filter(|_| self.files.local.contains(&fd.rep()))? {
            Descriptor::File(file) => Some(file),
            Descriptor::Dir(_) => None,
        }
    }

    /// A stand-in for a local file, or for what is at `path` below a local folder, whose status
    /// wasmtime-wasi reads on this thread. The caller deletes it.
    pub(super) fn stand_in(&mut self, fd: &Fd, path: Option<&str>) -> Option<Fd> {
        let file = match path {
            Some(path) => cached::find(&self.local_folder(fd)?.dir, path)?,
            None => self.local_file(fd)?.file.try_clone().ok()?,
        };
        self.wasi.table.push(Descriptor::File(File::new(file, FsPerms::ReadOnly, OpenMode::READ, true))).ok()
    }

    /// Opens a regular file or a folder, if that is only for reading.
    pub(super) fn open_cached(&mut self, fd: &Fd, path: &str, open: OpenFlags, flags: DescriptorFlags) -> Option<Fd> {
        let Dir { dir, perms, .. } = self.local_folder(fd).filter(|_| flags == DescriptorFlags::READ)?;
        let opened = if open == OpenFlags::DIRECTORY {
            Descriptor::Dir(Dir::new(cached::open_folder(dir, path)?, *perms, OpenMode::READ, false))
        } else if open == OpenFlags::empty() {
            Descriptor::File(File::new(cached::open(dir, path)?, *perms, OpenMode::READ, false))
        } else {
            return None;
        };
        self.wasi.table.push(opened).ok().inspect(|opened| _ = self.files.local.insert(opened.rep()))
    }
}
