//! A short way for the most common message, a well-formed `tools/call` that is answered inline.
//!
//! It reads the message once and hands it to the same gate. Anything else, and anything in doubt, is
//! left to rmcp, which alone refuses malformed messages. `tests/e2e/doors/lean.rs` compares the two ways.

use std::fmt;
use std::marker::PhantomData;

use http::{HeaderMap, header};
use rmcp::model::{ClientCapabilities, ProgressToken, RequestId};
use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::wire;
use crate::budgets::{MessageRoom, UNCOUNTED_BYTES};
use crate::catalog::View;
use crate::gate::{Call, INVOKE_TOOL};
use crate::host::Host;
use crate::model::mcp::MODERN;
use crate::model::{Outcome, Output, blocking, json, limits};
use crate::telemetry::TraceParent;

/// All of a message but its arguments.
const ENVELOPE_BYTES: usize = 16 * limits::KIB;

/// Tells a null from an absent member, by refusing it.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(member: D) -> Result<Option<T>, D::Error> {
    T::deserialize(member).map(Some)
}

/// A derived struct would also take an array.
fn object<'de, D: Deserializer<'de>, T: Deserialize<'de>>(member: D) -> Result<T, D::Error> {
    struct Object<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
        type Value = T;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(members))
        }
    }
    member.deserialize_map(Object(PhantomData))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(borrow, deserialize_with = "object")]
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: String,
    #[serde(default, borrow, deserialize_with = "present")]
    arguments: Option<&'a RawValue>,
    #[serde(default, borrow, deserialize_with = "object", rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Meta<'a> {
    #[serde(borrow, deserialize_with = "present", rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
    #[serde(borrow, rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<&'a RawValue>,
    #[serde(deserialize_with = "present", rename = "toolcell/requestId")]
    request_id: Option<String>,
    #[serde(rename = "progressToken")]
    progress: Option<ProgressToken>,
    #[serde(rename = "taskMetadata")]
    task: Option<IgnoredAny>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    log_level: Option<IgnoredAny>,
    #[serde(borrow)]
    traceparent: Option<&'a str>,
}

/// What a finished handshake agreed on.
#[derive(Clone, Copy)]
pub(super) struct Handshake {
    pub elicits: bool,
}

pub(super) struct Lean {
    pub call: Call,
    pub progress: Option<ProgressToken>,
    pub reply: Reply,
}

/// What the answer needs to know of its request.
pub(super) struct Reply {
    pub id: RequestId,
    is_modern: bool,
    is_invoke: bool,
}

impl Lean {
    /// `None` for a message that is rmcp's to answer.
    pub(super) fn read(
        text: &[u8],
        host: &Host,
        view: &View,
        handshake: Option<Handshake>,
        room: impl FnOnce() -> MessageRoom,
    ) -> Option<Self> {
        let text = text.starts_with(b"{").then_some(text)?;
        let Message { jsonrpc, id, method, params } = serde_json::from_str(str::from_utf8(text).ok()?).ok()?;
        let Params { name, arguments, meta } = params;
        let arguments = arguments.map(RawValue::get);
        if arguments.is_some_and(|text| !text.starts_with('{'))
            || text.len() - arguments.map_or(0, str::len) > ENVELOPE_BYTES
        {
            return None;
        }
        let can_wait = match (meta.version, &meta.capabilities) {
            _ if (jsonrpc, method) != ("2.0", "tools/call") || meta.task.or(meta.log_level).is_some() => return None,
            (Some(MODERN), Some(client)) if client.get() == "{}" => false,
            (Some(MODERN), Some(client)) if !json::too_deep(client.get().as_bytes(), limits::JSON_DEPTH - 3) => {
                let client: ClientCapabilities = serde_json::from_str(client.get()).ok()?;
                client.supports_tasks() || client.elicitation.is_some()
            }
            (None, None) => handshake?.elicits,
            _ => return None,
        };
        let is_invoke = view.facade && name == INVOKE_TOOL;
        if can_wait && (is_invoke || !host.gate.answers_at_once(&name)) {
            return None;
        }
        // The arguments are all that becomes a tree.
        let arguments = arguments.map(|text| json::Measured::part(text.as_bytes(), 2)).transpose().ok()?;
        let cost = arguments.as_ref().map(json::Measured::cost).filter(|cost| *cost > UNCOUNTED_BYTES);
        let take = |cost| {
            let mut room = room();
            room.take(cost).map(|()| room)
        };
        let room = cost.map(take).transpose().ok()?;
        let mut call = Call::new(view.clone(), name, arguments.map(json::Measured::parse).transpose().ok()?);
        call.room = room;
        call.request_id = meta.request_id;
        call.view.trace = meta.traceparent.and_then(TraceParent::parse).or(view.trace);
        Some(Self { call, progress: meta.progress, reply: Reply { id, is_modern: meta.version.is_some(), is_invoke } })
    }

    /// Whether its HTTP headers are all as 2026-07-28 asks, and plain JSON will do for an answer.
    pub(super) fn fits(&self, headers: &HeaderMap) -> bool {
        let only = |name: &str| {
            let mut values = headers.get_all(name).iter();
            values.next().filter(|_| values.next().is_none())?.to_str().ok()
        };
        let accepts =
            |kind: &str| only(header::ACCEPT.as_str()).is_some_and(|all| all.split(',').any(|one| one.trim() == kind));
        self.progress.is_none()
            && !self.call.tool.starts_with('=')
            && [only("content-type"), only("mcp-protocol-version"), only("mcp-method"), only("mcp-name")]
                == ["application/json", MODERN, "tools/call", &self.call.tool].map(Some)
            && accepts("application/json")
            && accepts("text/event-stream")
    }
}

fn is_plain(block: &Value) -> bool {
    block["type"] == "text" && block.as_object().is_some_and(|block| block.len() == 2)
}

impl Reply {
    /// What [`wire::result`] gives for text, written without building its tree.
    fn plain_success(&self, Output { structured, content }: &Output) -> String {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "text")]
        struct Text<'a> {
            text: &'a str,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Success<'a> {
            content: Vec<Text<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            structured_content: Option<&'a Value>,
            is_error: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            result_type: Option<&'a str>,
        }
        let as_text = structured.as_ref().filter(|_| content.is_empty()).map(json::to_text);
        let texts = content.iter().filter_map(|block| block["text"].as_str()).chain(as_text.as_deref());
        let result = Success {
            content: texts.map(|text| Text { text }).collect(),
            structured_content: structured.as_ref().filter(|value| value.is_object()),
            is_error: false,
            result_type: self.is_modern.then_some("complete"),
        };
        wire::reply_text(&self.id, Ok(&result))
    }

    pub(super) fn text(&self, outcome: Outcome) -> String {
        tracing::trace!("answered by the lean path");
        if let Some(output) = outcome.as_ref().ok().filter(|output| output.content.iter().all(is_plain)) {
            return blocking::run_if(output.cost() > limits::LARGE_JSON_BYTES, || self.plain_success(output));
        }
        let answer = wire::call_answer(outcome, self.is_invoke).and_then(|mut result| {
            // rmcp's types know the optional members of the other blocks.
            if !result["content"].as_array().is_some_and(|blocks| blocks.iter().all(is_plain)) {
                let mut typed = wire::typed_result(result)?;
                let structured = typed.structured_content.take();
                result = json!(typed);
                structured.into_iter().for_each(|structured| result["structuredContent"] = structured);
            }
            if let Some(members) = result.as_object_mut() {
                if self.is_modern {
                    members.insert("resultType".into(), "complete".into());
                } else {
                    members.swap_remove("resultType");
                }
            }
            Ok(result)
        });
        blocking::run_if(answer.as_ref().is_ok_and(json::is_large), || wire::reply_text(&self.id, answer.as_ref()))
    }
}
