//! Tasks in both eras. rmcp knows only the extension of 2026-07-28, so requests that touch the
//! tasks of 2025-11-25 are renamed before it sees them, and reach the handler as custom ones.

use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use super::handler::{Context, Handler, view_of};
use super::wire;
use crate::catalog::View;
use crate::model::mcp::{MODERN, VERSION_KEY};
use crate::model::{Code, Failure, Outcome, id};
use crate::store::tasks::{Status, Task};
use crate::tasks::AsTask;

pub(super) const RENAMED: &str = "toolcell/2025-11-25/";
pub(super) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
const POLL_MS: u64 = 500;

/// What a handshake-era call says about running as a task.
pub(super) fn asked(params: &Value) -> Option<&Value> {
    [&params["task"], &params["_meta"]["taskMetadata"]].into_iter().find(|task| task.is_object())
}

/// Renames a handshake-era request that rmcp would mangle.
pub(super) fn rename(message: &mut Value) {
    let params = &message["params"];
    let method = message["method"].as_str().unwrap_or_default();
    let touches_tasks = match method {
        "tools/call" => asked(params).is_some(),
        method => matches!(method, "tools/list" | "tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/list"),
    };
    let is_modern = params["_meta"][VERSION_KEY].as_str().is_some_and(|version| version >= MODERN);
    if !touches_tasks || is_modern {
        return;
    }
    // rmcp takes `_meta` out of the parameters.
    if let Some(task) = asked(params).cloned() {
        message["params"]["task"] = task;
    }
    message["method"] = format!("{RENAMED}{}", message["method"].as_str().unwrap_or_default()).into();
}

fn fields(task: &Task, status: Status) -> Value {
    let mut fields = json!({
        "taskId": task.id,
        "status": status,
        "createdAt": id::timestamp(task.created_ms),
        "lastUpdatedAt": id::timestamp(task.updated_ms),
    });
    let progress = task.progress.as_ref().filter(|_| task.status == Status::Working).map(|progress| {
        let count =
            progress.total.map_or_else(|| progress.done.to_string(), |total| format!("{} of {total}", progress.done));
        progress.message.as_ref().map_or_else(|| count.clone(), |message| format!("{message} ({count})"))
    });
    if let Some(message) = progress.or(task.note.clone()).or(task.error.map(|code| code.as_str().into())) {
        fields["statusMessage"] = message.into();
    }
    fields
}

/// A task as 2025-11-25 has it: any failure makes it `failed`.
pub(super) fn legacy(task: &Task) -> Value {
    let mut fields = fields(task, task.status);
    fields["ttl"] = task.ttl_ms.into();
    fields["pollInterval"] = POLL_MS.into();
    fields
}

/// A task as the extension has it: a result with `isError` completes it, and only a call that
/// never came to an end fails it.
pub(super) fn modern(task: &Task, outcome: Option<Outcome>, result_type: &str) -> Value {
    let status = if task.status == Status::Failed && task.error != Some(Code::Interrupted) {
        Status::Completed
    } else {
        task.status
    };
    let mut fields = fields(task, status);
    fields["resultType"] = result_type.into();
    fields["ttlMs"] = task.ttl_ms.into();
    fields["pollIntervalMs"] = POLL_MS.into();
    match (status, outcome) {
        (Status::Failed, Some(Err(failure))) => fields["error"] = json!(wire::error(failure)),
        (Status::Completed, Some(outcome)) => {
            fields["result"] = wire::result(outcome);
            fields["result"]["resultType"] = "complete".into();
        }
        _ => {}
    }
    fields
}

impl Handler {
    pub(super) async fn legacy_task_call(&self, mut params: Value, context: &Context) -> Result<Value, ErrorData> {
        let tool = params["name"]
            .as_str()
            .ok_or_else(|| ErrorData::invalid_params("`name` must be a string", None))?
            .to_owned();
        let task = AsTask {
            ttl: params["task"]["ttl"].as_u64().map(Duration::from_millis),
            required: true,
            waits: true,
            changes: None,
        };
        match self.call(tool.clone(), Some(params["arguments"].take()), Some(task), context).await?.task_or_done() {
            Ok(task) => Ok(json!({"task": legacy(&task)})),
            Err(done) => {
                let failure = done.outcome.err().unwrap_or_else(|| Failure::new(Code::Internal, "no task was made."));
                let unsupported = failure.code == Code::InvalidInput
                    && !(self.host.catalog.tools(&view_of(&context.extensions)?).await.unwrap_or_default().iter())
                        .any(|served| served.name == tool && served.takes_tasks());
                let error = wire::error(failure);
                Err(ErrorData { code: if unsupported { ErrorCode::METHOD_NOT_FOUND } else { error.code }, ..error })
            }
        }
    }

    pub(super) async fn legacy_task_request(
        &self,
        method: &str,
        params: &Value,
        context: &Context,
        view: &View,
    ) -> Result<Value, Failure> {
        let id = params["taskId"].as_str().unwrap_or_default();
        let credential = &view.credential;
        match method {
            "tasks/get" => Ok(legacy(&self.host.tasks.get(credential, id).await?.0)),
            "tasks/result" => {
                let waited = context.ct.run_until_cancelled(self.host.tasks.outcome(credential, id)).await;
                let mut result = wire::result(waited.ok_or_else(Failure::cancelled)??);
                result["_meta"][RELATED_TASK] = json!({"taskId": id});
                Ok(result)
            }
            "tasks/cancel" => match self.host.tasks.cancel(credential, id).await? {
                (task, true) => Ok(legacy(&task)),
                (_, false) => Err(Failure::new(Code::InvalidInput, "the task has ended already.")),
            },
            _ => {
                let (page, next) =
                    self.host.tasks.list(credential, params["cursor"].as_str().unwrap_or_default()).await?;
                let mut result = json!({"tasks": page.iter().map(legacy).collect::<Vec<_>>()});
                if let Some(next) = next {
                    result["nextCursor"] = next.into();
                }
                Ok(result)
            }
        }
    }
}
