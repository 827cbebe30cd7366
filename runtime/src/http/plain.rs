//! The routes for callers that do not speak MCP.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::response::Response;
use http::request::Parts;
use http::{HeaderValue, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::routes::Door;
use super::{reply, tasks};
use crate::catalog::{self, Served, Snapshot};
use crate::gate::{Answer, AsTask, Call, STATUS_TOOL, View, why_refused};
use crate::mcp::wire;
use crate::model::{self, Caller, Code, Failure, Output, json, text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    name: String,
    arguments: Option<Value>,
    task: Option<TaskBody>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskBody {
    ttl_ms: Option<u64>,
}

fn read_body(bytes: &[u8]) -> Result<Body, Failure> {
    serde_json::from_value(json::parse_request(bytes)?).map_err(|error| {
        let why = error.to_string();
        Failure::new(
            Code::InvalidInput,
            format!(r#"the body is not a call: {}. Send {{"name": …, "arguments": {{…}}}}."#, text::brief(&why, 200)),
        )
    })
}

pub(super) fn wants_content(request: &Parts) -> bool {
    request.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "content=full"))
}

fn success(output: Output, request: &Parts) -> Response {
    reply::json(StatusCode::OK, &reply::outcome_body(Ok(output), wants_content(request)).into())
}

/// `POST /tool`
pub(super) async fn call(State(door): State<Arc<Door>>, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let (view, caller) = door.enter(&parts, model::Door::Http).await?;
    let (bytes, _room) = door.body(body, &view, &caller).await?;
    let body = read_body(&bytes).inspect_err(|failure| door.gate.record_refusal(view.door, Some(&caller), failure))?;
    drop(bytes);
    let mut call = Call::new(view, body.name, body.arguments);
    let header = |name| parts.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    call.request_id = header("idempotency-key").map(|key| key.trim_matches('"').into());
    let prefers_task = header("prefer").is_some_and(|prefer| prefer.contains("respond-async"));
    call.task = (prefers_task || body.task.is_some()).then(|| AsTask {
        ttl: body.task.and_then(|task| task.ttl_ms).map(Duration::from_millis),
        ..AsTask::default()
    });
    // A caller who sent a request id may hang up and ask again; any other wants the call stopped.
    let _on_hang_up = (call.request_id.is_none() || call.tool == STATUS_TOOL).then(|| call.cancel.clone().drop_guard());
    match door.gate.call(call).await {
        Answer::Done(done) => Ok(success(done.outcome?, &parts)),
        Answer::Task(task) => {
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
    State(door): State<Arc<Door>>,
    Path(id): Path<String>,
    request: Parts,
) -> Result<Response, Failure> {
    let (view, _) = door.enter(&request, model::Door::Http).await?;
    let output = door.gate.approval_outcome(&view.credential, &id, Duration::ZERO).await?;
    Ok(success(output, &request))
}

/// Tools by capability, as `GET /tools` and `list-tools --json` give them.
pub(crate) fn listing(snapshot: &Snapshot, shown: impl Fn(&Served) -> bool) -> Value {
    let tool = |served: &Arc<Served>| {
        json!({
            "name": served.name,
            "title": served.tool.title,
            "description": served.policy.description,
            "kind": served.tool.kind,
            "destructive": served.tool.destructive,
            "approval": served.policy.approval,
            "price": served.policy.price,
            "entitlement": served.policy.entitlement,
            "input_schema": served.tool.input_schema,
            "output_schema": served.tool.output_schema,
        })
    };
    let capabilities = snapshot.capabilities.iter().filter_map(|(name, state)| {
        let catalog::State::Serving(capability) = state else { return None };
        let tools: Vec<Value> = capability.tools.iter().filter(|served| shown(served)).map(tool).collect();
        let sandboxed = capability.provider.component().is_some();
        (!tools.is_empty()).then(
            || json!({"name": name, "description": capability.description, "sandboxed": sandboxed, "tools": tools}),
        )
    });
    json!({"capabilities": capabilities.collect::<Vec<_>>()})
}

pub(super) async fn tools_for(door: &Door, view: &View, caller: &Caller) -> Response {
    reply::json(StatusCode::OK, &listing(&*door.gate.snapshot_for(caller).await, |served| view.shows(served, caller)))
}

/// `GET /tools`
pub(super) async fn tools(State(door): State<Arc<Door>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = door.enter(&request, model::Door::Http).await?;
    Ok(tools_for(&door, &view, &caller).await)
}

/// How to connect, and to which tools.
pub(crate) fn manifest(endpoint: &str, tools: &[Arc<Served>]) -> Value {
    json!({
        "name": "toolcell",
        "version": env!("CARGO_PKG_VERSION"),
        "transport": {"type": "streamable-http", "url": endpoint},
        "auth": {"scheme": "bearer", "header": "Authorization"},
        "tools": tools.iter().map(|served| wire::tool(served)).collect::<Vec<_>>(),
    })
}

/// `GET /mcp/discovery`
pub(super) async fn discovery(State(door): State<Arc<Door>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = door.enter(&request, model::Door::McpHttp).await?;
    if door.discovery_auth && caller.account.is_none() {
        return Err(Failure::new(
            Code::Unauthenticated,
            "the manifest needs a token. Send `Authorization: Bearer TOKEN`.",
        ));
    }
    let origin = door.gate.settings.http.public_url().map(String::from).unwrap_or_default();
    let endpoint = format!("{}{}", origin.trim_end_matches('/'), door.mcp_path);
    Ok(reply::json(StatusCode::OK, &manifest(&endpoint, &door.gate.list(&view).await?)))
}

/// `GET /health`. It needs no token, so it names only the upstreams that the caller has tools of,
/// and gives no reasons.
pub(super) async fn health(State(door): State<Arc<Door>>, request: Parts) -> Result<Response, Failure> {
    let (view, caller) = door.enter(&request, model::Door::Http).await?;
    let loaded = door.gate.catalog.loaded();
    let snapshot = loaded.clone().filter(|_| caller.page.is_none()).unwrap_or_default();
    let (mut upstreams, mut counts) = (serde_json::Map::new(), json!({"up": 0, "down": 0, "changed": 0}));
    for (name, capability) in snapshot.serving() {
        let Some(upstream) = capability.provider.upstream() else { continue };
        let state = match upstream.problem() {
            Some(_) => "down",
            None if capability.problems.is_empty() => "up",
            None => "changed",
        };
        counts[state] = (counts[state].as_u64().unwrap_or(0) + 1).into();
        if why_refused(capability.policy.access(), &caller).is_none()
            || capability.tools.iter().any(|served| view.shows(served, &caller))
        {
            upstreams.insert(name.into(), state.into());
        }
    }
    let broken = snapshot.broken().count();
    let (code, status) = match loaded {
        _ if door.gate.closing.is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        _ if door.gate.check_audit().await.is_err() => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        None => (StatusCode::OK, "loading"),
        Some(_) => (StatusCode::OK, if broken > 0 || snapshot.troubles().next().is_some() { "degraded" } else { "ok" }),
    };
    let mut body = json!({"status": status, "capabilities": {"serving": snapshot.serving().count(), "broken": broken}});
    if snapshot.serving().any(|(_, capability)| capability.provider.upstream().is_some()) {
        counts["each"] = upstreams.into();
        body["upstreams"] = counts;
    }
    Ok(reply::json(code, &body))
}
