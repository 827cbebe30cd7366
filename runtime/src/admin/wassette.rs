//! A Wassette `policy.yaml` as a policy. What cannot be said exactly is left out and named, so the
//! result never grants more than the file did.

use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use serde_json::Value;

use super::policy::{check_policy, host_path};
use crate::clients::literal;
use crate::config::{
    DEFAULT_POLICY, Document, Grant, Home, NetworkGrant, PolicyEdit, Variables, expand_tilde, resolve,
};
use crate::model::text;

pub(super) struct Translation<'a> {
    home: &'a Home,
    name: &'a str,
    pub policy: PolicyEdit,
    /// What was not carried over, each with its reason.
    pub left: Vec<String>,
}

fn entries<'a>(section: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
    section[list].as_array().into_iter().flatten()
}

fn shown(entry: &Value) -> String {
    ["uri", "host", "cidr", "key"]
        .iter()
        .find_map(|key| entry[key].as_str())
        .map_or_else(|| entry.to_string(), String::from)
}

/// The folder that a URI is in, up to any wildcard.
fn fixed_part(uri: &str, base: &Path) -> std::path::PathBuf {
    let path =
        uri.trim_start_matches("fs://").split('/').take_while(|part| !part.contains('*')).collect::<Vec<_>>().join("/");
    resolve(&base.join(expand_tilde(Path::new(if path.is_empty() && uri.starts_with("fs:///") { "/" } else { &path }))))
}

fn folder(entry: &Value, section: &Value, base: &Path) -> Result<Grant> {
    let uri = entry["uri"].as_str().unwrap_or_default();
    let path = uri.strip_prefix("fs://").context("it is not an fs:// URI")?.trim_end_matches("/**");
    let host = fixed_part(uri, base);
    let may = |access: &str| entries(entry, "access").any(|given| given == access);
    let overlaps = |denied: &Value| {
        let denied = fixed_part(denied["uri"].as_str().unwrap_or("fs:///"), base);
        denied.starts_with(&host) || host.starts_with(&denied)
    };
    let problem = match () {
        () if path.contains('*') => "only whole folders can be granted, not patterns",
        () if !host.is_dir() => "it is not a folder on this machine",
        () if !may("read") => "a folder that can be written can also be read",
        () if entries(section, "deny").any(overlaps) => "a `deny` rule cuts into it, and grants have no exceptions",
        () => {
            let guest = format!("/{}", path.trim_start_matches("./").trim_matches('/'));
            return Ok(Grant::Folder { host: host_path(&host)?, guest: Some(guest), write: may("write"), quota: None });
        }
    };
    Err(anyhow!(problem))
}

fn url(entry: &Value, section: &Value) -> Result<Grant> {
    let written = entry["host"].as_str().context("only hosts can be granted, not address ranges")?;
    let name = |host: &str| {
        let authority = host.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let mut parts = authority.strip_prefix('[').map_or_else(|| authority.split(':'), |address| address.split(']'));
        parts.next().unwrap_or_default().to_ascii_lowercase()
    };
    let covers =
        |wide: &str, narrow: &str| wide == narrow || wide.strip_prefix('*').is_some_and(|end| narrow.ends_with(end));
    let overlaps = |denied: &Value| match denied["host"].as_str().map(name) {
        Some(denied) => covers(&denied, &name(written)) || covers(&name(written), &denied),
        // A name is granted only at public addresses.
        None => {
            name(written).parse::<std::net::IpAddr>().is_ok() || !denied["cidr"].as_str().is_some_and(is_private_range)
        }
    };
    anyhow::ensure!(
        !entries(section, "deny").any(overlaps),
        "a `deny` rule may cut into it, and grants have no exceptions"
    );
    let url = if written.contains("://") { written.into() } else { format!("https://{written}") };
    Ok(Grant::Url {
        url: literal(&url),
        methods: NetworkGrant::GRANTABLE.map(|method| method.to_string()).into(),
        headers: Default::default(),
        private: false,
        queries: false,
    })
}

fn is_private_range(range: &str) -> bool {
    let private = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10"];
    let within = |range: ipnet::IpNet| {
        private.iter().filter_map(|net| net.parse::<ipnet::IpNet>().ok()).any(|net| net.contains(&range))
    };
    range.parse().is_ok_and(within)
}

impl<'a> Translation<'a> {
    pub(super) fn of(file: &Document, home: &'a Home, name: &'a str) -> Result<Self> {
        let written: Value = serde_saphyr::from_str(&file.text)
            .map_err(|error| anyhow!("{} is not YAML: {error}", file.path.display()))?;
        let permissions = written.get("permissions").filter(|all| all.is_object() || all.is_null());
        let permissions = permissions
            .with_context(|| format!("{} has no `permissions`, as a Wassette policy does", file.path.display()))?;
        let policy = PolicyEdit::of(&Document { path: home.policy(name), text: DEFAULT_POLICY.into() })?;
        let mut done = Self { home, name, policy, left: Vec::new() };
        for (key, section) in permissions.as_object().into_iter().flatten().filter(|(_, section)| !section.is_null()) {
            match key.as_str() {
                "storage" => done.grant_each(key, section, |entry| folder(entry, section, file.folder())),
                "network" => done.grant_each(key, section, |entry| url(entry, section)),
                "environment" => done.grant_each(key, section, |entry| {
                    let name = entry["key"].as_str().context("it has no `key`")?;
                    anyhow::ensure!(
                        !entries(section, "deny").any(|denied| denied["key"] == name),
                        "a `deny` rule names it"
                    );
                    anyhow::ensure!(
                        !Variables::read(home)?.stored.contains_key(name),
                        "it names a stored secret, which only you may grant"
                    );
                    Ok(Grant::Env { name: name.into(), value: format!("${{{name}:}}") })
                }),
                "resources" => done.limit(section),
                other => done.leave(other, "Toolcell has nothing like it"),
            }
        }
        if entries(&permissions["network"], "allow")
            .any(|entry| entry["host"].as_str().is_some_and(|host| !host.contains("://")))
        {
            done.leave("network, over http and on other ports", "a bare host is granted as https on port 443");
        }
        Ok(done)
    }

    fn leave(&mut self, what: &str, why: &str) {
        self.left.push(text::one_line(&format!("{}: {why}", text::cut(what, 200))).into());
    }

    /// Keeps a change only if the policy still loads with it.
    fn attempt(&mut self, what: &str, change: impl FnOnce(&mut PolicyEdit) -> Result<()>) {
        let mut changed = self.policy.clone();
        let checked = change(&mut changed).and_then(|()| {
            check_policy(self.home, changed.document(&self.home.policy(self.name)))
                .map_err(|error| anyhow!(error.message))
        });
        match checked {
            Ok(_) => self.policy = changed,
            Err(why) => self.leave(what, &why.to_string()),
        }
    }

    fn grant_each(&mut self, key: &str, section: &Value, grant: impl Fn(&Value) -> Result<Grant>) {
        let is_list = |(list, entries): (&String, &Value)| {
            ["allow", "deny"].contains(&list.as_str()) && (entries.is_array() || entries.is_null())
        };
        if !section.as_object().is_some_and(|lists| lists.iter().all(is_list)) {
            return self.leave(key, "it should hold only the lists `allow` and `deny`");
        }
        for entry in entries(section, "allow") {
            self.attempt(&format!("{key} {}", shown(entry)), |policy| grant(entry).map(|grant| policy.grant(&grant)));
        }
    }

    fn limit(&mut self, section: &Value) {
        let members = [section, &section["limits"]].into_iter().filter_map(Value::as_object).flatten();
        for (key, value) in members.filter(|(key, _)| *key != "limits") {
            if key != "memory" {
                self.leave(&format!("resources {key}"), "set `fuel` and `timeout` under [limits] instead");
                continue;
            }
            // A bare number is in MiB.
            let size = value.as_str().map_or_else(|| format!("{value} MiB"), String::from);
            self.attempt("resources memory", |policy| {
                policy.set_in("limits", "memory", size.into());
                Ok(())
            });
        }
    }
}
