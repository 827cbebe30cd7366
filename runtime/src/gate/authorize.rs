//! `Call` → `Authorized`: who calls, whether the tool exists for them, and whether the call is well-formed.

use std::pin::pin;
use std::sync::Arc;

use super::call::{CallState, EarlyAnswer};
use super::pipeline::{noting_waits, stopping};
use super::{Call, Done, Gate, validate};
use crate::audit;
use crate::catalog::{Hidden, Served};
use crate::model::{Caller, Code, Failure, Feature, Kind, text};
use crate::provider::page::Page;

/// A well-formed call of a tool that its caller may use.
pub(super) struct Authorized {
    served: Arc<Served>,
    caller: Arc<Caller>,
}

impl Authorized {
    pub(super) fn served(&self) -> &Arc<Served> {
        &self.served
    }

    pub(super) fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    /// Whether a run under the one would reach what a run under the other does.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.served, &other.served) && self.caller.workspace == other.caller.workspace
    }
}

impl Gate {
    pub(super) async fn identify(
        &self,
        CallState { call, record, .. }: &mut CallState,
    ) -> Result<Arc<Caller>, Failure> {
        let caller = self.services.identity.identify_use(&call.view.credential).await?;
        record.account = caller.account.clone();
        record.tenant = caller.tenant.clone();
        record.token = caller.token.clone();
        Ok(caller)
    }

    pub(super) async fn authorize(
        &self,
        caller: &Arc<Caller>,
        state: &mut CallState,
        is_abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Authorized, EarlyAnswer> {
        let Self { services, .. } = self;
        let call = &state.call;
        let (snapshot, waited) =
            noting_waits(pin!(self.unless_stopped(&call.cancel, services.catalog.snapshot_for(caller)))).await;
        let snapshot = snapshot?;
        if waited {
            services.identity.identify_afresh(&call.view.credential).await?;
        }
        if services.shutdown.closing.is_cancelled() {
            return Err(stopping().into());
        }
        let served = match call.view.find(&snapshot, caller, call.feature, &call.tool) {
            Ok(served) => served.clone(),
            Err(_) if caller.page.is_some() && services.catalog.pages.of(caller).is_none() => {
                // It can still be the repeat of a call that ran while the page was open.
                if services.catalog.pages.has_none_for(caller) {
                    validate::request_id(state, caller)?;
                    Box::pin(self.answer_repeat(caller, state, is_abandoned)).await?;
                }
                return Err(Page::not_open().into());
            }
            Err(hidden) => return Err(not_found(call, hidden).into()),
        };
        state.served = Some(served.clone());
        audit::describe(&mut state.record, &served, &state.call.arguments);
        validate::input(&served, &state.call.arguments)?;
        validate::request_id(state, caller)?;
        let caller = match served.wants_workspace() {
            true => Box::pin(self.in_workspace(caller, &served, state)).await?,
            false => caller.clone(),
        };
        let authorized = Authorized { served, caller };
        settle_task(&mut state.call, &authorized)?;
        Ok(authorized)
    }

    /// The caller, with where its client works.
    async fn in_workspace(
        &self,
        caller: &Arc<Caller>,
        served: &Served,
        state: &mut CallState,
    ) -> Result<Arc<Caller>, Failure> {
        let is_needed = served.grants.workspace.is_some();
        let refused = |why: String| {
            Failure::new(Code::Forbidden, why)
                .advice("The user must start the client in a project's folder, or grant a folder by name.")
        };
        let Some(roots) = &state.call.view.roots else {
            return if is_needed { Err(refused("the client has no workspace".into())) } else { Ok(caller.clone()) };
        };
        let (workspace, waited) = noting_waits(pin!(self.unless_stopped(&state.call.cancel, roots.workspace()))).await;
        state.has_waited |= waited;
        let workspace = workspace?;
        served.grants.check_workspace(&workspace.folder).map_err(refused)?;
        state.record.workspace = is_needed.then(|| workspace.folder.display().to_string());
        Ok(Arc::new(Caller { workspace: Some(workspace), ..Caller::clone(caller) }))
    }
}

/// The same answer for a tool that is hidden and for one that does not exist.
fn not_found(call: &Call, hidden: Hidden) -> Done {
    let feature = call.feature.unwrap_or(Feature::Tool);
    let name = text::cut(call.tool.get(feature.key("").len()..).unwrap_or_default(), 80);
    let noun = feature.noun();
    let message = format!("there is no {noun} {name:?}. List the {noun}s to see which there are.");
    Done { hidden: Some(hidden), ..Failure::new(Code::NotFound, message).into() }
}

/// Only an account's job, or its call that waits for approval, can be a task.
/// Any other call is answered inline, if its caller allows.
fn settle_task(call: &mut Call, authorized: &Authorized) -> Result<(), Failure> {
    let waits_as_task = call.task.as_ref().is_some_and(|task| task.waits) && authorized.needs_approval();
    let why = match (authorized.served.tool.kind, &authorized.caller.account) {
        (kind, Some(_)) if kind == Kind::Job || waits_as_task => return Ok(()),
        (Kind::Job, None) => "a task belongs to an account. Send a token, or call without `task`.",
        _ => "only a job can run as a task. Call again without `task`.",
    };
    if call.task.take().is_some_and(|task| task.required) { Err(Failure::new(Code::InvalidInput, why)) } else { Ok(()) }
}
