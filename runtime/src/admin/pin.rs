//! Pinning what an upstream's tools are, so that a later change turns them off.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};

use super::pin_resources::list_resources_and_prompts;
use super::{Admin, policy};
use crate::config::{Document, Home, Listed, Policy, PolicyContext, PolicyEdit, ProviderConfig};
use crate::confine::Confiner;
use crate::model::{Workspace, text};
use crate::provider::upstream::{Offered, Server, ToolList, read_definitions, write_definitions};
use crate::store::audit::Change;

/// What a command starts an upstream with, to see its tools.
pub(crate) struct Trial {
    pub confiner: Arc<Confiner>,
    pub workspace: Option<Workspace>,
}

impl Trial {
    pub(super) async fn server(&self, home: &Home, name: &str, policy: &Policy) -> Result<Arc<Server>> {
        let ProviderConfig::Upstream(config) = &policy.provider else {
            bail!("the policy of {name} has no [upstream]\nhelp: `toolcell inspect` shows a component");
        };
        Server::new(home, name, policy, config, &self.confiner, None).await
    }

    /// Connects once, and returns the policy with what its server offers.
    pub(crate) async fn fetch_tool_list(&self, home: &Home, name: &str) -> Result<(Policy, ToolList)> {
        let policy = Policy::parse(policy::read_accepted(home, name)?, &PolicyContext::of(home)?)?;
        let policy = policy.with_context(|| format!("{name} has `enabled = false`; enable it first"))?;
        let offer = self.server(home, name, &policy).await?.fetch_tool_list(self.workspace.clone()).await?;
        Ok((policy, offer))
    }
}

pub(crate) fn write_pin(policy: &mut PolicyEdit, key: &str, tool: &Offered) {
    policy.set_for_tool(key, "schema_sha256", Some(tool.digest.as_str().into()));
    policy.set_for_tool(key, "output_schema_sha256", Some(tool.output_digest().into()));
    match tool.destructive_hint {
        Some(true) => policy.set_for_tool(key, "destructive", Some(true.into())),
        Some(false) if !policy.has_for_tool(key, "destructive") => {
            policy.set_for_tool(key, "destructive", Some(false.into()))
        }
        _ => {}
    }
    policy.set_for_tool(key, "title", tool.title().map(Into::into));
    if tool.is_only_for_app() {
        policy.set_for_tool(key, "enabled", Some(false.into()));
    }
    // Hidden characters are spelled out, so that a model reads what the reviewer saw.
    policy.set_for_tool(key, "description", Some(text::visible(&tool.description).as_ref().into()));
}

pub(super) fn write_instructions(policy: &mut PolicyEdit, offer: &ToolList) {
    offer.instructions.iter().for_each(|words| policy.set("instructions", words));
}

/// How a tool differs from what the policy says of it, a line each.
fn differences(listed: Option<&Listed>, pinned: Option<&Offered>, tool: &Offered) -> Vec<String> {
    let pin = listed.map(|listed| &listed.pin);
    let description = listed.and_then(|listed| listed.description.as_deref());
    let mut lines = Vec::new();
    if pin.and_then(|pin| pin.schema_sha256.as_ref()) != Some(&tool.digest) {
        lines.push(format!("+ input schema: {}", tool.input_schema));
    }
    if pin.and_then(|pin| pin.output_schema_sha256.clone()) != Some(tool.output_digest()) {
        lines.push(
            tool.output_schema
                .as_ref()
                .map_or("+ output schema: none".into(), |schema| format!("+ output schema: {schema}")),
        );
    }
    match (tool.destructive_hint, listed.and_then(|listed| listed.destructive)) {
        (Some(hint @ true), None | Some(false)) | (Some(hint @ false), None) => {
            lines.push(format!("+ destructive = {hint}"))
        }
        _ => {}
    }
    if listed.and_then(|listed| listed.title.clone()) != tool.title() {
        lines.push(format!("+ title: {}", tool.title().as_deref().unwrap_or("none")));
    }
    if pinned.and_then(Offered::icons) != tool.icons() {
        lines.push(format!("+ icons: {}", text::brief(&tool.icons().unwrap_or_default().to_string(), 200)));
    }
    if tool.is_only_for_app() {
        lines.push("- only for an app's page, so it gets `enabled = false`".into());
    }
    if description != Some(&text::visible(&tool.description)) {
        lines.extend(description.map(|old| format!("- description: {old}")));
        lines.push(format!("+ description: {}", tool.description));
    }
    lines
}

/// How the tools of a new version differ from those that the policy has, a line each.
pub(super) fn changes(home: &Home, name: &str, policy: &Policy, offer: &ToolList) -> Vec<String> {
    let pinned = read_definitions(home, name).unwrap_or_default();
    let mut lines = Vec::new();
    if let Some(words) = offer.instructions.as_deref().filter(|words| policy.instructions() != Some(words)) {
        lines.push(format!("~ it now tells the model: {words}"));
    }
    for listed in policy.listed_tools() {
        let remote = &listed.pin.remote;
        match offer.tools.get(remote).map(|tool| differences(Some(listed), pinned.tools.get(remote), tool)) {
            Some(found) => lines.extend(found.iter().map(|line| format!("~ {}: {line}", listed.name))),
            None => lines.push(format!("- {}", listed.name)),
        }
    }
    let added =
        offer.tools.keys().filter(|remote| !policy.mentions_tool(remote) && !pinned.tools.contains_key(*remote));
    lines.extend(added.map(|remote| format!("+ {remote}, which stays off until `toolcell upstream pin {name} --all`")));
    lines.iter().map(|line| text::one_line(line).into_owned()).collect()
}

pub(crate) struct ChangedTool {
    pub name: String,
    pub is_new: bool,
    pub differences: Vec<String>,
}

/// Pins that nobody has agreed to yet.
pub(crate) struct Pins {
    pub changed: Vec<ChangedTool>,
    reviewed: Document,
    pinned: PolicyEdit,
    offer: ToolList,
    /// The server's names for the listed tools that were not compared.
    unreviewed: Vec<String>,
}

impl Admin {
    /// Compares the `named` tools, or else the listed ones, with what the server offers now.
    pub(crate) async fn review_pins(
        &self,
        trial: &Trial,
        name: &str,
        named: &[String],
        all: bool,
        keep_descriptions: bool,
    ) -> Result<Pins> {
        let (policy, offer) = trial.fetch_tool_list(&self.home, name).await?;
        let listed = policy.listed_tools();
        let mut edit = PolicyEdit::of(&policy.document)?;
        let mut keys: Vec<&String> =
            if named.is_empty() { listed.iter().map(|tool| &tool.name).collect() } else { named.iter().collect() };
        if all {
            keys.extend(offer.tools.keys().filter(|remote| !policy.mentions_tool(remote)));
        }
        ensure!(
            !keys.is_empty() || (all && offer.resources.len() + offer.prompts.len() > 0),
            "the policy of {name} lists no tools\nhelp: name some, or pass --all; `toolcell upstream describe {name}` shows them"
        );
        let definitions = read_definitions(&self.home, name).unwrap_or_default();
        let unreviewed =
            listed.iter().filter(|tool| !keys.contains(&&tool.name)).map(|tool| tool.pin.remote.clone()).collect();
        let mut changed = Vec::new();
        let keeps_instructions = !named.is_empty() || (keep_descriptions && policy.instructions().is_some());
        if !keeps_instructions && offer.instructions.is_some() && policy.instructions() != offer.instructions.as_deref()
        {
            write_instructions(&mut edit, &offer);
            let words = [("-", policy.instructions()), ("+", offer.instructions.as_deref())];
            let differences =
                words.into_iter().filter_map(|(sign, words)| Some(format!("{sign} {}", words?))).collect();
            changed.push(ChangedTool {
                name: "instructions".into(),
                is_new: policy.instructions().is_none(),
                differences,
            });
        }
        if all {
            changed.extend(list_resources_and_prompts(&mut edit, &policy, &offer));
        }
        for key in keys {
            let known = listed.iter().find(|tool| tool.name == *key);
            let remote = known.map_or(key, |known| &known.pin.remote);
            let lines = match offer.tools.get(remote) {
                Some(tool) => {
                    let own = known.and_then(|known| known.description.clone()).filter(|_| keep_descriptions);
                    let tool = Offered { description: own.unwrap_or_else(|| tool.description.clone()), ..tool.clone() };
                    write_pin(&mut edit, key, &tool);
                    differences(known, definitions.tools.get(remote), &tool)
                }
                None if known.is_some() => {
                    edit.set_for_tool(key, "enabled", Some(false.into()));
                    vec!["- no longer offered, so it gets `enabled = false`".into()]
                }
                None => {
                    return Err(anyhow!(
                        "the upstream {name} {}",
                        offer.pinned(remote, None).err().unwrap_or_default()
                    ));
                }
            };
            if !lines.is_empty() {
                changed.push(ChangedTool { name: key.clone(), is_new: known.is_none(), differences: lines });
            }
        }
        Ok(Pins { changed, reviewed: policy.document.clone(), pinned: edit, offer, unreviewed })
    }

    pub(crate) async fn pin(&self, name: &str, pins: Pins) -> Result<()> {
        let pinning = self.edit_policy(name, Change::Pinned, |edit, _| {
            policy::check_unchanged(&pins.reviewed)?;
            write_definitions(&self.home, name, &pins.offer, &pins.unreviewed)?;
            *edit = pins.pinned;
            Ok(pins.changed.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", "))
        });
        pinning.await.map(drop)
    }
}
