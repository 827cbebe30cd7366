//! `POST /pair`

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::{Extension, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::guard::Guard;
use super::peer::{Peer, host};
use super::{body, reply};
use crate::gate::Gate;
use crate::model::{Door, Failure, id};

#[derive(Deserialize)]
struct Asked {
    code: String,
}

pub(super) fn router(gate: Arc<Gate>) -> Router {
    Guard::around(Router::new().route("/pair", axum::routing::post(pair)), gate.clone()).with_state(gate)
}

async fn pair(
    State(gate): State<Arc<Gate>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Response, Failure> {
    let from = host(peer.client(request.headers(), &gate.settings.http.trusted_proxies.0));
    let Asked { code } = body::small(&gate, request).await?;
    let (token, secret) =
        gate.pair(&code, from).await.inspect_err(|failure| gate.record_refusal(Door::Http, None, failure))?;
    let answer = json!({
        "token": secret, "account": token.account, "tenant": token.tenant,
        "expires": token.expires_ms.map(id::timestamp),
        "endpoint": if token.page.is_some() { "/mcp/facade" } else { "/mcp" },
    });
    Ok(reply::json(StatusCode::OK, &answer))
}
