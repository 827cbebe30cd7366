//! The console: its page, and the routes that only a signed-in person can use.
//!
//! The session travels in a header, never in a cookie. So no other page can make a browser send it,
//! and no server on another port is shown it. It holds only in the process that gave it out, so it
//! is worthless to whoever takes the port next.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures::future::BoxFuture;
use http::request::Parts;
use http::{HeaderName, StatusCode, header};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::guard::Guard;
use super::reply;
use crate::gate::Gate;
use crate::model::{Code, Door, Failure, id, json, limits};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const FILES: [(&str, &str, &str); 3] = [
    ("/console", "text/html; charset=utf-8", include_str!("../../assets/console/index.html")),
    ("/console/console.css", "text/css; charset=utf-8", include_str!("../../assets/console/console.css")),
    ("/console/console.js", "text/javascript; charset=utf-8", include_str!("../../assets/console/console.js")),
];
const BODY_BYTES: usize = 16 * limits::KIB;

fn file(kind: &'static str, text: &'static str) -> Response {
    let headers: [(HeaderName, &str); 6] = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, text).into_response()
}

pub(crate) fn router(gate: Arc<Gate>) -> Router {
    let guard = Arc::new(Guard::new(&gate.settings).without_other_origins());
    let files = FILES
        .into_iter()
        .fold(Router::new(), |routes, (path, kind, text)| routes.route(path, get(async move || file(kind, text))));
    files
        .route("/console/api/sign-in", post(sign_in))
        .route("/console/api/sign-out", post(sign_out))
        .route("/console/api/approvals", get(list))
        .route("/console/api/approvals/{id}", post(decide))
        .layer(axum::middleware::map_request(move |request: Request| {
            std::future::ready(guard.check(&request).map(|()| request))
        }))
        .with_state(gate)
}

/// Serves the console alone on loopback, until the gate closes.
pub(crate) fn open_on_loopback(gate: Arc<Gate>) -> BoxFuture<'static, std::io::Result<String>> {
    Box::pin(async move {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        let url = format!("http://{}/console", listener.local_addr()?);
        tokio::spawn(super::serve(listener, router(gate.clone()), gate.closing.clone()));
        Ok(url)
    })
}

fn session(request: &Parts) -> &str {
    request.headers.get("x-toolcell-session").and_then(|session| session.to_str().ok()).unwrap_or_default()
}

async fn read(body: axum::body::Body) -> Result<Value, Failure> {
    let reading = tokio::time::timeout(limits::HTTP_READ_TIME, axum::body::to_bytes(body, BODY_BYTES));
    json::parse_request(
        &reading
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Failure::new(Code::TooLarge, "the request is too large or too slow."))?,
    )
}

async fn sign_in(State(gate): State<Arc<Gate>>, request: Request) -> Result<Response, Failure> {
    let session = gate.sign_in(read(request.into_body()).await?["code"].as_str().unwrap_or_default()).await;
    Ok(reply::json(
        StatusCode::OK,
        &json!({"session": session.inspect_err(|failure| gate.record_refusal(Door::Http, None, failure))?}),
    ))
}

async fn sign_out(State(gate): State<Arc<Gate>>, request: Parts) -> Result<Response, Failure> {
    gate.approver(session(&request)).await?;
    gate.sign_out(session(&request)).await.map(|()| reply::json(StatusCode::OK, &json!({})))
}

/// Text, since a browser would round a large number. Indenting would multiply the size of a large
/// and deep value, so that stays compact.
fn as_text(arguments: &Value) -> String {
    let compact = arguments.to_string();
    if compact.len() > 4 * limits::KIB && json::too_deep(compact.as_bytes(), 3) {
        compact
    } else {
        format!("{arguments:#}")
    }
}

async fn list(State(gate): State<Arc<Gate>>, request: Parts) -> Result<Response, Failure> {
    let approver = gate.approver(session(&request)).await?;
    let (waiting, shown) = gate.waiting_for(&approver).await?;
    let approvals = shown.into_iter().map(|(approval, particulars)| {
        let own = json!({
            "id": approval.id, "account": approval.account, "tenant": approval.tenant, "door": approval.door, "tool": approval.tool,
            "arguments": as_text(&particulars.arguments),
            "created": id::timestamp(approval.created_ms), "expires": id::timestamp(approval.expires_ms),
        });
        [particulars.about, own].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect::<Value>()
    });
    Ok(reply::json(
        StatusCode::OK,
        &json!({"approver": approver, "waiting": waiting, "approvals": approvals.collect::<Value>()}),
    ))
}

async fn decide(State(gate): State<Arc<Gate>>, Path(id): Path<String>, request: Request) -> Result<Response, Failure> {
    let (request, body) = request.into_parts();
    let approver =
        gate.approver(session(&request)).await.inspect_err(|failure| gate.record_refusal(Door::Http, None, failure))?;
    let body = read(body).await?;
    let approve =
        body["approve"].as_bool().ok_or_else(|| Failure::new(Code::InvalidInput, "/approve must be true or false."))?;
    gate.decide(&approver, &id, approve, body["reason"].as_str().unwrap_or_default()).await?;
    Ok(reply::json(StatusCode::OK, &json!({})))
}
