//! A call's part of the descriptors that all guests share.

use std::fs::File;
use std::sync::{Arc, Weak};

use wasmtime_wasi::filesystem::Descriptor;

use crate::model::Hold;

#[derive(Debug, thiserror::Error)]
#[error("the tool has too many files open, in this call or in others")]
pub(in crate::provider::component) struct OutOfDescriptors;

pub(super) struct Descriptors {
    hold: Hold,
    /// Those that the call keeps to its end.
    fixed: usize,
    /// A stream keeps its file open after the guest has closed that.
    files: Vec<Weak<File>>,
}

impl Descriptors {
    pub(super) fn new(hold: Hold) -> Self {
        Self { hold, fixed: 0, files: Vec::new() }
    }

    /// Gives back what has been closed.
    pub(super) fn recount(&mut self) {
        self.files.retain(|file| file.strong_count() > 0);
        self.hold.set(self.fixed + self.files.len());
    }

    /// Makes room for some that are about to be opened.
    pub(super) fn reserve(&mut self, count: usize) -> Result<(), OutOfDescriptors> {
        self.recount();
        self.hold.try_grow(count).then_some(()).ok_or(OutOfDescriptors)
    }

    pub(super) fn reserve_to_the_end(&mut self, count: usize) -> Result<(), OutOfDescriptors> {
        self.reserve(count).map(|()| self.fixed += count)
    }

    /// Counts a file that the host keeps open for the call. The next reservation makes room for it.
    pub(super) fn keep(&mut self, file: &Arc<File>) {
        if !self.files.iter().any(|known| known.as_ptr() == Arc::as_ptr(file)) {
            self.files.push(Arc::downgrade(file));
        }
    }

    pub(super) fn opened(&mut self, descriptor: &Descriptor) {
        self.files.push(Arc::downgrade(match descriptor {
            Descriptor::File(file) => &file.file,
            Descriptor::Dir(folder) => &folder.dir,
        }));
    }
}
