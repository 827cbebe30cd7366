//! What runs and what has run: tasks, the audit log, and its charts.

use axum::extract::{Path, Query, Request};
use serde_json::{Value, json};

use super::accounts::ActingAs;
use super::session::Operator;
use super::{ApiResult, Asked, done, ok, session};
use crate::doors::http::tasks;
use crate::model::{Caller, Code, Failure, id, json};
use crate::store::activity::SCALES;
use crate::store::search::Filter;
use crate::store::tasks::Status;

const TASKS: usize = 200;
const RECORDS: usize = 100;
/// Records that one request looks through for its matches.
const SEARCHED: u64 = 50_000;

/// Decisions that are searched for as a status is.
const DECISIONS: [&str; 3] = ["refused", "pending", "replayed"];

pub(super) async fn tasks(operator: Operator) -> ApiResult {
    let store = &operator.host.store;
    store.finish_abandoned().await?;
    let open = store.open_approvals().await?;
    let (total, latest) = store.latest_tasks(TASKS).await?;
    let listed = latest.into_iter().map(|(owner, task)| {
        let is_approved = || open.iter().any(|approval| approval.id == task.id && approval.approver().is_some());
        let mut fields = tasks::fields(&task);
        fields["state"] = match task.status {
            Status::Working if task.note.is_some() => if is_approved() { "approved" } else { "waiting" }.into(),
            _ if task.error == Some(Code::Interrupted) => "interrupted".into(),
            status => json!(status),
        };
        fields["ran_ms"] = task.ran_ms().into();
        fields["ran_at_least"] = task.alive_ms.is_some().into();
        fields["can_cancel"] = (task.status == Status::Working).into();
        let Caller { account, tenant, .. } = Caller::of_owner(&owner);
        fields["account"] = account.into();
        fields["tenant"] = tenant.into();
        fields["note"] = task.note.into();
        fields["error"] = json!(task.error);
        fields
    });
    ok(json!({"total": total, "tasks": listed.collect::<Value>(), "now": id::timestamp(id::now_ms())}))
}

pub(super) async fn cancel_task(operator: Operator, Path(id): Path<String>, request: Request) -> ApiResult {
    let owner: ActingAs = session::form(&operator.host, request).await?;
    if !operator.admin().cancel_task(&owner.caller()?.owner().unwrap_or_default(), &id).await? {
        return Err(Failure::new(Code::NotFound, "there is no such task."));
    }
    operator.host.approvals.withdraw(&id).await?;
    done()
}

pub(super) async fn audit(operator: Operator, Query(asked): Asked) -> ApiResult {
    let given = |key: &str| asked.get(key).filter(|value| !value.is_empty());
    let field = |key: &'static str| {
        let wanted = given(key)?.clone();
        Some((if key == "status" && DECISIONS.contains(&&*wanted) { "decision" } else { key }, wanted))
    };
    let time = |key: &str| {
        let time = given(key).map(|time| time.parse::<jiff::Timestamp>()).transpose();
        let time = time.map_err(|_| {
            Failure::new(Code::InvalidInput, format!("`{key}` must be a time like 2026-01-31T12:00:00Z."))
        })?;
        Ok::<_, Failure>(time.map(|time| time.as_millisecond().max(0).unsigned_abs()))
    };
    let filter = Filter {
        fields: ["tool", "account", "tenant", "status"].into_iter().filter_map(field).collect(),
        denied: given("denied").is_some_and(|denied| denied == "true"),
        since: time("since")?,
        until: time("until")?,
    };
    let before = given("before").map(|before| before.parse::<u64>()).transpose();
    let before = before.map_err(|_| Failure::new(Code::InvalidInput, "`before` must be a record's number."))?;
    let span = operator.host.store.span().await?;
    let last = before.map_or(span.head.seq, |before| before.saturating_sub(1).min(span.head.seq));
    let first = (span.base.seq + 1).max(last.saturating_sub(SEARCHED));
    let lines = filter.latest(&operator.host.store, first, last, RECORDS).await?;
    let mut records: Vec<Value> = lines.iter().rev().filter_map(|line| serde_json::from_str(line).ok()).collect();
    for arguments in records.iter_mut().filter_map(|record| record.get_mut("arguments")) {
        *arguments = json::for_reading(arguments).into();
    }
    let oldest = records.get(RECORDS - 1).and_then(|record| record["seq"].as_u64()).unwrap_or(first);
    let statuses = ["ok"].into_iter().chain(DECISIONS).chain(Code::ALL.iter().map(|code| code.as_str()));
    ok(json!({
        "records": records, "next": Some(oldest).filter(|oldest| *oldest > span.base.seq + 1),
        "statuses": statuses.collect::<Value>(),
    }))
}

pub(super) async fn activity(operator: Operator, Query(asked): Asked) -> ApiResult {
    let hours = asked.get("hours").map_or("24", String::as_str);
    let scale = SCALES.iter().find(|scale| scale.hours().to_string() == hours);
    let scale = scale.ok_or_else(|| Failure::new(Code::InvalidInput, "`hours` must be 1, 24, 168 or 720."))?;
    ok(operator.host.store.activity(*scale).await?)
}
