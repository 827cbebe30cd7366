//! `/pages`: the WebSocket of an open page. `docs/pages.md` has the messages.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Request, State};
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::connections::Place;
use super::guard::Guard;
use crate::admin::Actor;
use crate::approvals::{Decider, Decision, Listing};
use crate::catalog::PageSession;
use crate::host::Host;
use crate::model::{Caller, Code, Door, Failure, id, json, limits, text};
use crate::provider::page::{Hello, Page};

/// The wait for a page's first message, and for it to read one of ours.
const PATIENCE: Duration = Duration::from_secs(10);
const PING: Duration = Duration::from_secs(20);
/// How often a page is told if an agent has been paired or unpaired.
const STATUS: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(60);

struct Shared {
    host: Arc<Host>,
    guard: Guard,
    sockets: Arc<Semaphore>,
    strangers: Strangers,
    /// Pages that have spoken, and wait for their schemas to be compiled.
    opening: Semaphore,
}

/// Sockets that have not spoken yet, oldest first. Each may buffer a whole message.
#[derive(Default)]
struct Strangers(Mutex<VecDeque<oneshot::Sender<()>>>);

impl Strangers {
    /// Ends when the socket must make room. A real page speaks at once, so the oldest goes: silent
    /// ones cannot keep it out.
    fn join(&self) -> oneshot::Receiver<()> {
        let (place, displaced) = oneshot::channel();
        let mut all = self.0.lock();
        all.retain(|place| !place.is_closed());
        if all.len() >= limits::UNVOUCHED_PAGES {
            all.pop_front();
        }
        all.push_back(place);
        displaced
    }
}

pub(super) fn router(host: Arc<Host>) -> Router {
    let sockets = Arc::new(Semaphore::new(limits::PAGES));
    let strangers = Strangers::default();
    let shared = Shared {
        guard: Guard::new(&host.settings),
        host,
        sockets,
        strangers,
        opening: Semaphore::new(limits::UNVOUCHED_PAGES),
    };
    Router::new().route("/pages", axum::routing::get(upgrade)).with_state(Arc::new(shared))
}

async fn upgrade(State(shared): State<Arc<Shared>>, request: Request) -> Result<Response, Failure> {
    let host = shared.host.clone();
    let refused = |failure: &Failure| shared.host.audit.record_refusal(Door::Http, None, failure);
    shared.guard.check_host(&request).inspect_err(refused)?;
    let (mut request, _) = request.into_parts();
    let origin = request
        .headers
        .get(http::header::ORIGIN)
        .and_then(|origin| origin.to_str().ok())
        .unwrap_or_default()
        .to_owned();
    if !host.catalog.admits_page_origin(&origin).await {
        let failure = Failure::new(Code::Forbidden, "the Origin is not allowed")
            .detail(format_args!("{:?}", text::cut(&origin, 200)));
        return Err(failure.advice("Add it to `origins` under [page] in a policy.")).inspect_err(refused);
    }
    let upgrade = WebSocketUpgrade::from_request_parts(&mut request, &()).await;
    let upgrade = upgrade.map_err(|_| Failure::new(Code::InvalidInput, "this route takes only a WebSocket."))?;
    let permit = shared.sockets.clone().try_acquire_owned();
    let permit = permit.map_err(|_| too_many())?;
    let place = Place::of(&request);
    let upgrade = upgrade.max_message_size(limits::PAGE_MESSAGE_BYTES).max_frame_size(limits::PAGE_MESSAGE_BYTES);
    Ok(upgrade.read_buffer_size(8 * limits::KIB).on_upgrade(async move |socket| {
        let _permit = permit;
        let mut socket = Socket { socket, heard: Instant::now(), has_greeted: false };
        let evicted = place.as_ref().map(|place| place.evicted().clone()).unwrap_or_default();
        let ended = async {
            let greeted = socket.greet(&shared, &origin).await;
            let (session, calls) = greeted.inspect_err(|ended| {
                ended.iter().for_each(|failure| host.audit.record_refusal(Door::Http, None, failure));
            })?;
            place.iter().zip(&session.page.caller.account).for_each(|(place, account)| place.belongs_to(account));
            socket.serve(&host, session, calls).await
        };
        let Some(ended) = evicted.run_until_cancelled(ended).await else { return };
        let parting = async {
            if let Err(Some(failure)) = ended {
                let _ =
                    socket.send(&json!({"type": "refused", "code": failure.code, "message": failure.message})).await;
            }
            socket.write(Message::Close(None)).await
        };
        evicted.run_until_cancelled(parting).await;
    }))
}

/// Why a socket ends. `None` if the page has gone.
type Ended = Option<Failure>;
type Calls = tokio::sync::mpsc::Receiver<String>;

struct Socket {
    socket: WebSocket,
    heard: Instant,
    has_greeted: bool,
}

/// What a page has been told of its user's approvals.
#[derive(Default)]
struct Shown {
    cards: Option<Vec<Value>>,
    /// Those that it has seen, and whose end it has not.
    watched: std::collections::BTreeSet<String>,
}

fn too_many() -> Failure {
    Failure::new(Code::Unavailable, "too many pages are open").advice("Try again later.")
}

fn no_hello() -> Failure {
    malformed(format!("the first must be a `hello` of at most {}", text::size(limits::PAGE_HELLO_BYTES as u64)))
}

fn malformed(why: impl std::fmt::Display) -> Failure {
    Failure::new(Code::InvalidInput, "the message is malformed")
        .detail(format_args!("{}.", text::brief(&why.to_string(), 200)))
}

impl Socket {
    async fn write(&mut self, message: Message) -> Result<(), Ended> {
        timeout(PATIENCE, self.socket.send(message)).await.ok().and_then(Result::ok).ok_or(None)
    }

    async fn send(&mut self, message: &Value) -> Result<(), Ended> {
        self.write(Message::text(message.to_string())).await
    }

    /// The next message. It is safe to drop the future.
    async fn receive(&mut self) -> Result<Value, Ended> {
        loop {
            let message = self.socket.recv().await.and_then(Result::ok).ok_or(None)?;
            self.heard = Instant::now();
            match message {
                Message::Text(text) => {
                    let unreadable = |why| malformed(format!("it is {why}"));
                    let measured = json::Measured::message(text.as_bytes()).map_err(unreadable)?;
                    let is_small =
                        text.len() <= limits::PAGE_HELLO_BYTES && measured.cost() <= limits::PAGE_HELLO_TREE_BYTES;
                    if !std::mem::replace(&mut self.has_greeted, true) && !is_small {
                        return Err(Some(no_hello()));
                    }
                    return Ok(measured.parse().map_err(unreadable)?);
                }
                Message::Binary(_) => return Err(Some(malformed("it is not text"))),
                Message::Close(_) => return Err(None),
                Message::Ping(_) | Message::Pong(_) => {}
            }
        }
    }

    async fn greet(&mut self, shared: &Shared, origin: &str) -> Result<(PageSession, Calls), Ended> {
        let hello = tokio::select! {
            biased;
            received = timeout(PATIENCE, self.receive()) => received.map_err(|_| None)??,
            _ = shared.strangers.join() => return Err(None),
        };
        let _opening = shared.opening.try_acquire().map_err(|_| too_many())?;
        if hello["type"] != "hello" {
            return Err(Some(no_hello()));
        }
        let hello = serde_json::from_value::<Hello>(hello).map_err(malformed)?;
        let (link, calls) = Page::new();
        if hello.version != 1 {
            return Err(Some(malformed("this host speaks only version 1")));
        }
        let (session, tools, ignored) = shared.host.catalog.open_page(hello, origin, link).await?;
        let account = &session.page.caller.account;
        let tools = tools.into_iter().map(|tool| tool.name).collect::<Value>();
        self.send(&json!({"type": "ready", "account": account, "expires_ms": session.expires_ms, "tools": tools, "ignored": ignored}))
            .await?;
        Ok((session, calls))
    }

    async fn send_approvals(&mut self, host: &Host, user: &Caller, shown: &mut Shown) -> Result<(), Ended> {
        let watched: Vec<&str> = shown.watched.iter().map(String::as_str).collect();
        let Ok(Listing { cards, states, .. }) = host.approvals.listing(Decider::Page(user), &watched).await else {
            return Ok(());
        };
        let ended = states.into_iter().filter(|(_, state)| state["state"] != "running");
        let ended: Vec<Value> =
            ended.map(|(id, state)| json!({"id": id, "state": state["state"], "text": state["text"]})).collect();
        shown.watched.retain(|id| ended.iter().all(|one| one["id"] != *id));
        shown.watched.extend(cards.iter().filter_map(|card| card["id"].as_str().map(String::from)));
        if shown.cards.as_ref() != Some(&cards) || !ended.is_empty() {
            self.send(&json!({"type": "approvals", "approvals": cards, "ended": ended})).await?;
            shown.cards = Some(cards);
        }
        Ok(())
    }

    async fn serve(&mut self, host: &Host, mut session: PageSession, mut calls: Calls) -> Result<(), Ended> {
        let mut ping = tokio::time::interval(PING);
        let mut looking = tokio::time::interval(STATUS);
        let mut pages_changed = host.catalog.pages.changes();
        let mut status = Value::Null;
        let mut shown = Shown::default();
        let page = session.page.clone();
        let approvals_changed = host.approvals.watch(&page.caller);
        loop {
            let vouched_for = Duration::from_millis(session.expires_ms.saturating_sub(id::now_ms()));
            let (code, why) = tokio::select! {
                biased;
                () = tokio::time::sleep(vouched_for) => (Code::Unauthenticated, "the voucher has expired."),
                () = session.withdrawn() => (Code::Unavailable, "the page's policy has changed. Connect anew."),
                () = host.shutdown.halt.cancelled() => (Code::Unavailable, "the server is stopping."),
                Some(call) = calls.recv() => {
                    self.write(Message::text(call)).await?;
                    continue;
                }
                () = approvals_changed.notified() => {
                    self.send_approvals(host, &page.caller, &mut shown).await?;
                    continue;
                }
                _ = async { tokio::select! { _ = looking.tick() => {}, _ = pages_changed.changed() => {} } } => {
                    let Ok(paired) = host.pairing.paired_to(&page.caller).await else { continue };
                    let is_active = host.catalog.pages.of(&page.caller).is_some_and(|active| Arc::ptr_eq(&active, &page));
                    let now = json!({"type": "status", "paired": paired, "active": is_active});
                    if now != status {
                        self.send(&now).await?;
                        status = now;
                    }
                    continue;
                }
                _ = ping.tick() => {
                    if self.heard.elapsed() > SILENCE {
                        return Err(None);
                    }
                    // Another process may have ended an approval.
                    approvals_changed.notify_one();
                    self.write(Message::Ping(Default::default())).await?;
                    continue;
                }
                received = self.receive() => {
                    if let Some(reply) = act(host, &mut session, received?).await? {
                        self.send(&reply).await?;
                    }
                    continue;
                }
            };
            return Err(Some(Failure::new(code, why)));
        }
    }
}

/// Does what a message says, and returns the reply if it is a request.
async fn act(host: &Host, session: &mut PageSession, mut message: Value) -> Result<Option<Value>, Failure> {
    let page = session.page.clone();
    let actor = Actor::Page(page.caller.account.clone().unwrap_or_default());
    let field = |key: &str| message[key].as_str().unwrap_or_default();
    let answer = match field("type") {
        "result" => {
            session.page.link.answer(message);
            return Ok(None);
        }
        "context" => {
            let context = message["value"].take();
            if context.to_string().len() > limits::PAGE_CONTEXT_BYTES {
                return Err(malformed(format!("a context may have {}", text::size(limits::PAGE_CONTEXT_BYTES as u64))));
            }
            *session.page.context.lock() = context;
            return Ok(None);
        }
        _ if !message["id"].is_u64() => return Err(malformed("a request needs a whole number as its `id`")),
        "vouch" => session.renew(field("voucher")).map(|()| json!({"expires_ms": session.expires_ms})),
        "pair" => host.pairing.offer(&actor, page.caller.clone(), Some(session.token_lifetime()), None).await,
        "unpair" => host.pairing.unpair(&actor, &page.caller).await.map(|revoked| json!({"revoked": revoked})),
        "decide" => match message["approve"].as_bool() {
            Some(approve) => host
                .approvals
                .decide(
                    Decider::Page(&page.caller),
                    field("approval_id"),
                    Decision { approve, reason: Some(field("reason").into()), ..Decision::default() },
                )
                .await
                .map(|_| json!({})),
            None => Err(malformed("`approve` must be true or false")),
        },
        _ => Err(malformed("its `type` is unknown")),
    };
    let (key, value) = answer.map_or_else(|failure| ("error", failure.fields()), |value| ("value", value));
    Ok(Some(json!({"type": "reply", "id": message["id"], key: value})))
}
