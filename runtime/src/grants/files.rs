//! What may be done at a path. `folder` is the grant that the path lies in, if any.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::{CallGrants, hints};
use crate::config::{FolderGrant, resolve};

/// Starts the name of a file that is only there while another is being changed.
pub(crate) const DRAFT_PREFIX: &str = ".toolcell-draft-";

pub(crate) fn is_draft(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(DRAFT_PREFIX))
}

pub(crate) enum PathDenial {
    OutsideEveryFolder,
    ReadOnly,
    Hidden,
}

/// What is to be done at a path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Read,
    WriteFile,
    MakeOrRemoveFolder,
    /// From or to it.
    MoveFile,
    MoveFolder,
}

impl CallGrants {
    /// The caller's folder, made if it is one that Toolcell makes, and its real path.
    pub(crate) fn open_folder(&self, grant: &FolderGrant) -> io::Result<(Dir, PathBuf)> {
        let place = grant.base_for(&self.caller).zip(grant.below_base(&self.caller));
        let (base, below) = place.ok_or(io::ErrorKind::PermissionDenied)?;
        if grant.is_in_home && resolve(base) != base {
            return Err(io::Error::other("a link has taken its place"));
        }
        if grant.create && !base.exists() {
            std::fs::create_dir_all(base)?;
        }
        let folder = Dir::open_ambient_dir(base, ambient_authority())?;
        if below.is_empty() {
            return Ok((folder, base.into()));
        }
        if !grant.is_in_workspace() || self.may_write_in(grant) {
            folder.create_dir_all(&below)?;
        }
        Ok((folder.open_dir(&below)?, base.join(folder.canonicalize(&below)?)))
    }

    /// A query writes nowhere.
    pub(crate) fn may_write_in(&self, folder: &FolderGrant) -> bool {
        folder.write && self.kind.writes()
    }

    pub(crate) fn check_read(&self, folder: Option<&FolderGrant>, path: &str) -> Result<(), PathDenial> {
        if folder.is_none() {
            self.note_denied("read", path, || hints::folder(&self.capability, path, false));
            return Err(PathDenial::OutsideEveryFolder);
        }
        Ok(())
    }

    pub(crate) fn check_write(&self, folder: Option<&FolderGrant>, path: &str) -> Result<(), PathDenial> {
        if folder.is_some_and(|folder| self.may_write_in(folder)) {
            return Ok(());
        }
        self.note_denied("write", path, || match folder {
            _ if !self.kind.writes() => hints::QUERY.into(),
            Some(folder) => hints::read_only(&self.capability, folder),
            None => hints::folder(&self.capability, path, true),
        });
        Err(if folder.is_some() { PathDenial::ReadOnly } else { PathDenial::OutsideEveryFolder })
    }

    /// Checks `hide` and `read_only`. `below` is the path inside the folder, without links.
    pub(crate) fn check_guards(
        &self,
        folder: &FolderGrant,
        below: &Path,
        path: &str,
        wanted: Use,
    ) -> Result<(), PathDenial> {
        let guards = &folder.guards;
        let is_folder = matches!(wanted, Use::MakeOrRemoveFolder | Use::MoveFolder);
        let (denial, hint) = match wanted {
            _ if guards.hide(below) => (PathDenial::Hidden, "it matches `hide` in the policy"),
            Use::Read => return Ok(()),
            _ if guards.say_read_only(below) => (PathDenial::ReadOnly, "it matches `read_only` in the policy"),
            _ if guards.default_to_read_only(below, is_folder) => (PathDenial::ReadOnly, hints::RUN_BY_OTHERS),
            Use::MoveFile | Use::MoveFolder if guards.depend_on(below, is_folder) => {
                (PathDenial::ReadOnly, "what is hidden or read-only below this folder depends on its name")
            }
            _ => return Ok(()),
        };
        self.note_denied(if wanted == Use::Read { "read" } else { "write" }, path, || hint.into());
        Err(denial)
    }

    /// Notes a file of the host's that a process was denied.
    pub(crate) fn note_wanted_file(&self, path: &Path, write: bool) {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let hint = || hints::host_folder(&self.capability, &folder.to_string_lossy(), write);
        self.note_denied(if write { "write" } else { "read" }, &path.to_string_lossy(), hint);
    }
}
