//! The catalog as JSON, for callers that do not speak MCP.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Served, Snapshot, State};

/// Tools by capability, as `GET /tools` and `list-tools --json` give them.
pub(crate) fn listing(snapshot: &Snapshot, shown: impl Fn(&Served) -> bool) -> Value {
    let tool = |served: &Arc<Served>| {
        json!({
            "name": served.name,
            "title": served.tool.title,
            "description": served.policy.description,
            "kind": served.tool.kind,
            "destructive": served.destructive_hint,
            "approval": served.policy.approval,
            "price": served.policy.price,
            "entitlement": served.policy.entitlement,
            "input_schema": served.tool.input_schema,
            "output_schema": served.tool.output_schema,
        })
    };
    let capabilities = snapshot.capabilities.iter().filter_map(|(name, state)| {
        let State::Serving(capability) = state else { return None };
        let tools: Vec<Value> = capability.tools.iter().filter(|served| shown(served)).map(tool).collect();
        let confinement = capability.confinement();
        (!tools.is_empty()).then(|| {
            json!({
                "name": name, "description": capability.description, "sandboxed": confinement.is_sandboxed(),
                "confinement": confinement.as_str(), "not_enforced": confinement.gaps(&capability.policy.grants),
                "tools": tools,
            })
        })
    });
    json!({"capabilities": capabilities.collect::<Vec<_>>()})
}
