//! MCP over Streamable HTTP, for requests whose Host, Origin and credential have been checked.

use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;

use super::handler::Handler;
use super::lean::Lean;
use super::sessions::Sessions;
use super::{incoming, tasks, wire};
use crate::catalog::View;
use crate::host::Host;
use crate::model::mcp::SESSION;
use crate::model::{Caller, Code, Failure, json};

pub(crate) struct Streamable {
    host: Arc<Host>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Sessions,
}

fn json_response(status: StatusCode, text: String) -> Response {
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn refusal(status: StatusCode, reply: &Value) -> Response {
    json_response(status, reply.to_string())
}

impl Streamable {
    pub(crate) fn new(host: Arc<Host>, stateless: bool) -> Self {
        let sessions = Sessions::new(host.settings.mcp.sessions.get() as usize);
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(!stateless)
            .with_json_response(true)
            .with_max_request_body_bytes(usize::MAX);
        let shared = host.clone();
        let service =
            StreamableHttpService::new(move || Ok(Handler::new(shared.clone())), sessions.manager.clone(), config);
        Self { host, service, sessions }
    }

    pub(crate) async fn handle(&self, view: &View, caller: &Caller, mut parts: Parts, mut body: Bytes) -> Response {
        let room = || self.host.budgets.for_message(view.door, caller);
        if parts.method == Method::POST
            && !parts.headers.contains_key(SESSION)
            && let Some(Lean { call, reply, .. }) =
                Lean::read(&body, &self.host, view, None, room).filter(|lean| lean.fits(&parts.headers))
        {
            drop(body);
            let _on_hang_up = call.cancel.clone().drop_guard();
            let done = self.host.gate.call(call).await.inline();
            return json_response(StatusCode::OK, reply.text(done.outcome));
        }
        let session = parts.headers.get(SESSION).map(|id| id.to_str().unwrap_or_default().to_owned());
        let holder = (caller.owner(), (view.site.clone(), view.facade));
        let method = parts.method.clone();
        if session
            .as_ref()
            .is_some_and(|id| self.service.config.legacy_session_mode && !self.sessions.is_held_by(id, &holder))
        {
            let failure = Failure::new(Code::NotFound, "there is no such session. Start a new one with `initialize`.");
            return refusal(StatusCode::NOT_FOUND, &wire::reply(&Value::Null, Err(wire::error(failure))));
        }
        if method == Method::POST {
            match incoming::read(&body, room()) {
                Ok((mut message, beside)) => {
                    tasks::rename(&mut message);
                    body = message.to_string().into();
                    parts.extensions.insert(beside);
                }
                Err(failure) => {
                    self.host.audit.record_refusal(view.door, Some(caller), &failure);
                    let status = StatusCode::from_u16(failure.code.http_status()).unwrap_or(StatusCode::BAD_REQUEST);
                    return refusal(status, &wire::unreadable(failure, &json::request_id_of(&body)));
                }
            }
        }
        parts.extensions.insert(view.clone());
        let response = Box::pin(self.service.handle(Request::from_parts(parts, Full::new(body)))).await;
        match (session, response.headers().get(SESSION).and_then(|id| id.to_str().ok())) {
            (None, Some(new)) => self.sessions.bind(new, holder).await,
            (Some(old), _) if method == Method::DELETE && response.status().is_success() => self.sessions.forget(&old),
            _ => {}
        }
        if method != Method::GET {
            return response.map(Body::new);
        }
        // A call ends by itself when its token lapses or the server stops; this stream would not.
        let host = self.host.clone();
        let credential = view.credential.clone();
        let over =
            async move { host.shutdown.closing.run_until_cancelled(host.identity.lapsed(&credential, true)).await };
        response.map(|events| Body::from_stream(events.into_data_stream().take_until(over)))
    }
}
