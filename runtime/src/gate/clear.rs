//! `Authorized` → `Cleared`: the call is no repeat, can be paid for, has any approval that it needs, and has a slot.

use std::pin::pin;

use super::admit::Slot;
use super::authorize::Authorized;
use super::call::{CallState, EarlyAnswer};
use super::pipeline::noting_waits;
use super::{Answer, Gate};
use crate::approvals::{ApprovalRequest, Clearance};
use crate::model::{Failure, Kind};
use crate::store::audit::Decision;

/// A call that nothing holds back any more.
pub(super) struct Cleared {
    authorized: Authorized,
    slot: Slot,
    /// If so, what it was authorized on may no longer hold.
    waited: bool,
}

impl Cleared {
    pub(super) fn into_parts(self) -> (Authorized, Slot, bool) {
        (self.authorized, self.slot, self.waited)
    }
}

impl Authorized {
    /// Whether this call waits for a person. It is decided here alone.
    pub(super) fn needs_approval(&self) -> bool {
        self.served().policy.approval
    }
}

impl Gate {
    /// Whether a call of this name is sure to be done when it is answered: no task, and nobody to ask.
    pub(crate) fn answers_at_once(&self, tool: &str) -> bool {
        // A page's tools are not in the catalog, so an unknown name may be one that waits.
        let snapshot = self.services.catalog.snapshots.loaded();
        snapshot.is_some_and(|snapshot| {
            snapshot.tools.get(tool).is_some_and(|served| !served.takes_tasks() && !served.may_elicit)
        })
    }

    pub(super) async fn clear(
        &self,
        authorized: Authorized,
        state: &mut CallState,
        is_abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Cleared, EarlyAnswer> {
        let clearing = async {
            self.services.audit.check().await?;
            if state.call.request_id.is_some() {
                Box::pin(self.answer_repeat(authorized.caller(), state, is_abandoned)).await?;
            }
            self.check_entitled(&authorized).await?;
            if authorized.needs_approval() || state.call.approved.is_some() {
                Box::pin(self.check_approved(&authorized, state)).await?;
            } else {
                state.asking = None;
            }
            let is_new = !std::mem::replace(&mut state.is_counted, true);
            let door = state.call.view.door;
            let admitting = pin!(async {
                let slot = self.admit(&authorized, door, is_new).await?;
                authorized.served().prepare(authorized.caller()).await.map(|()| slot)
            });
            let slot = self.unless_stopped(&state.call.cancel, admitting).await?;
            let served = authorized.served();
            if served.grants.keyvalue.is_some() && served.tool.kind.writes() {
                Box::pin(self.join_race(&authorized, state)).await?;
            }
            if served.grants.holds_back() || served.has_private_results() {
                let outflow = Box::pin(self.note_reads(&authorized)).await?;
                // A call that starts over would find its own note.
                state.outflow = state.outflow.take().or(outflow.map(Box::new));
            }
            Ok::<_, EarlyAnswer>(slot)
        };
        let (slot, waited) = noting_waits(pin!(clearing)).await;
        Ok(Cleared { slot: slot?, authorized, waited: waited | std::mem::take(&mut state.has_waited) })
    }

    pub(super) async fn check_entitled(&self, authorized: &Authorized) -> Result<(), Failure> {
        match authorized.served().policy.is_free() {
            true => Ok(()),
            false => self.services.billing.check_entitled(&authorized.served().policy, authorized.caller()).await,
        }
    }

    /// Passes if the call has an approval that still holds, or is to run in an overlay first. Otherwise it asks a person.
    async fn check_approved(&self, authorized: &Authorized, state: &mut CallState) -> Result<(), EarlyAnswer> {
        let served = authorized.served();
        self.services.billing.check_affordable(&served.policy, authorized.caller()).await?;
        if let Some(approved) = &state.call.approved {
            return Ok(approved.check(&served.revision)?);
        }
        let mut asking = state.asking.take().unwrap_or_default();
        asking.preview.take_if(|(then, _)| !then.is_like(authorized));
        let call = &state.call;
        let request = ApprovalRequest {
            served,
            caller: authorized.caller(),
            view: &call.view,
            arguments: &call.arguments,
            arguments_sha256: state.record.arguments_sha256.as_deref(),
            request_id: call.request_id.as_deref(),
            held: None,
            preview: asking.preview.as_ref().map(|(_, preview)| preview),
            task: call
                .task
                .as_ref()
                .filter(|wish| wish.waits)
                .map(|wish| self.services.tasks.new_task(state.id(), &call.tool, wish)),
        };
        let clearance = self.services.approvals.ask(request).await?;
        asking.wants_preview = matches!(clearance, Clearance::PreviewFirst { .. });
        asking.standing = None;
        match clearance {
            Clearance::Given(standing) => {
                asking.standing = standing;
                // It would have been a task only to wait for a person.
                state.call.task.take_if(|wish| !wish.required && served.tool.kind != Kind::Job);
            }
            Clearance::PreviewFirst { may_land: true } if asking.turn.is_none() => {
                let turn = self.edit_turns.place((authorized.caller().owner(), served.capability.clone())).turn();
                let turn = tokio::time::timeout(self.admission.patience, turn);
                asking.turn = self.unless_stopped(&state.call.cancel, async { Ok(turn.await.ok()) }).await?;
            }
            Clearance::PreviewFirst { .. } => {}
            Clearance::Awaiting(awaiting) => {
                state.record.decision = Some(Decision::Pending);
                state.record.approval = awaiting.notice.approval_id().map(String::from);
                return Err(Answer::AwaitingApproval(*awaiting).into());
            }
        }
        state.asking = Some(asking);
        Ok(())
    }
}
