//! `POST /pair`

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use axum::{Extension, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::guard::Guard;
use super::peer::{self, Peer};
use super::{body, reply};
use crate::host::Host;
use crate::model::{Door, Failure, id, limits, text};

#[derive(Deserialize)]
struct Asked {
    code: String,
    label: Option<String>,
}

pub(super) fn router(host: Arc<Host>) -> Router {
    Guard::around(Router::new().route("/pair", axum::routing::post(pair)), host.clone()).with_state(host)
}

async fn pair(
    State(host): State<Arc<Host>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Response, Failure> {
    let from = peer::host(peer.client(request.headers(), &host.settings.http.trusted_proxies.0));
    let Asked { code, label } = body::small(&host, request).await?;
    let label = label.map(|label| text::one_line(text::cut(&label, limits::NAME_BYTES)).into_owned());
    let (token, secret) = host
        .pairing
        .redeem(&code, from, label)
        .await
        .inspect_err(|failure| host.audit.record_refusal(Door::Http, None, failure))?;
    let answer = json!({
        "token": secret, "account": token.account, "tenant": token.tenant,
        "expires": token.expires_ms.map(id::timestamp),
        "endpoint": if token.page.is_some() { "/mcp/facade" } else { "/mcp" },
    });
    Ok(reply::json(StatusCode::OK, &answer))
}
