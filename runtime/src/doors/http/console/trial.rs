//! Trying a tool.

use std::time::Instant;

use axum::extract::Request;
use serde::Deserialize;
use serde_json::json;

use super::accounts::ActingAs;
use super::session::Operator;
use super::{ApiResult, ok, session};
use crate::catalog::View;
use crate::gate::{Call, Done};
use crate::model::{Door, json};

#[derive(Deserialize)]
struct Trial {
    name: String,
    /// JSON as text, since a browser would round a large number.
    arguments: String,
    #[serde(flatten)]
    acting_as: ActingAs,
}

/// The operator can make any token, and so may call as anyone. The call still passes the whole gate.
pub(super) async fn call(operator: Operator, request: Request) -> ApiResult {
    let host = &operator.host;
    let Trial { name, arguments, mut acting_as } =
        session::form_up_to(host, request, host.settings.limits.message.bytes()).await?;
    acting_as.account = acting_as.account.filter(|account| !account.is_empty()).or_else(|| Some("local".into()));
    let view = View::new(acting_as.caller()?.into(), Door::Console);
    let call = Call::new(view, name, Some(json::parse_request(arguments.as_bytes())?));
    let started = Instant::now();
    let _on_hang_up = call.cancel.clone().drop_guard();
    let Done { outcome, hidden, .. } = host.gate.call(call).await.inline();
    let mut answer = match outcome {
        Ok(output) => {
            let content = output.content.clone();
            let result = output.into_result();
            json!({"result": result.as_str().map_or_else(|| json::for_reading(&result), String::from), "content": content})
        }
        Err(failure) => json!({"error": failure.fields(), "hidden": hidden.map(|why| why.to_string())}),
    };
    answer["duration_ms"] = (started.elapsed().as_secs_f64() * 1e3).into();
    ok(answer)
}
