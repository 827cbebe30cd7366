//! What every route for agents needs first: a caller and a bounded body.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::authenticate::{AnyAuthenticator, credential};
use super::guard::Guard;
use super::{body, reply};
use crate::gate::{Gate, View};
use crate::mcp::Streamable;
use crate::model::{Caller, Code, Door, Failure, json, limits};
use crate::oauth::ResourceServer;
use crate::telemetry::TraceParent;

/// What the routes share.
pub(super) struct Entrance {
    pub gate: Arc<Gate>,
    pub guard: Guard,
    pub mcp_path: String,
    pub discovery_auth: bool,
    pub oauth: Option<Arc<ResourceServer>>,
    pub authenticator: Option<Arc<dyn AnyAuthenticator>>,
    pub mcp: Streamable,
    /// Bytes of request bodies that may still be read.
    pub body_room: Semaphore,
    pub anonymous_room: Semaphore,
}

impl Entrance {
    /// Identifies the caller. A refusal is recorded.
    pub(super) async fn enter(&self, request: &Parts, door: Door) -> Result<(View, Arc<Caller>), Failure> {
        let entering = async {
            let credential = match &self.authenticator {
                Some(authenticator) => authenticator.credential(request).await?,
                None => credential(request, door, self.oauth.as_deref()).await?,
            };
            let caller = self.gate.identify(&credential).await?;
            let trace = request.headers.get("traceparent").and_then(|header| TraceParent::parse(header.to_str().ok()?));
            Ok((View { trace, ..View::new(credential, door) }, caller))
        };
        entering.await.inspect_err(|failure| self.gate.record_refusal(door, None, failure))
    }

    /// Reads a body within the limits on its size, its time, and all bodies together. The permit
    /// should be kept for as long as the body is. A refusal is recorded.
    pub(super) async fn body(
        &self,
        mut body: Body,
        view: &View,
        caller: &Caller,
    ) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Failure> {
        let limit = self.gate.settings.limits.message.bytes();
        let pool = if caller.account.is_some() { &self.body_room } else { &self.anonymous_room };
        let reading = async {
            let (mut read, mut held, mut length) = (BytesMut::new(), None::<SemaphorePermit<'_>>, 0_usize);
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| {
                    Failure::new(Code::InvalidInput, "the request's body was cut short. Send it again.")
                })?;
                let Ok(data) = frame.into_data() else { continue };
                length += data.len();
                // A client that is still sending would miss the refusal, so some excess is read and dropped.
                match length {
                    _ if length > limit.saturating_mul(4) => break,
                    _ if length > limit => continue,
                    _ => read.extend_from_slice(&data),
                }
                let counted @ 1.. = data.len().min(length.saturating_sub(limits::FREE_BODY_BYTES)) else { continue };
                let room = u32::try_from(counted).ok().and_then(|size| pool.try_acquire_many(size).ok());
                let room = room.ok_or_else(|| {
                    Failure::new(Code::Unavailable, "too many large requests are in flight. Send it again in a moment.")
                })?;
                match &mut held {
                    Some(held) => held.merge(room),
                    None => held = Some(room),
                }
            }
            if length > limit { Err(json::too_large(limit)) } else { Ok((read.freeze(), held)) }
        };
        let body = tokio::time::timeout(self.gate.settings.http.idle_timeout.0, reading).await;
        let body = body.unwrap_or_else(|_| Err(body::late()));
        body.inspect_err(|failure| self.gate.record_refusal(view.door, Some(caller), failure))
    }
}

/// Refuses a foreign Host or Origin, lets an allowed page read the answer, and says where to sign in.
pub(super) async fn guard(State(entrance): State<Arc<Entrance>>, request: Request, next: Next) -> Response {
    if let Err(failure) = entrance.guard.check(&request) {
        entrance.gate.record_refusal(Door::Http, None, &failure);
        return reply::failure(failure);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let answer = async |request: Request| {
        let had_token = request.headers().contains_key(header::AUTHORIZATION);
        let mut response = next.run(request).await;
        let oauth = entrance.oauth.as_ref().filter(|_| response.status() == StatusCode::UNAUTHORIZED);
        if let Some(challenge) = oauth.and_then(|oauth| HeaderValue::try_from(oauth.challenge(had_token)).ok()) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    };
    let Some(origin) = origin else { return answer(request).await };
    let mut response = if request.method() == Method::OPTIONS {
        let asked = request
            .headers()
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .cloned()
            .unwrap_or(HeaderValue::from_static(""));
        let methods = HeaderValue::from_static("GET, POST, DELETE");
        (
            StatusCode::NO_CONTENT,
            [(header::ACCESS_CONTROL_ALLOW_METHODS, methods), (header::ACCESS_CONTROL_ALLOW_HEADERS, asked)],
        )
            .into_response()
    } else {
        answer(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After, Location"),
    );
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    response
}
