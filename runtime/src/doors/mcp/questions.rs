//! Putting an upstream's questions to the client that called it.
//!
//! In the handshake era the client is sent a request. In 2026-07-28 it is answered with the question and sends
//! its call again, while the first one waits here.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::FutureExt as _;
use parking_lot::Mutex;
use rmcp::model::ElicitRequest;
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handler::{Context, Handler};
use crate::gate::{Answer, Call};
use crate::model::{Asker, id, limits};
use crate::tasks::AsTask;

/// Tells the state of a waiting call from an approval's id.
const STATE_PREFIX: &str = "question-";
const KEY: &str = "question";
/// How long the outcome of a call that ended unanswered is kept for its client.
const KEPT: Duration = Duration::from_secs(60);
const MOST_KEPT: usize = 16;

/// By their states, which nobody can guess. One that still runs holds a slot of the gate's.
static WAITING: LazyLock<Mutex<HashMap<String, Asking>>> = LazyLock::new(Mutex::default);

/// A call that may ask.
pub(super) struct Asking {
    owner: Option<String>,
    answer: JoinHandle<Answer>,
    questions: mpsc::Receiver<(Value, oneshot::Sender<Value>)>,
    reply: Option<oneshot::Sender<Value>>,
    ended: CancellationToken,
    _cancel_on_drop: DropGuard,
}

pub(super) enum Turn {
    Answered(Box<Answer>),
    /// The result that asks.
    Asks(Value),
}

pub(super) fn is_waiting_call(state: &str) -> bool {
    state.starts_with(STATE_PREFIX)
}

/// Withdraws a question whose call has ended.
struct OpenForm(Option<RequestHandle<RoleServer>>);

impl Drop for OpenForm {
    fn drop(&mut self) {
        self.0.take().map(|request| tokio::spawn(request.cancel(None)));
    }
}

pub(super) fn by_request(peer: Peer<RoleServer>, client: usize) -> Asker {
    let ask = move |question: Value| {
        let peer = peer.clone();
        async move {
            let request = ElicitRequest::new(serde_json::from_value(question).ok()?).into();
            let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
            let mut form = OpenForm(Some(sent));
            let answer = (&mut form.0.as_mut()?.rx).await;
            form.0 = None;
            Some(json!(answer.ok()?.ok()?))
        }
        .boxed()
    };
    Asker { client, ask: Arc::new(ask) }
}

impl Asking {
    pub(super) fn start(
        handler: &Handler,
        mut call: Call,
        task: Option<AsTask>,
        context: &Context,
        owner: Option<String>,
    ) -> Self {
        let (sender, questions) = mpsc::channel(limits::QUESTIONS);
        let ask = move |question| {
            let (reply, replied) = oneshot::channel();
            let _ = sender.try_send((question, reply));
            replied.map(Result::ok).boxed()
        };
        call.asker = Some(Asker { client: handler.client, ask: Arc::new(ask) });
        // The call outlasts this request.
        let cancel = CancellationToken::new();
        let mut context = context.clone();
        context.ct = cancel.clone();
        let handler = Handler::new(handler.host.clone());
        let ended = CancellationToken::new();
        let on_end = ended.clone().drop_guard();
        let answer = tokio::spawn(async move {
            let _on_end = on_end;
            handler.run(call, task, &context).await
        });
        Self { owner, answer, questions, reply: None, ended, _cancel_on_drop: cancel.drop_guard() }
    }

    /// Gives a waiting call the client's answer.
    pub(super) fn resume(state: &str, responses: &Value, owner: Option<String>) -> Result<Self, ErrorData> {
        let mut waiting = WAITING.lock();
        let is_own = waiting.get(state).is_some_and(|call| call.owner == owner);
        let gone = || {
            ErrorData::invalid_params(
                "no call waits for this answer here; its effect is unknown, so check before calling again",
                None,
            )
        };
        let mut call = is_own.then(|| waiting.remove(state)).flatten().ok_or_else(gone)?;
        if let Some((reply, answer)) =
            call.reply.take().zip(responses.get(KEY).filter(|answer| answer["action"].is_string()))
        {
            let _ = reply.send(answer.clone());
        }
        Ok(call)
    }

    pub(super) async fn next_turn(mut self, context: &Context) -> Result<Turn, ErrorData> {
        let (question, reply) = tokio::select! {
            answer = &mut self.answer => return answer.map(|answer| Turn::Answered(answer.into())).map_err(|_| ErrorData::internal_error("the call failed", None)),
            Some(asked) = self.questions.recv() => asked,
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
        };
        let state = format!("{STATE_PREFIX}{}", id::hex(&rand::random::<[u8; 24]>()));
        let result = json!({"resultType": "input_required", "inputRequests": {KEY: {"method": "elicitation/create", "params": question}}, "requestState": state});
        let ended = self.ended.clone();
        self.reply = Some(reply);
        WAITING.lock().insert(state.clone(), self);
        tokio::spawn(async move {
            ended.cancelled().await;
            if WAITING.lock().len() <= MOST_KEPT {
                tokio::time::sleep(KEPT).await;
            }
            WAITING.lock().remove(&state);
        });
        Ok(Turn::Asks(result))
    }
}
