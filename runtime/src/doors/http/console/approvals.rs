//! The calls that wait for a person.

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use serde_json::json;

use super::{ApiResult, Asked, done, ok, session};
use crate::admin::Actor;
use crate::approvals::{Decider, Decision, Lasting, Listing, permissions};
use crate::config::Grant;
use crate::host::Host;
use crate::model::{Code, Failure, id};
use crate::store::approvers::Approver;
use crate::store::outflow::HeldHost;

/// Cards that one page may have on its screen.
const WATCHED: usize = 200;

pub(super) async fn list(State(host): State<Arc<Host>>, approver: Approver, Query(asked): Asked) -> ApiResult {
    let watched = asked.get("watch").into_iter().flat_map(|ids| ids.split(',')).filter(|id| !id.is_empty());
    let watched: Vec<&str> = watched.take(WATCHED).collect();
    let Listing { waiting, cards, states } = host.approvals.listing(Decider::Console(&approver), &watched).await?;
    let standing = permissions(&host.store, approver.tenant.as_deref()).await?;
    ok(json!({"approver": approver, "waiting": waiting, "approvals": cards, "standing": standing,
        "states": states, "now": id::timestamp(id::now_ms())}))
}

pub(super) async fn revoke(State(host): State<Arc<Host>>, approver: Approver, Path(id): Path<String>) -> ApiResult {
    match host.admin(Actor::Console(approver.name)).revoke_standing(&id, approver.tenant.as_deref()).await? {
        true => done(),
        false => Err(Failure::new(Code::NotFound, "this approval has been revoked already, or has ended.")),
    }
}

pub(super) async fn decide(
    State(host): State<Arc<Host>>,
    approver: Approver,
    Path(id): Path<String>,
    request: Request,
) -> ApiResult {
    let decision: Decision = session::form(&host, request).await?;
    let lasting = decision.lasting;
    if lasting == Lasting::Always && !approver.operator {
        return Err(Failure::new(Code::Forbidden, "only the operator can change a policy. Allow it for a day."));
    }
    let allowed = host.approvals.decide(Decider::Console(&approver), &id, decision).await?;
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
