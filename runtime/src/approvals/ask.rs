//! The agent's side: a call that needs approval is stored, and its outcome read later.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    ApprovalDesk, ApprovalRequest, Approvals, Awaiting, Clearance, Preview, STATUS_TOOL, no_such_approval, refusal,
    shown,
};
use crate::grants::HeldRequest;
use crate::identity::Credential;
use crate::model::{Code, Failure, Kind, Outcome, Waiting, id, json, limits};
use crate::store::approvals::{Approval, Stage};
use crate::store::standing::Standing;
use crate::store::tasks::Task;

const POLL: Duration = Duration::from_millis(200);

#[async_trait::async_trait]
impl ApprovalDesk for Approvals {
    async fn ask(&self, request: ApprovalRequest<'_>) -> Result<Clearance, Failure> {
        let approval = self.approval_for(&request)?;
        let standing = self.standing_for(&request, &approval).await?;
        let covers = |standing: &&Standing| match (&standing.folder, request.preview) {
            (None, _) => true,
            (Some(folder), Some(Preview::Diff(_, diff))) => diff.stays_in(folder),
            _ => false,
        };
        if let Some(standing) = standing.iter().find(covers) {
            return Ok(Clearance::Given(Some(Box::new(standing.clone()))));
        }
        let needs_preview =
            request.held.is_none() && request.preview.is_none() && request.served.why_no_preview().is_none();
        if needs_preview && !standing.is_empty() {
            return Ok(Clearance::PreviewFirst { may_land: true });
        }
        shown::check_reviewable(request.arguments)?;
        // No server may have been running to do this.
        for stale in self.store.open_approvals().await?.iter().filter(|open| open.has_expired()) {
            self.expire(stale).await?;
        }
        let id = match self.store.identical_approval(&approval).await? {
            Some(id) => id,
            None if needs_preview => return Ok(Clearance::PreviewFirst { may_land: false }),
            None => self.open(&approval, &request).await?,
        };
        let state = match request.held {
            Some(HeldRequest { host, .. }) => format!(
                "the call ran in part: its request to {} may carry private data, and waits for a person's approval",
                host.origin
            ),
            None => "the call has had no effect yet: it waits for a person's approval".into(),
        };
        let task = self.store.task(&approval.owner, &id).await?.filter(|_| request.task.is_some());
        let notice = self.pending(&Approval { id, ..approval }, &state).await;
        Ok(Clearance::Awaiting(Box::new(Awaiting { notice, task })))
    }

    async fn outcome(&self, credential: &Credential, id: &str, patience: Duration) -> Outcome {
        let deadline = Instant::now() + patience;
        loop {
            let owner = self.identity.identify(credential).await?.owner().ok_or_else(no_such_approval)?;
            // In this order, since closing removes the one as it writes the other.
            let Some(open) = self.store.approval(id).await?.filter(|approval| approval.owner == owner) else {
                return self.store.approval_outcome(&owner, id).await?.ok_or_else(no_such_approval)?;
            };
            if open.has_expired() {
                self.expire(&open).await?;
                continue;
            }
            if Instant::now() >= deadline || self.shutdown.closing.is_cancelled() {
                let state = if open.stage == Stage::Pending {
                    "the call still waits for a person's approval"
                } else {
                    "the call is approved, and has not ended yet"
                };
                return Err(self.pending(&open, state).await);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Approvals {
    /// Returns its id, or that of an identical one which was opened meanwhile.
    async fn open(&self, approval: &Approval, request: &ApprovalRequest<'_>) -> Result<String, Failure> {
        let note = format!("It waits for a person's approval, {}.", self.place_of(approval).await.0);
        let unasked = || Task::new(approval.id.clone(), approval.tool.clone(), id::millis(limits::REQUEST_ID_TIME));
        let task = approval.task.then(|| request.task.clone().unwrap_or_else(unasked));
        let task = task.map(|task| Task { note: Some(note), started_ms: None, ..task });
        let proposal = if let Some(Preview::Diff(proposal, _)) = request.preview { Some(proposal) } else { None };
        let opened = self.store.open_approval(approval, &shown::details(request), proposal, task.as_ref()).await?;
        self.tell_watchers(approval);
        let why = "and too many calls wait for one already, or too many outcomes are kept";
        opened.ok_or_else(|| refusal(Code::Unavailable, why).advice("Call again later."))
    }

    fn approval_for(&self, request: &ApprovalRequest<'_>) -> Result<Approval, Failure> {
        let ApprovalRequest { served, caller, view, arguments_sha256, request_id, task, held, .. } = request;
        let Some((account, owner)) = caller.account.clone().zip(caller.owner()) else {
            return Err(refusal(Code::Rejected, "and only an account can ask for one").advice("Send a token."));
        };
        let (token, access_expires_ms) = match &view.credential {
            Credential::Token(hash) => (Some(hash.to_string()), None),
            Credential::Until(_, expires_ms) => (None, Some(*expires_ms)),
            Credential::Known(_) => (None, None),
        };
        let credential = access_expires_ms.map_or_else(|| json!(token), Value::from);
        let mut identity = json!([
            task.is_some(),
            owner,
            credential,
            caller.scopes,
            served.name,
            served.revision,
            arguments_sha256,
            request_id
        ]);
        if let Some(workspace) = &caller.workspace {
            identity = json!([identity, workspace]);
        }
        Ok(Approval {
            id: task.as_ref().map_or_else(id::unique, |task| task.id.clone()),
            // A job is a task even unasked, so that the operator can see and stop it.
            task: task.is_some() || (served.tool.kind == Kind::Job && held.is_none()),
            page: caller.page.clone().filter(|_| held.is_none()),
            workspace: caller.workspace.clone(),
            project: served
                .policy
                .audience
                .projects
                .iter()
                .find(|project| view.project.as_ref().is_some_and(|own| own.starts_with(project)))
                .cloned(),
            host: held.map(|held| held.host.clone()),
            has_proposal: matches!(request.preview, Some(Preview::Diff(..))),
            stage: Stage::Pending,
            process: self.store.process().into(),
            tenant: caller.tenant.clone(),
            scopes: caller.scopes.clone(),
            door: view.door,
            tool: served.name.clone(),
            capability: Some(served.capability.to_string()),
            revision: served.revision.to_string(),
            request_id: request_id.map(String::from),
            identity: json::digest(&identity),
            created_ms: id::now_ms(),
            expires_ms: id::now_ms() + id::millis(self.timeout),
            owner,
            account,
            token,
            access_expires_ms,
        })
    }

    /// Where a person decides, in words and as an address.
    async fn place_of(&self, approval: &Approval) -> (String, Option<String>) {
        if approval.page.is_some() {
            return ("in the page that they have open".into(), None);
        }
        match self.addresses.console().await.map(|page| format!("{page}#approval={}", approval.id)) {
            Some(url) => (format!("at {url} (`toolcell console` signs them in)"), Some(url)),
            None => ("by running `toolcell console`".into(), None),
        }
    }

    async fn pending(&self, approval: &Approval, state: &str) -> Failure {
        let id = &approval.id;
        let (place, url) = self.place_of(approval).await;
        let message = format!(
            "{state}. The user can decide {place}. Do not call the tool again; call {STATUS_TOOL} with the approval_id \"{id}\" for the outcome."
        );
        Failure {
            approval: Some(Box::new(Waiting { approval_id: id.into(), approval_url: url })),
            ..Failure::new(Code::PendingApproval, message)
        }
    }
}
