//! Choosing a back end, and its operations as methods.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::chain::Link;
use super::embedded::{Embedded, ReadOnly};
use super::interface::{
    APPLIED, ATTEMPTS, Backend, Op, Recovered, Reply, Seen, SetUp, Span, StoreError, Transaction, Verdict, Write,
    contended, decode,
};
use super::postgres::Postgres;
use crate::config::{Home, Settings, Variables};
use crate::model::{json, limits};

/// A handle on the home's one store, which all of its processes share.
#[derive(Clone)]
pub(crate) struct Store {
    pub(super) backend: Arc<dyn Backend>,
    /// Ids of the calls and approvals that this process has a row for, and is still working on.
    pub(super) claimed: Arc<Mutex<HashSet<String>>>,
    /// Whether other homes may use it too.
    pub(super) is_shared: bool,
    /// Who is named in the records that this handle commits.
    actor: Option<Arc<str>>,
}

/// Runs an operation and unwraps the kind of reply that it has.
macro_rules! ask {
    ($store:expr, $op:expr => $reply:ident) => {
        match $store.backend.execute(Arc::new($op)).await? {
            Reply::$reply(value) => Ok(value),
            _ => Err(StoreError("the store gave the wrong kind of answer".into())),
        }
    };
}

/// Audit records that can be sent again, without a copy, and land only once.
pub(crate) struct Batch(Arc<Op>);

impl Batch {
    /// The records are JSON text already. The sender's `last` batch has landed, so its id is forgotten: thirty of
    /// them a second would fill the store's cache.
    pub(crate) fn new(records: Vec<String>, last: &mut Option<String>) -> Self {
        let mut transaction = Transaction::of_records(records);
        if !transaction.records.is_empty()
            && let Some(last) = last.replace(transaction.id.clone())
        {
            transaction.write(format!("{APPLIED}{last}"), Write::Delete);
        }
        Self(Arc::new(Op::Commit(transaction)))
    }
}

const PAUSE: Duration = Duration::from_millis(100);

fn row_of<T: DeserializeOwned>(key: &str, value: Option<Vec<u8>>) -> Result<(Option<T>, Seen), StoreError> {
    Ok((value.as_deref().map(|value| decode(key, value)).transpose()?, Seen::of(value.as_deref())))
}

impl Store {
    pub(crate) async fn open(home: &Home, settings: &Settings) -> Result<Self, StoreError> {
        if settings.store.url.is_none() && home.is_read_only() {
            return Err(ReadOnly::refusal());
        }
        let unusable = |error| StoreError(format!("cannot use {}: {error}", home.state().display()));
        home.prepare_state().map_err(unusable)?;
        let Some(url) = &settings.store.url else {
            return Ok(Self::on(Embedded::open(&home.state(), settings.store.reserve.0).await?));
        };
        let url = Variables::fill(home, url).map_err(|error| StoreError(error.to_string()))?;
        let database = Postgres::open(&url, settings.store.connections.get() as usize, &home.root).await?;
        Ok(Self { is_shared: true, ..Self::on(database) })
    }

    /// The embedded store of a home that cannot be written, as it stands now.
    pub(crate) async fn open_read_only(home: &Home) -> Result<Self, StoreError> {
        ReadOnly::open(&home.state()).await.map(Self::on)
    }

    fn on(backend: impl Backend + 'static) -> Self {
        Self { backend: Arc::new(backend), claimed: Arc::default(), is_shared: false, actor: None }
    }

    /// The same store, for changes that someone makes.
    pub(crate) fn acting_as(&self, actor: &str) -> Self {
        Self { actor: Some(actor.into()), ..self.clone() }
    }

    pub(super) fn is_acting(&self) -> bool {
        self.actor.is_some()
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub(crate) async fn close(&self) {
        self.backend.close().await;
    }

    /// Lets the other processes go on without this one until `pause` has ended.
    pub(crate) async fn release_during(&self, pause: impl Future<Output = ()> + Send) {
        self.backend.release_during(Box::pin(pause)).await;
    }

    pub(crate) async fn recover(&self) -> Result<Recovered, StoreError> {
        ask!(self, Op::Recover { actor: self.actor.as_deref().map(Into::into) } => Recovered)
    }

    pub(super) async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        ask!(self, Op::Get(key.into()) => Value)
    }

    /// As `get`, for the end of a call, which waits out a database's restart.
    pub(super) async fn get_patiently(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let since = Instant::now();
        loop {
            match self.get(key).await {
                Err(_) if since.elapsed() < limits::STORE_TIME => tokio::time::sleep(PAUSE).await,
                got => return got,
            }
        }
    }

    pub(super) async fn row_patiently<T: DeserializeOwned>(&self, key: &str) -> Result<(Option<T>, Seen), StoreError> {
        row_of(key, self.get_patiently(key).await?)
    }

    /// A JSON row, and what to check for it to be unchanged.
    pub(super) async fn row<T: DeserializeOwned>(&self, key: &str) -> Result<(Option<T>, Seen), StoreError> {
        row_of(key, self.get(key).await?)
    }

    pub(super) async fn scan(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
        values: bool,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        ask!(self, Op::Scan { prefix: prefix.into(), after: after.into(), limit, values } => Rows)
    }

    /// Every row with this prefix.
    pub(super) async fn scan_all(&self, prefix: &str, values: bool) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        const PAGE: usize = 1_000;
        let mut rows: Vec<(String, Vec<u8>)> = Vec::new();
        loop {
            let page = self.scan(prefix, rows.last().map_or("", |(key, _)| key), PAGE, values).await?;
            let last = page.len() < PAGE;
            rows.extend(page);
            if last {
                return Ok(rows);
            }
        }
    }

    pub(crate) async fn commit(&self, mut transaction: Transaction) -> Result<Verdict, StoreError> {
        if let Some(actor) = &self.actor {
            // Each record is a JSON object with at least one member.
            let member = format!(",\"actor\":{}", json::to_text(actor));
            transaction.records.iter_mut().for_each(|record| record.insert_str(record.len() - 1, &member));
        }
        ask!(self, Op::Commit(transaction) => Verdict)
    }

    pub(crate) async fn append(&self, batch: &Batch) -> Result<(), StoreError> {
        self.backend.execute(batch.0.clone()).await.map(drop)
    }

    /// Reads a row and commits what `change` makes of it, starting over if another writer was first.
    pub(super) async fn update<T: DeserializeOwned, R>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<T>, &mut Transaction) -> R,
    ) -> Result<R, StoreError> {
        for _ in 0..ATTEMPTS {
            let (row, seen) = self.row(key).await?;
            let mut transaction = Transaction::new();
            let result = change(row, transaction.check(key, seen));
            if transaction.writes.is_empty() || self.commit(transaction).await? == Verdict::Committed {
                return Ok(result);
            }
        }
        Err(contended())
    }

    pub(crate) async fn span(&self) -> Result<Span, StoreError> {
        ask!(self, Op::Span => Span)
    }

    pub(crate) async fn read_log(&self, from: u64, limit: usize) -> Result<Vec<String>, StoreError> {
        ask!(self, Op::ReadLog { from, limit } => Lines)
    }

    pub(super) async fn prune_log(&self, through: Link) -> Result<Span, StoreError> {
        ask!(self, Op::PruneLog(through) => Span)
    }

    pub(super) async fn snapshot(&self, to: PathBuf) -> Result<Span, StoreError> {
        ask!(self, Op::Snapshot(to) => Span)
    }

    pub(super) async fn restore(&self, from: PathBuf, replacing: SetUp) -> Result<Span, StoreError> {
        ask!(self, Op::Restore(from, replacing) => Span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn batches_land_once_each_and_leave_one_id() {
        crate::store::with_store(async |store| {
            let mut last = None;
            for count in [1, 0, 1, 1] {
                let batch = Batch::new(vec![r#"{"event":"call"}"#.into(); count], &mut last);
                store.append(&batch).await.and(store.append(&batch).await).unwrap();
            }
            assert_eq!(store.span().await.unwrap().head.seq, 3);
            assert_eq!(store.scan_all(APPLIED, false).await.unwrap().len(), 1);
        })
        .await;
    }
}
