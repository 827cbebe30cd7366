//! What only the operator may do at the console.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Gate;
use crate::catalog::{CHANGED, State, unless_changed};
use crate::config::{Document, PolicyEdit, check_name};
use crate::model::{Caller, Code, Failure};
use crate::platform;
use crate::store::audit::Record;
use crate::store::{Store, Transaction};

/// How long an edit's answer waits for the catalog to serve it.
const RELOAD: Duration = Duration::from_secs(3);

/// Proof that the operator is signed in. Only [`Gate::operator`] makes one.
pub(crate) struct Operator {
    gate: Arc<Gate>,
    name: String,
}

impl Gate {
    pub(crate) async fn operator(self: &Arc<Self>, session: &str) -> Result<Operator, Failure> {
        let approver = self.approver(session).await?;
        if !approver.operator {
            return Err(Failure::new(Code::Forbidden, "an approver may only decide calls. Ask the operator."));
        }
        Ok(Operator { gate: self.clone(), name: approver.name })
    }
}

impl Operator {
    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub(crate) fn store(&self) -> &Store {
        &self.gate.store
    }

    pub(crate) async fn offer_pairing(&self, caller: Caller, lifetime: Option<Duration>) -> Result<Value, Failure> {
        self.gate.offer_pairing(caller, lifetime).await
    }

    /// Changes a policy's file, audits `what` was changed, and waits for it to be served.
    pub(crate) async fn edit_policy(
        &self,
        name: &str,
        what: &str,
        change: impl FnOnce(&mut PolicyEdit) + Send + 'static,
    ) -> Result<(), Failure> {
        let snapshot = self.gate.catalog.snapshot().await;
        let state = snapshot.capabilities.get(name).filter(|_| check_name(name).is_ok());
        let state =
            state.ok_or_else(|| Failure::new(Code::NotFound, "there is no such capability. Reload the page."))?;
        self.gate.recorder.check().await?;
        let home = self.gate.catalog.home().clone();
        let path = home.policy(name);
        let writing = tokio::task::spawn_blocking(move || {
            let before = Document::read(&path)?;
            let mut policy = PolicyEdit::of(&before)?;
            change(&mut policy);
            let text = policy.text();
            if text != before.text {
                anyhow::ensure!(
                    unless_changed(&home, &before, || platform::write_atomically(&path, text.as_bytes()))?,
                    CHANGED
                );
            }
            Ok(text != before.text)
        });
        let written = writing.await.unwrap_or_else(|error| Err(error.into()));
        if !written.map_err(|error| Failure::new(Code::Conflict, format!("{error:#}")))? {
            return Ok(());
        }
        let mut transaction = Transaction::new();
        transaction.record(&Record {
            approver: Some(self.name.clone()),
            reason: Some(format!("{name}: {what}")),
            ..Record::event("policy_edited")
        });
        self.store().commit(transaction).await?;
        let is_same = |now: &State| match (now, state) {
            (State::Serving(now), State::Serving(before)) => Arc::ptr_eq(now, before),
            (now, before) => std::mem::discriminant(now) == std::mem::discriminant(before),
        };
        let mut changes = self.gate.catalog.changes();
        let served =
            changes.wait_for(|now| !now.as_ref().and_then(|now| now.capabilities.get(name)).is_some_and(is_same));
        let _ = tokio::time::timeout(RELOAD, served).await.map(drop);
        Ok(())
    }
}
