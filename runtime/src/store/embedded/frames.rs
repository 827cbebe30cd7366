//! What crosses the store's socket: a greeting each way, then frames, each behind its length.

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::model::{limits, text};
use crate::store::interface::StoreError;

/// The first word of the greeting. It changes whenever `Op`, `Reply` or the format does.
pub(super) const PROTOCOL: &str = "toolcell-store/2";
/// Room for a call's key-value writes together with its outcome.
pub(super) const FRAME_BYTES: usize = 256 * limits::MIB;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Exchanges greetings. `None` if the other side went away.
pub(super) async fn greet<S: Stream>(stream: S) -> Option<Result<Framed<S, LengthDelimitedCodec>, StoreError>> {
    let mut frames = LengthDelimitedCodec::builder().max_frame_length(FRAME_BYTES).new_framed(stream);
    let ours = format!("{PROTOCOL} toolcell {}, process {}", env!("CARGO_PKG_VERSION"), std::process::id());
    frames.send(Bytes::from(ours)).await.ok()?;
    let theirs = frames.next().await?.ok()?;
    Some(match String::from_utf8_lossy(&theirs).split_once(' ') {
        Some((PROTOCOL, _)) => Ok(frames),
        other => Err(StoreError(format!(
            "the store is held by another release ({}); restart that process with this one",
            text::one_line(text::cut(other.map_or("unknown", |(_, who)| who), limits::NAME_BYTES))
        ))),
    })
}

/// Writes `outgoing`, and hands each frame that arrives to `receive`, until either side ends.
pub(super) async fn pump<S: Stream>(
    frames: Framed<S, LengthDelimitedCodec>,
    mut outgoing: mpsc::Receiver<Bytes>,
    mut receive: impl FnMut(&[u8]) -> Option<()>,
) {
    let (sink, mut source) = frames.split();
    let writing = futures::stream::poll_fn(|cx| outgoing.poll_recv(cx)).map(Ok).forward(sink);
    let reading = async { while source.next().await.and_then(|frame| receive(&frame.ok()?)).is_some() {} };
    tokio::select! { _ = writing => {}, () = reading => {} }
}
