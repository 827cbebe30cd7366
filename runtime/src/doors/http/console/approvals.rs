//! The calls that wait for a person.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiResult, done, ok, session};
use crate::admin::Actor;
use crate::approvals::{Decider, Lasting};
use crate::config::Grant;
use crate::host::Host;
use crate::model::{Code, Failure, id, json};
use crate::store::approvals::{Approval, ApprovalDetails};
use crate::store::approvers::Approver;
use crate::store::outflow::HeldHost;

/// What a person is shown of one.
pub(in crate::doors::http) fn fields((approval, details): (Approval, ApprovalDetails)) -> Value {
    let own = json!({
        "id": approval.id, "account": approval.account, "tenant": approval.tenant, "door": approval.door, "tool": approval.tool,
        "arguments": json::for_reading(&details.arguments),
        "created": id::timestamp(approval.created_ms), "expires": id::timestamp(approval.expires_ms),
    });
    [details.about, own].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

pub(super) async fn list(State(host): State<Arc<Host>>, approver: Approver) -> ApiResult {
    let (waiting, shown) = host.approvals.waiting_for(Decider::Console(&approver)).await?;
    ok(json!({"approver": approver, "waiting": waiting, "approvals": shown.into_iter().map(fields).collect::<Value>()}))
}

#[derive(Deserialize)]
struct Decision {
    approve: bool,
    reason: Option<String>,
    #[serde(default)]
    lasting: Lasting,
}

pub(super) async fn decide(
    State(host): State<Arc<Host>>,
    approver: Approver,
    Path(id): Path<String>,
    request: Request,
) -> ApiResult {
    let Decision { approve, reason, lasting } = session::form(&host, request).await?;
    if lasting == Lasting::Always && !approver.operator {
        return Err(Failure::new(Code::Forbidden, "only the operator can change a policy. Allow it for a day."));
    }
    let allowed =
        host.approvals.decide(Decider::Console(&approver), &id, approve, &reason.unwrap_or_default(), lasting).await?;
    if let Some(HeldHost { capability, url, methods, private, queries, .. }) =
        allowed.filter(|_| lasting == Lasting::Always)
    {
        let for_a_day = || {
            Failure::new(Code::InvalidInput, "it is allowed only for a day, since its own grant has `after_private`")
        };
        let url = url.ok_or_else(for_a_day)?;
        let grant = Grant::Url { url, methods, headers: Default::default(), private, queries };
        let granting = host.admin(Actor::Console(approver.name)).grant(&capability, &grant, |_, _| Ok(())).await;
        granting.map_err(|why| Failure::new(Code::Unavailable, format!("it is allowed only for a day: {why:#}")))?;
    }
    done()
}
