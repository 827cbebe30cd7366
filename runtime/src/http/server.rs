//! Accepting connections, with limits on how many there are and how slowly they may speak.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::model::{Code, Failure, limits};

/// The address that a request came from.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub std::net::IpAddr);

/// Serves until `stop`, then returns once every request in flight has its answer.
pub(crate) async fn serve(listener: TcpListener, routes: Router, stop: CancellationToken) {
    let routes = routes.fallback(async || {
        Failure::new(Code::NotFound, "there is no such route. MCP is at /mcp, and the tools are listed at /tools.")
    });
    let routes = routes.method_not_allowed_fallback(async || {
        let failure = Failure::new(Code::InvalidInput, "this route takes another method; the Allow header says which.");
        (http::StatusCode::METHOD_NOT_ALLOWED, failure)
    });
    let (open, draining) = (Arc::new(Semaphore::new(limits::HTTP_CONNECTIONS)), TaskTracker::new());
    let mut http = http1::Builder::new();
    // The time for headers also ends a connection that is idle between requests.
    http.timer(TokioTimer::new()).header_read_timeout(limits::HTTP_READ_TIME).max_buf_size(128 * limits::KIB);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let Ok((stream, peer)) = accepted else {
            // Out of descriptors, most likely. Connections that end will free some.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(permit) = open.clone().try_acquire_owned() else {
            let _ =
                stream.try_write(b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (routes, stop) = (TowerToHyperService::new(routes.clone()), stop.clone());
        let service = service_fn(move |mut request: http::Request<_>| {
            request.extensions_mut().insert(Peer(peer.ip()));
            routes.call(request)
        });
        let connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
        draining.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
            drop(permit);
        });
    }
    drop(listener);
    draining.close();
    draining.wait().await;
}
