//! What a store that has lost its latest changes may no longer believe.

use super::approvals::{self, Approval, Stage};
use super::audit::{Decision, Record};
use super::calls::{RUNNING, Request, keep, request_key};
use super::interface::{Recovered, Write};
use super::tokens::{self, Token};
use super::{Transaction, approvers, outflow, pairings, standing};
use crate::model::{Caller, Failure, Kind, id, json, limits};

pub(super) struct Change {
    /// `None` deletes the row.
    pub value: Option<Vec<u8>>,
    pub revokes_token: bool,
}

/// How a row must change, if it gives a right that may since have been taken away or used up.
pub(super) fn distrust(key: &str, value: &[u8]) -> Option<Change> {
    let (value, revokes_token) = if key.starts_with(tokens::PREFIX) {
        let token = serde_json::from_slice::<Token>(value).ok().filter(|token| token.revoked_ms.is_none())?;
        (Some(json::to_text(&Token { revoked_ms: Some(id::now_ms()), ..token })), true)
    } else if key.starts_with(approvals::OPEN) {
        // It may have run. As one whose process has gone, it ends as `interrupted`.
        let approval = serde_json::from_slice::<Approval>(value).ok()?;
        let stage = Stage::Running { by: String::new() };
        (Some(json::to_text(&Approval { stage, process: String::new(), ..approval })), false)
    } else if [approvers::PASSES, pairings::PREFIX, standing::STANDING, outflow::ALLOWED]
        .iter()
        .any(|kind| key.starts_with(kind))
    {
        (None, false)
    } else {
        return None;
    };
    Some(Change { value: value.map(String::into_bytes), revokes_token })
}

fn ran_with_request_id(record: &Record) -> bool {
    record.request_id.is_some() && record.decision == Some(Decision::Allowed)
}

/// Whether audit lines that the rows do not count are more than a crash can have left.
pub(super) fn shows_loss(lines: &str, has_row: impl Fn(&str) -> bool) -> bool {
    let never_began = |record: &Record| !has_row(&format!("{RUNNING}{}", record.id.as_deref().unwrap_or_default()));
    let mut records = lines.lines().filter_map(|line| serde_json::from_str::<Record>(line).ok());
    records.any(|record| {
        let takes_away =
            ["token_revoked", "standing_revoked", "unentitled", "credited"].contains(&record.event.as_str());
        // Such a call had a row on disk before it ran.
        let was_stored =
            record.request_id.is_some() || record.credits.is_some() || record.kind.is_some_and(Kind::writes);
        takes_away || (record.decision == Some(Decision::Allowed) && was_stored && never_began(&record))
    })
}

/// The rows that keep a recorded call's request id from running again, if its own were lost.
pub(super) fn claim_request_id(line: &str, has_row: impl Fn(&str) -> bool) -> Vec<(String, Vec<u8>)> {
    let claim = || {
        let record = serde_json::from_str::<Record>(line).ok().filter(ran_with_request_id)?;
        let oldest = id::timestamp(id::now_ms().saturating_sub(id::millis(limits::REQUEST_ID_TIME)));
        let owner = Caller { tenant: record.tenant.clone(), ..Caller::new(record.account.clone()?) }.owner()?;
        let key = Some(request_key(&owner, record.request_id.as_ref()?)).filter(|key| !has_row(key))?;
        let request: Request =
            Request { input: record.input_digest(), task: None, outcome: Some(Err(Failure::interrupted())) };
        let mut transaction = Transaction::new();
        keep(&mut transaction, &owner, vec![(key, json::to_text(&request))], id::millis(limits::REQUEST_ID_TIME));
        (record.time > oldest).then_some(transaction.writes)
    };
    let puts = |(key, write)| if let Write::Put(value) = write { Some((key, value)) } else { None };
    claim().into_iter().flatten().filter_map(puts).collect()
}

pub(super) fn record(recovered: &Recovered, actor: Option<String>) -> Record {
    let parts = [
        recovered.revoked_tokens.map(|_| "changes may have been lost, so every token was revoked"),
        recovered.moved_log.then_some("the earlier records did not verify, and were moved"),
    ];
    Record {
        actor,
        count: recovered.revoked_tokens,
        reason: Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; ")),
        ..Record::event("recovered")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_crash_can_leave_is_not_a_loss() {
        let call = r#""event":"call","id":"1","decision":"allowed""#;
        for (members, with_row, without_row) in [
            (format!(r#"{call},"kind":"query""#), false, false),
            (format!(r#"{call},"kind":"action""#), false, true),
            (format!(r#"{call},"kind":"query","credits":1"#), false, true),
            (format!(r#"{call},"kind":"query","request_id":"r""#), false, true),
            (r#""event":"unentitled""#.into(), true, true),
        ] {
            let line = format!(r#"{{"time":"",{members}}}"#);
            assert_eq!([true, false].map(|has| shows_loss(&line, |_| has)), [with_row, without_row], "{line}");
        }
    }
}
