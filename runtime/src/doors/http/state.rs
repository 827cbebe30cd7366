//! What every route for agents needs first: a caller and a bounded body.

use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::BodyExt;

use super::authenticate::{AnyAuthenticator, credential};
use super::connections::Place;
use super::guard::Guard;
use super::{body, reply};
use crate::budgets::{MessageRoom, UNCOUNTED_BYTES, too_much_unread};
use crate::catalog::View;
use crate::doors::mcp::Streamable;
use crate::host::Host;
use crate::identity::oauth::ResourceServer;
use crate::model::{Caller, Code, Door, Failure, Hold, json, limits};
use crate::telemetry::TraceParent;

/// What the routes share.
pub(super) struct RouteState {
    pub host: Arc<Host>,
    pub guard: Guard,
    pub mcp_path: String,
    pub discovery_auth: bool,
    pub oauth: Option<Arc<ResourceServer>>,
    pub authenticator: Option<Arc<dyn AnyAuthenticator>>,
    pub mcp: Streamable,
}

/// Part of an answer, which the server drops once it has been written.
struct Unread {
    bytes: Bytes,
    _hold: Hold,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl RouteState {
    /// Identifies the caller. A refusal is recorded.
    pub(super) async fn enter(&self, request: &Parts, door: Door) -> Result<(View, Arc<Caller>), Failure> {
        let entering = async {
            let credential = match &self.authenticator {
                Some(authenticator) => authenticator.credential(request).await?,
                None => credential(request, door, self.oauth.as_deref()).await?,
            };
            let caller = self.host.identity.identify(&credential).await?;
            Place::of(request).zip(caller.account.as_ref()).inspect(|(place, account)| place.belongs_to(account));
            let trace = request.headers.get("traceparent").and_then(|header| TraceParent::parse(header.to_str().ok()?));
            Ok((View { trace, ..View::new(credential, door) }, caller))
        };
        entering.await.inspect_err(|failure| self.host.audit.record_refusal(door, None, failure))
    }

    /// Answers unless the caller has too many answers unread, and counts this one until it has been read.
    pub(super) async fn answer(
        &self,
        view: &View,
        caller: &Caller,
        answering: Pin<&mut impl Future<Output = Result<Response, Failure>>>,
    ) -> Result<Response, Failure> {
        let Host { budgets, settings, .. } = &*self.host;
        let unread = || budgets.for_answer(view.door, caller);
        if !budgets.are_answers_read() && !unread().wait_for_room(settings.limits.queue_timeout.0).await {
            return Err(too_much_unread())
                .inspect_err(|failure| self.host.audit.record_refusal(view.door, Some(caller), failure));
        }
        let mut response = answering.await?;
        match response.body().size_hint().exact() {
            Some(length) if length <= limits::SMALL_MESSAGE_BYTES as u64 => return Ok(response),
            Some(length) => _ = response.headers_mut().insert(header::CONTENT_LENGTH, length.into()),
            None => {}
        }
        let unread = unread();
        let count = move |bytes: Bytes| {
            let mut hold = unread.sibling();
            hold.set(bytes.len());
            Bytes::from_owner(Unread { bytes, _hold: hold })
        };
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&count)))))
    }

    /// Reads a body within the limits on its size, its time, and all requests together. The room
    /// should be kept for as long as the body is. A refusal is recorded.
    pub(super) async fn body(
        &self,
        mut body: Body,
        view: &View,
        caller: &Caller,
    ) -> Result<(Bytes, Option<MessageRoom>), Failure> {
        let limit = self.host.settings.limits.message.bytes();
        let reading = async {
            let mut room = None;
            let mut read = BytesMut::new();
            let mut length = 0_usize;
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
                    ..=UNCOUNTED_BYTES => {}
                    _ => {
                        room.get_or_insert_with(|| self.host.budgets.for_message(view.door, caller)).take(data.len())?
                    }
                }
                read.extend_from_slice(&data);
            }
            if length > limit { Err(json::too_large(limit)) } else { Ok((read.freeze(), room)) }
        };
        let body = tokio::time::timeout(self.host.settings.http.idle_timeout.0, reading).await;
        let body = body.unwrap_or_else(|_| Err(body::late()));
        body.inspect_err(|failure| self.host.audit.record_refusal(view.door, Some(caller), failure))
    }
}

/// Refuses a foreign Host or Origin, lets an allowed page read the answer, and says where to sign in.
pub(super) async fn guard<F: Future<Output = Response>>(
    state: &RouteState,
    request: Request,
    route: impl FnOnce(Request) -> F,
) -> Response {
    if let Err(failure) = state.guard.check(&request) {
        state.host.audit.record_refusal(Door::Http, None, &failure);
        return reply::failure(failure);
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        preflight(&request)
    } else {
        let had_token = request.headers().contains_key(header::AUTHORIZATION);
        let oauth = state.oauth.as_ref().map(|oauth| (oauth, request.uri().clone()));
        let mut response = route(request).await;
        if let Some((oauth, uri)) = oauth.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
            && let Ok(challenge) = HeaderValue::try_from(oauth.challenge(uri.path(), had_token))
        {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    };
    let Some(origin) = origin else { return response };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("Mcp-Session-Id, WWW-Authenticate, Retry-After, Location"),
    );
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    response
}

fn preflight(request: &Request) -> Response {
    let asked = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.unwrap_or(HeaderValue::from_static(""))),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}
