//! The console: its files, and the routes that only a signed-in person can use.
//!
//! The session travels in a header, never in a cookie. So no other page can make a browser send it,
//! and no server on another port is shown it. Without a `public_url` it holds only in the process
//! that gave it out, so it is worthless to whoever takes the port next.

mod accounts;
mod approvals;
mod capabilities;
mod files;
mod history;
mod session;

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use axum::routing::{get, post};
use serde_json::Value;
use tokio::net::TcpListener;

use super::guard::Guard;
use super::reply;
use crate::host::Host;
use crate::model::Failure;

type ApiResult = Result<Response, Failure>;

fn ok(body: Value) -> ApiResult {
    Ok(reply::json(http::StatusCode::OK, &body))
}

fn done() -> ApiResult {
    ok(serde_json::json!({}))
}

pub(super) fn router(host: Arc<Host>) -> Router {
    let api = Router::new()
        .route("/sign-in", post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/approvals", get(approvals::list))
        .route("/approvals/{id}", post(approvals::decide))
        .route("/standing/{id}/revoke", post(approvals::revoke))
        .route("/capabilities", get(capabilities::list))
        .route("/capabilities/{name}", post(capabilities::edit))
        .route("/call", post(capabilities::call))
        .route("/tasks", get(history::tasks))
        .route("/tasks/{id}/cancel", post(history::cancel_task))
        .route("/audit", get(history::audit))
        .route("/activity", get(history::activity))
        .route("/accounts", get(accounts::list).post(accounts::change))
        .route("/tokens", post(accounts::create_token))
        .route("/tokens/{id}/revoke", post(accounts::revoke_token))
        .route("/pairings", post(accounts::create_pairing));
    Guard::around(files::router().nest("/console/api", api), host.clone()).with_state(host)
}

/// Serves the console alone on loopback, from when someone needs its address until the host closes.
pub(crate) fn open_when_wanted(host: &Arc<Host>) {
    let open = {
        let host = host.clone();
        move || open_on_loopback(host.clone())
    };
    host.until_halted(host.addresses.open_console_with(open));
}

async fn open_on_loopback(host: Arc<Host>) -> std::io::Result<String> {
    let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
    let url = format!("http://{}/console", listener.local_addr()?);
    tokio::spawn(super::serve(listener, None, router(host.clone()), host));
    Ok(url)
}
