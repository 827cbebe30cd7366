//! Changing a client's file, with its comments and layout kept.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use super::{Client, ClientFile, Permission};
use crate::config::set_key;
use crate::model::id;

/// A client refuses an entry that has these beside a command.
fn remote_keys() -> impl Iterator<Item = &'static str> {
    super::start::REMOTE_KEYS.into_iter().chain(["oauth", "oauth_resource", "scopes"])
}

/// A server that a client starts over stdio.
#[derive(Default)]
pub(crate) struct Entry {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Variables that it needs from the client's own environment.
    pub passed: Vec<String>,
    /// The least time that the client is to wait for a call.
    pub timeout: Duration,
    /// Tools that Codex is to run without asking.
    pub approved: Vec<String>,
}

fn set_json(object: &CstObject, key: &str, value: CstInputValue) {
    match object.get(key) {
        Some(known) => known.set_value(value),
        None => drop(object.append(key, value)),
    }
}

fn json_at(root: &CstRootNode, keys: &[String]) -> Option<CstObject> {
    keys.iter().try_fold(root.object_value()?, |object, key| object.object_value(key))
}

fn make_json_at(root: &CstRootNode, keys: &[String]) -> Option<CstObject> {
    keys.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value_or_create(key))
}

/// The table at `key`, added if there is none.
fn toml_table<'a>(parent: &'a mut Item, key: &str) -> Option<&'a mut Item> {
    let mut unwritten = Table::new();
    unwritten.set_implicit(true);
    let new = if parent.is_inline_table() { toml_edit::value(InlineTable::new()) } else { Item::Table(unwritten) };
    Some(parent.as_table_like_mut()?.entry(key).or_insert(new)).filter(|found| found.is_table_like())
}

fn inline_table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    parent.entry(key).or_insert(toml_edit::value(InlineTable::new())).as_table_like_mut()
}

fn set_in_json(root: &CstRootNode, client: Client, entry: &Entry) -> Option<()> {
    let server = make_json_at(root, &[client.section().into(), entry.name.clone()])?;
    remote_keys().filter_map(|key| server.get(key)).for_each(|key| key.remove());
    if matches!(client, Client::Vscode | Client::ClaudeCode) || server.get("type").is_some() {
        set_json(&server, "type", "stdio".into());
    }
    set_json(&server, "command", entry.command.as_str().into());
    set_json(&server, "args", CstInputValue::Array(entry.args.iter().map(|word| word.as_str().into()).collect()));
    let env = server.object_value_or_create("env")?;
    entry.env.iter().for_each(|(name, value)| set_json(&env, name, value.as_str().into()));
    // Gemini CLI withholds a variable whose name is like a secret's, unless the entry names it.
    for name in entry.passed.iter().filter(|name| client == Client::Gemini && env.get(name).is_none()) {
        env.append(name, format!("${name}").into());
    }
    let own_timeout = server.to_serde_value().as_ref().and_then(super::start::own_timeout);
    if client == Client::Gemini && entry.timeout > own_timeout.unwrap_or(client.timeout()) {
        set_json(&server, "timeout", CstInputValue::Number(entry.timeout.as_millis().to_string()));
    }
    Some(())
}

fn set_in_toml(root: &mut DocumentMut, client: Client, entry: &Entry) -> Option<()> {
    let server = toml_table(toml_table(root.as_item_mut(), client.section())?, &entry.name)?;
    for tool in &entry.approved {
        let tools = toml_table(server, "tools")?.as_table_like_mut()?;
        inline_table(tools, tool)?.entry("approval_mode").or_insert(toml_edit::value("approve"));
    }
    let server = server.as_table_like_mut()?;
    remote_keys().for_each(|key| drop(server.remove(key)));
    set_key(server, "command", &entry.command);
    set_key(server, "args", Array::from_iter(&entry.args));
    let env = inline_table(server, "env")?;
    entry.env.iter().for_each(|(name, value)| set_key(env, name, value));
    // Codex passes on only the variables that the entry names.
    for name in &entry.passed {
        let passed = server.entry("env_vars").or_insert(toml_edit::value(Array::new())).as_array_mut()?;
        if !passed.iter().any(|known| known.as_str() == Some(name)) {
            passed.push(name);
        }
    }
    let seconds = |item: &Item| item.as_integer().or(item.as_float().map(|seconds| seconds as i64));
    let wanted = entry.timeout.as_secs() as i64;
    if wanted > server.get("tool_timeout_sec").and_then(seconds).unwrap_or(client.timeout().as_secs() as i64) {
        set_key(server, "tool_timeout_sec", wanted);
    }
    Some(())
}

impl ClientFile {
    fn misshapen(&self, keys: &[String]) -> String {
        format!("{} has something unexpected at `{}`; it was not changed", self.document.path.display(), keys.join("."))
    }

    /// Adds or updates the entry. Any other key that the user gave it stays.
    pub(crate) fn set(&mut self, client: Client, entry: &Entry) -> Result<()> {
        let text = if self.is_toml {
            let mut root = self.document.editable()?;
            set_in_toml(&mut root, client, entry).map(|()| root.to_string())
        } else {
            let root = self.json()?;
            set_in_json(&root, client, entry).map(|()| root.to_string())
        };
        let text = text.with_context(|| self.misshapen(&[client.section().into()]))?;
        self.document.text = format!("{}\n", text.trim_end());
        Ok(())
    }

    /// Removes an entry, and returns its text for `put_back`.
    pub(crate) fn take(&mut self, section: &[String], name: &str) -> Result<Option<String>> {
        if self.is_toml {
            let mut root = self.document.editable()?;
            let servers =
                section.iter().try_fold(root.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key));
            let Some(entry) = servers.and_then(|servers| servers.as_table_like_mut()?.remove(name)) else {
                return Ok(None);
            };
            let mut taken = DocumentMut::new();
            taken.insert("entry", entry);
            self.document.text = root.to_string();
            return Ok(Some(taken.to_string()));
        }
        let root = self.json()?;
        let mut taken = None;
        // Of two entries with one name, a client uses the last.
        while let Some(entry) = json_at(&root, section).and_then(|servers| servers.get(name)) {
            taken = entry.value().map(|value| value.to_string());
            let after = entry.next_siblings().filter(|node| !node.is_whitespace() || node.is_newline());
            let remarks = after.filter(|node| !node.is_comma()).take_while(|node| node.is_comment());
            let remarks: String = remarks.map(|remark| format!(" {remark}\n")).collect();
            taken = taken.map(|text| text.replacen('{', &format!("{{{remarks}"), 1));
            entry.remove();
        }
        self.document.text = root.to_string();
        Ok(taken)
    }

    pub(crate) fn put_back(&mut self, section: &[String], name: &str, taken: &str) -> Result<()> {
        let text = if self.is_toml {
            let mut root = self.document.editable()?;
            let entry = taken.parse::<DocumentMut>()?.remove("entry").unwrap_or_default();
            let servers = section.iter().try_fold(root.as_item_mut(), |item, key| toml_table(item, key));
            let placed = servers.and_then(|servers| {
                let entry = if servers.is_inline_table() { Item::Value(entry.into_value().ok()?) } else { entry };
                servers.as_table_like_mut()?.insert(name, entry);
                Some(())
            });
            placed.map(|()| root.to_string())
        } else {
            // The library inserts only values, and this text has comments.
            let root = self.json()?;
            let mark = id::sha256(&self.document.text);
            let placed = make_json_at(&root, section).map(|servers| servers.append(name, mark.as_str().into()));
            placed.map(|_| root.to_string().replace(&format!("\"{mark}\""), taken))
        };
        self.document.text = text.with_context(|| self.misshapen(section))?;
        Ok(())
    }

    /// Adds the rule to its list, or takes it out. Returns whether that is a change.
    pub(crate) fn set_permission(&mut self, permission: &Permission, is_wanted: bool) -> Result<bool> {
        let root = self.json()?;
        let (key, parents) = permission.list.split_last().context("a list has no name")?;
        let known = json_at(&root, parents).and_then(|parent| parent.array_value(key));
        let mut rules = known.into_iter().flat_map(|list| list.elements());
        match (rules.find(|rule| rule.to_serde_value().is_some_and(|rule| rule == permission.rule)), is_wanted) {
            (Some(rule), false) => rule.remove(),
            (None, true) => {
                let list = make_json_at(&root, parents).and_then(|parent| parent.array_value_or_create(key));
                list.with_context(|| self.misshapen(&permission.list))?.append(permission.rule.as_str().into());
            }
            _ => return Ok(false),
        }
        self.document.text = root.to_string();
        Ok(true)
    }
}
