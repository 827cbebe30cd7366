//! Running a call without effect, and landing exactly its changes later.
//!
//! A `Tree` keeps a call's changes to one folder to itself. They become `Changes`, with all that the call saw there.
//! A person is shown their `Diff`. `Landings` applies them if none of that has changed: all of them, or none.

mod changes;
mod diff;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod journal;
mod landing;
mod paths;
mod seen;
mod tree;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::changes::Changes;
pub(crate) use self::diff::Diff;
pub(crate) use self::landing::{Landings, unsettled};
pub(crate) use self::tree::{EntryKind, NodeId, Opening, ROOT, Status, Tree};
use crate::model::{Access, Code, Failure, Outcome, Secrets};
use crate::store::keyvalue::{HeldKeys, KeyChange};

/// What a call has made of its folders.
#[derive(Default)]
pub(crate) struct Overlay {
    pub trees: Vec<Arc<Mutex<Tree>>>,
    /// Whether it was refused a write for their size.
    pub has_overflowed: bool,
}

/// All that a call would leave, as it is stored until a person decides.
#[derive(Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub outcome: Outcome,
    pub folders: Vec<Changes>,
    pub keys: Option<HeldKeys>,
    /// Each with its hint. These and what it printed reach the log only once it is approved.
    pub accesses: Vec<(Access, String)>,
    pub printed: String,
}

/// Why an overlay gives no diff.
pub(crate) enum NoDiff {
    /// What the call does that a diff cannot hold, as in "it sets a file's times".
    Unfit(&'static str),
    Failed(Failure),
}

const TOO_LONG_A_PATH: &str = "it uses too long a path";
const TOO_MUCH_WRITTEN: &str = "it writes too much";

impl From<std::io::Error> for NoDiff {
    fn from(_: std::io::Error) -> Self {
        Self::Unfit("it changes a file that cannot be read")
    }
}

impl Overlay {
    /// It blocks.
    pub(crate) fn into_changes(self, keys: &[KeyChange], secrets: &Secrets) -> Result<(Vec<Changes>, Diff), NoDiff> {
        if self.has_overflowed {
            return Err(NoDiff::Unfit(TOO_MUCH_WRITTEN));
        }
        let mut diff = Diff::default();
        let folders =
            self.trees.iter().map(|tree| Changes::of(&mut tree.lock(), &mut diff)).collect::<Result<_, _>>()?;
        keys.iter().try_for_each(|key| diff.add_key(key))?;
        diff.redact(secrets);
        Ok((folders, diff))
    }
}

fn not_applied(why: impl std::fmt::Display) -> Failure {
    Failure::new(Code::Unavailable, format!("the changes could not be applied, so nothing was changed: {why}"))
        .advice("Once that is mended, call again, with a new request id if you used one.")
}

/// It names no path, since a tool could put what it has read into one.
fn conflict() -> Failure {
    Failure::new(Code::Conflict, "a file that the call read or wrote has changed since it ran, so nothing was changed")
        .advice("Read it again, then call again, with a new request id if you used one.")
}
