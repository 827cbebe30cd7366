//! The tools that a server offers, and whether they are the ones that were pinned.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::config::Pin;
use crate::model::{json, limits, text};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Offered {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    /// Of the input schema, as canonical JSON.
    pub digest: String,
    /// The server's own claims, which can make a tool count as less safe, and never as safer.
    pub read_only_hint: Option<bool>,
    pub destructive_hint: Option<bool>,
    /// As the server sent it.
    pub definition: Value,
}

impl Offered {
    pub(crate) fn title(&self) -> Option<String> {
        let title = self.definition["title"].as_str().or(self.definition["annotations"]["title"].as_str())?;
        Some(text::one_line(&text::brief(title, limits::NAME_BYTES)).into_owned())
    }

    /// Only what MCP defines of each, so that no other words get to a client.
    pub(crate) fn icons(&self) -> Option<Value> {
        let icons: Vec<rmcp::model::Icon> = serde_json::from_value(self.definition.get("icons")?.clone()).ok()?;
        Some(serde_json::json!(icons)).filter(|icons| json::size(icons) <= limits::ICON_BYTES)
    }

    pub(crate) fn needs_task(&self) -> bool {
        self.definition["execution"]["taskSupport"] == "required"
    }

    /// Whether it is only for the page of an MCP app, and so is kept from the model.
    pub(crate) fn is_only_for_app(&self) -> bool {
        let meta = &self.definition["_meta"];
        meta["ui"]["visibility"].as_array().is_some_and(|audience| !audience.contains(&"model".into()))
            || meta["openai/visibility"] == "private"
    }

    /// `none` without one, so that its absence can be pinned too.
    pub(crate) fn output_digest(&self) -> String {
        self.output_schema.as_ref().map_or_else(|| Pin::NO_SCHEMA.into(), json::digest)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ToolList {
    pub tools: BTreeMap<String, Offered>,
    /// From its handshake.
    pub instructions: Option<String>,
    /// Its resources, their templates and its prompts, where those were asked for.
    pub resources: Vec<Value>,
    pub prompts: Vec<Value>,
    bytes: usize,
    tree_bytes: usize,
}

fn is_same_schema(one: &Value, other: &Value, is_set: bool) -> bool {
    match (one, other) {
        (Value::Array(one), Value::Array(other)) if is_set && one.iter().chain(other).all(Value::is_string) => {
            one.iter().map(Value::as_str).collect::<BTreeSet<_>>() == other.iter().map(Value::as_str).collect()
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same_schema(one, other, false))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, own)| {
                    other.get(key).is_some_and(|theirs| is_same_schema(own, theirs, key == "required"))
                })
        }
        _ => one == other,
    }
}

impl ToolList {
    pub(super) fn add_page(&mut self, page: Value) -> Result<(), String> {
        self.bytes += json::size(&page);
        self.tree_bytes += json::cost_of(&page);
        let Value::Array(tools) = page else { return Err("its list has no `tools`".into()) };
        if self.bytes > limits::MANIFEST_BYTES
            || self.tree_bytes > limits::JSON_TREE_BYTES.max(limits::JSON_GROWTH * self.bytes)
            || self.tools.len() + tools.len() > limits::TOOLS
        {
            return Err(format!(
                "it lists more than {} tools, or {}",
                limits::TOOLS,
                text::size(limits::MANIFEST_BYTES as u64)
            ));
        }
        for tool in tools {
            let name = tool["name"]
                .as_str()
                .filter(|name| (1..=limits::NAME_BYTES).contains(&name.len()) && tool["inputSchema"].is_object());
            let name = name.ok_or("it lists a tool without a name or an input schema")?.to_owned();
            let offered = Offered {
                description: text::brief(tool["description"].as_str().unwrap_or_default(), limits::DESCRIPTION_BYTES)
                    .into(),
                digest: json::digest(&tool["inputSchema"]),
                read_only_hint: tool["annotations"]["readOnlyHint"].as_bool(),
                destructive_hint: tool["annotations"]["destructiveHint"].as_bool(),
                output_schema: Some(&tool["outputSchema"]).filter(|schema| schema.is_object()).cloned(),
                input_schema: tool["inputSchema"].clone(),
                name: name.clone(),
                definition: tool,
            };
            // One could be pinned, and the other run.
            if self.tools.insert(name.clone(), offered).is_some() {
                return Err(format!("it lists the tool {name:?} twice"));
            }
        }
        Ok(())
    }

    /// Takes the schemas as they were pinned, where only the order of `required` differs. Some servers keep that in a set.
    pub(super) fn keep_order_of(&mut self, pinned: &Self) {
        for (tool, before) in
            self.tools.values_mut().filter_map(|tool| pinned.tools.get(&tool.name).map(|before| (tool, before)))
        {
            if is_same_schema(&tool.input_schema, &before.input_schema, false) {
                tool.input_schema = before.input_schema.clone();
                tool.definition["inputSchema"] = before.input_schema.clone();
                tool.digest = before.digest.clone();
            }
            if let Some((own, before)) = tool.output_schema.as_mut().zip(before.output_schema.as_ref())
                && is_same_schema(own, before, false)
            {
                *own = before.clone();
                tool.definition["outputSchema"] = before.clone();
            }
        }
    }

    /// The tool, if it is there with this input schema. The error completes "the server …".
    pub(crate) fn pinned(&self, name: &str, digest: Option<&str>) -> Result<&Offered, String> {
        match (self.tools.get(name), digest) {
            (Some(tool), Some(digest)) if tool.digest == digest => Ok(tool),
            (Some(tool), Some(digest)) => Err(format!(
                "has changed the input schema of {name:?}: the policy pins {digest}, and it is now {}",
                tool.digest
            )),
            (Some(_), None) => Err(format!("offers {name:?}, but the policy has no `schema_sha256` for it")),
            (None, _) => {
                let offered = self.tools.keys().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
                Err(format!(
                    "has no tool {name:?}; it offers {}",
                    if offered.is_empty() { "none".into() } else { text::brief(&offered, 1_000) }
                ))
            }
        }
    }
}
