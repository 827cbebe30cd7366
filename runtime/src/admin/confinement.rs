//! Letting an upstream run unconfined on this machine, without changing a policy that others share.

use std::fs;

use anyhow::{Result, ensure};

use super::{Admin, policy};
use crate::config::{Document, PolicyEdit};
use crate::platform;
use crate::store::audit::{Change, Record};

impl Admin {
    /// Returns whether that is a change.
    pub(crate) async fn set_confined(&self, name: &str, confined: bool) -> Result<bool> {
        policy::require(&self.home, name)?;
        let one_at_a_time = self.lock("policies").await?;
        let policy = PolicyEdit::of(&Document::read(&self.home.policy(name))?)?;
        ensure!(policy.runs_a_process(), "{name} runs no process, so there is nothing to confine");
        ensure!(!confined || policy.takes_grants(), "its policy has `confined = false`\nhelp: remove that line");
        let marker = self.home.unconfined(name);
        if marker.try_exists()? != confined {
            return Ok(false);
        }
        if confined {
            fs::remove_file(&marker).and_then(|()| platform::sync_folder(marker.parent().unwrap_or(&marker)))?;
        } else {
            platform::create_folder_durably(marker.parent().unwrap_or(&marker))
                .and_then(|()| platform::write_atomically(&marker, b""))?;
        }
        let change = if confined { Change::Confined } else { Change::Unconfined };
        self.note(Record { reason: Some(format!("{name}: on this machine")), ..Record::change(change) })?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(true)
    }
}
