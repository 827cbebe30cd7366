//! An upstream as its policy describes it, and as this machine holds it to that.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::target::Target;
use super::{Installation, Login, Session, ToolList};
use crate::config::{Executable, Grants, Home, Policy, UpstreamConfig};
use crate::confine::{Confiner, Tier};
use crate::grants::CallGrants;
use crate::model::{Accesses, Caller, Code, Failure, Kind, Workspace};
use crate::provider::{Confinement, RecordSink};

pub(crate) struct Server {
    pub name: Arc<str>,
    pub config: Arc<UpstreamConfig>,
    pub grants: Arc<Grants>,
    pub confinement: Confinement,
    /// Differs once its package has been installed anew.
    installation: Option<(u64, i64, i64)>,
    /// For a remote server.
    pub login: Option<Arc<Login>>,
    pub(super) home: Home,
    pub(super) confiner: Arc<Confiner>,
    pub(super) audit: Option<RecordSink>,
}

impl Server {
    /// Fails if it is to be confined, and this machine cannot enforce its policy.
    pub(crate) async fn new(
        home: &Home,
        name: &str,
        policy: &Policy,
        config: &Arc<UpstreamConfig>,
        confiner: &Arc<Confiner>,
        audit: Option<RecordSink>,
    ) -> Result<Arc<Self>> {
        let confinement = match config.launch() {
            None => Confinement::Remote,
            Some(launch) if !launch.confined || home.unconfined(name).exists() => Confinement::Unconfined,
            Some(_) => {
                let enforce =
                    |tier: Tier| policy.grants.files.iter().try_for_each(|grant| tier.check(grant)).map(|()| tier);
                Confinement::Confined(confiner.tier().await.and_then(enforce).map_err(|why| {
                    anyhow!(
                        "the upstream {name} cannot be confined: {why:#}\nhelp: to give it all of your access instead, run \
                         `toolcell upstream unconfine {name}` for this machine, or set `confined = false` under [upstream]"
                    )
                })?)
            }
        };
        let grants = policy.grants.clone();
        Ok(Arc::new(Self {
            name: name.into(),
            config: config.clone(),
            grants,
            confinement,
            login: Login::of(home, name, config),
            installation: Installation::mark(home, name, config),
            home: home.clone(),
            confiner: confiner.clone(),
            audit,
        }))
    }

    /// Connects once. With no `workspace`, an empty folder stands in for it.
    pub(crate) async fn fetch_tool_list(self: &Arc<Self>, workspace: Option<Workspace>) -> Result<ToolList> {
        let (listed, accesses) = self.observe(workspace, Duration::ZERO).await;
        self.target(Caller::default()).report(accesses);
        listed
    }

    /// As `fetch_tool_list`, with what it reached for until it had run for `linger` more.
    pub(crate) async fn observe(
        self: &Arc<Self>,
        workspace: Option<Workspace>,
        linger: Duration,
    ) -> (Result<ToolList>, Accesses) {
        let workspace = workspace.filter(|workspace| {
            self.grants.workspace.is_some() && self.grants.check_workspace(&workspace.folder).is_ok()
        });
        let target = self.target(Caller { workspace, ..Caller::default() });
        let listed = async {
            let (session, mut offer) = Session::open(&target).await?;
            let [has_resources, has_prompts] = session.offers;
            if has_resources {
                offer.resources = session.list_other("resources/templates/list", "resourceTemplates").await;
                offer.resources.extend(session.list_other("resources/list", "resources").await);
            }
            if has_prompts {
                offer.prompts = session.list_other("prompts/list", "prompts").await;
            }
            tokio::time::sleep(linger).await;
            session.close().await;
            Ok(offer)
        };
        let listed = listed.await.map_err(|why: String| anyhow!("the upstream {} is down: {why}", self.name));
        (listed, target.grants.take_accesses())
    }

    pub(crate) fn wants_sign_in(&self) -> bool {
        self.login.as_ref().is_some_and(|login| login.is_wanted())
    }

    /// The answer to a call that could not be sent.
    pub(super) fn not_reached(&self) -> Failure {
        match self.login.as_ref().filter(|login| login.is_wanted()) {
            Some(login) => Failure::new(Code::Unavailable, format!("the call was not run: {}.", login.advice())),
            None => Failure::new(
                Code::Unavailable,
                "the tool's server cannot be reached, and the call was not sent; Toolcell's log says why. Try again later.",
            ),
        }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.config == other.config
            && self.installation == other.installation
            && self.confinement == other.confinement
            && self.grants.confine_like(&other.grants)
    }

    pub(super) fn target(self: &Arc<Self>, caller: Caller) -> Arc<Target> {
        let grants = CallGrants::new(self.name.clone(), caller.into(), self.grants.clone(), Kind::Action);
        Arc::new(Target {
            server: self.clone(),
            roots: self.roots_for(&grants.caller).into(),
            has_asked_for_roots: false.into(),
            grants: grants.into(),
        })
    }

    pub(super) fn has_roots(&self) -> bool {
        self.confinement.is_sandboxed() && !self.grants.files.is_empty()
    }

    /// The folders that a server is told of when it asks for roots: its own, narrowed to the client's.
    pub(super) fn roots_for(&self, caller: &Caller) -> Vec<PathBuf> {
        let clients = caller.workspace.as_ref().map(|workspace| workspace.roots.as_slice()).unwrap_or_default();
        let mut roots = Vec::new();
        for grant in self.grants.files.iter().filter(|_| self.confinement.is_sandboxed()) {
            let Some((base, below)) = grant.base_for(caller).zip(grant.below_base(caller)) else { continue };
            let host = base.join(below);
            let guest = PathBuf::from(grant.guest_for(Some(caller)));
            if clients.is_empty() || clients.iter().any(|root| host.starts_with(root)) {
                roots.push(guest);
            } else {
                roots.extend(clients.iter().filter_map(|root| Some(guest.join(root.strip_prefix(&host).ok()?))));
            }
        }
        roots
    }

    /// What a person can do about a server that does not start.
    pub(super) fn advice(&self) -> String {
        let name = &self.name;
        match self.config.launch().filter(|_| self.confinement.is_sandboxed()).map(|launch| &launch.executable) {
            None => String::new(),
            Some(Executable::Command(command)) if command.ends_with("npx") || command.ends_with("uvx") => format!(
                "\nhelp: it is confined, and so cannot download itself; run `toolcell add {}:PACKAGE --name {name}`",
                if command.ends_with("npx") { "npm" } else { "pypi" }
            ),
            Some(_) => format!(
                "\nhelp: it is confined, and reaches only what `toolcell grant {name}` allows. Under [upstream], \
                 `trace_files = true` shows the files that it wants, and `confined = false` gives it all of your access"
            ),
        }
    }
}
