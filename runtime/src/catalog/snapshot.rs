//! What is served at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::config::{Grants, Policy, ToolPolicy};
use crate::model::{Caller, Failure, Feature, Kind, Tool};
use crate::provider::{Confinement, Health, Permit, Provider, Ran, component};
use crate::schema::Validator;
use crate::store::policies::Digests;

/// A tool with all that a call needs, so that a call in flight is untouched by a reload.
pub(crate) struct Served {
    /// What calls and the audit log name it.
    pub name: String,
    /// What MCP lists it as. For a tool the two are the same.
    pub listed_name: String,
    pub capability: Arc<str>,
    pub tool: Tool,
    /// Changes with the policy's text and with the component, or with what a page offers.
    pub revision: Arc<str>,
    pub policy: ToolPolicy,
    pub grants: Arc<Grants>,
    /// The capability's limit on calls at once.
    pub concurrency: u32,
    /// Of its component.
    pub digest: Option<String>,
    pub(super) provider: Arc<dyn Provider>,
    /// Whether it may put questions to the user of the client that calls it.
    pub may_elicit: bool,
    pub input: Validator,
    pub output: Option<Validator>,
    /// The input schema as clients get it.
    pub listed_input: Value,
    /// `None` if nobody has said whether it is destructive.
    pub destructive_hint: Option<bool>,
}

impl Served {
    pub(crate) fn confinement(&self) -> Confinement {
        self.provider.confinement()
    }

    /// Readies its provider for a first call.
    pub(crate) async fn prepare(&self, caller: &Caller) -> Result<(), Failure> {
        if self.provider.is_prepared(caller) { Ok(()) } else { self.provider.prepare(caller).await }
    }

    /// Whether a call depends on where its client works: through `{workspace}`, or the roots that a server is told.
    pub(crate) fn wants_workspace(&self) -> bool {
        self.grants.workspace.is_some() || (!self.grants.files.is_empty() && !self.confinement().is_per_call())
    }

    pub(crate) fn call(&self, permit: Permit, input: Value) -> impl Future<Output = Ran> {
        self.provider.call(permit, input)
    }

    pub(crate) async fn preview(&self, permit: Permit, input: Value) -> Ran {
        self.provider.preview(permit, input).await
    }

    /// Why a call of it cannot run in an overlay before it is approved, if so.
    pub(crate) fn why_no_preview(&self) -> Option<&'static str> {
        match self.tool.kind {
            _ if !self.confinement().is_per_call() => Some("it is not a component"),
            _ if !self.grants.network.is_empty() => Some("it can reach the network"),
            Kind::Action => None,
            _ => Some("it is not an action"),
        }
    }

    pub(crate) fn has_private_results(&self) -> bool {
        let network = &self.grants.network;
        let only_browses = !network.is_empty() && network.iter().all(|grant| grant.rule.is_every_host());
        self.policy.private_results.unwrap_or_else(|| match self.confinement() {
            Confinement::Component => self.grants.has_private_data(),
            Confinement::Confined(_) => self.grants.has_private_data() || !only_browses,
            Confinement::Unconfined | Confinement::Remote | Confinement::Page => true,
        })
    }

    /// Whether a call of it may answer `pending_approval`.
    pub(crate) fn may_wait(&self) -> bool {
        self.policy.approval
            || self.grants.network.iter().any(|grant| grant.after_private == crate::config::AfterPrivate::Ask)
    }

    /// Whether a call of it can be a task: it is a job, or waits for approval.
    pub(crate) fn takes_tasks(&self) -> bool {
        self.tool.kind == Kind::Job || self.policy.approval
    }

    /// Whether it may reach beyond this machine.
    pub(crate) fn is_open_world(&self) -> bool {
        !self.confinement().is_sandboxed() || !self.grants.network.is_empty() || !self.grants.sockets.is_empty()
    }

    /// Whether a client that has listed one need not list again for the other.
    pub(crate) fn is_listed_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.name == other.name
                && self.tool == other.tool
                && self.destructive_hint == other.destructive_hint
                && self.is_open_world() == other.is_open_world()
                && (self.policy.approval, self.policy.price, &self.policy.entitlement)
                    == (other.policy.approval, other.policy.price, &other.policy.entitlement)
                && self.policy.description == other.policy.description)
    }
}

pub(crate) struct Capability {
    pub keeps_state: Vec<String>,
    pub description: String,
    pub policy: Arc<Policy>,
    /// Of its component.
    pub digest: Option<String>,
    pub tools: Vec<Arc<Served>>,
    /// With their completions.
    pub resources_and_prompts: Vec<Arc<Served>>,
    /// Resources that the policy turns off, which no template may then serve.
    pub(super) turned_off: Vec<Tool>,
    /// Why some of its listed tools are off.
    pub problems: Vec<String>,
    pub(super) provider: Arc<dyn Provider>,
}

impl Capability {
    pub(crate) fn confinement(&self) -> Confinement {
        self.provider.confinement()
    }

    pub(crate) fn health(&self) -> Option<Health> {
        self.provider.health()
    }

    /// Everything that keeps some of its tools from being called just now.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let down = if let Some(Health::Down(why)) = self.health() { Some(why) } else { None };
        down.into_iter().chain(self.problems.iter().cloned()).collect()
    }
}

#[derive(Clone)]
pub(crate) enum State {
    Serving(Arc<Capability>),
    Disabled,
    /// Why it is off, and what to do.
    Broken(String),
}

#[derive(Default)]
pub(crate) struct Snapshot {
    pub capabilities: BTreeMap<String, State>,
    pub tools: BTreeMap<String, Arc<Served>>,
    /// With their completions.
    pub resources_and_prompts: BTreeMap<String, Arc<Served>>,
    /// Why a server must not start: an upstream that is not optional is down or has changed.
    pub fatal: Option<String>,
    /// Why the folder of capabilities could not be listed, in which case these are the last known ones.
    pub unlisted: Option<String>,
    /// Capabilities that serve as they last did, since their files could not be read again.
    pub unread: usize,
    /// Of every policy that has been read, whether or not it serves.
    pub policies: Digests,
    pub loaded_ms: u64,
}

impl Snapshot {
    /// Whether a capability is gone or turned off, or has another policy or component than in this revision.
    pub(crate) fn has_replaced(&self, capability: &str, revision: &str) -> bool {
        match self.capabilities.get(capability) {
            Some(State::Serving(own)) => own.tools.iter().any(|tool| *tool.revision != *revision),
            // Perhaps only in this process, which may lack a variable.
            Some(State::Broken(_)) => false,
            Some(State::Disabled) | None => self.unlisted.is_none() && self.fatal.is_none(),
        }
    }

    pub(crate) fn of(states: impl Iterator<Item = (String, State)>) -> Self {
        let mut snapshot = Self { loaded_ms: crate::model::id::now_ms(), ..Self::default() };
        for (name, mut state) in states {
            if let State::Serving(capability) = &state {
                let mut all = capability.tools.iter().chain(&capability.resources_and_prompts);
                match all.find_map(|own| {
                    Some((own, snapshot.tools.get(&own.name).or(snapshot.resources_and_prompts.get(&own.name))?))
                }) {
                    Some((ours, theirs)) => state = State::Broken(clash(ours, theirs)),
                    None => {
                        let entry = |served: &Arc<Served>| (served.name.clone(), served.clone());
                        snapshot.tools.extend(capability.tools.iter().map(entry));
                        snapshot.resources_and_prompts.extend(capability.resources_and_prompts.iter().map(entry));
                    }
                }
            }
            snapshot.capabilities.insert(name, state);
        }
        snapshot
    }

    pub(crate) fn serving(&self) -> impl Iterator<Item = (&str, &Capability)> {
        self.capabilities.iter().filter_map(|(name, state)| match state {
            State::Serving(capability) => Some((name.as_str(), &**capability)),
            _ => None,
        })
    }

    /// Each trouble of a capability that still serves.
    pub(crate) fn troubles(&self) -> impl Iterator<Item = (&str, String)> {
        self.serving()
            .flat_map(|(name, capability)| capability.troubles().into_iter().map(move |trouble| (name, trouble)))
    }

    /// `None` finds a tool, a resource or a prompt alike.
    pub(super) fn find(&self, feature: Option<Feature>, name: &str) -> Option<&Arc<Served>> {
        let found = self.tools.get(name).or_else(|| self.resources_and_prompts.get(name));
        found.filter(|served| feature.is_none_or(|feature| served.tool.role.feature() == feature))
    }

    /// Whether nothing is known of the capabilities, which is not the same as there being none.
    pub(super) fn is_unknown(&self) -> bool {
        self.unlisted.is_some() && self.capabilities.is_empty()
    }

    /// Each capability whose copy of a built-in is outdated, with the problem and its fix.
    pub(crate) fn outdated_builtins(&self) -> impl Iterator<Item = (&str, String, String)> {
        self.serving().filter_map(|(name, capability)| {
            let builtin = component::superseded(capability.digest.as_ref()?)?;
            let fix = format!("run `toolcell add builtin:{builtin} --name {name} --yes`, which keeps its grants");
            Some((name, format!("its copy of builtin:{builtin} is outdated"), fix))
        })
    }

    /// Returns once whatever the providers started has ended.
    pub(super) async fn close_providers(&self) {
        futures::future::join_all(self.serving().map(|(_, capability)| capability.provider.close())).await;
    }

    /// Each capability that is off because something is wrong, with the reason.
    pub(crate) fn broken(&self) -> impl Iterator<Item = (&str, &str)> {
        self.capabilities.iter().filter_map(|(name, state)| match state {
            State::Broken(why) => Some((name.as_str(), why.as_str())),
            _ => None,
        })
    }
}

pub(super) fn clash(one: &Served, other: &Served) -> String {
    format!(
        "the tools {:?} of {} and {:?} of {} would both be served as {}\nhelp: rename one, or set `enabled = false` in its [tools] table",
        other.tool.name, other.capability, one.tool.name, one.capability, one.name
    )
}
