//! The tools' whole definitions, kept beside the policy so that they can be listed without starting the server.

use std::fs::File;
use std::io::{self, Read as _};

use serde_json::Value;

use super::ToolList;
use crate::config::{Home, Policy};
use crate::model::{json, limits};
use crate::platform;

pub(crate) fn write_definitions(home: &Home, name: &str, offer: &ToolList) -> io::Result<()> {
    let all: Value = offer.tools.values().map(|tool| tool.definition.clone()).collect();
    platform::write_atomically(&home.definitions(name), format!("{all:#}\n").as_bytes())
}

/// `None` unless they are there for every tool as the policy pins it. The server is then asked.
pub(super) fn read(home: &Home, name: &str, policy: &Policy) -> Option<ToolList> {
    let mut text = Vec::new();
    File::open(home.definitions(name)).ok()?.take(8 * limits::MANIFEST_BYTES as u64).read_to_end(&mut text).ok()?;
    let mut list = ToolList::default();
    list.add_page(json::Measured::message(&text).ok()?.parse().ok()?).ok()?;
    let is_pinned =
        |tool: &crate::config::Listed| list.pinned(&tool.pin.remote, tool.pin.schema_sha256.as_deref()).is_ok();
    policy.listed_tools().iter().all(is_pinned).then_some(list)
}
