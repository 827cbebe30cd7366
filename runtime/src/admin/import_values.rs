//! Values for a policy, with their secrets moved out.

use std::collections::BTreeMap;

use toml_edit::{Array, InlineTable};

use super::secrets::own_variable;
use crate::clients::literal;
use crate::config::{WORKSPACE, is_credential};

/// How the names of variables end that hold a setting.
const SETTINGS: &str = "TZ TIMEZONE LANG LANGUAGE LOCALE ENV LEVEL DEBUG MODE FORMAT TIMEOUT VERSION MODEL REGION HOST PORT \
    PATH PYTHONPATH DIR DIRECTORY FOLDER ROOT HOME FILE";
/// How the keys of well-known services begin.
const KEY_PREFIXES: [&str; 9] = ["sk-", "sk_", "ghp_", "github_pat_", "glpat-", "xox", "AKIA", "Bearer ", "eyJ"];

/// One server's values, with every secret replaced by a variable.
pub(super) struct Values<'a> {
    capability: &'a str,
    pub secrets: BTreeMap<String, String>,
}

impl<'a> Values<'a> {
    pub(super) fn of(capability: &'a str) -> Self {
        Self { capability, secrets: BTreeMap::new() }
    }

    fn variable(&self, name: &str) -> String {
        let words: Vec<&str> =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        own_variable(self.capability, &words.join("_").to_ascii_uppercase())
    }

    /// What VS Code would prompt for becomes a secret that is still to be set.
    pub(super) fn plain(&self, text: &str) -> String {
        let mut parts = text.split("${input:");
        let mut converted = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            converted += &match part.split_once('}').filter(|_| !converted.ends_with('$')) {
                Some((name, rest)) => format!("${{{}}}{rest}", self.variable(name)),
                None => format!("${{input:{part}"),
            };
        }
        converted
    }

    /// Moves all of a value's own text, its variables' defaults included.
    pub(super) fn secret(&mut self, name: &str, text: &str) -> String {
        // As a secret, a switch such as `true` would be blanked wherever the log has that word.
        let is_switch = |text: &str| text.is_empty() || (text.len() <= 5 && !is_credential(name));
        let mut own = String::new();
        let mut moved = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            let Some((inside, next)) = after.split_once('}').filter(|_| !before.ends_with('$')) else {
                own += &format!("{}${{", before.strip_suffix('$').unwrap_or(before));
                rest = after;
                continue;
            };
            own += before;
            rest = next;
            // A default cannot be a stored secret, so that choice is made now.
            let variable = match inside.split_once(":-").filter(|(_, default)| !is_switch(default)) {
                Some((variable, _)) if std::env::var_os(variable).is_some() => variable,
                Some((_, default)) => {
                    own += default;
                    continue;
                }
                None => inside,
            };
            moved += &self.part(name, &std::mem::take(&mut own));
            moved += &self.plain(&format!("${{{variable}}}"));
        }
        own += rest;
        match own {
            own if !moved.is_empty() => moved + &self.part(name, &own),
            own if is_switch(&own) => literal(&own),
            own => self.store(name, own),
        }
    }

    /// Text beside a variable. A separator or a scheme such as `Bearer` stays.
    fn part(&mut self, name: &str, text: &str) -> String {
        if text.trim().len() <= "Bearer".len() {
            literal(text)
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
            _ if is_private_url || (text.starts_with('{') && !text.starts_with(WORKSPACE) && is_credential(text)) => {
                self.secret(&name, text)
            }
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

    /// Any of these may be a secret, so only what is surely a setting stays.
    pub(super) fn table(&mut self, written: &[(String, String)]) -> InlineTable {
        let mut value = |name: &str, text: &str| {
            let ending = name.rsplit('_').next().unwrap_or_default();
            let is_setting = name.starts_with("LC_") || SETTINGS.split_whitespace().any(|known| known == ending);
            let has_password = text.split_once('@').is_some_and(|(user, _)| user.contains(':'));
            if text.starts_with(WORKSPACE) || (is_setting && !is_credential(name) && !has_password) {
                self.argument(name, "", text)
            } else {
                self.secret(name, text)
            }
        };
        written.iter().map(|(name, text)| (name, value(name, text))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_stay_and_the_text_around_them_moves() {
        for (written, expected, stored) in [
            ("postgres://${input:url}", "${TOOL_S__URL_PART}${TOOL_S__URL}", vec!["postgres://"]),
            ("Bearer ${TOKEN:-}", "Bearer ${TOKEN:-}", vec![]),
            ("${UNSET_IN_TESTS:-eu}/", "${UNSET_IN_TESTS:-eu}/", vec![]),
            ("Bearer ${UNSET_IN_TESTS:-hush-hush}", "${TOOL_S__URL}", vec!["Bearer hush-hush"]),
            ("${PATH:-hush-hush}", "${PATH}", vec![]),
            ("pass$${word}", "${TOOL_S__URL}", vec!["pass${word}"]),
        ] {
            let mut values = Values::of("s");
            assert_eq!(values.secret("URL", written), expected);
            assert_eq!(values.secrets.values().collect::<Vec<_>>(), stored);
        }
    }
}
