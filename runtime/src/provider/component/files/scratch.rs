//! A private `/tmp` for one call of a component that asks for one. It needs no grant, since nothing in it outlasts the call.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::mounts::Mount;
use super::quota::{Allowance, Usage};
use crate::config::{FolderGrant, Quota};
use crate::grants::CallGrants;
use crate::model::limits;

pub(super) const GUEST: &str = "/tmp";
/// No call lasts this long, so an older folder is one that a killed process left.
const STALE: Duration = Duration::from_secs(7 * 24 * 3_600);

pub(super) fn open(parent: &Path, grants: &Arc<CallGrants>) -> io::Result<Mount> {
    fs::create_dir_all(parent)?;
    let scratch = tempfile::tempdir_in(parent)?;
    let root = Dir::open_ambient_dir(scratch.path(), ambient_authority())?;
    let quota = Quota { bytes: limits::SCRATCH_BYTES, entries: limits::SCRATCH_ENTRIES };
    let usage = Usage::new(None, &root)?;
    let allowance = Allowance {
        grants: grants.clone(),
        spent: Arc::default(),
        folder: Some((quota, usage)),
        overflow: None,
        is_scratch: true,
    };
    let grant = FolderGrant {
        is_in_home: false,
        base: scratch.path().into(),
        per_caller: String::new(),
        guest: Some(GUEST.into()),
        write: true,
        guards: Arc::default(),
        quota: Some(quota),
        create: false,
    };
    Ok(Mount {
        grant,
        guest: GUEST.into(),
        root: root.into_std_file(),
        allowance: Some(Arc::new(allowance)),
        tree: None,
        scratch: Some(scratch),
    })
}

pub(in crate::provider::component) fn remove_stale(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry
            .metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE))
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
