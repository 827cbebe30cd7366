//! A component in plain words, and the smallest grants that meet the needs a person agrees to.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::{grant, terminal};
use crate::config::{Grant, Grants, NetworkGrant, UrlRule, check_variable_name, guest_path};
use crate::model::{Manifest, Need, Role, Tool, Wanted, text};

/// The quota of a folder that is made for a capability.
const OWN_FOLDER_QUOTA: &str = "100 MiB";

fn kind_of(tool: &Tool) -> String {
    match &tool.role {
        Role::Tool => format!("{}{}", tool.kind.as_str(), if tool.destructive { ", destructive" } else { "" }),
        Role::Resource { uri, .. } => format!("resource at {}", uri.as_str()),
        _ => "prompt".into(),
    }
}

fn in_words(need: &Need) -> String {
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
    lines.join("\n")
}

/// What differs between two versions, a line each.
pub(super) fn changes(old: &Manifest, new: &Manifest) -> Vec<String> {
    let find = |manifest: &Manifest, tool: &Tool| manifest.offered().find(|own| own.label() == tool.label()).cloned();
    let mut lines: Vec<String> =
        old.offered().filter(|tool| find(new, tool).is_none()).map(|tool| format!("- {}", tool.label())).collect();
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

pub(super) fn is_met(need: &Need, grants: &Grants) -> bool {
    match &need.wanted {
        Wanted::Folder { guest, write } => grants
            .files
            .iter()
            .any(|grant| guest_path(guest).is_ok_and(|guest| guest == grant.guest) && grant.write >= *write),
        Wanted::Url { url, methods, headers } => grants.network.iter().any(|grant| {
            let covers = UrlRule::parse(url).is_ok_and(|rule| rule == grant.rule)
                || url.parse().is_ok_and(|url| grant.rule.covers(&url));
            let allows = |name: &str| NetworkGrant::method(name).is_ok_and(|method| grant.methods.contains(&method));
            covers
                && (!methods.is_empty() || allows("GET"))
                && methods.iter().all(|name| allows(name))
                && headers.keys().all(|name| grant.headers.contains_key(name))
        }),
        Wanted::Secret { name } => grants.env.iter().any(|(granted, _)| granted == name),
        Wanted::Keyvalue => grants.keyvalue.is_some(),
    }
}

/// The variable for one of a capability's own secrets. The double underscore, which `name` must
/// not have, keeps `a` with `B_KEY` apart from `a-b` with `KEY`.
pub(super) fn own_variable(capability: &str, name: &str) -> String {
    format!("TOOL_{}__{name}", capability.to_ascii_uppercase().replace('-', "_"))
}

pub(super) fn is_own_variable(capability: &str, variable: &str) -> bool {
    variable
        .strip_prefix(&own_variable(capability, ""))
        .is_some_and(|name| !name.starts_with('_') && !name.contains("__"))
}

/// Turns needs into grants, as a person or the flags allow.
pub(super) struct Consent<'a> {
    pub capability: &'a str,
    pub ask: bool,
    pub grant_all: bool,
    /// Host folders from `--folder`, by guest path.
    pub folders: BTreeMap<String, String>,
    /// The variables that the grants made so far use.
    pub secrets: Vec<String>,
}

impl Consent<'_> {
    /// `None` if the need is refused.
    pub(super) fn decide(&mut self, need: &Need) -> Result<Option<Grant>> {
        let known = self.secrets.len();
        let mut grant = match self.smallest_grant(&need.wanted) {
            Ok(grant) => grant,
            Err(error) => {
                terminal::say(format_args!("warning: this cannot be granted: {}\n{error}", in_words(need)));
                self.secrets.truncate(known);
                return Ok(None);
            }
        };
        let mut chosen = match &grant {
            Grant::Folder { guest, .. } => self.folders.get(guest).cloned(),
            _ => None,
        };
        let unasked = self.grant_all || chosen.is_some();
        if !(unasked || (self.ask && terminal::confirm(&format!("\nAllow it to {}?", in_words(need)), false)?)) {
            self.secrets.truncate(known);
            return Ok(None);
        }
        if let Grant::Folder { host, quota, .. } = &mut grant {
            if !unasked {
                chosen = Some(terminal::ask(
                    "Which folder? Press Enter for the one that it has there, or else a new one of its own:",
                )?)
                .filter(|path| !path.is_empty());
            }
            if let Some(path) = chosen {
                (*host, *quota) = (grant::host_path(Path::new(&path))?, None);
            }
        }
        Ok(Some(grant))
    }

    /// A component names neither host folders nor the operator's variables: each secret that it asks
    /// for gets a variable of this capability's own.
    fn smallest_grant(&mut self, wanted: &Wanted) -> Result<Grant> {
        Ok(match wanted {
            Wanted::Folder { guest, write } => {
                let guest = guest_path(guest)?;
                let host = format!("data/{}", text::segment(guest.trim_start_matches('/')));
                Grant::Folder { host, guest, write: *write, quota: write.then(|| OWN_FOLDER_QUOTA.into()) }
            }
            Wanted::Url { url, methods, headers } => {
                ensure!(
                    url.is_ascii() && !url.contains(['$', '\\', '\'']),
                    "its URL must be plain ASCII, with no variable in it"
                );
                ensure!(
                    !UrlRule::parse(url)?.is_every_host() || headers.is_empty(),
                    "a grant for every host cannot carry headers"
                );
                methods.iter().try_for_each(|name| NetworkGrant::method(name).map(drop))?;
                let headers = headers.iter().map(|(name, value)| Ok((name.clone(), self.with_own_variables(value)?)));
                Grant::Url {
                    url: url.clone(),
                    methods: methods.clone(),
                    headers: headers.collect::<Result<_>>()?,
                    private: false,
                    queries: false,
                }
            }
            Wanted::Secret { name } => {
                check_variable_name(name)?;
                Grant::Env { name: name.clone(), value: self.with_own_variables(&format!("${{{name}}}"))? }
            }
            Wanted::Keyvalue => Grant::KeyValue { quota: None },
        })
    }

    fn with_own_variables(&mut self, template: &str) -> Result<String> {
        let mut parts = template.split("${");
        let mut renamed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').ok_or_else(|| anyhow!("a `${{` has no closing `}}`"))?;
            ensure!(
                name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.contains("__"),
                "{name:?} is not a secret's name"
            );
            let variable = own_variable(self.capability, name);
            check_variable_name(&variable)?;
            renamed += &format!("${{{variable}}}{rest}");
            self.secrets.push(variable);
        }
        Ok(renamed)
    }
}
