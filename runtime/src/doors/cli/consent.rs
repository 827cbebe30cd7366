//! A component in plain words, for a person who is asked to trust it.

use super::terminal;
use crate::config::UrlRule;
use crate::model::{Manifest, Need, Role, Tool, Wanted, text};

fn kind_of(tool: &Tool) -> String {
    match &tool.role {
        Role::Tool => format!("{}{}", tool.kind.as_str(), if tool.destructive { ", destructive" } else { "" }),
        Role::Resource { uri, .. } => format!("resource at {}", uri.as_str()),
        _ => "prompt".into(),
    }
}

pub(super) fn in_words(need: &Need) -> String {
    let what = match &need.wanted {
        Wanted::Folder { guest, write } => {
            format!("{} a folder, which it sees as {guest}", if *write { "read and write" } else { "read" })
        }
        Wanted::Url { url, methods, headers } => {
            let methods = if methods.is_empty() { "GET".into() } else { methods.join(", ") };
            let reach = match UrlRule::parse(url) {
                Ok(rule) if rule.is_every_host() => " (every public site)",
                Ok(rule) if rule.names_address() => " (which may be on this machine or its network)",
                _ => "",
            };
            let added = headers.keys().map(|name| format!(", with the header {name} added for it")).collect::<String>();
            format!("send {methods} requests to {url}{reach}{added}")
        }
        Wanted::Secret { name } => format!("see a secret of yours, as {name}"),
        Wanted::Keyvalue => "keep data in a key-value store of its own".into(),
    };
    let why = if need.reason.is_empty() {
        "It gives no reason".into()
    } else {
        format!("Its reason: {:?}", text::brief(&need.reason, 200))
    };
    text::one_line(&format!("{what}. {why}")).into_owned()
}

/// With `whole`, descriptions are shown in full, as a model would read them.
pub(super) fn summary(name: &str, manifest: &Manifest, whole: bool) -> String {
    let version =
        manifest.version.as_deref().map(|version| format!(" {}", text::one_line(version))).unwrap_or_default();
    let about = text::one_line(manifest.description.trim());
    let colon = if about.is_empty() { "" } else { ": " };
    let mut lines = vec![format!("{name}{version}{colon}{about}"), "\nTools:".into()];
    if whole {
        for tool in manifest.offered() {
            lines.push(format!("  {} ({})", text::one_line(&tool.name), kind_of(tool)));
            lines.extend(tool.description.lines().map(|line| format!("    | {line}")));
        }
    } else {
        let row = |tool: &Tool| [format!("  {}", tool.name), kind_of(tool), terminal::gist(&tool.description)];
        lines.push(terminal::table(manifest.offered().map(row)));
    }
    if manifest.plain {
        lines.push(
            "\nThese are plain functions, so each is an action unless its table in the policy has `kind`.".into(),
        );
    }
    lines.extend(manifest.skipped.iter().map(|why| format!("Cannot serve {}.", text::one_line(why))));
    lines.push(if manifest.needs.is_empty() { "\nIt asks for nothing." } else { "\nIt asks to:" }.into());
    lines.extend(manifest.needs.iter().map(|need| format!("  - {}", in_words(need))));
    lines.extend(lost_state(&manifest.keeps_state).map(|warning| format!("\n{warning}")));
    lines.join("\n")
}

pub(super) fn lost_state(kept: &[String]) -> Option<String> {
    let names = Some(kept.join(", ")).filter(|names| !names.is_empty())?;
    Some(format!(
        "warning: this server keeps state in memory between calls ({names}). A component starts afresh for each call, \
         so it loses that, and may answer wrongly.\nhelp: run it as a confined process, with `toolcell add npm:PACKAGE` or `toolcell add pypi:PACKAGE`"
    ))
}

/// What differs between two versions, a line each.
pub(super) fn changes(old: &Manifest, new: &Manifest) -> Vec<String> {
    let find = |manifest: &Manifest, tool: &Tool| manifest.offered().find(|own| own.label() == tool.label()).cloned();
    let [was, is] = [old, new].map(|manifest| manifest.version.as_deref().unwrap_or("none"));
    let mut lines = Vec::from_iter((was != is).then(|| format!("~ the version was {was}, and is now {is}")));
    lines.extend(old.offered().filter(|tool| find(new, tool).is_none()).map(|tool| format!("- {}", tool.label())));
    for tool in new.offered() {
        let Some(before) = find(old, tool) else {
            lines.push(format!("+ {} ({}): {}", tool.label(), kind_of(tool), terminal::gist(&tool.description)));
            continue;
        };
        let differences = [
            (kind_of(&before) != kind_of(tool), format!("was {}, is now {}", kind_of(&before), kind_of(tool))),
            (before.description != tool.description, format!("is now described as {:?}", tool.description)),
            (before.input_schema != tool.input_schema, "has a new input schema".into()),
            (before.output_schema != tool.output_schema, "has a new output schema".into()),
        ];
        lines.extend(
            differences.into_iter().filter(|(differs, _)| *differs).map(|(_, how)| format!("~ {} {how}", tool.label())),
        );
    }
    for (sign, these, those) in [("-", old, new), ("+", new, old)] {
        let only_here = these.needs.iter().filter(|need| !those.needs.iter().any(|other| other.wanted == need.wanted));
        lines.extend(only_here.map(|need| format!("{sign} need: {}", in_words(need))));
    }
    lines.iter().map(|line| text::one_line(line).into_owned()).collect()
}
