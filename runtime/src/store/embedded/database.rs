//! The operations, on sled and the log's files.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write as _};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::log::{Log, Position};
use crate::model::{id, json, text};
use crate::platform;
use crate::store::backup::{self, Item, OWN};
use crate::store::interface::{Op, Reply, Span, Staged, StoreError, Transaction, Verdict, number};

const POSITION: &str = "~log";
/// Ids of transactions that may be sent again, kept far longer than any retry.
const APPLIED: &str = "~applied/";
const APPLIED_MS: u64 = 600_000;
/// Rows are small and few. sled's default is 1 GiB.
const CACHE_BYTES: u64 = 8 << 20;

/// Free space that even an urgent transaction leaves, since sled copes badly with a full disk.
const URGENT_RESERVE: u64 = 2 << 20;

pub(super) enum Fault {
    /// Nothing was changed.
    Refused(String),
    /// The database must be opened anew.
    Broken(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.0)
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

pub(super) struct Database {
    rows: sled::Db,
    log: Log,
    folder: PathBuf,
    reserve: u64,
    next_cleaning: Instant,
}

impl Database {
    pub(super) fn open(folder: &Path, reserve: u64) -> Result<Self, Fault> {
        let config = sled::Config::new().path(folder.join("rows")).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        // The last holder's threads may keep sled's own lock for a moment after it released ours.
        let deadline = Instant::now() + Duration::from_secs(3);
        let rows = loop {
            match config.open() {
                Err(error) if error.to_string().contains("could not acquire lock") && Instant::now() < deadline => {
                    std::thread::sleep(super::PAUSE);
                }
                opened => break opened?,
            }
        };
        let stored = rows.get(POSITION)?.map(|row| serde_json::from_slice::<Position>(&row)).transpose();
        let stored = stored.map_err(|_| Fault::Broken("the audit log's position is damaged".into()))?;
        let log = Log::open(folder.join("audit"), stored)?;
        Ok(Self { rows, log, folder: folder.into(), reserve, next_cleaning: Instant::now() })
    }

    pub(super) fn execute(&mut self, op: &Op) -> Result<Reply, Fault> {
        Ok(match op {
            Op::Get(key) => Reply::Value(self.rows.get(key)?.map(|value| value.to_vec())),
            Op::Scan { prefix, after, limit, values } => Reply::Rows(self.scan(prefix, after, *limit, *values)?),
            Op::Commit(transaction) => Reply::Verdict(self.commit([(transaction, false)].into_iter())?.remove(0)?),
            Op::Span => Reply::Span(self.log.position.span.clone()),
            Op::ReadLog { from, limit } => Reply::Lines(self.log.read(*from, *limit)?),
            Op::PruneLog(through) => {
                self.log.prune(through)?;
                self.apply(sled::Batch::default(), true)?;
                self.log.remove_pruned()?;
                Reply::Span(self.log.position.span.clone())
            }
            Op::Snapshot(path) => Reply::Span(self.snapshot(path)?),
            Op::Restore(path) => Reply::Span(self.restore(path)?),
        })
    }

    fn scan(&self, prefix: &str, after: &str, limit: usize, values: bool) -> Result<Vec<(String, Vec<u8>)>, Fault> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let mut rows = Vec::new();
        for row in self.rows.range::<&str, _>((start, Bound::Unbounded)).take(limit) {
            let (key, value) = row?;
            if !key.starts_with(prefix.as_bytes()) {
                break;
            }
            rows.push((String::from_utf8_lossy(&key).into_owned(), if values { value.to_vec() } else { Vec::new() }));
        }
        Ok(rows)
    }

    /// Judges each transaction in turn, then writes those that passed with one flush.
    pub(super) fn commit<'a>(
        &mut self,
        group: impl Iterator<Item = (&'a Transaction, bool)>,
    ) -> Result<Vec<Result<Verdict, StoreError>>, Fault> {
        let (mut pending, mut records, mut verdicts, mut durable) = (Staged::new(), Vec::new(), Vec::new(), false);
        let mut free = platform::free_space(&self.folder);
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
        let mut batch = self.stale_ids()?;
        for (key, value) in pending {
            match value {
                Some(value) => batch.insert(key.as_bytes(), value),
                None => batch.remove(key.as_bytes()),
            }
        }
        // The records reach the disk first, and count only once sled has the position after them.
        self.log.append(&records)?;
        self.apply(batch, durable || !records.is_empty())?;
        Ok(verdicts)
    }

    fn current(&self, pending: &Staged, key: &str) -> Result<Option<Vec<u8>>, Fault> {
        match pending.get(key) {
            Some(value) => Ok(value.clone()),
            None => Ok(self.rows.get(key)?.map(|value| value.to_vec())),
        }
    }

    fn stage(&self, transaction: &Transaction, pending: &mut Staged) -> Result<Verdict, Fault> {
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
        // sled rewrites a value's neighbours with it.
        match free.filter(|free| *free < reserve.saturating_add(4 * bytes)) {
            Some(free) => Err(StoreError(format!(
                "the disk that holds the store and the audit log is full ({} free, and `reserve` under [store] keeps {})",
                text::size(free),
                text::size(self.reserve)
            ))),
            None => Ok(()),
        }
    }

    /// Now and then, a batch that forgets old transaction ids.
    fn stale_ids(&mut self) -> Result<sled::Batch, Fault> {
        let mut batch = sled::Batch::default();
        if Instant::now() >= self.next_cleaning {
            self.next_cleaning = Instant::now() + Duration::from_secs(1);
            for row in self.rows.scan_prefix(APPLIED).take(50_000) {
                let (key, applied_at) = row?;
                if number::<u64>(&applied_at) + APPLIED_MS > id::now_ms() {
                    break;
                }
                batch.remove(key);
            }
        }
        Ok(batch)
    }

    fn apply(&mut self, mut batch: sled::Batch, flush: bool) -> Result<(), Fault> {
        batch.insert(POSITION, json::to_text(&self.log.position).into_bytes());
        self.rows.apply_batch(batch)?;
        if flush {
            self.rows.flush()?;
        }
        Ok(())
    }

    fn snapshot(&self, path: &Path) -> Result<Span, Fault> {
        let refused = |error: io::Error| Fault::Refused(format!("cannot write the snapshot: {error}"));
        let mut file = BufWriter::new(File::create(path).map_err(refused)?);
        for row in self.rows.range(..OWN) {
            let (key, value) = row?;
            writeln!(file, "{}", backup::row_line(&String::from_utf8_lossy(&key), &value)).map_err(refused)?;
        }
        file.flush().map_err(refused)?;
        Ok(self.log.position.span.clone())
    }

    fn restore(&mut self, path: &Path) -> Result<Span, Fault> {
        if self.log.position.span.head.seq > 0 || self.rows.range(..OWN).next().is_some() {
            return Err(Fault::Refused(backup::NOT_EMPTY.into()));
        }
        let file = File::open(path)?;
        self.check_room(platform::free_space(&self.folder), file.metadata()?.len() / 3, false)?;
        let mut batch = sled::Batch::default();
        // On an error the database is reopened, which drops whatever the log was given.
        backup::read(BufReader::new(file), |item| {
            match item {
                Item::Base(base) => self.log.start_after(base),
                Item::Row(key, value) => batch.insert(key.as_bytes(), value),
                Item::Record(line, link) => self.log.copy(line, link).map_err(|error| error.to_string())?,
                Item::Secret(..) => {}
            }
            Ok(())
        })
        .map_err(Fault::Broken)?;
        self.log.sync()?;
        self.apply(batch, true)?;
        Ok(self.log.position.span.clone())
    }
}
