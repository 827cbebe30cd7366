//! Rules by which a client runs a tool without asking. They name the tool, so they must follow it to its new name.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::restrictions::{matches, spelled, strings};
use super::{Client, ToolRules};

/// One rule, in a list of a client's file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Permission {
    pub file: PathBuf,
    /// The keys that lead to the list.
    pub list: Vec<String>,
    pub rule: String,
}

type Spelling = fn(server: &str, tool: &str) -> String;

pub(super) fn claude(server: &str, tool: &str) -> String {
    format!("mcp__{}__{}", spelled(server, "-"), spelled(tool, "-"))
}

pub(super) fn gemini(server: &str, tool: &str) -> String {
    let mut name = spelled(&format!("mcp_{server}_{tool}"), "-.:");
    if name.len() > 63 {
        name.replace_range(30..name.len() - 30, "...");
    }
    name
}

fn lists(client: Client) -> &'static [(&'static str, Spelling)] {
    match client {
        Client::ClaudeCode => &[("/permissions/allow", claude)],
        Client::Gemini => &[("/tools/allowed", gemini)],
        Client::Cursor => &[
            ("/permissions/allow", |server, tool| format!("Mcp({server}:{tool})")),
            ("/mcpAllowlist", |server, tool| format!("{server}:{tool}")),
        ],
        Client::ClaudeDesktop | Client::Vscode | Client::Codex => &[],
    }
}

impl ToolRules<'_> {
    /// Whether the server's own entry lets the tool run unasked.
    pub(crate) fn is_trusted(&self, tool: &str) -> bool {
        self.server["trust"] == true || self.approval_mode(tool).is_some_and(|mode| mode == "approve")
    }

    /// The rules that would allow `served` of the server `entry` wherever `tool` is allowed now.
    pub(crate) fn permissions(&self, client: Client, tool: &str, entry: &str, served: &str) -> Vec<Permission> {
        let mut found = Vec::new();
        for (index, (file, root)) in self.all.files.iter().enumerate() {
            for (pointer, spell) in lists(client) {
                let name = spell(self.name, tool);
                let allows = |rule: &str| match client {
                    // Its wildcards count only after a server's whole name.
                    Client::ClaudeCode => {
                        let server = claude(self.name, "");
                        format!("{rule}__") == server || (rule.starts_with(&server) && matches(rule, &name))
                    }
                    _ => matches(rule, &name),
                };
                let is_trusted = index == 0 && client == Client::Gemini && self.is_trusted(tool);
                if is_trusted || root.pointer(pointer).into_iter().flat_map(strings).any(allows) {
                    let list = pointer.split('/').skip(1).map(String::from).collect();
                    found.push(Permission { file: file.clone(), list, rule: spell(entry, served) });
                }
            }
        }
        found
    }
}
