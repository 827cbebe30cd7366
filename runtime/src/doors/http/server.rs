//! Accepting connections, with limits on how many there are and how slowly they may speak or read.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Tls;
use super::connections::{Connections, Place};
use super::peer::{Peer, is_among};
use super::routes::Routes;
use super::write_timeout::WriteTimeout;
use crate::host::Host;
use crate::model::{Code, Failure, limits};
use crate::platform::capacity;

const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// Serves until the gate closes, then returns once every request in flight has its answer.
pub(crate) async fn serve(listener: TcpListener, tls: Option<Tls>, mut routes: Routes, host: Arc<Host>) {
    routes.router = routes.router.fallback(async || {
        Failure::new(Code::NotFound, "there is no such route. MCP is at /mcp, and the tools are listed at /tools.")
    });
    routes.router = routes.router.method_not_allowed_fallback(async || {
        let failure = Failure::new(Code::InvalidInput, "this route takes another method; the Allow header says which.");
        (http::StatusCode::METHOD_NOT_ALLOWED, failure)
    });
    let connections = Connections::new(limits::HTTP_CONNECTIONS.min(capacity::descriptor_share()));
    let draining = TaskTracker::new();
    let settings = &host.settings.http;
    let patience = host.settings.http.idle_timeout.0;
    while let Some(accepted) = host.shutdown.closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, from)) = accepted else {
            // Out of descriptors, most likely. Connections that end will free some.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // A trusted proxy speaks for many.
        let of_address = settings.connections_per_address.filter(|_| !is_among(from.ip(), &settings.trusted_proxies.0));
        let Some(place) = connections.admit(from.ip(), of_address.map(Into::into)).await else {
            let _ = stream.try_write(if tls.is_none() { FULL } else { b"" });
            continue;
        };
        let _ = stream.set_nodelay(true);
        let stream = WriteTimeout::new(stream, patience);
        let tls = tls.as_ref().map(Tls::acceptor);
        let evicted = place.evicted().clone();
        let routes = routes.clone();
        let peer = (Peer(from.ip()), place);
        let stop = host.shutdown.closing.child_token();
        draining.spawn(evicted.run_until_cancelled_owned(async move {
            match tls {
                None => converse(stream, routes, peer, patience, stop).await,
                Some(tls) => {
                    if let Some(Ok(Ok(stream))) =
                        stop.run_until_cancelled(tokio::time::timeout(patience, tls.accept(stream))).await
                    {
                        converse(stream, routes, peer, patience, stop).await;
                    }
                }
            }
        }));
    }
    drop(listener);
    draining.close();
    draining.wait().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    routes: Routes,
    (peer, place): (Peer, Arc<Place>),
    patience: Duration,
    stop: CancellationToken,
) {
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer);
        // Weak, since rmcp keeps a request's extensions for as long as its session.
        request.extensions_mut().insert(Arc::downgrade(&place));
        // A request is not waited for until all of its body is in, or slow bodies would outlast new connections.
        let mut unread = request.body().size_hint().exact();
        place.set_busy(unread == Some(0));
        let reading = place.clone();
        let note = move |frame: &Frame<Bytes>| {
            unread = unread.map(|left| left.saturating_sub(frame.data_ref().map_or(0, Bytes::len) as u64));
            if unread == Some(0) {
                reading.set_busy(true);
            }
        };
        let request = request.map(|body| axum::body::Body::new(body.inspect_frame(note)));
        let place = place.clone();
        routes.answer(request).inspect(move |_| place.set_busy(false))
    });
    let mut http = http1::Builder::new();
    // The time for headers also ends a connection that is idle between requests.
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(128 * limits::KIB);
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
