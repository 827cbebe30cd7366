//! `${VAR}` and `${VAR:default}`.

use std::collections::BTreeMap;
use std::{env, fs, io};

use super::{Diagnostic, Home};
use crate::model::Secrets;

/// What tells a program of a company's proxy and certificate authority.
pub(crate) const NETWORK_VARIABLES: [&str; 10] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// Where a policy's variables come from: the environment, then what `secret set` stored.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Variables {
    pub stored: BTreeMap<String, String>,
    /// Stands in for every unset variable, so that the rest of a policy can be checked before its
    /// secrets are stored.
    pub stand_in: Option<&'static str>,
    uses_environment: bool,
}

impl Variables {
    pub(crate) fn read(home: &Home) -> Result<Self, Diagnostic> {
        let path = home.secrets();
        let failed = |why: String| Diagnostic::new(format!("cannot read the stored secrets: {why}")).in_file(&path);
        let stored = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| {
                failed(format!("line {} is damaged", error.line()))
                    .help("restore the file, or delete it and store the secrets again")
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeMap::new(),
            Err(error) => return Err(Diagnostic::unreadable("cannot read the stored secrets", error).in_file(&path)),
        };
        Ok(Self { stored, stand_in: None, uses_environment: home.uses_environment })
    }

    pub(crate) fn of_environment() -> Self {
        Self { uses_environment: true, ..Self::default() }
    }

    /// A setting with its variables filled in.
    pub(crate) fn fill(home: &Home, setting: &str) -> Result<String, Diagnostic> {
        Self::read(home)?.expand(setting, &mut Secrets::default()).map_err(|error| error.in_file(&home.settings()))
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        env::var(name)
            .ok()
            .filter(|value| self.uses_environment && !value.is_empty())
            .or_else(|| self.stored.get(name).cloned())
    }

    /// Fills in the variables, and adds each value to `secrets`. `$${` stands for a literal `${`.
    pub(crate) fn expand(&self, template: &str, secrets: &mut Secrets) -> Result<String, Diagnostic> {
        let mut expanded = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or_else(|| {
                Diagnostic::new("a `${` has no closing `}`").help("write ${NAME}, or $${ for the text itself")
            })?;
            let (name, default) =
                inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
            check_variable_name(name)?;
            match (self.get(name), default.or(self.stand_in)) {
                (Some(value), _) => {
                    secrets.add(&value);
                    expanded.push_str(&value);
                }
                // The shell's `${NAME:-default}` means the same.
                (None, Some(default)) => expanded.push_str(default.strip_prefix('-').unwrap_or(default)),
                (None, None) => {
                    return Err(Diagnostic::new(format!("the variable {name} is not set"))
                        .help(format!("run `toolcell secret set {name}`, or set it in the environment")));
                }
            }
            rest = after;
        }
        expanded.push_str(rest);
        Ok(expanded)
    }
}

pub(crate) fn check_variable_name(name: &str) -> Result<(), Diagnostic> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && name.len() <= 128 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Ok(());
    }
    Err(Diagnostic::new("a variable's name is letters, digits and underscores").help("write it like API_TOKEN"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_filled_in_once_and_become_secrets() {
        let variables =
            Variables { stored: [("TC_TEST_A".into(), "${TC_TEST_B}".into())].into(), ..Variables::default() };
        let mut secrets = Secrets::default();
        let text = variables.expand("${TC_TEST_A} ${TC_TEST_B:eu} ${TC_TEST_B:-us} $${X} $5", &mut secrets);
        assert_eq!(text.unwrap(), "${TC_TEST_B} eu us ${X} $5");
        assert_eq!(secrets.iter().collect::<Vec<_>>(), ["${TC_TEST_B}"]);
        let unset = variables.expand("${TC_TEST_B}", &mut secrets).unwrap_err();
        assert!(unset.to_string().contains("toolcell secret set TC_TEST_B"));
    }
}
