//! What runs a capability's tools. Each kind has a folder, with a loader and a [`Provider`].

pub(crate) mod component;
pub(crate) mod page;
mod permit;
pub(crate) mod upstream;

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::permit::{Invocation, Issuer, Permit};
use crate::config::{Grants, Home, Policy, Settings};
use crate::confine::{Confiner, Tier};
use crate::model::{Caller, Code, Failure, Outcome, Tool, Usage, limits};
use crate::store::audit::Record;
use crate::store::keyvalue::KeyTransaction;

#[async_trait::async_trait]
pub(crate) trait Provider: Any + Send + Sync {
    /// Runs one call. It must end soon after the permit's `stop` fires, with [`Failure::cancelled`].
    /// The gate applies the limits on time and output.
    async fn call(&self, permit: Permit, input: Value) -> Ran;

    /// As `call`, but against an overlay of its folders, which it returns.
    async fn preview(&self, _: Permit, _: Value) -> Ran {
        Err(Failure::new(Code::Internal, "this tool cannot run without effect.")).into()
    }

    fn confinement(&self) -> Confinement;

    /// Whether a call needs no [`Self::prepare`] first.
    fn is_prepared(&self, _: &Caller) -> bool {
        true
    }

    /// What a first call needs, and should not pay for out of its time limit.
    async fn prepare(&self, _: &Caller) -> Result<(), Failure> {
        Ok(())
    }

    /// `None` if it has nothing that could be down.
    fn health(&self) -> Option<Health> {
        None
    }

    /// Whether its offer has changed since it was loaded.
    fn is_outdated(&self) -> bool {
        false
    }

    /// Returns once whatever it started has ended.
    async fn close(&self) {}
}

/// What holds a provider to its policy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Confinement {
    Component,
    Confined(Tier),
    /// A process with all of the user's access.
    Unconfined,
    Remote,
    Page,
}

impl Confinement {
    /// Whether its grants are all that it can reach.
    pub(crate) fn is_sandboxed(self) -> bool {
        matches!(self, Self::Component | Self::Confined(_))
    }

    /// Whether each call has an instance of its own, which ends with it and writes only if the call may.
    pub(crate) fn is_per_call(self) -> bool {
        self == Self::Component
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Component => "component",
            Self::Confined(_) => "confined",
            Self::Unconfined => "unconfined",
            Self::Remote => "remote",
            Self::Page => "page",
        }
    }

    /// What this machine cannot enforce of the usual promise.
    pub(crate) fn gaps(self, grants: &Grants) -> Vec<&'static str> {
        let gaps = [
            (
                grants.files.iter().any(|grant| grant.write),
                "git's hooks and the clients' project files are not kept read-only",
            ),
            (true, "it can learn whether a path outside its folders exists, with its size and times"),
        ];
        gaps.into_iter()
            .filter(|(applies, _)| *applies && self == Self::Confined(Tier::Landlock))
            .map(|(_, gap)| gap)
            .collect()
    }

    /// What it can reach, if its grants do not say.
    pub(crate) fn reach(self) -> Option<&'static str> {
        match self {
            Self::Component | Self::Confined(_) => None,
            Self::Unconfined | Self::Remote => Some("Anything that its server can: it is not sandboxed."),
            Self::Page => Some("Whatever the page's own function does, as the user signed in there."),
        }
    }
}

pub(crate) enum Health {
    Up,
    /// Why, for the operator.
    Down(String),
}

/// Everything that a call leaves.
pub(crate) struct Ran {
    pub outcome: Outcome,
    pub usage: Usage,
    /// Safe to show on a terminal.
    pub printed: String,
    /// Key-value writes, still to be committed.
    pub keys: Option<KeyTransaction>,
    /// A request that was not sent, since it may have carried private data.
    pub held: Option<Box<crate::grants::HeldRequest>>,
    pub overlay: Option<Box<crate::overlay::Overlay>>,
}

impl From<Outcome> for Ran {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, usage: Usage::default(), printed: String::new(), keys: None, held: None, overlay: None }
    }
}

/// What a loader is given.
pub(crate) struct Load<'a> {
    pub home: &'a Home,
    pub settings: &'a Settings,
    pub name: &'a str,
    pub policy: &'a Policy,
    /// What has served the capability until now.
    pub before: Option<Arc<dyn Provider>>,
    pub occasion: Occasion,
    pub confiner: &'a Arc<Confiner>,
    /// Takes the records of what it does outside any call.
    pub audit: Option<RecordSink>,
}

pub(crate) type RecordSink = Arc<dyn Fn(Record) + Send + Sync>;

impl Load<'_> {
    fn before<P: Provider>(&self) -> Option<&P> {
        (self.before.as_deref()? as &dyn Any).downcast_ref()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// A command loads only once, and so waits for everything.
    Command,
    /// As `Command`, and even what could wait for its first call is started.
    Examination,
    ServerStart,
    Reload,
}

/// What a loader gives.
pub(crate) struct Offer {
    pub provider: Arc<dyn Provider>,
    pub description: String,
    /// Its tools, resources, prompts and completions.
    pub tools: Vec<Tool>,
    /// The digest of its component.
    pub digest: Option<String>,
    /// With the policy's text, this is what an approval is bound to.
    pub revision: String,
    /// Whether it says of each tool if that is destructive. Otherwise only the policy can.
    pub states_effects: bool,
    /// What each pattern in its schemas may compile to.
    pub pattern_bytes: usize,
    /// Whether it checks arguments itself, so that a schema which cannot be compiled need not be.
    pub checks_input: bool,
    /// What it would keep in memory between calls, and so loses.
    pub keeps_state: Vec<String>,
    /// Why some tools are off.
    pub problems: Vec<String>,
    /// Why it is the last good version, and not the one on disk.
    pub stale: Option<anyhow::Error>,
}

impl Offer {
    fn new(provider: impl Provider, tools: Vec<Tool>) -> Self {
        Self {
            provider: Arc::new(provider),
            description: String::new(),
            tools,
            digest: None,
            revision: String::new(),
            states_effects: false,
            pattern_bytes: limits::PATTERN_BYTES,
            checks_input: false,
            keeps_state: Vec::new(),
            problems: Vec::new(),
            stale: None,
        }
    }
}
