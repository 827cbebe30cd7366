//! A request that becomes a call: its notifications, and the ways that it can wait for a person.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rmcp::model::{CallToolRequestParams, CallToolResponse, CustomNotification, ServerNotification};
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::handler::{Context, Handler, view_of};
use super::incoming::Beside;
use super::questions::{self, Asking, Turn};
use super::{elicit, tasks, wire};
use crate::approvals::STATUS_TOOL;
use crate::gate::{Answer, Call, INVOKE_TOOL};
use crate::model::{LogLevel, Outcome, limits};
use crate::tasks::AsTask;
use crate::telemetry::TraceParent;

/// Notifications of one call that wait for a slow client: all its log lines, and some more. Later ones are dropped.
const BACKLOG: usize = limits::LOG_LINES + 32;

async fn notify(peer: &Peer<RoleServer>, (method, params): (&'static str, Value)) {
    let typed = serde_json::from_value(params.clone()).ok().filter(|_| method == "notifications/progress");
    let _ = match typed {
        Some(progress) => peer.notify_progress(progress).await,
        None => {
            peer.send_notification(ServerNotification::CustomNotification(CustomNotification::new(
                method,
                Some(params),
            )))
            .await
        }
    };
}

impl Handler {
    fn prepare(tool: String, arguments: Option<Value>, context: &Context) -> Result<Call, ErrorData> {
        let (taken_out, room) = Beside::take_from(&context.extensions);
        Ok(Call { room, ..Call::new(view_of(&context.extensions)?, tool, taken_out.or(arguments)) })
    }

    pub(super) async fn call(
        &self,
        tool: String,
        arguments: Option<Value>,
        task: Option<AsTask>,
        context: &Context,
    ) -> Result<Answer, ErrorData> {
        Ok(self.run(Self::prepare(tool, arguments, context)?, task, context).await)
    }

    /// Runs a tool until it answers, or has a question for a client of 2026-07-28.
    async fn take_turn(
        &self,
        request: CallToolRequestParams,
        task: Option<AsTask>,
        is_modern: bool,
        context: &Context,
    ) -> Result<Turn, ErrorData> {
        let shows_forms = context.client_capabilities().is_some_and(|client| wire::shows_forms(&client));
        let may_ask = shows_forms && !self.host.gate.answers_at_once(&request.name);
        let mut call = Self::prepare(request.name.into(), request.arguments.map(Value::from), context)?;
        let state = request.request_state.filter(|_| is_modern);
        if state.is_some() || (is_modern && may_ask) {
            let owner = self.host.identity.identify(&call.view.credential).await.ok().and_then(|caller| caller.owner());
            let asking = match state {
                Some(state) => Asking::resume(&state, &json!(request.input_responses), owner)?,
                None => Asking::start(self, call, task, context, owner),
            };
            return asking.next_turn(context).await;
        }
        call.asker = (may_ask && context.peer.peer_info().is_some())
            .then(|| questions::by_request(context.peer.clone(), self.client));
        Ok(Turn::Answered(self.run(call, task, context).await.into()))
    }

    /// Runs a call, and sends its notifications in order before its answer.
    pub(super) async fn run(&self, mut call: Call, task: Option<AsTask>, context: &Context) -> Answer {
        self.renew_watch(context);
        // An id that is no string becomes an empty one, which the gate refuses.
        call.request_id = context.meta.get(wire::REQUEST_ID).map(|id| id.as_str().unwrap_or_default().into());
        call.cancel = context.ct.clone();
        call.view.trace =
            context.meta.get("traceparent").and_then(Value::as_str).and_then(TraceParent::parse).or(call.view.trace);
        let (sender, mut notifications) = mpsc::channel(BACKLOG);
        if let Some(token) = context.meta.get_progress_token() {
            let sender = sender.clone();
            call.progress = Some(Arc::new(move |progress| {
                let _ = sender.try_send(("notifications/progress", json!(wire::progress(&token, progress))));
            }));
        }
        let asked =
            context.meta.get(wire::LOG_LEVEL).and_then(|level| serde_json::from_value::<LogLevel>(level.clone()).ok());
        if let Some(least) = asked.or(*self.log_level.lock()) {
            let sender = sender.clone();
            let logger = call.tool.clone();
            call.log = Some(Arc::new(move |level, line| {
                if level >= least {
                    let _ = sender
                        .try_send(("notifications/message", json!({"level": level, "logger": logger, "data": line})));
                }
            }));
        }
        call.task = task.map(|task| {
            let changes = move |task| drop(sender.try_send(("notifications/tasks/status", tasks::legacy(&task))));
            AsTask { changes: task.required.then(|| Arc::new(changes) as _), ..task }
        });
        let mut answering = std::pin::pin!(self.host.gate.call(call));
        let answer = loop {
            tokio::select! {
                biased;
                Some(notification) = notifications.recv() => notify(&context.peer, notification).await,
                answer = &mut answering => break answer,
            }
        };
        if matches!(answer, Answer::Task(_)) {
            let peer = context.peer.clone();
            tokio::spawn(async move {
                while let Some(notification) = notifications.recv().await {
                    notify(&peer, notification).await;
                }
            });
        } else {
            while let Ok(notification) = notifications.try_recv() {
                notify(&context.peer, notification).await;
            }
        }
        answer
    }

    async fn approval_outcome(&self, id: &str, patience: Duration, context: &Context) -> Result<Outcome, ErrorData> {
        let arguments = json!({"approval_id": id, "wait_seconds": patience.as_secs_f64()});
        let call = Call::new(view_of(&context.extensions)?, STATUS_TOOL.into(), Some(arguments));
        Ok(self.run(call, None, context).await.inline().outcome)
    }

    pub(super) async fn tool_call(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let is_modern = context.protocol_version().is_some_and(|version| !version.has_initialize());
        let takes_tasks = is_modern && context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let is_invoke = request.name == INVOKE_TOOL && view_of(&context.extensions)?.facade;
        // Asking the user needs a way back to the client, which a handshake without a session lacks.
        let can_ask = is_modern || context.peer.peer_info().is_some();
        let elicits = can_ask && context.client_capabilities().is_some_and(|client| wire::elicits(&client));
        let mut _room = None;
        let outcome = if let Some(approval) =
            request.request_state.as_ref().filter(|state| is_modern && !questions::is_waiting_call(state))
        {
            let patience =
                if elicit::was_accepted(&json!(request.input_responses)) { elicit::PATIENCE } else { Duration::ZERO };
            self.approval_outcome(approval, patience, &context).await?
        } else {
            let task = takes_tasks.then(|| AsTask { waits: !elicits, ..AsTask::default() });
            let is_status = request.name == STATUS_TOOL;
            let asked = Instant::now();
            let answer = match self.take_turn(request, task, is_modern, &context).await? {
                Turn::Answered(answer) => answer,
                Turn::Asks(question) => return wire::typed(question).map(CallToolResponse::InputRequired),
            };
            let outcome = match answer.task_or_done() {
                Err(done) => {
                    _room = done.room;
                    done.outcome
                }
                Ok(task) => {
                    return wire::typed(tasks::modern(&task, None, "task")).map(CallToolResponse::Task);
                }
            };
            match elicit::wanted(&outcome).filter(|_| elicits && !is_status) {
                Some((id, url)) if is_modern => {
                    return wire::typed(elicit::input_required(id, url)).map(CallToolResponse::InputRequired);
                }
                Some((id, url))
                    if context.ct.run_until_cancelled(elicit::ask(&context.peer, id, url)).await == Some(true) =>
                {
                    let outcome =
                        self.approval_outcome(id, elicit::PATIENCE.saturating_sub(asked.elapsed()), &context).await?;
                    if elicit::wanted(&outcome).is_none() {
                        notify(&context.peer, ("notifications/elicitation/complete", json!({"elicitationId": id})))
                            .await;
                    }
                    outcome
                }
                _ => outcome,
            }
        };
        wire::typed_result(wire::call_answer(outcome, is_invoke)?).map(CallToolResponse::Complete)
    }
}
