//! The journal, which is what "on disk" means: a commit is one entry, and one sync.
//!
//! sled and the audit log's files follow it without syncing, and are rebuilt from it after a crash.
//! When a file has grown, the next one starts, and every row is copied into that a little at a time
//! between commits. Once a file holds every row, the older ones go.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::log::Position;
use crate::platform;
use crate::store::chain::Link;

/// A file may hold this much, beyond twice its copy of the rows. Every start reads it.
const SLACK_BYTES: u64 = 4 << 20;
/// The file's marker, then the entry's length and checksum.
const HEADER_BYTES: usize = 8 + 8 + 4;
/// Zeros that a busy journal writes ahead. A sync then changes no length and takes half as long.
const PADDING_BYTES: usize = 256 << 10;
/// Syncs before it does, so that a single command pays for none.
const BUSY_SYNCS: u32 = 16;
/// What a disk loses at once.
const BLOCK_BYTES: u64 = 4_096;

/// Where the store stands after an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Head {
    /// Counts the entries.
    pub number: u64,
    /// The audit log's newest record.
    pub last_record: Link,
    /// How far the audit log's own files are on disk. The journal holds every later record.
    pub synced_log: Position,
    /// Whether an import has begun, whose records go to the audit log's files alone.
    pub importing: bool,
    /// The last entry before an import replaced the audit log.
    pub log_replaced_after: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    Commit,
    /// Rows as they stood, in the order of their keys.
    Copy,
    /// The end of the copy.
    LastCopy,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    pub head: Head,
    pub kind: Kind,
    /// `None` deletes.
    #[serde(borrow)]
    pub rows: Vec<(&'a str, Option<&'a [u8]>)>,
    /// Audit records, chained.
    pub lines: &'a str,
}

/// A file, named for its first entry and its marker. The marker starts each entry, and is random so
/// that no stored value can pose as an entry to a reader that has lost its place.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Segment {
    first: u64,
    marker: u64,
    path: PathBuf,
}

/// How much of a file is in order.
#[derive(Clone, Default)]
struct Progress {
    length: u64,
    copied_bytes: u64,
    /// The last key that was copied.
    cursor: Option<String>,
    has_every_row: bool,
}

impl Progress {
    fn add(&mut self, entry: &Entry<'_>, bytes: u64) {
        self.length += bytes;
        if entry.kind != Kind::Commit {
            self.copied_bytes += bytes;
            self.cursor = entry.rows.last().map(|(key, _)| (*key).into());
            self.has_every_row = entry.kind == Kind::LastCopy;
        }
    }
}

fn segments(folder: &Path) -> io::Result<Vec<Segment>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.split_once('-'));
        let numbers = name.and_then(|(first, marker)| first.parse().ok().zip(u64::from_str_radix(marker, 16).ok()));
        found.extend(numbers.map(|(first, marker)| Segment { first, marker, path }));
    }
    found.sort();
    Ok(found)
}

impl Segment {
    /// Shows `visit` each entry and its size, up to the first damage or, with `skips_damage`, all round it.
    fn read(&self, skips_damage: bool, mut visit: impl FnMut(Entry<'_>, u64) -> io::Result<()>) -> io::Result<()> {
        let mut file = BufReader::with_capacity(1 << 16, File::open(&self.path)?);
        let size = file.get_ref().metadata()?.len();
        let mut at = 0;
        let mut body = Vec::new();
        while at + HEADER_BYTES as u64 <= size {
            let is_sound = match self.read_body(&mut file, size - at - HEADER_BYTES as u64, &mut body) {
                Err(error) if platform::is_bad_block(&error) => false,
                is_sound => is_sound?,
            };
            match postcard::from_bytes(&body).ok().filter(|_| is_sound) {
                Some(entry) => {
                    let bytes = (HEADER_BYTES + body.len()) as u64;
                    visit(entry, bytes)?;
                    at += bytes;
                }
                None if skips_damage => {
                    file.seek(SeekFrom::Start(at + 1))?;
                    at = match file.skip_until(self.marker.to_le_bytes()[0]) {
                        Err(error) if platform::is_bad_block(&error) => (at + 1).next_multiple_of(BLOCK_BYTES),
                        skipped => at + skipped? as u64,
                    };
                    file.seek(SeekFrom::Start(at))?;
                }
                None => break,
            }
        }
        Ok(())
    }

    fn read_body(&self, file: &mut impl Read, available: u64, body: &mut Vec<u8>) -> io::Result<bool> {
        let mut marker = [0; 8];
        let mut length = [0; 8];
        let mut checksum = [0; 4];
        [&mut marker[..], &mut length, &mut checksum].into_iter().try_for_each(|field| file.read_exact(field))?;
        let length = u64::from_le_bytes(length);
        body.clear();
        if u64::from_le_bytes(marker) != self.marker || length > available {
            return Ok(false);
        }
        file.take(length).read_to_end(body)?;
        Ok(crc32fast::hash(body) == u32::from_le_bytes(checksum))
    }
}

fn changed() -> io::Error {
    io::Error::other("the journal reads differently each time")
}

/// What the files hold, read without changing them.
pub(super) struct Survey {
    folder: PathBuf,
    all: Vec<Segment>,
    /// The newest file that has every row and those that follow it without a gap, and where they end.
    chain: Vec<Segment>,
    end: Option<(Head, Progress)>,
    /// The highest number in any file, but for a copy that is unfinished, which changes nothing.
    pub reached: u64,
}

impl Survey {
    pub(super) fn of(folder: PathBuf) -> io::Result<Self> {
        let mut survey = Self { all: segments(&folder)?, folder, chain: Vec::new(), end: None, reached: 0 };
        for segment in &survey.all {
            let mut head = None;
            let mut progress = Progress::default();
            segment.read(false, |entry, bytes| {
                progress.add(&entry, bytes);
                if entry.kind != Kind::Copy {
                    survey.reached = survey.reached.max(entry.head.number);
                }
                head = Some(entry.head);
                Ok(())
            })?;
            // A file is begun only when all before it is on disk.
            survey.reached = survey.reached.max(segment.first.saturating_sub(1));
            let follows = survey.end.as_ref().is_some_and(|(before, _)| before.number + 1 == segment.first);
            let Some(head) = head.filter(|_| follows || progress.has_every_row) else { continue };
            if progress.has_every_row {
                survey.chain.clear();
            }
            survey.chain.push(segment.clone());
            survey.end = Some((head, progress));
        }
        Ok(survey)
    }

    /// The last state that the files give whole.
    pub(super) fn head(&self) -> Option<&Head> {
        self.end.as_ref().map(|(head, _)| head)
    }

    /// Shows `visit` the entries that lead from no rows to that state.
    pub(super) fn replay(&self, mut visit: impl FnMut(Entry<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut number = 0;
        for segment in &self.chain {
            segment.read(false, |entry, _| {
                if number != 0 && entry.head.number != number + 1 {
                    return Err(changed());
                }
                number = entry.head.number;
                visit(entry)
            })?;
        }
        if self.head().is_some_and(|head| head.number == number) { Ok(()) } else { Err(changed()) }
    }

    /// Shows `visit` every entry that can still be read, oldest first.
    pub(super) fn salvage(&self, mut visit: impl FnMut(Entry<'_>) -> io::Result<()>) -> io::Result<()> {
        self.all.iter().try_for_each(|segment| segment.read(true, |entry, _| visit(entry)))
    }

    /// Goes on from that state, without what a crash left unfinished after it.
    pub(super) fn resume(mut self) -> io::Result<Journal> {
        let (segment, (head, progress)) =
            self.chain.last().cloned().zip(self.end.take()).ok_or(io::ErrorKind::NotFound)?;
        for stray in self.all.iter().filter(|segment| !self.chain.contains(segment)) {
            fs::remove_file(&stray.path)?;
        }
        let mut file = File::options().write(true).open(&segment.path)?;
        if file.metadata()?.len() > progress.length {
            file.set_len(progress.length)?;
        }
        file.seek(SeekFrom::End(0))?;
        Ok(Journal { folder: self.folder, segment, file, progress, head, syncs: 0, padded_to: 0 })
    }
}

pub(super) struct Journal {
    folder: PathBuf,
    segment: Segment,
    file: File,
    progress: Progress,
    pub head: Head,
    syncs: u32,
    padded_to: u64,
}

impl Journal {
    /// Starts a file that follows `head`, and has no copy of the rows yet.
    pub(super) fn start(folder: PathBuf, head: Head) -> io::Result<Self> {
        platform::create_folder_durably(&folder)?;
        let first = head.number + 1;
        let marker = rand::random::<u64>() | 1;
        let segment = Segment { first, marker, path: folder.join(format!("{first:020}-{marker:016x}")) };
        let file = File::create_new(&segment.path)?;
        platform::sync_folder(&folder)?;
        Ok(Self { folder, segment, file, progress: Progress::default(), head, syncs: 0, padded_to: 0 })
    }

    /// Writes an entry with the present `head`, and returns its size. It is not on disk before `sync`.
    pub(super) fn append(&mut self, kind: Kind, rows: Vec<(&str, Option<&[u8]>)>, lines: &str) -> io::Result<usize> {
        self.head.number += 1;
        // Postcard writes a text as its length and its bytes, so the lines, which come last, need no copy.
        let start = (&self.head, kind, &rows, lines.len());
        let mut frame = postcard::to_extend(&start, vec![0; HEADER_BYTES]).map_err(io::Error::other)?;
        let (header, body) = frame.split_at_mut(HEADER_BYTES);
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(body);
        checksum.update(lines.as_bytes());
        header[..8].copy_from_slice(&self.segment.marker.to_le_bytes());
        header[8..16].copy_from_slice(&((body.len() + lines.len()) as u64).to_le_bytes());
        header[16..].copy_from_slice(&checksum.finalize().to_le_bytes());
        self.file.write_all(&frame)?;
        self.file.write_all(lines.as_bytes())?;
        let written = frame.len() + lines.len();
        self.progress.add(&Entry { head: self.head.clone(), kind, rows, lines }, written as u64);
        Ok(written)
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.syncs = self.syncs.saturating_add(1);
        let end = self.progress.length;
        if self.syncs > BUSY_SYNCS && end > self.padded_to {
            // A reader takes them for what a crash left unfinished. On a full disk the journal does without.
            let _ = self.file.write_all(&vec![0; PADDING_BYTES]);
            self.padded_to = end + PADDING_BYTES as u64;
            self.file.seek(SeekFrom::Start(end))?;
        }
        self.file.sync_data()
    }

    /// While the copy of the rows is unfinished, the key that it has come to.
    pub(super) fn copy_cursor(&self) -> Option<Option<&str>> {
        (!self.progress.has_every_row).then_some(self.progress.cursor.as_deref())
    }

    pub(super) fn is_due_for_next_file(&self) -> bool {
        self.progress.has_every_row && self.progress.length > 2 * self.progress.copied_bytes + SLACK_BYTES
    }

    /// Call it once the copy is whole and synced.
    pub(super) fn remove_other_files(&self) -> io::Result<()> {
        let others = segments(&self.folder)?.into_iter().filter(|segment| *segment != self.segment);
        others.into_iter().try_for_each(|segment| fs::remove_file(segment.path))?;
        platform::sync_folder(&self.folder)
    }
}
