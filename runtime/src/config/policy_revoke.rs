//! Taking grants out of a policy's text.

use std::collections::BTreeSet;

use toml_edit::{Array, Item, TableLike, Value};

use super::policy_edit::{Grant, PolicyEdit, set};
use super::{UrlRule, layout};
use crate::model::id;

/// The lists of grants, each written as `[[tables]]` or as inline ones.
const LISTS: [&str; 3] = ["files", "network", "sockets"];

fn entry_id(list: &str, entry: &Item) -> String {
    let whole = entry.clone().into_value().map(|value| value.to_string()).unwrap_or_default();
    format!("{list}/{}", id::sha256(whole.trim()))
}

impl PolicyEdit {
    /// One for each grant, which holds for as long as that is written the same: folders, URLs, sockets, variables and keys.
    pub(crate) fn grant_ids(&self) -> Vec<String> {
        let listed = LISTS.into_iter().flat_map(|list| self.entries(list).map(move |entry| entry_id(list, entry)));
        let variables = self.edited.get("env").and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
        let variables: BTreeSet<String> = variables.map(|(name, _)| format!("env/{name}")).collect();
        listed.chain(variables).chain(self.has("keyvalue").then(|| "keyvalue/".into())).collect()
    }

    /// Returns whether there was such a grant.
    pub(crate) fn revoke(&mut self, id: &str) -> bool {
        let Some((list, name)) = id.split_once('/').filter(|_| self.grant_ids().iter().any(|known| known == id)) else {
            return false;
        };
        let index = self.entries(list).position(|entry| entry_id(list, entry) == id);
        match (self.edited.get_mut(list), index) {
            (Some(Item::ArrayOfTables(tables)), Some(index)) => _ = tables.remove(index),
            (Some(Item::Value(Value::Array(all))), Some(index)) => layout::remove(all, index),
            _ if list == "env" => self.remove_in(list, name),
            _ => _ = self.edited.remove(list),
        }
        true
    }

    /// Takes back what `grant` would add. Returns whether all of that was there.
    pub(crate) fn revoke_like(&mut self, grant: &Grant) -> bool {
        let text = |entry: &Item, key: &str| entry.get(key).and_then(Item::as_str).unwrap_or_default().to_owned();
        let is_meant = |entry: &Item| match grant {
            Grant::Folder { host, guest, .. } => {
                self.real_path(&text(entry, "host")) == self.real_path(host)
                    && guest.as_ref().is_none_or(|guest| super::guest_path(&text(entry, "guest")).as_ref() == Ok(guest))
            }
            Grant::Url { url, .. } => {
                let written = text(entry, "url");
                written == *url
                    || UrlRule::parse(url).is_ok_and(|rule| UrlRule::parse(&written).is_ok_and(|own| own == rule))
            }
            Grant::Socket { address } => text(entry, "address").eq_ignore_ascii_case(address),
            Grant::Env { .. } | Grant::KeyValue { .. } => false,
        };
        let list = match grant {
            Grant::Folder { .. } => "files",
            Grant::Url { .. } => "network",
            Grant::Socket { .. } => "sockets",
            Grant::KeyValue { .. } => return self.revoke("keyvalue/"),
            Grant::Env { name, .. } => {
                let upstream = self.edited.as_table_mut().get_mut("upstream").and_then(Item::as_table_like_mut);
                let of_upstream = upstream.and_then(|table| table.get_mut("env")?.as_table_like_mut()?.remove(name));
                return self.revoke(&format!("env/{name}")) || of_upstream.is_some();
            }
        };
        // Last first, so that taking one out moves none of the others.
        let mut meant: Vec<usize> =
            self.entries(list).enumerate().filter(|(_, entry)| is_meant(entry)).map(|(at, _)| at).collect();
        meant.reverse();
        let mut was_there = false;
        for index in meant {
            let narrowed = self.entries_mut(list).into_iter().nth(index).map(|entry| narrow(entry, grant));
            was_there |= narrowed != Some(Narrowed::NotThere);
            if narrowed == Some(Narrowed::ToNothing) {
                let id = self.entries(list).nth(index).map(|entry| entry_id(list, entry));
                self.revoke(&id.unwrap_or_default());
            }
        }
        was_there
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Narrowed {
    NotThere,
    InPart,
    ToNothing,
}

/// Takes the methods, headers and switches that `grant` names out of a URL's entry. If it names none, the whole entry is meant.
fn narrow(entry: &mut dyn TableLike, grant: &Grant) -> Narrowed {
    let Grant::Url { methods, headers, private, queries, .. } = grant else { return Narrowed::ToNothing };
    let mut left: Vec<String> = match entry.get("methods").and_then(Item::as_value) {
        Some(Value::Array(all)) => all.iter().filter_map(Value::as_str).map(str::to_ascii_uppercase).collect(),
        Some(one) => one.as_str().map(str::to_ascii_uppercase).into_iter().collect(),
        None => vec!["GET".into(), "HEAD".into()],
    };
    let mut found: Vec<bool> = methods.iter().map(|method| left.contains(&method.to_ascii_uppercase())).collect();
    left.retain(|own| !methods.iter().any(|method| method.eq_ignore_ascii_case(own)));
    for name in headers.keys() {
        let added = entry.get_mut("headers").and_then(Item::as_table_like_mut);
        let remove = |added: &mut dyn TableLike| {
            let own = added.iter().map(|(own, _)| own.to_owned()).find(|own| own.eq_ignore_ascii_case(name))?;
            added.remove(&own)
        };
        found.push(added.and_then(remove).is_some());
    }
    let switches = [("private", private), ("queries", queries)].into_iter().filter(|(_, is_meant)| **is_meant);
    found.extend(switches.map(|(key, _)| entry.remove(key).is_some()));
    if found.contains(&false) {
        return Narrowed::NotThere;
    }
    if found.is_empty() || left.is_empty() {
        return Narrowed::ToNothing;
    }
    if !methods.is_empty() {
        set(entry, "methods", Array::from_iter(left));
    }
    Narrowed::InPart
}
