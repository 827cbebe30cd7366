//! MCP as lines of JSON over a pair of streams. Reading and writing are done here, so that every
//! line is bounded and every bad one gets an answer.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures::FutureExt as _;
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcNotification, JsonRpcRequest, JsonRpcResponse,
    RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::handler::Handler;
use super::incoming::{self, Beside};
use super::lean::{Handshake, Lean};
use super::outbox::{Outbox, write_lines};
use super::roots::ClientRoots;
use super::{tasks, wire};
use crate::budgets::MessageRoom;
use crate::catalog::View;
use crate::host::Host;
use crate::lines::{Line, read_line};
use crate::model::{json, limits};

/// Open `subscriptions/listen` requests, which never end by themselves.
const LISTENERS: usize = 32;
/// A longer call takes a while to check, which the next message must not wait for.
const INLINE_BYTES: usize = 16 * limits::KIB;
/// How long the last answers get to be written.
const FLUSH_TIME: Duration = Duration::from_secs(1);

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
    outgoing: Outbox,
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
        let sending = self.outgoing.send(json::to_text(&message));
        async move { sending.await.then_some(()).ok_or_else(|| io::ErrorKind::BrokenPipe.into()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Connection {
    host: Arc<Host>,
    view: View,
    incoming: mpsc::Sender<ClientJsonRpcMessage>,
    outgoing: Outbox,
    roots: Arc<ClientRoots>,
    room: MessageRoom,
    in_flight: Arc<Semaphore>,
    listeners: Arc<Semaphore>,
    said: Arc<Said>,
    /// Whether the client's handshake offered elicitation.
    elicits: AtomicBool,
    /// Whether the client has asked for log lines, which only rmcp's way sends.
    logs: AtomicBool,
    /// The calls that rmcp does not know of, for the client to cancel.
    lean_calls: Mutex<HashMap<RequestId, CancellationToken>>,
}

/// Serves one client until its input ends or `stop` does, and its requests have had their grace.
/// `then` gets what is left of the grace, and should stop the calls that still run.
pub(crate) async fn serve_lines<T, F: Future<Output = T>>(
    host: Arc<Host>,
    view: View,
    (input, output): (impl AsyncRead + Send + Unpin + 'static, impl AsyncWrite + Send + Unpin + 'static),
    stop: impl Future<Output = ()>,
    then: impl FnOnce(Duration) -> F,
) -> T {
    let caller = host.identity.identify(&view.credential).await.unwrap_or_default();
    let room = host.budgets.for_message(view.door, &caller);
    let (outgoing, to_write) = Outbox::new(host.budgets.for_answer(view.door, &caller));
    let roots = Arc::new(ClientRoots::new(view.project.as_deref(), outgoing.lossy()));
    let view = View { roots: Some(roots.clone()), ..view };
    let (incoming, received) = mpsc::channel(64);
    let in_flight = Arc::new(Semaphore::new(limits::STDIO_IN_FLIGHT));
    let unanswered = in_flight.clone();
    let more_are_due = move || unanswered.available_permits() < limits::STDIO_IN_FLIGHT;
    let writing = AbortOnDropHandle::new(tokio::spawn(write_lines(output, to_write, more_are_due)));
    let handler = Handler::new(host.clone());
    let said = Arc::<Said>::default();
    let channels = Channels { incoming: received, outgoing: outgoing.clone(), said: said.clone() };
    let _serving = AbortOnDropHandle::new(tokio::spawn(async {
        rmcp::serve_server(handler, channels).await.ok()?.waiting().await.ok()
    }));
    let listeners = Arc::new(Semaphore::new(LISTENERS));
    let elicits = AtomicBool::default();
    let lean_calls = Mutex::default();
    let connection = Arc::new(Connection {
        host,
        view,
        incoming,
        outgoing,
        roots,
        room,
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
            _ = connection.host.catalog.snapshots.snapshot() => {}
        }
    };
    tokio::select! { biased; () = stop => {}, () = reading => {} }

    let grace = connection.host.settings.limits.grace.0;
    let since = Instant::now();
    let _ = tokio::time::timeout(grace, connection.idle()).await;
    let result = then(grace.saturating_sub(since.elapsed())).await;
    let _ = tokio::time::timeout(FLUSH_TIME, async {
        connection.idle().await;
        drop(connection);
        writing.await
    })
    .await;
    result
}

impl Connection {
    async fn idle(&self) {
        let _ = self.in_flight.acquire_many(limits::STDIO_IN_FLIGHT as u32).await;
    }

    async fn read(self: Arc<Self>, mut input: BufReader<impl AsyncRead + Unpin>) {
        let limit = self.host.settings.limits.message.bytes();
        let mut line = Vec::new();
        while self.outgoing.has_room().await {
            let parsed = match read_line(&mut input, &mut line, limit).await {
                Ok(Line::Whole) if line.trim_ascii().is_empty() => continue,
                Ok(Line::Whole)
                    if !self.logs.load(Relaxed) && self.start_lean(&line, input.buffer().is_empty()).is_some() =>
                {
                    continue;
                }
                Ok(Line::Whole) => incoming::read(&line, self.room.sibling()),
                Ok(Line::TooLong) => Err(json::too_large(limit)),
                Ok(Line::End) | Err(_) => return,
            };
            let refusal = match parsed {
                Ok((message, beside)) => self.accept(message, beside).await.err(),
                Err(failure) => {
                    let caller = self.host.identity.identify(&self.view.credential).await.ok();
                    self.host.audit.record_refusal(self.view.door, caller.as_deref(), &failure);
                    Some(wire::unreadable(failure, &json::request_id_of(&line)))
                }
            };
            if let Some(refusal) = refusal {
                self.outgoing.send(refusal.to_string()).await;
            }
        }
    }

    /// `None` if the message is rmcp's to answer. A call that `is_last` of those read begins here, which spares most a task.
    fn start_lean(self: &Arc<Self>, line: &[u8], is_last: bool) -> Option<()> {
        let handshake = self.said.hello.load(Relaxed).then(|| Handshake { elicits: self.elicits.load(Relaxed) });
        let Lean { mut call, progress, reply } =
            Lean::read(line, &self.host, &self.view, handshake, || self.room.sibling())?;
        let in_flight = self.in_flight.clone().try_acquire_owned().ok()?;
        if let Some(token) = progress {
            let notify = self.outgoing.lossy();
            call.progress = Some(Arc::new(move |progress| {
                let report = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": wire::progress(&token, progress)});
                notify(report.to_string());
            }));
        }
        let connection = self.clone();
        let cancel = call.cancel.clone();
        self.lean_calls.lock().insert(reply.id.clone(), cancel.clone());
        let answering = self.host.gate.call(call);
        let mut serving = Box::pin(async move {
            let done = answering.await.inline();
            connection.lean_calls.lock().remove(&reply.id);
            if !cancel.is_cancelled() {
                let sending = connection.outgoing.send(reply.text(done.outcome));
                drop(done.room);
                sending.await;
            }
            drop(in_flight);
        });
        if !is_last || line.len() > INLINE_BYTES || (&mut serving).now_or_never().is_none() {
            tokio::spawn(serving);
        }
        Some(())
    }

    /// Takes note of the messages for rmcp that concern lean calls too.
    fn overhear(&self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::InitializeRequest(hello), ..
            }) => {
                self.elicits.store(hello.params.capabilities.elicitation.is_some(), Relaxed);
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
    async fn accept(&self, mut message: Value, beside: Beside) -> Result<(), Value> {
        if self.roots.overhear(&message) {
            return Ok(());
        }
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
        let pool = if message["method"] == "subscriptions/listen" { &self.listeners } else { &self.in_flight };
        tasks::rename(&mut message);
        let not_json_rpc =
            |_| refuse(ErrorData::invalid_request("this is not one JSON-RPC 2.0 request or notification", None));
        let mut message: ClientJsonRpcMessage = serde_json::from_value(message).map_err(not_json_rpc)?;
        self.overhear(&message);
        message.insert_extension(self.view.clone());
        message.insert_extension(beside);
        if id.is_some() {
            let busy = |_| refuse(wire::too_many_unanswered());
            message.insert_extension(Arc::new(pool.clone().try_acquire_owned().map_err(busy)?));
        }
        let _ = self.incoming.send(message).await;
        Ok(())
    }
}
