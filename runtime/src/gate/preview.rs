//! Running a call in an overlay before anyone is asked, and taking up its changes once it is approved.

use std::pin::pin;

use super::authorize::Authorized;
use super::call::CallState;
use super::permit::Permitted;
use super::run::note_usage;
use super::turns::Turn;
use super::{Gate, validate};
use crate::approvals::Preview;
use crate::model::{Access, Accesses, Code, Failure, Usage};
use crate::overlay::{Changes, NoDiff, Proposal};
use crate::provider::{Permit, Ran};
use crate::store::standing::Standing;

/// How far a call has come that needs approval.
#[derive(Default)]
pub(super) struct Asking {
    /// Whether its next permit is only for an overlay.
    pub wants_preview: bool,
    /// With what it was authorized as then.
    pub preview: Option<(Authorized, Preview)>,
    /// What lets it through.
    pub standing: Option<Box<Standing>>,
    /// An agent sends several edits of one file at once. Under a standing approval they take turns, and so do not conflict.
    pub turn: Option<Turn>,
}

impl CallState {
    pub(super) fn wants_preview(&self) -> bool {
        self.asking.as_ref().is_some_and(|asking| asking.wants_preview)
    }

    /// What has been approved, if the call has run already.
    pub(super) fn take_proposal(&mut self) -> Option<Box<Proposal>> {
        match self.asking.as_mut().and_then(|asking| asking.preview.take()) {
            Some((_, Preview::Diff(proposal, _))) => Some(proposal),
            _ => self.call.approved.as_mut()?.take_proposal(),
        }
    }
}

impl Gate {
    /// Leaves the preview in the call's state. Its caller learns only what the host itself has to say.
    pub(super) async fn preview(&self, permitted: Permitted, state: &mut CallState) -> Result<(), Failure> {
        let Permitted { permit, authorized, slot: _slot, stop, .. } = permitted;
        let served = authorized.served();
        let arguments = state.call.arguments.clone();
        let Ran { outcome, usage, printed, keys, overlay, .. } =
            self.supervise(pin!(served.preview(permit, arguments)), served, &stop, state, None).await;
        let Accesses { list: accesses, has_denied_write, .. } = usage.accesses.clone();
        if has_denied_write {
            usage.accesses.log_denials(&served.name);
        }
        note_usage(usage, &mut state.record);
        let outcome = validate::output(served, outcome);
        let overlay = match (overlay, &outcome) {
            (Some(overlay), Err(failure)) if failure.code == Code::Timeout => overlay,
            (Some(overlay), _) if !stop.is_cancelled() => overlay,
            (_, Err(failure)) if !stop.is_cancelled() => return Err(failure.clone()),
            _ => return Err(Failure::new(Code::Cancelled, "the call was stopped, and has had no effect.")),
        };
        if has_denied_write {
            return Err(write_denied(&authorized));
        }
        let held = match keys {
            Some(keys) => Some(keys.hold(outcome.is_ok()).await?),
            None => None,
        };
        let (keys, key_changes) = held.unzip();
        let grants = served.grants.clone();
        let comparing = tokio::task::spawn_blocking(move || {
            overlay.into_changes(&key_changes.unwrap_or_default(), &grants.secrets)
        });
        let preview = match comparing.await.unwrap_or(Err(NoDiff::Unfit("the host failed to compare its changes"))) {
            Ok((folders, diff)) => {
                let accesses = accesses.into_iter().map(|access| (access.clone(), access.hint)).collect();
                Preview::Diff(Box::new(Proposal { outcome, folders, keys, accesses, printed }), diff)
            }
            Err(NoDiff::Unfit(why)) => Preview::Unfit(why),
            Err(NoDiff::Failed(failure)) => return Err(failure),
        };
        state.asking.get_or_insert_default().preview = Some((authorized, preview));
        Ok(())
    }
}

/// What stands in for the run of a call whose proposal was approved, and its changes to files.
pub(super) fn take_up(
    permit: Permit,
    Proposal { outcome, folders, keys, accesses, printed }: Proposal,
) -> (Ran, Vec<Changes>) {
    let list = accesses.into_iter().map(|(access, hint)| Access { hint, ..access }).collect();
    let usage = Usage { accesses: Accesses { list, ..Accesses::default() }, ..Usage::default() };
    match permit.into_keys().zip(keys).map(|(fresh, held)| fresh.resume(held)).transpose() {
        Ok(keys) => (Ran { usage, keys, printed, ..outcome.into() }, folders),
        Err(damaged) => (Err(Failure::from(damaged)).into(), Vec::new()),
    }
}

/// It does not name the path, since a tool could put what it has read into one.
fn write_denied(authorized: &Authorized) -> Failure {
    let grants = &authorized.served().grants;
    let writable = grants.files.iter().filter(|grant| grant.write);
    let folders: Vec<String> = writable.map(|grant| grant.guest_for(Some(authorized.caller()))).collect();
    let advice = match &folders[..] {
        [] => "It has no folder to write in.".into(),
        _ => format!(
            "It may write in {}, but for links and protected files, such as git's hooks.",
            folders.join(" and ")
        ),
    };
    Failure::new(
        Code::Forbidden,
        "the tool tried a write that its policy denies, so nothing was changed and nobody was asked",
    )
    .advice(grants.secrets.redact(&advice))
}
