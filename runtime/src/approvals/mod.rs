//! Calls that wait for a person: asking, deciding, and starting each that was approved exactly once.

mod ask;
mod decide;
mod listing;
mod resume;
mod shown;
mod standing;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

pub(crate) use self::decide::{Decider, Decision, Lasting};
pub(crate) use self::listing::Listing;
pub(crate) use self::resume::{Approved, Resumed};
pub(crate) use self::standing::{Permission, StandingChoice, end_void, permissions};
use crate::catalog::{Catalog, Served, View};
use crate::grants::HeldRequest;
use crate::identity::{Addresses, Credential, Identity};
use crate::model::{Caller, Code, Failure, Outcome, Shutdown};
use crate::overlay::{Diff, Proposal};
use crate::store::approvals::{Approval, End};
use crate::store::standing::Standing;
use crate::store::tasks::Task;
use crate::store::{Store, StoreError};

/// What the gate asks of a call that needs approval.
#[async_trait::async_trait]
pub(crate) trait ApprovalDesk: Send + Sync {
    async fn ask(&self, request: ApprovalRequest<'_>) -> Result<Clearance, Failure>;

    /// The outcome of one of the caller's approvals, waiting up to `patience` for it.
    async fn outcome(&self, credential: &Credential, id: &str, patience: Duration) -> Outcome;
}

pub(crate) struct ApprovalRequest<'a> {
    pub served: &'a Served,
    pub caller: &'a Caller,
    pub view: &'a View,
    pub arguments: &'a Value,
    pub arguments_sha256: Option<&'a str>,
    pub request_id: Option<&'a str>,
    /// The task that is to wait with it.
    pub task: Option<Task>,
    /// If the call has run, and it is only this request that waits.
    pub held: Option<&'a HeldRequest>,
    /// If the call has run in an overlay.
    pub preview: Option<&'a Preview>,
}

/// What came of running a call in an overlay.
pub(crate) enum Preview {
    Diff(Box<Proposal>, Diff),
    /// Why it gave no diff.
    Unfit(&'static str),
}

pub(crate) enum Clearance {
    /// It may go on now. If it has a diff, that is what lands.
    Given(Option<Box<Standing>>),
    /// Ask again with a preview. If `may_land`, a standing approval could cover that.
    PreviewFirst {
        may_land: bool,
    },
    Awaiting(Box<Awaiting>),
}

/// A call that has been stored for a person to decide.
pub(crate) struct Awaiting {
    /// What a caller without a task is told.
    pub notice: Failure,
    pub task: Option<Task>,
}

/// The host's own tool, which reads the outcome.
pub(crate) const STATUS_TOOL: &str = "toolcell_approval_status";

pub(crate) fn refusal(code: Code, why: &str) -> Failure {
    Failure::new(code, format!("the tool needs a person's approval, {why}"))
}

pub(crate) fn no_such_approval() -> Failure {
    Failure::new(Code::NotFound, "there is no such approval").advice("Its outcome is kept for 24 hours.")
}

pub(crate) struct Approvals {
    store: Store,
    identity: Arc<Identity>,
    catalog: Arc<Catalog>,
    addresses: Arc<Addresses>,
    shutdown: Shutdown,
    /// How long a call waits for a person.
    timeout: Duration,
    decided: Notify,
    /// By owner.
    watchers: Mutex<HashMap<String, Vec<Weak<Notify>>>>,
}

impl Approvals {
    pub(crate) fn new(
        store: Store,
        identity: Arc<Identity>,
        catalog: Arc<Catalog>,
        addresses: Arc<Addresses>,
        shutdown: Shutdown,
        timeout: Duration,
    ) -> Self {
        Self {
            store,
            identity,
            catalog,
            addresses,
            shutdown,
            timeout,
            decided: Notify::new(),
            watchers: Mutex::default(),
        }
    }

    /// Fires when this process opens or ends one of the caller's approvals.
    pub(crate) fn watch(&self, caller: &Caller) -> Arc<Notify> {
        let changed = Arc::<Notify>::default();
        let mut watchers = self.watchers.lock();
        watchers.retain(|_, of_owner| {
            of_owner.retain(|watcher| watcher.strong_count() > 0);
            !of_owner.is_empty()
        });
        watchers.entry(caller.owner().unwrap_or_default()).or_default().push(Arc::downgrade(&changed));
        changed
    }

    fn tell_watchers(&self, approval: &Approval) {
        let watchers = self.watchers.lock();
        watchers
            .get(&approval.owner)
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .for_each(|changed| changed.notify_one());
    }

    async fn expire(&self, approval: &Approval) -> Result<(), StoreError> {
        let what = if approval.host.is_some() { "the request was not sent" } else { "the call had no effect" };
        let expired =
            Failure::new(Code::Rejected, format!("the approval expired, and {what}. Call again to ask anew."));
        self.close_undecided(approval, expired, End::Expired).await
    }

    async fn close_undecided(&self, approval: &Approval, why: Failure, end: End) -> Result<(), StoreError> {
        let event = if end == End::Withdrawn { "withdrawn" } else { "expired" };
        self.store.close_approval(approval, &Err(why), end, Some(&approval.event(event))).await?;
        self.tell_watchers(approval);
        Ok(())
    }
}

/// Who asked for it.
fn credential(approval: &Approval) -> Credential {
    let Approval { token, access_expires_ms, account, tenant, scopes, .. } = approval.clone();
    let caller = Caller { tenant, scopes, ..Caller::new(account) };
    match (token, access_expires_ms) {
        (Some(hash), _) => Credential::Token(hash.into()),
        (None, Some(expires_ms)) => Credential::Until(caller.into(), expires_ms),
        (None, None) => caller.into(),
    }
}

fn changed() -> Failure {
    Failure::new(Code::Rejected, "the approval is void, because the tool or its policy changed meanwhile")
        .advice("Call again to ask anew.")
}

fn void() -> Failure {
    Failure::new(Code::Rejected, "the approval is void: its token has lapsed, or its tool is no longer offered.")
}
