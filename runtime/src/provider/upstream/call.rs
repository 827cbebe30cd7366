//! One call to an upstream, and the error code for each way that it can end.

use std::sync::Arc;

use serde_json::{Value, json};

use super::link::{INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND};
use super::questions::Conversation;
use super::{LinkError, Offered, Upstream, resources};
use crate::model::{Code, Failure, Outcome, Output, Role, limits, text};
use crate::provider::Invocation;

impl Upstream {
    /// Dropping the future cancels the call.
    pub(super) async fn call(&self, call: &Invocation, mut arguments: Value) -> Outcome {
        let conversation = Conversation::new(&self.target, call);
        let _on_drop = conversation.ended.clone().drop_guard();
        let mut result = self.deliver(call, &mut arguments, json!({}), &conversation).await?;
        for _ in 0..limits::QUESTIONS {
            let wants_input = call.role.is_tool() && result["resultType"] == "input_required";
            let Some(answers) = (if wants_input { conversation.answers_for(&result).await } else { None }) else {
                break;
            };
            result = self.deliver(call, &mut arguments, answers, &conversation).await?;
        }
        self.target.server.config.credentials.redact_json(&mut result);
        if call.role.is_tool() { outcome(result) } else { resources::output(&call.role, result).map_err(malformed) }
    }

    async fn deliver(
        &self,
        call: &Invocation,
        arguments: &mut Value,
        answers: Value,
        conversation: &Arc<Conversation>,
    ) -> Result<Value, Failure> {
        let Invocation { role, pin, kind, destructive, span, .. } = call;
        let traced = |mut params: Value| {
            span.iter().for_each(|span| params["_meta"]["traceparent"] = span.to_string().into());
            params
        };
        let server = &self.target.server;
        for _ in 0..2 {
            let (session, offer) = self.ready().await.ok_or_else(|| server.not_reached())?;
            let answer = if role.is_tool() {
                // The catalog drops a changed tool too, but a moment later. The call was let through on the hints that it knew.
                let is_no_worse = |tool: &&Offered| {
                    (*destructive || tool.destructive_hint != Some(true))
                        && (kind.writes() || tool.read_only_hint != Some(false))
                };
                let changed = "the tool's server has changed it, so it is off until the operator has reviewed that.";
                let tool = offer.pinned(&pin.remote, pin.schema_sha256.as_deref()).ok().filter(is_no_worse);
                let tool = tool.ok_or_else(|| Failure::new(Code::Unavailable, changed))?;
                session.call(tool, arguments, traced(answers.clone()), conversation.listener(&session)).await
            } else {
                let (method, params) = resources::request(role, &pin.remote, arguments);
                session.fetch(method, traced(params)).await
            };
            match answer {
                Ok(result) => return Ok(result),
                Err(LinkError::Rpc { code: METHOD_NOT_FOUND, .. }) if matches!(role, Role::Completion { .. }) => {
                    return Ok(json!({"completion": {"values": []}}));
                }
                // Only a call that cannot have been acted on is ever sent again.
                Err(LinkError::Unreached(_) | LinkError::SessionOver) => session.suspect_change(),
                Err(fault) => {
                    if matches!(fault, LinkError::Lost(_)) {
                        session.suspect_change();
                    }
                    return Err(self.failure_for(role, fault));
                }
            }
        }
        Err(server.not_reached())
    }

    fn failure_for(&self, role: &Role, fault: LinkError) -> Failure {
        let server = &self.target.server;
        let words = |why: &str| server.config.safe_to_show(why.trim_end_matches('.'));
        match fault {
            LinkError::Rpc { code: RESOURCE_NOT_FOUND | INVALID_PARAMS, .. }
                if matches!(role, Role::Resource { .. }) =>
            {
                Failure::new(Code::NotFound, "its server has nothing at this URI.")
            }
            LinkError::Rpc { code: INVALID_PARAMS, message } => {
                Failure::new(Code::InvalidInput, words(&message)).advice("Correct it and call again.")
            }
            LinkError::Rpc { .. } => Failure::new(
                Code::UpstreamProtocol,
                format!("the tool's server failed: {}.", words(&fault.to_string())),
            ),
            LinkError::Limited(retry_after) => {
                let when = retry_after.map_or("later".into(), |seconds| format!("in {seconds} s"));
                let limited = Failure::new(
                    Code::RateLimited,
                    "the tool's server has had too many requests, and did not run this one",
                );
                Failure { retry_after, ..limited.advice(format_args!("Call again {when}.")) }
            }
            LinkError::Unauthenticated(why) => {
                Failure::new(Code::Unavailable, format!("the call was not run: {}.", words(&why)))
            }
            LinkError::Lost(why) => {
                Failure::new(Code::Unavailable, format!("the tool's server was lost mid-call: {}", words(&why)))
                    .advice("The effect is unknown; check before calling again.")
            }
            LinkError::Protocol(why) => malformed(&words(&why)),
            LinkError::TooDense => Failure::output_too_dense(),
            LinkError::Unreached(_) | LinkError::SessionOver => server.not_reached(),
        }
    }
}

fn malformed(why: &str) -> Failure {
    Failure::new(Code::UpstreamProtocol, format!("the tool's server failed: {why}. Calling again is unlikely to help."))
}

fn outcome(mut result: Value) -> Outcome {
    if result["resultType"].as_str().is_some_and(|kind| kind != "complete") {
        return Err(malformed("it made a task, or asked for input that its policy does not allow"));
    }
    let content = match result["content"].take() {
        Value::Array(blocks) if blocks.len() <= limits::CONTENT_BLOCKS => blocks,
        Value::Null if result.get("structuredContent").is_some() => Vec::new(),
        _ => {
            return Err(malformed(&format!(
                "its result has no list of up to {} content blocks",
                limits::CONTENT_BLOCKS
            )));
        }
    };
    content.iter().try_for_each(Output::check_block).map_err(malformed)?;
    if result["isError"] != true {
        return Ok(Output {
            structured: Some(result["structuredContent"].take()).filter(|value| !value.is_null()),
            content,
        });
    }
    let words = Output::text_of(&content);
    let message = if words.trim().is_empty() {
        "the tool failed, and did not say why.".into()
    } else {
        text::brief(&words, limits::MESSAGE_BYTES)
    };
    Err(Failure { content: content.into(), ..Failure::new(Code::ToolError, message) })
}
