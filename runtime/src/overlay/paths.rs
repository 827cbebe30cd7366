//! Where a path leads in a tree. It resolves as it does in cap-std.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use super::seen;
use super::tree::{EntryKind, NodeId, Tree};
use crate::model::limits;

/// Where a path leads. A path that ends in `.` or `..` has no name.
pub(super) struct Entry {
    pub folder: NodeId,
    pub name: Option<String>,
    pub node: Option<NodeId>,
    /// From where the path started, without links.
    pub path: PathBuf,
}

impl Tree {
    /// Fails with a bare `PermissionDenied` if the path leads out of `start`.
    pub(super) fn resolve(&mut self, start: NodeId, path: &str, follow: bool) -> io::Result<Entry> {
        let mut rest = Vec::new();
        let mut wants_folder = push_names(path, &mut rest)?;
        let mut folders = vec![start];
        let mut below = PathBuf::new();
        let mut links = 0;
        loop {
            let &folder = folders.last().ok_or(ErrorKind::PermissionDenied)?;
            if self.kind(folder) != EntryKind::Folder {
                return Err(ErrorKind::NotADirectory.into());
            }
            let Some(name) = rest.pop() else {
                return Ok(Entry { folder, name: None, node: Some(folder), path: below });
            };
            if name == ".." {
                folders.pop();
                below.pop();
            }
            if name == "." || name == ".." {
                continue;
            }
            let node = self.look_up(folder, &name)?;
            let is_last = rest.is_empty();
            if let Some(target) = node.and_then(|node| self.nodes[node].link.as_ref()).filter(|_| follow || !is_last) {
                links += 1;
                if links > limits::LINKS_IN_PATH {
                    return Err(ErrorKind::TooManyLinks.into());
                }
                wants_folder |= push_names(target, &mut rest)? && is_last;
                continue;
            }
            below.push(&name);
            if !is_last {
                folders.push(node.ok_or(ErrorKind::NotFound)?);
            } else if wants_folder && node.is_some_and(|node| self.kind(node) != EntryKind::Folder) {
                return Err(ErrorKind::NotADirectory.into());
            } else {
                return Ok(Entry { folder, name: Some(name), node, path: below });
            }
        }
    }

    pub(crate) fn find(&mut self, start: NodeId, path: &str, follow: bool) -> io::Result<NodeId> {
        Ok(self.resolve(start, path, follow || path.ends_with('/'))?.node.ok_or(ErrorKind::NotFound)?)
    }

    /// Each link at the end of a path, and last what they lead to, which need not exist.
    pub(crate) fn follow(&mut self, start: NodeId, path: &str) -> io::Result<Vec<PathBuf>> {
        let mut path = PathBuf::from(path);
        let mut passed = Vec::new();
        for _ in 0..limits::LINKS_IN_PATH {
            let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
            let entry = self.resolve(start, seen::or_dot(&names.join("/")), false)?;
            passed.push(entry.path.clone());
            match entry.node.and_then(|node| self.nodes[node].link.as_ref()) {
                Some(target) if !target.starts_with('/') => path = entry.path.with_file_name(target),
                _ => return Ok(passed),
            }
        }
        Err(ErrorKind::PermissionDenied.into())
    }
}

/// Pushes a path's names, the last first. Returns whether it ends in a slash.
fn push_names(path: &str, names: &mut Vec<String>) -> io::Result<bool> {
    match path {
        "" => Err(ErrorKind::NotFound.into()),
        _ if path.starts_with('/') || (cfg!(windows) && path.contains(['\\', ':'])) => {
            Err(ErrorKind::PermissionDenied.into())
        }
        _ if path.contains('\0') => Err(ErrorKind::InvalidInput.into()),
        _ => {
            names.extend(path.rsplit('/').filter(|name| !name.is_empty()).map(String::from));
            Ok(path.ends_with('/'))
        }
    }
}
