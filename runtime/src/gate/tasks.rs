//! Tasks, as their owners use them from any process, and as the process that runs one attends to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::call::Passage;
use super::{Call, Credential, Gate};
use crate::model::{Code, Failure, Outcome, Progress, id};
use crate::store::approvals::Stage;
use crate::store::tasks::{Status, Task};

/// How often a running task stores its progress and looks for a cancellation.
const ATTENTION: Duration = Duration::from_millis(200);
/// A finished task is kept at least this long, whatever its caller asks.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const PAGE: usize = 100;

/// Takes a task whenever it changes. It must not block.
pub(crate) type TaskSink = Arc<dyn Fn(Task) + Send + Sync>;

fn no_such_task() -> Failure {
    Failure::new(Code::NotFound, "there is no such task. It may have expired.")
}

impl Gate {
    /// The task that this call is to be, if any.
    pub(super) fn new_task(&self, passage: &Passage) -> Option<Task> {
        let longest = self.settings.mcp.task_ttl.0;
        let ttl = passage.call.task.as_ref()?.ttl.map_or(longest, |ttl| ttl.max(SHORTEST_TTL).min(longest));
        Some(Task::new(passage.record.id.clone()?, passage.call.tool.clone(), id::millis(ttl)))
    }

    /// Routes the call's progress to the store. The future ends when the task has been cancelled.
    pub(super) fn attend_task(
        &self,
        owner: String,
        mut task: Task,
        call: &mut Call,
    ) -> impl Future<Output = ()> + use<> {
        let latest: Arc<Mutex<Option<Progress>>> = Arc::default();
        let (reported, onward) = (latest.clone(), call.progress.take());
        call.progress = Some(Arc::new(move |progress| {
            *reported.lock() = Some(progress.clone());
            onward.iter().for_each(|onward| onward(progress.clone()));
        }));
        let (store, changes) = (self.store.clone(), call.task.as_ref().and_then(|task| task.changes.clone()));
        async move {
            loop {
                tokio::time::sleep(ATTENTION).await;
                let progress = latest.lock().take();
                // While the store is away the task goes on, since its end waits for the store too.
                if store.touch_task(&owner, &task.id, progress.clone()).await == Ok(false) {
                    return;
                }
                if let Some(changes) = changes.as_ref().filter(|_| progress.is_some()) {
                    (task.progress, task.updated_ms) = (progress, id::now_ms());
                    changes(task.clone());
                }
            }
        }
    }

    async fn owner(&self, credential: &Credential) -> Result<String, Failure> {
        self.identify(credential).await?.owner().ok_or_else(no_such_task)
    }

    /// One of the caller's tasks, with its outcome if it has ended.
    pub(crate) async fn task(&self, credential: &Credential, id: &str) -> Result<(Task, Option<Outcome>), Failure> {
        let owner = self.owner(credential).await?;
        let task = self.store.task(&owner, id).await?.ok_or_else(no_such_task)?;
        let outcome = match task.status {
            Status::Working => None,
            Status::Cancelled => Some(Err(Failure::cancelled())),
            _ => Some(self.store.task_outcome(&owner, id).await?.ok_or_else(no_such_task)?),
        };
        Ok((task, outcome))
    }

    /// Waits for one of the caller's tasks to end.
    pub(crate) async fn task_outcome(&self, credential: &Credential, id: &str) -> Result<Outcome, Failure> {
        loop {
            if let (_, Some(outcome)) = self.task(credential, id).await? {
                return Ok(outcome);
            }
            tokio::time::sleep(ATTENTION / 2).await;
        }
    }

    /// Returns the task, and whether it was still working.
    pub(crate) async fn cancel_task(&self, credential: &Credential, id: &str) -> Result<(Task, bool), Failure> {
        let cancelled = self.store.cancel_task(&self.owner(credential).await?, id).await?.ok_or_else(no_such_task)?;
        if let Some(approval) = self.store.approval(id).await?.filter(|approval| approval.stage == Stage::Pending) {
            self.close_undecided(&approval, Failure::cancelled(), "withdrawn").await?;
        }
        Ok(cancelled)
    }

    /// A page of the caller's tasks, and the cursor of the next.
    pub(crate) async fn tasks(
        &self,
        credential: &Credential,
        cursor: &str,
    ) -> Result<(Vec<Task>, Option<String>), Failure> {
        match self.identify(credential).await?.owner() {
            Some(owner) => Ok(self.store.tasks(&owner, cursor, PAGE).await?),
            None => Ok((Vec::new(), None)),
        }
    }
}
