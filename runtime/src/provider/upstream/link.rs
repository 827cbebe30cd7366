//! What both transports have in common.

use std::sync::Arc;

use serde_json::{Value, json};

use super::target::Target;
use crate::model::{json, limits, text};

/// How much of a server's complaint is kept until its secrets have been taken out. What is shown is
/// much shorter, so it never holds the start of one that was cut.
pub(super) const RAW_WORDS: usize = 128 * limits::KIB;

pub(super) const RESOURCE_NOT_FOUND: i64 = -32_002;
pub(super) const METHOD_NOT_FOUND: i64 = -32_601;
pub(super) const INVALID_PARAMS: i64 = -32_602;

/// Why a request has no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum LinkError {
    /// The request did not arrive, so it is safe to send again.
    #[error("{0}")]
    Unreached(String),
    /// The server does not know the session, and so did not act on the request.
    #[error("it has ended the session")]
    SessionOver,
    /// The request may have been acted on.
    #[error("{0}")]
    Lost(String),
    /// The server does not accept the credential.
    #[error("{0}")]
    Unauthenticated(String),
    /// The server did not act, and may have said for how many seconds to wait.
    #[error("it has had too many requests")]
    Limited(Option<u64>),
    /// The server said something that is not MCP, or refused to speak it.
    #[error("{0}")]
    Protocol(String),
    #[error("it answered with the error {code}: {message}")]
    Rpc { code: i64, message: String },
    #[error("its answer has too many small values for its size")]
    TooDense,
}

impl LinkError {
    pub(super) fn too_long() -> Self {
        Self::Protocol(format!("it sent a message larger than {}", text::size(limits::UPSTREAM_MESSAGE_BYTES as u64)))
    }
}

/// Takes the messages that are not the awaited response. It must not block.
pub(crate) type Notify = Arc<dyn Fn(Value) + Send + Sync>;

/// A JSON-RPC message within the limits, or `None` if it is none.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<Value>, LinkError> {
    match json::Measured::message(bytes).and_then(json::Measured::parse) {
        Err(json::Unreadable::Dense) => Err(LinkError::TooDense),
        parsed => {
            Ok(parsed.ok().filter(|message| ["method", "result", "error"].iter().any(|key| message.get(key).is_some())))
        }
    }
}

/// The reply to a server's own request. An upstream gets no sampling, and no elicitation outside a call.
pub(super) fn reply_to(request: &Value, target: Option<&Target>) -> Option<Value> {
    let id = request.get("method").and(request.get("id")).filter(|id| id.to_string().len() <= limits::NAME_BYTES)?;
    Some(match (request["method"].as_str(), target) {
        (Some("ping"), _) => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
        (Some("roots/list"), Some(target)) if target.server.has_roots() => {
            target.has_asked_for_roots.store(true, std::sync::atomic::Ordering::Relaxed);
            let root = |folder| Some(json!({"uri": url::Url::from_file_path(folder).ok()?.as_str()}));
            let roots: Value = target.roots.lock().iter().filter_map(root).collect();
            json!({"jsonrpc": "2.0", "id": id, "result": {"roots": roots}})
        }
        _ => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "this client offers no such method"}})
        }
    })
}
