//! The audit log's files. Each is named for its first record and only ever appended to; the journal
//! holds just the position and the newest records, so it stays small however long the log grows.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use bstr::io::BufReadExt;
use serde::{Deserialize, Serialize};

use crate::platform;
use crate::store::chain::Link;
use crate::store::interface::Span;

pub(super) const FOLDER: &str = "audit";
/// A file is closed at this size. Reading a record reads all before it in its file.
const FILE_BYTES: u64 = 2 << 20;
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The position at the last sync.
    pub synced: Position,
}

impl Log {
    /// The log up to `position`. The files are not changed, and may go on past it.
    pub(super) fn at(store: &Path, position: Position) -> io::Result<Self> {
        let folder = store.join(FOLDER);
        let mut files = BTreeSet::new();
        platform::create_folder_durably(&folder)?;
        for entry in fs::read_dir(&folder)? {
            files.extend(entry?.file_name().to_str().and_then(|name| name.strip_suffix(".jsonl")?.parse::<u64>().ok()));
        }
        let mut log = Self { folder, files, open: None, synced: position.clone(), position };
        log.open = log.reopen()?;
        Ok(log)
    }

    pub(super) fn has_files(store: &Path) -> io::Result<bool> {
        Ok(!Self::at(store, Position::default())?.files.is_empty())
    }

    /// The log up to the last record in its files, for a store that knows no more than `known` of it.
    pub(super) fn as_found(store: &Path, known: Option<Position>) -> io::Result<Self> {
        let found = Self::at(store, Position::default())?;
        let mut position = known.unwrap_or_default();
        let mut links = Vec::new();
        if let Some(&file) = found.files.last() {
            let mut length = 0;
            for line in fs::read(found.path(file))?.split_inclusive(|byte| *byte == b'\n') {
                length += line.len() as u64;
                let link = str::from_utf8(line).ok().and_then(|line| Link::claimed(line.strip_suffix('\n')?));
                links.extend(link.map(|(link, _)| (link, file, length)));
            }
        }
        if let Some((head, file, length)) = links.pop().filter(|(link, ..)| link.seq > position.span.head.seq) {
            position = Position { span: Span { head, ..position.span }, file, length };
        }
        let mut log = Self::at(store, position)?;
        log.drop_unsynced().map(|()| log)
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}.jsonl"))
    }

    /// The newest file, at the position. One that does not hold the last record there was damaged or
    /// tampered with, and is left as it is for `audit verify` to find.
    fn reopen(&self) -> io::Result<Option<File>> {
        let expected = self.position.span.head.line_end().concat();
        let mut found = vec![0; expected.len()];
        let opened = File::options().read(true).write(true).open(self.path(self.position.file)).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.position.length.saturating_sub(expected.len() as u64)))?;
            file.read_exact(&mut found).map(|()| file)
        });
        match opened {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => Ok(None),
            opened => Ok(Some(opened?).filter(|_| found == expected.as_bytes())),
        }
    }

    /// What the files hold past the position.
    pub(super) fn unsynced_lines(&self) -> io::Result<String> {
        let mut lines = Vec::new();
        if let Some(mut file) = self.open.as_ref() {
            file.read_to_end(&mut lines)?;
        }
        for first in self.files.range(self.position.file + 1..) {
            lines.extend(fs::read(self.path(*first))?);
        }
        Ok(String::from_utf8_lossy(&lines).into_owned())
    }

    /// Cuts the files back to the position.
    pub(super) fn drop_unsynced(&mut self) -> io::Result<()> {
        for first in self.files.split_off(&(self.position.file + 1)) {
            fs::remove_file(self.path(first))?;
        }
        let Some(file) = &mut self.open else { return Ok(()) };
        if file.metadata()?.len() > self.position.length {
            file.set_len(self.position.length)?;
        }
        file.seek(SeekFrom::End(0)).map(drop)
    }

    /// Makes an empty log continue one whose start was pruned.
    pub(super) fn start_after(&mut self, base: Link) {
        self.position.span = Span { head: base.clone(), base };
    }

    /// Adds lines that are chained already and end at `head`, without waiting for the disk.
    pub(super) fn write(&mut self, lines: &str, head: Link) -> io::Result<()> {
        let file = match &mut self.open {
            _ if lines.is_empty() => return Ok(()),
            Some(file) if self.position.length < FILE_BYTES => file,
            _ => {
                self.sync()?;
                let first = self.position.span.head.seq + 1;
                let file = File::create(self.path(first))?;
                platform::sync_folder(&self.folder)?;
                self.files.insert(first);
                self.position.file = first;
                self.position.length = 0;
                self.open.insert(file)
            }
        };
        file.write_all(lines.as_bytes())?;
        self.position.length += lines.len() as u64;
        self.position.span.head = head;
        Ok(())
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.open.as_ref().map_or(Ok(()), File::sync_data)?;
        self.synced = self.position.clone();
        Ok(())
    }

    /// Shows `visit` every line of every file, whether or not it stands where it should.
    pub(super) fn each_line(&self, mut visit: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut texts = self.files.iter().map(|first| fs::read(self.path(*first)));
        texts.try_for_each(|bytes| String::from_utf8_lossy(&bytes?).lines().try_for_each(&mut visit))
    }

    pub(super) fn verifies(&self) -> io::Result<bool> {
        let Span { base, head } = &self.position.span;
        let mut at = base.clone();
        while at.seq < head.seq {
            let lines = self.read(at.seq + 1, usize::MAX)?;
            if lines.is_empty() || lines.iter().any(|line| at.follow(line).is_err()) {
                return Ok(false);
            }
        }
        Ok(at == *head)
    }

    /// Moves the files into another folder. The chain goes on from their last record.
    pub(super) fn move_to(&mut self, other: &Path) -> io::Result<()> {
        self.open = None;
        fs::rename(&self.folder, other.join(FOLDER))?;
        platform::sync_folder(other)?;
        platform::create_folder_durably(&self.folder)?;
        self.files.clear();
        self.start_after(self.position.span.head.clone());
        Ok(())
    }

    /// The lines that stand where these records should, up to the end of one file.
    pub(super) fn read(&self, from: u64, limit: usize) -> io::Result<Vec<String>> {
        let Span { base, head } = &self.position.span;
        let holder = self.files.range(..=from).next_back().filter(|_| base.seq < from && from <= head.seq);
        let Some(&first) = holder else { return Ok(Vec::new()) };
        let mut file = match File::open(self.path(first)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            file => BufReader::with_capacity(READ_BYTES, file?),
        };
        let end = self.files.range(from + 1..).next().copied().unwrap_or(head.seq + 1);
        let wanted = from..end.min(from.saturating_add(limit as u64));
        let mut lines = Vec::new();
        let mut seq = first;
        file.for_byte_line_with_terminator(|line| {
            let whole = line.strip_suffix(b"\n").filter(|_| wanted.contains(&seq));
            lines.extend(whole.map(|line| line.to_str_lossy().into_owned()));
            seq += 1;
            Ok(seq < wanted.end)
        })?;
        Ok(lines)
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
            self.files.insert(first);
            if first > self.position.file {
                self.position.file = first;
                self.position.length = rest.len() as u64;
                self.open = self.reopen()?;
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
