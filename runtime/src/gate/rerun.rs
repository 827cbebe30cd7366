//! Running a call again that lost a race for its keys. Keys must be all that it can change, so that its first run leaves nothing.

use serde_json::Value;

use super::Gate;
use super::authorize::Authorized;
use super::call::CallState;
use super::turns::{Place, Turn, Turns};
use crate::model::{Failure, limits};

/// Both are by tenant and capability.
#[derive(Default)]
pub(super) struct Races {
    turns: Turns,
    losers: Turns,
}

#[derive(Default)]
pub(super) struct Racing {
    losses: usize,
    as_loser: Option<Place>,
    turn: Option<Turn>,
    /// Kept while it runs, unless that run is its last.
    pub arguments: Option<Value>,
}

impl Gate {
    /// For as long as a call that has lost is under way, calls take turns. They wait in their slots, which bounds how many do.
    pub(super) async fn join_race(&self, authorized: &Authorized, state: &mut CallState) -> Result<(), Failure> {
        let served = authorized.served();
        let changes_only_keys = served.confinement().is_per_call()
            && served.grants.network.is_empty()
            && !served.grants.files.iter().any(|grant| grant.write);
        // A person has approved one run, and a task has shown its progress.
        if !changes_only_keys || state.call.task.is_some() || state.call.approved.is_some() || state.asking.is_some() {
            state.racing = None;
            return Ok(());
        }
        let racing = state.racing.get_or_insert_default();
        let keys = (authorized.caller().tenant.clone(), served.capability.clone());
        if racing.losses > 0 {
            racing.as_loser.get_or_insert_with(|| self.races.losers.place(keys.clone()));
        }
        if racing.turn.is_none() && self.races.losers.is_wanted(&keys) {
            let turn = tokio::time::timeout(self.admission.patience, self.races.turns.place(keys).turn());
            racing.turn = self.unless_stopped(&state.call.cancel, async { Ok(turn.await.ok()) }).await?;
        }
        let may_rerun = racing.losses < limits::RERUNS && state.started.elapsed() < served.policy.limits.timeout;
        racing.arguments = may_rerun.then(|| state.call.arguments.clone());
        Ok(())
    }
}

impl CallState {
    pub(super) fn may_rerun(&self) -> bool {
        self.racing.as_ref().is_some_and(|racing| racing.arguments.is_some())
    }

    /// Makes it as it was before it ran.
    pub(super) fn start_over(&mut self) {
        if let Some(racing) = &mut self.racing {
            racing.losses += 1;
            racing.turn = None;
            self.call.arguments = racing.arguments.take().unwrap_or_default();
        }
        self.record.decision = Some(crate::store::audit::Decision::Refused);
        self.has_waited = true;
    }
}
