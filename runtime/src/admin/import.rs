//! Turning the servers in a client's file into pinned upstreams.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::import_values::{Values, write_upstream};
use super::pin::{Trial, write_pin};
use super::{Admin, policy};
use crate::clients::{ClientFile, ClientRules, Restriction, ToolRules};
use crate::config::{Document, PolicyEdit, check_name};
use crate::model::text;
use crate::platform;
use crate::provider::upstream::write_definitions;
use crate::store::audit::{Change, Record};

pub(super) const POLICY: &str = "\
# Only the tools below are served. A confined server reaches only what `toolcell grant` adds here.
expose = [\"mcp\", \"http\"]

[access]
accounts = [\"local\"]
";
/// The keys of a server's entry that say how to reach it.
const CARRIED_KEYS: [&str; 15] = [
    "type",
    "command",
    "args",
    "env",
    "cwd",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "disabled",
    "enabled",
    "sandboxEnabled",
];

/// A client's file, read.
pub(crate) struct Import {
    /// Each by the client's name for it.
    pub servers: Vec<(String, Value)>,
    rules: ClientRules,
    /// The folder that the client starts them in.
    project: PathBuf,
    trial: Trial,
    /// Whether they are to keep all of the user's access.
    unconfined: bool,
}

/// What became of one server, in words.
pub(crate) enum Imported {
    Pinned(String),
    LeftOut(String),
}

impl Import {
    pub(crate) fn read(file: &Path, trial: Trial, unconfined: bool) -> Result<Self> {
        ensure!(file.exists(), "there is no file {}", file.display());
        let client_file = ClientFile::read(file)?;
        let servers: Vec<_> = client_file.servers()?.into_iter().collect();
        let rules = ClientRules::of(&client_file)?;
        ensure!(
            !servers.is_empty(),
            "{} lists no servers under `mcpServers`, `servers` or `mcp_servers`",
            file.display()
        );
        let mut folders = file.ancestors().skip(1);
        let project = folders
            .find(|folder| !folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")))
            .unwrap_or(file);
        Ok(Self { servers, rules, project: project.into(), trial, unconfined })
    }
}

impl Admin {
    pub(crate) async fn import_server(&self, import: &Import, written: &str, server: &Value) -> Result<Imported> {
        let words = written.to_lowercase();
        let name = words
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        let is_toolcell = server["command"]
            .as_str()
            .is_some_and(|command| Path::new(command).file_stem().is_some_and(|stem| stem == "toolcell"));
        if is_toolcell || name == "toolcell" {
            return Ok(Imported::LeftOut("it is Toolcell itself".into()));
        }
        if let Some(key) = import.rules.turns_off(written, server) {
            return Ok(Imported::LeftOut(format!("it is disabled by `{key}`")));
        }
        let policy = self.add_upstream(&name, server, import).await?;
        self.pin_imported(&import.trial, &name, server, &import.rules.for_tools_of(written, server), policy)
            .await
            .map(Imported::Pinned)
    }

    /// Writes a policy that lists no tools yet.
    async fn add_upstream(&self, name: &str, server: &Value, import: &Import) -> Result<PolicyEdit> {
        let home = &self.home;
        check_name(name)?;
        ensure!(!home.capability(name).exists(), "there is a capability {name} already");
        let mut policy = PolicyEdit::of(&Document { path: home.policy(name), text: POLICY.into() })?;
        let mut values = Values { capability: name, project: &import.project, secrets: BTreeMap::new() };
        write_upstream(server, &mut values, &mut policy)?;
        if import.unconfined && policy.runs_a_process() {
            ensure!(
                server["sandboxEnabled"] != true,
                "it has `sandboxEnabled`, and would run with no sandbox here; import it without --unconfined"
            );
            policy.set_in("upstream", "confined", false.into());
        }
        self.retire_leftovers(name).await?;
        self.change_secrets(|stored| stored.extend(values.secrets)).await?;
        let one_at_a_time = self.lock("policies").await?;
        ensure!(!home.capability(name).exists(), "there is a capability {name} already");
        platform::create_folder_durably(&home.capability(name))?;
        platform::write_atomically(&home.policy(name), policy.text().as_bytes())?;
        let reason = Some(format!("{name}: an upstream, imported from a client"));
        self.note_policy(
            Change::CapabilityAdded,
            name,
            [None, Some(&policy.text())],
            Record { reason, ..Record::default() },
        )?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(policy)
    }

    /// Returns what was pinned, in words.
    async fn pin_imported(
        &self,
        trial: &Trial,
        name: &str,
        server: &Value,
        rules: &ToolRules<'_>,
        mut policy: PolicyEdit,
    ) -> Result<String> {
        let unpinned =
            || format!("its policy lists no tools yet, so run `toolcell upstream pin {name} --all` once it works");
        let offer = match trial.fetch_tool_list(&self.home, name).await {
            Ok((_, offer)) => offer,
            // A later `pin --all` would know nothing of the client's rules.
            Err(error) if rules.may_apply() => {
                self.retire_leftovers(name).await?;
                return Err(error.context("it was not imported, so import it again once it works"));
            }
            Err(error) => return Err(error.context(unpinned())),
        };
        let before = policy.document(&self.home.policy(name));
        let mut off = Vec::new();
        let mut asking = Vec::new();
        for tool in offer.tools.values() {
            write_pin(&mut policy, &tool.name, tool);
            let (key, value, names) = match rules.restriction(&tool.name, tool.read_only_hint == Some(true)) {
                Some(Restriction::Off) => ("enabled", false, &mut off),
                Some(Restriction::Ask) => ("approval", true, &mut asking),
                None => continue,
            };
            policy.set_for_tool(&tool.name, key, Some(value.into()));
            names.push(text::one_line(&tool.name));
        }
        rules.named_as_off().for_each(|tool| policy.set_for_tool(tool, "enabled", Some(false.into())));
        let pinning = self.edit_policy(name, Change::Pinned, |edit, _| {
            ensure!(policy::check_unchanged(&before).is_ok(), "its policy was edited meanwhile; {}", unpinned());
            write_definitions(&self.home, name, &offer)?;
            *edit = policy;
            Ok(offer.tools.keys().map(String::as_str).collect::<Vec<_>>().join(", "))
        });
        pinning.await?;
        let mut report = format!("pinned {} as {name}", text::count(offer.tools.len(), "tool"));
        for (what, names) in [("off", off), ("waiting for approval", asking)] {
            if !names.is_empty() {
                report += &format!("\n  {what}, as in the client: {}", names.join(", "));
            }
        }
        let keys = server.as_object().into_iter().flat_map(|keys| keys.keys());
        let dropped: Vec<_> = keys
            .filter(|key| !CARRIED_KEYS.contains(&key.as_str()) && !ToolRules::reads(key))
            .map(|key| text::one_line(key))
            .collect();
        if !dropped.is_empty() {
            report += &format!("\n  not carried over: {}", dropped.join(", "));
        }
        Ok(report)
    }
}
