//! A call's changes as a person reads them.

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Instant;

use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;
use similar::{Algorithm, ChangeTag};

use super::tree::EntryKind;
use super::{NoDiff, TOO_LONG_A_PATH, TOO_MUCH_WRITTEN};
use crate::model::{Secrets, limits, text};
use crate::store::keyvalue::KeyChange;

const CONTEXT_LINES: usize = 3;

/// What is at a path, before a change or after it.
#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    Nothing,
    Size(u64),
    Bytes(&'a [u8]),
}

#[derive(Serialize)]
struct Entry {
    change: &'static str,
    kind: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

/// Paths are the guest's, without links.
#[derive(Default, Serialize)]
pub(crate) struct Diff {
    changes: Vec<Entry>,
    /// The folders that the call may write in.
    #[serde(skip)]
    pub(super) writable: Vec<String>,
    #[serde(skip)]
    shown_bytes: usize,
    #[serde(skip)]
    written_bytes: u64,
}

const KEY: &str = "key";

fn noun(kind: EntryKind) -> &'static str {
    match kind {
        EntryKind::File | EntryKind::Special => "file",
        EntryKind::Folder => "folder",
        EntryKind::Link => "link",
    }
}

fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.starts_with('/'))
}

/// UTF-16 that is marked as such, as UTF-8. Anything else stays as it is, a UTF-8 mark too.
fn readable(bytes: &[u8]) -> (Cow<'_, [u8]>, &'static Encoding) {
    match UTF_8.decode(bytes) {
        (text, encoding, false) if encoding != UTF_8 => (text.into_owned().into_bytes().into(), encoding),
        _ => (bytes.into(), UTF_8),
    }
}

/// Hunks in the unified format. A byte that is not UTF-8 is written as `\xE9`.
pub(super) fn hunks(before: &[u8], after: &[u8]) -> String {
    let [before, after] = [before, after].map(|text| text.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + limits::DIFF_TIME);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &before, &after, deadline);
    let mut shown = String::new();
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINES) {
        let Some((first, last)) = hunk.first().zip(hunk.last()) else { continue };
        let range = |start: usize, end: usize| format!("{},{}", start + usize::from(end > start), end - start);
        let old = range(first.old_range().start, last.old_range().end);
        let new = range(first.new_range().start, last.new_range().end);
        let _ = writeln!(shown, "@@ -{old} +{new} @@");
        for line in hunk.iter().flat_map(|operation| operation.iter_changes(&before, &after)) {
            shown.push(match line.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            });
            for chunk in line.value().utf8_chunks() {
                shown += chunk.valid();
                chunk.invalid().iter().for_each(|byte| _ = write!(shown, "\\x{byte:02X}"));
            }
            if !shown.ends_with('\n') {
                shown += "\n\\ No newline at end of file\n";
            }
        }
    }
    shown
}

impl Diff {
    /// `None` stands for an entry that does not exist.
    pub(super) fn add(
        &mut self,
        kind: EntryKind,
        path: String,
        before: Option<Body<'_>>,
        after: Option<Body<'_>>,
    ) -> Result<(), NoDiff> {
        self.compare(noun(kind), path, before, after)
    }

    pub(super) fn add_move(&mut self, kind: EntryKind, from: String, path: String) -> Result<(), NoDiff> {
        self.push(Entry { change: "moved", kind: noun(kind), path, from: Some(from), diff: None, note: None })
    }

    pub(super) fn add_key(&mut self, KeyChange { name, before, after }: &KeyChange) -> Result<(), NoDiff> {
        self.compare(KEY, name.clone(), before.as_deref().map(Body::Bytes), after.as_deref().map(Body::Bytes))
    }

    /// To the last change.
    pub(super) fn add_note(&mut self, note: &str) {
        if let Some(Entry { note: known, .. }) = self.changes.last_mut() {
            *known = Some(known.as_ref().map_or_else(|| note.into(), |known| format!("{known} {note}")));
        }
    }

    /// Deleting a whole folder should still fit.
    pub(super) fn has_room_for_deleted(&self) -> bool {
        self.shown_bytes < limits::DIFF_BYTES / 4
    }

    fn compare(
        &mut self,
        kind: &'static str,
        path: String,
        before: Option<Body<'_>>,
        after: Option<Body<'_>>,
    ) -> Result<(), NoDiff> {
        let change = match (before, after) {
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "changed",
        };
        let [old, new] = [before, after].map(|body| if let Some(Body::Bytes(bytes)) = body { bytes } else { &[] });
        self.written_bytes += new.len() as u64;
        if self.written_bytes > limits::OVERLAY_BYTES {
            return Err(NoDiff::Unfit(TOO_MUCH_WRITTEN));
        }
        let [(old_text, old_encoding), (new_text, new_encoding)] = [old, new].map(readable);
        let is_binary = |text: &[u8]| text.len() > limits::KIB && text.contains(&0);
        let size = |bytes: &[u8]| text::size(bytes.len() as u64);
        let hidden = |bytes| (None, Some(format!("Binary, {}. Its contents are not shown.", size(bytes))));
        let (diff, note) = match before {
            Some(Body::Size(size)) => (None, Some(format!("{}. Its contents are not shown.", text::size(size)))),
            // A stray NUL does not hide a change to a text.
            _ if is_binary(&new_text) && (before.is_none() || is_binary(&old_text)) => hidden(new),
            _ if is_binary(&old_text) && after.is_none() => hidden(old),
            _ if is_binary(&old_text) => (
                Some(hunks(&[], &new_text)),
                Some(format!("It was binary, {}. Those contents are not shown.", size(old))),
            ),
            _ => {
                let is_recoded = after.is_some() && old_encoding != new_encoding;
                (
                    Some(hunks(&old_text, &new_text)),
                    is_recoded.then(|| format!("It is saved as {}.", new_encoding.name())),
                )
            }
        };
        self.push(Entry { change, kind, path, from: None, diff: diff.filter(|diff| !diff.is_empty()), note })
    }

    fn push(&mut self, entry: Entry) -> Result<(), NoDiff> {
        if entry.from.iter().chain([&entry.path]).any(|path| path.len() > limits::OVERLAY_PATH_BYTES) {
            return Err(NoDiff::Unfit(TOO_LONG_A_PATH));
        }
        self.shown_bytes += entry.path.len() + entry.from.iter().chain(&entry.diff).map(String::len).sum::<usize>();
        self.changes.push(entry);
        let fits = self.changes.len() <= limits::DIFF_CHANGES && self.shown_bytes <= limits::DIFF_BYTES;
        if fits { Ok(()) } else { Err(NoDiff::Unfit("its changes are too large to show")) }
    }

    pub(super) fn redact(&mut self, secrets: &Secrets) {
        // In a diff, each line of a secret has a sign before it.
        let secrets = secrets.by_line();
        self.changes.iter_mut().filter_map(|entry| entry.diff.as_mut()).for_each(|diff| *diff = secrets.redact(diff));
    }

    /// Whether all that it changes is below this folder. Keys are in none.
    pub(crate) fn stays_in(&self, folder: &str) -> bool {
        // One granted folder may be mounted below another's path, and is a folder of its own.
        let is_inside = |path: &String| {
            is_below(path, folder)
                && !self.writable.iter().any(|other| is_below(other, folder) && is_below(path, other))
        };
        self.changes.iter().all(|entry| entry.kind != KEY && entry.from.iter().chain([&entry.path]).all(is_inside))
    }

    /// The folders that hold all of it, nearest first.
    pub(crate) fn folders(&self) -> Vec<String> {
        let Some(Entry { path, .. }) = self.changes.first() else { return self.writable.clone() };
        let above = path.rmatch_indices('/').map(|(end, _)| path[..end.max(1)].to_owned());
        let is_granted = |folder: &String| self.writable.iter().any(|root| root == folder || is_below(folder, root));
        above.filter(|folder| is_granted(folder) && self.stays_in(folder)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_changed_line_can_be_seen() {
        let shown = hunks(b"1\n2\n3\n4\n5\ncaf\xe9\n", b"1\n2\n3\n4\n5\ncafe");
        assert_eq!(shown, "@@ -3,4 +3,4 @@\n 3\n 4\n 5\n-caf\\xE9\n+cafe\n\\ No newline at end of file\n");
    }

    #[test]
    fn neither_utf_16_nor_a_nul_hides_a_change_to_a_text() {
        let shown = |before: &[u8], after: &[u8]| {
            let mut diff = Diff::default();
            assert!(
                diff.add(EntryKind::File, "/a".into(), Some(Body::Bytes(before)), Some(Body::Bytes(after))).is_ok()
            );
            diff.changes.remove(0).diff.unwrap_or_default()
        };
        assert_eq!(shown(b"\xff\xfea\0\n\0", b"\xff\xfeb\0\n\0"), "@@ -1,1 +1,1 @@\n-a\n+b\n");
        assert!(shown(b"a\n", &[&b"a\nhidden\n"[..], &[0; 2_000]].concat()).contains("+hidden"));
    }

    #[test]
    fn a_folder_covers_neither_its_namesake_nor_itself_nor_a_move_out_nor_keys() {
        let covers = |from: &str, to: &str| {
            let mut diff = Diff { writable: vec!["/w".into()], ..Diff::default() };
            assert!(diff.add_move(EntryKind::File, from.into(), to.into()).is_ok());
            (diff.stays_in("/w/src"), diff.folders().join(" "))
        };
        assert_eq!(covers("/w/src/a/x", "/w/src/a/y"), (true, "/w/src/a /w/src /w".into()));
        for (from, to) in [("/w/src/x", "/w/src2/x"), ("/w/x", "/w/src/x"), ("/w/src", "/w/src/x")] {
            assert_eq!(covers(from, to), (false, "/w".into()));
        }
        let mut diff = Diff::default();
        assert!(diff.add_key(&KeyChange { name: "/w/src/x".into(), before: None, after: Some(Vec::new()) }).is_ok());
        assert!(!diff.stays_in("/w/src"));
    }
}
