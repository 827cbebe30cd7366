//! What a person is shown: the calls that wait, and what became of those that they saw.

use serde_json::{Map, Value, json};

use super::{Approvals, Decider, changed, credential, shown, void};
use crate::model::{Code, Failure};
use crate::store::approvals::{Approval, End, Ended};

/// Cards that a person is shown at once, beside those that they are watching.
const SHOWN: usize = 50;

pub(crate) struct Listing {
    pub waiting: usize,
    /// Oldest first.
    pub cards: Vec<Value>,
    /// Of each watched call that no longer waits, by its id.
    pub states: Map<String, Value>,
}

fn state(state: &str, text: String) -> Value {
    json!({"state": state, "text": text})
}

fn state_of(Ended { approval, end, by, error }: Ended) -> Value {
    let approved = by.as_ref().map(|by| format!("Approved by {by}. ")).unwrap_or_default();
    let by = by.unwrap_or_default();
    let nothing = if approval.host.is_some() { "It was not sent." } else { "It had no effect." };
    // What follows a failure's first sentence is advice for a model.
    let error = error.map(|(code, why)| (code, why.split_inclusive(". ").next().unwrap_or_default().trim().to_owned()));
    match (end, error) {
        (End::Ran, None) if approval.has_proposal => state("done", format!("{approved}It was applied.")),
        (End::Ran | End::NotRun, None) => state("done", format!("{approved}It ran.")),
        (End::Ran, Some((Code::Interrupted, _))) => {
            state("failed", format!("{approved}It was cut off, so its effect is unknown."))
        }
        (End::Ran, Some((_, why))) if approval.has_proposal => state("failed", format!("{approved}It failed: {why}")),
        (End::Ran, Some((_, why))) => state("failed", format!("{approved}It ran, and failed: {why}")),
        (End::NotRun, Some((_, why))) => state("failed", format!("{approved}It was refused, and had no effect: {why}")),
        (End::Rejected, _) => state("rejected", format!("Rejected by {by}. {nothing}")),
        (End::Expired, _) => state("expired", format!("{approved}Expired. {nothing}")),
        (End::Void, _) => state("void", format!("{approved}Void: its tool, policy or token changed. {nothing}")),
        (End::Withdrawn, _) => state("withdrawn", format!("Withdrawn: its task was cancelled. {nothing}")),
        (End::Allowed, _) => state("allowed", format!("Allowed by {by}. The agent can call again.")),
    }
}

impl Approvals {
    pub(crate) async fn listing(&self, decider: Decider<'_>, watched: &[&str]) -> Result<Listing, Failure> {
        let mut listing = Listing { waiting: 0, cards: Vec::new(), states: Map::new() };
        let mut ended = watched.to_vec();
        for approval in self.store.open_approvals().await?.into_iter().filter(|approval| decider.sees(approval)) {
            let is_watched = watched.contains(&&*approval.id);
            let is_shown = is_watched || listing.waiting < SHOWN;
            if approval.has_expired() {
                self.expire(&approval).await?;
                continue;
            }
            if let Some(by) = approval.approver() {
                let running = state("running", format!("Approved by {by}. It has not ended yet."));
                listing.states.extend(is_watched.then(|| (approval.id.clone(), running)));
            } else if is_shown {
                if self.end_if_void(&approval).await? {
                    continue;
                }
                // If not, it has just ended.
                let Some(details) = self.store.approval_details(&approval.id).await? else { continue };
                listing.cards.push(shown::card(&approval, details));
            }
            listing.waiting += usize::from(approval.approver().is_none());
            ended.retain(|id| *id != approval.id);
        }
        for id in ended {
            let known = match self.store.ended_approval(id).await?.filter(|ended| decider.sees(&ended.approval)) {
                Some(ended) => state_of(ended),
                // Someone decided it as it was being ended here, and the next listing will tell.
                None if self.store.approval(id).await?.is_some_and(|open| decider.sees(&open)) => continue,
                None => state("unknown", "Toolcell has no record of this call. Outcomes are kept for 24 hours.".into()),
            };
            listing.states.insert(id.into(), known);
        }
        Ok(listing)
    }

    /// Nobody should be asked about a call that can no longer run.
    async fn end_if_void(&self, approval: &Approval) -> Result<bool, Failure> {
        let identified = self.identity.identify(&credential(approval)).await;
        // The process that was asked may have seen a change before this one has.
        let later = self.catalog.snapshots.loaded().filter(|served| served.loaded_ms > approval.created_ms);
        let capability = approval.capability.as_ref().filter(|_| approval.page.is_none() && approval.host.is_none());
        let why = if identified.is_err_and(|failure| failure.code == Code::Unauthenticated) {
            void()
        } else if later.zip(capability).is_some_and(|(served, name)| served.has_replaced(name, &approval.revision)) {
            changed()
        } else {
            return Ok(false);
        };
        self.close_undecided(approval, why, End::Void).await?;
        Ok(true)
    }
}
