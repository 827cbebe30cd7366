//! One conversation with a server, in whichever era it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::child::Child;
use super::link::{self, LinkError, Notify};
use super::questions::Listener;
use super::target::Target;
use super::web::{self, Web};
use super::{Offered, ToolList, read_definitions};
use crate::config::Transport;
use crate::model::mcp::{MODERN, VERSION_KEY};
use crate::model::{limits, text};

const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// The pause before opening a stream of notifications again. It doubles while the streams are short.
const RELISTEN: Duration = Duration::from_secs(1);
const LONGEST_RELISTEN: Duration = Duration::from_secs(60);
const ROOTS_SETTLING: Duration = Duration::from_millis(5);
/// Messages to an HTTP server that nobody waits for, at once.
const BACKGROUND_POSTS: usize = 64;

enum Link {
    Child(Box<Child>),
    Web(Arc<Web>, Arc<Semaphore>),
}

pub(super) struct Session {
    link: Link,
    target: Arc<Target>,
    modern: bool,
    instructions: Option<String>,
    /// Whether it has said that it offers resources, and prompts.
    pub(super) offers: [bool; 2],
    next_id: AtomicU64,
    /// Counts the signs that the tools may have changed.
    pub(super) changes: watch::Sender<u64>,
    /// Each call in flight holds a receiver.
    calls: watch::Sender<()>,
}

/// Tells the server that a request was given up, unless its answer came.
struct Abandoned<'a>(&'a Session, Option<u64>);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        // Over HTTP in the modern era, hanging up says it.
        if let Some(id) = self.1.filter(|_| !(self.0.modern && matches!(self.0.link, Link::Web(..)))) {
            self.0.tell(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
        }
    }
}

fn client_info() -> Value {
    json!({"name": "toolcell", "version": env!("CARGO_PKG_VERSION")})
}

fn post_in_background(web: &Arc<Web>, room: &Arc<Semaphore>, message: Value) {
    let Ok(permit) = room.clone().try_acquire_owned() else { return };
    let web = web.clone();
    tokio::spawn(async move {
        let _ = tokio::time::timeout(
            limits::CONNECT_TIME,
            web.post(&message, HeaderMap::new(), &(Arc::new(drop) as Notify)),
        )
        .await;
        drop(permit);
    });
}

/// Counts list changes.
fn count_changes(changes: &watch::Sender<u64>) -> Notify {
    let changes = changes.clone();
    Arc::new(move |message| {
        if message["method"] == "notifications/tools/list_changed" {
            changes.send_modify(|count| *count += 1);
        }
    })
}

fn result_of(mut response: Value) -> Result<Value, LinkError> {
    match response.get("error") {
        Some(error) => {
            let message = text::brief(error["message"].as_str().unwrap_or_default(), link::RAW_WORDS).into();
            Err(LinkError::Rpc { code: error["code"].as_i64().unwrap_or_default(), message })
        }
        None if response["result"].is_object() => Ok(response["result"].take()),
        None => Err(LinkError::Protocol("its result is not an object".into())),
    }
}

impl Session {
    /// Connects, and lists the tools. The error is for the operator, and holds no secret.
    pub(super) async fn open(target: &Arc<Target>) -> Result<(Self, ToolList), String> {
        let server = &target.server;
        let config = &server.config;
        let clean = |text: String| config.safe_to_show(&text);
        let changes = watch::Sender::new(0);
        let link = match &config.transport {
            Transport::Child(_) => {
                Child::start(target, count_changes(&changes)).await.map(|child| Link::Child(child.into()))
            }
            Transport::Web { url, headers } => Web::new(url.clone(), headers.clone()).await.map(|web| {
                Link::Web(web.signed_in(server.login.clone()).into(), Semaphore::new(BACKGROUND_POSTS).into())
            }),
        };
        let mut session = Self {
            link: link.map_err(|fault| clean(fault.to_string()))?,
            target: target.clone(),
            modern: false,
            instructions: None,
            offers: [false; 2],
            calls: watch::Sender::new(()),
            next_id: AtomicU64::new(1),
            changes,
        };
        let opening = tokio::time::timeout(limits::UPSTREAM_START_TIME, async {
            session.greet().await?;
            let list = session.list().await?;
            if target.has_asked_for_roots.swap(false, Relaxed) {
                // A server applies its roots in the background, and nothing tells when it has.
                let _ = tokio::time::timeout(limits::ROOTS_TIME / 100, session.ask("ping", json!({}))).await;
                tokio::time::sleep(ROOTS_SETTLING).await;
            }
            Ok(list)
        });
        let late = |_| {
            Err(LinkError::Lost(format!(
                "it did not list its tools within {} s",
                limits::UPSTREAM_START_TIME.as_secs()
            )))
        };
        match opening.await.unwrap_or_else(late) {
            Ok(offer) => Ok((session, offer)),
            Err(fault) => {
                let why = clean(session.explain(&fault)) + &server.advice();
                session.close().await;
                Err(why)
            }
        }
    }

    /// A fault, with what a child said last.
    pub(super) fn explain(&self, fault: &LinkError) -> String {
        match &self.link {
            Link::Child(child) if !child.last_stderr_line().is_empty() => {
                format!("{fault}; it printed last: {}", child.last_stderr_line())
            }
            _ => fault.to_string(),
        }
    }

    fn note_greeting(&mut self, greeting: &Value) {
        let words = greeting["instructions"].as_str().filter(|words| !words.trim().is_empty());
        self.instructions =
            words.map(|words| text::visible(&text::brief(words, limits::DESCRIPTION_BYTES)).into_owned());
        self.offers = ["resources", "prompts"].map(|feature| greeting["capabilities"][feature].is_object());
    }

    fn capabilities(&self) -> Value {
        let server = &self.target.server;
        let offers = [
            ("roots", json!({"listChanged": true}), server.has_roots()),
            ("elicitation", json!({"form": {}}), server.config.elicitation),
        ];
        Value::Object(
            offers
                .into_iter()
                .filter(|(.., is_offered)| *is_offered)
                .map(|(name, how, _)| (name.into(), how))
                .collect(),
        )
    }

    /// The handshake comes first: a modern server refuses it cleanly, while an old one may answer
    /// `server/discover` with silence or a crash.
    async fn greet(&mut self) -> Result<(), LinkError> {
        let capabilities = self.capabilities();
        let hello =
            json!({"protocolVersion": WITH_HANDSHAKE[0], "capabilities": capabilities, "clientInfo": client_info()});
        let refusal = match self.ask("initialize", hello).await {
            Ok(agreed) if WITH_HANDSHAKE.iter().any(|version| agreed["protocolVersion"] == *version) => {
                self.note_greeting(&agreed);
                let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
                match &self.link {
                    Link::Child(child) => child.tell(&ready),
                    Link::Web(web, _) => drop(web.post(&ready, HeaderMap::new(), &count_changes(&self.changes)).await?),
                }
                return Ok(());
            }
            Ok(_) => LinkError::Protocol("it speaks no version of MCP that Toolcell does".into()),
            Err(refusal @ (LinkError::Protocol(_) | LinkError::Rpc { .. })) => refusal,
            Err(fault) => return Err(fault),
        };
        self.modern = true;
        let is_modern = |found: &Value| {
            found["supportedVersions"].as_array().is_some_and(|versions| versions.contains(&MODERN.into()))
        };
        let greeting = self.ask("server/discover", json!({})).await.ok().filter(is_modern).ok_or(refusal)?;
        self.note_greeting(&greeting);
        Ok(())
    }

    pub(super) fn tell(&self, message: Value) {
        match &self.link {
            Link::Child(child) => child.tell(&message),
            Link::Web(web, room) => post_in_background(web, room, message),
        }
    }

    /// What to do with the messages on an HTTP stream.
    fn answering_requests(&self, web: &Arc<Web>, room: &Arc<Semaphore>, listener: Listener) -> Notify {
        let web = web.clone();
        let room = room.clone();
        let count = count_changes(&self.changes);
        Arc::new(move |message| match link::reply_to(&message, None) {
            _ if listener.takes(&message) => (listener.notify)(message),
            Some(reply) => post_in_background(&web, &room, reply),
            None => count(message),
        })
    }

    async fn exchange(
        &self,
        method: &str,
        params: &mut Value,
        mut headers: HeaderMap,
        listener: Listener,
    ) -> Result<Value, LinkError> {
        let span = params.pointer("/_meta/traceparent").and_then(|span| span.as_str()?.parse().ok());
        headers.extend(span.map(|span| (http::HeaderName::from_static("traceparent"), span)));
        let id = self.next_id.fetch_add(1, Relaxed);
        if self.modern {
            let meta = &mut params["_meta"];
            meta[VERSION_KEY] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities();
            meta["io.modelcontextprotocol/clientInfo"] = client_info();
        }
        if listener.wants_progress {
            params["_meta"]["progressToken"] = id.into();
        }
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params.take();
        let mut abandoned = Abandoned(self, Some(id).filter(|_| method != "initialize"));
        let response = match &self.link {
            Link::Child(child) => child.request(id, &message, listener).await,
            Link::Web(web, room) => web.post(&message, headers, &self.answering_requests(web, room, listener)).await,
        };
        abandoned.1 = None;
        *params = message["params"].take();
        result_of(response?)
    }

    async fn ask(&self, method: &str, mut params: Value) -> Result<Value, LinkError> {
        self.exchange(method, &mut params, HeaderMap::new(), Listener::default()).await
    }

    /// `params` may hold the answers to the server's questions. The arguments are left in place, for another attempt.
    pub(super) async fn call(
        &self,
        tool: &Offered,
        arguments: &mut Value,
        mut params: Value,
        listener: Listener,
    ) -> Result<Value, LinkError> {
        params["name"] = tool.name.as_str().into();
        let mut headers = HeaderMap::new();
        if self.modern {
            web::parameter_headers(&tool.input_schema, arguments, &mut headers);
        }
        params["arguments"] = arguments.take();
        let _in_flight = self.calls.subscribe();
        let answer = self.exchange("tools/call", &mut params, headers, listener).await;
        *arguments = params["arguments"].take();
        answer
    }

    /// A request for a resource, a prompt or a completion.
    pub(super) async fn fetch(&self, method: &str, params: Value) -> Result<Value, LinkError> {
        let _in_flight = self.calls.subscribe();
        self.ask(method, params).await
    }

    /// Every page of the server's tools.
    pub(super) async fn list(&self) -> Result<ToolList, LinkError> {
        let mut offer = ToolList::default();
        offer.instructions = self.instructions.clone();
        let mut params = json!({});
        for _ in 0..limits::TOOLS {
            let mut page = match self.ask("tools/list", params).await {
                // A server of only resources or prompts.
                Err(LinkError::Rpc { code: link::METHOD_NOT_FOUND, .. }) if offer.tools.is_empty() => return Ok(offer),
                page => page?,
            };
            offer.add_page(page["tools"].take()).map_err(LinkError::Protocol)?;
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => {
                    let server = &self.target.server;
                    read_definitions(&server.home, &server.name).iter().for_each(|pinned| offer.keep_order_of(pinned));
                    return Ok(offer);
                }
            }
        }
        Err(LinkError::Protocol("its list of tools does not end".into()))
    }

    /// Up to one more of its resources or prompts than a policy takes. A server that has none may refuse to list them.
    pub(super) async fn list_other(&self, method: &str, key: &str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut params = json!({});
        for _ in 0..limits::PINNED_RESOURCES {
            let Ok(Ok(mut page)) = tokio::time::timeout(limits::CONNECT_TIME, self.ask(method, params)).await else {
                break;
            };
            all.extend(page[key].as_array_mut().map(std::mem::take).into_iter().flatten());
            match page["nextCursor"].as_str().filter(|_| all.len() <= limits::PINNED_RESOURCES) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => break,
            }
        }
        all.truncate(limits::PINNED_RESOURCES + 1);
        all
    }

    /// Listens for list changes until the session is over.
    pub(super) async fn listen(&self) -> LinkError {
        let listening = async {
            let mut pause = RELISTEN;
            loop {
                let since = Instant::now();
                let subscription = json!({"notifications": {"toolsListChanged": true}});
                let ended = match &self.link {
                    _ if self.modern => {
                        self.ask("subscriptions/listen", subscription).await.and(Err(LinkError::Lost(String::new())))
                    }
                    Link::Web(web, room) => web.listen(&self.answering_requests(web, room, Listener::default())).await,
                    Link::Child(_) => Ok(()),
                };
                if matches!(ended, Ok(()) | Err(LinkError::Protocol(_) | LinkError::Rpc { .. })) {
                    return std::future::pending().await;
                }
                // The server may have been replaced, and what it announced meanwhile is missed.
                self.suspect_change();
                pause = if since.elapsed() > LONGEST_RELISTEN { RELISTEN } else { pause };
                let asked = if let Link::Web(web, _) = &self.link { web.retry_time() } else { None };
                tokio::time::sleep(pause.max(asked.unwrap_or_default())).await;
                pause = LONGEST_RELISTEN.min(2 * pause);
            }
        };
        match &self.link {
            Link::Child(child) => tokio::select! { biased; fault = child.ended() => fault, never = listening => never },
            Link::Web(..) => listening.await,
        }
    }

    /// Waits until no call is in flight. Each has a time limit of its own.
    pub(super) async fn idle(&self) {
        self.calls.closed().await;
    }

    /// Holds calls back until the tools have been listed again.
    pub(super) fn suspect_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(&self.link, Link::Child(child) if child.has_ended())
    }

    pub(super) async fn close(&self) {
        match &self.link {
            Link::Child(child) => child.close().await,
            Link::Web(web, _) => web.end_session().await,
        }
    }
}
