//! A server's entry in a client's file as an `[upstream]` table, with its secrets moved out.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use toml_edit::{Array, InlineTable};

use super::secrets::own_variable;
use crate::config::{PolicyEdit, is_credential};

/// How the keys of well-known services begin.
const KEY_PREFIXES: [&str; 9] = ["sk-", "sk_", "ghp_", "github_pat_", "glpat-", "xox", "AKIA", "Bearer ", "eyJ"];

/// One server's values, with every secret replaced by a variable.
pub(super) struct Values<'a> {
    pub capability: &'a str,
    /// What `${workspaceFolder}` stands for.
    pub project: &'a Path,
    pub secrets: BTreeMap<String, String>,
}

impl Values<'_> {
    fn variable(&self, name: &str) -> String {
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        own_variable(self.capability, &words.join("_").to_ascii_uppercase())
    }

    /// A value in a policy's spelling. The clients' own variables become Toolcell's.
    fn plain(&self, text: &str) -> String {
        let mut parts = text.split("${");
        let mut converted = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            converted += &match part.split_once('}') {
                Some(("workspaceFolder", rest)) => format!("{}{rest}", self.project.display()),
                Some(("userHome", rest)) => format!("{}{rest}", std::env::home_dir().unwrap_or_default().display()),
                Some((inside, rest)) => match inside.split_once(':') {
                    Some(("env", name)) => format!("${{{name}}}{rest}"),
                    Some(("input", name)) => format!("${{{}}}{rest}", self.variable(name)),
                    _ => format!("${{{part}"),
                },
                None => format!("$${{{part}"),
            };
        }
        converted
    }

    /// Moves all of a value's own text, its variables' defaults included.
    pub(super) fn secret(&mut self, name: &str, text: &str) -> String {
        let mut literal = String::new();
        let mut moved = String::new();
        let mut rest = text.to_owned();
        while let Some((before, (inside, after))) =
            rest.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        {
            literal += before;
            rest = match inside.split_once(":-").filter(|(_, default)| !default.is_empty()) {
                // The first brace closed a variable within the default.
                Some((_, default)) if default.contains("${") => format!("{default}}}{}", after.replacen('}', "", 1)),
                Some((_, default)) => format!("{default}{after}"),
                None => {
                    moved += &self.part(name, &std::mem::take(&mut literal));
                    moved += &self.plain(&format!("${{{inside}}}"));
                    after.into()
                }
            };
        }
        literal += &rest;
        // As a secret, a switch such as `true` would be blanked wherever the log has that word.
        match literal.len() {
            _ if !moved.is_empty() => moved + &self.part(name, &literal),
            0 => literal,
            ..=5 if !is_credential(name) => self.plain(&literal),
            _ => self.store(name, literal),
        }
    }

    /// Text beside a variable. A separator or a scheme such as `Bearer` stays.
    fn part(&mut self, name: &str, text: &str) -> String {
        if text.trim().len() <= "Bearer".len() {
            self.plain(text)
        } else {
            self.store(&format!("{name}_PART"), text.into())
        }
    }

    fn store(&mut self, name: &str, secret: String) -> String {
        let mut variable = self.variable(name);
        while self.secrets.get(&variable).is_some_and(|other| *other != secret) {
            variable += "_MORE";
        }
        let written = format!("${{{variable}}}");
        self.secrets.insert(variable, secret);
        written
    }

    /// Moves a value if it, or the flag before it, looks like a secret's.
    pub(super) fn argument(&mut self, place: &str, before: &str, text: &str) -> String {
        let name = format!("SECRET_{place}");
        let is_private_url = url::Url::parse(text).is_ok_and(|url| {
            let is_key_like = |segment: &str| segment.len() >= 24 && !segment.contains('.');
            url.has_host()
                && (url.password().is_some()
                    || !url.username().is_empty()
                    || url.query().is_some()
                    || url.path().split('/').any(is_key_like))
        });
        match text.split_once(['=', ':']) {
            _ if is_private_url || (text.starts_with('{') && is_credential(text)) => self.secret(&name, text),
            Some((key, value)) if is_credential(key) && !key.contains('/') => {
                format!("{}{}", &text[..=key.len()], self.secret(&name, value))
            }
            _ if KEY_PREFIXES.iter().any(|prefix| text.starts_with(prefix)) => self.secret(&name, text),
            _ if before.starts_with('-')
                && !before.contains('=')
                && is_credential(before)
                && !text.starts_with('-') =>
            {
                self.secret(&name, text)
            }
            _ => match text.split_once('=').filter(|(flag, _)| flag.starts_with('-')) {
                Some((flag, value)) => format!("{flag}={}", self.argument(place, "", value)),
                None => self.plain(text),
            },
        }
    }

    pub(super) fn arguments(&mut self, args: &[String]) -> Array {
        let before = |index: usize| index.checked_sub(1).map_or("", |index| args[index].as_str());
        args.iter()
            .enumerate()
            .map(|(index, text)| self.argument(&format!("ARG_{}", index + 1), before(index), text))
            .collect()
    }

    /// Any of these may be a secret, so all but the shortest are moved.
    fn table(&mut self, written: &Value) -> InlineTable {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        written.as_object().into_iter().flatten().map(|(name, value)| (name, self.secret(name, &text(value)))).collect()
    }
}

pub(super) fn write_upstream(server: &Value, values: &mut Values<'_>, policy: &mut PolicyEdit) -> Result<()> {
    ensure!(server["type"] != "sse", "it uses the old SSE transport; give its Streamable HTTP URL instead");
    ensure!(server.get("envFile").is_none(), "it reads an `envFile`; list those variables under `env` instead");
    let mut set = |key: &str, value: toml_edit::Value| policy.set_in("upstream", key, value);
    if let Some(command) = server["command"].as_str() {
        let command = values.plain(command);
        let is_relative = command.starts_with('.');
        set(
            "command",
            if is_relative { values.project.join(command).to_string_lossy().into_owned() } else { command }.into(),
        );
        let args: Vec<String> = server["args"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
            .collect();
        set("args", values.arguments(&args).into());
        set("env", values.table(&server["env"]).into());
        // A client starts a server in the project, which its relative paths rely on.
        set(
            "cwd",
            values
                .project
                .join(values.plain(server["cwd"].as_str().unwrap_or_default()))
                .to_string_lossy()
                .as_ref()
                .into(),
        );
    } else if let Some(url) = ["url", "httpUrl", "serverUrl"].iter().find_map(|key| server[key].as_str()) {
        set("url", values.argument("URL", "", url).into());
        let mut headers = values.table(server.get("headers").unwrap_or(&server["http_headers"]));
        let from_variables = server["env_http_headers"].as_object().into_iter().flatten();
        headers.extend(
            from_variables.filter_map(|(header, variable)| Some((header, format!("${{{}}}", variable.as_str()?)))),
        );
        headers.extend(
            server["bearer_token_env_var"]
                .as_str()
                .map(|variable| ("Authorization", format!("Bearer ${{{variable}}}"))),
        );
        set("headers", headers.into());
    } else {
        bail!("it has neither a command nor a URL");
    }
    set("optional", true.into());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_stay_and_the_text_around_them_moves() {
        for (written, expected, stored) in [
            ("postgres://${input:url}", "${TOOL_S__URL_PART}${TOOL_S__URL}", vec!["postgres://"]),
            ("Bearer ${TOKEN:-}", "Bearer ${TOKEN:-}", vec![]),
            ("${A:-${B}}/", "${B}/", vec![]),
            ("Bearer ${A:-${B:-hush}}", "${TOOL_S__URL}", vec!["Bearer hush"]),
        ] {
            let mut values = Values { capability: "s", project: Path::new("."), secrets: BTreeMap::new() };
            assert_eq!(values.secret("URL", written), expected);
            assert_eq!(values.secrets.values().collect::<Vec<_>>(), stored);
        }
    }
}
