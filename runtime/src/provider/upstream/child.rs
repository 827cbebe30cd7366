//! A server that runs as a child process, and speaks lines of JSON.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::Running;
use super::link::{self, LinkError, Notify};
use super::questions::Listener;
use super::target::Target;
use crate::lines::{Line, read_line, read_short_line};
use crate::model::{Secrets, text};
use crate::model::{blocking, json, limits};

/// Lines of a child's stderr that reach the log in each minute, and the length of each.
const LOGGED_LINES: u32 = 120;
const LOGGED_BYTES: usize = 2 * limits::KIB;
/// How long a call that was given up may still be the one that asks.
const ABANDONED_TIME: Duration = Duration::from_secs(300);

struct Waiter {
    answer: oneshot::Sender<Result<Value, LinkError>>,
    listener: Listener,
    is_call: bool,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<HashMap<u64, Waiter>>,
    /// When each client last left a call unanswered, which the server may still be working on.
    abandoned: Mutex<HashMap<Option<usize>, Instant>>,
    /// Why the connection ended.
    fault: Mutex<Option<LinkError>>,
    last_stderr_line: Mutex<String>,
    ended: CancellationToken,
}

impl Shared {
    /// A question does not say which call it belongs to, so it goes to a client only if all the calls in flight are that client's.
    fn who_takes(&self, question: &Value) -> Option<Notify> {
        let waiting = self.waiting.lock();
        let calls = || waiting.iter().filter(|(_, waiter)| waiter.is_call);
        let (_, newest) = calls().max_by_key(|(id, _)| **id).filter(|(_, newest)| newest.listener.takes(question))?;
        let abandoned = self.abandoned.lock();
        let left = abandoned.iter().filter(|(_, at)| at.elapsed() < ABANDONED_TIME).map(|(client, _)| *client);
        calls()
            .map(|(_, waiter)| waiter.listener.client)
            .chain(left)
            .all(|client| client == newest.listener.client)
            .then(|| newest.listener.notify.clone())
    }

    fn end(&self, fault: LinkError) {
        let fault = self.fault.lock().get_or_insert(fault).clone();
        self.ended.cancel();
        self.waiting.lock().drain().for_each(|(_, waiter)| drop(waiter.answer.send(Err(fault.clone()))));
    }
}

pub(super) struct Child {
    lines: mpsc::Sender<String>,
    shared: Arc<Shared>,
    tree: tokio::sync::Mutex<Running>,
}

/// Forgets a request whose caller has left.
struct Pending<'a>(&'a Shared, u64);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting.lock();
        if let Some(waiter) = waiting.remove(&self.1).filter(|waiter| waiter.is_call) {
            let mut abandoned = self.0.abandoned.lock();
            abandoned.retain(|_, at| at.elapsed() < ABANDONED_TIME);
            abandoned.insert(waiter.listener.client, Instant::now());
        }
    }
}

impl Child {
    /// `notify` gets the notifications that belong to no request.
    pub(super) async fn start(target: &Arc<Target>, notify: Notify) -> Result<Self, LinkError> {
        let starting = tokio::time::timeout(limits::UPSTREAM_START_TIME, target.start()).await;
        let started = starting
            .unwrap_or_else(|_| Err(anyhow::anyhow!("its program or its folders could not be looked through in time")));
        let started = started.map_err(|error| LinkError::Unreached(format!("{error:#}")));
        let (tree, (stdin, stdout, stderr)) = started?;
        let shared = Arc::<Shared>::default();
        let (lines, to_write) = mpsc::channel(256);
        let until_ended = |work| drop(tokio::spawn(shared.ended.clone().run_until_cancelled_owned(work)));
        until_ended(Box::pin(write(stdin, to_write)) as futures::future::BoxFuture<'static, ()>);
        until_ended(Box::pin(read(stdout, shared.clone(), lines.clone(), target.clone(), notify)));
        until_ended(Box::pin(log(
            target.server.name.to_string(),
            stderr,
            shared.clone(),
            target.server.config.secrets.clone(),
        )));
        Ok(Self { lines, shared, tree: tree.into() })
    }

    pub(super) async fn request(&self, id: u64, message: &Value, listener: Listener) -> Result<Value, LinkError> {
        let (answer, answered) = oneshot::channel();
        let is_call = ["tools/call", "resources/read", "prompts/get"].iter().any(|method| message["method"] == *method);
        self.shared.waiting.lock().insert(id, Waiter { answer, listener, is_call });
        let _pending = Pending(&self.shared, id);
        let line = blocking::run_if(json::is_large(message), || json::to_text(message));
        if self.shared.ended.is_cancelled() || self.lines.send(line).await.is_err() {
            return Err(LinkError::Unreached(self.ended().await.to_string()));
        }
        answered.await.unwrap_or_else(|_| Err(LinkError::Lost("it was stopped".into())))
    }

    /// Sends a message unless the child has stopped reading.
    pub(super) fn tell(&self, message: &Value) {
        let _ = self.lines.try_send(message.to_string());
    }

    /// Waits for the connection to end, and says why it did.
    pub(super) async fn ended(&self) -> LinkError {
        self.shared.ended.cancelled().await;
        self.shared.fault.lock().clone().unwrap_or(LinkError::SessionOver)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.shared.ended.is_cancelled()
    }

    /// Closes its input, then ends it and everything that it started.
    pub(super) async fn close(&self) {
        self.shared.end(LinkError::Lost("it was stopped".into()));
        self.tree.lock().await.end().await;
    }

    /// The last line of its stderr, for the operator.
    pub(super) fn last_stderr_line(&self) -> String {
        self.shared.last_stderr_line.lock().clone()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.shared.ended.cancel();
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await {
        if stdin.write_all((line + "\n").as_bytes()).await.is_err() {
            return;
        }
    }
}

async fn read(
    stdout: ChildStdout,
    shared: Arc<Shared>,
    replies: mpsc::Sender<String>,
    target: Arc<Target>,
    notify: Notify,
) {
    let mut stdout = BufReader::with_capacity(64 * limits::KIB, stdout);
    let mut line = Vec::new();
    let fault = loop {
        tokio::task::coop::consume_budget().await;
        match read_short_line(&mut stdout, &mut line, limits::UPSTREAM_MESSAGE_BYTES).await {
            Ok(Line::Whole) if line.trim_ascii().is_empty() => continue,
            Ok(Line::Whole) => {}
            Ok(Line::TooLong) => break LinkError::too_long(),
            Ok(Line::End) | Err(_) => {
                // Its last words may still be on their way.
                tokio::time::sleep(Duration::from_millis(30)).await;
                break LinkError::Lost("its process has ended".into());
            }
        }
        let parsed = link::parse(&line);
        if let Err(fault) = &parsed
            && let Some(waiter) = json::request_id_of(&line).as_u64().and_then(|id| shared.waiting.lock().remove(&id))
        {
            let _ = waiter.answer.send(Err(fault.clone()));
            continue;
        }
        // Many servers print a banner or their log there, which clients pass over.
        let Ok(Some(message)) = parsed else { continue };
        if let Some(client) = (message["method"] == "elicitation/create").then(|| shared.who_takes(&message)).flatten()
        {
            client(message);
        } else if let Some(reply) = link::reply_to(&message, Some(&target)) {
            let _ = replies.try_send(reply.to_string());
        } else if message.get("method").is_some() {
            let asker = message["params"]["progressToken"]
                .as_u64()
                .and_then(|id| Some(shared.waiting.lock().get(&id)?.listener.notify.clone()));
            asker.as_ref().unwrap_or(&notify)(message);
        } else if let Some(waiter) = message["id"].as_u64().and_then(|id| shared.waiting.lock().remove(&id)) {
            let _ = waiter.answer.send(Ok(message));
        }
    };
    shared.end(fault);
}

async fn log(name: String, stderr: ChildStderr, shared: Arc<Shared>, secrets: Secrets) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut minute = Instant::now();
    let mut logged = 0;
    // A secret that spans lines is looked for line by line.
    let secrets = secrets.by_line();
    while let Ok(Line::Whole | Line::TooLong) =
        read_line(&mut stderr, &mut line, LOGGED_BYTES + secrets.longest()).await
    {
        secrets.blank(&mut line);
        let words =
            text::one_line(text::brief(String::from_utf8_lossy(&line).trim(), LOGGED_BYTES).as_ref()).into_owned();
        if minute.elapsed().as_secs() >= 60 {
            minute = Instant::now();
            logged = 0;
        }
        if !words.is_empty() {
            if logged < LOGGED_LINES {
                logged += 1;
                tracing::info!("{name} | {words}");
            }
            *shared.last_stderr_line.lock() = words;
        }
    }
}
