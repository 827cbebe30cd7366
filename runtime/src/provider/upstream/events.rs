//! Reading server-sent events.

use std::time::Duration;

use serde_json::Value;

use super::link::{self, LinkError, Notify};
use super::web::{cut_off, reader};
use crate::lines::{Line, read_short_line};
use crate::model::limits;

/// The longest pause that a server can ask for.
const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// What a stream has said of how to take it up again.
#[derive(Default)]
pub(super) struct Resumption {
    /// The id of its last whole event.
    pub last_event: Option<http::HeaderValue>,
    pub retry: Option<Duration>,
}

/// Reads server-sent events until the response with this id.
pub(super) async fn read_events(
    response: reqwest::Response,
    id: Option<&Value>,
    notify: &Notify,
    resumption: &mut Resumption,
) -> Result<Value, LinkError> {
    let mut events = reader(response);
    let mut line = Vec::new();
    let mut data = Vec::new();
    let mut event_id = None;
    loop {
        tokio::task::coop::consume_budget().await;
        match read_short_line(&mut events, &mut line, limits::UPSTREAM_MESSAGE_BYTES.saturating_sub(data.len())).await {
            Ok(Line::Whole) => {}
            Ok(Line::TooLong) => return Err(LinkError::too_long()),
            Ok(Line::End) | Err(_) => return Err(cut_off()),
        }
        if let Some(part) = line.strip_prefix(b"data:") {
            data.extend_from_slice(part);
            data.push(b'\n');
        } else if let Some(id) = line.strip_prefix(b"id:") {
            event_id = http::HeaderValue::from_bytes(id.trim_ascii()).ok().filter(|id| id.len() <= limits::KIB);
        } else if let Some(millis) = line.strip_prefix(b"retry:") {
            let millis = str::from_utf8(millis).ok().and_then(|millis| millis.trim().parse().ok());
            resumption.retry = millis.map(|millis| LONGEST_RETRY.min(Duration::from_millis(millis)));
        } else if line.trim_ascii().is_empty() {
            resumption.last_event = event_id.take().or(resumption.last_event.take());
            if data.trim_ascii().is_empty() {
                data.clear();
                continue;
            }
            match link::parse(&std::mem::take(&mut data))? {
                Some(message) if message.get("method").is_some() => notify(message),
                Some(message) if message.get("id") == id => return Ok(message),
                Some(_) => {}
                None => return Err(LinkError::Protocol("it sent an event that is not MCP".into())),
            }
        }
    }
}
