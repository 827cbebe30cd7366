//! The one path that every call takes. `pipeline.rs` has it from top to bottom:
//!
//! `Call` → `Authorized` → `Cleared` → `Permit`, answering `Done`, `Task` or `AwaitingApproval`.

mod admit;
mod authorize;
mod call;
mod clear;
mod facade;
mod host_tools;
mod outflow;
mod permit;
mod pipeline;
mod preview;
mod repeat;
mod rerun;
mod run;
mod turns;
mod validate;

use std::sync::Arc;

use self::admit::Admission;
pub(crate) use self::call::{Answer, Call, Done};
use self::facade::Revisions;
pub(crate) use self::facade::{DESCRIBE_TOOL, ENTRIES, INVOKE_TOOL};
pub(crate) use self::host_tools::LONGEST_WAIT_SECONDS;
use crate::approvals::ApprovalDesk;
use crate::audit::Audit;
use crate::billing::Billing;
use crate::budgets::Budgets;
use crate::catalog::Catalog;
use crate::config::Settings;
use crate::identity::Identity;
use crate::model::Shutdown;
use crate::overlay::Landings;
use crate::provider::Issuer;
use crate::store::Store;
use crate::tasks::Tasks;

/// What the stages ask.
pub(crate) struct Services {
    pub identity: Arc<Identity>,
    pub catalog: Arc<Catalog>,
    pub billing: Arc<dyn Billing>,
    pub approvals: Arc<dyn ApprovalDesk>,
    pub tasks: Arc<Tasks>,
    pub audit: Arc<Audit>,
    pub budgets: Arc<Budgets>,
    pub landings: Arc<Landings>,
    pub store: Store,
    pub shutdown: Shutdown,
}

pub(crate) struct Gate {
    services: Services,
    issuer: Issuer,
    admission: Admission,
    revisions: Revisions,
    noted_reads: outflow::NotedReads,
    edit_turns: turns::Turns,
    races: rerun::Races,
}

impl Gate {
    pub(crate) fn new(services: Services, issuer: Issuer, settings: &Settings) -> Self {
        Self {
            services,
            issuer,
            admission: Admission::new(settings),
            revisions: Revisions::default(),
            noted_reads: Default::default(),
            edit_turns: Default::default(),
            races: Default::default(),
        }
    }

    /// How many calls run, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.admission.load()
    }
}
