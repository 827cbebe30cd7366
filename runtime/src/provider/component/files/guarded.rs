//! `hide` and `read_only`, which hold for where a path leads as well as for how it is spelled.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use super::mounts::Place;
use super::view::{Fd, View};
use crate::config::FolderGrant;
use crate::grants::{Use, is_draft};
use crate::model::limits;
use crate::platform::cached;

/// Without `.` and `..`.
fn spelled(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => _ = plain.pop(),
            _ => {}
        }
    }
    plain
}

/// Each link at the end of a path, and last what they lead to, which need not exist.
fn follow(folder: &File, mut path: PathBuf) -> io::Result<Vec<PathBuf>> {
    let folder = Dir::from_std_file(folder.try_clone()?);
    let mut passed = Vec::new();
    for _ in 0..limits::LINKS_IN_PATH {
        let (parent, name) = match path.parent().zip(path.file_name()) {
            Some((parent, name)) => (parent, Path::new(name)),
            None => (path.as_path(), Path::new("")),
        };
        let parent = if parent == Path::new("") { PathBuf::new() } else { spelled(&folder.canonicalize(parent)?) };
        let entry = parent.join(name);
        passed.push(entry.clone());
        match folder.read_link_contents(&entry) {
            Ok(target) if target.is_relative() => path = parent.join(target),
            Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidInput) => {
                return Err(error);
            }
            _ => return Ok(passed),
        }
    }
    Err(io::ErrorKind::PermissionDenied.into())
}

impl View<'_> {
    fn check_entry(&self, grant: &FolderGrant, below: &Path, path: &str, wanted: Use) -> FsResult<()> {
        // A draft has the host's name, and is checked by the one that it is given in the end.
        if matches!(wanted, Use::WriteFile | Use::MoveFile) && below.to_str().is_some_and(is_draft) {
            return self.files.check_guards(grant, below.parent().unwrap_or(below), path, Use::MakeOrRemoveFolder);
        }
        self.files.check_guards(grant, below, path, wanted)
    }

    /// Fails if the place is guarded against this use. Otherwise it learns where in its folder it really is.
    pub(super) async fn check_guards(&mut self, fd: &Fd, path: &str, place: &mut Place, wanted: Use) -> FsResult<()> {
        let Some(mount) = place.mount.clone().filter(|mount| mount.grant.guards.guard_anything()) else {
            return Ok(());
        };
        let start = std::mem::take(&mut place.below);
        let mut real = spelled(&start.join(path));
        self.check_entry(&mount.grant, &real, &place.path, wanted)?;
        let folder = self.folder(fd)?;
        let has_no_links = self.files.local.contains_key(&fd.rep()) && cached::find(&folder, path).is_some();
        if !has_no_links {
            let path = path.to_owned();
            let passed = match self.overlaid(fd.rep()) {
                Some(mut overlay) => overlay.follow(fd, path).await,
                None => {
                    let following = tokio::task::spawn_blocking(move || follow(&folder, path.into()));
                    following.await.map_err(|_| ErrorCode::Io)?.map_err(Into::into)
                }
            };
            for entry in self.files.confined(if wanted == Use::Read { "read" } else { "write" }, place, passed)? {
                real = start.join(entry);
                self.check_entry(&mount.grant, &real, &place.path, wanted)?;
            }
        }
        place.below = real;
        Ok(())
    }
}
