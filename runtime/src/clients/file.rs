//! Reading and saving a client's file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Client, ToolRules, start};
use crate::config::Document;
use crate::platform;

/// Claude Code keeps its history in the same file.
const FILE_BYTES: u64 = 256 << 20;

pub(crate) struct ClientFile {
    pub document: Document,
    /// As it was read. `None` if there was no file.
    pub original: Option<Vec<u8>>,
    pub(super) is_toml: bool,
}

/// A server that a file lists.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedServer {
    /// The keys that lead to the table of servers.
    pub section: Vec<String>,
    pub name: String,
    pub entry: Value,
}

impl ListedServer {
    /// The project for which Claude Code's own file lists it.
    pub(crate) fn project(&self) -> Option<PathBuf> {
        if let [_, project, _] = self.section.as_slice() { Some(project.into()) } else { None }
    }

    pub(crate) fn is_toolcell(&self) -> bool {
        let command = Path::new(self.entry["command"].as_str().unwrap_or_default());
        command.file_stem().is_some_and(|stem| stem == "toolcell") || self.name.eq_ignore_ascii_case("toolcell")
    }

    /// The keys of its entry that mean nothing to Toolcell.
    pub(crate) fn unread_keys(&self) -> impl Iterator<Item = &str> {
        let has_timeout = start::own_timeout(&self.entry).is_some();
        let keys = self.entry.as_object().into_iter().flat_map(|entry| entry.keys()).map(String::as_str);
        keys.filter(move |key| {
            !(start::KEYS.contains(key)
                || start::REMOTE_KEYS.contains(key)
                || ToolRules::reads(key)
                || (*key == "timeout" && has_timeout))
        })
    }
}

impl ClientFile {
    pub(crate) fn empty(path: &Path, client: Option<Client>) -> Self {
        let is_toml = client.or_else(|| Client::of_file(path)) == Some(Client::Codex);
        Self { document: Document { path: path.into(), text: String::new() }, original: None, is_toml }
    }

    /// A file that does not exist reads as an empty one.
    pub(crate) fn read(path: &Path, client: Option<Client>) -> Result<Self> {
        let mut file = Self::empty(path, client);
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(file),
            found => ensure!(
                found.is_ok_and(|found| found.is_file() && found.len() < FILE_BYTES),
                "{} is not a readable file of a usual size",
                path.display()
            ),
        }
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        file.document.text = Document::decode(&bytes)
            .map_err(|why| anyhow!("cannot read {}: {why}\nhelp: save it as UTF-8", path.display()))?;
        Ok(Self { original: Some(bytes), ..file })
    }

    pub(super) fn json(&self) -> Result<CstRootNode> {
        let help = "help: correct the file; it was not changed";
        CstRootNode::parse(&self.document.text, &ParseOptions::default())
            .map_err(|error| anyhow!("{} is not valid JSON: {error}\n{help}", self.document.path.display()))
    }

    pub(super) fn value(&self) -> Result<Value> {
        Ok(if self.is_toml { self.document.parse()? } else { self.json()?.to_serde_value().unwrap_or_default() })
    }

    /// The servers that it lists, in whichever client's shape.
    pub(crate) fn servers(&self) -> Result<Vec<ListedServer>> {
        let root = self.value()?;
        let projects = root["projects"].as_object().into_iter().flat_map(|projects| projects.keys());
        let sections = [vec!["mcpServers"], vec!["servers"], vec!["mcp_servers"], vec!["mcp", "servers"]];
        let mut servers = Vec::new();
        for keys in sections.into_iter().chain(projects.map(|project| vec!["projects", project, "mcpServers"])) {
            for (name, entry) in keys.iter().fold(&root, |value, key| &value[key]).as_object().into_iter().flatten() {
                let section = keys.iter().copied().map(String::from).collect();
                servers.push(ListedServer { section, name: name.clone(), entry: entry.clone() });
            }
        }
        Ok(servers)
    }

    /// UTF-8 with no byte order mark, and the file's own line ends.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let text = &self.document.text;
        let has_crlf = self.original.as_ref().is_some_and(|bytes| bytes.contains(&b'\r'));
        (if has_crlf { text.replace('\n', "\r\n") } else { text.clone() }).into_bytes()
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.replace_with(&self.bytes())
    }

    /// Replaces the file in one step, unless the client has written it since it was read.
    pub(crate) fn replace_with(&self, bytes: &[u8]) -> Result<()> {
        let path = &self.document.path;
        let failed = || format!("cannot write {}", path.display());
        path.parent().map_or(Ok(()), fs::create_dir_all).with_context(failed)?;
        let replace = platform::prepare_write(path, bytes).with_context(failed)?;
        ensure!(
            fs::read(path).ok() == self.original,
            "{} was changed meanwhile, so it was not written\nhelp: close the client, and run this again",
            path.display()
        );
        replace().with_context(failed)
    }
}
