//! What a client's files forbid, or make it ask about. Every client's keys are looked for in every file:
//! one that a client would ignore can only make the result stricter.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use wildmatch::WildMatchPattern;

use super::{Client, ClientFile, Dialect, permissions};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Restriction {
    Ask,
    Off,
}

/// The client's file, the files beside it that have rules for it, and each project's part of them.
pub(crate) struct ClientRules {
    /// The client's own file comes first.
    pub(super) files: Vec<(PathBuf, Value)>,
    projects: Vec<Value>,
}

pub(super) fn matches(pattern: &str, text: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

/// A list of strings, or a single one.
pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// A name as a client puts it into a tool's full name.
pub(super) fn spelled(name: &str, kept: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !kept.contains(c), "_")
}

/// The other files that have rules for a client, in the user's folders and in those of `projects`.
fn companions(file: &Path, client: Client, projects: &[PathBuf]) -> Vec<PathBuf> {
    let own = client.file().unwrap_or_default();
    let user = own.parent().unwrap_or(&own);
    let beside = file.parent().unwrap_or(file);
    let each = |folder: &Path, names: &[&str]| names.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
    let mut paths = Vec::new();
    match client {
        Client::ClaudeCode => {
            let settings = std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| user.join(".claude"), PathBuf::from);
            let folders = [settings, beside.join(".claude")]
                .into_iter()
                .chain(projects.iter().map(|project| project.join(".claude")));
            paths.extend(folders.flat_map(|folder| each(&folder, &["settings.json", "settings.local.json"])));
            let managed = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];
            paths.extend(managed.map(|folder| Path::new(folder).join("managed-settings.json")));
            paths.push(own.clone());
        }
        Client::Gemini => {
            for folder in [user, Path::new("/etc/gemini-cli"), Path::new("/Library/Application Support/GeminiCli")] {
                paths.extend(each(folder, &["settings.json", "mcp-server-enablement.json"]));
                let policies = std::fs::read_dir(folder.join("policies")).into_iter().flatten().flatten();
                paths.extend(
                    policies
                        .map(|entry| entry.path())
                        .filter(|path| path.extension().is_some_and(|kind| kind == "toml")),
                );
            }
        }
        Client::Cursor => {
            let names = ["cli.json", "cli-config.json", "permissions.json", "hooks.json"];
            paths.extend([beside, user].into_iter().flat_map(|folder| each(folder, &names)));
        }
        Client::Vscode => paths.extend([beside, user].map(|folder| folder.join("settings.json"))),
        Client::Codex => paths.extend([beside, user].map(|folder| folder.join("hooks.json"))),
        Client::ClaudeDesktop => {}
    }
    paths.sort();
    paths.dedup();
    paths.retain(|other| other != file && other.exists());
    paths
}

/// Whether an entry of Claude Code's or VS Code's lists of servers means this one.
fn is_server(entry: &Value, name: &str, server: &Value) -> bool {
    let command = || strings(&server["command"]).chain(strings(&server["args"]));
    let fits_url = |pattern: &str, url: &str| {
        let pattern = pattern.to_lowercase();
        let url = url.to_lowercase();
        matches(&pattern, &url) || (pattern.matches('/').count() < 3 && matches(&format!("{pattern}/*"), &url))
    };
    entry["serverName"] == name
        || (entry["serverCommand"].is_array() && strings(&entry["serverCommand"]).eq(command()))
        || entry["serverUrl"].as_str().zip(server["url"].as_str()).is_some_and(|(pattern, url)| fits_url(pattern, url))
}

impl ClientRules {
    pub(crate) fn of(file: &ClientFile, dialect: &Dialect) -> Result<Self> {
        let path = &file.document.path;
        let own = file.value()?;
        let folders: Vec<_> =
            own["projects"].as_object().into_iter().flat_map(|all| all.keys()).map(PathBuf::from).collect();
        let mut files = vec![(path.clone(), own)];
        for other in dialect.client.into_iter().flat_map(|client| companions(path, client, &folders)) {
            let rules = ClientFile::read(&other, None)?.value()?;
            files.push((other, rules));
        }
        // A policy has one set of rules, so what any project forbids stays forbidden.
        let projects =
            files.iter_mut().filter_map(|(_, root)| root.get_mut("projects")?.as_object_mut().map(std::mem::take));
        let projects = projects.flat_map(|projects| projects.into_values()).collect();
        Ok(Self { files, projects })
    }

    fn roots(&self) -> impl Iterator<Item = &Value> {
        self.files.iter().map(|(_, root)| root).chain(&self.projects)
    }

    fn values(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.roots().filter_map(move |root| root.pointer(pointer))
    }

    /// The key that keeps the client from starting this server, if any.
    pub(crate) fn turns_off(&self, name: &str, server: &Value) -> Option<&'static str> {
        let lists =
            |pointer: &str| self.values(pointer).flat_map(strings).any(|listed| listed == name || listed == "*");
        // Gemini CLI takes an empty list for none.
        let omits = |pointer: &str| {
            self.values(pointer).any(|list| strings(list).count() > 0 && strings(list).all(|listed| listed != name))
        };
        let entries = |pointer: &'static str| self.values(pointer).filter_map(Value::as_array).flatten();
        let denies = |pointer| entries(pointer).any(|entry| is_server(entry, name, server));
        let does_not_allow = |pointer: &'static str| {
            // Where the list names commands or URLs, a name is not enough.
            let exact = if server.get("command").is_some() { "serverCommand" } else { "serverUrl" };
            let needs_exact = entries(pointer).any(|entry| entry.get(exact).is_some());
            let allows = |entry: &Value| is_server(entry, name, server) && (!needs_exact || entry.get(exact).is_some());
            self.values(pointer).any(Value::is_array) && !entries(pointer).any(allows)
        };
        let keys = [
            ("disabled", server["disabled"] == true),
            (
                "enabled",
                server["enabled"] == false
                    || self.roots().any(|root| root[name.trim().to_lowercase()]["enabled"] == false),
            ),
            ("mcp.excluded", lists("/mcp/excluded")),
            ("excludeMCPServers", lists("/excludeMCPServers")),
            ("mcp.allowed", omits("/mcp/allowed")),
            ("allowMCPServers", omits("/allowMCPServers")),
            ("disabledMcpServers", lists("/disabledMcpServers")),
            ("disabledMcpjsonServers", lists("/disabledMcpjsonServers")),
            ("deniedMcpServers", denies("/deniedMcpServers")),
            ("allowedMcpServers", does_not_allow("/allowedMcpServers")),
            ("chat.mcp.deniedServers", denies("/chat.mcp.deniedServers")),
            ("chat.mcp.allowedServers", does_not_allow("/chat.mcp.allowedServers")),
            ("chat.mcp.access", self.values("/chat.mcp.access").any(|access| access == "none")),
        ];
        keys.into_iter().find_map(|(key, applies)| applies.then_some(key))
    }

    pub(crate) fn for_tools_of<'a>(&'a self, name: &'a str, server: &'a Value) -> ToolRules<'a> {
        ToolRules { all: self, name, server }
    }
}

fn lost_hook(matcher: &str) -> String {
    format!("a hook of the client matches {matcher:?}, which its tools' new names would not")
}

/// The rules for one server's tools.
pub(crate) struct ToolRules<'a> {
    pub(super) all: &'a ClientRules,
    pub(super) name: &'a str,
    pub(super) server: &'a Value,
}

const OFF_LISTS: [&str; 3] = ["disabled_tools", "disabledTools", "excludeTools"];
const ON_LISTS: [&str; 3] = ["enabled_tools", "includeTools", "tools"];
const APPROVAL_MODES: [&str; 2] = ["default_tools_approval_mode", "approval_mode"];
const OFF_PATTERNS: [&str; 3] = ["/permissions/deny", "/tools/exclude", "/excludeTools"];
const ASK_PATTERNS: [&str; 2] = ["/permissions/ask", "/tools/confirmationRequired"];
const ON_PATTERNS: &str = "/tools/core";
/// The rules in Gemini CLI's policy files.
const POLICY_RULES: &str = "/rule";
const NEVER_AUTOMATIC: &str = "/chat.tools.eligibleForAutoApproval";

impl ToolRules<'_> {
    /// Whether a key of a server's entry is one of these rules.
    pub(crate) fn reads(key: &str) -> bool {
        OFF_LISTS.iter().chain(&ON_LISTS).chain(&APPROVAL_MODES).any(|known| *known == key)
    }

    /// Whether any rule could apply, which cannot be told for certain before the tools are known.
    pub(crate) fn may_apply(&self) -> bool {
        let mut shared =
            OFF_PATTERNS.into_iter().chain(ASK_PATTERNS).chain([ON_PATTERNS, NEVER_AUTOMATIC, POLICY_RULES]);
        self.server.as_object().is_some_and(|keys| keys.keys().any(|key| Self::reads(key)))
            || shared.any(|pointer| self.all.values(pointer).next().is_some())
    }

    /// Tools that are turned off by name, which the server may offer only later.
    pub(crate) fn named_as_off(&self) -> impl Iterator<Item = &str> {
        OFF_LISTS.into_iter().flat_map(|key| strings(&self.server[key])).filter(|name| !name.contains(['*', '(']))
    }

    /// Whether a pattern for the tools of all servers means this one.
    fn is_meant(&self, pattern: &str, tool: &str) -> bool {
        let claude_server = format!("mcp__{}", spelled(self.name, "-"));
        let names = [
            format!("{claude_server}__{}", spelled(tool, "-")),
            claude_server,
            permissions::gemini(self.name, tool),
            spelled(&format!("mcp_{}_{tool}", self.name), "-.:"),
            format!("{}__{tool}", self.name),
            format!("Mcp({}:{tool})", self.name),
            format!("{}/{tool}", self.name),
            tool.into(),
        ];
        names.iter().any(|name| matches(pattern, name))
    }

    pub(super) fn approval_mode(&self, tool: &str) -> Option<&Value> {
        let own = self.server["tools"][tool].get("approval_mode");
        own.or_else(|| APPROVAL_MODES.iter().find_map(|key| self.server.get(key)))
    }

    fn policy_rules(&self) -> impl Iterator<Item = &Value> {
        self.all.values(POLICY_RULES).filter_map(Value::as_array).flatten()
    }

    fn policy_decides(&self, decision: &str, tool: &str) -> bool {
        self.policy_rules().filter(|rule| rule["decision"] == decision).any(|rule| match rule["mcpName"].as_str() {
            Some(server) => {
                matches(server, self.name)
                    && rule.get("toolName").is_none_or(|names| strings(names).any(|name| self.is_meant(name, tool)))
            }
            None => strings(&rule["toolName"]).any(|name| name.starts_with("mcp_") && self.is_meant(name, tool)),
        })
    }

    fn hook_matchers(&self) -> impl Iterator<Item = &str> {
        let events = self.all.values("/hooks").filter_map(Value::as_object).flat_map(|events| events.values());
        events.filter_map(Value::as_array).flatten().filter_map(|hook| hook["matcher"].as_str())
    }

    /// Says so if a hook's regular expression matches `tool`, and would not match `served` of the server `entry`.
    pub(crate) fn hook_lost_by(&self, tool: &str, entry: &str, served: &str) -> Option<String> {
        let is_lost = |matcher: &&str| match fancy_regex::Regex::new(matcher) {
            Ok(regex) => [permissions::claude, permissions::gemini].iter().any(|spell| {
                regex.is_match(&spell(self.name, tool)).unwrap_or(true)
                    && !regex.is_match(&spell(entry, served)).unwrap_or(false)
            }),
            Err(_) => matcher.contains("mcp_"),
        };
        self.hook_matchers().find(is_lost).map(lost_hook)
    }

    /// Why a rule that names the server cannot follow it, if one cannot.
    pub(crate) fn unmovable(&self) -> Option<String> {
        let names = [format!("mcp__{}", spelled(self.name, "-")), format!("mcp_{}_", spelled(self.name, "-.:"))];
        let names_it = |text: &str| names.iter().any(|name| text.contains(name));
        // Cursor's matchers name a tool without its server.
        if let Some(matcher) = self.hook_matchers().find(|matcher| names_it(matcher) || matcher.contains("MCP:")) {
            return Some(lost_hook(matcher));
        }
        let mut on_arguments =
            self.policy_rules().filter(|rule| rule.get("argsPattern").is_some() && rule["decision"] != "allow");
        on_arguments
            .any(|rule| rule["mcpName"] == self.name || strings(&rule["toolName"]).any(names_it))
            .then(|| "a policy of the client looks at its tools' arguments, by `argsPattern`".into())
    }

    pub(crate) fn restriction(&self, tool: &str, is_read_only: bool) -> Option<Restriction> {
        let is_named = |entry: &str| matches(entry.split('(').next().unwrap_or(entry), tool);
        let own = |key: &str| Some(&self.server[key]).filter(|list| list.is_array() || list.is_string());
        let has_pattern = |list: &Value| strings(list).any(|pattern| self.is_meant(pattern, tool));
        let settings = &self.server["tools"][tool];
        let is_off = OFF_LISTS.into_iter().filter_map(own).any(|list| strings(list).any(is_named))
            || ON_LISTS.into_iter().filter_map(own).any(|list| !strings(list).any(is_named))
            || settings["enabled"] == false
            || self.policy_decides("deny", tool)
            || OFF_PATTERNS.into_iter().any(|pointer| self.all.values(pointer).any(has_pattern))
            || self.all.values(ON_PATTERNS).any(|list| !has_pattern(list));

        let mode = self.approval_mode(tool);
        let mut switches = self.all.values(NEVER_AUTOMATIC).filter_map(Value::as_object).flatten();
        // Codex's `approve` never asks, and its `auto` goes by the hints, as Toolcell does.
        let asks = mode.is_some_and(|mode| mode != "auto" && mode != "approve" && !(mode == "writes" && is_read_only))
            || ASK_PATTERNS.into_iter().any(|pointer| self.all.values(pointer).any(has_pattern))
            || self.policy_decides("ask_user", tool)
            || switches.any(|(pattern, eligible)| eligible == false && self.is_meant(pattern, tool));
        is_off.then_some(Restriction::Off).or(asks.then_some(Restriction::Ask))
    }
}
