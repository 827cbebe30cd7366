//! HTTP and HTTPS. Each request is read here, checked as a component's is, and sent anew.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt as _;
use futures::TryStreamExt as _;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::{Body as _, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt as _, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use super::{Network, websocket};
use crate::grants::{self, AllowedRequest, NotPublic};
use crate::model::{Hold, limits};

/// The first byte of TLS.
const HANDSHAKE: u8 = 0x16;
/// Headers that concern one connection.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

type Body = UnsyncBoxBody<Bytes, reqwest::Error>;
/// Toolcell's own answer.
type Refusal = (StatusCode, String);

fn whole(text: String) -> Body {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

fn denied() -> Refusal {
    (StatusCode::FORBIDDEN, "the policy of this server does not allow the request".into())
}

fn failed(why: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_GATEWAY, format!("the request failed: {why}"))
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_BY_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}

fn upgrade_to_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    // A secret could not be found in a compressed message.
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
}

/// The request goes to the host that is checked here, so the address that was dialled and the name in TLS do not matter.
fn url_of(scheme: &str, request: &Request<Incoming>) -> Option<Url> {
    let host: http::uri::Authority = request.headers().get(header::HOST)?.to_str().ok()?.parse().ok()?;
    let path = request.uri().path_and_query().filter(|path| path.path().starts_with('/'))?;
    Url::parse(&format!("{scheme}://{host}{path}")).ok()
}

impl Network {
    pub(super) async fn serve_web(self: Arc<Self>, stream: TcpStream, host: &Host, room: Hold) -> io::Result<()> {
        let mut first = [0];
        stream.peek(&mut first).await?;
        let Some(authority) = self.authority.as_ref().filter(|_| first == [HANDSHAKE]) else {
            return self.serve_requests(stream, "http", room).await;
        };
        let hello = LazyConfigAcceptor::new(Default::default(), stream).await?;
        let dialled = host.to_string();
        let name = hello.client_hello().server_name().unwrap_or(dialled.trim_matches(['[', ']'])).to_owned();
        let server = authority.server_for(&name).map_err(io::Error::other)?;
        let secured = hello.into_stream(server).await.inspect_err(|error| {
            // An alert from the client, and not just a closed connection.
            if error.kind() == io::ErrorKind::InvalidData {
                let hint = || {
                    "its client does not trust Toolcell's certificate; point it at the file in $SSL_CERT_FILE".into()
                };
                self.grants.note_denied("connect", &format!("https://{name}"), hint);
            }
        })?;
        self.serve_requests(secured, "https", room).await
    }

    async fn serve_requests(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        scheme: &'static str,
        room: Hold,
    ) -> io::Result<()> {
        let room = Arc::new(room);
        let service = hyper::service::service_fn(move |request| {
            let network = self.clone();
            let room = room.clone();
            async move {
                let response = network.forward(scheme, request, room).await.unwrap_or_else(|(status, why)| {
                    let mut response = Response::new(whole(format!("Toolcell: {why}\n")));
                    *response.status_mut() = status;
                    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
                    response
                });
                Ok::<_, Infallible>(response)
            }
        });
        let mut server = http1::Builder::new();
        server.max_buf_size(2 * limits::HEADER_BYTES).auto_date_header(false);
        server.serve_connection(TokioIo::new(stream), service).with_upgrades().await.map_err(io::Error::other)
    }

    async fn forward(
        &self,
        scheme: &str,
        mut request: Request<Incoming>,
        room: Arc<Hold>,
    ) -> Result<Response<Body>, Refusal> {
        let url =
            url_of(scheme, &request).ok_or((StatusCode::BAD_REQUEST, "the request has no host or path".into()))?;
        let allowed = self.grants.check_request(request.method(), url).map_err(|_| denied())?;
        let cut_off = self.grants.until_private(&allowed);
        if !self.grants.may_send(&allowed).await {
            return Err((StatusCode::FORBIDDEN, "the request may carry private data, and was not sent".into()));
        }
        let wants_websocket =
            request.headers().get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let upgrading = wants_websocket.then(|| hyper::upgrade::on(&mut request));
        // A process has its own way with a coding, as it had unconfined.
        let mut response =
            grants::decompressed(self.send(&allowed, request, wants_websocket, cut_off.clone()).await?, &allowed, true);
        let status = response.status();
        let grant = allowed.grant;
        let mut headers = end_to_end(std::mem::take(response.headers_mut()));
        grants::screen_headers(&mut headers, &grant).map_err(failed)?;
        let body = if status == StatusCode::SWITCHING_PROTOCOLS {
            let upgrading = upgrading.ok_or_else(|| failed("the server changed the protocol unasked"))?;
            upgrade_to_websocket(&mut headers);
            self.spawn(async move {
                let _room = room;
                let process = TokioIo::new(upgrading.await.ok()?);
                cut_off
                    .run_until_cancelled(websocket::relay(process, response.upgrade().await.ok()?, &grant.secrets))
                    .await
                    .map(drop)
            });
            whole(String::new())
        } else {
            StreamBody::new(grants::screened_body(response, grant).map_ok(Frame::data)).boxed_unsync()
        };
        let mut passed = Response::new(body);
        *passed.status_mut() = status;
        *passed.headers_mut() = headers;
        Ok(passed)
    }

    async fn send(
        &self,
        allowed: &AllowedRequest,
        request: Request<Incoming>,
        wants_websocket: bool,
        cut_off: CancellationToken,
    ) -> Result<reqwest::Response, Refusal> {
        let (parts, body) = request.into_parts();
        let mut outgoing = allowed.outgoing(end_to_end(parts.headers));
        let headers = outgoing.headers_mut();
        if wants_websocket {
            upgrade_to_websocket(headers);
        }
        let has_body = !body.is_end_stream() || matches!(parts.method, Method::POST | Method::PUT | Method::PATCH);
        headers.extend(
            body.size_hint().exact().filter(|_| has_body).map(|length| (header::CONTENT_LENGTH, length.into())),
        );
        if has_body {
            let frames = BodyStream::new(body).map(move |frame| match cut_off.is_cancelled() {
                true => Err(io::Error::other("it may now carry private data")),
                false => frame.map_err(io::Error::other),
            });
            *outgoing.body_mut() = Some(reqwest::Body::wrap(StreamBody::new(frames)));
        }
        // Noted before it is sent, since a request that is abandoned may still arrive.
        self.grants.note_granted(allowed.method.as_str(), &allowed.target);
        self.clients.send(allowed, outgoing).await.map_err(|error| {
            if error.chain().any(|cause| cause.is::<NotPublic>()) {
                self.grants.note_private_address(allowed);
                return denied();
            }
            failed(self.grants.granted.secrets.redact(&error.root_cause().to_string()))
        })
    }
}
