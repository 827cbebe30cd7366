//! Changing a policy's text, and keeping its comments and layout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

use super::{Diagnostic, Document, layout, plain_digest};

/// One thing to allow.
#[derive(Clone, Debug)]
pub(crate) enum Grant {
    /// Without a `guest`, it keeps its path.
    Folder {
        host: String,
        guest: Option<String>,
        write: bool,
        quota: Option<String>,
    },
    Url {
        url: String,
        methods: Vec<String>,
        headers: BTreeMap<String, String>,
        private: bool,
        queries: bool,
    },
    Socket {
        address: String,
    },
    Env {
        name: String,
        value: String,
    },
    KeyValue {
        quota: Option<String>,
    },
}

impl Grant {
    pub(crate) fn writes(&self) -> bool {
        match self {
            Self::Folder { write, .. } => *write,
            Self::Url { methods, .. } => {
                methods.iter().any(|method| !["GET", "HEAD"].contains(&&*method.to_ascii_uppercase()))
            }
            Self::Env { .. } => false,
            Self::Socket { .. } | Self::KeyValue { .. } => true,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct PolicyEdit {
    pub(super) edited: DocumentMut,
    before: String,
    /// Where its relative paths start.
    pub(super) folder: PathBuf,
}

impl PolicyEdit {
    pub(crate) fn of(document: &Document) -> Result<Self, Diagnostic> {
        document.parse::<super::policy_file::PolicyFile>()?;
        Ok(Self { edited: document.editable()?, before: document.text.clone(), folder: document.folder().into() })
    }

    /// The text, as if it stood at `path`.
    pub(crate) fn document(&self, path: &Path) -> Document {
        Document { path: path.into(), text: self.text() }
    }

    pub(crate) fn text(&self) -> String {
        layout::text_after_edit(&self.before, &self.edited)
    }

    pub(crate) fn set_in(&mut self, table: &str, key: &str, new: Value) {
        if let Some(table) = self.table(table) {
            set(table, key, new);
        }
    }

    pub(crate) fn get_in(&self, table: &str, key: &str) -> Option<&Item> {
        self.edited.get(table)?.get(key)
    }

    pub(crate) fn strings_in(&self, table: &str, key: &str) -> impl Iterator<Item = &str> {
        self.get_in(table, key).and_then(Item::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    /// The name of each `${NAME}` in its settings and grants. A server's own words are no part of those.
    pub(crate) fn variables(&self) -> Vec<String> {
        self.variables_before(&['}', ':'])
    }

    /// Those of them that have no default.
    pub(crate) fn required_variables(&self) -> Vec<String> {
        self.variables_before(&['}'])
    }

    fn variables_before(&self, ends: &[char]) -> Vec<String> {
        // Written anew, it has no comments, and no escape that could hide a name.
        let mut settings: toml::Table = self.edited.to_string().parse().unwrap_or_default();
        settings.retain(|key, _| ["upstream", "page", "env", "files", "network", "sockets"].contains(&key));
        let text = settings.to_string().replace("$${", "");
        let names = text.split("${").skip(1).filter_map(|rest| rest.split(ends).next());
        names.filter(|name| super::check_variable_name(name).is_ok()).map(String::from).collect()
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.edited.remove(key);
    }

    pub(crate) fn remove_in(&mut self, table: &str, key: &str) {
        self.table(table).map(|table| table.remove(key));
    }

    /// Sets a key under `[tools.<tool>]`, or with `None` removes it.
    pub(crate) fn set_for_tool(&mut self, tool: &str, key: &str, new: Option<Value>) {
        self.set_for("tools", tool, key, new);
    }

    /// The same in `[tools]`, `[resources]` or `[prompts]`.
    pub(crate) fn set_for(&mut self, list: &str, tool: &str, key: &str, new: Option<Value>) {
        if new.is_none() && self.get_in(list, tool).is_none() {
            return;
        }
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        let tools = self.edited.entry(list).or_insert(Item::Table(unwritten));
        let empty = if tools.is_inline_table() { value(InlineTable::new()) } else { toml_edit::table() };
        match (tools.as_table_like_mut().and_then(|tools| tools.entry(tool).or_insert(empty).as_table_like_mut()), new)
        {
            (Some(table), Some(new)) => set(table, key, new),
            (Some(table), None) => drop(table.remove(key)),
            (None, _) => {}
        }
    }

    /// Each key of such a list, with the server's name for it.
    pub(crate) fn remote_names(&self, list: &str) -> Vec<(String, String)> {
        let tables = self.edited.get(list).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
        tables
            .map(|(key, table)| (key.into(), table.get("remote").and_then(Item::as_str).unwrap_or(key).into()))
            .collect()
    }

    pub(crate) fn get_for_tool(&self, tool: &str, key: &str) -> Option<&Item> {
        self.get_in("tools", tool)?.get(key)
    }

    pub(crate) fn has_for_tool(&self, tool: &str, key: &str) -> bool {
        self.get_for_tool(tool, key).is_some()
    }

    pub(crate) fn is_for_component(&self) -> bool {
        !self.has("upstream") && !self.has("page")
    }

    pub(crate) fn runs_a_process(&self) -> bool {
        self.get_in("upstream", "command").or(self.get_in("upstream", "package")).is_some()
    }

    pub(crate) fn takes_grants(&self) -> bool {
        let opts_out = self.get_in("upstream", "confined").and_then(Item::as_bool) == Some(false);
        self.is_for_component() || (self.runs_a_process() && !opts_out)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.edited.get(key)?.as_str()
    }

    /// The digest that its component must have.
    pub(crate) fn pin(&self) -> Option<String> {
        self.get("sha256").map(plain_digest)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.edited.get("enabled").and_then(Item::as_bool) != Some(false)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.edited.contains_key(key)
    }

    pub(crate) fn set(&mut self, key: &str, new: impl Into<Value>) {
        set(self.edited.as_table_mut(), key, new);
    }

    /// Changes a key that is there, and so moves no line.
    pub(crate) fn set_if_present(&mut self, key: &str, new: impl Into<Value>) {
        if self.has(key) {
            self.set(key, new);
        }
    }

    pub(crate) fn expose_only_to_mcp(&mut self) {
        self.set("expose", "mcp");
        let tools =
            self.edited.get_mut("tools").and_then(Item::as_table_like_mut).into_iter().flat_map(TableLike::iter_mut);
        for tool in tools.filter_map(|(_, tool)| tool.as_table_like_mut()).filter(|tool| tool.contains_key("expose")) {
            set(tool, "expose", "mcp");
        }
    }

    pub(super) fn entries(&self, list: &str) -> impl Iterator<Item = &Item> {
        let list = self.edited.get(list);
        (0..).map_while(move |index: usize| list?.get(index))
    }

    pub(super) fn entries_mut(&mut self, list: &str) -> Vec<&mut dyn TableLike> {
        match self.edited.get_mut(list) {
            Some(Item::ArrayOfTables(tables)) => tables.iter_mut().map(|table| table as _).collect(),
            Some(Item::Value(Value::Array(all))) => {
                all.iter_mut().filter_map(Value::as_inline_table_mut).map(|table| table as _).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Adds a grant, or widens the one for the same guest path or URL.
    pub(crate) fn grant(&mut self, grant: &Grant) {
        match grant {
            Grant::Folder { host, guest, write, quota } => {
                let host = self.spelling_of(host);
                let (key, wanted) = guest.as_ref().map_or(("host", &host), |guest| ("guest", guest));
                let Some(table) = self.entry("files", key, wanted) else { return };
                set(table, "host", &host);
                set_optional(
                    table,
                    [("write", write.then(|| true.into())), ("quota", quota.as_ref().map(Value::from))],
                );
                if !write {
                    ["write", "quota", "max_entries", "read_only", "writable"]
                        .into_iter()
                        .for_each(|key| drop(table.remove(key)));
                }
            }
            Grant::Url { url, methods, headers, private, queries } => {
                let existed = self.find("network", "url", url).is_some();
                let Some(table) = self.entry("network", "url", url) else { return };
                let mut all = match table.get("methods").and_then(Item::as_value) {
                    Some(Value::Array(known)) => known.clone(),
                    Some(one) => one.as_str().into_iter().collect(),
                    None if existed => Array::from_iter(["GET", "HEAD"]),
                    None => Array::new(),
                };
                let known = all.len();
                for method in methods {
                    if !all.iter().filter_map(Value::as_str).any(|known| known.eq_ignore_ascii_case(method)) {
                        layout::push(&mut all, method.to_ascii_uppercase());
                    }
                }
                set_optional(
                    table,
                    [
                        ("methods", (all.len() > known).then(|| all.into())),
                        ("private", private.then(|| true.into())),
                        ("queries", queries.then(|| true.into())),
                    ],
                );
                for (name, header) in headers {
                    if let Some(headers) =
                        table.entry("headers").or_insert(value(InlineTable::new())).as_table_like_mut()
                    {
                        set(headers, name, header);
                    }
                }
            }
            Grant::Socket { address } => _ = self.entry("sockets", "address", address),
            Grant::Env { name, value } if self.has("upstream") => {
                let env = self
                    .table("upstream")
                    .map(|table| table.entry("env").or_insert(toml_edit::value(InlineTable::new())));
                env.and_then(Item::as_table_like_mut).into_iter().for_each(|env| set(env, name, value));
            }
            Grant::Env { name, value } => self.table("env").into_iter().for_each(|env| set(env, name, value)),
            Grant::KeyValue { quota } => {
                self.table("keyvalue")
                    .into_iter()
                    .for_each(|table| set_optional(table, [("quota", quota.as_ref().map(Value::from))]));
            }
        }
    }

    fn table(&mut self, key: &str) -> Option<&mut dyn TableLike> {
        self.edited.entry(key).or_insert_with(toml_edit::table).as_table_like_mut()
    }

    pub(super) fn find(&self, list: &str, key: &str, wanted: &str) -> Option<usize> {
        self.entries(list).position(|table| table.get(key).and_then(Item::as_str) == Some(wanted))
    }

    /// The table of the list that has this value, added if there is none.
    fn entry(&mut self, list: &str, key: &str, wanted: &str) -> Option<&mut dyn TableLike> {
        if self.find(list, key, wanted).is_none() {
            match self.edited.entry(list).or_insert_with(toml_edit::array) {
                Item::ArrayOfTables(tables) => tables.push(Table::from_iter([(key, wanted)])),
                inline => layout::push(inline.as_array_mut()?, InlineTable::from_iter([(key, wanted)])),
            }
        }
        let index = self.find(list, key, wanted)?;
        self.entries_mut(list).into_iter().nth(index)
    }
}

/// Sets a key, and keeps the comment beside its old value.
pub(crate) fn set(table: &mut dyn TableLike, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, value(new))),
    }
}

fn set_optional<const N: usize>(table: &mut dyn TableLike, keys: [(&str, Option<Value>); N]) {
    for (key, new) in keys {
        new.into_iter().for_each(|new| set(table, key, new));
    }
}
