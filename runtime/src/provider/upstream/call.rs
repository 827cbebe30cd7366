//! One call to an upstream, and the error code for each way that it can end.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use super::link::{INVALID_PARAMS, METHOD_NOT_FOUND, RESOURCE_NOT_FOUND};
use super::{LinkError, Notify, Upstream, resources};
use crate::model::text;
use crate::model::{Code, Failure, Outcome, Output, ProgressSink, ProgressThrottle, Role, limits};
use crate::provider::Invocation;

impl Upstream {
    /// Dropping the future cancels the call.
    pub(super) async fn call(&self, call: &Invocation, arguments: Value) -> Outcome {
        let role = &call.role;
        let mut result =
            self.deliver(call, arguments, call.progress.clone().map(|sink| self.progress_into(sink))).await?;
        self.target.server.config.credentials.redact_json(&mut result);
        if role.is_tool() { outcome(result) } else { resources::output(role, result).map_err(malformed) }
    }

    async fn deliver(
        &self,
        Invocation { role, pin, kind, destructive, .. }: &Invocation,
        mut arguments: Value,
        progress: Option<Notify>,
    ) -> Result<Value, Failure> {
        let away = || {
            Failure::new(
                Code::Unavailable,
                "the tool's server cannot be reached, and the call was not sent. Try again later.",
            )
        };
        for _ in 0..2 {
            let (session, offer) = self.ready().await.ok_or_else(away)?;
            let answer = if role.is_tool() {
                // The catalog drops a changed tool too, but a moment later.
                let changed = "the tool's server has changed it, so it is off until the operator has reviewed that.";
                let tool = offer
                    .pinned(&pin.remote, pin.schema_sha256.as_deref())
                    .ok()
                    // The call was let through on what the server said before it started.
                    .filter(|tool| {
                        (*destructive || tool.destructive_hint != Some(true))
                            && (kind.writes() || tool.read_only_hint != Some(false))
                    })
                    .ok_or_else(|| Failure::new(Code::Unavailable, changed))?;
                session.call(tool, &mut arguments, progress.clone()).await
            } else {
                session.fetch(resources::request(role, &pin.remote, &arguments)).await
            };
            let words = |why: &str| self.target.server.config.safe_to_show(why.trim_end_matches('.'));
            match answer {
                Err(fault)
                    if matches!(role, Role::Resource { .. })
                        && matches!(fault, LinkError::Rpc { code: RESOURCE_NOT_FOUND | INVALID_PARAMS, .. }) =>
                {
                    return Err(Failure::new(Code::NotFound, "its server has nothing at this URI."));
                }
                Err(fault)
                    if matches!(role, Role::Completion { .. })
                        && matches!(fault, LinkError::Rpc { code: METHOD_NOT_FOUND, .. }) =>
                {
                    return Ok(serde_json::json!({"completion": {"values": []}}));
                }
                Ok(result) => return Ok(result),
                // Only a call that cannot have been acted on is ever sent again.
                Err(LinkError::Unreached(_) | LinkError::SessionOver) => session.suspect_change(),
                Err(LinkError::Lost(why)) => {
                    session.suspect_change();
                    let message = format!(
                        "the tool's server was lost mid-call: {}. The effect is unknown; check before calling again.",
                        words(&why)
                    );
                    return Err(Failure::new(Code::Unavailable, message));
                }
                Err(LinkError::Protocol(why) | LinkError::Unauthenticated(why)) => return Err(malformed(&words(&why))),
                Err(fault @ LinkError::Rpc { .. }) => return Err(malformed(&words(&fault.to_string()))),
                Err(LinkError::TooDense) => return Err(Failure::output_too_dense()),
            }
        }
        Err(away())
    }

    fn progress_into(&self, sink: ProgressSink) -> Notify {
        let throttle = Mutex::new(ProgressThrottle::default());
        let config = self.target.server.config.clone();
        Arc::new(move |notification| {
            let params = &notification["params"];
            let message = params["message"].as_str().map(|message| config.credentials.redact(message));
            let report = params["progress"]
                .as_f64()
                .and_then(|done| throttle.lock().pass(done, params["total"].as_f64(), message));
            report.into_iter().for_each(&*sink);
        })
    }
}

fn malformed(why: &str) -> Failure {
    Failure::new(Code::UpstreamProtocol, format!("the tool's server failed: {why}. Calling again is unlikely to help."))
}

fn outcome(mut result: Value) -> Outcome {
    if result["resultType"].as_str().is_some_and(|kind| kind != "complete") {
        return Err(malformed("it asked for input or made a task, which Toolcell does not pass on"));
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
