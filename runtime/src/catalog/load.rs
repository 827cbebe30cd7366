//! One folder into one capability.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::task::spawn_blocking;

use super::{Capability, Provider, State, serve_tools};
use crate::config::{Document, Home, Policy, Settings, Surroundings, check_name};
use crate::sandbox::{Component, Sandbox};

pub(crate) struct Loader {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub sandbox: Arc<Sandbox>,
    /// Whether to wait for an optional upstream too, as a command that loads only once must.
    pub waits_for_all: bool,
}

/// A capability's state, and whether loading it again could help though its files are the same.
pub(super) struct Loaded {
    pub state: State,
    pub retry: bool,
    /// Whether a server may not start without it.
    pub required: bool,
}

impl Loader {
    /// `before` is what the capability served until now.
    pub(super) async fn load(
        &self,
        name: &str,
        around: &Result<Surroundings, String>,
        before: Option<Arc<Capability>>,
        starting: bool,
    ) -> Loaded {
        let policy = match self.policy(name, around) {
            Ok(Some(policy)) => policy,
            Ok(None) => return Loaded { state: State::Disabled, retry: false, required: false },
            // A missing folder may appear.
            Err(error) => return Loaded { state: State::Broken(format!("{error:#}")), retry: true, required: false },
        };
        let required = policy.upstream.as_ref().is_some_and(|upstream| !upstream.optional);
        let loading = match policy.upstream.clone() {
            Some(config) => self.upstream(name, policy, config, before, starting).await,
            None => self.capability(name, policy, before).await,
        };
        let state = match loading {
            Ok(capability) => State::Serving(Arc::new(capability)),
            Err(error) => State::Broken(format!("{error:#}")),
        };
        Loaded { state, retry: false, required }
    }

    /// Whether the first load decides if a server may start at all.
    pub(super) fn has_required_upstream(&self) -> bool {
        let around = Surroundings::of(&self.home).map_err(|error| error.to_string());
        let upstream = |name: &String| {
            let document =
                Document::read(&self.home.policy(name)).ok().filter(|policy| policy.text.contains("upstream"))?;
            Policy::parse(document, around.as_ref().ok()?).ok()??.upstream
        };
        self.home.capability_names().unwrap_or_default().iter().filter_map(upstream).any(|upstream| !upstream.optional)
    }

    fn policy(&self, name: &str, around: &Result<Surroundings, String>) -> Result<Option<Policy>> {
        check_name(name)?;
        let around = around.as_ref().map_err(|why| anyhow!("{why}"))?;
        Ok(Policy::parse(Document::read(&self.home.policy(name))?, around)?)
    }

    async fn capability(&self, name: &str, policy: Policy, before: Option<Arc<Capability>>) -> Result<Capability> {
        let (provider, own_words, tools) = if policy.page.is_some() {
            (Provider::Page(None), String::new(), Vec::new())
        } else {
            let last_good = before.as_ref().and_then(|before| before.provider.component());
            let component = self.component(name, policy.sha256.as_deref(), last_good).await?;
            let (provider, manifest) = (Provider::Component(component.clone()), &component.manifest);
            (provider, manifest.description.clone(), policy.apply_to(manifest)?)
        };
        let description = policy.description.clone().unwrap_or(own_words);
        let served = serve_tools(name, &policy, &provider, &tools, &self.settings).await?;
        Ok(Capability::new(description, Arc::new(policy), provider, &tools, served))
    }

    async fn component(
        &self,
        name: &str,
        pin: Option<&str>,
        last_good: Option<&Arc<Component>>,
    ) -> Result<Arc<Component>> {
        let path = self.home.component(name);
        if let Some(known) = self.sandbox.recall(&path).filter(|known| pin.is_none_or(|pin| pin == known.digest)) {
            return Ok(known);
        }
        let (source, sandbox) = (path.clone(), self.sandbox.clone());
        let loaded = match spawn_blocking(move || sandbox.read(&source)).await? {
            Ok((digest, _)) if pin.is_some_and(|pin| pin != digest) => bail!(
                "the component is not the one that the policy pins: its digest is {digest}\n  --> {}\n\
                 help: if you trust the new one, register it with `toolcell add FILE --name {name}`",
                path.display()
            ),
            Ok((digest, wasm)) => self
                .sandbox
                .load(&path, &digest, &wasm)
                .await
                .with_context(|| format!("cannot load {}", path.display())),
            Err(error) => Err(error),
        };
        // A file that is being written must not take the capability down; a deleted one does.
        match (loaded, last_good.filter(|last| path.exists() && pin.is_none_or(|pin| pin == last.digest))) {
            (Err(error), Some(last)) => {
                tracing::warn!("{name}: still serving the last good component: {error:#}");
                Ok(last.clone())
            }
            (loaded, _) => loaded,
        }
    }
}
