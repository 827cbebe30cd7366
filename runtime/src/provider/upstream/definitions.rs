//! The tools' whole definitions, kept beside the policy so that they can be listed without starting the server.

use std::fs::File;
use std::io::{self, Read as _};

use serde_json::Value;

use super::ToolList;
use crate::config::{Document, Home};
use crate::model::{json, limits};
use crate::platform;

/// Those of the tools that are `unreviewed` stay as they were.
pub(crate) fn write_definitions(home: &Home, name: &str, offer: &ToolList, unreviewed: &[String]) -> io::Result<()> {
    let before = read_definitions(home, name).filter(|_| !unreviewed.is_empty()).unwrap_or_default();
    let reviewed = offer
        .tools
        .values()
        .filter_map(|tool| if unreviewed.contains(&tool.name) { before.tools.get(&tool.name) } else { Some(tool) });
    let all: Value = reviewed.map(|tool| tool.definition.clone()).collect();
    platform::replace_atomically(&home.definitions(name), format!("{all:#}\n").as_bytes())
}

pub(crate) fn read_definitions(home: &Home, name: &str) -> Option<ToolList> {
    let mut bytes = Vec::new();
    File::open(home.definitions(name)).ok()?.take(8 * limits::MANIFEST_BYTES as u64).read_to_end(&mut bytes).ok()?;
    let text = Document::decode(&bytes).ok()?;
    let mut list = ToolList::default();
    list.add_page(json::Measured::message(text.as_bytes()).ok()?.parse().ok()?).ok()?;
    Some(list)
}
