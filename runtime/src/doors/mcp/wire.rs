//! Tools, results and errors as MCP spells them.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ClientCapabilities, ErrorCode, ProgressNotificationParam, ProgressToken, RequestId};
use serde_json::{Value, json};

use crate::catalog::Served;
use crate::model::{Code, Failure, Outcome, Output, Progress, blocking, json};
use crate::schema;

pub(super) const REQUEST_ID: &str = "toolcell/requestId";
pub(super) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const ERROR: &str = "toolcell/error";

/// What a tool, a resource and a prompt are all listed with.
pub(super) fn entry(served: &Served) -> Value {
    let mut listed = json!({"name": served.listed_name});
    if let Some(title) = &served.tool.title {
        listed["title"] = title.as_str().into();
    }
    if let Some(icons) = &served.tool.icons {
        listed["icons"] = icons.clone();
    }
    listed["description"] = served.policy.description.as_str().into();
    if served.policy.price > 0 {
        listed["_meta"]["toolcell/price"] = served.policy.price.into();
    }
    if let Some(entitlement) = &served.policy.entitlement {
        listed["_meta"]["toolcell/entitlement"] = entitlement.as_str().into();
    }
    listed
}

/// A tool as 2025-11-25 lists it, which is also what the manifest shows.
pub(super) fn tool(served: &Served) -> Value {
    let mut listed = entry(served);
    listed["inputSchema"] = served.listed_input.clone();
    // Clients check results against this schema, so unlike the input's it is never simplified.
    if let Some(schema) = served.tool.output_schema.as_ref().filter(|schema| schema["type"] == "object") {
        listed["outputSchema"] = schema::without_boolean_properties(schema);
    }
    listed["annotations"] = json!({
        "readOnlyHint": !served.tool.kind.writes(),
        "openWorldHint": served.is_open_world(),
    });
    if let Some(destructive) = served.destructive_hint {
        listed["annotations"]["destructiveHint"] = destructive.into();
    }
    if let Some(idempotent) = served.tool.idempotent_hint {
        listed["annotations"]["idempotentHint"] = idempotent.into();
    }
    if served.takes_tasks() {
        listed["execution"] = json!({"taskSupport": "optional"});
    }
    listed
}

/// How to connect, and to which tools.
pub(crate) fn manifest(endpoint: &str, tools: &[Arc<Served>]) -> Value {
    json!({
        "name": "toolcell",
        "version": env!("CARGO_PKG_VERSION"),
        "transport": {"type": "streamable-http", "url": endpoint},
        "auth": {"scheme": "bearer", "header": "Authorization"},
        "tools": tools.iter().map(|served| tool(served)).collect::<Vec<_>>(),
    })
}

/// The page after `cursor`, which is the last name of the page before and so survives a reload.
pub(super) fn page(
    key: &str,
    all: &[Arc<Served>],
    cursor: Option<&str>,
    size: usize,
    entry: fn(&Served) -> Value,
) -> Result<Value, ErrorData> {
    let after = cursor.map(|cursor| {
        cursor
            .strip_prefix("after:")
            .ok_or_else(|| ErrorData::invalid_params("this is no cursor of this server's", None))
    });
    let start = after.transpose()?.map_or(0, |after| all.partition_point(|served| *served.name <= *after));
    let page = &all[start..all.len().min(start + size)];
    let mut result = Value::from_iter([(key, page.iter().map(|served| entry(served)).collect::<Value>())]);
    if let Some(last) = page.last().filter(|_| start + size < all.len()) {
        result["nextCursor"] = format!("after:{}", last.name).into();
    }
    Ok(result)
}

/// Marks an answer that depends on its caller, and may change at any time.
pub(super) fn uncached(mut result: Value) -> Value {
    result["ttlMs"] = 0.into();
    result["cacheScope"] = "private".into();
    result
}

/// A call's result. Every failure is one that the model can read.
pub(crate) fn result(outcome: Outcome) -> Value {
    let mut result = serde_json::Map::new();
    match outcome {
        Ok(Output { structured, mut content }) => {
            if content.is_empty() {
                let as_text = |value| blocking::run_if(json::is_large(value), || json::to_text(value));
                content.extend(structured.as_ref().map(as_text).map(Output::text_block));
            }
            result.insert("content".into(), content.into());
            // Handshake-era clients refuse anything but an object here.
            result.extend(structured.filter(Value::is_object).map(|value| ("structuredContent".into(), value)));
            result.insert("isError".into(), false.into());
        }
        Err(failure) => {
            let text = words(&failure);
            result.insert(
                "content".into(),
                if failure.content.is_empty() { json!([Output::text_block(text)]) } else { json!(failure.content) },
            );
            result.insert("isError".into(), true.into());
            result.insert("_meta".into(), error_data(&failure));
        }
    }
    result.into()
}

fn words(failure: &Failure) -> String {
    format!("{}: {}", failure.tool_code.as_deref().unwrap_or(failure.code.as_str()), failure.message)
}

fn error_data(failure: &Failure) -> Value {
    let mut fields = failure.fields();
    fields.as_object_mut().map(|fields| fields.shift_remove("message"));
    json!({ ERROR: fields })
}

pub(super) fn too_many_unanswered() -> ErrorData {
    error(Failure::new(Code::Unavailable, "too many requests are unanswered. Send this one again in a moment."))
}

/// A failure where there is no result to put it in.
pub(super) fn error(failure: Failure) -> ErrorData {
    let code = match failure.code {
        Code::NotFound | Code::InvalidInput => ErrorCode::INVALID_PARAMS,
        Code::Unauthenticated | Code::Forbidden | Code::TooLarge => ErrorCode::INVALID_REQUEST,
        _ => ErrorCode::INTERNAL_ERROR,
    };
    ErrorData::new(code, words(&failure), Some(error_data(&failure)))
}

/// The answer to `tools/call`: an unknown tool is a protocol error, and all else a result. The
/// facade's tool exists even if the one that it is to run does not.
pub(super) fn call_answer(outcome: Outcome, is_invoke: bool) -> Result<Value, ErrorData> {
    match outcome {
        Err(failure) if failure.code == Code::NotFound && !is_invoke => Err(error(failure)),
        outcome => Ok(result(outcome)),
    }
}

/// The reply to a message that could not be read.
pub(crate) fn unreadable(failure: Failure, id: &Value) -> Value {
    let is_syntax = failure.code == Code::InvalidInput;
    let mut error = error(failure);
    if is_syntax {
        error.code = ErrorCode::PARSE_ERROR;
    }
    reply(id, Err(error))
}

pub(super) fn reply(id: &Value, answer: Result<Value, ErrorData>) -> Value {
    let (key, value) = answer.map_or_else(|error| ("error", json!(error)), |result| ("result", result));
    Value::Object(
        [("jsonrpc", "2.0".into()), ("id", id.clone()), (key, value)]
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

/// As [`reply`], without a copy of the result.
pub(super) fn reply_text<T: serde::Serialize>(id: &RequestId, answer: Result<&T, &ErrorData>) -> String {
    #[derive(serde::Serialize)]
    struct Reply<'a, T> {
        jsonrpc: &'a str,
        id: &'a RequestId,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<&'a T>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a ErrorData>,
    }
    json::to_text(&Reply { jsonrpc: "2.0", id, result: answer.ok(), error: answer.err() })
}

pub(super) fn progress(
    token: &ProgressToken,
    Progress { done, total, message }: Progress,
) -> ProgressNotificationParam {
    let mut params = ProgressNotificationParam::new(token.clone(), done);
    params.total = total;
    params.message = message;
    params
}

/// Whether a client can send its user to a URL.
pub(super) fn elicits(client: &ClientCapabilities) -> bool {
    client.elicitation.as_ref().is_some_and(|modes| modes.url.is_some())
}

/// Whether a client can show its user a form. One that names no mode can.
pub(super) fn shows_forms(client: &ClientCapabilities) -> bool {
    client.elicitation.as_ref().is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// As [`typed`], without rebuilding the structured result.
pub(super) fn typed_result(mut result: Value) -> Result<CallToolResult, ErrorData> {
    let structured = result.as_object_mut().and_then(|members| members.shift_remove("structuredContent"));
    let mut result: CallToolResult = typed(result)?;
    result.structured_content = structured;
    Ok(result)
}

/// Turns JSON that was built here into rmcp's type for it.
pub(super) fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(format!("the answer is not valid MCP: {error}"), None))
}
