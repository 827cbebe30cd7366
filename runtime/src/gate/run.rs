//! Running a permitted call, under the limits on time and output that hold for every provider.

use std::pin::{Pin, pin};
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::admit::Slot;
use super::call::CallState;
use super::permit::{OnDisk, Permitted};
use super::{Done, Gate, preview, validate};
use crate::budgets::too_much_unread;
use crate::catalog::Served;
use crate::model::{Caller, Code, Failure, Hold, Outcome, Output, Usage, limits};
use crate::overlay::Changes;
use crate::provider::Ran;
use crate::store::audit::Record;
use crate::store::keyvalue::KeyTransaction;

impl Gate {
    /// `None` if the call is to start over.
    pub(super) async fn run(&self, permitted: Permitted, state: &mut CallState) -> Option<Done> {
        let Permitted { permit, authorized, mut slot, stop, mut on_disk } = permitted;
        let served = authorized.served();
        #[cfg(test)]
        crate::model::faults::panic_if_due(&served.name);
        let mut folders = Vec::new();
        let Ran { mut outcome, usage, printed, keys, held, .. } = match state.take_proposal() {
            Some(proposal) => {
                let ran;
                (ran, folders) = preview::take_up(permit, *proposal);
                ran
            }
            None => {
                let running = pin!(served.call(permit, state.call.arguments.take()));
                let ran = self.supervise(running, served, &stop, state, on_disk.as_deref_mut()).await;
                Ran { outcome: validate::output(served, ran.outcome), ..ran }
            }
        };
        if let Some(held) = held.filter(|_| !stop.is_cancelled()) {
            outcome = Box::pin(self.ask_about(&held, &authorized, state)).await.map_or(outcome, Err);
        }
        let room = self.make_room(&mut outcome, authorized.caller(), state, &mut slot, on_disk.is_some()).await;
        drop(slot);

        log(served, &usage, &printed);
        note_usage(usage, &mut state.record);
        if let Some(on_disk) = on_disk {
            outcome = Box::pin(self.land_and_finish(on_disk, outcome, folders, keys, state)).await?;
        }
        Some(Done { ran: true, room, ..outcome.into() })
    }

    /// Waits for a provider, and stops it if there is a reason to.
    pub(super) async fn supervise(
        &self,
        mut running: Pin<&mut impl Future<Output = Ran>>,
        served: &Served,
        stop: &CancellationToken,
        state: &mut CallState,
        on_disk: Option<&mut OnDisk>,
    ) -> Ran {
        let deadline = Instant::now() + served.policy.limits.timeout;
        tokio::select! {
            biased;
            ran = &mut running => ran,
            reason = async { Box::pin(self.reason_to_stop(served, deadline, state, on_disk)).await } => {
                stop.cancel();
                let ran = running.await;
                Ran { outcome: ran.outcome.map_err(|own| if own.code == Code::Cancelled { reason } else { own }), ..ran }
            }
        }
    }

    async fn reason_to_stop(
        &self,
        served: &Served,
        deadline: Instant,
        state: &mut CallState,
        on_disk: Option<&mut OnDisk>,
    ) -> Failure {
        let cancel = state.call.cancel.clone();
        let cancelled = async {
            match on_disk.and_then(|on_disk| on_disk.task.as_mut()) {
                Some((_, cancelled)) => cancelled.await,
                None => cancel.cancelled().await,
            }
        };
        // A task belongs to its account, and so outlives a short-lived token.
        let lapsed = self.services.identity.lapsed(&state.call.view.credential, state.call.task.is_none());
        let runs_elsewhere = !served.confinement().is_per_call();
        tokio::select! {
            () = cancelled => Failure::cancelled(),
            () = tokio::time::sleep_until(deadline.into()) => Failure::timeout(served.policy.limits.timeout, runs_elsewhere),
            failure = lapsed => failure.advice("The call was stopped part-way, so check before repeating it."),
            () = self.services.shutdown.halt.cancelled() => Failure::interrupted(),
        }
    }

    /// Waits until the caller has read enough of its earlier answers to be given this one.
    async fn make_room(
        &self,
        outcome: &mut Outcome,
        caller: &Caller,
        state: &mut CallState,
        slot: &mut Slot,
        is_on_disk: bool,
    ) -> Option<Hold> {
        // A result is sent both as a tree and as text.
        let cost = 2 * outcome.as_ref().map_or(0, Output::cost);
        if cost <= limits::SMALL_MESSAGE_BYTES || state.call.task.is_some() {
            return None;
        }
        let mut room = self.services.budgets.for_answer(state.call.view.door, caller);
        slot.leave_tool();
        let growing = self.services.shutdown.halt.run_until_cancelled(room.grow_in_turn(cost, self.admission.patience));
        match Box::pin(growing).await {
            Some(true) => {}
            // What has had an effect or a price is never dropped.
            _ if is_on_disk => room.set(cost),
            _ => *outcome = Err(too_much_unread()),
        }
        Some(room)
    }

    /// Changes that were approved as a diff stand or fall with the call's end.
    async fn land_and_finish(
        &self,
        mut on_disk: Box<OnDisk>,
        outcome: Outcome,
        folders: Vec<Changes>,
        keys: Option<KeyTransaction>,
        state: &mut CallState,
    ) -> Option<Outcome> {
        if folders.is_empty() {
            return self.finish(on_disk, outcome, keys, state).await;
        }
        let landings = &self.services.landings;
        let landing = match landings.land(&on_disk.begun.call.id, folders).await {
            Ok(landing) => landing,
            Err(failure) => return self.finish(on_disk, Err(failure), None, state).await,
        };
        on_disk.begun.is_landing = landing.is_some();
        let outcome = self.finish(on_disk, outcome, keys, state).await;
        if let Some(landing) = landing {
            landings.settle(landing).await;
        }
        outcome
    }

    /// Commits the record, the outcome, the charge and the keys together. Returns the outcome that stands.
    async fn finish(
        &self,
        mut on_disk: Box<OnDisk>,
        outcome: Outcome,
        keys: Option<KeyTransaction>,
        state: &mut CallState,
    ) -> Option<Outcome> {
        let store = &self.services.store;
        let begun = &mut on_disk.begun;
        state.note_duration();
        begun.call.record = state.record.clone();
        let outcome = store.finish(begun, outcome, keys.as_ref(), state.may_rerun()).await.unwrap_or_else(|error| {
            // The call's row stays, and becomes an `interrupted` record once the store is back.
            let message = format!("the call ran, but its end could not be recorded: {error}. Its effect is unknown; check before calling again.");
            Some(Err(Failure::new(Code::Interrupted, message)))
        })?;
        state.record.credits = begun.call.record.credits.filter(|_| outcome.is_ok());
        let changes = state.call.task.as_ref().and_then(|wish| wish.changes.clone());
        if let Some((changes, owner)) = changes.zip(begun.call.owner.as_ref())
            && let Ok(Some(task)) = store.task(owner, &begun.call.id).await
        {
            changes(task);
        }
        Some(outcome)
    }
}

/// Tells the operator what the call printed and was denied.
fn log(served: &Served, usage: &Usage, printed: &str) {
    let tool = served.name.as_str();
    if !printed.is_empty() {
        tracing::info!(tool, "{tool} printed:\n| {}", printed.replace('\n', "\n| "));
    }
    usage.accesses.log_denials(tool);
}

pub(super) fn note_usage(usage: Usage, record: &mut Record) {
    record.fuel = usage.fuel;
    record.peak_memory = usage.peak_memory;
    record.set_accesses(usage.accesses);
}
