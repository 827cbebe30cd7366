//! Starting what was approved, and ending what has expired or was cut off.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Approvals, changed, credential, void};
use crate::catalog::View;
use crate::model::{Code, Failure, Outcome};
use crate::overlay::Proposal;
use crate::store::StoreError;
use crate::store::approvals::{Approval, ApprovalDetails, End, Stage};
use crate::store::tasks::Task;

/// How often a server looks for what other processes have decided.
const POLL: Duration = Duration::from_secs(1);

/// Proof that a person approved a call of one version of a tool. Only this module makes one.
pub(crate) struct Approved {
    id: String,
    by: String,
    revision: String,
    /// What is to land, in the place of a run.
    proposal: Option<Box<Proposal>>,
}

impl Approved {
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn by(&self) -> &str {
        &self.by
    }

    pub(crate) fn take_proposal(&mut self) -> Option<Box<Proposal>> {
        self.proposal.take()
    }

    pub(crate) fn has_proposal(&self) -> bool {
        self.proposal.is_some()
    }

    pub(crate) fn check(&self, revision: &str) -> Result<(), Failure> {
        if self.revision == revision { Ok(()) } else { Err(changed()) }
    }
}

/// An approved call, to be taken through the whole gate again as its caller, who may have lost the right to it.
pub(crate) struct Resumed {
    pub view: View,
    pub tool: String,
    pub arguments: Value,
    pub request_id: Option<String>,
    pub approved: Approved,
    /// The task that has waited for it, with its owner.
    pub task: Option<(String, Task)>,
}

impl Approvals {
    /// A server's housekeeping. `run` gives a call's outcome, and whether its tool was started. It never ends.
    pub(crate) async fn maintain<F>(self: &Arc<Self>, run: impl Fn(Resumed) -> F + Clone + Send + 'static)
    where
        F: Future<Output = (Outcome, bool)> + Send + 'static,
    {
        loop {
            // If the store is away, the audit says so, and the next round tries again.
            for (approval, by) in self.sweep().await.unwrap_or_default() {
                self.shutdown.calls.spawn(self.clone().resume(approval, by, run.clone()));
            }
            let _ = tokio::time::timeout(POLL, self.decided.notified()).await;
        }
    }

    /// Returns the approvals that are this process's to run, each with its approver.
    async fn sweep(&self) -> Result<Vec<(Approval, String)>, StoreError> {
        let mut due = Vec::new();
        for approval in self.store.open_approvals().await?.into_iter().filter(|approval| !approval.awaits_decision()) {
            let is_own = approval.process == self.store.process();
            if approval.stage != Stage::Pending && !is_own && self.store.is_alive(&approval.process).await {
                continue;
            }
            match approval.stage.clone() {
                Stage::Running { .. } if self.store.is_claimed(&approval.id) => {}
                Stage::Running { .. } => {
                    _ = self.store.close_approval(&approval, &Err(Failure::interrupted()), End::Ran, None).await?
                }
                _ if approval.has_expired() => self.expire(&approval).await?,
                Stage::Approved { by } if !self.shutdown.closing.is_cancelled() => due.push((approval, by)),
                _ => {}
            }
        }
        Ok(due)
    }

    async fn resume<F>(
        self: Arc<Self>,
        approved: Approval,
        by: String,
        run: impl FnOnce(Resumed) -> F,
    ) -> Result<(), StoreError>
    where
        F: Future<Output = (Outcome, bool)>,
    {
        let Some(_claim) = self.store.claim(&approved.id) else { return Ok(()) };
        let Some(ApprovalDetails { arguments, .. }) = self.store.approval_details(&approved.id).await? else {
            return Ok(());
        };
        let proposal = self.store.approval_proposal(&approved.id).await?;
        if proposal.is_some() != approved.has_proposal {
            return self.store.close_approval(&approved, &Err(void()), End::Void, None).await.map(drop);
        }
        let running = Approval {
            stage: Stage::Running { by: by.clone() },
            process: self.store.process().into(),
            ..approved.clone()
        };
        if !self.store.advance_approval(&approved, &running, None).await? {
            return Ok(());
        }
        let Approval { id, door, tool, revision, request_id, workspace, project, .. } = approved;
        let (outcome, ran) = match self.waiting_task(&running).await {
            Ok(task) => {
                let roots = workspace.map(|workspace| Arc::new(workspace) as _);
                let view = View { roots, project: project.map(Into::into), ..View::new(credential(&running), door) };
                run(Resumed {
                    view,
                    tool,
                    arguments,
                    request_id,
                    approved: Approved { id, by, revision, proposal },
                    task,
                })
                .await
            }
            Err(failure) => (Err(failure), false),
        };
        let outcome = outcome.map_err(|failure| match failure.code {
            // The outcome is read later with a valid token, when these codes would seem to refuse that read.
            Code::Unauthenticated | Code::NotFound if !ran => void(),
            Code::RateLimited | Code::Unavailable | Code::PaymentRequired => {
                failure.advice("The approval is used up, so a new call asks anew.")
            }
            _ => failure,
        });
        let end = match &outcome {
            _ if ran => End::Ran,
            // It was a repeat of a call that had run.
            Ok(_) => End::Ran,
            Err(failure) if failure.code == Code::Rejected => End::Void,
            Err(_) => End::NotRun,
        };
        self.store.close_approval(&running, &outcome, end, None).await?;
        self.tell_watchers(&running);
        Ok(())
    }

    /// Fails if the task has been cancelled.
    async fn waiting_task(
        &self,
        Approval { task, owner, id, .. }: &Approval,
    ) -> Result<Option<(String, Task)>, Failure> {
        if !task {
            return Ok(None);
        }
        let is_wanted = self.store.touch_task(owner, id, None).await?;
        let task = self.store.task(owner, id).await?.filter(|_| is_wanted).ok_or_else(Failure::cancelled)?;
        Ok(Some((owner.clone(), task)))
    }
}
