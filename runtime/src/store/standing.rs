//! What a person has allowed ahead: a caller's use of tools, for a time. Each owner has one row.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::interface::{Write, decode};
use super::{Store, StoreError, Transaction};
use crate::model::{Caller, id, limits};

pub(super) const STANDING: &str = "standing/";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub id: String,
    pub owner: String,
    pub capability: String,
    /// `None` for all of the capability's.
    pub tool: Option<String>,
    /// The guest's folder that a call's diff must stay in.
    pub folder: Option<String>,
    pub workspace: Option<PathBuf>,
    /// As for an approval.
    pub revision: String,
    pub by: String,
    pub expires_ms: u64,
}

impl Standing {
    fn is_current(&self) -> bool {
        self.expires_ms > id::now_ms()
    }

    fn event(&self, event: &str) -> Record {
        let Caller { account, tenant, .. } = Caller::of_owner(&self.owner);
        let folder = self.folder.as_ref().map(|folder| format!(", in {folder}")).unwrap_or_default();
        Record {
            standing: Some(self.id.clone()),
            account,
            tenant,
            capability: Some(self.capability.clone()),
            tool: self.tool.clone(),
            workspace: self.workspace.as_ref().map(|folder| folder.display().to_string()),
            approver: Some(self.by.clone()),
            reason: Some(format!("until {}{folder}", id::timestamp(self.expires_ms))),
            ..Record::event(event)
        }
    }
}

impl Store {
    pub(crate) async fn standing_of(&self, owner: &str) -> Result<Vec<Standing>, StoreError> {
        let all: Vec<Standing> = self.row(&format!("{STANDING}{owner}")).await?.0.unwrap_or_default();
        Ok(all.into_iter().filter(Standing::is_current).collect())
    }

    pub(crate) async fn all_standing(&self) -> Result<Vec<Standing>, StoreError> {
        let rows = self.scan_all(STANDING, true).await?;
        let rows = rows.iter().map(|(key, row)| decode::<Vec<Standing>>(key, row)).collect::<Result<Vec<_>, _>>()?;
        Ok(rows.into_iter().flatten().filter(Standing::is_current).collect())
    }

    /// `None` if its owner has too many.
    pub(super) async fn stage_standing(&self, standing: &Standing) -> Result<Option<Transaction>, StoreError> {
        let key = format!("{STANDING}{}", standing.owner);
        let (all, seen) = self.row::<Vec<Standing>>(&key).await?;
        let all: Vec<_> = all.iter().flatten().filter(|other| other.is_current()).chain([standing]).collect();
        let mut transaction = Transaction::new();
        transaction.check(&key, seen).put(&key, &all).record(&standing.event("standing_made"));
        Ok((all.len() <= limits::STANDING_APPROVALS).then_some(transaction))
    }

    /// Returns whether it still stood. `event` says why it ends.
    pub(crate) async fn end_standing(&self, standing: &Standing, event: &str) -> Result<bool, StoreError> {
        let key = format!("{STANDING}{}", standing.owner);
        self.update(&key, |all: Option<Vec<Standing>>, transaction| {
            let (ended, rest): (Vec<_>, Vec<_>) = all.into_iter().flatten().partition(|one| one.id == standing.id);
            match (&ended[..], &rest[..]) {
                ([], _) => return false,
                (_, []) => transaction.write(&key, Write::Delete),
                _ => transaction.put(&key, &rest),
            };
            transaction.record(&standing.event(event)).urgent = true;
            true
        })
        .await
    }
}
