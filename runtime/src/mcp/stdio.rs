//! MCP as lines of JSON over a pair of streams. Reading and writing are done here, so that every
//! line is bounded and every bad one gets an answer.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcNotification, JsonRpcRequest, JsonRpcResponse,
    RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::handler::Handler;
use super::lean::{Handshake, Lean};
use super::{tasks, wire};
use crate::gate::{Gate, View};
use crate::lines::{Line, read_line};
use crate::model::{Code, Failure, json, limits};

/// Answers that wait for the client to read. Past this, its requests are left unread too.
const BACKLOG: usize = 1_024;
/// A request counts once more against the limit in flight for each so many bytes.
const WEIGHT_BYTES: usize = 128 * limits::KIB;
/// Open `subscriptions/listen` requests, which never end by themselves.
const LISTENERS: usize = 32;
/// How long the last answers get to be written.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Standard input and output, without a thread for each where they are pipes.
pub(crate) fn standard_streams() -> (impl AsyncRead + Send + Unpin, impl AsyncWrite + Send + Unpin) {
    rmcp::transport::io::stdio_pipes()
}

/// What rmcp has told the client so far.
#[derive(Default)]
struct Said {
    /// Whether it has answered a handshake.
    hello: AtomicBool,
    /// Whether it has sent a request. Until then a response is a stray one, which would end its handshake.
    request: AtomicBool,
}

/// rmcp's end of the two streams.
struct Channels {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<String>,
    said: Arc<Said>,
}

impl Transport<RoleServer> for Channels {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            ServerJsonRpcMessage::Request(_) => self.said.request.store(true, Relaxed),
            ServerJsonRpcMessage::Response(JsonRpcResponse {
                result: ServerResult::InitializeResult(hello), ..
            }) => {
                self.said.hello.store(hello.protocol_version.has_initialize(), Relaxed);
            }
            _ => {}
        }
        let outgoing = self.outgoing.clone();
        async move { outgoing.send(json::to_text(&message)).await.map_err(|_| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Connection {
    gate: Arc<Gate>,
    view: View,
    incoming: mpsc::Sender<ClientJsonRpcMessage>,
    outgoing: mpsc::Sender<String>,
    in_flight: Arc<Semaphore>,
    listeners: Arc<Semaphore>,
    said: Arc<Said>,
    /// Whether the client's handshake offered URL elicitation.
    elicits: AtomicBool,
    /// Whether the client has asked for log lines, which only rmcp's way sends.
    logs: AtomicBool,
    /// The calls that rmcp does not know of, for the client to cancel.
    lean_calls: Mutex<HashMap<RequestId, CancellationToken>>,
}

/// Serves one client until its input ends or `stop` does, and its requests have had their grace.
/// `then` gets what is left of the grace, and should stop the calls that still run.
pub(crate) async fn serve_lines<T, F: Future<Output = T>>(
    gate: Arc<Gate>,
    view: View,
    (input, output): (impl AsyncRead + Send + Unpin + 'static, impl AsyncWrite + Send + Unpin + 'static),
    stop: impl Future<Output = ()>,
    then: impl FnOnce(Duration) -> F,
) -> T {
    let ((incoming, received), (outgoing, to_write)) = (mpsc::channel(64), mpsc::channel(BACKLOG));
    let in_flight = Arc::new(Semaphore::new(limits::STDIO_IN_FLIGHT));
    let room = in_flight.clone();
    let more_are_due = move || room.available_permits() < limits::STDIO_IN_FLIGHT;
    let writing = AbortOnDropHandle::new(tokio::spawn(write_lines(output, to_write, more_are_due)));
    let (handler, said) = (Handler::new(gate.clone()), Arc::<Said>::default());
    let channels = Channels { incoming: received, outgoing: outgoing.clone(), said: said.clone() };
    let _serving = AbortOnDropHandle::new(tokio::spawn(async {
        rmcp::serve_server(handler, channels).await.ok()?.waiting().await.ok()
    }));
    let (listeners, elicits, lean_calls) =
        (Arc::new(Semaphore::new(LISTENERS)), AtomicBool::default(), Mutex::default());
    let connection = Arc::new(Connection {
        gate,
        view,
        incoming,
        outgoing,
        in_flight,
        listeners,
        said,
        elicits,
        logs: false.into(),
        lean_calls,
    });
    let reading = async {
        // On a worker, so that a call can start on the thread that read it.
        let input = BufReader::with_capacity(64 * limits::KIB, input);
        let _ = AbortOnDropHandle::new(tokio::spawn(connection.clone().read(input))).await;
        // What was piped in before the first load has ended still deserves its answer.
        tokio::select! {
            () = connection.idle() => {}
            _ = connection.gate.catalog.snapshot() => {}
        }
    };
    tokio::select! { biased; () = stop => {}, () = reading => {} }

    let (grace, since) = (connection.gate.settings.limits.grace.0, Instant::now());
    let _ = tokio::time::timeout(grace, connection.idle()).await;
    let result = then(grace.saturating_sub(since.elapsed())).await;
    let _ = tokio::time::timeout(LAST_WORDS, async {
        connection.idle().await;
        drop(connection);
        writing.await
    })
    .await;
    result
}

/// Writes whatever has gathered with one system call. If `more_are_due`, calls that are ready to run
/// go first, so that their answers share it.
pub(super) async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut lines: mpsc::Receiver<String>,
    more_are_due: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut gathered, mut buffer) = (Vec::new(), Vec::new());
    while lines.recv_many(&mut gathered, 64).await > 0 {
        if more_are_due() {
            tokio::task::yield_now().await;
            gathered.extend(std::iter::from_fn(|| lines.try_recv().ok()).take(64));
        }
        for line in gathered.drain(..) {
            buffer.extend_from_slice(line.as_bytes());
            buffer.push(b'\n');
        }
        output.write_all(&buffer).await?;
        output.flush().await?;
        buffer.clear();
        buffer.shrink_to(limits::MIB);
    }
    Ok(())
}

fn weight(size: usize) -> u32 {
    (1 + size / WEIGHT_BYTES).min(limits::STDIO_IN_FLIGHT) as u32
}

impl Connection {
    async fn idle(&self) {
        let _ = self.in_flight.acquire_many(limits::STDIO_IN_FLIGHT as u32).await;
    }

    async fn read(self: Arc<Self>, mut input: impl AsyncBufReadExt + Unpin) {
        let (limit, mut line) = (self.gate.settings.limits.message.bytes(), Vec::new());
        while self.outgoing.reserve().await.is_ok() {
            let parsed = match read_line(&mut input, &mut line, limit).await {
                Ok(Line::Whole) if line.trim_ascii().is_empty() => continue,
                Ok(Line::Whole) if !self.logs.load(Relaxed) && self.start_lean(&line).is_some() => continue,
                Ok(Line::Whole) => json::parse_request(&line),
                Ok(Line::TooLong) => Err(json::too_large(limit)),
                Ok(Line::End) | Err(_) => return,
            };
            let refusal = match parsed {
                Ok(message) => self.accept(message, line.len()).await.err(),
                Err(failure) => {
                    let caller = self.gate.identify(&self.view.credential).await.ok();
                    self.gate.record_refusal(self.view.door, caller.as_deref(), &failure);
                    Some(wire::unreadable(failure, &json::request_id_of(&line)))
                }
            };
            if let Some(refusal) = refusal {
                let _ = self.outgoing.send(refusal.to_string()).await;
            }
        }
    }

    /// `None` if the message is rmcp's to answer.
    fn start_lean(self: &Arc<Self>, line: &[u8]) -> Option<()> {
        let handshake = self.said.hello.load(Relaxed).then(|| Handshake { elicits: self.elicits.load(Relaxed) });
        let Lean { mut call, progress, reply } = Lean::read(line, &self.gate, &self.view, handshake)?;
        let in_flight = self.in_flight.clone().try_acquire_many_owned(weight(line.len())).ok()?;
        if let Some(token) = progress {
            let outgoing = self.outgoing.downgrade();
            call.progress = Some(Arc::new(move |progress| {
                let report = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": wire::progress(&token, progress)});
                outgoing.upgrade().into_iter().for_each(|outgoing| drop(outgoing.try_send(report.to_string())));
            }));
        }
        let (connection, cancel) = (self.clone(), call.cancel.clone());
        self.lean_calls.lock().insert(reply.id.clone(), cancel.clone());
        tokio::spawn(async move {
            let outcome = connection.gate.call(call).await.inline().outcome;
            connection.lean_calls.lock().remove(&reply.id);
            if !cancel.is_cancelled() {
                let _ = connection.outgoing.send(reply.text(outcome)).await;
            }
            drop(in_flight);
        });
        Some(())
    }

    /// Takes note of the messages for rmcp that concern lean calls too.
    fn overhear(&self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::InitializeRequest(hello), ..
            }) => {
                self.elicits.store(wire::elicits(&hello.params.capabilities), Relaxed);
            }
            ClientJsonRpcMessage::Request(JsonRpcRequest { request: ClientRequest::SetLevelRequest(_), .. }) => {
                self.logs.store(true, Relaxed)
            }
            ClientJsonRpcMessage::Notification(JsonRpcNotification {
                notification: ClientNotification::CancelledNotification(cancelled),
                ..
            }) => {
                cancelled
                    .params
                    .request_id
                    .as_ref()
                    .and_then(|id| self.lean_calls.lock().remove(id))
                    .inspect(|call| call.cancel());
            }
            _ => {}
        }
    }

    /// Hands a message to rmcp, or returns the reply that refuses it.
    async fn accept(&self, mut message: Value, size: usize) -> Result<(), Value> {
        let id = message.get("id").cloned();
        let refuse = |error| {
            wire::reply(id.as_ref().filter(|id| id.is_string() || id.is_number()).unwrap_or(&Value::Null), Err(error))
        };
        // A response gets no answer, even if it is malformed.
        if message.get("result").or(message.get("error")).is_some() && message.get("method").is_none() {
            if let Some(response) = serde_json::from_value(message).ok().filter(|_| self.said.request.load(Relaxed)) {
                let _ = self.incoming.send(response).await;
            }
            return Ok(());
        }
        let (pool, weight) = match message["method"] == "subscriptions/listen" {
            true => (&self.listeners, 1),
            false => (&self.in_flight, weight(size)),
        };
        tasks::rename(&mut message);
        let not_json_rpc =
            |_| refuse(ErrorData::invalid_request("this is not one JSON-RPC 2.0 request or notification", None));
        let mut message: ClientJsonRpcMessage = serde_json::from_value(message).map_err(not_json_rpc)?;
        self.overhear(&message);
        message.insert_extension(self.view.clone());
        if id.is_some() {
            let busy = |_| {
                refuse(wire::error(Failure::new(
                    Code::Unavailable,
                    "too many requests are unanswered. Send this one again in a moment.",
                )))
            };
            message.insert_extension(Arc::new(pool.clone().try_acquire_many_owned(weight).map_err(busy)?));
        }
        let _ = self.incoming.send(message).await;
        Ok(())
    }
}
