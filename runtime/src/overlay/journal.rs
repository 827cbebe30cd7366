//! Applying changes to a folder so that they can be undone from wherever a crash leaves them.
//!
//! Each change has a draft's name of its own, in a folder that no change moves. First all that is new is made under
//! those names, and all that leaves its place is renamed to them. Then the journal says `placing`, and they are
//! renamed to where they belong. So which of those names exist tells how far it came, and nothing is deleted before
//! the call's end is in the store.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use serde::{Deserialize, Serialize};

use super::changes::{Change, Changes};
use super::not_applied;
use super::seen::{self, Seen};
use super::tree::join;
use crate::grants::{DRAFT_PREFIX, is_draft};
use crate::model::{Failure, limits};
use crate::platform;

const KEPT_PREFIX: &str = "toolcell-kept-";

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    pub call: String,
    pub placing: bool,
    pub folders: Vec<(PathBuf, Vec<Change>)>,
}

pub(super) struct Step<'a> {
    change: &'a Change,
    draft: String,
}

pub(super) struct Folder<'a> {
    pub root: Dir,
    real_path: &'a Path,
    steps: Vec<Step<'a>>,
}

/// Fails if a link has taken the folder's place.
pub(super) fn open_root(real_path: &Path) -> io::Result<Dir> {
    let is_real = crate::config::resolve(real_path) == real_path;
    if is_real { Dir::open_ambient_dir(real_path, ambient_authority()) } else { Err(io::ErrorKind::NotFound.into()) }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Change {
    /// The path that it empties.
    fn source(&self) -> Option<&str> {
        match self {
            Self::Remove { from } | Self::Move { from, .. } => Some(from),
            _ => None,
        }
    }

    fn target(&self) -> Option<&str> {
        match self {
            Self::Move { to, .. } | Self::MakeFolder { to } | Self::Write { to, .. } => Some(to),
            Self::Remove { .. } => None,
        }
    }
}

impl Step<'_> {
    /// Where a replaced file is kept.
    fn backup(&self) -> String {
        format!("{}-old", self.draft)
    }
}

impl<'a> Folder<'a> {
    pub(super) fn open(call: &str, real_path: &'a Path, changes: &'a [Change]) -> io::Result<Self> {
        let changed: HashSet<&str> =
            changes.iter().flat_map(|change| [change.source(), change.target()]).flatten().collect();
        let step = |(index, change): (usize, &'a Change)| {
            let path = change.source().or(change.target()).unwrap_or_default();
            let above = path.match_indices('/').map(|(end, _)| &path[..end]);
            let steady = above.take_while(|folder| !changed.contains(folder)).last().unwrap_or_default();
            Step { change, draft: join(steady, &format!("{DRAFT_PREFIX}{call}-{index}")) }
        };
        Ok(Self { root: open_root(real_path)?, real_path, steps: changes.iter().enumerate().map(step).collect() })
    }

    /// The steps that have such a path, each folder before what it holds.
    fn in_order(&self, path_of: fn(&Change) -> Option<&str>) -> Vec<(&str, &Step<'a>)> {
        let mut steps: Vec<_> = self.steps.iter().filter_map(|step| Some((path_of(step.change)?, step))).collect();
        steps.sort_by_key(|(path, _)| *path);
        steps
    }

    fn exists(&self, path: &str) -> io::Result<bool> {
        Ok(seen::status(&self.root, path)?.is_some())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        #[cfg(test)]
        super::landing::tests::crash_if_due()?;
        self.root.rename(from, &self.root, to)
    }

    fn rename_to_free(&self, from: &str, to: &str) -> io::Result<()> {
        if self.exists(to)? { Err(io::ErrorKind::AlreadyExists.into()) } else { self.rename(from, to) }
    }

    /// Makes the renames so far outlast a loss of power.
    fn sync(&self) -> io::Result<()> {
        let paths = self.steps.iter().flat_map(|step| [Some(&*step.draft), step.change.source(), step.change.target()]);
        for folder in paths.flatten().map(parent).collect::<BTreeSet<_>>() {
            if seen::status(&self.root, folder)?.is_some_and(|found| found.is_dir()) {
                // One may be allowed to write in a folder, and not to open it.
                let synced = platform::sync_folder(&self.real_path.join(folder));
                synced.or_else(
                    |error| if error.kind() == io::ErrorKind::PermissionDenied { Ok(()) } else { Err(error) },
                )?;
            }
        }
        Ok(())
    }

    /// The slow part, which changes nothing that was there.
    pub(super) fn write_drafts(&self, changes: &Changes) -> io::Result<()> {
        for step in &self.steps {
            let Change::Write { sha256, like, .. } = step.change else { continue };
            let mut draft =
                self.root.open_with(&step.draft, OpenOptions::new().write(true).create_new(true))?.into_std();
            like.iter().try_for_each(|_| platform::make_private(&draft))?;
            draft.write_all(&changes.contents(sha256)?)?;
            like.iter().try_for_each(|like| platform::inherit_access(&draft, &self.root.symlink_metadata(like)?))?;
            draft.sync_all()?;
        }
        Ok(())
    }

    pub(super) fn set_aside(&self) -> io::Result<()> {
        for step in &self.steps {
            match step.change {
                Change::MakeFolder { .. } => self.root.create_dir(&step.draft)?,
                Change::Write { replaces: Some(old), .. } => {
                    // Not every file system has hard links.
                    self.root.hard_link(old, &self.root, step.backup()).or_else(|_| {
                        self.root.copy(old, &self.root, step.backup())?;
                        self.root.open(step.backup())?.sync_all()
                    })?;
                }
                _ => {}
            }
        }
        self.in_order(Change::source).into_iter().rev().try_for_each(|(from, step)| self.rename(from, &step.draft))?;
        self.sync()
    }

    /// An editor takes no lock, so each file is checked once more as it goes, and again when it has gone.
    pub(super) fn place(&self, changes: &Changes) -> Result<(), Failure> {
        for (to, step) in self.in_order(Change::target) {
            let placed = match step.change {
                Change::Write { replaces: Some(old), .. } => {
                    changes.check_file(&self.root, old, to)?;
                    self.rename(&step.draft, to)
                }
                _ => self.rename_to_free(&step.draft, to),
            };
            placed.map_err(not_applied)?;
        }
        self.sync().map_err(not_applied)?;
        self.steps.iter().try_for_each(|step| match step.change {
            Change::Remove { from } => changes.check_file(&self.root, from, &step.draft),
            Change::Write { replaces: Some(old), .. } => changes.check_file(&self.root, old, &step.backup()),
            _ => Ok(()),
        })
    }

    /// A step that cannot be undone, since someone has changed its file meanwhile, must not stop the others.
    fn despite(&self, path: &str, result: io::Result<()>) -> io::Result<()> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::warn!(
                    "{} is left as it is, after a change that did not end in order: {error}",
                    self.real_path.join(path).display()
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn unplace_one(&self, to: &str, step: &Step<'_>) -> io::Result<()> {
        match step.change {
            _ if self.exists(&step.draft)? => Ok(()),
            Change::Write { replaces: Some(_), .. } if !self.exists(&step.backup())? => Ok(()),
            Change::Write { sha256, replaces, .. } => {
                let now = Seen::of_contents(io::Read::take(self.root.open(to)?, limits::OVERLAY_BYTES + 1))?;
                if !matches!(now, Seen::Contents(_, now) if now == *sha256) {
                    return Err(io::Error::other("it has been edited since"));
                }
                if replaces.is_some() { self.rename(&step.backup(), to) } else { self.rename(to, &step.draft) }
            }
            Change::MakeFolder { .. } => self.root.remove_dir(to),
            _ => self.rename(to, &step.draft),
        }
    }

    pub(super) fn unplace(&self) -> io::Result<()> {
        for (to, step) in self.in_order(Change::target).into_iter().rev() {
            self.despite(to, self.unplace_one(to, step))?;
        }
        self.sync()
    }

    pub(super) fn put_back(&self) -> io::Result<()> {
        for (from, step) in self.in_order(Change::source) {
            if self.exists(&step.draft)? {
                self.despite(&step.draft, self.rename_to_free(&step.draft, from))?;
            }
        }
        self.sync()
    }

    /// A folder that was removed may hold the drafts of a call that was killed.
    fn remove(&self, path: &str) -> io::Result<()> {
        if !self.root.symlink_metadata(path)?.is_dir() {
            return self.root.remove_file(path);
        }
        for entry in self.root.read_dir(path)? {
            let entry = entry?;
            if entry.file_name().to_str().is_some_and(is_draft) {
                entry.remove_file()?;
            }
        }
        self.root.remove_dir(path)
    }

    /// Deletes the drafts. Unless the changes stand, what could not be put back is someone's only copy, and stays.
    pub(super) fn clean_up(&self, do_changes_stand: bool) -> io::Result<()> {
        for step in &self.steps {
            let is_placed = !self.exists(&step.draft)?;
            let backup = step.backup();
            for (path, is_spare) in [(&backup, !is_placed), (&step.draft, step.change.source().is_none())] {
                if do_changes_stand || is_spare {
                    self.despite(path, self.remove(path))?;
                } else if self.exists(path)? {
                    // Under a draft's name it would be hidden, and removed with its folder.
                    let kept = path.replace(DRAFT_PREFIX, KEPT_PREFIX);
                    tracing::warn!("{} could not be put back where it was", self.real_path.join(&kept).display());
                    self.despite(path, self.root.rename(path, &self.root, kept))?;
                }
            }
        }
        Ok(())
    }
}
