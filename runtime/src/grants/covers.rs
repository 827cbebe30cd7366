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
    let mut add = |path: &Path, cover: Cover| {
        let fixed = path.ancestors().skip(1).filter(|above| above.parent().is_some() && guards.depend_on(above, true));
        for (path, cover) in fixed.map(|above| (above, Cover::Fixed)).chain([(path, cover)]) {
            covers.entry(path.to_owned()).and_modify(|known| *known = cover.max(*known)).or_insert(cover);
        }
        ensure!(
            covers.len() <= limits::GUARDED_PATHS,
            "more than {} paths in it are guarded\nhelp: name whole folders",
            limits::GUARDED_PATHS
        );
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
                add(&below, Cover::Hidden)?;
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
            if let Some(cover) = cover.filter(|cover| !is_read_only || *cover == Cover::Hidden) {
                add(&path, cover)?;
                let target = kind.is_symlink().then(|| fs::canonicalize(entry.path()).ok()).flatten();
                let inside = target.as_ref().and_then(|target| target.strip_prefix(folder).ok());
                inside
                    .into_iter()
                    .filter(|target| target.parent().is_some())
                    .try_for_each(|target| add(target, cover))?;
            }
            // git keeps only compressed objects there, and many of them.
            let may_hold_more = cover.is_none() || (cover == Some(Cover::ReadOnly) && guards.hide_anything());
            if kind.is_dir() && may_hold_more && (guards.are_written() || !path.ends_with(".git/objects")) {
                unread.push((path, cover.is_some()));
            }
        }
    }
    Ok(covers)
}
