//! What a component asks for, and the smallest grant that meets it.

use anyhow::{Result, anyhow, ensure};

use super::secrets::own_variable;
use crate::config::{Grant, Grants, NetworkGrant, UrlRule, check_variable_name, guest_path};
use crate::model::{Need, Wanted, text};

/// The quota of a folder that is made for a capability.
const OWN_FOLDER_QUOTA: &str = "100 MiB";

pub(super) fn is_met(need: &Need, grants: &Grants) -> bool {
    match &need.wanted {
        Wanted::Folder { guest, write } => grants
            .files
            .iter()
            .any(|grant| guest_path(guest).is_ok_and(|guest| guest == grant.guest_for(None)) && grant.write >= *write),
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

/// A grant that nobody has agreed to yet.
pub(crate) struct Proposal {
    pub(super) grant: Grant,
    /// The variables that it uses.
    pub(super) secrets: Vec<String>,
}

impl Proposal {
    pub(super) fn to_meet(need: &Need, capability: &str) -> Result<Self> {
        let mut draft = Draft { capability, secrets: Vec::new() };
        Ok(Self { grant: draft.smallest_grant(&need.wanted)?, secrets: draft.secrets })
    }

    /// Where the component sees it, if it is for a folder.
    pub(crate) fn guest_folder(&self) -> Option<&str> {
        if let Grant::Folder { guest, .. } = &self.grant { guest.as_deref() } else { None }
    }
}

struct Draft<'a> {
    capability: &'a str,
    secrets: Vec<String>,
}

impl Draft<'_> {
    /// A component names neither host folders nor the operator's variables: each secret that it asks
    /// for gets a variable of this capability's own.
    fn smallest_grant(&mut self, wanted: &Wanted) -> Result<Grant> {
        Ok(match wanted {
            Wanted::Folder { guest, write } => {
                let guest = guest_path(guest)?;
                let host = format!("data/{}", text::segment(guest.trim_start_matches('/')));
                Grant::Folder { host, guest: Some(guest), write: *write, quota: write.then(|| OWN_FOLDER_QUOTA.into()) }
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
