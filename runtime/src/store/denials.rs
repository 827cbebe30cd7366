//! What each capability was last denied, gathered as the audit log is counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::{Store, StoreError};

pub(super) const DENIALS: &str = "~activity/denials";
const OF_CAPABILITY: usize = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Denial {
    pub time: String,
    pub tool: Option<String>,
    pub action: String,
    pub target: String,
}

/// By capability, newest first, and each target once.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Denials(BTreeMap<String, Vec<Denial>>);

impl Denials {
    pub(crate) fn of(&self, capability: &str) -> &[Denial] {
        self.0.get(capability).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn push(&mut self, capability: &str, denial: Denial) {
        let known = self.0.entry(capability.into()).or_default();
        known.retain(|other| (&other.action, &other.target) != (&denial.action, &denial.target));
        known.insert(0, denial);
        known.truncate(OF_CAPABILITY);
    }

    pub(super) fn add(&mut self, line: &str) {
        let has_denial = line.contains(r#""granted":false"#);
        let Some(record) = has_denial.then(|| serde_json::from_str::<Record>(line).ok()).flatten() else { return };
        let Some(capability) =
            record.capability.as_deref().or(record.tool.as_deref().and_then(|tool| tool.split('_').next()))
        else {
            return;
        };
        for access in record.accesses.iter().flatten().filter(|access| !access.granted) {
            let (action, target) = (access.action.clone(), access.target.clone());
            self.push(capability, Denial { time: record.time.clone(), tool: record.tool.clone(), action, target });
        }
    }

    pub(super) fn after(self, mut earlier: Self) -> Self {
        for (capability, denials) in self.0 {
            denials.into_iter().rev().for_each(|denial| earlier.push(&capability, denial));
        }
        earlier
    }
}

impl Store {
    pub(crate) async fn denials(&self) -> Result<Denials, StoreError> {
        self.count_activity(0).await?;
        Ok(self.row(DENIALS).await?.0.unwrap_or_default())
    }
}
