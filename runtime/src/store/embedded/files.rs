//! The journal, the rows and the audit log, written as one.

use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::journal::{Head, Journal, Kind};
use super::log::{Log, Position};
use super::rows::{Rows, Seal};
use super::witness::Witness;
use crate::store::chain::Link;

/// Rows that a commit copies into a new journal file at the least. It bounds how long others wait for that.
const COPY_BYTES: usize = 256 << 10;
/// The buffer for a commit's records is kept up to this size. Making it anew leaves the allocator holding several.
const SPARE_BYTES: usize = 2 << 20;

pub(super) struct Files {
    pub folder: PathBuf,
    pub rows: Rows,
    pub log: Log,
    journal: Journal,
    witness: Witness,
    may_be_sealed: bool,
    spare_lines: Vec<u8>,
}

pub(super) fn journal_folder(store: &Path) -> PathBuf {
    store.join("journal")
}

impl Files {
    /// `rows` and `log` must stand where the journal does.
    pub(super) fn resume(folder: &Path, rows: Rows, log: Log, journal: Journal) -> io::Result<Self> {
        Ok(Self {
            witness: Witness::open(folder)?,
            folder: folder.into(),
            rows,
            log,
            journal,
            may_be_sealed: true,
            spare_lines: Vec::new(),
        })
    }

    /// Writes a new journal from the rows and the log, with entries numbered after `number`.
    pub(super) fn with_new_journal(folder: &Path, rows: Rows, mut log: Log, number: u64) -> io::Result<Self> {
        log.sync()?;
        let last_record = log.position.span.head.clone();
        let head =
            Head { number, last_record, synced_log: log.synced.clone(), importing: false, log_replaced_after: 0 };
        let mut files = Self::resume(folder, rows, log, Journal::start(journal_folder(folder), head)?)?;
        while files.copy_rows(COPY_BYTES)? {}
        Ok(files)
    }

    /// Writes rows and records, all or none. If `durable`, they are on disk when it returns.
    pub(super) fn write(&mut self, rows: &[(&str, Option<&[u8]>)], records: &[&str], durable: bool) -> io::Result<()> {
        self.commit(rows, records, durable)?
    }

    /// As `write`. The inner error came after the commit, which stands: the files must be opened anew.
    pub(super) fn commit(
        &mut self,
        rows: &[(&str, Option<&[u8]>)],
        records: &[&str],
        durable: bool,
    ) -> io::Result<io::Result<()>> {
        let mut last_record = self.log.position.span.head.clone();
        let mut lines = std::mem::take(&mut self.spare_lines);
        lines.reserve(records.iter().map(|record| record.len() + 100).sum());
        records.iter().for_each(|record| last_record.append(record, &mut lines));
        let lines = String::from_utf8(lines).map_err(io::Error::other)?;
        self.journal.head.last_record = last_record.clone();
        self.journal.head.synced_log = self.log.synced.clone();
        let written = self.append_commit(rows, &lines)?;
        // The log's files must never be ahead of the journal, which would look like a loss.
        let is_synced = durable || !records.is_empty();
        if is_synced {
            let unknown = |error| io::Error::other(format!("{error}, so the change may or may not have been made"));
            self.journal.sync().map_err(unknown)?;
        }
        let noted = if is_synced { self.witness.note(self.journal.head.number) } else { Ok(()) };
        let followed = noted.and_then(|()| self.follow(rows, &lines, last_record, written));
        self.spare_lines = lines.into_bytes();
        self.spare_lines.clear();
        self.spare_lines.shrink_to(SPARE_BYTES);
        Ok(followed)
    }

    /// Brings the log and the rows up to an entry of `written` bytes.
    fn follow(
        &mut self,
        rows: &[(&str, Option<&[u8]>)],
        lines: &str,
        last_record: Link,
        written: usize,
    ) -> io::Result<()> {
        self.log.write(lines, last_record)?;
        self.rows.apply(rows)?;

        if self.journal.is_due_for_next_file() {
            self.sync_log()?;
            self.journal = Journal::start(journal_folder(&self.folder), self.journal.head.clone())?;
        }
        // Faster than rows can be added, so that the copy ends.
        self.copy_rows(COPY_BYTES.max(2 * written)).map(drop)
    }

    fn append_commit(&mut self, rows: &[(&str, Option<&[u8]>)], lines: &str) -> io::Result<usize> {
        if self.may_be_sealed {
            Seal::remove(&self.folder)?;
            self.may_be_sealed = false;
        }
        self.journal.append(Kind::Commit, rows.to_vec(), lines)
    }

    pub(super) fn sync_journal(&mut self) -> io::Result<()> {
        self.journal.sync()?;
        self.witness.note(self.journal.head.number)
    }

    /// Puts the log's files on disk, and says so in the journal.
    pub(super) fn sync_log(&mut self) -> io::Result<()> {
        self.log.sync()?;
        self.journal.head.synced_log = self.log.synced.clone();
        self.append_commit(&[], "")?;
        self.sync_journal()
    }

    /// Empties the log, whose files are about to get records that the journal lacks.
    pub(super) fn begin_import(&mut self) -> io::Result<()> {
        self.log = Log::at(&self.folder, Position::default())?;
        self.journal.head.importing = true;
        self.journal.head.log_replaced_after = self.journal.head.number;
        self.journal.head.last_record = Link::default();
        self.sync_log()?;
        self.log.drop_unsynced()
    }

    /// The next write ends the import.
    pub(super) fn end_import(&mut self) {
        self.journal.head.importing = false;
    }

    /// Copies about `bytes` of rows into a journal file that lacks some. Returns whether it still does.
    fn copy_rows(&mut self, bytes: usize) -> io::Result<bool> {
        let Some(cursor) = self.journal.copy_cursor() else { return Ok(false) };
        let mut copied = Vec::new();
        let mut size = 0;
        let mut kind = Kind::LastCopy;
        for row in self.rows.db.range::<&str, _>((cursor.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)) {
            if size >= bytes {
                kind = Kind::Copy;
                break;
            }
            let (key, value) = row?;
            size += key.len() + value.len();
            copied.push((String::from_utf8_lossy(&key).into_owned(), value));
        }
        self.journal.append(kind, copied.iter().map(|(key, value)| (key.as_str(), Some(&value[..]))).collect(), "")?;
        if kind == Kind::LastCopy {
            self.sync_journal()?;
            self.journal.remove_other_files()?;
        }
        Ok(kind == Kind::Copy)
    }

    /// Leaves the files so that the next holder need rebuild nothing.
    pub(super) fn close(mut self) -> io::Result<()> {
        if self.journal.head.synced_log != self.log.position {
            self.sync_log()?;
        }
        self.sync_journal()?;
        self.rows.close(self.journal.head)
    }
}
