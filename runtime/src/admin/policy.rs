//! Editing a policy, without losing someone else's edit.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use toml_edit::Item;

use super::{Actor, Admin};
use crate::clients::literal;
use crate::config::{
    Accepted, Diagnostic, Document, Grant, Home, Policy, PolicyContext, PolicyEdit, WORKSPACE, expand_tilde, resolve,
};
use crate::model::text;
use crate::platform;
use crate::store::audit::{Change, Record};

/// What a tool asks of its callers. `None` stands for a term that is not meant.
#[derive(Default)]
pub(crate) struct Terms {
    pub price: Option<u32>,
    pub entitlement: Option<Option<String>>,
}

pub(super) fn require(home: &Home, name: &str) -> Result<()> {
    let names = home.capability_names()?;
    if !names.iter().any(|known| known == name) {
        let hint =
            text::nearest(name, names.iter().map(String::as_str)).map(|nearest| format!("did you mean `{nearest}`?"));
        bail!("there is no capability {name:?}\nhelp: {}", hint.as_deref().unwrap_or("`toolcell list` shows them"));
    }
    Ok(())
}

/// A policy that a command is about to run something under.
pub(super) fn read_accepted(home: &Home, name: &str) -> Result<Document> {
    require(home, name)?;
    let document = Document::read(&home.policy(name))?;
    Accepted(home).check(name, &document)?;
    Ok(document)
}

/// Checks a policy as a server would, even a disabled one, except that its secrets may be stored later.
pub(super) fn check_policy(home: &Home, document: Document) -> Result<Policy, Diagnostic> {
    let mut context = PolicyContext::of(home)?;
    let strict = Policy::resolve(document.clone(), &context);
    context.variables.stand_in = Some("unset");
    // If the stand-in fails at the same place, as in a URL, the error to show is that the variable is unset.
    strict.or_else(|strict| {
        Policy::resolve(document, &context).map_err(|other| if other.place == strict.place { strict } else { other })
    })
}

/// A folder as someone typed it, in the form that means the same in a policy.
pub(crate) fn host_path(typed: &Path) -> Result<String> {
    let path =
        if typed.starts_with(WORKSPACE) { typed.into() } else { resolve(&std::path::absolute(expand_tilde(typed))?) };
    Ok(literal(path.to_str().context("a folder's path must be Unicode")?))
}

/// What a grant allows, without any value or query that may be a secret.
fn summary(grant: &Grant) -> String {
    match grant {
        Grant::Folder { host, guest, write, .. } => {
            let place = guest.as_ref().map(|guest| format!(" as {guest}")).unwrap_or_default();
            format!("{} {host}{place}", if *write { "write" } else { "read" })
        }
        Grant::Url { url, methods, .. } => {
            let host = url::Url::parse(url).ok().and_then(|url| url.host_str().map(String::from));
            let methods = if methods.is_empty() { "GET, HEAD".into() } else { methods.join(", ") };
            format!("{methods} on {}", host.as_deref().unwrap_or("a URL"))
        }
        Grant::Socket { address } => format!("a socket to {address}"),
        Grant::Env { name, .. } => format!("the variable {name}"),
        Grant::KeyValue { .. } => "a key-value store".into(),
    }
}

/// Fails if a policy has changed since it was read, since that change may have been a revocation.
pub(super) fn check_unchanged(read: &Document) -> Result<()> {
    ensure!(
        Document::read(&read.path)?.text == read.text,
        "the policy was changed meanwhile, so nothing was written; try again"
    );
    Ok(())
}

impl Admin {
    /// The one way to change a policy in place. `edit` makes the change, and says what it is.
    /// Returns the policy, unless it is as it was.
    pub(super) async fn edit_policy(
        &self,
        name: &str,
        change: Change,
        edit: impl FnOnce(&mut PolicyEdit, &Document) -> Result<String>,
    ) -> Result<Option<Document>> {
        require(&self.home, name)?;
        let one_at_a_time = self.lock("policies").await?;
        let before = Document::read(&self.home.policy(name))?;
        let mut policy = PolicyEdit::of(&before)?;
        let what = edit(&mut policy, &before)?;
        let after = policy.document(&before.path);
        if after.text == before.text || after.text == PolicyEdit::of(&before)?.text() {
            return Ok(None);
        }
        // An editor takes no lock.
        check_unchanged(&before)?;
        platform::write_atomically(&after.path, &after.bytes_as_saved())
            .with_context(|| format!("cannot write {}", after.path.display()))?;
        let details = Record {
            reason: Some(format!("{name}: {}", text::one_line(&text::brief(&what, 2_000)))),
            approver: if let Actor::Console(person) = &self.actor { Some(person.clone()) } else { None },
            ..Record::default()
        };
        self.note_policy(change, name, [Some(&before.text), Some(&after.text)], details)?;
        self.accept_own_change(name, Some(&before), Some(&after.text))?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(Some(after))
    }

    /// Returns whether that is a change.
    pub(crate) async fn switch(&self, name: &str, enabled: bool) -> Result<bool> {
        let switching = self.edit_policy(name, Change::PolicyEdited, |policy, _| {
            if policy.has("enabled") || !enabled {
                policy.set("enabled", enabled);
            }
            Ok(format!("enabled = {enabled}"))
        });
        Ok(switching.await?.is_some())
    }

    /// Sets those that are given, unless they are no longer as they `were`. Returns whether that is a change.
    pub(crate) async fn set_terms(&self, name: &str, tool: &str, terms: Terms, were: Terms) -> Result<bool> {
        let pricing = self.edit_policy(name, Change::PolicyEdited, |policy, _| {
            let price = policy.get_for_tool(tool, "price").and_then(Item::as_integer).unwrap_or(0);
            let entitlement = policy.get_for_tool(tool, "entitlement").and_then(Item::as_str).map(String::from);
            let needs = |entitlement: &Option<String>| entitlement.clone().unwrap_or_else(|| "no entitlement".into());
            ensure!(
                were.price.is_none_or(|was| i64::from(was) == price)
                    && were.entitlement.is_none_or(|was| was == entitlement),
                "someone else has changed it, so nothing was saved: it now costs {price}, and needs {}",
                needs(&entitlement)
            );
            let new_price = terms.price.map_or(price, i64::from);
            let new_entitlement = terms.entitlement.unwrap_or(entitlement.clone());
            if new_price != price {
                policy.set_for_tool(tool, "price", Some(new_price.into()));
            }
            if new_entitlement != entitlement {
                policy.set_for_tool(tool, "entitlement", new_entitlement.as_ref().map(Into::into));
            }
            Ok(format!("{tool} costs {new_price}, and needs {}", needs(&new_entitlement)))
        });
        Ok(pricing.await?.is_some())
    }

    /// `what` is the grant in words, for the record.
    pub(crate) async fn revoke(&self, name: &str, id: &str, what: &str) -> Result<()> {
        let revoking = self.edit_policy(name, Change::Revoked, |policy, _| {
            ensure!(policy.revoke(id), "that grant has been changed or revoked meanwhile, so nothing was saved");
            Ok(what.into())
        });
        revoking.await.map(drop)
    }

    /// Takes back what `grant` would add.
    pub(crate) async fn revoke_like(&self, name: &str, grant: &Grant) -> Result<()> {
        let revoking = self.edit_policy(name, Change::Revoked, |policy, _| {
            ensure!(policy.revoke_like(grant), "{name} has no such grant\nhelp: `toolcell list` shows its grants");
            Ok(summary(grant))
        });
        revoking.await.map(drop)
    }

    /// Adds a grant. If it would take the place of another folder, `replace` is shown that folder, and may refuse.
    pub(crate) async fn grant(
        &self,
        name: &str,
        grant: &Grant,
        replace: impl FnOnce(&str, &str) -> Result<()>,
    ) -> Result<()> {
        let granting = self.edit_policy(name, Change::Granted, |policy, before| {
            ensure!(
                policy.takes_grants() || (policy.runs_a_process() && matches!(grant, Grant::Env { .. })),
                "{name} is a page, or a remote or unconfined server, which is not sandboxed, so no grant applies to it"
            );
            if let Grant::Folder { guest: Some(guest), host, .. } = grant
                && let Some(other) =
                    policy.folder_at(guest).filter(|other| policy.real_path(other) != policy.real_path(host))
            {
                replace(&other, guest)?;
            }
            policy.grant(grant);
            check_policy(&self.home, policy.document(&before.path))
                .map_err(|error| Diagnostic { place: None, ..error })?;
            Ok(summary(grant))
        });
        granting.await.map(drop)
    }
}
