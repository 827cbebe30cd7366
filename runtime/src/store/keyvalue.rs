//! Guests' keys. A call keeps its writes to itself, and they land in the transaction that ends the call.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::interface::{Seen, Verdict, Write, damaged_row};
use super::{Store, StoreError, Transaction};
use crate::model::{Code, Failure, limits, text};

/// What a key costs against the quota beside its name and value, so that empty keys count too.
const KEY_OVERHEAD: usize = 64;
/// Keys in one page of a listing.
const PAGE: usize = 1_000;

fn capability_prefix(capability: &str) -> String {
    format!("keys/{capability}/")
}

/// Why a guest's operation was refused. The guest can handle it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("{0}")]
    Limit(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// One call's view of the keys of a capability and tenant.
pub(crate) struct KeyTransaction {
    store: Store,
    /// Under it: `bytes`, the quota used; `changes`, which counts keys made and deleted; `k/<key>`.
    space: String,
    quota: i64,
    /// Rows that the guest's writes may depend on, as first seen.
    reads: HashMap<String, Seen>,
    writes: BTreeMap<String, Option<Vec<u8>>>,
    written_bytes: usize,
    /// Where each page of a listing starts.
    cursors: Vec<String>,
    /// Whether it ran earlier, in an overlay.
    is_held: bool,
}

/// What a call has read and written of its keys, as it is stored until a person decides.
#[derive(Serialize, Deserialize)]
pub(crate) struct HeldKeys {
    reads: HashMap<String, Seen>,
    /// In base64.
    writes: BTreeMap<String, Option<String>>,
}

pub(crate) struct KeyChange {
    pub name: String,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl KeyTransaction {
    pub(crate) fn new(store: Store, capability: &str, tenant: Option<&str>, quota: u64) -> Self {
        Self {
            store,
            space: format!("{}@{}/", capability_prefix(capability), text::segment(tenant.unwrap_or_default())),
            quota: i64::try_from(quota).unwrap_or(i64::MAX),
            reads: HashMap::new(),
            writes: BTreeMap::new(),
            written_bytes: 0,
            cursors: Vec::new(),
            is_held: false,
        }
    }

    /// What is to be stored, and what it would change. A call that failed keeps none of its writes.
    pub(crate) async fn hold(mut self, has_succeeded: bool) -> Result<(HeldKeys, Vec<KeyChange>), StoreError> {
        let mut writes = BTreeMap::new();
        let mut changes = Vec::new();
        for (row, after) in std::mem::take(&mut self.writes).into_iter().filter(|_| has_succeeded) {
            let before = self.read(row.clone()).await?;
            if before == after {
                continue;
            }
            let (bucket, key) = row[self.space.len() + "k/".len()..].split_once('/').unwrap_or_default();
            let name = if bucket.is_empty() { key.into() } else { format!("{}: {key}", text::unsegment(bucket)) };
            writes.insert(row, after.as_ref().map(|value| BASE64_STANDARD.encode(value)));
            changes.push(KeyChange { name, before, after });
        }
        Ok((HeldKeys { reads: self.reads, writes }, changes))
    }

    /// Takes up what was held, in the place of a run.
    pub(crate) fn resume(self, HeldKeys { reads, writes }: HeldKeys) -> Result<Self, StoreError> {
        let decode = |(row, value): (String, Option<String>)| {
            let value = value.map(|value| BASE64_STANDARD.decode(value)).transpose().map_err(|_| damaged_row(&row))?;
            Ok((row, value))
        };
        Ok(Self {
            reads,
            writes: writes.into_iter().map(decode).collect::<Result<_, StoreError>>()?,
            is_held: true,
            ..self
        })
    }

    pub(super) fn is_held(&self) -> bool {
        self.is_held
    }

    fn row(&self, bucket: &str, key: &str) -> Result<String, KeyError> {
        if bucket.len() + key.len() > limits::KEY_BYTES {
            return Err(KeyError::Limit(format!("a key and its bucket's name may have {} bytes", limits::KEY_BYTES)));
        }
        if self.reads.len() + self.writes.len() + self.cursors.len() >= limits::CALL_KEYS {
            return Err(KeyError::Limit(format!("one call may read and write {} keys", limits::CALL_KEYS)));
        }
        Ok(format!("{}k/{}/{key}", self.space, text::segment(bucket)))
    }

    async fn read(&mut self, row: String) -> Result<Option<Vec<u8>>, StoreError> {
        let value = self.store.get(&row).await?;
        self.reads.entry(row).or_insert_with(|| Seen::of(value.as_deref()));
        Ok(value)
    }

    pub(crate) async fn get(&mut self, bucket: &str, key: &str) -> Result<Option<Vec<u8>>, KeyError> {
        let row = self.row(bucket, key)?;
        match self.writes.get(&row) {
            Some(value) => Ok(value.clone()),
            None => Ok(self.read(row).await?),
        }
    }

    /// Sets a key, or with `None` deletes it.
    pub(crate) fn set(&mut self, bucket: &str, key: &str, value: Option<Vec<u8>>) -> Result<(), KeyError> {
        let row = self.row(bucket, key)?;
        let length = |value: &Option<Vec<u8>>| value.as_ref().map_or(0, Vec::len);
        let written = self.written_bytes - self.writes.get(&row).map_or(0, length) + length(&value);
        for (size, most, what) in [
            (length(&value), limits::VALUE_BYTES, "a value may have"),
            (written, limits::CALL_VALUE_BYTES, "one call may write"),
        ] {
            if size > most {
                return Err(KeyError::Limit(format!("{what} {}", text::size(most as u64))));
            }
        }
        self.written_bytes = written;
        self.writes.insert(row, value);
        Ok(())
    }

    /// A page of keys in order, this call's writes included, and the cursor of the next.
    pub(crate) async fn list(
        &mut self,
        bucket: &str,
        cursor: Option<u64>,
    ) -> Result<(Vec<String>, Option<u64>), KeyError> {
        let prefix = self.row(bucket, "")?;
        let after = match cursor {
            None => String::new(),
            Some(cursor) => {
                let known = usize::try_from(cursor).ok().and_then(|index| self.cursors.get(index));
                known
                    .cloned()
                    .ok_or_else(|| KeyError::Limit("a cursor holds only within the call that got it".into()))?
            }
        };
        self.read(format!("{}changes", self.space)).await?;
        let mut rows: BTreeSet<String> =
            self.store.scan(&prefix, &after, PAGE, false).await?.into_iter().map(|(key, _)| key).collect();
        let end = rows.last().filter(|_| rows.len() == PAGE).cloned();
        let in_page =
            |row: &String| row.starts_with(&prefix) && *row > after && end.as_ref().is_none_or(|end| row <= end);
        for (row, value) in self.writes.iter().filter(|(row, _)| in_page(row)) {
            if value.is_some() {
                rows.insert(row.clone())
            } else {
                rows.remove(row)
            };
        }
        let next = end.map(|end| {
            self.cursors.push(end);
            self.cursors.len() as u64 - 1
        });
        Ok((rows.into_iter().map(|row| row[prefix.len()..].to_owned()).collect(), next))
    }

    /// Adds the writes, and checks on everything that was read. A call that wrote nothing can lose
    /// no update, so it adds nothing, unless it was held.
    pub(super) async fn stage(&self, transaction: &mut Transaction) -> Result<(), StoreError> {
        if self.writes.is_empty() && !self.is_held {
            return Ok(());
        }
        for (row, seen) in &self.reads {
            transaction.check(row, *seen);
        }
        let mut growth = 0;
        let mut changes = 0;
        for (row, value) in &self.writes {
            let before = self.store.get_patiently(row).await?;
            let cost = |value: &Option<Vec<u8>>| {
                value.as_ref().map_or(0, |value| (row.len() - self.space.len() + value.len() + KEY_OVERHEAD) as i64)
            };
            growth += cost(value) - cost(&before);
            changes += i64::from(value.is_some() != before.is_some());
            // This check only keeps the quota exact: if it alone fails, staging is repeated.
            transaction
                .check(row, Seen::of(before.as_deref()))
                .write(row, value.clone().map_or(Write::Delete, Write::Put));
        }
        for (counter, amount, most) in [("bytes", growth, self.quota), ("changes", changes, i64::MAX)] {
            if amount != 0 {
                transaction.write(format!("{}{counter}", self.space), Write::Add { amount, most });
            }
        }
        Ok(())
    }

    /// What a refused transaction means for the call, unless it should simply be staged again.
    pub(super) fn failure(&self, verdict: &Verdict) -> Option<Failure> {
        match verdict {
            Verdict::Changed(row) if self.reads.contains_key(row) => Some(Failure::new(
                Code::Conflict,
                "another call changed keys that this one had read, so none of its keys were written. \
                 Call again, with a new request id if it had one.",
            )),
            Verdict::Exceeded(row) if row.starts_with(&self.space) => Some(Failure::new(
                Code::TooLarge,
                format!(
                    "the tool's key-value store would pass its quota of {}, so none of this call's keys were written. \
                     Delete some, or raise `quota` under [keyvalue] in the policy.",
                    text::size(self.quota.unsigned_abs())
                ),
            )),
            _ => None,
        }
    }
}

impl Store {
    /// Deletes every tenant's keys of a capability, once `save` has put them somewhere safe, as
    /// the rows of a backup. It is not called if there are none.
    pub(crate) async fn retire_keys(
        &self,
        capability: &str,
        save: impl FnOnce(&str) -> std::io::Result<()>,
    ) -> Result<(), StoreError> {
        let mut transaction = Transaction::new();
        let mut rows = String::new();
        for (key, _) in self.scan_all(&capability_prefix(capability), false).await? {
            if let Some(value) = self.get(&key).await? {
                rows += &super::backup::row_line(&key, &value);
                rows.push('\n');
            }
            transaction.write(key, Write::Delete);
        }
        if !rows.is_empty() {
            save(&rows)?;
            self.commit(transaction).await?;
        }
        Ok(())
    }
}
