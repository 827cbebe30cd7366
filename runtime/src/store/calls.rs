//! Calls that are on disk while they run, and the request ids and tasks that remember their outcome.
//!
//! `begin` writes a row that says who runs the call. `finish` removes it in the transaction that
//! writes the audit record, the outcome and the guest's keys. A row whose process is gone is
//! finished by another, as `interrupted`; so every call that began has exactly one record.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accounts::{Charge, SHORTFALL};
use super::audit::Record;
use super::interface::{ATTEMPTS, Seen, Verdict, Write, contended, damaged_row, decode};
use super::keyvalue::KeyTransaction;
use super::tasks::{Status, Task, outcome_key, task_key};
use super::{Store, StoreError, Transaction};
use crate::model::{Code, Failure, Outcome, Output, id, json, limits, text};

pub(super) const RUNNING: &str = "running/";
/// Marks a call whose changes to files stand, until their journal is gone.
const LANDED: &str = "landed/";
const EXPIRY: &str = "expiry/";
/// What a kept outcome's rows cost beside the outcome itself.
const ROW_OVERHEAD: usize = 512;

/// A call that has begun.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Running {
    pub id: String,
    pub process: String,
    /// What the audit will say, as far as it is known.
    pub record: Record,
    pub owner: Option<String>,
    /// The request id, and the digest of the tool and its arguments.
    pub request: Option<(String, String)>,
    pub task: bool,
    pub charge: Option<Charge>,
}

/// What a request id stands for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Request<O = Outcome> {
    pub input: String,
    pub task: Option<String>,
    /// `None` while the call runs.
    pub outcome: Option<O>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Began {
    Yes,
    /// Another call has this request id.
    Repeated,
    /// The owner has too many outcomes kept.
    Full,
    /// The account has too few credits.
    Unpaid,
}

/// Rows to delete when the time in this row's key has come.
#[derive(Serialize, Deserialize)]
struct Expiry {
    keys: Vec<String>,
    owner: String,
    bytes: i64,
}

pub(super) fn request_key(owner: &str, request_id: &str) -> String {
    format!("request/{owner}/{}", text::segment(request_id))
}

pub(super) fn kept_key(owner: &str) -> String {
    format!("kept/{owner}")
}

/// Writes rows that count against their owner until they expire.
pub(super) fn keep(transaction: &mut Transaction, owner: &str, rows: Vec<(String, String)>, for_ms: u64) {
    let bytes = i64::try_from(rows.iter().map(|(_, row)| row.len()).sum::<usize>() + ROW_OVERHEAD).unwrap_or(i64::MAX);
    let expiry = Expiry { keys: rows.iter().map(|(key, _)| key.clone()).collect(), owner: owner.into(), bytes };
    for (key, row) in rows {
        transaction.write(key, Write::Put(row.into_bytes()));
    }
    transaction.put(format!("{EXPIRY}{:016}/{}", id::now_ms().saturating_add(for_ms), id::unique()), &expiry);
    transaction.write(kept_key(owner), Write::Add { amount: bytes, most: i64::MAX });
}

pub(super) fn keep_task(transaction: &mut Transaction, owner: &str, mut task: Task, outcome: &Outcome) -> Task {
    task.end(outcome.as_ref().err().map(|failure| failure.code));
    let rows =
        vec![(task_key(owner, &task.id), json::to_text(&task)), (outcome_key(owner, &task.id), json::to_text(outcome))];
    keep(transaction, owner, rows, task.ttl_ms);
    task
}

fn with_result(outcome: Outcome, structured: Option<Value>) -> Outcome {
    outcome.map(|output| Output { structured, ..output })
}

impl Record {
    /// What a request id is bound to.
    pub(crate) fn input_digest(&self) -> String {
        let [tool, arguments] = [&self.tool, &self.arguments_sha256].map(|field| field.as_deref().unwrap_or_default());
        let workspace = self.workspace.as_ref().map(|folder| format!(" {folder}")).unwrap_or_default();
        id::sha256(format!("{tool} {arguments}{workspace}"))
    }

    /// Fills in how the call ended. A tool's message may repeat its arguments, so it stays out.
    pub(crate) fn conclude(&mut self, outcome: &Outcome) {
        let failure = outcome.as_ref().err();
        self.status = Some(failure.map_or("ok", |failure| failure.code.as_str()).into());
        self.tool_code = failure.and_then(|failure| failure.tool_code.clone());
    }
}

impl Running {
    fn key(&self) -> String {
        format!("{RUNNING}{}", self.id)
    }

    fn request_row<'a>(&self, outcome: Option<&'a Outcome>) -> Option<(String, Request<&'a Outcome>)> {
        let (owner, (request_id, input)) = self.owner.as_ref().zip(self.request.as_ref())?;
        Some((
            request_key(owner, request_id),
            Request { input: input.clone(), task: self.task.then(|| self.id.clone()), outcome },
        ))
    }
}

/// A call's row as it was stored, which `finish` must still find.
pub(crate) struct Begun {
    pub call: Running,
    /// Whether its changes to files wait under a journal, to stand or fall with its end.
    pub is_landing: bool,
    stored: Seen,
}

/// Keeps this process's housekeeping from taking a call or an approval for abandoned.
pub(crate) struct Claim {
    store: Store,
    id: String,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.store.claimed.lock().remove(&self.id);
    }
}

impl Store {
    /// `None` if this process is working on it already.
    pub(crate) fn claim(&self, id: &str) -> Option<Claim> {
        let is_new = self.claimed.lock().insert(id.into());
        is_new.then(|| Claim { store: self.clone(), id: id.into() })
    }

    pub(crate) fn is_claimed(&self, id: &str) -> bool {
        self.claimed.lock().contains(id)
    }

    pub(crate) fn process(&self) -> &str {
        self.backend.process()
    }

    pub(crate) async fn is_alive(&self, process: &str) -> bool {
        self.backend.is_alive(process).await
    }

    pub(crate) async fn request(&self, owner: &str, request_id: &str) -> Result<Option<Request>, StoreError> {
        let row = self.row_with_result(&request_key(owner, request_id), "/outcome/Ok/structured").await?;
        Ok(row.map(|(request, structured): (Request, _)| Request {
            outcome: request.outcome.map(|outcome| with_result(outcome, structured)),
            ..request
        }))
    }

    pub(super) async fn outcome_at(&self, key: &str) -> Result<Option<Outcome>, StoreError> {
        let row = self.row_with_result(key, "/Ok/structured").await?;
        Ok(row.map(|(outcome, structured)| with_result(outcome, structured)))
    }

    /// A row, and apart from it the structured result at `pointer`, which serde would build with spare room.
    async fn row_with_result<T: DeserializeOwned>(
        &self,
        key: &str,
        pointer: &str,
    ) -> Result<Option<(T, Option<Value>)>, StoreError> {
        let Some(bytes) = self.get(key).await? else { return Ok(None) };
        let mut row = json::parse_stored(&bytes).unwrap_or_default();
        let structured = row.pointer_mut(pointer).map(Value::take);
        Ok(Some((serde_json::from_value(row).map_err(|_| damaged_row(key))?, structured)))
    }

    pub(super) async fn running_ids(&self) -> Result<impl Iterator<Item = String>, StoreError> {
        Ok(self.scan_all(RUNNING, false).await?.into_iter().map(|(key, _)| key[RUNNING.len()..].to_owned()))
    }

    /// Puts the call on disk, claims its request id, and reserves its price.
    pub(crate) async fn begin(&self, call: Running, task: Option<&Task>) -> (Begun, Result<Began, StoreError>) {
        let row = json::to_text(&call).into_bytes();
        let stored = Seen::of(Some(&row));
        let mut transaction = Transaction::new();
        transaction.write(call.key(), Write::Put(row));
        if let Some((key, request)) = call.request_row(None) {
            transaction.check(&key, Seen::of(None)).put(key, &request);
        }
        if let Some(owner) = call.owner.as_ref().filter(|_| task.is_some() || call.request.is_some()) {
            transaction.write(kept_key(owner), Write::Add { amount: 0, most: limits::KEPT_BYTES });
            if let Some(task) = task {
                transaction.put(task_key(owner, &task.id), task);
            }
        }
        call.charge.iter().for_each(|charge| charge.reserve(&mut transaction));
        let began = self.commit(transaction).await.map(|verdict| match verdict {
            Verdict::Committed => Began::Yes,
            Verdict::Changed(_) => Began::Repeated,
            Verdict::Exceeded(counter) if counter.starts_with(SHORTFALL) => Began::Unpaid,
            Verdict::Exceeded(_) => Began::Full,
        });
        (Begun { call, is_landing: false, stored }, began)
    }

    /// Takes back a `begin` that failed, in case it has landed all the same.
    pub(crate) async fn withdraw(&self, call: &Running) -> Result<(), StoreError> {
        self.take_back(call, Seen::of(Some(json::to_text(call).as_bytes()))).await.map(drop)
    }

    /// Returns whether its row was still as `stored`.
    async fn take_back(&self, call: &Running, stored: Seen) -> Result<bool, StoreError> {
        let mut transaction = Transaction { urgent: true, ..Transaction::new() };
        transaction.check(call.key(), stored);
        let task = call.owner.as_ref().filter(|_| call.task).map(|owner| task_key(owner, &call.id));
        for key in [Some(call.key()), call.request_row(None).map(|(key, _)| key), task].into_iter().flatten() {
            transaction.write(key, Write::Delete);
        }
        call.charge.iter().for_each(|charge| charge.release(&mut transaction));
        Ok(self.commit(transaction).await? == Verdict::Committed)
    }

    /// Ends a call, and returns the outcome that stands: a cancellation or a lost race for a key
    /// overrules the guest's. One that loses such a race and `may_rerun` is withdrawn instead, and has none.
    pub(crate) async fn finish(
        &self,
        begun: &mut Begun,
        mut outcome: Outcome,
        keys: Option<&KeyTransaction>,
        may_rerun: bool,
    ) -> Result<Option<Outcome>, StoreError> {
        let Begun { call, is_landing, stored } = begun;
        let mut is_overruled = false;
        for _ in 0..ATTEMPTS {
            // The reserve is there so that a call that has run can be recorded.
            let mut transaction = Transaction { urgent: true, ..Transaction::new() };
            transaction.check(call.key(), *stored).write(call.key(), Write::Delete);
            let mut task = None;
            if let Some(owner) = call.owner.as_ref().filter(|_| call.task) {
                let (row, seen) = self.row_patiently::<Task>(&task_key(owner, &call.id)).await?;
                transaction.check(task_key(owner, &call.id), seen);
                if row.as_ref().is_some_and(|task| task.status == Status::Cancelled) {
                    outcome = Err(Failure::cancelled());
                    is_overruled = true;
                }
                task = row;
            }
            if let Some(keys) = keys.filter(|keys| !is_overruled && (outcome.is_ok() || keys.is_held())) {
                keys.stage(&mut transaction).await?;
            }
            if *is_landing && !is_overruled {
                transaction.put(format!("{LANDED}{}", call.id), &true);
            }
            if let Some(owner) = &call.owner {
                if let Some(task) = task {
                    keep_task(&mut transaction, owner, task, &outcome);
                }
                if let Some((key, request)) = call.request_row(Some(&outcome)) {
                    keep(
                        &mut transaction,
                        owner,
                        vec![(key, json::to_text(&request))],
                        id::millis(limits::REQUEST_ID_TIME),
                    );
                }
            }
            // Together, or a crash could show a call that was charged as interrupted.
            if let Some(approval) = call.record.approval.as_ref().filter(|_| outcome.is_ok()) {
                self.stage_approved_end(approval, &outcome, &mut transaction).await?;
            }
            match &call.charge {
                Some(charge) if outcome.is_ok() => charge.count_as_used(&call.record, &mut transaction),
                Some(charge) => charge.release(&mut transaction),
                None => {}
            }
            call.record.credits = call.charge.as_ref().filter(|_| outcome.is_ok()).map(|charge| charge.credits.into());
            call.record.conclude(&outcome);
            transaction.record(&call.record);
            match self.commit(transaction).await? {
                Verdict::Committed => return Ok(Some(outcome)),
                Verdict::Changed(key) if key == call.key() => return Ok(Some(Err(Failure::interrupted()))),
                verdict => {
                    let refusal = keys.and_then(|keys| keys.failure(&verdict));
                    if may_rerun && refusal.as_ref().is_some_and(|refusal| refusal.code == Code::Conflict) {
                        let is_withdrawn = self.take_back(call, *stored).await?;
                        return Ok((!is_withdrawn).then(|| Err(Failure::interrupted())));
                    }
                    is_overruled |= refusal.is_some();
                    outcome = refusal.map_or(outcome, Err);
                }
            }
        }
        Err(contended())
    }

    /// Whether a call's changes to files stand. `None` while the call has not ended.
    pub(crate) async fn has_landed(&self, id: &str) -> Result<Option<bool>, StoreError> {
        let running = format!("{RUNNING}{id}");
        if self.get(&running).await?.is_some() {
            self.finish_abandoned().await?;
            if self.get(&running).await?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(self.get(&format!("{LANDED}{id}")).await?.is_some()))
    }

    pub(crate) async fn forget_landed(&self, id: &str) -> Result<(), StoreError> {
        let mut transaction = Transaction { urgent: true, durable: false, ..Transaction::new() };
        transaction.write(format!("{LANDED}{id}"), Write::Delete);
        self.commit(transaction).await.map(drop)
    }

    /// Stores a task that has ended already, for a repeat that asks for one. `None` if the owner has
    /// too many outcomes kept.
    pub(crate) async fn store_ended_task(
        &self,
        owner: &str,
        task: Task,
        outcome: &Outcome,
    ) -> Result<Option<Task>, StoreError> {
        let mut transaction = Transaction::new();
        transaction.write(kept_key(owner), Write::Add { amount: 0, most: limits::KEPT_BYTES });
        let task = keep_task(&mut transaction, owner, task, outcome);
        Ok((self.commit(transaction).await? == Verdict::Committed).then_some(task))
    }

    /// Finishes as `interrupted` each call that nobody is running.
    pub(crate) async fn finish_abandoned(&self) -> Result<(), StoreError> {
        let mut alive = std::collections::HashMap::new();
        let mut abandoned = Vec::new();
        for (key, row) in self.scan_all(RUNNING, true).await? {
            let call: Running = decode(&key, &row)?;
            if !alive.contains_key(&call.process) {
                alive.insert(call.process.clone(), self.is_alive(&call.process).await);
            }
            if !(if call.process == self.process() { self.is_claimed(&call.id) } else { alive[&call.process] }) {
                abandoned.push(Begun { call, is_landing: false, stored: Seen::of(Some(&row)) });
            }
        }
        let endings = abandoned.iter_mut().map(|begun| self.finish(begun, Err(Failure::interrupted()), None, false));
        futures::future::try_join_all(endings).await.map(drop)
    }

    /// Deletes the tasks and request ids whose time has come.
    pub(crate) async fn delete_expired(&self) -> Result<(), StoreError> {
        const PAGE: usize = 500;
        let now = format!("{EXPIRY}{:016}", id::now_ms());
        // One row first, since most often nothing is due.
        let mut limit = 1;
        loop {
            let mut transaction = Transaction { urgent: true, ..Transaction::new() };
            for (key, row) in self.scan(EXPIRY, "", limit, true).await?.into_iter().filter(|(key, _)| *key < now) {
                let expiry: Expiry = decode(&key, &row)?;
                transaction.check(&key, Seen::of(Some(&row)));
                transaction.write(kept_key(&expiry.owner), Write::Add { amount: -expiry.bytes, most: i64::MAX });
                for key in expiry.keys.into_iter().chain([key]) {
                    transaction.write(key, Write::Delete);
                }
            }
            if transaction.writes.is_empty() || self.commit(transaction).await? != Verdict::Committed {
                return Ok(());
            }
            limit = PAGE;
        }
    }
}
