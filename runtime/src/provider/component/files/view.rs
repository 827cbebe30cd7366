//! A call's descriptors as wasi:filesystem's operations see them, and the checks that those share.

use std::path::PathBuf;
use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::filesystem::{Descriptor, Dir, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorType, ErrorCode, HostDescriptor, PathFlags};
use wasmtime_wasi::p2::{DynOutputStream, FsResult};
use wasmtime_wasi::{FsPerms, OpenMode};

use super::mounts::{Files, Place};
use super::quota::{Allowance, Metered};
use crate::grants::Use;
use crate::overlay::ROOT;
use crate::platform::cached;

pub(super) type Fd = Resource<Descriptor>;

pub(super) struct View<'a> {
    pub wasi: WasiFilesystemCtxView<'a>,
    pub files: &'a mut Files,
}

/// What the table holds for the empty root folder.
pub(super) struct Outside;

pub(super) fn borrow(fd: &Fd) -> Fd {
    Resource::new_borrow(fd.rep())
}

/// An operation that has passed its checks, on the call's overlay if it has one.
macro_rules! beneath {
    ($view:ident.$operation:ident($handle:expr $(, $argument:expr)*)) => {{
        let handle = $handle;
        match $view.overlaid(handle.rep()) {
            Some(mut overlay) => overlay.$operation(handle $(, $argument)*).await,
            None => $view.wasi.$operation(handle $(, $argument)*).await,
        }
    }};
}
pub(super) use beneath;

impl View<'_> {
    /// A guest that knows a folder as `/data/` asks for `/data` below another one.
    pub(super) fn to_named_folder(&self, fd: Fd, path: String) -> (Fd, String) {
        let named = self.files.slashed.as_ref().and_then(|slashed| {
            let place = self.files.place(&fd, &path).ok().filter(|_| !matches!(&*path, "" | "."))?;
            slashed.iter().find(|(name, _)| *name == place.path)
        });
        named.map_or((fd, path), |(_, folder)| (Resource::new_borrow(*folder), ".".into()))
    }

    pub(super) fn readable(&self, fd: &Fd, path: &str) -> FsResult<Place> {
        let place = self.files.place(fd, path)?;
        self.files.readable(&place).map(|()| place)
    }

    /// As `readable`, for a path that may be hidden.
    pub(super) async fn visible(&mut self, fd: &Fd, path: &str) -> FsResult<Place> {
        let mut place = self.readable(fd, path)?;
        if place.may_be_hidden() {
            self.check_guards(fd, path, &mut place, Use::Read).await?;
        }
        Ok(place)
    }

    pub(super) async fn writable(&mut self, fd: &Fd, path: &str, wanted: Use) -> FsResult<(Place, Arc<Allowance>)> {
        let mut place = self.files.place(fd, path)?;
        let allowance = self.files.writable(&place).await?;
        self.check_guards(fd, path, &mut place, wanted).await?;
        Ok((place, allowance))
    }

    /// Remembers where a descriptor is that was opened for reading. A folder's guards depend on its real path.
    pub(super) async fn keep_for_reading(
        &mut self,
        opened: &Fd,
        fd: &Fd,
        path: &str,
        mut place: Place,
    ) -> FsResult<()> {
        if !place.may_be_hidden() && matches!(self.wasi.table.get(opened)?, Descriptor::Dir(_)) {
            self.check_guards(fd, path, &mut place, Use::Read).await?;
        }
        self.files.places.insert(opened.rep(), place);
        Ok(())
    }

    pub(super) fn folder(&self, fd: &Fd) -> FsResult<Arc<std::fs::File>> {
        match self.wasi.table.get(fd)? {
            Descriptor::Dir(folder) => Ok(folder.dir.clone()),
            Descriptor::File(_) => Err(ErrorCode::NotDirectory.into()),
        }
    }

    pub(super) fn is_outside(&self, fd: &Fd) -> bool {
        self.files.places.get(&fd.rep()).is_some_and(|place| place.mount.is_none())
    }

    pub(super) fn check_inside(&self, fd: &Fd) -> FsResult<()> {
        if self.is_outside(fd) { Err(ErrorCode::Access.into()) } else { Ok(()) }
    }

    /// A file that was opened for writing, with its allowance.
    pub(super) fn open_file(&self, fd: &Fd) -> FsResult<(Place, Arc<Allowance>, Arc<std::fs::File>)> {
        let place = self.readable(fd, "")?;
        let allowance = place.mount.as_ref().and_then(|mount| mount.allowance.clone());
        match (self.wasi.table.get(fd)?, allowance) {
            (Descriptor::File(file), Some(allowance)) if file.open_mode.contains(OpenMode::WRITE) => {
                Ok((place, allowance, file.file.clone()))
            }
            _ => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    pub(super) fn metered(&mut self, fd: Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let (place, allowance, file) = self.open_file(&fd)?;
        let plain = match offset {
            Some(offset) => self.wasi.write_via_stream(fd, offset)?,
            None => self.wasi.append_via_stream(fd)?,
        };
        let inner = self.wasi.table.delete(plain)?;
        Ok(self
            .wasi
            .table
            .push(Box::new(Metered { inner, allowance, file, path: place.path, offset, landing: None })
                as DynOutputStream)?)
    }

    pub(super) async fn kind_at(&mut self, fd: &Fd, flags: PathFlags, path: &str) -> Option<DescriptorType> {
        beneath!(self.stat_at(borrow(fd), flags, path.into())).ok().map(|stat| stat.type_)
    }
}

impl preopens::Host for View<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let mut opened = Vec::new();
        for mount in self.files.mounts()? {
            let (perms, mode) = match mount.allowance {
                Some(_) if mount.tree.is_some() => (FsPerms::ReadOnly, OpenMode::READ | OpenMode::WRITE),
                Some(_) => (FsPerms::ReadWrite, OpenMode::READ | OpenMode::WRITE),
                None => (FsPerms::ReadOnly, OpenMode::READ),
            };
            self.files.descriptors.reserve(1)?;
            let root = Descriptor::Dir(Dir::new(mount.root.try_clone()?, perms, mode, false));
            self.files.descriptors.opened(&root);
            let fd = self.wasi.table.push(root)?;
            match self.files.overlay.as_mut().filter(|_| mount.tree.is_some()) {
                Some(overlay) => _ = overlay.nodes.insert(fd.rep(), (mount.clone(), ROOT)),
                None => self.files.local.extend(cached::is_local(&mount.root).then(|| (fd.rep(), 0))),
            }
            opened.push((fd.rep(), Place { path: mount.guest.clone(), mount: Some(mount), below: PathBuf::new() }));
        }
        if !opened.iter().any(|(_, place)| place.path == "/") {
            opened.push((
                self.wasi.table.push(Outside)?.rep(),
                Place { mount: None, path: "/".into(), below: PathBuf::new() },
            ));
        }
        let end = |place: &Place| if self.files.slashed.is_some() && place.path != "/" { "/" } else { "" };
        let listed =
            opened.iter().map(|(fd, place)| (Resource::new_own(*fd), place.path.clone() + end(place))).collect();
        if let Some(slashed) = self.files.slashed.as_mut().filter(|slashed| slashed.is_empty()) {
            slashed.extend(
                opened.iter().filter(|(_, place)| place.path != "/").map(|(fd, place)| (place.path.clone(), *fd)),
            );
        }
        self.files.places.extend(opened);
        Ok(listed)
    }
}
