//! The routes for callers that do not speak MCP.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderValue, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::RouteState;
use super::{reply, tasks};
use crate::approvals::{ApprovalDesk, STATUS_TOOL};
use crate::budgets::MessageRoom;
use crate::catalog::listing;
use crate::catalog::{View, why_refused};
use crate::doors::mcp::wire::manifest;
use crate::gate::Call;
use crate::model::{Caller, Code, Door, Failure, Output, json, text};
use crate::provider::Health;
use crate::tasks::AsTask;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    name: String,
    /// Taken out before, since reading a tree through serde would rebuild it.
    #[serde(rename = "arguments")]
    _arguments: Option<()>,
    task: Option<TaskBody>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskBody {
    ttl_ms: Option<u64>,
}

/// The body, and apart from it the arguments.
fn read_body(bytes: &[u8], room: &mut MessageRoom) -> Result<(Body, Option<Value>), Failure> {
    let measured = json::Measured::message(bytes)?;
    room.take(measured.cost())?;
    let mut body = measured.parse()?;
    let arguments = body.get_mut("arguments").map(Value::take);
    serde_json::from_value(body).map(|body| (body, arguments)).map_err(|error| {
        let why = error.to_string();
        let failure = Failure::new(Code::InvalidInput, "the body is not a call").detail(text::brief(&why, 200));
        failure.advice(r#"Send {"name": …, "arguments": {…}}."#)
    })
}

pub(super) fn wants_content(request: &Parts) -> bool {
    request.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "content=full"))
}

fn success(output: Output, request: &Parts) -> Response {
    reply::json(StatusCode::OK, &reply::outcome_body(Ok(output), wants_content(request)).into())
}

/// `POST /tool`
pub(super) async fn call(State(state): State<Arc<RouteState>>, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let (view, caller) = state.enter(&parts, Door::Http).await?;
    state.answer(&view, &caller, pin!(make_call(&state, &view, &caller, parts, body))).await
}

async fn make_call(
    state: &RouteState,
    view: &View,
    caller: &Caller,
    parts: Parts,
    body: axum::body::Body,
) -> Result<Response, Failure> {
    let (bytes, room) = state.body(body, view, caller).await?;
    let mut room = room.unwrap_or_else(|| state.host.budgets.for_message(view.door, caller));
    let (body, arguments) = read_body(&bytes, &mut room)
        .inspect_err(|failure| state.host.audit.record_refusal(view.door, Some(caller), failure))?;
    drop(bytes);
    let mut call = Call { room: Some(room), ..Call::new(view.clone(), body.name, arguments) };
    let header = |name| parts.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    call.request_id = header("idempotency-key").map(|key| key.trim_matches('"').into());
    let prefers_task = header("prefer").is_some_and(|prefer| prefer.contains("respond-async"));
    call.task = (prefers_task || body.task.is_some()).then(|| AsTask {
        ttl: body.task.and_then(|task| task.ttl_ms).map(Duration::from_millis),
        ..AsTask::default()
    });
    // A caller who sent a request id may hang up and ask again; any other wants the call stopped.
    let _on_hang_up = (call.request_id.is_none() || call.tool == STATUS_TOOL).then(|| call.cancel.clone().drop_guard());
    match state.host.gate.call(call).await.task_or_done() {
        Err(done) => Ok(success(done.outcome?, &parts)),
        Ok(task) => {
            let mut response = reply::json(StatusCode::ACCEPTED, &json!({"task": tasks::fields(&task)}));
            response
                .headers_mut()
                .extend(HeaderValue::try_from(format!("/tasks/{}", task.id)).ok().map(|path| (header::LOCATION, path)));
            Ok(response)
        }
    }
}

/// `GET /approvals/<id>`: what `POST /tool` would have answered, or 202 until then.
pub(super) async fn approval(
    State(state): State<Arc<RouteState>>,
    Path(id): Path<String>,
    request: Parts,
) -> Result<Response, Failure> {
    let (view, caller) = state.enter(&request, Door::Http).await?;
    let answering =
        async { Ok(success(state.host.approvals.outcome(&view.credential, &id, Duration::ZERO).await?, &request)) };
    state.answer(&view, &caller, pin!(answering)).await
}

pub(super) async fn tools_for(state: &RouteState, view: &View, caller: &Caller) -> Result<Response, Failure> {
    let answering = async {
        let (caller, snapshot) = state.host.catalog.listed_for(view).await?;
        Ok(reply::json(StatusCode::OK, &listing(&snapshot, |served| view.shows(served, &caller))))
    };
    state.answer(view, caller, pin!(answering)).await
}

/// `GET /tools`
pub(super) async fn tools(State(state): State<Arc<RouteState>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = state.enter(&request, Door::Http).await?;
    tools_for(&state, &view, &caller).await
}

/// `GET /mcp/discovery`
pub(super) async fn discovery(State(state): State<Arc<RouteState>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = state.enter(&request, Door::McpHttp).await?;
    if state.discovery_auth && caller.account.is_none() {
        return Err(Failure::new(
            Code::Unauthenticated,
            "the manifest needs a token. Send `Authorization: Bearer TOKEN`.",
        ));
    }
    let origin = state.host.settings.http.public_url().map(String::from).unwrap_or_default();
    let endpoint = format!("{}{}", origin.trim_end_matches('/'), state.mcp_path);
    let answering =
        async { Ok(reply::json(StatusCode::OK, &manifest(&endpoint, &state.host.catalog.tools(&view).await?))) };
    state.answer(&view, &caller, pin!(answering)).await
}

/// `GET /health`. It needs no token, so it names only the upstreams that the caller has tools of,
/// and no file or error of the system's.
pub(super) async fn health(State(state): State<Arc<RouteState>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = state.enter(&request, Door::Http).await?;
    let loaded = state.host.catalog.snapshots.loaded();
    let snapshot = loaded.clone().filter(|_| caller.page.is_none()).unwrap_or_default();
    let mut upstreams = serde_json::Map::new();
    let mut counts = json!({"up": 0, "down": 0, "changed": 0});
    for (name, capability) in snapshot.serving() {
        let state = match capability.health() {
            None => continue,
            Some(Health::Down(_)) => "down",
            Some(Health::Up) if capability.problems.is_empty() => "up",
            Some(Health::Up) => "changed",
        };
        counts[state] = (counts[state].as_u64().unwrap_or(0) + 1).into();
        if why_refused(capability.policy.access(), &caller).is_none()
            || capability.tools.iter().any(|served| view.shows(served, &caller))
        {
            upstreams.insert(name.into(), state.into());
        }
    }
    let broken = snapshot.broken().count();
    let problems = [
        snapshot.unlisted.as_ref().map(|_| "the folder of capabilities cannot be listed".to_owned()),
        (snapshot.unread > 0).then(|| "a capability's files cannot be read, so it serves as it last did".to_owned()),
    ];
    let problems: Vec<String> = problems.into_iter().flatten().collect();
    let is_whole = broken == 0 && problems.is_empty() && snapshot.troubles().next().is_none();
    let (code, status) = match loaded {
        _ if state.host.shutdown.closing.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        _ if state.host.audit.check().await.is_err() => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        None => (StatusCode::OK, "loading"),
        Some(_) => (StatusCode::OK, if is_whole { "ok" } else { "degraded" }),
    };
    let mut body = json!({"status": status, "capabilities": {"serving": snapshot.serving().count(), "broken": broken}});
    if !problems.is_empty() {
        body["problems"] = problems.into();
    }
    if snapshot.serving().any(|(_, capability)| capability.health().is_some()) {
        counts["each"] = upstreams.into();
        body["upstreams"] = counts;
    }
    Ok(reply::json(code, &body))
}
