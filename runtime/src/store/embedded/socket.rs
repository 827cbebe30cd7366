//! The store's interface between processes: a greeting each way, then numbered postcard frames,
//! each behind its length. Answers may come in any order.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::task::AbortOnDropHandle;

use super::worker::Worker;
use super::{Answer, Lost, PAUSE};
use crate::model::limits;
use crate::platform::{self, LocalListener};
use crate::store::interface::{Op, StoreError};

/// The first word of the greeting. It changes whenever `Op` or `Reply` does.
const PROTOCOL: &str = "toolcell-store/1";
/// Room for a call's key-value writes together with its outcome.
const FRAME_BYTES: usize = 256 * limits::MIB;
/// Frames that wait to be written. A sender waits when the other side stops reading.
const BACKLOG: usize = 256;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Exchanges greetings. `None` if the other side went away.
async fn greet<S: Stream>(stream: S) -> Option<Result<Framed<S, LengthDelimitedCodec>, StoreError>> {
    let mut frames = LengthDelimitedCodec::builder().max_frame_length(FRAME_BYTES).new_framed(stream);
    let ours = format!("{PROTOCOL} toolcell {}, process {}", env!("CARGO_PKG_VERSION"), std::process::id());
    frames.send(Bytes::from(ours)).await.ok()?;
    let theirs = frames.next().await?.ok()?;
    Some(match String::from_utf8_lossy(&theirs).split_once(' ') {
        Some((PROTOCOL, _)) => Ok(frames),
        other => Err(StoreError(format!(
            "the store is held by another release ({}); restart that process with this one",
            other.map_or("unknown", |(_, who)| who)
        ))),
    })
}

/// Writes `outgoing`, and hands each frame that arrives to `receive`, until either side ends.
async fn pump<S: Stream>(
    frames: Framed<S, LengthDelimitedCodec>,
    mut outgoing: mpsc::Receiver<Bytes>,
    mut receive: impl FnMut(&[u8]) -> Option<()>,
) {
    let (sink, mut source) = frames.split();
    let writing = futures::stream::poll_fn(|cx| outgoing.poll_recv(cx)).map(Ok).forward(sink);
    let reading = async { while source.next().await.and_then(|frame| receive(&frame.ok()?)).is_some() {} };
    tokio::select! { _ = writing => {}, () = reading => {} }
}

/// Serves the other processes until it is dropped.
pub(super) async fn serve(mut listener: LocalListener, worker: Worker) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        match listener.accept().await {
            Ok(stream) => drop(connections.spawn(serve_one(stream, worker.clone()))),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}

async fn serve_one(stream: impl Stream, worker: Worker) {
    let Ok(Some(Ok(frames))) = tokio::time::timeout(limits::STORE_TIME, greet(stream)).await else { return };
    let (answers, outgoing) = mpsc::channel(BACKLOG);
    pump(frames, outgoing, |frame| {
        let (number, op): (u64, Op) = postcard::from_bytes(frame).ok()?;
        let (pending, answers) = (worker.execute(Arc::new(op), true), answers.clone());
        tokio::spawn(async move {
            let frame = postcard::to_stdvec(&(number, pending.await.ok()?)).ok()?;
            answers.send(frame.into()).await.ok()
        });
        Some(())
    })
    .await;
}

/// Those who wait for an answer, or `None` once the connection has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Answer>>>>>;

/// A connection to the process that holds the lock.
pub(super) struct Client {
    requests: mpsc::Sender<Bytes>,
    waiting: Waiting,
    next: AtomicU64,
    _pump: AbortOnDropHandle<()>,
}

impl Client {
    /// `None` if the holder is not listening yet, or no longer.
    pub(super) async fn connect(folder: &Path) -> Result<Option<Arc<Self>>, StoreError> {
        let Ok(stream) = platform::connect_local(folder).await else { return Ok(None) };
        let Some(frames) = greet(stream).await.transpose()? else { return Ok(None) };
        let (requests, outgoing) = mpsc::channel(BACKLOG);
        let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let answered = waiting.clone();
        let pump = tokio::spawn(async move {
            pump(frames, outgoing, |frame| {
                let (number, answer): (u64, Answer) = postcard::from_bytes(frame).ok()?;
                let _ = answered.lock().as_mut()?.remove(&number)?.send(answer);
                Some(())
            })
            .await;
            *answered.lock() = None;
        });
        Ok(Some(Arc::new(Self { requests, waiting, next: AtomicU64::new(0), _pump: AbortOnDropHandle::new(pump) })))
    }

    pub(super) fn is_lost(&self) -> bool {
        self.waiting.lock().is_none()
    }

    pub(super) async fn execute(&self, op: &Op) -> Result<Answer, Lost> {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let Some(frame) = postcard::to_stdvec(&(number, op)).ok().filter(|frame| frame.len() <= FRAME_BYTES) else {
            return Ok(Err(StoreError("the write is too large for the store".into())));
        };
        let room = self.requests.reserve().await.map_err(|_| Lost)?;
        let (sender, answer) = oneshot::channel();
        self.waiting.lock().as_mut().ok_or(Lost)?.insert(number, sender);
        room.send(frame.into());
        answer.await.map_err(|_| Lost)
    }
}
