//! Which tools exist for a caller. A tool that is kept from one looks like no tool at all.

use std::path::Path;
use std::sync::Arc;

use super::names::may_serve;
use super::{Served, Snapshot};
use crate::config::{Audience, Exposure, Rules};
use crate::identity::Credential;
use crate::model::{Caller, Door, Failure, Feature, Workspace};
use crate::telemetry::TraceParent;

/// How a caller has come in.
#[derive(Clone)]
pub(crate) struct View {
    pub credential: Credential,
    pub door: Door,
    /// The one capability that the endpoint serves, under `/sites/`.
    pub site: Option<Arc<str>>,
    /// Whether this is the facade.
    pub facade: bool,
    /// The caller's own trace.
    pub trace: Option<TraceParent>,
    /// `None` unless the client is on this machine.
    pub roots: Option<Arc<dyn Roots>>,
    /// The folder that such a client was started in.
    pub project: Option<Arc<Path>>,
    /// Which client it is, if its entry says.
    pub client: Option<Arc<str>>,
}

/// Finds out where a client works.
#[async_trait::async_trait]
pub(crate) trait Roots: Send + Sync {
    async fn workspace(&self) -> Result<Workspace, Failure>;
}

#[async_trait::async_trait]
impl Roots for Workspace {
    async fn workspace(&self) -> Result<Workspace, Failure> {
        Ok(self.clone())
    }
}

/// Why a caller does not have a tool. Only the operator and the audit are told.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Hidden {
    #[error("[access] in its policy names no accounts or scopes, and is not public")]
    OpenToNobody,
    #[error("the caller is not among `accounts` in its [access]")]
    Account,
    #[error("the caller lacks one of the `scopes` in its [access]")]
    Scope,
    #[error("it is `tenant_scoped`, and the caller has no tenant")]
    NoTenant,
    #[error("`expose` in its policy lacks \"mcp\"")]
    NotExposedToMcp,
    #[error("`expose` in its policy lacks \"http\"")]
    NotExposedToHttp,
    #[error("its folder needs a {{tenant}} or {{account}} that the caller lacks")]
    NoFolder,
    #[error("it uses {{workspace}}, which only stdio and the command line have")]
    NoWorkspace,
    #[error("the client was not started in one of the `projects` of its policy")]
    OtherProject,
    #[error("the client is not one of the `clients` of its policy")]
    OtherClient,
    #[error("it belongs to another site")]
    OtherSite,
    #[error("its capability is off")]
    CapabilityOff,
    #[error("no capability serves it")]
    Unknown,
}

pub(crate) fn why_refused(rules: &Rules, caller: &Caller) -> Option<Hidden> {
    let listed = |accounts: &[String]| caller.account.as_ref().is_some_and(|account| accounts.contains(account));
    if !rules.public && rules.accounts.is_none() && rules.scopes.0.is_empty() {
        Some(Hidden::OpenToNobody)
    } else if rules.accounts.as_ref().is_some_and(|accounts| !listed(&accounts.0)) {
        Some(Hidden::Account)
    } else if !rules.scopes.0.iter().all(|scope| caller.scopes.contains(scope)) {
        Some(Hidden::Scope)
    } else {
        (rules.tenant_scoped && caller.tenant.is_none()).then_some(Hidden::NoTenant)
    }
}

pub(crate) fn why_hidden(served: &Served, caller: &Caller, door: Door) -> Option<Hidden> {
    let exposed = |exposure| served.policy.expose.contains(&exposure);
    let lacks_folder = || served.grants.files.iter().any(|grant| grant.below_base(caller).is_none());
    match door {
        Door::Stdio | Door::McpHttp if !exposed(Exposure::Mcp) => Some(Hidden::NotExposedToMcp),
        Door::Http if !exposed(Exposure::Http) => Some(Hidden::NotExposedToHttp),
        Door::McpHttp | Door::Http | Door::Library | Door::Console if served.grants.workspace.is_some() => {
            Some(Hidden::NoWorkspace)
        }
        _ => why_refused(&served.policy.access, caller).or_else(|| lacks_folder().then_some(Hidden::NoFolder)),
    }
}

impl View {
    pub(crate) fn new(credential: Credential, door: Door) -> Self {
        Self { credential, door, site: None, facade: false, trace: None, roots: None, project: None, client: None }
    }

    pub(super) fn why_outside(&self, Audience { projects, clients }: &Audience) -> Option<Hidden> {
        let is_within = |own: &Arc<Path>| projects.iter().any(|project| own.starts_with(project));
        if !projects.is_empty() && !self.project.as_ref().is_some_and(is_within) {
            return Some(Hidden::OtherProject);
        }
        let is_other = |own: &Arc<str>| !clients.is_empty() && clients.iter().all(|client| **client != **own);
        self.client.as_ref().is_some_and(is_other).then_some(Hidden::OtherClient)
    }

    pub(crate) fn hides(&self, served: &Served, caller: &Caller) -> Option<Hidden> {
        match &self.site {
            Some(site) if *site != served.capability => Some(Hidden::OtherSite),
            _ => self.why_outside(&served.policy.audience).or_else(|| why_hidden(served, caller, self.door)),
        }
    }

    pub(crate) fn shows(&self, served: &Served, caller: &Caller) -> bool {
        self.hides(served, caller).is_none()
    }

    /// The tools that this caller has, in the order of their names.
    pub(crate) fn visible(&self, snapshot: &Snapshot, caller: &Caller) -> Vec<Arc<Served>> {
        snapshot.tools.values().filter(|served| self.shows(served, caller)).cloned().collect()
    }

    /// With their completions. The facade has none.
    pub(crate) fn resources_and_prompts<'a>(
        &self,
        snapshot: &'a Snapshot,
        caller: &Caller,
    ) -> impl Iterator<Item = &'a Arc<Served>> {
        snapshot.resources_and_prompts.values().filter(|served| !self.facade && self.shows(served, caller))
    }

    pub(crate) fn find<'a>(
        &self,
        snapshot: &'a Snapshot,
        caller: &Caller,
        feature: Option<Feature>,
        name: &str,
    ) -> Result<&'a Arc<Served>, Hidden> {
        match snapshot.find(feature, name) {
            Some(served) => self.hides(served, caller).map_or(Ok(served), Err),
            None if snapshot.broken().any(|(capability, _)| may_serve(capability, name)) => Err(Hidden::CapabilityOff),
            None => Err(Hidden::Unknown),
        }
    }
}
