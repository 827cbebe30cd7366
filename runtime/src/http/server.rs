//! Accepting connections, with limits on how many there are and how slowly they may speak or read.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Tls;
use super::impatient::Impatient;
use super::peer::{Connections, Counted, Peer};
use crate::gate::Gate;
use crate::model::{Code, Failure, limits};

const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// A connection's place among all, and among its address's. A WebSocket keeps it.
#[derive(Clone)]
pub(super) struct Place {
    _held: Arc<(Counted, OwnedSemaphorePermit)>,
}

/// Serves until the gate closes, then returns once every request in flight has its answer.
pub(crate) async fn serve(listener: TcpListener, tls: Option<Tls>, routes: Router, gate: Arc<Gate>) {
    let routes = routes.fallback(async || {
        Failure::new(Code::NotFound, "there is no such route. MCP is at /mcp, and the tools are listed at /tools.")
    });
    let routes = routes.method_not_allowed_fallback(async || {
        let failure = Failure::new(Code::InvalidInput, "this route takes another method; the Allow header says which.");
        (http::StatusCode::METHOD_NOT_ALLOWED, failure)
    });
    let (open, by_address, draining) =
        (Arc::new(Semaphore::new(limits::HTTP_CONNECTIONS)), Connections::default(), TaskTracker::new());
    let (settings, patience) = (&gate.settings.http, gate.settings.http.idle_timeout.0);
    while let Some(accepted) = gate.closing.run_until_cancelled(listener.accept()).await {
        let Ok((stream, from)) = accepted else {
            // Out of descriptors, most likely. Connections that end will free some.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let counted =
            by_address.admit(from.ip(), settings.connections_per_address.map(Into::into), &settings.trusted_proxies.0);
        let Some(permits) = counted.zip(open.clone().try_acquire_owned().ok()) else {
            let _ = stream.try_write(if tls.is_none() { FULL } else { b"" });
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (stream, tls) = (Impatient::new(stream, patience), tls.as_ref().map(Tls::acceptor));
        let (routes, peer, stop) =
            (routes.clone(), (Peer(from.ip()), Place { _held: Arc::new(permits) }), gate.closing.child_token());
        draining.spawn(async move {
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
        });
    }
    drop(listener);
    draining.close();
    draining.wait().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    routes: Router,
    (peer, place): (Peer, Place),
    patience: Duration,
    stop: CancellationToken,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: http::Request<_>| {
        request.extensions_mut().insert(peer);
        if request.headers().contains_key(http::header::UPGRADE) {
            request.extensions_mut().insert(place.clone());
        }
        routes.call(request)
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
