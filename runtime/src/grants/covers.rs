//! Finding the guarded paths that exist in a folder. For a process they must be known before it starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::config::Guards;
use crate::model::limits;

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Cover {
    /// A file that does not exist, and is removed as soon as it does.
    Absent,
    /// A folder that cannot be moved, since what is guarded below it depends on its name.
    Fixed,
    ReadOnly,
    Hidden,
}

fn cover_for(guards: &Guards, path: &Path, is_folder: bool) -> Option<Cover> {
    if guards.hide(path) {
        return Some(Cover::Hidden);
    }
    (guards.say_read_only(path) || guards.default_to_read_only(path, is_folder)).then_some(Cover::ReadOnly)
}

/// Each by its path below `folder`, which must be a real path.
pub(crate) fn covers_in(folder: &Path, guards: &Guards) -> Result<BTreeMap<PathBuf, Cover>> {
    let mut covers = BTreeMap::new();
    // What is guarded through a link depends on the name of every folder above it.
    let mut add = |path: &Path, cover: Cover, is_linked: bool| {
        let above = path.ancestors().skip(1).filter(|above| above.parent().is_some());
        let fixed = above.filter(|above| is_linked || guards.depend_on(above, true));
        for (path, cover) in fixed.map(|above| (above, Cover::Fixed)).chain([(path, cover)]) {
            covers.entry(path.to_owned()).and_modify(|known| *known = cover.max(*known)).or_insert(cover);
        }
        let most = limits::GUARDED_PATHS;
        ensure!(covers.len() <= most, "more than {most} paths in it are guarded\nhelp: name whole folders");
        Ok(())
    };
    // Each with whether it lies in a read-only folder.
    let mut unread = Vec::from_iter(guards.guard_anything().then(|| (PathBuf::new(), false)));
    let mut seen = 0;
    while let Some((below, is_read_only)) = unread.pop() {
        let entries = match fs::read_dir(folder.join(&below)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            // The process may have taken the permission away itself, to give it back after this search.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && below.parent().is_some() => {
                add(&below, Cover::Hidden, false)?;
                continue;
            }
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let path = below.join(entry.file_name());
            let kind = entry.file_type()?;
            seen += 1;
            ensure!(
                seen <= limits::SEARCHED_ENTRIES,
                "it has more than {} entries\nhelp: grant a smaller folder",
                limits::SEARCHED_ENTRIES
            );
            let cover = cover_for(guards, &path, kind.is_dir());
            if let Some(cover) = cover {
                if !is_read_only || cover == Cover::Hidden {
                    add(&path, cover, false)?;
                }
                let target = kind.is_symlink().then(|| fs::canonicalize(entry.path()).ok()).flatten();
                let inside = target.as_ref().and_then(|target| target.strip_prefix(folder).ok());
                inside
                    .into_iter()
                    .filter(|target| target.parent().is_some())
                    .try_for_each(|target| add(target, cover, true))?;
            }
            // This file would send git elsewhere for the repository's hooks and config.
            if cover.is_some()
                && !is_read_only
                && path.ends_with(".git/config")
                && guards.default_to_read_only(&below.join("commondir"), false)
            {
                add(&below.join("commondir"), Cover::Absent, false)?;
            }
            // git keeps only compressed objects there, and many of them.
            if kind.is_dir()
                && cover != Some(Cover::Hidden)
                && (guards.are_written() || !path.ends_with(".git/objects"))
            {
                unread.push((path, cover.is_some()));
            }
        }
    }
    Ok(covers)
}
