//! The audit log's files. Each is named for its first record and only ever appended to; sled holds
//! just the position, so it stays small however long the log grows.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::id;
use crate::platform;
use crate::store::chain::Link;
use crate::store::interface::Span;

/// A file is closed at this size. Reading any record reads its whole file.
const FILE_BYTES: u64 = 2 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub span: Span,
    /// The first record of the newest file, and the length of that file that counts.
    file: u64,
    length: u64,
}

pub(super) struct Log {
    folder: PathBuf,
    files: BTreeSet<u64>,
    /// The newest file, if records can be added to it.
    open: Option<File>,
    pub position: Position,
}

impl Log {
    pub(super) fn open(folder: PathBuf, stored: Option<Position>) -> io::Result<Self> {
        // Files that sled knows nothing of may be all that is left of a lost database.
        if stored.is_none() && fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            fs::rename(&folder, folder.with_file_name(format!("audit-unclaimed-{}", id::now_ms())))?;
        }
        fs::create_dir_all(&folder)?;
        let mut log = Self { folder, files: BTreeSet::new(), open: None, position: stored.unwrap_or_default() };
        for entry in fs::read_dir(&log.folder)? {
            let name = entry?.file_name();
            match name.to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse::<u64>().ok()) {
                Some(first) if first > log.position.file => {
                    log.set_aside(&fs::read(log.path(first))?)?;
                    fs::remove_file(log.path(first))?;
                }
                Some(first) => drop(log.files.insert(first)),
                None => {}
            }
        }
        log.open = log.reopen().ok();
        Ok(log)
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}.jsonl"))
    }

    /// Opens the newest file and sets aside what a crash left uncommitted. A file that does not end as
    /// it should was tampered with, and is left as it is for `audit verify` to find.
    fn reopen(&self) -> io::Result<File> {
        let mut file = File::options().read(true).write(true).open(self.path(self.position.file))?;
        let expected = self.position.span.head.line_end().concat();
        let mut found = vec![0; expected.len()];
        file.seek(SeekFrom::Start(self.position.length.saturating_sub(expected.len() as u64)))?;
        file.read_exact(&mut found)?;
        if found != expected.as_bytes() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;
        self.set_aside(&tail)?;
        file.set_len(self.position.length)?;
        file.seek(SeekFrom::End(0))?;
        Ok(file)
    }

    /// Keeps records that the database does not count. After a crash they were never acknowledged;
    /// if the database was put back from an older copy, they were.
    fn set_aside(&self, lines: &[u8]) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let path = self.folder.with_file_name("audit-uncommitted.jsonl");
        tracing::warn!("the audit log had records that the store never committed; they are now in {}", path.display());
        let mut kept = File::options().create(true).append(true).open(path)?;
        kept.write_all(lines.strip_suffix(b"\n").unwrap_or(lines))?;
        kept.write_all(b"\n")?;
        kept.sync_data()
    }

    /// Chains the records and puts them on disk.
    pub(super) fn append(&mut self, records: &[&str]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut head = self.position.span.head.clone();
        let mut lines = Vec::with_capacity(records.iter().map(|record| record.len() + 100).sum());
        records.iter().for_each(|record| head.append(record, &mut lines));
        self.write(&lines, head)?;
        self.sync()
    }

    /// Adds a line that is chained already, without waiting for the disk.
    pub(super) fn copy(&mut self, line: &str, link: Link) -> io::Result<()> {
        self.write(format!("{line}\n").as_bytes(), link)
    }

    /// Makes an empty log continue one whose start was pruned.
    pub(super) fn start_after(&mut self, base: Link) {
        self.position.span = Span { head: base.clone(), base };
    }

    fn write(&mut self, lines: &[u8], head: Link) -> io::Result<()> {
        let file = match &mut self.open {
            Some(file) if self.position.length < FILE_BYTES => file,
            _ => {
                self.sync()?;
                let first = self.position.span.head.seq + 1;
                let file = File::create(self.path(first))?;
                platform::sync_folder(&self.folder)?;
                self.files.insert(first);
                (self.position.file, self.position.length) = (first, 0);
                self.open.insert(file)
            }
        };
        file.write_all(lines)?;
        self.position.length += lines.len() as u64;
        self.position.span.head = head;
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.open.as_ref().map_or(Ok(()), File::sync_data)
    }

    /// The lines that stand where these records should, up to the end of one file.
    pub(super) fn read(&self, from: u64, limit: usize) -> io::Result<Vec<String>> {
        let Span { base, head } = &self.position.span;
        let holder = self.files.range(..=from).next_back().filter(|_| base.seq < from && from <= head.seq);
        let Some(&first) = holder else { return Ok(Vec::new()) };
        let bytes = match fs::read(self.path(first)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            bytes => bytes?,
        };
        let end = self.files.range(from + 1..).next().copied().unwrap_or(head.seq + 1);
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', &bytes).map(|at| &bytes[std::mem::replace(&mut start, at + 1)..at]);
        let wanted = (first..end).zip(lines).filter(|(seq, _)| *seq >= from).take(limit);
        Ok(wanted.map(|(_, line)| String::from_utf8_lossy(line).into_owned()).collect())
    }

    /// Moves the base, and copies what remains of the file that it falls in to a new one. The old
    /// files stay until the new position is stored.
    pub(super) fn prune(&mut self, through: &Link) -> io::Result<()> {
        let Span { base, head } = &self.position.span;
        if through.seq <= base.seq || through.seq >= head.seq {
            return Ok(());
        }
        let first = through.seq + 1;
        if !self.files.contains(&first) {
            let rest: String = self.read(first, usize::MAX)?.into_iter().map(|line| line + "\n").collect();
            platform::write_atomically(&self.path(first), rest.as_bytes())?;
            platform::sync_folder(&self.folder)?;
            self.files.insert(first);
            if first > self.position.file {
                (self.position.file, self.position.length) = (first, rest.len() as u64);
                self.open = self.reopen().ok();
            }
        }
        self.position.span.base = through.clone();
        Ok(())
    }

    pub(super) fn remove_pruned(&mut self) -> io::Result<()> {
        let kept = self.files.split_off(&(self.position.span.base.seq + 1));
        std::mem::replace(&mut self.files, kept).into_iter().try_for_each(|first| fs::remove_file(self.path(first)))
    }
}
