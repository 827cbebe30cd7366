//! Mounts over the guarded paths, and keeping them there.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd as _, OwnedFd};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, inotify, openat2, statx, unlinkat};

use super::root::{attach, copy, is_folder, open_path};
use crate::confine::linux::plan::Access;
use crate::grants::Cover;

/// What is mounted over a hidden path. Nobody may open them, so that a hidden file never looks empty or missing.
pub(super) const HIDDEN_FILE: &str = "/dev/.hidden-file";
pub(super) const HIDDEN_FOLDER: &str = "/dev/.hidden-folder";

/// Another process may be changing the folder, so no link is followed.
fn find(folder: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    let how = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat2(folder, path, how, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS)?)
}

fn cover(target: &OwnedFd, cover: Cover) -> io::Result<()> {
    let tree = match cover {
        Cover::Hidden => {
            copy(&open_path(Path::new(if is_folder(target)? { HIDDEN_FOLDER } else { HIDDEN_FILE }))?, Access::Read)?
        }
        Cover::ReadOnly | Cover::Absent => copy(target, Access::Read)?,
        // A mount point cannot be renamed.
        Cover::Fixed => copy(target, Access::Write)?,
    };
    attach(&tree, target)
}

fn parent_of(folder: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    find(folder, &Path::new(".").join(path.parent().unwrap_or(path)))
}

/// The guarded paths, below the mounts that hold them.
#[derive(Default)]
pub(super) struct Covers {
    mounts: Vec<(OwnedFd, Vec<(PathBuf, Cover)>)>,
    /// Tells of new entries beside them. The user may have no more of these to spare.
    pub watcher: Option<OwnedFd>,
    names: BTreeSet<OsString>,
}

impl Covers {
    pub(super) fn add(&mut self, mount: OwnedFd, covers: &[(OsString, Cover)]) -> Result<()> {
        let covers: Vec<_> = covers.iter().map(|(path, cover)| (PathBuf::from(path), *cover)).collect();
        if covers.is_empty() {
            return Ok(());
        }
        self.watcher = self
            .watcher
            .take()
            .or_else(|| inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).ok());
        for (path, wanted) in &covers {
            if *wanted != Cover::Absent {
                let covering = find(&mount, path).and_then(|target| cover(&target, *wanted));
                covering.with_context(|| format!("cannot guard {}", path.display()))?;
            }
            if let Some((watcher, parent)) = self.watcher.as_ref().zip(parent_of(&mount, path).ok()) {
                let new_entries = inotify::WatchFlags::CREATE | inotify::WatchFlags::MOVED_TO;
                let _ = inotify::add_watch(watcher, format!("/proc/self/fd/{}", parent.as_raw_fd()), new_entries);
            }
            self.names.extend(path.file_name().map(OsString::from));
        }
        self.mounts.push((mount, covers));
        Ok(())
    }

    /// Whether something has been given the name of a guarded path.
    pub(super) fn may_need_mending(&self) -> bool {
        let Some(watcher) = &self.watcher else { return false };
        let mut buffer = [MaybeUninit::uninit(); 4_096];
        let mut events = inotify::Reader::new(watcher, &mut buffer);
        let mut is_concerned = false;
        while let Ok(event) = events.next() {
            is_concerned |=
                event.file_name().is_none_or(|name| self.names.contains(OsStr::from_bytes(name.to_bytes())));
            if events.is_buffer_empty() {
                break;
            }
        }
        is_concerned
    }

    /// A file loses its cover when a program outside replaces it, as editors and git do to save.
    /// It fails if the process has made a file that was to be absent.
    pub(super) fn mend(&self) -> io::Result<()> {
        let mut verdict = Ok(());
        for (mount, (path, wanted)) in
            self.mounts.iter().flat_map(|(mount, covers)| covers.iter().map(move |one| (mount, one)))
        {
            let mending = find(mount, path).and_then(|target| {
                if *wanted == Cover::Absent {
                    unlinkat(parent_of(mount, path)?, path.file_name().unwrap_or_default(), AtFlags::empty())?;
                    return Err(io::Error::other(format!("it made {}, which has been removed", path.display())));
                }
                let found = statx(&target, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
                if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                    Ok(())
                } else {
                    cover(&target, *wanted)
                }
            });
            let is_gone =
                |error: &io::Error| matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP));
            verdict = verdict.and(mending.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) }));
        }
        verdict
    }
}
