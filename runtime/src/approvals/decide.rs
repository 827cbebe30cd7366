//! The person's side: deciding a call.

use super::{Approvals, StandingChoice};
use crate::model::{Caller, Code, Failure, Output, limits, text};
use crate::store::StoreError;
use crate::store::approvals::{Approval, End, Stage};
use crate::store::approvers::Approver;
use crate::store::audit::Record;
use crate::store::outflow::HeldHost;

/// For how long a held request's host is allowed.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lasting {
    /// That very request, one time.
    #[default]
    Once,
    Day,
    /// For a day here. The door adds a grant to the policy.
    Always,
}

#[derive(Default, serde::Deserialize)]
pub(crate) struct Decision {
    pub approve: bool,
    pub reason: Option<String>,
    #[serde(default)]
    pub lasting: Lasting,
    pub standing: Option<StandingChoice>,
}

/// Who decides. A live page's calls are decided in that page, and all others at the console.
#[derive(Clone, Copy)]
pub(crate) enum Decider<'a> {
    Console(&'a Approver),
    Page(&'a Caller),
}

impl Decider<'_> {
    pub(super) fn sees(self, approval: &Approval) -> bool {
        match self {
            Self::Console(person) => {
                approval.page.is_none() && (person.tenant.is_none() || person.tenant == approval.tenant)
            }
            Self::Page(user) => approval.page == user.page && user.owner().as_ref() == Some(&approval.owner),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Console(person) => person.name.clone(),
            Self::Page(user) => user.account.clone().unwrap_or_default(),
        }
    }
}

impl Approvals {
    /// Of two decisions at once, one stands and the other finds nothing to decide. Returns the host that it allowed, if any.
    pub(crate) async fn decide(
        &self,
        decider: Decider<'_>,
        id: &str,
        Decision { approve, reason, lasting, standing }: Decision,
    ) -> Result<Option<HeldHost>, Failure> {
        let gone = || Failure::new(Code::NotFound, "this call has been decided already, or has expired.");
        let pending = self
            .store
            .approval(id)
            .await?
            .filter(|approval| approval.awaits_decision() && decider.sees(approval))
            .ok_or_else(gone)?;
        let reason = reason
            .map(|reason| text::brief(reason.trim(), limits::KIB).into_owned())
            .filter(|reason| !reason.is_empty());
        let event = Record {
            approver: Some(decider.name()),
            reason: reason.clone(),
            ..pending.event(if approve { "approved" } else { "rejected" })
        };
        let host = pending.host.clone().filter(|_| approve);
        let decided = if let Some(host) = &host {
            let once = lasting == Lasting::Once;
            let what = format!("{} {}", if once { "that one request to" } else { "requests to" }, host.origin);
            let words = format!(
                "A person allowed {what}. Nothing was run again: call the tool again, with a new request id if you used one."
            );
            let outcome = Ok(Output { content: vec![Output::text_block(words)], ..Output::default() });
            self.store.allow_host(&pending, host, once, &outcome, &Record { reason: Some(what), ..event }).await?
        } else if approve {
            let approved = Approval { stage: Stage::Approved { by: decider.name() }, ..pending.clone() };
            match standing {
                None => self.store.advance_approval(&pending, &approved, Some(&event)).await?,
                Some(choice) => {
                    let standing = self.new_standing(&pending, choice, decider.name()).await?;
                    let too_many =
                        || Failure::new(Code::TooLarge, "this caller has too many standing approvals. Revoke some.");
                    self.store
                        .approve_with_standing(&pending, &approved, &standing, &event)
                        .await?
                        .ok_or_else(too_many)?
                }
            }
        } else {
            let words = reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
            let what = if pending.host.is_some() {
                "the request, and it was not sent"
            } else {
                "the call, and it had no effect"
            };
            let rejection = Failure::new(
                Code::Rejected,
                format!("a person rejected {what}. Do not ask again unless told to.{words}"),
            );
            self.store.close_approval(&pending, &Err(rejection), End::Rejected, Some(&event)).await?
        };
        self.tell_watchers(&pending);
        self.decided.notify_one();
        decided.then_some(host).ok_or_else(gone)
    }

    /// Ends the approval that a cancelled task waited for, if nobody has decided it.
    pub(crate) async fn withdraw(&self, id: &str) -> Result<(), StoreError> {
        match self.store.approval(id).await?.filter(|approval| approval.stage == Stage::Pending) {
            Some(approval) => self.close_undecided(&approval, Failure::cancelled(), End::Withdrawn).await,
            None => Ok(()),
        }
    }
}
