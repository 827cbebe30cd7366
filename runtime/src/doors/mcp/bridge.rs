//! A stdio client joined to a remote server. Messages pass as they are, in either era; the bridge
//! only keeps the session alive across the server's restarts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::outbox::{Outbox, write_lines};
use super::wire;
use crate::gate::INVOKE_TOOL;
use crate::lines::{Line, read_line};
use crate::model::{Budget, Code, Failure, json, limits};
use crate::provider::upstream::{LinkError, Notify, Web};

/// How long a request waits for a server that is away, and the pause between its attempts.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(250);
/// How long requests in flight get once the client has closed its end.
const GRACE: Duration = Duration::from_secs(3);
const LIST_CHANGED: &str = "notifications/tools/list_changed";

struct Bridge {
    web: Web,
    output: Outbox,
    /// The client's own `initialize`, to be repeated for a server that has lost the session.
    hello: Mutex<Option<Value>>,
}

pub(crate) async fn bridge(
    web: Web,
    (input, output): (impl AsyncRead + Unpin, impl AsyncWrite + Send + Unpin + 'static),
    stop: impl Future<Output = ()>,
) {
    let (lines, to_write) = Outbox::new(Budget::new(limits::UNREAD_BYTES, limits::SMALL_MESSAGE_BYTES).hold(()));
    let writing = tokio::spawn(write_lines(output, to_write, || false));
    let bridge = Arc::new(Bridge { web, output: lines, hello: Mutex::new(None) });
    let mut requests = JoinSet::new();
    tokio::select! { () = bridge.read(BufReader::new(input), &mut requests) => {}, () = stop => {} }
    let _ = tokio::time::timeout(GRACE, async { while requests.join_next().await.is_some() {} }).await;
    requests.shutdown().await;
    bridge.web.end_session().await;
    drop(bridge);
    let _ = tokio::time::timeout(GRACE, writing).await;
}

/// Whether sending it twice does no more than sending it once.
fn is_repeatable(message: &Value) -> bool {
    let params = &message["params"];
    // A resource or a prompt may have a price.
    !matches!(message["method"].as_str(), Some("tools/call" | "resources/read" | "prompts/get"))
        || params["_meta"][wire::REQUEST_ID].is_string()
        || (params["name"] == INVOKE_TOOL && params["arguments"]["request_id"].is_string())
}

/// The reply to a request that the server did not answer.
fn refusal(request: &Value, fault: LinkError) -> Value {
    let (code, why) = match fault {
        LinkError::Unauthenticated(why) => (Code::Unauthenticated, format!("the server refused the token: {why}")),
        LinkError::Protocol(why) => (Code::UpstreamProtocol, format!("the server refused the request: {why}")),
        LinkError::Limited(_) => {
            (Code::RateLimited, format!("the server did not act, since {fault}. Try again later."))
        }
        LinkError::TooDense => (Code::OutputTooLarge, format!("the server acted, but {fault}. Ask for less.")),
        LinkError::Lost(why) => (
            Code::Unavailable,
            format!("the server was lost: {why}. The effect is unknown; check before calling again."),
        ),
        fault => (Code::Unavailable, format!("the server is away: {fault}. Try again later.")),
    };
    tracing::warn!("{why}");
    wire::reply(&request["id"], Err(wire::error(Failure::new(code, why))))
}

impl Bridge {
    /// Passes on the server's notifications. Those that a stalled client has no room for are dropped.
    fn pass_on(&self) -> Notify {
        let notify = self.output.lossy();
        Arc::new(move |message| notify(message.to_string()))
    }

    async fn read(self: &Arc<Self>, mut input: impl AsyncBufRead + Unpin, requests: &mut JoinSet<()>) {
        let mut line = Vec::new();
        let mut in_flight = HashMap::<String, AbortHandle>::new();
        // Streams that never end by themselves get no grace.
        let mut streams = JoinSet::new();
        let mut _session_stream = None;
        while self.output.has_room().await {
            let parsed = match read_line(&mut input, &mut line, limits::UPSTREAM_MESSAGE_BYTES).await {
                Ok(Line::Whole) if line.trim_ascii().is_empty() => continue,
                Ok(Line::Whole) => json::parse_request(&line),
                Ok(Line::TooLong) => Err(json::too_large(limits::UPSTREAM_MESSAGE_BYTES)),
                Ok(Line::End) | Err(_) => return,
            };
            while requests.try_join_next().or_else(|| streams.try_join_next()).is_some() {}
            in_flight.retain(|_, request| !request.is_finished());
            let message = match parsed {
                Ok(message) if message.is_object() => message,
                other => {
                    let failure = other
                        .err()
                        .unwrap_or_else(|| Failure::new(Code::InvalidInput, "the message is not one JSON-RPC object."));
                    self.write(&wire::unreadable(failure, &json::request_id_of(&line))).await;
                    continue;
                }
            };
            let bridge = self.clone();
            let id = message["id"].to_string();
            match (message["method"].as_str(), message.get("id")) {
                (Some("initialize"), Some(_)) => {
                    *self.hello.lock().await = Some(message.clone());
                    bridge.answer(message).await;
                }
                (Some(_), Some(id)) if in_flight.len() >= limits::STDIO_IN_FLIGHT => {
                    self.write(&wire::reply(id, Err(wire::too_many_unanswered()))).await;
                }
                (Some("subscriptions/listen"), Some(_)) => {
                    drop(in_flight.insert(id, streams.spawn(bridge.subscribe(message))))
                }
                (Some(_), Some(_)) => drop(in_flight.insert(id, requests.spawn(bridge.answer(message)))),
                (method, _) => {
                    // Hanging up is how the modern era cancels; the handshake era needs the message too.
                    if method == Some("notifications/cancelled") {
                        in_flight
                            .remove(&message["params"]["requestId"].to_string())
                            .inspect(|request| request.abort());
                    }
                    if self.hello.lock().await.is_some() {
                        let _ = tokio::time::timeout(GRACE, self.web.post(&message, HeaderMap::new(), &self.pass_on()))
                            .await;
                    }
                    if method == Some("notifications/initialized") {
                        _session_stream = Some(AbortOnDropHandle::new(tokio::spawn(bridge.listen())));
                    }
                }
            }
        }
    }

    async fn write(&self, message: &Value) {
        self.output.send(message.to_string()).await;
    }

    async fn answer(self: Arc<Self>, message: Value) {
        let response = self.deliver(&message).await.unwrap_or_else(|fault| refusal(&message, fault));
        self.write(&response).await;
    }

    /// Sends a request until it is answered, as long as that cannot make anything happen twice.
    async fn deliver(&self, message: &Value) -> Result<Value, LinkError> {
        let mut away_since: Option<Instant> = None;
        let mut lost = None;
        loop {
            let session = self.web.session();
            let fault = match self.web.post(message, HeaderMap::new(), &self.pass_on()).await {
                Err(fault @ (LinkError::Unreached(_) | LinkError::SessionOver)) => fault,
                Err(fault @ LinkError::Lost(_)) if is_repeatable(message) => lost.insert(fault).clone(),
                answered => return answered,
            };
            if away_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                // An attempt that was lost may have run, whatever became of the later ones.
                return Err(lost.unwrap_or(fault));
            }
            match if fault == LinkError::SessionOver { self.renew(session).await } else { Err(fault) } {
                Err(fault @ (LinkError::Protocol(_) | LinkError::Unauthenticated(_))) => return Err(fault),
                _ => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Starts a new session in place of `ended`, unless another request has done so already.
    async fn renew(&self, ended: Option<HeaderValue>) -> Result<(), LinkError> {
        let hello = self.hello.lock().await;
        let Some(hello) = hello.as_ref().filter(|_| self.web.session() == ended) else { return Ok(()) };
        let renewing = async {
            for message in [hello, &json!({"jsonrpc": "2.0", "method": "notifications/initialized"})] {
                self.web.post(message, HeaderMap::new(), &self.pass_on()).await?;
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, renewing)
            .await
            .unwrap_or_else(|_| Err(LinkError::Unreached("it does not answer".into())))
    }

    /// Keeps the handshake era's stream of notifications open.
    async fn listen(self: Arc<Self>) {
        let mut heard = self.web.session();
        loop {
            let session = self.web.session();
            // The tools may have changed while no stream was open.
            if std::mem::replace(&mut heard, session.clone()) != session {
                self.write(&json!({"jsonrpc": "2.0", "method": LIST_CHANGED})).await;
            }
            match self.web.listen(&self.pass_on()).await {
                Ok(()) => return,
                Err(LinkError::SessionOver) => drop(self.renew(session).await),
                Err(_) => {}
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Keeps a modern client's subscription open. A second acknowledgement becomes a list change.
    async fn subscribe(self: Arc<Self>, request: Value) {
        let pass_on = self.pass_on();
        let acknowledged = std::sync::Once::new();
        let wants_tools = request["params"]["notifications"]["toolsListChanged"] == true;
        let notify: Notify =
            Arc::new(move |message| match message["method"] == "notifications/subscriptions/acknowledged" {
                true if !acknowledged.is_completed() => acknowledged.call_once(|| pass_on(message)),
                true if wants_tools => pass_on(
                    json!({"jsonrpc": "2.0", "method": LIST_CHANGED, "params": {"_meta": message["params"]["_meta"]}}),
                ),
                true => {}
                false => pass_on(message),
            });
        loop {
            match self.web.post(&request, HeaderMap::new(), &notify).await {
                Ok(response) if response.get("error").is_some() => return self.write(&response).await,
                Err(fault @ (LinkError::Protocol(_) | LinkError::Unauthenticated(_))) => {
                    return self.write(&refusal(&request, fault)).await;
                }
                _ => tokio::time::sleep(PAUSE).await,
            }
        }
    }
}
