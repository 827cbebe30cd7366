//! How a client would start or reach the server of an entry.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::Value;

use super::{Client, Dialect};
use crate::config::WORKSPACE;

/// The keys of an entry that say how to reach a remote server.
pub(super) const REMOTE_KEYS: [&str; 7] =
    ["url", "httpUrl", "serverUrl", "headers", "http_headers", "env_http_headers", "bearer_token_env_var"];
/// The other keys that are read here.
pub(super) const KEYS: [&str; 10] =
    ["type", "command", "args", "env", "env_vars", "cwd", "tool_timeout_sec", "disabled", "enabled", "sandboxEnabled"];

/// Gemini CLI drops the variables that load code into a runtime. These are how their names begin.
const NOT_FROM_GEMINI: &str = "NODE_OPTIONS NODE_CLI_FLAGS _FORCE_NODE NODE_PATH ELECTRON_RUN PYTHONPATH PYTHONSTARTUP \
    RUBYOPT RUBYLIB PERL5 LD_ DYLD_ BASH_ENV JAVA_TOOL_OPTIONS _JAVA_OPTIONS CLASSPATH DOTNET_STARTUP CORECLR_";

/// Every value is spelled as in a policy.
pub(crate) struct Process {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

pub(crate) enum Start {
    Process(Process),
    Remote { url: String, headers: Vec<(String, String)> },
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn is_relative(path: &str) -> bool {
    Path::new(path).is_relative() && !path.starts_with("${") && !path.starts_with(WORKSPACE)
}

/// Whether an argument is surely a path from the working directory.
pub(crate) fn starts_with_dot(argument: &str) -> bool {
    argument.split(['/', '\\']).next().is_some_and(|first| first == "." || first == "..")
}

/// The time that the entry itself gives a call.
pub(super) fn own_timeout(entry: &Value) -> Option<Duration> {
    // Claude Code ignores less than a second.
    let from_millis = entry["timeout"].as_f64().filter(|millis| *millis >= 1000.0).map(|millis| millis / 1000.0);
    let seconds = entry["tool_timeout_sec"].as_f64().or(from_millis)?;
    Some(Duration::from_secs(seconds.ceil().clamp(1.0, 86_400.0) as u64))
}

impl Dialect {
    pub(crate) fn timeout(&self, entry: &Value) -> Duration {
        own_timeout(entry).unwrap_or(self.client.unwrap_or(Client::ClaudeDesktop).timeout())
    }

    fn table(&self, written: &Value) -> Result<Vec<(String, String)>> {
        let pairs = written.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        pairs.map(|(name, value)| Ok((name.clone(), self.translate(&text(value))?))).collect()
    }

    pub(crate) fn start(&self, entry: &Value) -> Result<Start> {
        ensure!(entry["type"] != "sse", "it uses the old SSE transport; give its Streamable HTTP URL instead");
        ensure!(entry.get("envFile").is_none(), "it reads an `envFile`; list those variables under `env` instead");
        let helpers = ["headersHelper", "http_headers_helper", "authProviderType"];
        if let Some(key) = helpers.into_iter().find(|key| entry.get(key).is_some()) {
            bail!("the client makes its credentials, by `{key}`");
        }
        if let Some(command) = entry["command"].as_str() {
            return self.process(command, entry).map(Start::Process);
        }
        let url = ["httpUrl", "url", "serverUrl"].iter().find_map(|key| entry[key].as_str());
        let mut headers = self.table(entry.get("headers").unwrap_or(&entry["http_headers"]))?;
        let from_variables = entry["env_http_headers"].as_object().into_iter().flatten();
        headers.extend(from_variables.map(|(header, variable)| (header.clone(), format!("${{{}}}", text(variable)))));
        let token = entry["bearer_token_env_var"].as_str();
        headers.extend(token.map(|variable| ("Authorization".into(), format!("Bearer ${{{variable}}}"))));
        Ok(Start::Remote { url: self.translate(url.context("it has neither a command nor a URL")?)?, headers })
    }

    fn process(&self, command: &str, entry: &Value) -> Result<Process> {
        let args = entry["args"].as_array().into_iter().flatten().map(|argument| self.translate_path(&text(argument)));
        let args: Vec<String> = args.collect::<Result<_>>()?;
        let passed = entry["env_vars"].as_array().into_iter().flatten();
        let passed = passed.filter_map(|variable| variable.as_str().or(variable["name"].as_str()));
        let mut env: Vec<_> = passed.map(|name| (name.to_owned(), format!("${{{name}:-}}"))).collect();
        env.extend(self.table(&entry["env"])?);
        match self.client {
            Some(Client::Gemini) => env.retain(|(name, _)| {
                let name = name.to_ascii_uppercase();
                name != "ENV" && !NOT_FROM_GEMINI.split_whitespace().any(|dropped| name.starts_with(dropped))
            }),
            Some(Client::Vscode) => {
                let separator = if cfg!(windows) { ';' } else { ':' };
                let paths = env.iter_mut().filter(|(name, _)| name == "PATH");
                paths.for_each(|(_, added)| *added = format!("${{PATH}}{separator}{added}"));
            }
            _ => {}
        }
        let below = |folder: &str, path: String| {
            let path = if path == "." { "" } else { path.trim_start_matches("./") };
            if path.is_empty() { folder.into() } else { Path::new(folder).join(path).to_string_lossy().into_owned() }
        };
        let cwd = match entry["cwd"].as_str().map(|cwd| self.translate_path(cwd)).transpose()? {
            Some(cwd) if is_relative(&cwd) => Some(below(&self.folder(), cwd)),
            None if self.project.is_some() || args.iter().any(|argument| starts_with_dot(argument)) => {
                Some(self.folder())
            }
            cwd => cwd,
        };
        let mut command = self.translate_path(command)?;
        if is_relative(&command) && command.contains(std::path::is_separator) {
            command = below(cwd.as_deref().unwrap_or(WORKSPACE), command);
        }
        ensure!(!command.contains(WORKSPACE), "its command depends on the folder that is open; write its full path");
        Ok(Process { command, args, env, cwd })
    }
}
