//! What is kept of each request: its record, its metrics, its span and the application's hooks.

mod describe;
mod hooks;
mod recorder;
mod repeats;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use self::describe::{describe, summary};
pub use self::hooks::CallEvent;
pub(crate) use self::hooks::Hook;
use self::hooks::Hooks;
use self::recorder::Recorder;
pub(crate) use self::recorder::unaudited;
use crate::config::{Home, Settings};
use crate::model::{Caller, Code, Door, Failure, id};
use crate::store::audit::{Decision, Record};
use crate::store::{Store, StoreError};
use crate::telemetry::{Gauges, Metrics, Subject, TraceParent, Traces};

/// How often a server looks for a store that cannot be written, and for records past their retention.
const PROBING: Duration = Duration::from_secs(1);
const COUNTING: Duration = Duration::from_secs(1);
const PRUNING: Duration = Duration::from_secs(3_600);

pub(crate) struct Audit {
    store: Store,
    recorder: Arc<Recorder>,
    metrics: Metrics,
    traces: Option<Traces>,
    hooks: Hooks,
    retention: Option<Duration>,
}

/// A call that has ended.
pub(crate) struct Ended<'a> {
    pub record: &'a Record,
    pub door: Door,
    pub error: Option<Code>,
    pub started: Instant,
    pub subject: Option<Subject<'a>>,
    pub span: Option<TraceParent>,
    pub parent: Option<TraceParent>,
}

impl Audit {
    pub(crate) fn start(home: &Home, settings: &Settings, store: Store, hooks: Vec<Hook>) -> anyhow::Result<Self> {
        Ok(Self {
            traces: Traces::start(&settings.telemetry, home)?,
            hooks: Hooks::start(hooks)?,
            recorder: Recorder::start(store.clone()),
            metrics: Metrics::default(),
            retention: settings.audit.retention.map(|retention| retention.0),
            store,
        })
    }

    /// Fails unless a record written now can be expected to reach the disk.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        self.recorder.check().await
    }

    /// Takes a record that need not be on disk before its answer.
    pub(crate) fn queue(&self, record: &Record) {
        self.recorder.add(record);
    }

    /// Records a request that a door refused before it could become a call.
    pub(crate) fn record_refusal(&self, door: Door, caller: Option<&Caller>, failure: &Failure) {
        let Caller { account, tenant, token, .. } = caller.cloned().unwrap_or_default();
        self.queue(&Record {
            door: Some(door),
            account,
            tenant,
            token,
            decision: Some(Decision::Refused),
            status: Some(failure.code.as_str().into()),
            reason: Some(failure.reason().into()),
            ..Record::event("request")
        });
    }

    /// The span that a call's work belongs to: its own if spans are made, else its caller's.
    pub(crate) fn span_for(&self, parent: Option<TraceParent>) -> Option<TraceParent> {
        if self.traces.is_some() { Some(TraceParent::below(parent)) } else { parent }
    }

    /// Tells the metrics, the traces and the hooks.
    pub(crate) fn report(&self, Ended { record, door, error, started, subject, span, parent }: Ended<'_>) {
        self.metrics.count(record, error.map_or("ok", Code::as_str));
        if let Some((traces, span)) = self.traces.as_ref().zip(span) {
            traces.add(record, subject, error, started.elapsed(), span, parent);
        }
        self.hooks.tell(|| CallEvent {
            tool: record.tool.clone().unwrap_or_default(),
            duration: started.elapsed(),
            error,
            account: record.account.clone(),
            tenant: record.tenant.clone(),
            door,
            task: record.task.is_some(),
        });
    }

    /// In Prometheus's text format.
    pub(crate) fn metrics(&self, gauges: &Gauges) -> String {
        self.metrics.text(gauges)
    }

    /// A server's housekeeping. It never ends.
    pub(crate) async fn maintain(&self) {
        let probing = async {
            loop {
                self.recorder.probe();
                tokio::time::sleep(PROBING).await;
            }
        };
        let pruning = async {
            while let Some(retention) = self.retention {
                if let Err(error) =
                    self.store.prune_log_before(id::now_ms().saturating_sub(id::millis(retention))).await
                {
                    tracing::warn!("old audit records were not pruned: {error}");
                }
                tokio::time::sleep(retention.clamp(PROBING, PRUNING)).await;
            }
        };
        let counting = async {
            loop {
                tokio::time::sleep(COUNTING).await;
                // The console says why, if it fails there too.
                let _ = self.store.count_activity(crate::store::activity::STEP).await;
            }
        };
        tokio::join!(probing, pruning, counting);
    }

    /// Writes the last records and spans.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        let last_spans = futures::future::OptionFuture::from(self.traces.as_ref().map(Traces::close));
        tokio::join!(self.recorder.close(), last_spans).0
    }
}
