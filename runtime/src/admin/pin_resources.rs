//! Listing an upstream's resources and prompts in its policy, whose words alone reach a model.

use serde_json::Value;
use toml_edit::{Array, InlineTable};

use super::pin::ChangedTool;
use crate::catalog::served_name;
use crate::config::{Policy, PolicyEdit};
use crate::model::{UriTemplate, limits, text};
use crate::provider::upstream::ToolList;

fn words(value: &Value) -> Option<toml_edit::Value> {
    Some(text::visible(&text::brief(value.as_str()?, limits::KIB)).as_ref().into())
}

fn argument_names(prompt: &Value, required: bool) -> Option<toml_edit::Value> {
    let arguments =
        prompt["arguments"].as_array()?.iter().filter(|argument| (argument["required"] == true) == required);
    let names: Array =
        arguments.filter_map(|argument| argument["name"].as_str()).take(limits::PROMPT_ARGUMENTS).collect();
    (!names.is_empty()).then(|| names.into())
}

fn argument_descriptions(prompt: &Value) -> Option<toml_edit::Value> {
    let arguments = prompt["arguments"].as_array()?.iter().take(limits::PROMPT_ARGUMENTS);
    let described: InlineTable =
        arguments.filter_map(|argument| Some((argument["name"].as_str()?, words(&argument["description"])?))).collect();
    (!described.is_empty()).then(|| described.into())
}

/// Adds those that the policy lacks. Returns each, and each that cannot be listed.
pub(super) fn list_resources_and_prompts(edit: &mut PolicyEdit, policy: &Policy, offer: &ToolList) -> Vec<ChangedTool> {
    let mut changed = Vec::new();
    let mut note =
        |name: String, line: String| changed.push(ChangedTool { name, is_new: true, differences: vec![line] });
    for (list, offered) in [("resources", &offer.resources), ("prompts", &offer.prompts)] {
        let known = edit.remote_names(list);
        let mut taken: Vec<String> = known.iter().map(|(key, _)| served_name("", key)).collect();
        for item in offered.iter().take(limits::PINNED_RESOURCES) {
            let own = text::cut(item["name"].as_str().unwrap_or("unnamed"), limits::NAME_BYTES / 2);
            let uri = item["uriTemplate"].as_str().or(item["uri"].as_str()).unwrap_or_default();
            let keys = if list == "prompts" {
                if known.iter().any(|(_, remote)| item["name"] == *remote) {
                    continue;
                }
                vec![
                    ("arguments", argument_names(item, true)),
                    ("optional_arguments", argument_names(item, false)),
                    ("argument_descriptions", argument_descriptions(item)),
                ]
            } else if policy
                .resources_and_prompts
                .iter()
                .any(|known| known.role.template().is_some_and(|known| known.as_str() == uri))
            {
                continue;
            } else if let Err(why) = UriTemplate::try_from(uri.to_owned()) {
                note(format!("resource {own}"), format!("- left out, since {why}"));
                continue;
            } else {
                vec![("uri", Some(uri.into())), ("mime_type", words(&item["mimeType"]))]
            };
            let is_free = |key: &String| !taken.contains(&served_name("", key));
            let key = std::iter::once(own.to_owned())
                .chain((2..).map(|number| format!("{own}-{number}")))
                .find(is_free)
                .unwrap_or_default();
            let remote =
                (list == "prompts" && item["name"] != key).then(|| item["name"].as_str().map(Into::into)).flatten();
            for (name, value) in keys.into_iter().chain([
                ("remote", remote),
                ("title", words(&item["title"])),
                ("description", words(&item["description"])),
            ]) {
                edit.set_for(list, &key, name, value);
            }
            taken.push(served_name("", &key));
            note(
                format!("{} {key}", list.trim_end_matches('s')),
                format!("+ {uri} {}", item["description"].as_str().unwrap_or_default()),
            );
        }
        if offered.len() > limits::PINNED_RESOURCES {
            note(
                list.into(),
                format!("- those after the first {} are left out; list them by a template", limits::PINNED_RESOURCES),
            );
        }
    }
    changed
}
