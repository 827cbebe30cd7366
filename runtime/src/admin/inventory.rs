//! What a home holds, read from its files. Nothing is started.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::package::package_of;
use super::policy::check_policy;
use super::{Admin, Source};
use crate::catalog::words;
use crate::config::{Accepted, Document, Policy, PolicyEdit, ProviderConfig, Variables};
use crate::confine::Tier;
use crate::provider::Confinement;
use crate::provider::component::{Component, Sandbox};
use crate::provider::upstream::Installation;
use crate::registry::Reference;

#[derive(Default, Serialize)]
pub(crate) struct Holding {
    pub name: String,
    pub version: Option<String>,
    pub source: Option<String>,
    /// Of its component, or of its package's lock file.
    pub digest: Option<String>,
    pub confinement: Option<&'static str>,
    /// In words.
    pub grants: Vec<String>,
    /// Why it is not served, as far as its files tell.
    pub off: Option<String>,
}

impl Admin {
    /// What its policy asks for. Which tier would confine it is not looked into.
    fn confinement_of(&self, name: &str, policy: &Policy) -> Confinement {
        match &policy.provider {
            ProviderConfig::Component { .. } => Confinement::Component,
            ProviderConfig::Page(_) => Confinement::Page,
            ProviderConfig::Upstream(config) => match config.launch() {
                None => Confinement::Remote,
                Some(launch) if !launch.confined || self.home.unconfined(name).exists() => Confinement::Unconfined,
                Some(_) => Confinement::Confined(Tier::Namespaces),
            },
        }
    }

    pub(super) fn grants_in_words(&self, name: &str, policy: &Policy) -> Vec<String> {
        let mut lines = words::granted(self.confinement_of(name, policy), &policy.grants, true, None);
        if let ProviderConfig::Upstream(config) = &policy.provider {
            let variables = config.launch().into_iter().flat_map(|launch| &launch.env);
            lines.extend(variables.map(|(name, _)| format!("See the variable {name}")));
        }
        lines
    }

    /// The variables that a policy needs, and that have no value here.
    pub(crate) fn unset_variables(&self, policy: &PolicyEdit) -> Result<Vec<String>> {
        let variables = Variables::read(&self.home)?;
        let mut unset: Vec<_> =
            policy.required_variables().into_iter().filter(|name| variables.get(name).is_none()).collect();
        unset.sort();
        unset.dedup();
        Ok(unset)
    }

    async fn component_of(&self, name: &str, sandbox: &Sandbox) -> Result<Arc<Component>> {
        let path = self.home.component(name);
        anyhow::ensure!(path.exists(), "its component is missing; run `toolcell sync`");
        match sandbox.recall(&path) {
            Some(known) => Ok(known),
            None => Source::read(&path.to_string_lossy())?.describe(sandbox).await,
        }
    }

    /// Fills in as much as can be told, and fails with what keeps it off.
    async fn examine(&self, holding: &mut Holding, sandbox: &Sandbox) -> Result<()> {
        let name = &holding.name.clone();
        let document = Document::read(&self.home.policy(name))?;
        let written = PolicyEdit::of(&document)?;
        let package = package_of(&written)?;
        holding.source =
            written.get("source").map(String::from).or(package.as_ref().map(|package| package.spec.to_string()));
        holding.version = package.as_ref().and_then(|package| package.spec.version.clone());
        let tag = written.get("source").and_then(|source| source.parse::<Reference>().ok()?.tag);
        holding.version = holding.version.take().or(tag.filter(|tag| tag != "latest"));
        holding.digest = package.as_ref().and_then(|package| package.lock_sha256.clone());
        let policy = check_policy(&self.home, document.clone())?;
        let confinement = self.confinement_of(name, &policy);
        holding.confinement = Some(confinement.as_str());
        holding.grants = self.grants_in_words(name, &policy);
        holding.digest = holding.digest.take().or(policy.sha256().map(String::from));
        let accepted = Accepted(&self.home).check(name, &document);
        if confinement.is_per_call() && accepted.is_ok() {
            let component = self.component_of(name, sandbox).await?;
            let is_pinned = policy.sha256().is_none_or(|pin| pin == component.digest);
            anyhow::ensure!(is_pinned, "its component is not the one that the policy pins; run `toolcell sync`");
            holding.version = holding.version.take().or(component.manifest.version.clone());
            holding.digest = Some(component.digest.clone());
        }
        anyhow::ensure!(written.is_enabled(), "its policy has `enabled = false`");
        accepted?;
        package.iter().try_for_each(|package| Installation::find(&self.home, name, package).map(drop))?;
        match self.unset_variables(&written)?.first() {
            Some(unset) => anyhow::bail!("{unset} is not set; run `toolcell secret set {unset}`"),
            None => Ok(()),
        }
    }

    /// The folders that have a policy. A pull that takes a capability away leaves its ignored files.
    pub(crate) fn registered(&self) -> Result<Vec<String>> {
        let mut names = self.home.capability_names()?;
        names.retain(|name| self.home.is_registered(name));
        Ok(names)
    }

    pub(crate) async fn inventory(&self, sandbox: &Sandbox) -> Result<Vec<Holding>> {
        let mut all = Vec::new();
        for name in self.registered()? {
            let mut holding = Holding { name, ..Holding::default() };
            holding.off = self.examine(&mut holding, sandbox).await.err().map(|why| format!("{why:#}"));
            all.push(holding);
        }
        Ok(all)
    }
}
