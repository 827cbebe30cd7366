//! Standing approvals: making one, finding those that may cover a call, and listing them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ApprovalRequest, Approvals};
use crate::catalog::Snapshot;
use crate::model::{Caller, Code, Failure, id};
use crate::store::approvals::Approval;
use crate::store::outflow::AllowedHost;
use crate::store::standing::Standing;
use crate::store::{Store, StoreError};

/// What a person allows beside the call that they approve.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StandingChoice {
    tools: Tools,
    lasting: Period,
    folder: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Tools {
    This,
    All,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Period {
    Hour,
    Day,
}

const VOID: &str = "standing_void";

impl Approvals {
    /// A server's housekeeping, for as long as the catalog changes.
    pub(crate) async fn end_void_standing(&self) {
        let mut snapshots = self.catalog.snapshots.changes();
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            if let Some(snapshot) = snapshot {
                // If the store is away, the caller's next call ends them.
                let _ = end_void(&self.store, &snapshot).await;
            }
            if snapshots.changed().await.is_err() {
                return;
            }
        }
    }

    /// Those of the caller's that hold for this tool here, whatever their folder.
    pub(super) async fn standing_for(
        &self,
        request: &ApprovalRequest<'_>,
        call: &Approval,
    ) -> Result<Vec<Standing>, StoreError> {
        if call.host.is_some() || call.page.is_some() {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for standing in self.store.standing_of(&call.owner).await? {
            if *standing.capability != *request.served.capability {
                continue;
            }
            if standing.revision != call.revision {
                self.store.end_standing(&standing, VOID).await?;
            } else if standing.tool.as_ref().is_none_or(|tool| *tool == call.tool)
                && standing.workspace.as_ref() == call.workspace.as_ref().map(|workspace| &workspace.folder)
            {
                found.push(standing);
            }
        }
        Ok(found)
    }

    pub(super) async fn new_standing(
        &self,
        call: &Approval,
        choice: StandingChoice,
        by: String,
    ) -> Result<Standing, Failure> {
        let about = self.store.approval_details(&call.id).await?.map(|details| details.about).unwrap_or_default();
        let Some(capability) = call.capability.as_ref().filter(|_| call.host.is_none() && call.page.is_none()) else {
            return Err(Failure::new(Code::InvalidInput, "this call can only be approved by itself."));
        };
        let offered = about["preview"]["folders"].as_array().into_iter().flatten();
        if choice.folder.as_ref().is_some_and(|folder| !offered.into_iter().any(|offered| offered == folder)) {
            return Err(Failure::new(Code::InvalidInput, "choose one of the folders that hold this call's changes."));
        }
        let lasting = Duration::from_secs(match choice.lasting {
            Period::Hour => 3_600,
            Period::Day => 24 * 3_600,
        });
        Ok(Standing {
            id: id::unique(),
            owner: call.owner.clone(),
            capability: capability.into(),
            tool: (choice.tools == Tools::This).then(|| call.tool.clone()),
            folder: choice.folder,
            workspace: call.workspace.as_ref().map(|workspace| workspace.folder.clone()),
            revision: call.revision.clone(),
            by,
            expires_ms: id::now_ms() + id::millis(lasting),
        })
    }
}

/// A standing approval, or a host that is allowed for a day, as both are listed.
#[derive(Default, Serialize)]
pub(crate) struct Permission {
    pub id: String,
    pub account: Option<String>,
    pub tenant: Option<String>,
    pub capability: String,
    pub tool: Option<String>,
    pub folder: Option<String>,
    pub host: Option<String>,
    pub workspace: Option<String>,
    pub by: Option<String>,
    pub expires: String,
}

impl Permission {
    fn new(id: String, owner: &str, capability: String, expires_ms: u64) -> Self {
        let Caller { account, tenant, .. } = Caller::of_owner(owner);
        Self { id, account, tenant, capability, expires: id::timestamp(expires_ms), ..Self::default() }
    }
}

/// Ends those that were made for another policy or component, so that none comes back with an old one.
pub(crate) async fn end_void(store: &Store, served: &Snapshot) -> Result<(), StoreError> {
    for standing in store.all_standing().await? {
        if served.has_replaced(&standing.capability, &standing.revision) {
            store.end_standing(&standing, VOID).await?;
        }
    }
    Ok(())
}

/// Of one tenant, or of all.
pub(crate) async fn permissions(store: &Store, tenant: Option<&str>) -> Result<Vec<Permission>, StoreError> {
    let tools = store.all_standing().await?.into_iter().map(|standing| {
        let Standing { id, owner, capability, tool, folder, workspace, by, expires_ms, .. } = standing;
        let workspace = workspace.map(|folder| folder.display().to_string());
        Permission { tool, folder, workspace, by: Some(by), ..Permission::new(id, &owner, capability, expires_ms) }
    });
    let hosts = store.allowed_hosts().await?.into_iter().map(|allowed| {
        let id = allowed.id();
        let AllowedHost { owner, capability, origin, expires_ms } = allowed;
        Permission { host: Some(origin), ..Permission::new(id, &owner, capability, expires_ms) }
    });
    Ok(tools.chain(hosts).filter(|one| tenant.is_none() || one.tenant.as_deref() == tenant).collect())
}
