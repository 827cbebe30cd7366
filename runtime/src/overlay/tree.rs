//! One granted folder as a call sees it: the real one, read as far as it is asked for, under the call's own changes.
//!
//! Nothing here writes to the real folder. Every operation blocks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{Dir, FileType, OpenOptions};
use serde::Serialize;

use super::TOO_MUCH_WRITTEN;
use super::paths::Entry;
use super::seen::{self, Seen};
use crate::config::Quota;
use crate::grants::is_draft;
use crate::model::limits;
use crate::platform;

pub(crate) type NodeId = usize;
pub(crate) const ROOT: NodeId = 0;
/// As nearly all file systems limit a name.
const NAME_BYTES: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EntryKind {
    File,
    Folder,
    Link,
    Special,
}

impl EntryKind {
    pub(super) fn of(found: FileType) -> Self {
        match found {
            _ if found.is_file() => Self::File,
            _ if found.is_dir() => Self::Folder,
            _ if found.is_symlink() => Self::Link,
            _ => Self::Special,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub kind: EntryKind,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

/// Where a node is in the real folder.
pub(super) struct Origin {
    pub folder: NodeId,
    pub name: String,
    pub path: String,
}

pub(super) struct Node {
    /// As it was found or made.
    pub status: Status,
    pub origin: Option<Origin>,
    /// The folder that it is in now. `None` once it is removed.
    parent: Option<NodeId>,
    /// A folder's names that have been looked up or changed.
    pub entries: BTreeMap<String, Option<NodeId>>,
    /// A file's contents, in a file without a name, once it has been opened for writing.
    pub copy: Option<Arc<File>>,
    pub link: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Opening {
    pub follow: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub write: bool,
    pub only_folder: bool,
}

pub(crate) struct Tree {
    pub(super) root: Dir,
    pub(super) real_path: PathBuf,
    /// What the guest calls it.
    pub(super) guest: String,
    pub(super) is_writable: bool,
    pub(super) quota: Option<Quota>,
    pub(super) nodes: Vec<Node>,
    pub(super) seen: BTreeMap<String, Seen>,
    pub(super) unfit: Option<&'static str>,
    read_bytes: u64,
    copied_bytes: u64,
    copies: usize,
}

pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

impl Tree {
    pub(crate) fn new(root: Dir, real_path: PathBuf, guest: String, is_writable: bool, quota: Option<Quota>) -> Self {
        let mut tree = Self {
            root,
            real_path,
            guest,
            is_writable,
            quota,
            nodes: Vec::new(),
            seen: BTreeMap::new(),
            unfit: None,
            read_bytes: 0,
            copied_bytes: 0,
            copies: 0,
        };
        let origin = Origin { folder: ROOT, name: String::new(), path: String::new() };
        tree.push(ROOT, Status { kind: EntryKind::Folder, size: 0, modified: None }, Some(origin));
        tree
    }

    pub(crate) fn is_unfit(&self) -> bool {
        self.unfit.is_some()
    }

    /// Ends the overlay, since the call does something that a diff cannot hold.
    pub(crate) fn give_up<T>(&mut self, why: &'static str) -> io::Result<T> {
        self.unfit = Some(why);
        Err(ErrorKind::Unsupported.into())
    }

    fn push(&mut self, folder: NodeId, status: Status, origin: Option<Origin>) -> NodeId {
        let entries = BTreeMap::new();
        self.nodes.push(Node { status, origin, parent: Some(folder), entries, copy: None, link: None });
        self.nodes.len() - 1
    }

    pub(super) fn kind(&self, node: NodeId) -> EntryKind {
        self.nodes[node].status.kind
    }

    fn real(&self, node: NodeId) -> Option<String> {
        self.nodes[node].origin.as_ref().map(|origin| origin.path.clone())
    }

    /// Whether the system lets this user make and remove entries there.
    fn check_writable(&self, folder: NodeId) -> io::Result<()> {
        self.real(folder).map_or(Ok(()), |real| platform::check_writable(&self.real_path.join(real)))
    }

    /// A draft is dropped when the call ends, which for a folder would take more than the diff shows.
    fn check_target(&mut self, folder: NodeId, name: &str, kind: EntryKind) -> io::Result<()> {
        self.nodes[folder].parent.ok_or(ErrorKind::NotFound)?;
        self.check_writable(folder)?;
        if kind == EntryKind::Folder && is_draft(name) {
            self.give_up("it gives a folder a draft's name")
        } else {
            Ok(())
        }
    }

    fn check_room(&mut self) -> io::Result<()> {
        let is_full = self.seen.len().max(self.nodes.len()) >= limits::OVERLAY_PATHS;
        if is_full { self.give_up("it looks at too many files") } else { Ok(()) }
    }

    pub(super) fn look_up(&mut self, folder: NodeId, name: &str) -> io::Result<Option<NodeId>> {
        if let Some(known) = self.nodes[folder].entries.get(name) {
            return Ok(*known);
        }
        if name.len() > NAME_BYTES {
            return Err(ErrorKind::InvalidFilename.into());
        }
        // Another call's draft or lock will be gone in a moment.
        let Some(path) = self.real(folder).filter(|_| !is_draft(name)).map(|real| join(&real, name)) else {
            return Ok(None);
        };
        self.check_room()?;
        let found = seen::status(&self.root, &path)?;
        let seen = Seen::of_status(&self.root, &path, found.as_ref())?;
        let link = match &seen {
            Seen::Link(target) => match target.to_str() {
                Some(target) => Some(target.to_owned()),
                None => return self.give_up("it meets a name that is not Unicode"),
            },
            _ => None,
        };
        self.seen.insert(path.clone(), seen);
        let node = found.map(|found| {
            let modified = found.modified().ok().map(|time| time.into_std());
            let status = Status { kind: EntryKind::of(found.file_type()), size: found.len(), modified };
            let node = self.push(folder, status, Some(Origin { folder, name: name.into(), path }));
            self.nodes[node].link = link;
            node
        });
        self.nodes[folder].entries.insert(name.into(), node);
        Ok(node)
    }

    pub(crate) fn status(&self, node: NodeId) -> io::Result<Status> {
        let Node { status, copy, .. } = &self.nodes[node];
        let Some(copy) = copy else { return Ok(*status) };
        let found = copy.metadata()?;
        Ok(Status { size: found.len(), modified: found.modified().ok(), ..*status })
    }

    pub(crate) fn read_link(&mut self, start: NodeId, path: &str) -> io::Result<String> {
        let node = self.find(start, path, false)?;
        match self.nodes[node].link.clone() {
            Some(target) if target.starts_with('/') => Err(ErrorKind::PermissionDenied.into()),
            target => Ok(target.ok_or(ErrorKind::InvalidInput)?),
        }
    }

    pub(crate) fn list(&mut self, folder: NodeId) -> io::Result<Vec<(String, EntryKind)>> {
        if self.kind(folder) != EntryKind::Folder {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut entries = BTreeMap::new();
        if let Some(real) = self.real(folder) {
            let Some(listing) = seen::listing(&self.root, &real)? else {
                return self.give_up("it lists a very large folder, or meets a name that is not Unicode");
            };
            if !matches!(self.seen.get(&real), Some(Seen::Listing(_))) {
                self.seen.insert(real, Seen::of_listing(&listing));
            }
            entries.extend(listing);
        }
        for (name, node) in &self.nodes[folder].entries {
            match node {
                Some(node) => entries.insert(name.clone(), self.kind(*node)),
                None => entries.remove(name),
            };
        }
        Ok(entries.into_iter().collect())
    }

    pub(crate) fn holds_link(&mut self, folder: NodeId) -> io::Result<bool> {
        let mut folders = vec![folder];
        while let Some(folder) = folders.pop() {
            for (name, kind) in self.list(folder)? {
                match kind {
                    EntryKind::Link => return Ok(true),
                    EntryKind::Folder => folders.extend(self.look_up(folder, &name)?),
                    _ => {}
                }
            }
        }
        Ok(false)
    }

    /// Opens the real file for reading, and notes its contents.
    fn open_real(&mut self, path: &str) -> io::Result<File> {
        let mut file = self.root.open(path)?.into_std();
        if !matches!(self.seen.get(path), Some(Seen::Contents(..))) {
            self.read_bytes += file.metadata()?.len();
            if self.read_bytes > limits::OVERLAY_READ_BYTES {
                return self.give_up("it reads too much");
            }
            self.seen.insert(path.into(), Seen::of_contents((&file).take(limits::OVERLAY_READ_BYTES))?);
            file.rewind()?;
        }
        Ok(file)
    }

    fn new_copy(&mut self) -> io::Result<File> {
        self.copies += 1;
        if self.copies > limits::OVERLAY_FILES {
            return self.give_up("it writes too many files");
        }
        tempfile::tempfile().or_else(|_| self.give_up("no temporary file could be made for it"))
    }

    fn copy_up(&mut self, node: NodeId, path: &str, truncate: bool) -> io::Result<()> {
        // The system alone knows whether this user may write it.
        self.root.open_with(path, OpenOptions::new().write(true))?;
        if self.nodes[node].origin.as_ref().is_some_and(|origin| self.check_writable(origin.folder).is_err()) {
            return self.give_up("it changes a file in a folder where that cannot be replaced");
        }
        let real = self.open_real(path)?;
        let mut copy = self.new_copy()?;
        let room = limits::OVERLAY_BYTES - self.copied_bytes;
        let copied = if truncate { 0 } else { io::copy(&mut real.take(room + 1), &mut copy)? };
        if copied > room {
            return self.give_up(TOO_MUCH_WRITTEN);
        }
        self.copied_bytes += copied;
        self.nodes[node].copy = Some(Arc::new(copy));
        Ok(())
    }

    /// A file comes with its contents: the real ones, opened only for reading, or else the call's copy.
    pub(crate) fn open(&mut self, start: NodeId, path: &str, how: Opening) -> io::Result<(NodeId, Option<Arc<File>>)> {
        if how.only_folder && (how.create || how.exclusive || how.truncate) {
            return Err(ErrorKind::InvalidInput.into());
        }
        let only_new = how.create && how.exclusive;
        let writes = how.write || how.create || how.truncate;
        let entry = self.resolve(start, path, (how.follow || path.ends_with('/')) && !only_new)?;
        let node = match entry.node {
            None if !how.create => return Err(ErrorKind::NotFound.into()),
            None if path.ends_with('/') => return Err(ErrorKind::IsADirectory.into()),
            None => {
                let copy = self.new_copy()?;
                let node = self.make(entry, EntryKind::File)?;
                self.nodes[node].copy = Some(Arc::new(copy));
                node
            }
            Some(_) if only_new => return Err(ErrorKind::AlreadyExists.into()),
            Some(node) => node,
        };
        match self.kind(node) {
            EntryKind::Folder if writes => return Err(ErrorKind::IsADirectory.into()),
            EntryKind::Folder => return Ok((node, None)),
            EntryKind::Link => return Err(ErrorKind::TooManyLinks.into()),
            EntryKind::Special => return Err(ErrorKind::Unsupported.into()),
            EntryKind::File if how.only_folder => return Err(ErrorKind::NotADirectory.into()),
            EntryKind::File => {}
        }
        match (&self.nodes[node].copy, self.real(node)) {
            (Some(copy), _) if how.truncate => copy.set_len(0)?,
            (None, Some(real)) if writes => self.copy_up(node, &real, how.truncate)?,
            (None, Some(real)) => return Ok((node, Some(Arc::new(self.open_real(&real)?)))),
            _ => {}
        }
        Ok((node, self.nodes[node].copy.clone()))
    }

    fn make(&mut self, entry: Entry, kind: EntryKind) -> io::Result<NodeId> {
        let Entry { folder, name: Some(name), node: None, .. } = entry else {
            return Err(ErrorKind::AlreadyExists.into());
        };
        self.check_target(folder, &name, kind)?;
        self.check_room()?;
        let node = self.push(folder, Status { kind, size: 0, modified: Some(SystemTime::now()) }, None);
        self.nodes[folder].entries.insert(name, Some(node));
        Ok(node)
    }

    pub(crate) fn make_folder(&mut self, start: NodeId, path: &str) -> io::Result<()> {
        let entry = self.resolve(start, path, false)?;
        self.make(entry, EntryKind::Folder).map(drop)
    }

    /// Fails unless the node is a file where `is_folder` is false, and else an empty folder.
    fn check_removable(&mut self, node: NodeId, is_folder: bool) -> io::Result<()> {
        match (self.kind(node) == EntryKind::Folder, is_folder) {
            (true, false) => Err(ErrorKind::IsADirectory.into()),
            (false, true) => Err(ErrorKind::NotADirectory.into()),
            (true, true) if !self.list(node)?.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => Ok(()),
        }
    }

    fn discard(&mut self, node: NodeId) {
        let removed = &mut self.nodes[node];
        removed.parent = None;
        self.copies -= usize::from(removed.copy.take().is_some());
    }

    pub(crate) fn remove(&mut self, start: NodeId, path: &str, is_folder: bool) -> io::Result<()> {
        let Entry { folder, name, node, .. } = self.resolve(start, path, false)?;
        let node = node.ok_or(ErrorKind::NotFound)?;
        let name = name.ok_or(if is_folder { ErrorKind::InvalidInput } else { ErrorKind::IsADirectory })?;
        self.check_writable(folder)?;
        self.check_removable(node, is_folder)?;
        self.discard(node);
        self.nodes[folder].entries.insert(name, None);
        Ok(())
    }

    pub(crate) fn rename(
        &mut self,
        (start, path): (NodeId, &str),
        (new_start, new_path): (NodeId, &str),
    ) -> io::Result<()> {
        let from = self.resolve(start, path, false)?;
        let to = self.resolve(new_start, new_path, false)?;
        let (name, new_name) = from.name.zip(to.name).ok_or(ErrorKind::ResourceBusy)?;
        let node = from.node.ok_or(ErrorKind::NotFound)?;
        let is_folder = self.kind(node) == EntryKind::Folder;
        self.check_writable(from.folder)?;
        self.check_target(to.folder, &new_name, self.kind(node))?;
        if new_path.ends_with('/') && !is_folder {
            return Err(ErrorKind::NotADirectory.into());
        }
        if self.is_within(to.folder, node) {
            return Err(ErrorKind::InvalidInput.into());
        }
        match to.node {
            Some(replaced) if replaced == node => return Ok(()),
            Some(replaced) if self.is_within(node, replaced) => return Err(ErrorKind::DirectoryNotEmpty.into()),
            Some(replaced) => {
                self.check_removable(replaced, is_folder)?;
                self.discard(replaced);
            }
            None => {}
        }
        self.nodes[from.folder].entries.insert(name, None);
        self.nodes[to.folder].entries.insert(new_name, Some(node));
        self.nodes[node].parent = Some(to.folder);
        Ok(())
    }

    fn is_within(&self, node: NodeId, folder: NodeId) -> bool {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent.filter(|_| *node != ROOT))
            .any(|above| above == folder)
    }
}
