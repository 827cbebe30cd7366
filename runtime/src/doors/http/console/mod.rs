//! The console: its files, and the routes that only a signed-in person can use.
//!
//! The session travels in a header, never in a cookie. So no other page can make a browser send it,
//! and no server on another port is shown it. It holds only while its address cannot have been
//! anyone else's, so it is worthless to whoever takes the port next.

mod accounts;
mod approvals;
mod capabilities;
mod edits;
mod files;
mod history;
mod session;
mod trial;

use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use axum::routing::{get, post};
use serde_json::Value;

use super::guard::Guard;
use super::reply;
use crate::host::Host;
use crate::model::Failure;

type ApiResult = Result<Response, Failure>;
type Asked = axum::extract::Query<std::collections::HashMap<String, String>>;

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
        .route("/capabilities/{name}", post(edits::edit))
        .route("/call", post(trial::call))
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

/// Serves the home's loopback console, from when that falls to this process until the host closes.
pub(crate) fn open_when_wanted(host: &Arc<Host>) {
    let standing_by = host.addresses.clone().stand_by();
    let serving = host.clone();
    let serve = async move {
        let Some((loopback, listener)) = serving.shutdown.closing.run_until_cancelled(standing_by).await else {
            return;
        };
        let routes = router(serving.clone()).layer(axum::Extension(Arc::new(loopback)));
        super::serve(listener, None, routes.into(), serving).await;
    };
    host.until_halted(serve);
}
