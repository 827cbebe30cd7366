//! Capabilities: what each is, may touch and was denied.

use serde_json::{Value, json};
use url::Url;

use super::session::Operator;
use super::{ApiResult, ok};
use crate::catalog::{Capability, State, served_name, words};
use crate::config::{PolicyEdit, ToolPolicy};
use crate::model::{Tool, json};
use crate::provider::Confinement;
use crate::store::denials::{Denial, Denials};

fn tool(capability: &str, tool: &Tool, policy: &ToolPolicy, input_schema: &Value) -> Value {
    json!({
        "name": served_name(capability, &tool.name), "own_name": tool.name, "title": tool.title,
        "description": policy.description, "kind": tool.kind, "destructive": tool.destructive,
        "approval": policy.approval, "price": policy.price, "entitlement": policy.entitlement,
        "access": words::callers_of(policy), "public": words::is_public(policy),
        "input_schema": input_schema, "input_schema_text": json::to_text(input_schema),
    })
}

/// Each grant's id, and the grant in words.
pub(super) fn revocable(capability: &Capability) -> Vec<(String, String)> {
    let policy = &capability.policy;
    let ids = PolicyEdit::of(&policy.document).map(|written| written.grant_ids()).unwrap_or_default();
    let words = words::reach(capability.confinement(), &policy.grants, true, None);
    let is_as_written = capability.confinement().is_sandboxed() && ids.len() == words.len();
    ids.into_iter().zip(words).filter(|_| is_as_written).collect()
}

/// The grant that would let it reach a host that it was denied. A process that was refused a name never said for which URL.
pub(super) fn host_to_allow(capability: &Capability, Denial { action, target, .. }: &Denial) -> Option<String> {
    let url = match action.as_str() {
        "resolve" | "connect" if !target.contains('/') && (action == "resolve" || target.ends_with(":443")) => {
            Url::parse(&format!("https://{target}"))
        }
        _ if action.bytes().all(|byte| byte.is_ascii_uppercase()) => Url::parse(target),
        _ => return None,
    };
    let url = url.ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    // It comes from the tool, and is to stand in a policy. An address is left to the command line, since it may be private.
    let is_plain = url.domain()?.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    // Under a grant for every host, it was denied for private data, about which a grant by name would not ask.
    let is_granted = capability.policy.grants.network.iter().any(|grant| grant.rule.covers(&url));
    let is_open = is_plain && capability.confinement().is_sandboxed() && !is_granted;
    is_open.then(|| format!("{}/", url.origin().ascii_serialization()))
}

/// A page's tools exist only for its users, so the operator is shown what the policy lists.
pub(super) fn tools(operator: &Operator, name: &str, capability: &Capability) -> Vec<Value> {
    if capability.confinement() != Confinement::Page {
        return capability
            .tools
            .iter()
            .map(|served| tool(name, &served.tool, &served.policy, &served.tool.input_schema))
            .collect();
    }
    let policy = &capability.policy;
    let defaults = &operator.host.settings.limits;
    let listed = policy.listed_tools().iter().map(|listed| listed.as_tool());
    listed.map(|listed| tool(name, &listed, &policy.for_tool(&listed, defaults), &Value::Null)).collect()
}

fn fields(operator: &Operator, name: &str, state: &State, denials: &Denials) -> Value {
    let off = |state: &str, problems: &[&String]| {
        json!({
            "name": name, "description": "", "state": state, "problems": problems,
            "provider": null, "confinement": null, "not_enforced": [], "digest": null, "grants": [], "access": null, "tools": [],
            "revocable": [], "denials": [],
        })
    };
    match state {
        State::Disabled => off("disabled", &[]),
        State::Broken(why) => off("broken", &[why]),
        State::Serving(capability) => {
            let tools = tools(operator, name, capability);
            let access = tools
                .first()
                .map_or_else(|| words::callers(capability.policy.access()).into(), |tool| tool["access"].clone());
            let access = Some(access).filter(|access| tools.iter().all(|tool| tool["access"] == *access));
            let revocable = revocable(capability).into_iter().map(|(id, text)| json!({"id": id, "text": text}));
            let denials = denials.of(name).iter().map(|denial| {
                let mut fields = json!(denial);
                fields["allow"] = host_to_allow(capability, denial).into();
                fields
            });
            json!({
                "name": name, "description": capability.description, "state": "serving", "problems": capability.troubles(),
                "provider": capability.policy.provider.name(),
                "digest": capability.digest,
                "grants": words::reach(capability.confinement(), &capability.policy.grants, true, None),
                "confinement": capability.confinement().as_str(),
                "not_enforced": capability.confinement().gaps(&capability.policy.grants),
                "access": access, "tools": tools,
                "revocable": revocable.collect::<Value>(), "denials": denials.collect::<Value>(),
            })
        }
    }
}

pub(super) async fn list(operator: Operator) -> ApiResult {
    let snapshot = operator.host.catalog.snapshots.snapshot().await;
    // A damaged log must not keep the operator from revoking a grant. The Activity page says what is wrong.
    let denials = operator.host.store.denials().await.unwrap_or_default();
    ok(
        json!({"capabilities": snapshot.capabilities.iter().map(|(name, state)| fields(&operator, name, state, &denials)).collect::<Value>()}),
    )
}
