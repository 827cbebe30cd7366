//! The narrow interface that every back end implements.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::chain::Link;
use crate::model::{Code, Failure, id, json, limits};

/// The store cannot be used just now. The text says why, and what to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StoreError(pub String);

impl StoreError {
    /// A commit that was sent may have landed without its answer.
    pub(super) fn unanswered(why: &str, in_doubt: bool) -> Self {
        Self(format!("{why}{}", if in_doubt { " (what was being written may have been stored)" } else { "" }))
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self(format!("the store's files cannot be used: {error}"))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(Code::Unavailable, format!("{error}. Try again later."))
    }
}

/// What a key held when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen(Option<[u8; 32]>);

impl Seen {
    pub(crate) fn of(value: Option<&[u8]>) -> Self {
        Self(value.map(|value| Sha256::digest(value).into()))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Write {
    Put(Vec<u8>),
    Delete,
    /// Adds to a decimal counter that starts at zero, unless that would leave it above `most`.
    /// Unlike a read and a write, two of these never conflict.
    Add {
        amount: i64,
        most: i64,
    },
}

/// Checks, writes and audit records that take effect together or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Transaction {
    /// Makes sending it again safe, when the answer was lost.
    pub(super) id: String,
    pub(super) checks: Vec<(String, Seen)>,
    pub(super) writes: Vec<(String, Write)>,
    /// JSON objects, which the back end numbers and chains.
    pub(super) records: Vec<String>,
    /// Whether it is on disk before it is acknowledged. Only what may be lost in a crash is not.
    pub(super) durable: bool,
    /// Whether it may use the disk space that is kept in reserve: it revokes, ends a call, or makes room.
    pub(super) urgent: bool,
}

impl Transaction {
    pub(crate) fn new() -> Self {
        Self {
            id: id::unique(),
            checks: Vec::new(),
            writes: Vec::new(),
            records: Vec::new(),
            durable: true,
            urgent: false,
        }
    }

    pub(crate) fn check(&mut self, key: impl Into<String>, seen: Seen) -> &mut Self {
        self.checks.push((key.into(), seen));
        self
    }

    pub(crate) fn write(&mut self, key: impl Into<String>, write: Write) -> &mut Self {
        self.writes.push((key.into(), write));
        self
    }

    pub(crate) fn put(&mut self, key: impl Into<String>, row: &impl Serialize) -> &mut Self {
        self.write(key, Write::Put(json::to_text(row).into_bytes()))
    }

    /// The keys whose present values decide how it ends.
    pub(super) fn keys_read(&self) -> impl Iterator<Item = &str> {
        let counters = self.writes.iter().filter(|(_, write)| matches!(write, Write::Add { .. })).map(|(key, _)| key);
        self.checks.iter().map(|(key, _)| key).chain(counters).map(String::as_str)
    }

    /// What it would write, given the `current` value of each key that it reads; or why it may not.
    pub(super) fn stage<E>(
        &self,
        current: impl Fn(&str) -> Result<Option<Vec<u8>>, E>,
    ) -> Result<Result<Staged, Verdict>, E> {
        for (key, seen) in &self.checks {
            if Seen::of(current(key)?.as_deref()) != *seen {
                return Ok(Err(Verdict::Changed(key.clone())));
            }
        }
        let mut staged = Staged::new();
        for (key, write) in &self.writes {
            let value = match *write {
                Write::Put(ref value) => Some(value.clone()),
                Write::Delete => None,
                Write::Add { amount, most } => {
                    let before = staged.get(key).cloned().map_or_else(|| current(key), Ok)?;
                    let after = before.map_or(0, |text| number::<i64>(&text)).saturating_add(amount);
                    if amount >= 0 && after > most {
                        return Ok(Err(Verdict::Exceeded(key.clone())));
                    }
                    if amount == 0 {
                        continue;
                    }
                    (after != 0).then(|| after.to_string().into_bytes())
                }
            };
            staged.insert(key.clone(), value);
        }
        Ok(Ok(staged))
    }

    /// The bytes that it writes.
    pub(super) fn size(&self) -> u64 {
        let rows = self
            .writes
            .iter()
            .map(|(key, write)| key.len() + if let Write::Put(value) = write { value.len() } else { 0 });
        rows.chain(self.records.iter().map(String::len)).sum::<usize>() as u64
    }

    /// A transaction of records that are JSON text already.
    pub(crate) fn of_records(records: Vec<String>) -> Self {
        Self { records, ..Self::new() }
    }

    pub(crate) fn record(&mut self, record: &super::audit::Record) -> &mut Self {
        self.records.push(json::to_text(record));
        self
    }
}

/// Where the embedded store keeps the ids of transactions that may be sent again.
pub(super) const APPLIED: &str = "~applied/";

/// Writes that are accepted but not yet applied. `None` deletes.
pub(super) type Staged = HashMap<String, Option<Vec<u8>>>;

pub(super) fn number<T: std::str::FromStr + Default>(text: &[u8]) -> T {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// How a transaction ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Committed,
    /// This key no longer holds what was seen.
    Changed(String),
    /// This counter would pass its limit.
    Exceeded(String),
}

/// The ends of the log: it holds the records after `base`, through `head`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub base: Link,
    pub head: Link,
}

/// The log of a home that has only been set up. A restore replaces it, and chains its records after the backup's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SetUp {
    pub head: Link,
    pub records: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    Get(String),
    /// Rows with this prefix, in order, after a key. Without `values`, each comes back empty.
    Scan {
        prefix: String,
        after: String,
        limit: usize,
        values: bool,
    },
    Commit(Transaction),
    Span,
    /// Up to `limit` records from this number on. Fewer may come back even if more exist.
    ReadLog {
        from: u64,
        limit: usize,
    },
    /// Drops the records through this one.
    PruneLog(Link),
    /// Writes every row, as of one moment, to a file, and returns the log's span at that moment.
    Snapshot(PathBuf),
    /// Fills a store that has no rows from a backup file.
    Restore(PathBuf, SetUp),
    /// Makes a damaged store usable again.
    Recover {
        actor: Option<String>,
    },
}

impl Op {
    pub(super) fn time_limit(&self) -> Duration {
        match self {
            Self::Snapshot(_) | Self::Restore(..) | Self::PruneLog(_) | Self::Recover { .. } => {
                Duration::from_secs(3_600)
            }
            _ => limits::STORE_TIME,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Value(Option<Vec<u8>>),
    Rows(Vec<(String, Vec<u8>)>),
    Verdict(Verdict),
    Span(Span),
    Lines(Vec<String>),
    Recovered(Recovered),
}

/// What a recovery did. For a sound store, nothing.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recovered {
    /// Given if changes may have been lost.
    pub revoked_tokens: Option<u64>,
    /// Whether the audit log did not verify, and starts anew.
    pub moved_log: bool,
    /// Where the damaged files are.
    pub kept_in: PathBuf,
}

#[async_trait::async_trait]
pub(super) trait Backend: Send + Sync {
    /// Runs one operation atomically, as if no other ran beside it in any process.
    async fn execute(&self, op: Arc<Op>) -> Result<Reply, StoreError>;

    /// This process's name, for rows that say who runs a call.
    fn process(&self) -> &str;

    /// Whether the named process still exists. When in doubt, it does.
    async fn is_alive(&self, process: &str) -> bool;

    /// Holds nothing that other processes need until `pause` has ended.
    async fn release_during(&self, pause: BoxFuture<'_, ()>) {
        pause.await;
    }

    async fn close(&self);
}

/// Rounds of read, change and commit before contention is reported. Some writer wins each round.
pub(super) const ATTEMPTS: usize = 200;

pub(super) fn contended() -> StoreError {
    StoreError("too many writers are changing the same row".into())
}

pub(super) fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(value).map_err(|_| damaged_row(key))
}

pub(super) fn damaged_row(key: &str) -> StoreError {
    StoreError(format!("the stored row {key} is damaged; restore a backup"))
}
