//! MCP's requests, translated for the gate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CustomNotification, CustomRequest, CustomResult,
    ErrorCode, Extensions, GetTaskParams, GetTaskResult, Implementation, InitializeRequestParams, InitializeResult,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, ServerNotification, SubscriptionFilter,
    UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{elicit, host_tools, tasks, wire};
use crate::gate::{Answer, AsTask, Call, Gate, INVOKE_TOOL, STATUS_TOOL, View};
use crate::model::{Code, Failure, Kind, Outcome, text};

/// Notifications of one call that wait for a slow client. Later ones are dropped.
const BACKLOG: usize = 32;

type Context = RequestContext<RoleServer>;

/// One connection or session, or over stateless HTTP one request.
pub(super) struct Handler {
    gate: Arc<Gate>,
    list_watch: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// Every door puts the caller's view into each message.
fn view_of(extensions: &Extensions) -> Result<View, ErrorData> {
    let over_http = || extensions.get::<http::request::Parts>()?.extensions.get::<View>();
    extensions
        .get::<View>()
        .or_else(over_http)
        .cloned()
        .ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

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
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, list_watch: Mutex::new(None) }
    }

    async fn tools_page(&self, cursor: Option<&str>, context: &Context) -> Result<Value, ErrorData> {
        let view = view_of(&context.extensions)?;
        if view.facade {
            self.gate.identify(&view.credential).await.map_err(wire::error)?;
            return Ok(json!({"tools": host_tools::facade()}));
        }
        let tools = self.gate.list(&view).await.map_err(wire::error)?;
        wire::tools_page(&tools, cursor, self.gate.settings.mcp.page_size.get() as usize)
    }

    /// Runs a call, and sends its notifications in order before its answer.
    async fn call(
        &self,
        tool: String,
        arguments: Option<Value>,
        task: Option<AsTask>,
        context: &Context,
    ) -> Result<Answer, ErrorData> {
        let mut call = Call::new(view_of(&context.extensions)?, tool, arguments);
        // An id that is no string becomes an empty one, which the gate refuses.
        call.request_id = context.meta.get(wire::REQUEST_ID).map(|id| id.as_str().unwrap_or_default().into());
        call.cancel = context.ct.clone();
        let (sender, mut notifications) = mpsc::channel(BACKLOG);
        if let Some(token) = context.meta.get_progress_token() {
            let sender = sender.clone();
            call.progress = Some(Arc::new(move |progress| {
                let _ = sender.try_send(("notifications/progress", json!(wire::progress(&token, progress))));
            }));
        }
        call.task = task.map(|task| {
            let changes = move |task| drop(sender.try_send(("notifications/tasks/status", tasks::legacy(&task))));
            AsTask { changes: task.required.then(|| Arc::new(changes) as _), ..task }
        });
        let mut answering = std::pin::pin!(self.gate.call(call));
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
        Ok(answer)
    }

    async fn approval_outcome(&self, id: &str, patience: Duration, context: &Context) -> Result<Outcome, ErrorData> {
        let arguments = json!({"approval_id": id, "wait_seconds": patience.as_secs_f64()});
        Ok(self.call(STATUS_TOOL.into(), Some(arguments), None, context).await?.inline().outcome)
    }

    async fn legacy_task_call(&self, mut params: Value, context: &Context) -> Result<Value, ErrorData> {
        let tool = params["name"]
            .as_str()
            .ok_or_else(|| ErrorData::invalid_params("`name` must be a string", None))?
            .to_owned();
        let task = AsTask {
            ttl: params["task"]["ttl"].as_u64().map(Duration::from_millis),
            required: true,
            waits: true,
            changes: None,
        };
        match self.call(tool.clone(), Some(params["arguments"].take()), Some(task), context).await? {
            Answer::Task(task) => Ok(json!({"task": tasks::legacy(&task)})),
            Answer::Done(done) => {
                let failure = done.outcome.err().unwrap_or_else(|| Failure::new(Code::Internal, "no task was made."));
                let takes_tasks = self
                    .gate
                    .catalog
                    .snapshot()
                    .await
                    .tools
                    .get(&tool)
                    .is_some_and(|served| served.tool.kind == Kind::Job || served.policy.approval);
                let unsupported = failure.code == Code::InvalidInput && !takes_tasks;
                let error = wire::error(failure);
                Err(ErrorData { code: if unsupported { ErrorCode::METHOD_NOT_FOUND } else { error.code }, ..error })
            }
        }
    }

    async fn legacy_task_request(
        &self,
        method: &str,
        params: &Value,
        context: &Context,
        view: &View,
    ) -> Result<Value, Failure> {
        let (id, credential) = (params["taskId"].as_str().unwrap_or_default(), &view.credential);
        match method {
            "tasks/get" => Ok(tasks::legacy(&self.gate.task(credential, id).await?.0)),
            "tasks/result" => {
                let waited = context.ct.run_until_cancelled(self.gate.task_outcome(credential, id)).await;
                let mut result = wire::result(waited.ok_or_else(Failure::cancelled)??);
                result["_meta"][tasks::RELATED_TASK] = json!({"taskId": id});
                Ok(result)
            }
            "tasks/cancel" => match self.gate.cancel_task(credential, id).await? {
                (task, true) => Ok(tasks::legacy(&task)),
                (_, false) => Err(Failure::new(Code::InvalidInput, "the task has ended already.")),
            },
            _ => {
                let (page, next) = self.gate.tasks(credential, params["cursor"].as_str().unwrap_or_default()).await?;
                let mut result = json!({"tasks": page.iter().map(tasks::legacy).collect::<Vec<_>>()});
                if let Some(next) = next {
                    result["nextCursor"] = next.into();
                }
                Ok(result)
            }
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().enable_tasks().build(),
        );
        info.server_info = Implementation::new("toolcell", env!("CARGO_PKG_VERSION"));
        info.instructions = self.gate.settings.mcp.instructions.clone();
        info
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        let mut info = self.negotiate_initialize(&request)?;
        info.capabilities.extensions = None;
        if info.protocol_version.as_str() >= "2025-11-25" {
            info.capabilities
                .extra
                .insert("tasks".into(), json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}));
        }
        Ok(info)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (Ok(view), gate, peer) = (view_of(&context.extensions), self.gate.clone(), context.peer) else { return };
        let watching =
            async move { gate.watch_list(&view, || async { peer.notify_tool_list_changed().await.is_ok() }).await };
        *self.list_watch.lock() = Some(AbortOnDropHandle::new(tokio::spawn(watching)));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let view = view_of(&context.request_context().extensions)?;
        let wanted = context.accepted().tools_list_changed == Some(true);
        let notify = || async { !wanted || context.sink().notify_tool_list_changed().await.is_ok() };
        tokio::select! {
            () = self.gate.watch_list(&view, notify) => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut page = self.tools_page(request.and_then(|request| request.cursor).as_deref(), &context).await?;
        (page["ttlMs"], page["cacheScope"]) = (0.into(), "private".into());
        wire::typed(page)
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let is_modern = context.protocol_version().is_some_and(|version| !version.has_initialize());
        let takes_tasks = is_modern && context.client_capabilities().is_some_and(|client| client.supports_tasks());
        let is_invoke = request.name == INVOKE_TOOL && view_of(&context.extensions)?.facade;
        // Asking the user needs a way back to the client, which a handshake without a session lacks.
        let can_ask = is_modern || context.peer.peer_info().is_some();
        let elicits = can_ask && context.client_capabilities().is_some_and(|client| wire::elicits(&client));
        let outcome = if let Some(approval) = request.request_state.filter(|_| is_modern) {
            let patience =
                if elicit::was_accepted(&json!(request.input_responses)) { elicit::PATIENCE } else { Duration::ZERO };
            self.approval_outcome(&approval, patience, &context).await?
        } else {
            let task = takes_tasks.then(|| AsTask { waits: !elicits, ..AsTask::default() });
            let (is_status, asked) = (request.name == STATUS_TOOL, Instant::now());
            let outcome =
                match self.call(request.name.into(), request.arguments.map(Value::from), task, &context).await? {
                    Answer::Done(done) => done.outcome,
                    Answer::Task(task) => {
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
        wire::typed(wire::call_answer(outcome, is_invoke)?).map(CallToolResponse::Complete)
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        let (task, outcome) =
            self.gate.task(&view_of(&context.extensions)?.credential, &request.task_id).await.map_err(wire::error)?;
        wire::typed(tasks::modern(&task, outcome, "complete"))
    }

    /// No task here ever asks for input, so there is nothing to update.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        self.gate.task(&view_of(&context.extensions)?.credential, &request.task_id).await.map(drop).map_err(wire::error)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        self.gate
            .cancel_task(&view_of(&context.extensions)?.credential, &request.task_id)
            .await
            .map(drop)
            .map_err(wire::error)
    }

    async fn on_custom_request(&self, request: CustomRequest, context: Context) -> Result<CustomResult, ErrorData> {
        let params = request.params.filter(Value::is_object).unwrap_or_else(|| json!({}));
        let answer = match request.method.strip_prefix(tasks::RENAMED) {
            Some("tools/list") => self.tools_page(params["cursor"].as_str(), &context).await,
            Some("tools/call") => self.legacy_task_call(params, &context).await,
            Some(method @ ("tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/list")) => self
                .legacy_task_request(method, &params, &context, &view_of(&context.extensions)?)
                .await
                .map_err(wire::error),
            _ => Err(ErrorData::new(
                ErrorCode::METHOD_NOT_FOUND,
                format!("there is no method {:?}", text::cut(&request.method, 100)),
                None,
            )),
        };
        answer.map(CustomResult)
    }
}
