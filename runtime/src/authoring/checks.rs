//! What `doctor` looks for in a home's capabilities.

use serde::Serialize;
use serde_json::Value;

use crate::catalog::why_refused;
use crate::catalog::{Capability, Served, Snapshot};
use crate::config::{AfterPrivate, Exposure, resolve};
use crate::model::Caller;
use crate::model::text;
use crate::provider::Confinement;
use crate::schema;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub level: Level,
    /// A capability, a tool, or a part of the home.
    pub subject: String,
    pub problem: String,
    pub fix: String,
}

#[derive(Default)]
pub(crate) struct Findings(pub Vec<Finding>);

fn is_public(served: &Served) -> bool {
    why_refused(&served.policy.access, &Caller::anonymous()).is_none()
}

impl Findings {
    pub(crate) fn add(&mut self, level: Level, subject: &str, problem: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { level, subject: subject.into(), problem: problem.into(), fix: fix.into() });
    }

    /// An error whose text may end in a `help:` line.
    pub(crate) fn add_error(&mut self, subject: &str, text: &str, otherwise: &str) {
        let (problem, fix) = text.rsplit_once("\nhelp: ").unwrap_or((text, otherwise));
        self.add(Level::Error, subject, problem, fix);
    }

    pub(crate) fn check(&mut self, snapshot: &Snapshot, has_tokens: bool) {
        for (name, why) in snapshot.broken() {
            self.add_error(
                name,
                &format!("it is off: {why}"),
                &format!("correct that, add it again, or run `toolcell remove {name}`"),
            );
        }
        for (name, capability) in snapshot.serving() {
            self.check_capability(name, capability);
            self.check_upstream(name, capability);
            capability.tools.iter().for_each(|served| self.check_tool(served));
        }
        self.check_outflow(snapshot);
        for (name, problem, fix) in snapshot.outdated_builtins() {
            self.add(Level::Warning, name, problem, fix);
        }
        let needs_token = |served: &Served| served.policy.expose.contains(&Exposure::Http) && !is_public(served);
        if !has_tokens && snapshot.tools.values().any(|served| needs_token(served)) {
            let fix =
                "if you serve HTTP, run `toolcell token create --account local`; if not, take \"http\" out of `expose`";
            self.add(
                Level::Warning,
                "http",
                "tools are exposed over HTTP, but there is no token with which to call them",
                fix,
            );
        }
    }

    /// Says who has private data, and where each capability could send it.
    fn check_outflow(&mut self, snapshot: &Snapshot) {
        let is_source = |capability: &Capability| capability.tools.iter().any(|served| served.has_private_results());
        let sources: Vec<&str> =
            snapshot.serving().filter(|(_, capability)| is_source(capability)).map(|(name, _)| name).collect();
        for (name, capability) in snapshot.serving().filter(|_| !sources.is_empty()) {
            let grants = &capability.policy.grants;
            let urls = grants.network.iter().filter_map(|grant| match grant.after_private {
                AfterPrivate::Allow => Some(grant.written.clone()),
                AfterPrivate::Ask => Some(format!("{} if a person allows it", grant.written)),
                AfterPrivate::Deny => None,
            });
            let mut places: Vec<String> =
                urls.chain(grants.sockets.iter().map(|grant| grant.written.clone())).collect();
            match capability.confinement() {
                Confinement::Unconfined => places = vec!["any host".into()],
                Confinement::Remote | Confinement::Page => places = vec!["its own server".into()],
                Confinement::Component | Confinement::Confined(_) => {}
            }
            if !places.is_empty() {
                let problem = format!("it can send private data from {} to {}", sources.join(", "), places.join(", "));
                self.add(
                    Level::Note,
                    name,
                    grants.secrets.redact(&problem),
                    "none is needed, if you trust those hosts with it",
                );
            }
        }
    }

    fn check_upstream(&mut self, name: &str, capability: &Capability) {
        let troubles = capability.troubles();
        troubles.iter().for_each(|trouble| {
            self.add_error(
                name,
                trouble,
                &format!("correct [upstream] in its policy; `toolcell upstream describe {name}` tries it"),
            )
        });
        if capability.confinement() == Confinement::Page {
            let fix = "list only functions that the page's users may have an agent call";
            return self.add(Level::Note, name, "its tools run in an open page, and are not sandboxed", fix);
        }
        if capability
            .policy
            .listed_tools()
            .iter()
            .any(|tool| tool.description.is_none() || tool.pin.output_schema_sha256.is_none())
        {
            let problem = "some tools have the description or output schema that the server first gave, which nobody reviewed and no backup holds";
            self.add(Level::Warning, name, problem, format!("run `toolcell upstream pin {name} --keep-descriptions`"));
        }
        let confinement = capability.confinement();
        for gap in confinement.gaps(&capability.policy.grants) {
            let fix = "allow user namespaces for the toolcell binary, as docs/security.md describes";
            self.add(
                Level::Warning,
                name,
                format!("this machine allows no namespaces, so this is not enforced: {gap}"),
                fix,
            );
        }
        if confinement != Confinement::Component {
            let state = if troubles.is_empty() {
                format!("is up, with {} pinned, and ", text::count(capability.tools.len(), "tool"))
            } else {
                String::new()
            };
            let (what, fix) = match confinement {
                Confinement::Confined(_) => ("is confined", "none is needed; it reaches only what its policy grants"),
                Confinement::Remote => {
                    ("is not sandboxed: it is remote", "use only servers that you trust with what they are sent")
                }
                _ => {
                    ("is not sandboxed: it runs unconfined", "confine it, unless you trust it with all of your access")
                }
            };
            self.add(Level::Note, name, format!("this upstream {state}{what}"), fix);
        }
    }

    fn check_capability(&mut self, name: &str, capability: &Capability) {
        let mut warn = |problem: String, fix: &str| self.add(Level::Warning, name, problem, fix);
        let grants = &capability.policy.grants;
        let user = std::env::home_dir().map(|user| resolve(&user));
        for grant in grants.files.iter().filter(|grant| grant.per_caller.is_empty() && !grant.is_in_workspace()) {
            if grant.base.components().count() <= 2 || user.as_ref().is_some_and(|user| user.starts_with(&grant.base)) {
                warn(
                    format!("its grant of {} is broad", grant.base.display()),
                    "grant only the folder that it works in",
                );
            }
        }
        let anywhere = grants.network.iter().find(|grant| grant.rule.is_every_host());
        if let Some(grant) = anywhere {
            let reach = if grant.private { "every host, on your own network too" } else { "every public host" };
            warn(
                format!("its grant of {} is broad: it reaches {reach}", grant.written),
                "name the hosts that it needs in [[network]]",
            );
        }
        if anywhere.is_some_and(|grant| grant.after_private == AfterPrivate::Allow)
            && grants.files.iter().any(|grant| !grant.create)
        {
            let fix = "narrow the network grant, or take out its `after_private`";
            warn("it can both read your files and send them to any host".into(), fix);
        }
        if capability.policy.sha256().is_none() && capability.digest.is_some() {
            warn(
                "its component is not pinned, so any file put in its place would run".into(),
                "add `sha256`, which `toolcell inspect` prints, to its policy",
            );
        }
        if capability.description.contains(text::is_hidden) {
            warn(
                "its description has hidden characters".into(),
                "read it with `toolcell inspect`, and set `description` in its policy",
            );
        }
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.add(
                Level::Error,
                name,
                "some clients reject a tool whose name starts with a digit",
                "add it again with a --name that starts with a letter",
            );
        }
    }

    fn check_tool(&mut self, served: &Served) {
        let name = &served.name;
        let table = format!("[tools.{}]", toml_edit::Key::new(&served.tool.name));
        if is_public(served) && served.tool.destructive {
            self.add(
                Level::Error,
                name,
                "it is destructive, and public",
                format!("give it `access = {{ accounts = [\"local\"] }}` under {table}"),
            );
        }
        if let Some(property) = rejected_property(&served.listed_input) {
            let problem = format!("some clients refuse every request while a tool has an argument named {property:?}");
            self.add(
                Level::Error,
                name,
                problem,
                format!("have its author use up to 64 of A-Z a-z 0-9 _ . -, or set `enabled = false` under {table}"),
            );
        }
        if !schema::is_portable(&served.listed_input) {
            let problem =
                "its input schema has a reference, a union or a node without one type, which some clients reject";
            self.add(Level::Error, name, problem, "remove `raw_schemas` under [mcp] in toolcell.toml");
        }
        let read_by_models = [served.policy.description.clone(), served.tool.title.clone().unwrap_or_default()];
        if read_by_models.iter().any(|text| text.contains(text::is_hidden)) {
            let fix = format!("read it with `toolcell inspect`, and set `description` under {table}");
            self.add(
                Level::Warning,
                name,
                "its description has hidden characters, which a model reads and a person does not see",
                fix,
            );
        } else if has_hidden_text(&served.listed_input)
            || served.tool.output_schema.as_ref().is_some_and(has_hidden_text)
        {
            let fix =
                format!("read it with `toolcell inspect --json`, and if in doubt set `enabled = false` under {table}");
            self.add(
                Level::Warning,
                name,
                "its schema has hidden characters, which a model reads and a person does not see",
                fix,
            );
        }
    }
}

fn rejected_property(schema: &Value) -> Option<&String> {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    schema["properties"].as_object()?.keys().find(|name| !is_plain(name))
}

fn has_hidden_text(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(text::is_hidden),
        Value::Array(items) => items.iter().any(has_hidden_text),
        Value::Object(map) => map.iter().any(|(key, value)| key.contains(text::is_hidden) || has_hidden_text(value)),
        _ => false,
    }
}
