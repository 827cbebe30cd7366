//! What each capability was last denied, gathered as the audit log is counted.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::audit::Record;
use super::{Link, Store, StoreError};

pub(super) const DENIALS: &str = "~activity/denials";
const REMOVED: &str = "capability_removed";
const OF_CAPABILITY: usize = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Denial {
    /// Of its record.
    seq: u64,
    pub time: String,
    pub tool: Option<String>,
    pub action: String,
    pub target: String,
}

/// By capability, newest first, and each target once.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Denials {
    latest: BTreeMap<String, Vec<Denial>>,
    /// Another capability may be given the name of one of these.
    #[serde(skip)]
    removed: BTreeSet<String>,
}

impl Denials {
    pub(crate) fn of(&self, capability: &str) -> &[Denial] {
        self.latest.get(capability).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.latest.is_empty() && self.removed.is_empty()
    }

    fn push(&mut self, capability: &str, denial: Denial) {
        let known = self.latest.entry(capability.into()).or_default();
        known.retain(|other| (&other.action, &other.target) != (&denial.action, &denial.target));
        known.insert(0, denial);
        known.truncate(OF_CAPABILITY);
    }

    pub(super) fn add(&mut self, line: &str) {
        let matters = line.contains(r#""granted":false"#) || line.contains(REMOVED);
        let Some(record) = matters.then(|| serde_json::from_str::<Record>(line).ok()).flatten() else { return };
        let Some(capability) =
            record.capability.as_deref().or(record.tool.as_deref().and_then(|tool| tool.split('_').next()))
        else {
            return;
        };
        if record.event == REMOVED {
            self.latest.remove(capability);
            self.removed.insert(capability.into());
        }
        let seq = Link::claimed(line).map_or(0, |(link, _)| link.seq);
        for access in record.accesses.iter().flatten().filter(|access| !access.granted) {
            let (action, target) = (access.action.clone(), access.target.clone());
            self.push(capability, Denial { seq, time: record.time.clone(), tool: record.tool.clone(), action, target });
        }
    }

    pub(super) fn after(self, mut earlier: Self) -> Self {
        earlier.latest.retain(|capability, _| !self.removed.contains(capability));
        for (capability, denials) in self.latest {
            denials.into_iter().rev().for_each(|denial| earlier.push(&capability, denial));
        }
        earlier
    }
}

impl Store {
    pub(crate) async fn denials(&self) -> Result<Denials, StoreError> {
        self.count_activity(0).await?;
        let pruned = self.span().await?.base.seq;
        let mut denials: Denials = self.row(DENIALS).await?.0.unwrap_or_default();
        denials.latest.values_mut().for_each(|own| own.retain(|denial| denial.seq > pruned));
        Ok(denials)
    }
}
