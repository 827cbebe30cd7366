//! The folders of one call, and which of them each open descriptor belongs to.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use foldhash::{HashMap, HashMapExt as _};
use parking_lot::Mutex;
use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::Descriptor;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::{FsError, FsResult};

use super::descriptors::{Descriptors, OutOfDescriptors};
use super::drafts::Drafts;
use super::overlaid::OverlayState;
use super::quota::{Allowance, Folders, Spent};
use super::scratch;
use crate::config::FolderGrant;
use crate::grants::{CallGrants, PathDenial, Use};
use crate::model::{Hold, limits};
use crate::overlay::{Overlay, Tree};

/// A granted folder, opened for this caller.
pub(super) struct Mount {
    pub grant: FolderGrant,
    pub guest: String,
    pub root: std::fs::File,
    /// `None` if this call may not write here.
    pub allowance: Option<Arc<Allowance>>,
    /// What stands in for it, if the call runs in an overlay.
    pub tree: Option<Arc<Mutex<Tree>>>,
    /// If it is the call's own `/tmp`, which goes with this.
    pub scratch: Option<tempfile::TempDir>,
}

/// Where a descriptor or path is, as the guest would name it.
#[derive(Clone)]
pub(super) struct Place {
    /// `None` outside every grant. A guest's libc would refuse such a path without asking the host;
    /// an empty root folder makes it ask, so that the operator learns what it wanted.
    pub mount: Option<Arc<Mount>>,
    pub path: String,
    /// Its real path inside the mount, once its guards have been checked. Before that, its descriptor's.
    pub below: PathBuf,
}

impl Place {
    pub(super) fn may_be_hidden(&self) -> bool {
        self.grant().is_some_and(|grant| grant.guards.hide_anything())
    }

    pub(super) fn lacks_default_guards(&self) -> bool {
        self.grant().is_some_and(|grant| grant.guards.lift_defaults(&self.below))
    }

    /// Whether this entry of the folder is left out of its listing.
    pub(super) fn hides(&self, name: &str) -> bool {
        self.may_be_hidden() && self.grant().is_some_and(|grant| grant.guards.hide(&self.below.join(name)))
    }

    fn is_scratch(&self) -> bool {
        self.mount.as_ref().is_some_and(|mount| mount.scratch.is_some())
    }

    fn grant(&self) -> Option<&FolderGrant> {
        self.mount.as_ref().map(|mount| &mount.grant)
    }
}

fn refusal(denial: PathDenial) -> FsError {
    match denial {
        PathDenial::OutsideEveryFolder | PathDenial::Hidden => ErrorCode::Access.into(),
        PathDenial::ReadOnly => ErrorCode::ReadOnly.into(),
    }
}

pub(in crate::provider::component) struct Files {
    grants: Arc<CallGrants>,
    folders: Arc<Folders>,
    mounts: Option<Vec<Arc<Mount>>>,
    pub(super) places: HashMap<u32, Place>,
    /// Descriptors on a local file system, whose status needs no other thread. A file has its size when it was opened.
    pub(super) local: HashMap<u32, u64>,
    /// Whether the last local folder was listed as quickly as one that is in memory.
    pub(super) lists_quickly: bool,
    /// The folder of each open listing.
    pub(super) listings: HashMap<u32, Place>,
    pub(super) descriptors: Descriptors,
    pub(super) drafts: Drafts,
    pub(super) overlay: Option<Box<OverlayState>>,
    /// If its folders' names end in a slash: each name without that, and its descriptor.
    pub(in crate::provider::component) slashed: Option<Vec<(String, u32)>>,
    /// Where to make its `/tmp`, if it has asked for one.
    pub(in crate::provider::component) scratch_parent: Option<Arc<Path>>,
}

impl Files {
    pub(in crate::provider::component) fn new(
        grants: Arc<CallGrants>,
        folders: Arc<Folders>,
        descriptors: Hold,
    ) -> Self {
        Self {
            grants,
            folders,
            mounts: None,
            places: HashMap::new(),
            local: HashMap::new(),
            lists_quickly: false,
            listings: HashMap::new(),
            descriptors: Descriptors::new(descriptors),
            drafts: Drafts::default(),
            overlay: None,
            slashed: None,
            scratch_parent: None,
        }
    }

    /// Keeps the call's changes from its folders. It must come before the guest runs.
    pub(in crate::provider::component) fn use_overlay(&mut self) {
        self.overlay = Some(Box::default());
    }

    pub(in crate::provider::component) fn take_overlay(&mut self) -> Option<Box<Overlay>> {
        let has_overflowed = self.overlay.take()?.overflow.load(SeqCst);
        let trees = self.mounts.iter().flatten().filter_map(|mount| mount.tree.clone()).collect();
        Some(Box::new(Overlay { trees, has_overflowed }))
    }

    /// Opens the granted folders, on first use. One that cannot be opened is left out.
    pub(super) fn mounts(&mut self) -> Result<Vec<Arc<Mount>>, OutOfDescriptors> {
        if self.mounts.is_none() {
            if !self.grants.granted.files.is_empty() {
                self.grants.note_private_access();
            }
            let needed = self
                .grants
                .granted
                .files
                .iter()
                .map(|grant| 1 + usize::from(grant.quota.is_some() || self.overlay.is_some()));
            self.descriptors.reserve_to_the_end(needed.chain(self.scratch_parent.as_ref().map(|_| 2)).sum())?;
        }
        let grants = &self.grants;
        let folders = &self.folders;
        let overflow = self.overlay.as_ref().map(|overlay| &overlay.overflow);
        let scratch_parent = self.scratch_parent.as_ref();
        let open_all = || {
            let spent = Arc::<Spent>::default();
            let mounts = grants.granted.files.iter().filter_map(|grant| {
                let failed = |error: &io::Error| {
                    grants.note_denied("open", &grant.guest_for(Some(&grants.caller)), || {
                        format!("its folder cannot be opened: {error}")
                    })
                };
                open(grant, grants, folders, &spent, overflow).inspect_err(failed).ok()
            });
            let mut mounts: Vec<Mount> = mounts.collect();
            // It must not hide a part of a granted folder, even of one that could not be opened.
            let is_taken =
                |grant: &FolderGrant| ["/", scratch::GUEST].contains(&&*grant.guest_for(Some(&grants.caller)));
            if let Some(parent) = scratch_parent.filter(|_| !grants.granted.files.iter().any(is_taken)) {
                let failed = |error: &io::Error| {
                    grants.note_denied("open", scratch::GUEST, || format!("it cannot be made: {error}"))
                };
                mounts.extend(scratch::open(parent, grants).inspect_err(failed).ok());
            }
            mounts.into_iter().map(Arc::new).collect()
        };
        Ok(self.mounts.get_or_insert_with(open_all).clone())
    }

    /// Fails unless one more file may be opened.
    pub(super) fn reserve_descriptor(&mut self, action: &str, place: &Place) -> FsResult<()> {
        self.descriptors.reserve(1).map_err(|why| {
            self.grants.note_denied(action, &place.path, || why.to_string());
            ErrorCode::InsufficientMemory.into()
        })
    }

    /// The place of `path` below a descriptor; with an empty path, of the descriptor itself.
    pub(super) fn place(&self, descriptor: &Resource<Descriptor>, path: &str) -> FsResult<Place> {
        let Place { mount, path: base, below } = self.places.get(&descriptor.rep()).ok_or(ErrorCode::BadDescriptor)?;
        if base.len() + path.len() > limits::PATH_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        let path =
            if matches!(path, "" | ".") { base.clone() } else { format!("{}/{path}", base.trim_end_matches('/')) };
        Ok(Place { mount: mount.clone(), path, below: below.clone() })
    }

    /// Fails unless the place is inside a grant.
    pub(super) fn readable(&self, place: &Place) -> FsResult<()> {
        self.grants.check_read(place.grant(), &place.path).map_err(refusal)
    }

    pub(super) fn check_guards(&self, grant: &FolderGrant, below: &Path, path: &str, wanted: Use) -> FsResult<()> {
        self.grants.check_guards(grant, below, path, wanted).map_err(refusal)
    }

    /// Fails unless this call may write at the place.
    pub(super) async fn writable(&mut self, place: &Place) -> FsResult<Arc<Allowance>> {
        if !place.is_scratch() {
            self.grants.check_write(place.grant(), &place.path).map_err(refusal)?;
        }
        let allowance = place.mount.as_ref().and_then(|mount| mount.allowance.clone()).ok_or(ErrorCode::ReadOnly)?;
        allowance.measure().await;
        Ok(allowance)
    }

    /// Refuses something that no policy allows.
    pub(super) fn never<T>(&self, action: &str, place: &Place, why: &str) -> FsResult<T> {
        self.grants.note_denied(action, &place.path, || why.into());
        Err(ErrorCode::NotPermitted.into())
    }

    /// Notes an attempt to leave the folder, which wasmtime-wasi answers with `not-permitted`.
    pub(super) fn confined<T>(&self, action: &str, place: &Place, result: FsResult<T>) -> FsResult<T> {
        if result.as_ref().err().and_then(|error| error.downcast_ref()) == Some(&ErrorCode::NotPermitted) {
            return self.never(action, place, "the path leads out of its folder, which no policy allows");
        }
        result
    }

    /// Notes how an attempt went.
    pub(super) fn noted<T>(&self, action: &str, place: &Place, result: FsResult<T>) -> FsResult<T> {
        let result = self.confined(action, place, result);
        if result.is_ok() && !place.is_scratch() {
            self.grants.note_granted(action, &place.path);
        }
        result
    }
}

fn open(
    grant: &FolderGrant,
    grants: &Arc<CallGrants>,
    folders: &Folders,
    spent: &Arc<Spent>,
    overflow: Option<&Arc<AtomicBool>>,
) -> io::Result<Mount> {
    let (folder, path) = grants.open_folder(grant)?;
    let guest = grant.guest_for(Some(&grants.caller));
    let may_write = grants.may_write_in(grant);
    let mut tree = None;
    let mut usage = None;
    if overflow.is_some() {
        tree = Some(Arc::new(Mutex::new(Tree::new(folder.try_clone()?, path, guest.clone(), may_write, grant.quota))));
    } else if let Some(quota) = grant.quota.filter(|_| may_write) {
        usage = Some((quota, folders.usage(path, &folder)?));
    }
    let allowance = Allowance {
        grants: grants.clone(),
        spent: spent.clone(),
        folder: usage,
        overflow: overflow.cloned(),
        is_scratch: false,
    };
    Ok(Mount {
        grant: grant.clone(),
        guest,
        root: folder.into_std_file(),
        allowance: may_write.then(|| Arc::new(allowance)),
        tree,
        scratch: None,
    })
}
