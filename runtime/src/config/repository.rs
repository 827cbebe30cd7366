//! The git repository that a home lives in. A pull can write any file that it tracks, ignored or not.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use parking_lot::Mutex;

use super::{Diagnostic, Home, resolve};
use crate::model::id;
use crate::platform;

fn git_entry(home: &Home) -> Option<PathBuf> {
    resolve(&home.root).ancestors().map(|folder| folder.join(".git")).find(|entry| entry.exists())
}

/// A file that says that the home has been synced, where no pull can take it away.
pub(super) fn synced_marker(home: &Home) -> Option<PathBuf> {
    let own = id::sha256(resolve(&home.root).as_os_str().as_encoded_bytes());
    Some(git_entry(home).filter(|entry| entry.is_dir())?.join(format!("toolcell-synced-{}", &own[..16])))
}

/// Without a `git` that works on it, the home takes no pull either.
fn tracks_state(home: &Home) -> bool {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "--", ":(icase)state"]).current_dir(&home.root);
    git.stdin(Stdio::null()).output().is_ok_and(|listed| !listed.stdout.is_empty())
}

/// Fails if a commit has put anything into `state/`, which says what is accepted, unconfined and installed here.
pub(crate) fn check_state_is_own(home: &Home) -> Result<(), Diagnostic> {
    /// A home, and the state of git's index.
    type Checked = (PathBuf, (u64, i64, i64));
    static PASSED: Mutex<Option<Checked>> = Mutex::new(None);
    let Some(entry) = git_entry(home) else { return Ok(()) };
    let now = entry.join("index").metadata().ok().map(|index| (home.root.clone(), platform::change_mark(&index)));
    if now.is_some() && *PASSED.lock() == now {
        return Ok(());
    }
    if tracks_state(home) {
        return Err(Diagnostic::new("git tracks files in state/, which must be this machine's own")
            .help("`git ls-files state` lists them; delete them with `git rm`, and run `toolcell sync`"));
    }
    *PASSED.lock() = now;
    Ok(())
}
