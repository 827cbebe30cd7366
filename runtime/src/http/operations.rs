//! `/ready` and `/metrics`

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{StatusCode, header};
use serde_json::json;

use super::reply;
use super::routes::Door;
use crate::model::{self, Code, Failure};

const METRICS_SCOPE: &str = "toolcell:metrics";

/// Whether a load balancer should send calls here.
pub(super) async fn ready(State(door): State<Arc<Door>>) -> Response {
    let gate = &door.gate;
    let ready = !gate.closing.is_cancelled() && gate.catalog.loaded().is_some() && gate.check_audit().await.is_ok();
    reply::json(if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, &json!({"ready": ready}))
}

/// They name every tool that was called, so by default they need a token that the operator made for it.
pub(super) async fn metrics(State(door): State<Arc<Door>>, request: Parts) -> Result<Response, Failure> {
    if !door.gate.settings.telemetry.public_metrics {
        let (_, caller) = door.enter(&request, model::Door::Http).await?;
        if caller.token.is_none() || caller.page.is_some() || !caller.scopes.iter().any(|scope| scope == METRICS_SCOPE)
        {
            let code = if caller.account.is_some() { Code::Forbidden } else { Code::Unauthenticated };
            let fix = format!("Make one with `toolcell token create --account prometheus --scope {METRICS_SCOPE}`.");
            return Err(Failure::new(code, format!("the metrics need a token with their scope. {fix}")));
        }
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], door.gate.metrics().await)
        .into_response())
}
