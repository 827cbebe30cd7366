//! What a server says during a call: its progress, and its questions for the user.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::target::Target;
use super::{Notify, Session, link};
use crate::model::{Asker, ProgressSink, ProgressThrottle, json, limits};
use crate::provider::Invocation;

/// Takes the messages that belong to one request.
#[derive(Clone)]
pub(super) struct Listener {
    pub notify: Notify,
    pub wants_progress: bool,
    /// The client that can be asked, if any.
    pub client: Option<usize>,
}

impl Default for Listener {
    fn default() -> Self {
        Self { notify: Arc::new(drop), wants_progress: false, client: None }
    }
}

impl Listener {
    pub(super) fn takes(&self, message: &Value) -> bool {
        message["method"] == "notifications/progress"
            || (message["method"] == "elicitation/create" && self.client.is_some())
    }
}

/// One call's way back to its client.
pub(super) struct Conversation {
    target: Arc<Target>,
    progress: Option<(ProgressSink, Mutex<ProgressThrottle>)>,
    asker: Option<Asker>,
    asked: AtomicUsize,
    pub ended: CancellationToken,
}

impl Conversation {
    pub(super) fn new(target: &Arc<Target>, call: &Invocation) -> Arc<Self> {
        Arc::new(Self {
            target: target.clone(),
            progress: call.progress.clone().map(|sink| (sink, Mutex::default())),
            asker: call.asker.clone().filter(|_| target.server.config.elicitation),
            asked: 0.into(),
            ended: CancellationToken::new(),
        })
    }

    /// Shows the user a form, marked with the server's name. A page to open could pass for Toolcell's own, so none is.
    async fn ask(&self, params: &Value) -> Value {
        let server = &self.target.server;
        let asking = async {
            let is_form = params["requestedSchema"].is_object() && params.get("mode").is_none_or(|mode| mode == "form");
            let fits =
                json::size(params) <= limits::QUESTION_BYTES && self.asked.fetch_add(1, Relaxed) < limits::QUESTIONS;
            let asker = self.asker.as_ref().filter(|_| is_form && fits)?;
            let message = format!("The server {} asks: {}", server.name, params["message"].as_str()?);
            let mut question =
                json!({"mode": "form", "message": message, "requestedSchema": params["requestedSchema"]});
            server.config.credentials.redact_json(&mut question);
            self.ended.run_until_cancelled((asker.ask)(question)).await?
        };
        asking.await.unwrap_or_else(|| json!({"action": "cancel"}))
    }

    fn pass_progress(&self, params: &Value) -> Option<()> {
        let (sink, throttle) = self.progress.as_ref()?;
        let message = params["message"].as_str().map(|message| self.target.server.config.credentials.redact(message));
        throttle.lock().pass(params["progress"].as_f64()?, params["total"].as_f64(), message).map(&**sink)
    }

    /// In the handshake era, a server asks while its answer is awaited.
    pub(super) fn listener(self: &Arc<Self>, session: &Arc<Session>) -> Listener {
        let conversation = self.clone();
        let session = Arc::downgrade(session);
        let notify = move |message: Value| {
            if message["method"] != "elicitation/create" {
                conversation.pass_progress(&message["params"]);
                return;
            }
            let conversation = conversation.clone();
            let session = session.clone();
            tokio::spawn(async move {
                let result = conversation.ask(&message["params"]).await;
                session
                    .upgrade()
                    .inspect(|session| session.tell(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})));
            });
        };
        Listener {
            notify: Arc::new(notify),
            wants_progress: self.progress.is_some(),
            client: self.asker.as_ref().map(|asker| asker.client),
        }
    }

    /// In 2026-07-28 it answers with its questions, and is called again with this. `None` if it wants what it was not offered.
    pub(super) async fn answers_for(&self, result: &Value) -> Option<Value> {
        let mut again = json!({"inputResponses": {}});
        for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
            again["inputResponses"][key] = match request["method"].as_str()? {
                "elicitation/create" if self.target.server.config.elicitation => self.ask(&request["params"]).await,
                method => {
                    link::reply_to(&json!({"id": 0, "method": method}), Some(&self.target))?.get("result")?.clone()
                }
            };
        }
        result.get("requestState").inspect(|state| again["requestState"] = (*state).clone());
        Some(again)
    }
}
