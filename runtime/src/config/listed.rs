//! `[tools]`, `[resources]` and `[prompts]`: which keys apply where, and what they list of an upstream or a page.

use toml::Spanned;

use super::policy::digest;
use super::policy_file::{PolicyFile, WrittenTool, WrittenUpstream};
use super::{Diagnostic, Document, Pin};
use crate::model::{Argument, Kind, Role, Tool, UriTemplate};

/// A tool of an upstream or a page that the policy lists. Only the policy says what it may do.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub name: String,
    pub pin: Pin,
    pub title: Option<String>,
    pub description: Option<String>,
    pub kind: Kind,
    pub destructive: Option<bool>,
}

impl Listed {
    /// The tool as far as the policy tells.
    pub(crate) fn as_tool(&self) -> Tool {
        Tool {
            title: self.title.clone(),
            kind: self.kind,
            destructive: self.destructive == Some(true),
            ..Tool::query(&self.name, Role::Tool)
        }
    }
}

pub(super) fn tools(document: &Document, written: &PolicyFile) -> Result<Vec<Listed>, Diagnostic> {
    let read = |pin: &Option<Spanned<String>>| pin.as_ref().map(|pin| digest(document, pin)).transpose();
    let enabled = written.tools.iter().filter(|(_, tool)| tool.enabled != Some(false));
    let listed = enabled.map(|(name, tool)| {
        let output_schema_sha256 = match &tool.output_schema_sha256 {
            Some(pin) if pin.get_ref() == Pin::NO_SCHEMA => Some(Pin::NO_SCHEMA.into()),
            pin => read(pin)?,
        };
        let remote = tool.remote.clone().unwrap_or_else(|| name.get_ref().clone());
        Ok(Listed {
            name: name.get_ref().clone(),
            pin: Pin { remote, schema_sha256: read(&tool.schema_sha256)?, output_schema_sha256 },
            title: tool.title.clone(),
            description: tool.description.clone(),
            kind: tool.kind.unwrap_or(Kind::Action),
            destructive: tool.destructive,
        })
    });
    listed.collect()
}

/// An upstream's resources and prompts, in the policy's words alone.
pub(super) fn resources_and_prompts(document: &Document, written: &PolicyFile) -> Result<Vec<Tool>, Diagnostic> {
    let resources = written.resources.iter().map(|(name, table)| {
        let uri = table.uri.clone().ok_or("an upstream's resource needs its `uri`").and_then(UriTemplate::try_from);
        let uri = uri.map_err(|why| {
            document.at(name.span(), Diagnostic::new(why).help("write it like uri = \"notes://{id}\""))
        })?;
        Ok(Tool {
            title: table.title.clone(),
            ..Tool::query(name.get_ref(), Role::Resource { uri, mime_type: table.mime_type.clone() })
        })
    });
    let prompts = written.prompts.iter().map(|(name, table)| {
        let lists = [(&table.arguments, true), (&table.optional_arguments, false)];
        let arguments = lists.into_iter().flat_map(|(names, required)| {
            names.0.iter().map(move |name| Argument {
                name: name.clone(),
                description: table.argument_descriptions.get(name).cloned().unwrap_or_default(),
                required,
            })
        });
        Ok(Tool { title: table.title.clone(), ..Tool::prompt(name.get_ref(), arguments) })
    });
    resources.chain(prompts).collect()
}

/// The keys of a table that apply only in some places.
fn special_keys(table: &WrittenTool) -> impl Iterator<Item = &'static str> {
    let keys = [
        ("remote", table.remote.is_some()),
        ("title", table.title.is_some()),
        ("schema_sha256", table.schema_sha256.is_some()),
        ("output_schema_sha256", table.output_schema_sha256.is_some()),
        ("kind", table.kind.is_some()),
        ("destructive", table.destructive.is_some()),
        ("uri", table.uri.is_some()),
        ("mime_type", table.mime_type.is_some()),
        ("arguments", !table.arguments.0.is_empty()),
        ("optional_arguments", !table.optional_arguments.0.is_empty()),
        ("argument_descriptions", !table.argument_descriptions.is_empty()),
    ];
    keys.into_iter().filter(|(_, given)| *given).map(|(key, _)| key)
}

/// Fails on a key that means nothing for this kind of capability, and so would only mislead.
pub(super) fn check_keys_apply(document: &Document, written: &PolicyFile) -> Result<(), Diagnostic> {
    let is_component = written.upstream.is_none() && written.page.is_none();
    let pinned: &[&str] = &["remote", "title", "schema_sha256", "output_schema_sha256", "kind", "destructive"];
    let tables: [(_, &[&str], &[&str]); 3] = [
        (&written.tools, &["kind", "destructive"], pinned),
        (&written.resources, &[], &["uri", "mime_type", "title"]),
        (&written.prompts, &[], &["remote", "title", "arguments", "optional_arguments", "argument_descriptions"]),
    ];
    for (tables, for_component, for_others) in tables {
        for (name, table) in tables {
            let allowed = if is_component { for_component } else { for_others };
            let found = match special_keys(table).find(|key| !allowed.contains(key)) {
                None => continue,
                Some(key) if for_others.contains(&key) => {
                    Diagnostic::new(format!("`{key}` is for an upstream or a page"))
                        .help("a component states this itself; remove it")
                }
                Some(key) => Diagnostic::new(format!("`{key}` means nothing in this table")).help("remove it"),
            };
            return Err(document.at(name.span(), found));
        }
    }
    match (&written.upstream, &written.page) {
        (None, None) => written.sockets.first().map_or(Ok(()), |socket| {
            let found = Diagnostic::new("a component has no raw sockets").help("grant it a URL in [[network]]");
            Err(document.at(socket.address.span(), found))
        }),
        (_, Some(page)) => {
            check_page(document, written, page.span())?;
            check_nothing_is_granted(written, "a page", "remove it").map_err(|found| document.at(page.span(), found))
        }
        (Some(upstream), None) => {
            check_upstream(written, upstream.get_ref()).map_err(|found| document.at(upstream.span(), found))
        }
    }
}

fn first_used<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter().find_map(|(key, is_used)| is_used.then_some(key))
}

fn key_for_components(written: &PolicyFile) -> Option<&'static str> {
    first_used([
        ("[env]", !written.env.is_empty()),
        ("[keyvalue]", written.keyvalue.is_some()),
        ("`sha256`", written.sha256.is_some()),
        ("`fuel`", written.limits.fuel.is_some() || written.tables().any(|table| table.limits.fuel.is_some())),
        ("one tool's `memory`", written.tables().any(|table| table.limits.memory.is_some())),
        (
            "`quota` or `max_entries`",
            written.files.iter().any(|folder| folder.quota.is_some() || folder.max_entries.is_some()),
        ),
        ("`queries`", written.network.iter().any(|grant| grant.queries)),
    ])
}

fn check_nothing_is_granted(written: &PolicyFile, what: &str, help: &str) -> Result<(), Diagnostic> {
    let upstream = written.upstream.as_ref().map(Spanned::get_ref);
    let key = first_used([
        ("[[files]]", !written.files.is_empty()),
        ("[[network]]", !written.network.is_empty()),
        ("[[sockets]]", !written.sockets.is_empty()),
        ("`memory`", written.limits.memory.is_some()),
        ("`code` or `trace_files`", upstream.is_some_and(|table| !table.code.is_empty() || table.trace_files)),
    ]);
    key.or(key_for_components(written)).map_or(Ok(()), |key| {
        Err(Diagnostic::new(format!("{what} is not sandboxed, so {key} cannot hold it")).help(help))
    })
}

fn check_upstream(written: &PolicyFile, upstream: &WrittenUpstream) -> Result<(), Diagnostic> {
    if let Some(key) = key_for_components(written) {
        let help = if key == "[env]" { "an upstream's variables go in `env` under [upstream]" } else { "remove it" };
        return Err(Diagnostic::new(format!("{key} holds only for a component")).help(help));
    }
    if written.files.iter().any(|folder| folder.guest.as_ref().is_some_and(|guest| guest.get_ref() == "/")) {
        return Err(Diagnostic::new("a process has the system at /").help("give the folder another `guest`, or none"));
    }
    match upstream {
        WrittenUpstream { url: Some(_), .. } => check_nothing_is_granted(written, "a remote server", "remove it"),
        WrittenUpstream { confined: Some(false), .. } => {
            check_nothing_is_granted(written, "an upstream with `confined = false`", "remove one of the two")
        }
        _ => Ok(()),
    }
}

fn check_page(document: &Document, written: &PolicyFile, page: std::ops::Range<usize>) -> Result<(), Diagnostic> {
    let job = written.tools.iter().find(|(_, tool)| tool.kind == Some(Kind::Job));
    let (place, problem, help) = match (job, written.resources.keys().chain(written.prompts.keys()).next()) {
        _ if written.upstream.is_some() => {
            (page, "a capability is an upstream or a page, not both", "remove one table")
        }
        (Some((name, _)), _) => {
            (name.span(), "a page cannot run a job, since it may close at any time", "make it an \"action\"")
        }
        (_, Some(name)) => (name.span(), "a page offers only tools", "remove this table"),
        (None, None) => return Ok(()),
    };
    Err(document.at(place, Diagnostic::new(problem).help(help)))
}
