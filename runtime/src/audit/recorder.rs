//! Records that need not be on disk before their answer: those of queries and refusals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::repeats::Repeats;
use crate::model::{Code, Failure, json, limits};
use crate::store::audit::{Decision, Record};
use crate::store::{Batch, Store, StoreError};

/// Records gather for this long, which leaves the rest of 100 ms for the disk.
const GATHERING: Duration = Duration::from_millis(30);
/// One commit. A backlog in one piece might never fit in its time limit.
const BATCH_BYTES: usize = 8 * limits::MIB;
const RETRY: Duration = Duration::from_millis(250);

struct Pending {
    records: Vec<String>,
    /// Whether the last batch left some.
    is_behind: bool,
    repeats: Repeats,
}

impl Pending {
    fn next_batch(&mut self) -> Vec<String> {
        let mut bytes = 0;
        let fits = |record: &&String| {
            bytes += record.len();
            bytes - record.len() < BATCH_BYTES
        };
        let count = self.records.iter().take_while(fits).count();
        let rest = self.records.split_off(count);
        self.is_behind = !rest.is_empty();
        std::mem::replace(&mut self.records, rest)
    }
}

pub(super) struct Recorder {
    pending: Mutex<Pending>,
    wake: Notify,
    closing: CancellationToken,
    /// How the last write went. `None` before the first, and the sender is gone after the last.
    health: watch::Receiver<Option<Result<(), StoreError>>>,
    /// Whether `check` is sure to pass, which spares most calls two locks. It is written under the lock of `pending`.
    is_well: AtomicBool,
}

impl Recorder {
    pub(super) fn start(store: Store) -> Arc<Self> {
        let (report, health) = watch::channel(None);
        let pending = Mutex::new(Pending { records: Vec::new(), is_behind: false, repeats: Repeats::new() });
        let closing = CancellationToken::new();
        let recorder = Arc::new(Self { pending, wake: Notify::new(), closing, health, is_well: false.into() });
        tokio::spawn(recorder.clone().write(store, report));
        recorder
    }

    async fn write(self: Arc<Self>, store: Store, report: watch::Sender<Option<Result<(), StoreError>>>) {
        // A batch that failed is sent again as it is, so that its id keeps it from landing twice.
        let mut failed: Option<Batch> = None;
        let mut landed = None;
        loop {
            let last = self.closing.is_cancelled();
            let retrying = failed.is_some();
            let batch = failed.take().unwrap_or_else(|| Batch::new(self.take(last), &mut landed));
            let written = store.append(&batch).await;
            match (&written, retrying) {
                (Err(error), false) => {
                    tracing::error!("calls are refused, because the audit log cannot be written: {error}")
                }
                (Ok(()), true) => tracing::info!("the audit log can be written again"),
                _ => {}
            }
            failed = written.is_err().then_some(batch);
            let is_behind = {
                let pending = self.pending.lock();
                self.is_well.store(written.is_ok() && pending.records.len() < limits::PENDING_RECORDS, Relaxed);
                pending.is_behind
            };
            report.send_replace(Some(written));
            if failed.is_none() && is_behind {
                continue;
            }
            if last && (failed.is_some() || !retrying) {
                return;
            }
            let pause = async {
                if failed.is_none() && !retrying {
                    self.wake.notified().await;
                }
                tokio::time::sleep(if failed.is_some() { RETRY } else { GATHERING }).await;
            };
            self.closing.run_until_cancelled(pause).await;
        }
    }

    fn take(&self, last: bool) -> Vec<String> {
        let mut pending = self.pending.lock();
        if last || pending.repeats.is_due() {
            let counts = pending.repeats.end_period();
            pending.records.extend(counts.map(|record| json::to_text(&record)));
        }
        pending.next_batch()
    }

    /// Fails unless a record written now can be expected to reach the disk.
    pub(super) async fn check(&self) -> Result<(), Failure> {
        if self.is_well.load(Relaxed) {
            return Ok(());
        }
        let known = self.health.borrow().clone();
        let health = match known {
            Some(health) => Some(health),
            None => self.health.clone().wait_for(Option::is_some).await.ok().and_then(|health| health.clone()),
        };
        let why = match health {
            Some(Err(error)) => error.0,
            _ if self.pending.lock().records.len() >= limits::PENDING_RECORDS => "the disk cannot keep up".into(),
            _ => return Ok(()),
        };
        Err(unaudited(&why))
    }

    /// Queues a record. That of a request that ran nothing may only be counted.
    pub(super) fn add(&self, record: &Record) {
        let ran_nothing =
            record.kind.is_none() || matches!(record.decision, Some(Decision::Refused | Decision::Pending));
        if ran_nothing {
            let mut pending = self.pending.lock();
            let behind = pending.records.len() >= limits::PENDING_RECORDS;
            if pending.repeats.count(record, behind) {
                return;
            }
        }
        let line = json::to_text(record);
        let mut pending = self.pending.lock();
        pending.records.push(line);
        match pending.records.len() {
            1 => self.wake.notify_one(),
            limits::PENDING_RECORDS.. => self.is_well.store(false, Relaxed),
            _ => {}
        }
    }

    /// Tries the store even if nothing waits, so that a full disk is known before the next call.
    pub(super) fn probe(&self) {
        self.wake.notify_one();
    }

    pub(super) async fn close(&self) -> Result<(), StoreError> {
        self.closing.cancel();
        let mut health = self.health.clone();
        while health.changed().await.is_ok() {}
        self.health.borrow().clone().unwrap_or(Ok(()))
    }
}

pub(crate) fn unaudited(why: &str) -> Failure {
    Failure::new(
        Code::Unavailable,
        format!("this attempt was not run, because it could not be audited: {why}. Try again later."),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn calls_are_refused_as_soon_as_too_many_records_wait() {
        crate::store::with_store(async |store| {
            let recorder = Recorder::start(store.clone());
            recorder.check().await.unwrap();
            let record = Record { kind: Some(crate::model::Kind::Query), ..Record::event("call") };
            recorder.pending.lock().records = vec![String::new(); limits::PENDING_RECORDS - 1];
            recorder.add(&record);
            let checked = futures::FutureExt::now_or_never(recorder.check());
            recorder.pending.lock().records.clear();
            assert_eq!(checked.unwrap().unwrap_err().code, Code::Unavailable);
        })
        .await;
    }

    #[tokio::test]
    async fn a_backlog_is_written_in_pieces_and_whole_before_a_stop() {
        let record = Record { summary: Some("x".repeat(limits::MIB)), ..Record::event("call") };
        let records = vec![json::to_text(&record); 20];
        let mut pending = Pending { records, is_behind: false, repeats: Repeats::new() };
        assert_eq!([(); 4].map(|()| pending.next_batch().len()), [8, 8, 4, 0]);
        crate::store::with_store(async |store| {
            let recorder = Recorder::start(store.clone());
            (0..20).for_each(|_| recorder.add(&record));
            recorder.close().await.unwrap();
            assert_eq!(store.span().await.unwrap().head.seq, 20);
        })
        .await;
    }
}
