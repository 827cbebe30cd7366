//! What a capability can reach, and who may call it, in a person's words.

use super::view::why_refused;
use crate::config::{Grants, Rules, ToolPolicy};
use crate::model::Caller;
use crate::provider::Confinement;

pub(crate) const NOTHING: &str = "Nothing: it has no grants.";

/// `writes` is false for a query, which in a component runs without the write grants.
pub(crate) fn reach(confinement: Confinement, grants: &Grants, writes: bool, caller: Option<&Caller>) -> Vec<String> {
    let lines = granted(confinement, grants, writes, caller);
    if lines.is_empty() { vec![NOTHING.into()] } else { lines }
}

/// As [`reach`], but empty if that is nothing.
pub(crate) fn granted(confinement: Confinement, grants: &Grants, writes: bool, caller: Option<&Caller>) -> Vec<String> {
    if let Some(words) = confinement.reach() {
        return vec![words.into()];
    }
    let writes = writes || !confinement.is_per_call();
    let verb = |granted: bool| if granted && writes { "Read and write" } else { "Read" };
    let folders = grants
        .files
        .iter()
        .map(|grant| format!("{} the folder {}{}", verb(grant.write), grant.shown(caller), grant.guards.exceptions()));
    let urls = grants.network.iter().map(|grant| {
        let methods: Vec<&str> = grant.methods.iter().map(http::Method::as_str).collect();
        let headers = if grant.headers.is_empty() { "" } else { ", with headers added for it" };
        format!("Send {} requests to {}{headers}", methods.join(", "), grant.written)
    });
    let sockets = grants.sockets.iter().map(|grant| format!("Connect to {}", grant.written));
    let variables = grants.env.iter().map(|(name, _)| format!("See the variable {name}"));
    let keys = grants.keyvalue.map(|_| format!("{} its own key-value store", verb(true)));
    folders.chain(urls).chain(sockets).chain(variables).chain(keys).map(|line| grants.secrets.redact(&line)).collect()
}

/// Whether a caller without a token may call it. Only an account can pay, or ask for approval.
pub(crate) fn is_public(policy: &ToolPolicy) -> bool {
    why_refused(&policy.access, &Caller::anonymous()).is_none() && policy.is_free() && !policy.approval
}

pub(crate) fn callers_of(policy: &ToolPolicy) -> String {
    match why_refused(&policy.access, &Caller::anonymous()) {
        None if is_public(policy) => "Anyone, even without a token.".into(),
        None => "Any account.".into(),
        Some(_) => callers(&policy.access),
    }
}

pub(crate) fn callers(rules: &Rules) -> String {
    let who = match &rules.accounts {
        Some(accounts) if accounts.0.len() == 1 => format!("The account {}", accounts.0.join("")),
        Some(accounts) if !accounts.0.is_empty() => format!("The accounts {}", accounts.0.join(", ")),
        None if rules.public || !rules.scopes.0.is_empty() => "Anyone".into(),
        _ => return "Nobody.".into(),
    };
    let needs = rules.scopes.0.iter().map(|scope| format!("the scope {scope}"));
    let needs: Vec<String> = needs.chain(rules.tenant_scoped.then(|| "a tenant".into())).collect();
    if needs.is_empty() { format!("{who}.") } else { format!("{who}, with {}.", needs.join(" and ")) }
}
