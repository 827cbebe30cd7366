//! `/tasks`: the caller's own tasks over plain HTTP.

use std::pin::pin;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::state::RouteState;
use super::{plain, reply};
use crate::model::{Door, Failure, id};
use crate::store::tasks::Task;

pub(super) fn fields(task: &Task) -> Value {
    json!({
        "id": task.id,
        "tool": task.tool,
        "status": task.status,
        "progress": task.progress,
        "created": id::timestamp(task.created_ms),
        "updated": id::timestamp(task.updated_ms),
        "ttl_ms": task.ttl_ms,
    })
}

/// `GET /tasks`
pub(super) async fn list(State(state): State<Arc<RouteState>>, request: Parts) -> Result<Response, Failure> {
    let (view, _) = state.enter(&request, Door::Http).await?;
    let cursor = request.uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("cursor=")));
    let (tasks, next) = state.host.tasks.list(&view.credential, cursor.unwrap_or_default()).await?;
    Ok(reply::json(
        StatusCode::OK,
        &json!({"tasks": tasks.iter().map(fields).collect::<Vec<_>>(), "next_cursor": next}),
    ))
}

/// `GET /tasks/<id>`: the task, and once it has ended its `result` or `error`.
pub(super) async fn read(
    State(state): State<Arc<RouteState>>,
    Path(id): Path<String>,
    request: Parts,
) -> Result<Response, Failure> {
    let (view, caller) = state.enter(&request, Door::Http).await?;
    let answering = async {
        let (task, outcome) = state.host.tasks.get(&view.credential, &id).await?;
        let mut body =
            outcome.map(|outcome| reply::outcome_body(outcome, plain::wants_content(&request))).unwrap_or_default();
        body.shift_insert(0, "task".into(), fields(&task));
        Ok(reply::json(StatusCode::OK, &body.into()))
    };
    state.answer(&view, &caller, pin!(answering)).await
}

/// `DELETE /tasks/<id>`. A task that has ended stays as it is.
pub(super) async fn cancel(
    State(state): State<Arc<RouteState>>,
    Path(id): Path<String>,
    request: Parts,
) -> Result<Response, Failure> {
    let (view, _) = state.enter(&request, Door::Http).await?;
    let (task, _) = state.host.tasks.cancel(&view.credential, &id).await?;
    Ok(reply::json(StatusCode::OK, &json!({"task": fields(&task)})))
}
