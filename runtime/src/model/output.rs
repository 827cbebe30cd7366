//! What a call returns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Failure;

/// How a call ended.
pub type Outcome = Result<Output, Failure>;

/// A successful result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// The value that the tool's output schema describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// MCP content blocks.
    #[serde(default)]
    pub content: Vec<Value>,
}

impl Output {
    /// The structured output, else the blocks joined by newlines: the `result` of `POST /tool`.
    pub fn into_result(self) -> Value {
        match self.structured {
            Some(value) => value,
            None => Self::text_of(&self.content).into(),
        }
    }

    pub(crate) fn of_value(value: Value) -> Self {
        Self { structured: Some(value), content: Vec::new() }
    }

    pub(crate) fn of_text(text: String) -> Self {
        Self { structured: None, content: vec![Self::text_block(text)] }
    }

    pub(crate) fn text_block(text: String) -> Value {
        Value::Object([("type".to_owned(), "text".into()), ("text".to_owned(), text.into())].into_iter().collect())
    }

    pub(crate) fn text_of(blocks: &[Value]) -> String {
        blocks.iter().map(block_as_text).collect::<Vec<_>>().join("\n")
    }

    /// Checks that a value is one of MCP's content blocks.
    pub(crate) fn check_block(block: &Value) -> Result<(), &'static str> {
        let has = |value: &Value, keys: &[&str]| keys.iter().all(|key| value[key].is_string());
        let whole = match block["type"].as_str() {
            Some("text") => has(block, &["text"]),
            Some("image" | "audio") => has(block, &["data", "mimeType"]),
            Some("resource_link") => has(block, &["uri", "name"]),
            Some("resource") => has(&block["resource"], &["uri", "text"]) || has(&block["resource"], &["uri", "blob"]),
            _ => return Err("a content block is of no type that MCP knows"),
        };
        whole.then_some(()).ok_or("a content block lacks a field that its type requires")
    }
}

fn block_as_text(block: &Value) -> String {
    let field = |name: &str| block[name].as_str().unwrap_or_default();
    match field("type") {
        "text" => field("text").to_owned(),
        "resource_link" => format!("[resource_link] {}", field("uri")),
        "resource" => format!("[resource] {}", block["resource"]["uri"].as_str().unwrap_or_default()),
        other => format!("[{other}]"),
    }
}
