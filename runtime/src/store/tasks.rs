//! Tasks: jobs whose caller comes back for the outcome. Every key starts with the owner, so to
//! anyone else a task does not exist.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::decode;
use super::{Store, StoreError};
use crate::model::{Caller, Code, Outcome, Progress, id};

const TASKS: &str = "task/";
/// How often a task that reports no progress is written down as alive.
const ALIVE_MS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Working,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub id: String,
    pub tool: String,
    pub status: Status,
    pub created_ms: u64,
    pub updated_ms: u64,
    /// How long it is kept after it ends.
    pub ttl_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    /// Why it has not started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// `None` while it waits for approval, or if it never had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_ms: Option<u64>,
    /// If it was cut off: when it was last known to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alive_ms: Option<u64>,
}

impl Task {
    pub(crate) fn new(id: String, tool: String, ttl_ms: u64) -> Self {
        let now = id::now_ms();
        Self {
            id,
            tool,
            status: Status::Working,
            created_ms: now,
            updated_ms: now,
            ttl_ms,
            progress: None,
            error: None,
            note: None,
            started_ms: Some(now),
            alive_ms: None,
        }
    }

    pub(super) fn end(&mut self, error: Option<Code>) {
        self.status = match error {
            None => Status::Completed,
            Some(Code::Cancelled) => Status::Cancelled,
            Some(_) => Status::Failed,
        };
        self.error = error;
        self.alive_ms = (error == Some(Code::Interrupted)).then_some(self.updated_ms);
        self.note = None;
        self.updated_ms = id::now_ms();
    }

    /// Without its wait for approval, and without any time in which no process ran it.
    pub(crate) fn ran_ms(&self) -> Option<u64> {
        let until =
            if self.status == Status::Working { id::now_ms() } else { self.alive_ms.unwrap_or(self.updated_ms) };
        Some(until.saturating_sub(self.started_ms?))
    }

    fn is_expired(&self) -> bool {
        self.status != Status::Working && self.updated_ms.saturating_add(self.ttl_ms) <= id::now_ms()
    }
}

pub(super) fn task_key(owner: &str, id: &str) -> String {
    format!("{TASKS}{owner}/{id}")
}

pub(super) fn outcome_key(owner: &str, id: &str) -> String {
    format!("outcome/{owner}/{id}")
}

impl Store {
    pub(crate) async fn task(&self, owner: &str, id: &str) -> Result<Option<Task>, StoreError> {
        Ok(self.row::<Task>(&task_key(owner, id)).await?.0.filter(|task| !task.is_expired()))
    }

    /// How a task ended. A cancelled one has no outcome until its guest has stopped.
    pub(crate) async fn task_outcome(&self, owner: &str, id: &str) -> Result<Option<Outcome>, StoreError> {
        self.outcome_at(&outcome_key(owner, id)).await
    }

    /// A page of the owner's tasks, oldest first, and the id that the next page comes after.
    pub(crate) async fn tasks(
        &self,
        owner: &str,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<Task>, Option<String>), StoreError> {
        let rows = self.scan(&task_key(owner, ""), &task_key(owner, after), limit, true).await?;
        let mut tasks = rows.iter().map(|(key, value)| decode(key, value)).collect::<Result<Vec<Task>, _>>()?;
        let next = tasks.last().filter(|_| rows.len() == limit).map(|task| task.id.clone());
        tasks.retain(|task| !task.is_expired());
        Ok((tasks, next))
    }

    /// How many tasks are stored, and up to `limit` with their owners: working ones, then the newest.
    pub(crate) async fn latest_tasks(&self, limit: usize) -> Result<(usize, Vec<(String, Task)>), StoreError> {
        let mut working: HashSet<String> = self.running_ids().await?.collect();
        working.extend(self.open_approvals().await?.into_iter().map(|approval| approval.id));
        let keys = self.scan_all(TASKS, false).await?;
        let mut keys: Vec<(&str, &str)> =
            keys.iter().filter_map(|(key, _)| key[TASKS.len()..].split_once('/')).collect();
        keys.sort_unstable_by_key(|(_, id)| Reverse((working.contains(*id), *id)));
        let mut tasks = Vec::new();
        for (owner, id) in keys.iter().take(limit) {
            tasks.extend(self.task(owner, id).await?.map(|task| ((*owner).to_owned(), task)));
        }
        Ok((keys.len(), tasks))
    }

    /// Marks a working task as cancelled; the process that runs it sees that and stops the guest.
    /// Returns the task, and whether this call changed it.
    pub(crate) async fn cancel_task(&self, owner: &str, id: &str) -> Result<Option<(Task, bool)>, StoreError> {
        let key = task_key(owner, id);
        self.update(&key, |task: Option<Task>, transaction| {
            let mut task = task.filter(|task| !task.is_expired())?;
            let working = task.status == Status::Working;
            if working {
                task.end(Some(Code::Cancelled));
                let Caller { account, tenant, .. } = Caller::of_owner(owner);
                let record = Record {
                    id: Some(id.into()),
                    account,
                    tenant,
                    tool: Some(task.tool.clone()),
                    ..Record::event("task_cancelled")
                };
                transaction.put(&key, &task).urgent = true;
                // A caller's own cancellation is in the record of its call.
                if self.is_acting() {
                    transaction.record(&record);
                }
            }
            Some((task, working))
        })
        .await
    }

    /// Stores a task's progress, if there is any. Returns whether the task should go on.
    pub(crate) async fn touch_task(
        &self,
        owner: &str,
        id: &str,
        progress: Option<Progress>,
    ) -> Result<bool, StoreError> {
        let key = task_key(owner, id);
        self.update(&key, |task: Option<Task>, transaction| {
            let Some(task) = task.filter(|task| task.status == Status::Working) else { return false };
            let now = id::now_ms();
            let is_stale = task.updated_ms + ALIVE_MS < now;
            let progress = progress.clone().or(task.progress.clone());
            if task.note.is_some() || progress != task.progress || is_stale {
                transaction
                    .put(
                        &key,
                        &Task {
                            progress,
                            note: None,
                            updated_ms: now,
                            started_ms: task.started_ms.or(Some(now)),
                            ..task
                        },
                    )
                    .durable = false;
            }
            true
        })
        .await
    }
}
