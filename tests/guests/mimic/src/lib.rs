//! A guest on the bare WIT, whose manifest a test writes into its bytes. Each tool returns what its
//! input dictates, so it can break any rule of the contract.

use serde_json::Value;

use crate::exports::toolcell::capability::provider::{Content, Failure, Guest, Kind, Manifest, Output, Tool};

wit_bindgen::generate!({ path: "../../../wit", world: "toolcell:capability/capability" });

/// A test finds this run of `@`, and overwrites it with JSON and spaces.
static MANIFEST: [u8; 1 << 16] = [b'@'; 1 << 16];

struct Mimic;

/// A string as it is, so that it need not be JSON; any other value as JSON.
fn raw(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| (!value.is_null()).then(|| value.to_string()))
}

impl Guest for Mimic {
    fn describe() -> Manifest {
        let manifest: Value = serde_json::from_slice(std::hint::black_box(&MANIFEST)).unwrap_or_default();
        while std::hint::black_box(manifest["spin"] == true) {}
        let tool = |tool: &Value| Tool {
            name: raw(&tool["name"]).unwrap_or_default(),
            description: raw(&tool["description"]).unwrap_or_else(|| "A tool.".into()),
            kind: if tool["kind"] == "action" { Kind::Action } else { Kind::Query },
            destructive: tool["destructive"] == true,
            input_schema: raw(&tool["input"]).unwrap_or_else(|| r#"{"type":"object"}"#.into()),
            output_schema: raw(&tool["output"]),
            extras: None,
        };
        let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        let (variables, has_folder) = (std::env::vars().count(), std::fs::read_dir("/data").is_ok());
        Manifest {
            description: format!("{:?} {random} {variables} {has_folder}", std::time::SystemTime::now()),
            tools: manifest["tools"].as_array().into_iter().flatten().map(tool).collect(),
            extras: raw(&manifest["extras"]),
        }
    }

    fn invoke(name: String, input: String) -> Result<Output, Failure> {
        let input: Value = serde_json::from_str(&input).unwrap_or_default();
        let content = raw(&input["block"]).map_or(Content::Text(name), Content::Other);
        Ok(Output { structured: raw(&input["structured"]), content: vec![content], extras: None })
    }
}

export!(Mimic);
