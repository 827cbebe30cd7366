//! Noting who is given private data, and asking a person about a request that it held back.

use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Gate;
use super::authorize::Authorized;
use super::call::CallState;
use crate::approvals::{ApprovalRequest, Clearance};
use crate::grants::{HeldRequest, Outflow};
use crate::model::{Failure, limits};

/// Past this, all are forgotten, and so written again.
const REMEMBERED: usize = 4_096;

/// When this process last wrote down each owner's use of each tool.
#[derive(Default)]
pub(super) struct NotedReads(Mutex<HashMap<(String, String), Instant>>);

impl Gate {
    /// A read is on disk before the tool runs, since its progress and log lines may tell as much as its result.
    pub(super) async fn note_reads(&self, authorized: &Authorized) -> Result<Option<Outflow>, Failure> {
        let served = authorized.served();
        let store = &self.services.store;
        // Anonymous callers cannot be told apart.
        let owner = authorized.caller().owner().unwrap_or_default();
        let mut outflow = None;
        if served.grants.holds_back() {
            let read_from = store.private_reads(&owner).await?;
            outflow = Some(Outflow {
                store: store.clone(),
                owner: owner.clone(),
                read_from,
                is_private: served.has_private_results(),
            });
        }
        let key = (owner, served.name.clone());
        let is_noted =
            || self.noted_reads.0.lock().get(&key).is_some_and(|at| at.elapsed() < limits::PRIVATE_NOTE_TIME);
        if served.has_private_results() && !is_noted() {
            let now = Instant::now();
            store.note_private_read(&key.0, &key.1).await?;
            let mut noted = self.noted_reads.0.lock();
            if noted.len() >= REMEMBERED {
                noted.clear();
            }
            noted.insert(key, now);
        }
        Ok(outflow)
    }

    /// What the call answers in place of its own outcome, if anyone is asked.
    pub(super) async fn ask_about(
        &self,
        held: &HeldRequest,
        authorized: &Authorized,
        state: &mut CallState,
    ) -> Option<Failure> {
        let request = ApprovalRequest {
            served: authorized.served(),
            caller: authorized.caller(),
            view: &state.call.view,
            arguments: &serde_json::json!({"method": held.method, "url": held.url}),
            arguments_sha256: Some(&held.host.digest),
            request_id: None,
            task: None,
            held: Some(held),
            preview: None,
        };
        match self.services.approvals.ask(request).await {
            Ok(Clearance::Awaiting(awaiting)) => Some(awaiting.notice),
            Ok(_) => None,
            Err(failure) => {
                Some(failure.advice("The call ran in part: a request that may carry private data was not sent."))
            }
        }
    }
}
