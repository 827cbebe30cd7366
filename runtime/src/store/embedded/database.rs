//! The operations, on the store's files.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write as _};
use std::ops::Bound;
use std::path::Path;
use std::time::{Duration, Instant};

use super::FilesError;
use super::files::Files;
use crate::model::{id, text};
use crate::platform;
use crate::store::backup::{self, Item, OWN};
use crate::store::interface::{APPLIED, Op, Reply, SetUp, Span, Staged, StoreError, Transaction, Verdict, number};

/// How long an id is kept: far longer than any retry.
const APPLIED_MS: u64 = 600_000;

/// Free space that even an urgent transaction leaves, since sled copes badly with a full disk.
const URGENT_RESERVE: u64 = 2 << 20;

pub(super) struct Database {
    files: Files,
    reserve: u64,
    next_cleaning: Instant,
    /// Whether the rows or the log failed to follow a commit, and so must not be read.
    pub is_behind: bool,
}

impl Database {
    pub(super) fn new(files: Files, reserve: u64) -> Self {
        Self { files, reserve, next_cleaning: Instant::now(), is_behind: false }
    }

    pub(super) fn close(self) -> io::Result<()> {
        self.files.close()
    }

    pub(super) fn execute(&mut self, op: &Op) -> Result<Reply, FilesError> {
        Ok(match op {
            Op::Get(key) => Reply::Value(self.files.rows.db.get(key)?.map(|value| value.to_vec())),
            Op::Scan { prefix, after, limit, values } => Reply::Rows(self.scan(prefix, after, *limit, *values)?),
            Op::Commit(transaction) => Reply::Verdict(self.commit([(transaction, false)].into_iter())?.remove(0)?),
            Op::Span => Reply::Span(self.files.log.position.span.clone()),
            Op::ReadLog { from, limit } => Reply::Lines(self.files.log.read(*from, *limit)?),
            Op::PruneLog(through) => {
                self.files.log.prune(through)?;
                self.files.sync_log()?;
                self.files.log.remove_pruned()?;
                Reply::Span(self.files.log.position.span.clone())
            }
            Op::Snapshot(path) => Reply::Span(self.snapshot(path)?),
            Op::Restore(path, set_up) => Reply::Span(self.restore(path, set_up)?),
            Op::Recover { .. } => return Err(FilesError::Refused("the store is open".into())),
        })
    }

    fn scan(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
        values: bool,
    ) -> Result<Vec<(String, Vec<u8>)>, FilesError> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let mut rows = Vec::new();
        for row in self.files.rows.db.range::<&str, _>((start, Bound::Unbounded)).take(limit) {
            let (key, value) = row?;
            if !key.starts_with(prefix.as_bytes()) {
                break;
            }
            rows.push((String::from_utf8_lossy(&key).into_owned(), if values { value.to_vec() } else { Vec::new() }));
        }
        Ok(rows)
    }

    /// Judges each transaction in turn, then writes those that passed with one sync.
    pub(super) fn commit<'a>(
        &mut self,
        group: impl Iterator<Item = (&'a Transaction, bool)>,
    ) -> Result<Vec<Result<Verdict, StoreError>>, FilesError> {
        let mut pending = Staged::new();
        let mut records = Vec::new();
        let mut verdicts = Vec::new();
        let mut durable = false;
        let mut free = platform::free_space(&self.files.folder);
        for (transaction, remote) in group {
            let applied = format!("{APPLIED}{}", transaction.id);
            if self.current(&pending, &applied)?.is_some() {
                verdicts.push(Ok(Verdict::Committed));
                continue;
            }
            if let Err(full) = self.check_room(free, transaction.size(), transaction.urgent) {
                verdicts.push(Err(full));
                continue;
            }
            free = free.map(|free| free.saturating_sub(transaction.size()));
            let verdict = self.stage(transaction, &mut pending)?;
            if verdict == Verdict::Committed {
                records.extend(transaction.records.iter().map(String::as_str));
                durable |= transaction.durable;
                // The recorder sends a batch again, even within one process, and it has no check to stop that.
                if remote || (transaction.checks.is_empty() && !transaction.records.is_empty()) {
                    pending.insert(applied, Some(id::now_ms().to_string().into_bytes()));
                }
            }
            verdicts.push(Ok(verdict));
        }
        if pending.is_empty() && records.is_empty() {
            return Ok(verdicts);
        }
        self.forget_stale_ids(&mut pending)?;
        self.write(&pending, &records, durable)?;
        Ok(verdicts)
    }

    fn current(&self, pending: &Staged, key: &str) -> Result<Option<Vec<u8>>, FilesError> {
        match pending.get(key) {
            Some(value) => Ok(value.clone()),
            None => Ok(self.files.rows.db.get(key)?.map(|value| value.to_vec())),
        }
    }

    fn stage(&self, transaction: &Transaction, pending: &mut Staged) -> Result<Verdict, FilesError> {
        Ok(match transaction.stage(|key| self.current(pending, key))? {
            Ok(staged) => {
                pending.extend(staged);
                Verdict::Committed
            }
            Err(verdict) => verdict,
        })
    }

    fn check_room(&self, free: Option<u64>, bytes: u64, urgent: bool) -> Result<(), StoreError> {
        let reserve = if urgent { self.reserve.min(URGENT_RESERVE) } else { self.reserve };
        // It goes to the journal and to sled, which rewrites a value's neighbours with it.
        match free.filter(|free| *free < reserve.saturating_add(4 * bytes)) {
            Some(free) => Err(StoreError(format!(
                "the disk that holds the store and the audit log is full ({} free, and `reserve` under [store] keeps {})",
                text::size(free),
                text::size(self.reserve)
            ))),
            None => Ok(()),
        }
    }

    /// Now and then, deletes old transaction ids.
    fn forget_stale_ids(&mut self, pending: &mut Staged) -> Result<(), FilesError> {
        if Instant::now() >= self.next_cleaning {
            self.next_cleaning = Instant::now() + Duration::from_secs(1);
            for row in self.files.rows.db.scan_prefix(APPLIED).take(50_000) {
                let (key, applied_at) = row?;
                if number::<u64>(&applied_at) + APPLIED_MS > id::now_ms() {
                    break;
                }
                pending.insert(String::from_utf8_lossy(&key).into_owned(), None);
            }
        }
        Ok(())
    }

    fn write(&mut self, rows: &Staged, records: &[&str], durable: bool) -> io::Result<()> {
        let rows: Vec<_> = rows.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect();
        self.is_behind = self.files.commit(&rows, records, durable)?.is_err();
        Ok(())
    }

    fn snapshot(&self, path: &Path) -> Result<Span, FilesError> {
        let refused = |error: io::Error| FilesError::Refused(format!("cannot write the snapshot: {error}"));
        let mut file = BufWriter::new(File::create(path).map_err(refused)?);
        for row in self.files.rows.db.range(..OWN) {
            let (key, value) = row?;
            writeln!(file, "{}", backup::row_line(&String::from_utf8_lossy(&key), &value)).map_err(refused)?;
        }
        file.flush().map_err(refused)?;
        Ok(self.files.log.position.span.clone())
    }

    fn restore(&mut self, path: &Path, set_up: &SetUp) -> Result<Span, FilesError> {
        if self.files.log.position.span.head != set_up.head || self.files.rows.db.range(..OWN).next().is_some() {
            return Err(FilesError::Refused(backup::NOT_EMPTY.into()));
        }
        let file = File::open(path)?;
        self.check_room(platform::free_space(&self.files.folder), file.metadata()?.len() / 3, false)?;
        let mut rows = Staged::new();
        self.files.begin_import()?;
        // On an error the database is reopened, which drops whatever the log was given.
        backup::read(BufReader::new(file), |item| {
            match item {
                Item::Base(base) => self.files.log.start_after(base),
                Item::Row(key, value) => _ = rows.insert(key, Some(value)),
                Item::Record(line, link) => {
                    self.files.log.write(&format!("{line}\n"), link).map_err(|error| error.to_string())?
                }
                Item::Secret(..) => {}
            }
            Ok(())
        })
        .map_err(FilesError::Broken)?;
        self.files.log.sync()?;
        self.files.end_import();
        self.write(&rows, &set_up.records.iter().map(String::as_str).collect::<Vec<_>>(), true)?;
        Ok(self.files.log.position.span.clone())
    }
}
