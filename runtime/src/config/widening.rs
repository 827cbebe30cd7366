//! Which changes to a policy or to the settings may widen access. Any change does, unless a rule here shows otherwise.

use std::collections::BTreeSet;

use toml::{Table, Value};

use crate::model::text;

/// One key that has changed.
pub(crate) struct Widening {
    pub key: Vec<String>,
    before: Option<Value>,
    after: Option<Value>,
}

impl Widening {
    fn of(key: &[&str], before: Option<&Value>, after: Option<&Value>) -> Self {
        Self { key: key.iter().map(|name| (*name).into()).collect(), before: before.cloned(), after: after.cloned() }
    }

    /// Whether it only says that a whole table, or the whole policy, has come.
    pub(crate) fn is_arrival(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }
}

impl std::fmt::Display for Widening {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let key = self.key.join(".");
        let line = match (&self.before, &self.after) {
            (Some(before), Some(after)) => format!("~ {key} = {after}, which was {before}"),
            (Some(before), None) => format!("- {key} = {before}"),
            (None, Some(after)) => format!("+ {key} = {after}"),
            (None, None) => format!("+ {key}"),
        };
        out.write_str(&text::one_line(&line))
    }
}

#[derive(Clone, Copy)]
enum Rule {
    Harmless,
    /// Its own keys are compared.
    Table,
    /// The same, and taking it away or turning it off is harmless.
    Optional,
    /// It may be taken away.
    Removable,
    /// It may be set, or set anew, but not taken away.
    Kept,
    /// A switch, with the value that is always safe, and its default.
    Switch {
        safe: bool,
        default: Option<bool>,
    },
    /// A list that may lose items, with its default.
    Fewer(&'static [&'static str]),
    /// The same, where no list stands for everything.
    FewerOrAll,
    More,
    /// One of these, loosest first, with its default.
    Stricter(&'static [&'static str], Option<&'static str>),
    /// `[access]`, which admits nobody until it is public or names accounts or scopes.
    Access,
    /// A list of grants, each of which must be within one that there was.
    Grants,
}

const OFF_IS_SAFE: Rule = Rule::Switch { safe: false, default: Some(false) };
const ON_IS_SAFE: Rule = Rule::Switch { safe: true, default: Some(false) };
const ENABLED: Rule = Rule::Switch { safe: false, default: Some(true) };

fn policy_rule(key: &[&str], lists_tools: bool) -> Option<Rule> {
    Some(match key {
        [] => Rule::Optional,
        ["description" | "instructions" | "limits"] | ["upstream", "optional"] => Rule::Harmless,
        ["enabled"] => ENABLED,
        ["expose"] => Rule::Fewer(&[]),
        ["projects" | "clients"] => Rule::FewerOrAll,
        ["approval"] => Rule::Stricter(&["never", "destructive", "writes", "always"], Some("destructive")),
        ["audit_arguments"] => OFF_IS_SAFE,
        ["private_results"] => Rule::Switch { safe: true, default: None },
        ["access"] => Rule::Access,
        ["env" | "upstream" | "page" | "tools" | "resources" | "prompts"] => Rule::Table,
        ["access", "accounts"] => Rule::FewerOrAll,
        ["access", "scopes"] => Rule::More,
        ["access", "public"] => Rule::Harmless,
        ["access", "tenant_scoped"] => ON_IS_SAFE,
        ["files" | "network" | "sockets"] => Rule::Grants,
        ["files", "write"] | ["network", "private" | "queries"] => OFF_IS_SAFE,
        ["files", "hide" | "read_only"] => Rule::More,
        ["files", "writable"] => Rule::Fewer(&[]),
        ["files", "quota" | "max_entries"] => Rule::Kept,
        ["network", "after_private"] => Rule::Stricter(&["allow", "ask", "deny"], None),
        ["network", "methods"] => Rule::Fewer(&["GET", "HEAD"]),
        ["keyvalue"] | ["env", _] => Rule::Removable,
        ["upstream", "confined"] => Rule::Switch { safe: true, default: Some(true) },
        // An upstream or a page serves only what is listed. A component serves all that it has.
        ["tools" | "resources" | "prompts", _] => {
            if lists_tools {
                Rule::Optional
            } else {
                Rule::Table
            }
        }
        ["tools" | "resources" | "prompts", _, own] => match *own {
            "description" | "title" | "argument_descriptions" | "limits" => Rule::Harmless,
            "schema_sha256" | "output_schema_sha256" => Rule::Kept,
            "enabled" => ENABLED,
            "destructive" => ON_IS_SAFE,
            "approval" | "private_results" => Rule::Switch { safe: true, default: None },
            _ => return None,
        },
        _ => return None,
    })
}

fn settings_rule(key: &[&str]) -> Option<Rule> {
    Some(match key {
        [] | ["http" | "trust" | "telemetry" | "store" | "audit" | "registry"] => Rule::Table,
        ["oauth"] => Rule::Optional,
        ["mcp" | "limits" | "sandbox"] | ["store", "connections" | "reserve"] => Rule::Harmless,
        ["http", "port" | "idle_timeout" | "connections_per_address"] | ["telemetry", "service_name"] => Rule::Harmless,
        ["http", "allowed_hosts" | "allowed_origins" | "trusted_proxies"] => Rule::Fewer(&[]),
        ["http", "discovery_auth"] => ON_IS_SAFE,
        ["trust", "keys"] => Rule::FewerOrAll,
        ["trust", "allow_files"] | ["telemetry", "public_metrics"] | ["oauth", "allow_anonymous"] => OFF_IS_SAFE,
        ["audit", "retention"] | ["telemetry", "otlp_endpoint" | "otlp_headers"] => Rule::Removable,
        _ => return None,
    })
}

/// A list may be written as its one item.
fn items(list: Option<&Value>) -> &[Value] {
    match list {
        Some(Value::Array(all)) => all,
        one => one.map_or(&[], std::slice::from_ref),
    }
}

fn is_within(some: &[Value], all: &[Value]) -> bool {
    some.iter().all(|item| all.contains(item))
}

/// The grant for the same folder or address.
fn same_in<'a>(grants: &'a [Value], grant: &Value) -> Option<&'a Value> {
    grants.iter().find(|other| ["host", "url", "address"].iter().all(|key| other.get(key) == grant.get(key)))
}

fn is_on(table: &&Value) -> bool {
    table.get("enabled").and_then(Value::as_bool) != Some(false)
}

fn admits_someone(rules: Option<&Value>) -> bool {
    let rule = |key| rules.and_then(|rules| rules.get(key));
    match rule("accounts") {
        None => rule("public") == Some(&true.into()) || !items(rule("scopes")).is_empty(),
        accounts => !items(accounts).is_empty(),
    }
}

struct Comparison<'a> {
    rule_for: &'a dyn Fn(&[&str]) -> Option<Rule>,
}

impl Comparison<'_> {
    fn of_keys(&self, key: &[&str], before: Option<&Value>, after: Option<&Value>) -> Vec<Widening> {
        // An array is read as a table too, by position.
        if before != after && [before, after].into_iter().flatten().any(|table| !table.is_table()) {
            return vec![Widening::of(key, before, after)];
        }
        let tables = [before, after].into_iter().filter_map(|table| table?.as_table());
        let names: BTreeSet<&String> = tables.flat_map(Table::keys).collect();
        let of_name = |name: &String| {
            let [before, after] = [before, after].map(|table| table?.get(name));
            self.of(&[key, &[name]].concat(), before, after)
        };
        names.into_iter().flat_map(of_name).collect()
    }

    fn of(&self, key: &[&str], before: Option<&Value>, after: Option<&Value>) -> Vec<Widening> {
        let change = |before, after| Widening::of(key, before, after);
        let is_safe = match (self.rule_for)(key) {
            _ if before == after => true,
            None => false,
            Some(Rule::Harmless) => true,
            Some(Rule::Table) => return self.of_keys(key, before, after),
            Some(Rule::Optional) if after.filter(is_on).is_none() => true,
            Some(Rule::Optional) => {
                // Nothing of what was off has been in force.
                let before = before.filter(is_on);
                let is_new = before.is_none().then(|| change(None, None));
                return is_new.into_iter().chain(self.of_keys(key, before, after)).collect();
            }
            Some(Rule::Removable) => after.is_none(),
            Some(Rule::Kept) => after.is_some(),
            Some(Rule::Switch { safe, default }) => {
                let [before, after] = [before, after].map(|switch| switch.map_or(default, Value::as_bool));
                after == Some(safe) || after == before
            }
            Some(Rule::Fewer(default)) => {
                let default = Value::from(default.to_vec());
                is_within(items(after.or(Some(&default))), items(before.or(Some(&default))))
            }
            Some(Rule::FewerOrAll) if items(before).is_empty() => true,
            Some(Rule::FewerOrAll) => !items(after).is_empty() && is_within(items(after), items(before)),
            Some(Rule::Access) if after.is_some_and(|rules| !rules.is_table()) => false,
            Some(Rule::Access) => {
                let [was_public, is_public] =
                    [before, after].map(|rules| rules.and_then(|rules| rules.get("public")) == Some(&true.into()));
                !admits_someone(after)
                    || (admits_someone(before)
                        && was_public >= is_public
                        && self.of_keys(key, before, after).is_empty())
            }
            Some(Rule::More) => is_within(items(before), items(after)),
            Some(Rule::Stricter(order, default)) => {
                let rank = |word: Option<&Value>| {
                    order.iter().position(|known| word.map_or(default, Value::as_str) == Some(known))
                };
                rank(after) == Some(order.len() - 1) || (rank(before).is_some() && rank(after) >= rank(before))
            }
            Some(Rule::Grants) => {
                let [before, after] = [before, after].map(items);
                let is_new =
                    |new: &&Value| !before.iter().any(|old| self.of_keys(key, Some(old), Some(new)).is_empty());
                // Without it, a broader grant may decide.
                let held_back = |old: &&Value| {
                    old.get("after_private").is_some() && !after.is_empty() && same_in(after, old).is_none()
                };
                let added = after.iter().filter(is_new).map(|new| change(same_in(before, new), Some(new)));
                return added.chain(before.iter().filter(held_back).map(|old| change(Some(old), None))).collect();
            }
        };
        if is_safe { Vec::new() } else { vec![change(before, after)] }
    }
}

/// If it was off or did not exist, the first has no key.
pub(super) fn in_policy(before: Option<Table>, after: Table) -> Vec<Widening> {
    let lists_tools = after.contains_key("upstream") || after.contains_key("page");
    Comparison { rule_for: &|key| policy_rule(key, lists_tools) }.of(
        &[],
        before.map(Value::from).as_ref(),
        Some(&after.into()),
    )
}

pub(super) fn in_settings(before: Table, after: Table) -> Vec<Widening> {
    Comparison { rule_for: &settings_rule }.of(&[], Some(&before.into()), Some(&after.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pair is a narrow text and a wider one.
    fn assert_ordered(pairs: &[(&str, &str)], compare: impl Fn(Table, Table) -> Vec<Widening>) {
        for (narrow, wide) in pairs {
            let [narrow, wide] = [narrow, wide].map(|text| text.parse::<Table>().unwrap());
            assert!(!compare(narrow.clone(), wide.clone()).is_empty(), "{wide} is wider than {narrow}");
            assert!(compare(wide.clone(), narrow.clone()).is_empty(), "{narrow} is within {wide}");
        }
    }

    #[test]
    fn a_policy_may_narrow_but_not_widen() {
        let pairs = [
            ("enabled = false\nkeyvalue = {}", ""),
            ("expose = 'mcp'", "expose = ['mcp', 'http']"),
            ("approval = 'writes'", ""),
            ("", "approval = 'never'"),
            ("access.accounts = ['a']", "access.accounts = ['a', 'b']"),
            ("access.scopes = ['a', 'b']", "access.scopes = ['a']"),
            ("", "access.public = true"),
            ("access.accounts = ['a']", "access.public = true"),
            ("access = { accounts = ['a'], scopes = ['s'] }", "access.accounts = ['a']"),
            ("access.accounts = []", "access.accounts = ['a']"),
            ("clients = ['codex']", ""),
            ("", "files = [{ host = 'a' }]"),
            ("files = [{ host = 'a' }]", "files = [{ host = 'a', write = true }]"),
            ("files = [{ host = 'a', hide = '.env' }]", "files = [{ host = 'a' }]"),
            ("network = [{ url = 'u', methods = 'GET' }]", "network = [{ url = 'u' }]"),
            ("network = [{ url = 'u' }]", "network = [{ url = 'u', private = true }]"),
            ("env.A = 'a'", "env = { A = 'a', B = '${KEY}' }"),
            ("", "keyvalue = {}"),
            ("tools.a.approval = true", ""),
            ("tools.a.enabled = false", ""),
            ("upstream.command = 'a'", "upstream = { command = 'a', confined = false }"),
            ("upstream.url = 'u'", "upstream.url = 'u'\ntools.a.description = 'new'"),
        ];
        assert_ordered(&pairs, |before, after| in_policy(Some(before), after));
        for (before, after) in [
            ("", "access.accounts = ['a']"),
            ("", "access.scopes = ['a']"),
            ("access = { accounts = ['a'], scopes = ['s'] }", "access.scopes = ['s']"),
            ("sha256 = 'a'", "sha256 = 'b'"),
            ("upstream.env.READ_ONLY = '1'", "upstream.env = {}"),
            ("", "tools.a.access.public = true"),
            ("", "access = [['a']]"),
            ("", "upstream = ['./server']"),
            ("approval = 'always'", "approval = 'always'\ntools.a = ['', true, 'mcp', false]"),
            ("files = [['a']]", "files = [['b']]"),
            ("network = [{ url = 'u' }, { url = 'u/a', after_private = 'deny' }]", "network = [{ url = 'u' }]"),
        ] {
            assert!(!in_policy(Some(before.parse().unwrap()), after.parse().unwrap()).is_empty(), "{after}");
        }
        assert!(!in_policy(None, Table::new()).is_empty());
    }

    #[test]
    fn the_settings_may_narrow_but_not_widen() {
        let pairs = [
            ("trust.keys = ['a']", ""),
            ("trust.keys = ['a']", "trust.keys = ['a', 'b']"),
            ("", "http.allowed_origins = ['o']"),
            ("", "oauth.issuer = 'i'"),
            ("", "audit.retention = '1s'"),
            ("", "telemetry.otlp_endpoint = 'u'"),
        ];
        assert_ordered(&pairs, in_settings);
        assert!(!in_settings(Table::new(), "telemetry = ['u']".parse().unwrap()).is_empty());
    }
}
