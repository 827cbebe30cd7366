//! Calls that wait for a person. An open one has a row that every process can find; each change of
//! its stage checks that row, so one decision stands and one process runs it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::audit::Record;
use super::calls::{keep, keep_task, kept_key};
use super::interface::{ATTEMPTS, Seen, Verdict, Write, contended, decode};
use super::outflow::HeldHost;
use super::standing::Standing;
use super::tasks::{Status, Task, task_key};
use super::{Store, StoreError, Transaction};
use crate::model::{Code, Door, Failure, Outcome, PageBinding, Workspace, id, json, limits, text};

pub(super) const OPEN: &str = "approval/open/";
const ALL_OPEN: &str = "approval/count";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Pending,
    Approved { by: String },
    Running { by: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub id: String,
    pub stage: Stage,
    /// The process that is to run it while it lives: the one that was asked, or that has taken over.
    pub process: String,
    pub owner: String,
    pub account: String,
    pub tenant: Option<String>,
    pub scopes: Vec<String>,
    /// The hash of the caller's token, which must still hold when the call runs.
    pub token: Option<String>,
    /// When the caller's access token expires, if an OAuth issuer gave that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access_expires_ms: Option<u64>,
    pub door: Door,
    pub tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capability: Option<String>,
    /// The digest of the policy and the component, which must not have changed either.
    pub revision: String,
    pub request_id: Option<String>,
    /// Equal for identical calls.
    pub identity: String,
    pub created_ms: u64,
    pub expires_ms: u64,
    /// Whether a task of the same id waits with it, and ends with it.
    pub task: bool,
    /// The live page that alone may decide it.
    pub page: Option<PageBinding>,
    /// Where it is to run, whichever process runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Workspace>,
    /// Where its client was started, if the tool is only for some projects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<std::path::PathBuf>,
    /// If so, approving it runs nothing, and allows this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HeldHost>,
    /// If so, it has run in an overlay, and approving it lands the proposal that is stored with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_proposal: bool,
}

/// How an approval ends.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    /// It was approved, and its tool was started or its changes were taken up.
    Ran,
    /// It was approved, and then refused.
    NotRun,
    Rejected,
    Expired,
    Void,
    Withdrawn,
    /// Its host was allowed.
    Allowed,
}

/// What is kept, for as long as its outcome, for the people who saw its card.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ended {
    pub approval: Approval,
    pub end: End,
    /// Who decided, if anyone did.
    pub by: Option<String>,
    pub error: Option<(Code, String)>,
}

/// What the person is shown, and what then runs.
#[derive(Serialize, Deserialize)]
pub(crate) struct ApprovalDetails {
    pub arguments: Value,
    pub about: Value,
}

impl Approval {
    pub(crate) fn awaits_decision(&self) -> bool {
        self.stage == Stage::Pending && self.expires_ms > id::now_ms()
    }

    /// A call that was approved long ago must not surprise anyone when a server next starts.
    pub(crate) fn has_expired(&self) -> bool {
        match self.stage {
            Stage::Pending => !self.awaits_decision(),
            Stage::Approved { .. } => self.expires_ms + limits::APPROVED_GRACE_MS <= id::now_ms(),
            Stage::Running { .. } => false,
        }
    }

    pub(crate) fn event(&self, event: &str) -> Record {
        Record {
            approval: Some(self.id.clone()),
            account: Some(self.account.clone()),
            tenant: self.tenant.clone(),
            tool: Some(self.tool.clone()),
            ..Record::event(event)
        }
    }

    fn index_key(&self) -> String {
        format!("approval/identity/{}", self.identity)
    }

    pub(crate) fn approver(&self) -> Option<&String> {
        match &self.stage {
            Stage::Pending => None,
            Stage::Approved { by } | Stage::Running { by } => Some(by),
        }
    }

    fn close(
        &self,
        task: Option<Task>,
        outcome: &Outcome,
        end: End,
        record: Option<&Record>,
        transaction: &mut Transaction,
    ) {
        transaction.urgent = true;
        match task {
            Some(task) if task.status == Status::Cancelled => {
                _ = keep_task(transaction, &self.owner, task, &Err(Failure::cancelled()))
            }
            Some(task) => _ = keep_task(transaction, &self.owner, task, outcome),
            None => {}
        }
        for key in [format!("{OPEN}{}", self.id), details_key(&self.id), proposal_key(&self.id), self.index_key()] {
            transaction.write(key, Write::Delete);
        }
        self.count(transaction, -1);
        let ended = Ended {
            approval: self.clone(),
            end,
            by: record.and_then(|record| record.approver.as_ref()).or(self.approver()).cloned(),
            error: outcome
                .as_ref()
                .err()
                .map(|failure| (failure.code, text::brief(&failure.message, limits::KIB).into())),
        };
        let rows = vec![
            (outcome_key(&self.owner, &self.id), json::to_text(outcome)),
            (ended_key(&self.id), json::to_text(&ended)),
        ];
        keep(transaction, &self.owner, rows, id::millis(limits::REQUEST_ID_TIME));
    }

    fn count(&self, transaction: &mut Transaction, amount: i64) {
        transaction
            .write(format!("{ALL_OPEN}/{}", self.owner), Write::Add { amount, most: limits::APPROVALS_OF_OWNER });
        transaction.write(ALL_OPEN, Write::Add { amount, most: limits::APPROVALS });
    }
}

fn details_key(id: &str) -> String {
    format!("approval/particulars/{id}")
}

fn ended_key(id: &str) -> String {
    format!("approval/ended/{id}")
}

fn proposal_key(id: &str) -> String {
    format!("approval/proposal/{id}")
}

fn outcome_key(owner: &str, id: &str) -> String {
    format!("approval/outcome/{owner}/{id}")
}

impl Store {
    /// Returns the id of this approval, or of an identical one that is open. `None` if too many are,
    /// or the owner has no room for its outcome.
    pub(crate) async fn open_approval(
        &self,
        approval: &Approval,
        details: &ApprovalDetails,
        proposal: Option<&impl Serialize>,
        task: Option<&Task>,
    ) -> Result<Option<String>, StoreError> {
        for _ in 0..ATTEMPTS {
            if let Some(identical) = self.identical_approval(approval).await? {
                return Ok(Some(identical));
            }
            let mut transaction = Transaction::new();
            transaction.check(approval.index_key(), Seen::of(None)).put(approval.index_key(), &approval.id);
            transaction.put(format!("{OPEN}{}", approval.id), approval).put(details_key(&approval.id), details);
            proposal.into_iter().for_each(|proposal| _ = transaction.put(proposal_key(&approval.id), proposal));
            task.into_iter().for_each(|task| _ = transaction.put(task_key(&approval.owner, &task.id), task));
            approval.count(&mut transaction, 1);
            transaction.write(kept_key(&approval.owner), Write::Add { amount: 0, most: limits::KEPT_BYTES });
            match self.commit(transaction).await? {
                Verdict::Committed => return Ok(Some(approval.id.clone())),
                Verdict::Exceeded(_) => return Ok(None),
                Verdict::Changed(_) => {}
            }
        }
        Err(contended())
    }

    /// The id of an open approval of the same call.
    pub(crate) async fn identical_approval(&self, approval: &Approval) -> Result<Option<String>, StoreError> {
        Ok(self.row(&approval.index_key()).await?.0)
    }

    pub(crate) async fn approval_proposal<T: DeserializeOwned>(&self, id: &str) -> Result<Option<T>, StoreError> {
        Ok(self.row(&proposal_key(id)).await?.0)
    }

    /// Oldest first.
    pub(crate) async fn open_approvals(&self) -> Result<Vec<Approval>, StoreError> {
        self.scan_all(OPEN, true).await?.iter().map(|(key, row)| decode(key, row)).collect()
    }

    pub(crate) async fn approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        Ok(self.row(&format!("{OPEN}{id}")).await?.0)
    }

    pub(crate) async fn approval_details(&self, id: &str) -> Result<Option<ApprovalDetails>, StoreError> {
        Ok(self.row(&details_key(id)).await?.0)
    }

    pub(crate) async fn ended_approval(&self, id: &str) -> Result<Option<Ended>, StoreError> {
        Ok(self.row(&ended_key(id)).await?.0)
    }

    pub(crate) async fn approval_outcome(&self, owner: &str, id: &str) -> Result<Option<Outcome>, StoreError> {
        self.outcome_at(&outcome_key(owner, id)).await
    }

    /// Commits what `step` adds, if the approval still stands as it was seen. Returns whether it did.
    async fn step_approval(
        &self,
        seen: &Approval,
        record: Option<&Record>,
        step: impl Fn(&str, Option<Task>, &mut Transaction),
    ) -> Result<bool, StoreError> {
        let key = format!("{OPEN}{}", seen.id);
        let task_key = task_key(&seen.owner, &seen.id);
        for _ in 0..ATTEMPTS {
            let (now, row) = self.row_patiently::<Approval>(&key).await?;
            let (task, task_row) = self.row_patiently(&task_key).await?;
            if !now.is_some_and(|now| now.stage == seen.stage && now.process == seen.process) {
                return Ok(false);
            }
            let mut transaction = Transaction::new();
            step(&key, task, transaction.check(&key, row).check(&task_key, task_row));
            record.into_iter().for_each(|record| _ = transaction.record(record));
            if self.commit(transaction).await? == Verdict::Committed {
                return Ok(true);
            }
        }
        Err(contended())
    }

    pub(crate) async fn advance_approval(
        &self,
        seen: &Approval,
        next: &Approval,
        record: Option<&Record>,
    ) -> Result<bool, StoreError> {
        self.step_approval(seen, record, |key, _, transaction| _ = transaction.put(key, next)).await
    }

    /// Approves, and makes a standing approval in the same step. `None` if the owner has too many.
    pub(crate) async fn approve_with_standing(
        &self,
        seen: &Approval,
        next: &Approval,
        standing: &Standing,
        record: &Record,
    ) -> Result<Option<bool>, StoreError> {
        let key = format!("{OPEN}{}", seen.id);
        for _ in 0..ATTEMPTS {
            let (now, row) = self.row::<Approval>(&key).await?;
            if !now.is_some_and(|now| now.stage == seen.stage) {
                return Ok(Some(false));
            }
            let Some(mut transaction) = self.stage_standing(standing).await? else { return Ok(None) };
            transaction.check(&key, row).put(&key, next).record(record);
            if self.commit(transaction).await? == Verdict::Committed {
                return Ok(Some(true));
            }
        }
        Err(contended())
    }

    /// Ends an approval, and keeps its outcome for as long as a request id's.
    pub(crate) async fn close_approval(
        &self,
        seen: &Approval,
        outcome: &Outcome,
        end: End,
        record: Option<&Record>,
    ) -> Result<bool, StoreError> {
        self.step_approval(seen, record, |_, task, transaction| seen.close(task, outcome, end, record, transaction))
            .await
    }

    /// Ends the approval of a held request, and allows it. Returns whether the approval was still open.
    pub(crate) async fn allow_host(
        &self,
        seen: &Approval,
        host: &HeldHost,
        once: bool,
        outcome: &Outcome,
        record: &Record,
    ) -> Result<bool, StoreError> {
        let key = format!("{OPEN}{}", seen.id);
        for _ in 0..ATTEMPTS {
            let (Some(_), row) = self.row::<Approval>(&key).await? else { return Ok(false) };
            let mut transaction = self.stage_allowance(&seen.owner, host, once).await?;
            seen.close(None, outcome, End::Allowed, Some(record), transaction.check(&key, row).record(record));
            if self.commit(transaction).await? == Verdict::Committed {
                return Ok(true);
            }
        }
        Err(contended())
    }

    /// Adds the end of a running approval to the transaction that ends its call.
    pub(super) async fn stage_approved_end(
        &self,
        id: &str,
        outcome: &Outcome,
        transaction: &mut Transaction,
    ) -> Result<(), StoreError> {
        let key = format!("{OPEN}{id}");
        let (Some(approval), row) = self.row_patiently::<Approval>(&key).await? else { return Ok(()) };
        let task_key = task_key(&approval.owner, id);
        let (task, task_row) = self.row_patiently(&task_key).await?;
        approval.close(task, outcome, End::Ran, None, transaction.check(key, row).check(task_key, task_row));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::store::suite::with_store;

    async fn ask(store: &Store, owner: &str) -> Option<String> {
        let fields = json!({
            "id": owner, "stage": "pending", "process": "p", "owner": owner, "account": owner, "scopes": [],
            "door": "http", "tool": "t", "revision": "r", "identity": owner, "created_ms": 0, "expires_ms": 0, "task": false,
        });
        let details = ApprovalDetails { arguments: json!({}), about: json!({}) };
        store.open_approval(&serde_json::from_value(fields).unwrap(), &details, None::<&()>, None).await.unwrap()
    }

    #[tokio::test]
    async fn an_owner_without_room_for_the_outcome_cannot_ask() {
        with_store(async |store| {
            let mut filling = Transaction::new();
            filling.write(kept_key("full"), Write::Add { amount: limits::KEPT_BYTES + 1, most: i64::MAX });
            store.commit(filling).await.unwrap();
            assert_eq!([ask(store, "full").await, ask(store, "ada").await], [None, Some("ada".into())]);
        })
        .await;
    }

    #[tokio::test]
    async fn a_success_ends_its_approval_in_the_same_commit() {
        with_store(async |store| {
            let record = Record { approval: ask(store, "ada").await, ..Record::event("call") };
            let call = serde_json::from_value(json!({"id": "c", "process": "p", "record": record, "task": false}));
            let (mut begun, _) = store.begin(call.unwrap(), None).await;
            store.finish(&mut begun, Ok(Default::default()), None, false).await.unwrap().unwrap().unwrap();
            assert!(store.approval("ada").await.unwrap().is_none());
            assert!(store.approval_outcome("ada", "ada").await.unwrap().unwrap().is_ok());
        })
        .await;
    }
}
