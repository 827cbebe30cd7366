//! The difference between a real folder and what a call has made of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::diff::{Body, Diff};
use super::seen::Seen;
use super::tree::{EntryKind, NodeId, ROOT, Tree, join};
use super::{NoDiff, TOO_LONG_A_PATH, TOO_MUCH_WRITTEN, conflict};
use crate::config::Quota;
use crate::grants::{FolderSize, is_draft};
use crate::model::{Code, Failure, id, limits};

/// `from`, `like` and `replaces` are paths as they were before the call, and `to` as they are after it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Remove {
        from: String,
    },
    Move {
        from: String,
        to: String,
    },
    MakeFolder {
        to: String,
    },
    /// It gets the mode of the file `like`, and takes the place of the one that it `replaces` in one step.
    Write {
        to: String,
        sha256: String,
        like: Option<String>,
        replaces: Option<String>,
    },
}

/// A call's changes to one folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Changes {
    /// The folder's real path.
    pub(super) root: PathBuf,
    pub(super) list: Vec<Change>,
    /// In base64, by their digest.
    contents: BTreeMap<String, String>,
    seen: BTreeMap<String, Seen>,
    quota: Option<Quota>,
    more_bytes: i64,
    more_entries: i64,
}

fn contents_of(mut file: &File) -> Result<Vec<u8>, NoDiff> {
    let mut contents = Vec::new();
    file.rewind()?;
    file.take(limits::OVERLAY_BYTES + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > limits::OVERLAY_BYTES { Err(NoDiff::Unfit(TOO_MUCH_WRITTEN)) } else { Ok(contents) }
}

/// A node that the call has left in its tree.
struct Placed {
    node: NodeId,
    folder: NodeId,
    name: String,
    path: String,
}

impl Tree {
    /// Each folder before what it holds. A draft that was left over is no part of the outcome.
    fn placed(&self) -> Result<Vec<Placed>, NoDiff> {
        let mut placed = Vec::new();
        let mut folders = vec![(ROOT, String::new())];
        while let Some((folder, above)) = folders.pop() {
            for (name, node) in self.nodes[folder].entries.iter().filter(|(name, _)| !is_draft(name)) {
                let Some(node) = *node else { continue };
                let path = join(&above, name);
                if path.len() > limits::PATH_BYTES {
                    return Err(NoDiff::Unfit(TOO_LONG_A_PATH));
                }
                folders.push((node, path.clone()));
                placed.push(Placed { node, folder, name: name.clone(), path });
            }
        }
        Ok(placed)
    }

    /// A real file's contents, which must be those that the call saw, if it saw any.
    fn real_contents(&mut self, path: &str) -> Result<Vec<u8>, NoDiff> {
        let is_unchanged = self.seen.get(path).map(|seen| seen.still_holds(&self.root, path)).transpose()?;
        if is_unchanged != Some(true) {
            return Err(NoDiff::Failed(conflict()));
        }
        let contents = contents_of(&self.root.open(path)?.into_std())?;
        let now = Seen::of_contents(&contents[..])?;
        match self.seen.insert(path.into(), now.clone()) {
            Some(before @ Seen::Contents(..)) if before != now => Err(NoDiff::Failed(conflict())),
            _ => Ok(contents),
        }
    }

    fn shown(&self, path: &str) -> String {
        format!("{}/{path}", self.guest.trim_end_matches('/'))
    }
}

impl Changes {
    /// Adds each to the diff as well.
    pub(super) fn of(tree: &mut Tree, diff: &mut Diff) -> Result<Self, NoDiff> {
        tree.unfit.map_or(Ok(()), |why| Err(NoDiff::Unfit(why)))?;
        let mut changes = Self {
            root: tree.real_path.clone(),
            list: Vec::new(),
            contents: BTreeMap::new(),
            seen: BTreeMap::new(),
            quota: tree.quota,
            more_bytes: 0,
            more_entries: 0,
        };
        diff.writable.extend(tree.is_writable.then(|| tree.guest.clone()));
        let placed = tree.placed()?;
        // The real entries that stay as they are, wherever they go.
        let mut kept: HashSet<NodeId> =
            placed.iter().map(|placed| placed.node).filter(|node| tree.nodes[*node].copy.is_none()).collect();
        let mut replaceable = HashMap::new();
        for (id, node) in tree.nodes.iter().enumerate() {
            if let Some(origin) =
                node.origin.as_ref().filter(|_| node.status.kind == EntryKind::File && !kept.contains(&id))
            {
                replaceable.insert((origin.folder, origin.name.clone()), (id, origin.path.clone()));
            }
        }
        for Placed { node, folder, name, path } in placed {
            let kind = tree.nodes[node].status.kind;
            let origin = tree.nodes[node].origin.as_ref();
            match (tree.nodes[node].copy.clone(), origin) {
                (Some(copy), _) => {
                    let like = origin.map(|origin| origin.path.clone());
                    let replaced = replaceable.remove(&(folder, name));
                    kept.extend(replaced.as_ref().map(|(id, _)| *id));
                    changes.write(tree, diff, path, &contents_of(&copy)?, like, replaced.map(|(_, path)| path))?;
                }
                (None, Some(origin)) if origin.folder == folder && origin.name == name => {}
                (None, Some(origin)) => {
                    diff.add_move(kind, tree.shown(&origin.path), tree.shown(&path))?;
                    changes.list.push(Change::Move { from: origin.path.clone(), to: path });
                }
                (None, None) => {
                    diff.add(kind, tree.shown(&path), None, Some(Body::Nothing))?;
                    changes.more_entries += 1;
                    changes.list.push(Change::MakeFolder { to: path });
                }
            }
        }
        for node in (ROOT + 1..tree.nodes.len()).filter(|node| !kept.contains(node)) {
            changes.remove(tree, diff, node)?;
        }
        changes.seen = std::mem::take(&mut tree.seen);
        changes.check_quota(&tree.root).map_err(NoDiff::Failed)?;
        Ok(changes)
    }

    fn write(
        &mut self,
        tree: &mut Tree,
        diff: &mut Diff,
        to: String,
        contents: &[u8],
        like: Option<String>,
        replaced: Option<String>,
    ) -> Result<(), NoDiff> {
        let before = replaced.as_ref().map(|path| tree.real_contents(path)).transpose()?;
        if before.as_deref() == Some(contents) {
            return Ok(());
        }
        diff.add(EntryKind::File, tree.shown(&to), before.as_deref().map(Body::Bytes), Some(Body::Bytes(contents)))?;
        if let Some(other) = like.as_ref().filter(|_| like != replaced) {
            diff.add_note(&format!("It has the mode of {}.", tree.shown(other)));
        }
        self.more_bytes += contents.len() as i64 - before.as_ref().map_or(0, Vec::len) as i64;
        self.more_entries += i64::from(before.is_none());
        let sha256 = id::sha256(contents);
        self.contents.insert(sha256.clone(), BASE64_STANDARD.encode(contents));
        self.list.push(Change::Write { to, sha256, like: like.or(replaced.clone()), replaces: replaced });
        Ok(())
    }

    fn remove(&mut self, tree: &mut Tree, diff: &mut Diff, node: NodeId) -> Result<(), NoDiff> {
        let status = tree.nodes[node].status;
        let Some(from) = tree.nodes[node].origin.as_ref().map(|origin| origin.path.clone()) else { return Ok(()) };
        let is_file = status.kind == EntryKind::File;
        let is_shown = is_file && status.size <= limits::DIFF_DELETED_BYTES && diff.has_room_for_deleted();
        let contents = is_shown.then(|| tree.real_contents(&from)).transpose()?;
        let size = if is_file { Body::Size(status.size) } else { Body::Nothing };
        diff.add(status.kind, tree.shown(&from), Some(contents.as_deref().map_or(size, Body::Bytes)), None)?;
        self.more_bytes -= if is_file { status.size as i64 } else { 0 };
        self.more_entries -= 1;
        self.list.push(Change::Remove { from });
        Ok(())
    }

    pub(super) fn contents(&self, sha256: &str) -> io::Result<Vec<u8>> {
        BASE64_STANDARD.decode(self.contents.get(sha256).ok_or(io::ErrorKind::InvalidData)?).map_err(io::Error::other)
    }

    pub(super) fn check_quota(&self, root: &Dir) -> Result<(), Failure> {
        let [bytes, entries] = [self.more_bytes, self.more_entries].map(|more| more.max(0).unsigned_abs());
        let is_full = |quota: &Quota| !FolderSize::indexed(&self.root, root, *quota).has_room(bytes, entries, *quota);
        match self.quota.filter(|_| bytes + entries > 0).filter(is_full) {
            None => Ok(()),
            Some(_) => Err(Failure::new(Code::TooLarge, "the folder would pass its quota, so nothing was changed")
                .advice("Delete something there, or raise `quota` or `max_entries` in its [[files]].")),
        }
    }

    /// Fails unless the file that was seen at `before`, if any, is at `now` as it was.
    pub(super) fn check_file(&self, root: &Dir, before: &str, now: &str) -> Result<(), Failure> {
        match self.seen.get(before) {
            Some(seen @ (Seen::File(..) | Seen::Contents(..))) if !seen.still_holds(root, now).unwrap_or(false) => {
                Err(conflict())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_unchanged(&self, root: &Dir) -> Result<(), Failure> {
        let is_unchanged = self.seen.iter().all(|(path, seen)| seen.still_holds(root, path).unwrap_or(false));
        if is_unchanged { Ok(()) } else { Err(conflict()) }
    }
}
