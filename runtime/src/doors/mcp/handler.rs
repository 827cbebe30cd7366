//! MCP's requests, translated for the gate.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CompleteRequestParams, CompleteResult, CustomRequest,
    CustomResult, DiscoverResult, ErrorCode, Extensions, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    GetTaskParams, GetTaskResult, Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceUpdatedNotificationParam,
    ServerCapabilities, ServerConfig, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
    UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::changes::{self, Change};
use super::resources::{self, List};
use super::{host_tools, tasks, wire};
use crate::catalog::Served;
use crate::catalog::View;
use crate::gate::Call;
use crate::host::Host;
use crate::model::Feature;
use crate::model::{LogLevel, Outcome, Output, limits, text};

pub(super) type Context = RequestContext<RoleServer>;

/// One connection or session, or over stateless HTTP one request.
pub(super) struct Handler {
    pub host: Arc<Host>,
    /// No other handler has it.
    pub client: usize,
    /// The least level of log line that the handshake era has asked for.
    pub log_level: Mutex<Option<LogLevel>>,
    subscribed: Arc<Mutex<Vec<String>>>,
    list_watch: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// Every door puts the caller's view into each message.
pub(super) fn view_of(extensions: &Extensions) -> Result<View, ErrorData> {
    let over_http = || extensions.get::<http::request::Parts>()?.extensions.get::<View>();
    extensions
        .get::<View>()
        .or_else(over_http)
        .cloned()
        .ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

impl Handler {
    pub(super) fn new(host: Arc<Host>) -> Self {
        static HANDLERS: AtomicUsize = AtomicUsize::new(0);
        let client = HANDLERS.fetch_add(1, Relaxed);
        Self { host, client, log_level: Mutex::new(None), subscribed: Arc::default(), list_watch: Mutex::new(None) }
    }

    fn watch_lists(&self, view: View, peer: Peer<RoleServer>, missed: Vec<Change>) {
        let host = self.host.clone();
        let subscribed = self.subscribed.clone();
        let watching = async move {
            let tell = async |changes: Vec<Change>| {
                for change in changes {
                    let told = match change {
                        Change::Tools => peer.notify_tool_list_changed().await,
                        Change::Resources => peer.notify_resource_list_changed().await,
                        Change::Prompts => peer.notify_prompt_list_changed().await,
                        Change::Resource(uri) => {
                            peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await
                        }
                    };
                    if told.is_err() {
                        return false;
                    }
                }
                true
            };
            tell(missed).await;
            host.catalog
                .watch_lists(&view, |before, now| tell(changes::between(before, now, &subscribed.lock())))
                .await;
        };
        *self.list_watch.lock() = Some(AbortOnDropHandle::new(tokio::spawn(watching)));
    }

    /// A watch ends with its token, and a session goes on with the next.
    pub(super) fn renew_watch(&self, context: &Context) {
        let has_ended = self.list_watch.lock().as_ref().is_some_and(AbortOnDropHandle::is_finished);
        if has_ended
            && let Some(view) = context.extensions.get::<http::request::Parts>().and(view_of(&context.extensions).ok())
        {
            self.watch_lists(view, context.peer.clone(), vec![Change::Tools, Change::Resources, Change::Prompts]);
        }
    }

    async fn tools_page(&self, cursor: Option<&str>, context: &Context) -> Result<Value, ErrorData> {
        self.renew_watch(context);
        let view = view_of(&context.extensions)?;
        if view.facade {
            self.host.identity.identify(&view.credential).await.map_err(wire::error)?;
            return Ok(json!({"tools": host_tools::facade()}));
        }
        let tools = self.host.catalog.tools(&view).await.map_err(wire::error)?;
        let mut page =
            wire::page("tools", &tools, cursor, self.host.settings.mcp.page_size.get() as usize, wire::tool)?;
        let offered = self.host.catalog.resources_and_prompts(&view).await.map_err(wire::error)?;
        let lists_status =
            page.get("nextCursor").is_none() && tools.iter().chain(&offered).any(|served| served.may_wait());
        page["tools"]
            .as_array_mut()
            .filter(|_| lists_status)
            .into_iter()
            .for_each(|listed| listed.push(host_tools::status()));
        Ok(page)
    }

    async fn resources_and_prompts(&self, context: &Context) -> Result<Vec<Arc<Served>>, ErrorData> {
        self.host.catalog.resources_and_prompts(&view_of(&context.extensions)?).await.map_err(wire::error)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        list: List,
        request: Option<PaginatedRequestParams>,
        context: &Context,
    ) -> Result<T, ErrorData> {
        let cursor = request.and_then(|request| request.cursor);
        let size = self.host.settings.mcp.page_size.get() as usize;
        wire::typed(list.page(self.resources_and_prompts(context).await?, cursor.as_deref(), size)?)
    }

    async fn outcome(&self, call: Call, context: &Context) -> Outcome {
        self.run(call, None, context).await.inline().outcome
    }
}

impl ServerHandler for Handler {
    #[expect(deprecated, reason = "clients of both eras still ask for logging")]
    fn get_info(&self) -> ServerConfig {
        // The handshake comes before the first load, so it names whatever could be served.
        let offers = ServerCapabilities::builder().enable_tools().enable_tool_list_changed().enable_tasks();
        let offers = offers.enable_resources().enable_resources_list_changed().enable_resources_subscribe();
        let offers = offers.enable_prompts().enable_prompts_list_changed().enable_completions().enable_logging();
        let mut info = ServerConfig::new(offers.build());
        info.server_info = Implementation::new("toolcell", env!("CARGO_PKG_VERSION"));
        info
    }

    /// Only 2025-03-26 has batches, which are not answered here.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .filter(|version| **version != ProtocolVersion::V_2025_03_26)
            .cloned()
            .collect()
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        // Its clients all know the version before it.
        if request.protocol_version == ProtocolVersion::V_2025_03_26 {
            request.protocol_version = ProtocolVersion::V_2024_11_05;
        }
        context.peer.set_peer_info(request.clone());
        let mut info = self.negotiate_initialize(&request)?;
        info.instructions = self.host.catalog.instructions(&view_of(&context.extensions)?).await;
        info.capabilities.extensions = None;
        if info.protocol_version.as_str() >= "2025-11-25" {
            info.capabilities
                .extra
                .insert("tasks".into(), json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}));
        }
        Ok(info)
    }

    async fn discover(&self, context: Context) -> Result<DiscoverResult, ErrorData> {
        let mut info = self.get_info();
        info.instructions = self.host.catalog.instructions(&view_of(&context.extensions)?).await;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(view) = view_of(&context.extensions) else { return };
        self.watch_lists(view, context.peer, Vec::new());
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        let mut accepted = requested.clone();
        accepted.resource_subscriptions.iter_mut().for_each(|uris| uris.truncate(limits::SUBSCRIPTIONS));
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let view = view_of(&context.request_context().extensions)?;
        let wanted = context.accepted();
        let sink = context.sink();
        let subscribed = wanted.resource_subscriptions.as_deref().unwrap_or_default();
        let tell = async |changes: Vec<Change>| {
            for change in changes {
                let told = match change {
                    Change::Tools if wanted.tools_list_changed == Some(true) => sink.notify_tool_list_changed().await,
                    Change::Resources if wanted.resources_list_changed == Some(true) => {
                        sink.notify_resource_list_changed().await
                    }
                    Change::Prompts if wanted.prompts_list_changed == Some(true) => {
                        sink.notify_prompt_list_changed().await
                    }
                    Change::Resource(uri) => sink.notify_resource_updated(uri).await,
                    _ => Ok(()),
                };
                if told.is_err() {
                    return false;
                }
            }
            true
        };
        tokio::select! {
            () = self.host.catalog.watch_lists(&view, |before, now| tell(changes::between(before, now, subscribed))) => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        wire::typed(wire::uncached(
            self.tools_page(request.and_then(|request| request.cursor).as_deref(), &context).await?,
        ))
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        self.list(List::Resources, request, &context).await
    }

    async fn list_resource_templates(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        self.list(List::Templates, request, &context).await
    }

    async fn list_prompts(
        &self,
        request: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        self.list(List::Prompts, request, &context).await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let view = view_of(&context.extensions)?;
        let (name, arguments) = self.host.catalog.resource_at(&view, &request.uri).await.map_err(wire::error)?;
        let call = Call::of(Feature::Resource, view, name, arguments);
        wire::typed::<ReadResourceResult>(resources::contents(self.outcome(call, &context).await, &request.uri)?)
            .map(Into::into)
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let call = resources::prompt_call(view_of(&context.extensions)?, &request.name, json!(request.arguments));
        wire::typed::<GetPromptResult>(resources::answer(self.outcome(call, &context).await)?).map(Into::into)
    }

    async fn complete(&self, request: CompleteRequestParams, context: Context) -> Result<CompleteResult, ErrorData> {
        let outcome = match resources::completion_call(
            view_of(&context.extensions)?,
            &self.resources_and_prompts(&context).await?,
            json!(request),
        )? {
            Some(call) => self.outcome(call, &context).await,
            None => Ok(Output::of_suggestions(Vec::new())),
        };
        wire::typed(resources::answer(outcome)?)
    }

    async fn subscribe(
        &self,
        SubscribeRequestParams { uri, .. }: SubscribeRequestParams,
        context: Context,
    ) -> Result<(), ErrorData> {
        if !self.resources_and_prompts(&context).await?.iter().any(|served| served.tool.role.fits(&uri)) {
            return Err(resources::no_resource(&uri));
        }
        let mut subscribed = self.subscribed.lock();
        subscribed.retain(|known| *known != uri);
        if subscribed.len() == limits::SUBSCRIPTIONS {
            return Err(ErrorData::invalid_params("there are too many subscriptions; end some first", None));
        }
        subscribed.push(uri);
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Result<(), ErrorData> {
        self.subscribed.lock().retain(|known| *known != request.uri);
        Ok(())
    }

    #[expect(deprecated, reason = "the handshake era asks for log lines this way")]
    async fn set_level(&self, request: rmcp::model::SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.log_level.lock() = Some(wire::typed(json!(request.level))?);
        Ok(())
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        self.tool_call(request, context).await
    }

    async fn get_task(&self, request: GetTaskParams, context: Context) -> Result<GetTaskResult, ErrorData> {
        let (task, outcome) = self
            .host
            .tasks
            .get(&view_of(&context.extensions)?.credential, &request.task_id)
            .await
            .map_err(wire::error)?;
        wire::typed(tasks::modern(&task, outcome, "complete"))
    }

    /// No task here ever asks for input, so there is nothing to update.
    async fn update_task(&self, request: UpdateTaskParams, context: Context) -> Result<(), ErrorData> {
        self.host
            .tasks
            .get(&view_of(&context.extensions)?.credential, &request.task_id)
            .await
            .map(drop)
            .map_err(wire::error)
    }

    async fn cancel_task(&self, request: CancelTaskParams, context: Context) -> Result<(), ErrorData> {
        self.host
            .tasks
            .cancel(&view_of(&context.extensions)?.credential, &request.task_id)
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
