//! What a client makes of the values in its file, said as a policy says it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};

use super::Client;
use crate::config::{WORKSPACE, check_variable_name, resolve};

#[derive(Clone)]
pub(crate) struct Dialect {
    /// A file of no known client may use the variables of any.
    pub client: Option<Client>,
    /// Where the client starts the servers. Those of a user's own file start wherever the client does.
    pub project: Option<PathBuf>,
}

/// Text that means itself in a policy.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// The length of what stands between `${` and its own `}`.
fn braced_length(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}

fn user_home() -> String {
    literal(&std::env::home_dir().unwrap_or_default().to_string_lossy())
}

impl Dialect {
    pub(crate) fn of(file: &Path, client: Option<Client>) -> Self {
        let client = client.or_else(|| Client::of_file(file));
        let name = file.file_name().unwrap_or_default();
        let is_hidden =
            |folder: &&Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let folder = file.parent().unwrap_or(file);
        let project = resolve(folder.ancestors().find(|folder| !is_hidden(folder)).unwrap_or(folder));
        let is_users_own = client.is_some_and(|client| {
            client.file().is_ok_and(|own| resolve(&own) == resolve(file))
                || !(is_hidden(&folder) || name == ".mcp.json")
        });
        let is_home = std::env::home_dir().is_some_and(|user| resolve(&user) == project);
        Self { client, project: (!is_users_own && !is_home).then_some(project) }
    }

    /// The folder that the client starts a server in.
    pub(crate) fn folder(&self) -> String {
        self.project.as_ref().map_or(WORKSPACE.into(), |project| literal(&project.to_string_lossy()))
    }

    /// VS Code's `${input:NAME}` stays as it is.
    pub(super) fn translate(&self, text: &str) -> Result<String> {
        if let Some(placeholder) = [WORKSPACE, "{home}"].into_iter().find(|placeholder| text.contains(placeholder)) {
            bail!("it has the text {placeholder}, which Toolcell would fill in");
        }
        let mut translated = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            translated += before;
            let word = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
            let named = match after.strip_prefix('{') {
                Some(braced) => braced_length(braced).map(|length| (&braced[..length], &braced[length + 1..])),
                None => (self.client == Some(Client::Gemini)).then(|| after.split_at(word)),
            };
            match named.map(|(inside, next)| Ok::<_, anyhow::Error>((self.variable(inside)?, next))).transpose()? {
                Some((Some(value), next)) => {
                    ensure!(!translated.ends_with('$'), "it has a `$` right before a variable");
                    translated += &value;
                    rest = next;
                }
                _ => {
                    translated += if after.starts_with('{') { "$$" } else { "$" };
                    rest = after;
                }
            }
        }
        Ok(translated + rest)
    }

    /// As `translate`, for a value that the client takes for a path.
    pub(super) fn translate_path(&self, text: &str) -> Result<String> {
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\'])) {
            Some(rest) if self.client == Some(Client::Vscode) => Ok(user_home() + &self.translate(rest)?),
            _ => self.translate(text),
        }
    }

    /// `None` if the client leaves it as text.
    fn variable(&self, inside: &str) -> Result<Option<String>> {
        match self.client {
            Some(Client::ClaudeDesktop | Client::Codex) => Ok(None),
            Some(Client::ClaudeCode | Client::Gemini) => self.shell_variable(inside),
            Some(Client::Vscode) => self.editor_variable(inside),
            Some(Client::Cursor) | None => {
                self.editor_variable(inside)?.map_or_else(|| self.shell_variable(inside), |value| Ok(Some(value)))
            }
        }
    }

    fn shell_variable(&self, inside: &str) -> Result<Option<String>> {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        Ok(Some(match default {
            _ if check_variable_name(name).is_err() => return Ok(None),
            _ if name == "CLAUDE_PROJECT_DIR" => self.folder(),
            // A policy's default is plain text, so this choice is made now.
            Some(default) if default.contains(['$', '}']) => match std::env::var_os(name) {
                Some(_) => format!("${{{name}}}"),
                None => self.translate(default)?,
            },
            _ => format!("${{{inside}}}"),
        }))
    }

    fn editor_variable(&self, inside: &str) -> Result<Option<String>> {
        let unknown = || format!("it uses ${{{inside}}}, which only the editor knows; write its value instead");
        Ok(Some(match inside.split_once(':').unwrap_or((inside, "")) {
            ("workspaceFolder" | "workspaceRoot" | "cwd", "") => self.folder(),
            ("workspaceFolderBasename", "") => {
                literal(&self.project.as_deref().and_then(Path::file_name).with_context(unknown)?.to_string_lossy())
            }
            ("userHome", "") => user_home(),
            ("pathSeparator" | "/", "") => std::path::MAIN_SEPARATOR_STR.into(),
            ("env", name) => format!("${{{name}}}"),
            ("input", _) => format!("${{{inside}}}"),
            ("config" | "command" | "workspaceFolder" | "execPath" | "lineNumber" | "selectedText", _) => {
                bail!(unknown())
            }
            (name, "") if name.starts_with("file") || name.starts_with("relativeFile") => bail!(unknown()),
            _ => return Ok(None),
        }))
    }
}
