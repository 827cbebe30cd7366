//! One folder into one capability.

use std::error::Error;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use tokio::task::JoinError;

use super::{Capability, State, serve};
use crate::config::{
    Accepted, Diagnostic, Document, Home, Policy, PolicyContext, ProviderConfig, Settings, check_name,
};
use crate::confine::Confiner;
use crate::model::id;
use crate::provider::component::{self, Sandbox};
use crate::provider::{Load, Occasion, Offer, RecordSink, page, upstream};

pub(crate) struct Loader {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub sandbox: Arc<Sandbox>,
    pub confiner: Arc<Confiner>,
    pub audit: Option<RecordSink>,
}

/// Why a load failed, which decides when it is tried again though the files are the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setback {
    /// A file could not be read, or the host failed. That says nothing of the capability.
    Unread,
    /// Its policy cannot be used. A missing folder may appear.
    Policy,
    /// Its component or upstream cannot be used, perhaps only for want of time or memory.
    Provider,
}

impl Setback {
    fn of(error: &anyhow::Error, otherwise: Self) -> Self {
        let is_unread = |cause: &(dyn Error + 'static)| {
            cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != io::ErrorKind::NotFound)
                || cause.downcast_ref::<Diagnostic>().is_some_and(|found| found.is_failed_read)
                || cause.is::<JoinError>()
        };
        if error.chain().any(is_unread) { Self::Unread } else { otherwise }
    }
}

pub(super) struct Loaded {
    pub state: State,
    pub setback: Option<Setback>,
    /// Whether a server may not start without it.
    pub required: bool,
    pub policy_digest: Option<String>,
}

impl Loaded {
    fn of(state: State) -> Self {
        Self { state, setback: None, required: false, policy_digest: None }
    }

    fn failed(error: &anyhow::Error, otherwise: Setback) -> Self {
        Self { setback: Some(Setback::of(error, otherwise)), ..Self::of(State::Broken(format!("{error:#}"))) }
    }
}

impl Loader {
    async fn offer(&self, load: Load<'_>) -> Result<Offer> {
        match &load.policy.provider {
            ProviderConfig::Component { .. } => component::load(load, &self.sandbox).await,
            ProviderConfig::Upstream(config) => upstream::load(load, config).await,
            ProviderConfig::Page(_) => page::load(load),
        }
    }

    /// `None` if it is disabled.
    fn policy_in_force(
        &self,
        name: &str,
        document: Document,
        context: &Result<PolicyContext, Diagnostic>,
    ) -> Result<Option<Policy>, Diagnostic> {
        let accepted = Accepted(&self.home).check(name, &document);
        match Policy::parse(document, context.as_ref().map_err(Clone::clone)?) {
            Ok(None) => Ok(None),
            policy => accepted.and(policy),
        }
    }

    /// `before` is what the capability served until now.
    pub(super) async fn load(
        &self,
        name: &str,
        context: &Result<PolicyContext, Diagnostic>,
        before: Option<Arc<Capability>>,
        occasion: Occasion,
    ) -> Loaded {
        let document = Document::read(&self.home.policy(name));
        let policy_digest = document.as_ref().ok().map(|document| id::sha256(&document.text));
        let loading = async {
            #[cfg(test)]
            crate::model::faults::panic_if_due(name);
            let policy = check_name(name).and_then(|()| self.policy_in_force(name, document?, context));
            match policy {
                Ok(Some(policy)) => self.load_provider(name, policy, before, occasion).await,
                Ok(None) => Loaded::of(State::Disabled),
                Err(error) => Loaded::failed(&error.into(), Setback::Policy),
            }
        };
        let host_failed = |_| Loaded::failed(&anyhow!("the host failed while it loaded this"), Setback::Unread);
        Loaded { policy_digest, ..AssertUnwindSafe(loading).catch_unwind().await.unwrap_or_else(host_failed) }
    }

    async fn load_provider(
        &self,
        name: &str,
        policy: Policy,
        before: Option<Arc<Capability>>,
        occasion: Occasion,
    ) -> Loaded {
        let required = policy.provider.is_required();
        let loading = async {
            let before = before.map(|before| before.provider.clone());
            let offer = self
                .offer(Load {
                    home: &self.home,
                    settings: &self.settings,
                    name,
                    policy: &policy,
                    before,
                    occasion,
                    confiner: &self.confiner,
                    audit: self.audit.clone(),
                })
                .await?;
            let setback = offer.stale.as_ref().map(|error| Setback::of(error, Setback::Provider));
            let capability = serve(name, policy.into(), offer, &self.settings).await?;
            Ok(Loaded { setback, ..Loaded::of(State::Serving(capability.into())) })
        };
        Loaded { required, ..loading.await.unwrap_or_else(|error| Loaded::failed(&error, Setback::Provider)) }
    }

    /// The enabled policies whose text holds a word, straight from the disk.
    pub(super) fn policies_with(&self, word: &str) -> io::Result<Vec<(String, Arc<Policy>)>> {
        let context = PolicyContext::of(&self.home);
        let read = |name: String| {
            let document = Document::read(&self.home.policy(&name)).ok().filter(|policy| policy.text.contains(word))?;
            let policy = self.policy_in_force(&name, document, &context).ok()??;
            Some((name, policy.into()))
        };
        Ok(self.home.capability_names()?.into_iter().filter_map(read).collect())
    }

    /// Whether the first load decides if a server may start at all. If that cannot be told, waiting for it tells.
    pub(super) fn has_required_upstream(&self) -> bool {
        self.policies_with("upstream").map_or(true, |all| all.iter().any(|(_, policy)| policy.provider.is_required()))
    }
}
