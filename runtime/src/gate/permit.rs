//! `Cleared` → `Permit`: a call that may write or has a price is put on disk, and the caller is checked again.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::admit::Slot;
use super::authorize::Authorized;
use super::call::CallState;
use super::clear::Cleared;
use super::preview::Asking;
use super::{Gate, repeat};
use crate::model::Failure;
use crate::provider::{Invocation, Permit};
use crate::store::accounts::Charge;
use crate::store::audit::{Decision, Record};
use crate::store::calls::{Began, Begun, Claim, Running};
use crate::store::keyvalue::KeyTransaction;
use crate::store::tasks::Task;
use crate::{audit, billing};

/// A call that is about to run.
pub(super) struct Permitted {
    pub permit: Permit,
    pub authorized: Authorized,
    pub slot: Slot,
    /// Stops the provider.
    pub stop: CancellationToken,
    pub on_disk: Option<Box<OnDisk>>,
}

/// A call's row in the store, which its end replaces with its record.
pub(super) struct OnDisk {
    pub begun: Begun,
    /// The task that it is, and what ends when that has been cancelled.
    pub task: Option<(Task, BoxFuture<'static, ()>)>,
    _claim: Option<Claim>,
}

impl Permitted {
    pub(super) fn is_on_disk(&self) -> bool {
        self.on_disk.is_some()
    }

    pub(super) fn task(&self) -> Option<&Task> {
        self.on_disk.as_ref()?.task.as_ref().map(|(task, _)| task)
    }
}

fn allow(record: &mut Record, asking: Option<&Asking>) {
    record.decision = Some(Decision::Allowed);
    if let Some(standing) = asking.and_then(|asking| asking.standing.as_ref()) {
        record.standing = Some(standing.id.clone());
        record.approver = Some(standing.by.clone());
    }
}

impl Gate {
    /// `None` if the call must start over.
    pub(super) async fn permit(&self, cleared: Cleared, state: &mut CallState) -> Result<Option<Permitted>, Failure> {
        let (authorized, slot, waited) = cleared.into_parts();
        if waited && !Box::pin(self.still_holds(&authorized, state)).await? {
            return Ok(None);
        }
        let served = authorized.served();
        let charge = self.services.billing.charge(&served.policy, authorized.caller());
        let mut on_disk = None;
        let has_effect = !state.wants_preview();
        if has_effect && (served.tool.kind.writes() || state.call.request_id.is_some() || charge.is_some()) {
            let Some(begun) = Box::pin(self.begin(&authorized, charge, state)).await? else { return Ok(None) };
            on_disk = Some(begun);
        }
        if has_effect {
            allow(&mut state.record, state.asking.as_deref());
        }

        let caller = authorized.caller();
        let keys = |quota| {
            KeyTransaction::new(self.services.store.clone(), &served.capability, caller.tenant.as_deref(), quota)
        };
        let stop = CancellationToken::new();
        #[expect(clippy::disallowed_methods, reason = "this is the last stage")]
        let permit = self.issuer.permit(Invocation {
            capability: served.capability.clone(),
            pin: served.policy.pin.clone(),
            role: served.tool.role.clone(),
            kind: served.tool.kind,
            destructive: served.tool.destructive,
            caller: caller.clone(),
            grants: served.grants.clone(),
            limits: served.policy.limits,
            keys: served.grants.keyvalue.map(keys),
            request_id: state.call.request_id.clone(),
            progress: state.call.progress.take_if(|_| has_effect),
            log: state.call.log.take_if(|_| has_effect),
            asker: state.call.asker.take_if(|_| has_effect),
            outflow: state.outflow.take(),
            span: state.span,
            stop: stop.clone(),
        });
        Ok(Some(Permitted { permit, authorized, slot, stop, on_disk }))
    }

    /// Checks the caller again, its standing approval, and whether the tool is still served as it was.
    async fn still_holds(&self, authorized: &Authorized, state: &mut CallState) -> Result<bool, Failure> {
        let CallState { call, asking, .. } = state;
        if let Some(used) = asking.as_ref().and_then(|asking| asking.standing.as_ref())
            && !self.services.store.standing_of(&used.owner).await?.iter().any(|standing| standing.id == used.id)
        {
            return Ok(false);
        }
        self.check_entitled(authorized).await?;
        let caller = self.services.identity.identify_afresh(&call.view.credential).await?;
        let snapshot = self.services.catalog.snapshot_for(&caller).await?;
        let now = call.view.find(&snapshot, &caller, call.feature, &call.tool);
        Ok(now.is_ok_and(|now| Arc::ptr_eq(now, authorized.served())))
    }

    /// Stores the call, claims its request id and reserves its price. `None` if it must start over.
    async fn begin(
        &self,
        authorized: &Authorized,
        charge: Option<Charge>,
        state: &mut CallState,
    ) -> Result<Option<Box<OnDisk>>, Failure> {
        let store = &self.services.store;
        let task =
            state.call.task.as_ref().map(|wish| self.services.tasks.new_task(state.id(), &state.call.tool, wish));
        let claim = store.claim(state.id());
        let mut record = Record { task: task.is_some().then_some(true), ..state.record.clone() };
        allow(&mut record, state.asking.as_deref());
        let running = Running {
            id: state.id().into(),
            process: store.process().into(),
            record,
            owner: authorized.caller().owner(),
            request: state.call.request_id.clone().map(|id| (id, state.record.input_digest())),
            task: task.is_some(),
            charge,
        };
        let (begun, began) = store.begin(running, task.as_ref()).await;
        match began {
            Ok(Began::Yes) => {}
            Ok(Began::Repeated) => return Ok(None),
            Ok(Began::Unpaid) => return Err(billing::too_few_credits(&authorized.served().policy)),
            Ok(Began::Full) => return Err(repeat::too_much_kept()),
            Err(error) => {
                // A store that was only slow would otherwise show a call that never ran as interrupted.
                self.services.shutdown.calls.spawn(self.withdraw(begun, claim));
                return Err(audit::unaudited(&error.0));
            }
        }
        // The caller or the policy may have changed while the row was written.
        let holds = self.still_holds(authorized, state).await;
        if holds != Ok(true) {
            let withdrawing = self.services.shutdown.calls.spawn(self.withdraw(begun, claim));
            // A new start must not meet the old row. A refusal need not wait for a store that is away.
            holds?;
            let _ = withdrawing.await;
            return Ok(None);
        }
        state.record.task = begun.call.record.task;
        let changes = state.call.task.as_ref().and_then(|wish| wish.changes.clone());
        let task = task.zip(begun.call.owner.clone()).map(|(task, owner)| {
            let cancelled = self.services.tasks.track(owner, task.clone(), &mut state.call.progress, changes);
            (task, Box::pin(cancelled) as BoxFuture<'static, ()>)
        });
        Ok(Some(Box::new(OnDisk { begun, task, _claim: claim })))
    }

    /// Takes back the row of a call that has not run, however long the store is away.
    fn withdraw(&self, begun: Begun, claim: Option<Claim>) -> impl Future<Output = Option<()>> + use<> {
        let store = self.services.store.clone();
        self.services.shutdown.halt.clone().run_until_cancelled_owned(async move {
            while store.withdraw(&begun.call).await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            drop(claim);
        })
    }
}
