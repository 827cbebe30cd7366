//! Lookups that the kernel can answer from memory, which need no other thread. `None` leaves one to
//! wasmtime-wasi, which alone follows links and refuses.

use wasmtime_wasi::filesystem::{Descriptor, Dir, File};
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorFlags, OpenFlags};
use wasmtime_wasi::{FsPerms, OpenMode};

use super::view::{Fd, View};
use crate::platform::cached;

const READ_BYTES: u64 = crate::model::limits::MIB as u64;

impl View<'_> {
    pub(super) fn local_folder(&self, fd: &Fd) -> Option<&Dir> {
        match self.wasi.table.get(fd).ok().filter(|_| self.files.local.contains_key(&fd.rep()))? {
            Descriptor::Dir(folder) => Some(folder),
            Descriptor::File(_) => None,
        }
    }

    pub(super) fn local_file(&self, fd: &Fd) -> Option<&File> {
        match self.wasi.table.get(fd).ok().filter(|_| self.files.local.contains_key(&fd.rep()))? {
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
        let (opened, size) = if open == OpenFlags::DIRECTORY {
            (Descriptor::Dir(Dir::new(cached::open_folder(dir, path)?, *perms, OpenMode::READ, false)), 0)
        } else if open == OpenFlags::empty() {
            let (file, size) = cached::open(dir, path)?;
            (Descriptor::File(File::new(file, *perms, OpenMode::READ, false)), size)
        } else {
            return None;
        };
        self.wasi.table.push(opened).ok().inspect(|opened| _ = self.files.local.insert(opened.rep(), size))
    }

    /// The bytes, and whether the file ends with them.
    pub(super) fn read_cached(&self, fd: &Fd, length: u64, offset: u64) -> Option<(Vec<u8>, bool)> {
        let file = &self.local_file(fd).filter(|_| length > 0)?.file;
        let left = self.files.local.get(&fd.rep())?.checked_sub(offset)?;
        // The byte past its size shows whether it has grown.
        let mut bytes = vec![0; length.min(left + 1).min(READ_BYTES) as usize];
        let read = cached::read_at(file, &mut bytes, offset, false).ok()?;
        let has_ended = read == 0 || (read as u64 == left && read < bytes.len());
        bytes.truncate(read);
        Some((bytes, has_ended))
    }
}
