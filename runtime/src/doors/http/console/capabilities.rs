//! Capabilities: looking at them, changing their terms, and trying their tools.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use super::accounts::{ActingAs, named};
use super::session::Operator;
use super::{ApiResult, done, ok, session};
use crate::catalog::View;
use crate::catalog::{Capability, State, served_name, words};
use crate::config::ToolPolicy;
use crate::gate::{Call, Done};
use crate::model::{Code, Door, Failure, Tool, json};
use crate::provider::Confinement;

/// How long an edit's answer waits for the catalog to serve it.
const RELOAD: Duration = Duration::from_secs(3);

fn tool(capability: &str, tool: &Tool, policy: &ToolPolicy, input_schema: &Value) -> Value {
    json!({
        "name": served_name(capability, &tool.name), "own_name": tool.name, "title": tool.title,
        "description": policy.description, "kind": tool.kind, "destructive": tool.destructive,
        "approval": policy.approval, "price": policy.price, "entitlement": policy.entitlement,
        "input_schema": input_schema,
    })
}

/// A page's tools exist only for its users, so the operator is shown what the policy lists.
fn tools(operator: &Operator, name: &str, capability: &Capability) -> Vec<Value> {
    if capability.confinement() != Confinement::Page {
        return capability
            .tools
            .iter()
            .map(|served| tool(name, &served.tool, &served.policy, &served.listed_input))
            .collect();
    }
    let policy = &capability.policy;
    let defaults = &operator.host.settings.limits;
    let listed = policy.listed_tools().iter().map(|listed| listed.as_tool());
    listed.map(|listed| tool(name, &listed, &policy.for_tool(&listed, defaults), &Value::Null)).collect()
}

fn fields(operator: &Operator, name: &str, state: &State) -> Value {
    let off = |state: &str, problems: &[&String]| {
        json!({
            "name": name, "description": "", "state": state, "problems": problems,
            "provider": null, "confinement": null, "not_enforced": [], "digest": null, "grants": [], "access": null, "tools": [],
        })
    };
    match state {
        State::Disabled => off("disabled", &[]),
        State::Broken(why) => off("broken", &[why]),
        State::Serving(capability) => json!({
            "name": name, "description": capability.description, "state": "serving", "problems": capability.troubles(),
            "provider": capability.policy.provider.name(),
            "digest": capability.digest,
            "grants": words::reach(capability.confinement(), &capability.policy.grants, true, None),
            "confinement": capability.confinement().as_str(),
            "not_enforced": capability.confinement().gaps(&capability.policy.grants),
            "access": words::callers(capability.policy.access()),
            "tools": tools(operator, name, capability),
        }),
    }
}

pub(super) async fn list(operator: Operator) -> ApiResult {
    let snapshot = operator.host.catalog.snapshots.snapshot().await;
    ok(
        json!({"capabilities": snapshot.capabilities.iter().map(|(name, state)| fields(&operator, name, state)).collect::<Value>()}),
    )
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give `enabled`, or a `tool` with a whole `price` of 0 or more")]
enum Edit {
    Switch { enabled: bool },
    Terms { tool: String, price: u32, entitlement: Option<String> },
}

pub(super) async fn edit(operator: Operator, Path(name): Path<String>, request: Request) -> ApiResult {
    let edit = session::form(&operator.host, request).await?;
    let snapshots = &operator.host.catalog.snapshots;
    let snapshot = snapshots.snapshot().await;
    let before = snapshot.capabilities.get(&name);
    let before = before.ok_or_else(|| Failure::new(Code::NotFound, "there is no such capability. Reload the page."))?;
    operator.host.audit.check().await?;
    let changed = match edit {
        Edit::Switch { enabled } => operator.admin().switch(&name, enabled).await,
        Edit::Terms { tool, price, entitlement } => {
            let entitlement =
                entitlement.filter(|name| !name.is_empty()).map(|name| named("entitlement", &name)).transpose()?;
            // A table for a tool that does not exist would turn the capability off, or list an upstream's.
            if !matches!(before, State::Serving(own) if tools(&operator, &name, own).iter().any(|offered| offered["own_name"] == *tool))
            {
                return Err(Failure::new(Code::NotFound, "the capability serves no such tool. Reload the page."));
            }
            operator.admin().set_price(&name, &tool, price, entitlement.as_deref()).await
        }
    };
    if changed.map_err(|error| Failure::new(Code::Conflict, format!("{error:#}")))? {
        let is_same = |now: &State| match (now, before) {
            (State::Serving(now), State::Serving(before)) => Arc::ptr_eq(now, before),
            (now, before) => std::mem::discriminant(now) == std::mem::discriminant(before),
        };
        let mut changes = snapshots.changes();
        let served =
            changes.wait_for(|now| !now.as_ref().and_then(|now| now.capabilities.get(&name)).is_some_and(is_same));
        let _ = tokio::time::timeout(RELOAD, served).await.map(drop);
    }
    done()
}

#[derive(Deserialize)]
struct Trial {
    name: String,
    /// JSON as text, since a browser would round a large number.
    arguments: String,
    #[serde(flatten)]
    acting_as: ActingAs,
}

/// The operator can make any token, and so may call as anyone. The call still passes the whole gate.
pub(super) async fn call(operator: Operator, request: Request) -> ApiResult {
    let host = &operator.host;
    let Trial { name, arguments, mut acting_as } =
        session::form_up_to(host, request, host.settings.limits.message.bytes()).await?;
    acting_as.account = acting_as.account.filter(|account| !account.is_empty()).or_else(|| Some("local".into()));
    let view = View::new(acting_as.caller()?.into(), Door::Console);
    let call = Call::new(view, name, Some(json::parse_request(arguments.as_bytes())?));
    let started = Instant::now();
    let _on_hang_up = call.cancel.clone().drop_guard();
    let Done { outcome, hidden, .. } = host.gate.call(call).await.inline();
    let mut answer = match outcome {
        Ok(output) => {
            let content = output.content.clone();
            let result = output.into_result();
            json!({"result": result.as_str().map_or_else(|| json::for_reading(&result), String::from), "content": content})
        }
        Err(failure) => json!({"error": failure.fields(), "hidden": hidden.map(|why| why.to_string())}),
    };
    answer["duration_ms"] = (started.elapsed().as_secs_f64() * 1e3).into();
    ok(answer)
}
