//! The audit log: its records, and reading, verifying and pruning it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::interface::{SetUp, Span};
use super::{Link, Store, StoreError, Transaction};
use crate::model::{Access, Accesses, Door, Kind, id, json};

/// Records asked for at a time: more than one of the embedded store's files holds.
pub(crate) const PAGE: usize = 10_000;

/// What the gate did with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Allowed,
    Refused,
    /// Parked until a person decides.
    Pending,
    /// Answered with the outcome of an earlier call that had the same request id.
    Replayed,
}

macro_rules! record {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// One event. `docs/audit.md` describes the fields; an absent one is not written.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub(crate) struct Record {
            pub time: String,
            /// `call`, or something that the operator or the host did.
            pub event: String,
            $(
                $(#[$doc])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }
    };
}

record! {
    id: String,
    door: Door,
    account: String,
    tenant: String,
    /// The token's id.
    token: String,
    tool: String,
    kind: Kind,
    /// The digest of the component that ran.
    component: String,
    /// The pinned digest of an upstream tool's input schema.
    schema: String,
    decision: Decision,
    /// `ok`, or an error code.
    status: String,
    tool_code: String,
    /// The host's own words on a refusal or an event.
    reason: String,
    /// The policy's `record` template, filled in.
    summary: String,
    /// What `{workspace}` stood for.
    workspace: String,
    request_id: String,
    task: bool,
    approval: String,
    /// The standing approval that let a call through.
    standing: String,
    approver: String,
    /// What a call was charged, or what the operator added.
    credits: i64,
    arguments_sha256: String,
    arguments: Value,
    duration_us: u64,
    fuel: u64,
    peak_memory: u64,
    accesses: Vec<Access>,
    accesses_omitted: u64,
    /// Who made a change: `cli:USER`, `console:NAME`, `page:ACCOUNT`, or `disk` for an edit that a server found.
    actor: String,
    capability: String,
    /// The digest of a policy's text, after a change.
    policy: String,
    /// How many events this one record stands for.
    count: u64,
}

/// A change to a home's files.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    CapabilityAdded,
    CapabilityUpdated,
    CapabilityRemoved,
    Granted,
    Revoked,
    Pinned,
    PolicyEdited,
    /// By `sync`, for this machine.
    Accepted,
    /// By `sync`.
    Fetched,
    /// For this machine alone.
    Unconfined,
    Confined,
    /// Not through Toolcell.
    PolicyChanged,
    UpstreamSignedIn,
    UpstreamSignedOut,
    Adopted,
    Uninstalled,
    SecretSet,
    SecretRemoved,
}

impl Record {
    pub(crate) fn change(change: Change) -> Self {
        Self::event(serde_json::json!(change).as_str().unwrap_or_default())
    }

    pub(crate) fn set_accesses(&mut self, Accesses { list, omitted, .. }: Accesses) {
        self.accesses_omitted = Some(omitted).filter(|omitted| *omitted > 0);
        self.accesses = Some(list).filter(|list| !list.is_empty());
    }

    pub(crate) fn event(event: &str) -> Self {
        Self { time: id::timestamp(id::now_ms()), event: event.into(), ..Self::default() }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum VerifyError {
    #[error("the audit log does not verify: {0}")]
    Broken(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Store {
    /// Checks the chain from `from` through record `last`, and shows `visit` each line.
    pub(super) async fn walk_log(
        &self,
        from: &Link,
        last: u64,
        mut visit: impl FnMut(&str, &Link) -> Result<(), VerifyError>,
    ) -> Result<Link, VerifyError> {
        let mut at = from.clone();
        while at.seq < last {
            let lines = self.read_log(at.seq + 1, PAGE.min(usize::try_from(last - at.seq).unwrap_or(PAGE))).await?;
            if lines.is_empty() {
                return Err(VerifyError::Broken(format!("record {} was removed", at.seq + 1)));
            }
            for line in lines {
                at.follow(&line).map_err(VerifyError::Broken)?;
                visit(&line, &at)?;
            }
        }
        Ok(at)
    }

    /// The log, if all that it records is changes to the home's files.
    pub(crate) async fn set_up_log(&self) -> Result<SetUp, StoreError> {
        #[derive(Deserialize)]
        struct OfChange {
            #[serde(rename = "event")]
            _event: Change,
        }
        let in_use = || StoreError(super::backup::NOT_EMPTY.into());
        let Span { base, head } = self.span().await?;
        let mut records = Vec::new();
        let keep = |line: &str, _: &Link| {
            let record = serde_json::from_str::<OfChange>(line).and_then(|_| serde_json::from_str::<Record>(line));
            records.push(json::to_text(&record.map_err(|_| in_use())?));
            Ok(())
        };
        self.walk_log(&base, head.seq, keep).await.map_err(|error| match error {
            VerifyError::Store(error) => error,
            VerifyError::Broken(_) => in_use(),
        })?;
        Ok(SetUp { head, records })
    }

    /// Checks every record, and that the log still leads through a head that was saved earlier.
    pub(crate) async fn verify_log(&self, saved: Option<&Link>) -> Result<Span, VerifyError> {
        let span = self.span().await?;
        let broken = |why: String| Err(VerifyError::Broken(why));
        let matches_saved = |link: &Link| match saved {
            Some(saved) if saved.seq == link.seq && saved != link => {
                broken(format!("record {} is not the saved head, so the log was rewritten at or before it", link.seq))
            }
            _ => Ok(()),
        };
        match saved.map(|saved| saved.seq) {
            Some(seq) if seq > span.head.seq => {
                broken(format!("it ends at record {}, before the saved head", span.head.seq))
            }
            Some(seq) if seq < span.base.seq => broken(format!(
                "the saved head was pruned with the records through {}; check a later one",
                span.base.seq
            )),
            _ => matches_saved(&span.base),
        }?;
        if self.walk_log(&span.base, span.head.seq, |_, link| matches_saved(link)).await? != span.head {
            broken("its last record is not the one that the store wrote".into())?;
        }
        Ok(span)
    }

    /// Drops the oldest records, up to the first that is not older than `before`, and records that
    /// it did. It refuses to drop the evidence of tampering.
    pub(crate) async fn prune_log_before(&self, before: u64) -> Result<u64, VerifyError> {
        let Span { base, head } = self.span().await?;
        let cutoff = id::timestamp(before);
        let is_old = |line: &str| line.split_once("\"time\":\"").is_some_and(|(_, time)| *time < *cutoff);
        let mut through = base.clone();
        'pages: while through.seq < head.seq {
            let lines = self.read_log(through.seq + 1, PAGE).await?;
            if lines.is_empty() {
                return Err(VerifyError::Broken(format!("record {} was removed", through.seq + 1)));
            }
            for line in lines {
                if !is_old(&line) {
                    break 'pages;
                }
                through.follow(&line).map_err(VerifyError::Broken)?;
            }
        }
        let count = through.seq - base.seq;
        if count > 0 {
            let mut note = Transaction { urgent: true, ..Transaction::new() };
            note.record(&Record {
                count: Some(count),
                reason: Some(format!("through {through}")),
                ..Record::event("pruned")
            });
            self.commit(note).await?;
            self.prune_log(through).await?;
        }
        Ok(count)
    }
}
