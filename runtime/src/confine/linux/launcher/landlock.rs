//! Landlock's rules. Without namespaces they are what keeps a process to its folders.

use anyhow::{Context as _, Result};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible as _, PathBeneath, PathFd, Ruleset,
    RulesetAttr as _, RulesetCreatedAttr as _, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};

use crate::confine::Tier;
use crate::confine::linux::plan::{Access, Plan};

/// The first version that guards truncation (Linux 6.2), and the latest whose rights are known here.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V9;

/// Returns whether the process may have Unix sockets, because it can connect only to its own.
pub(super) fn apply(plan: &Plan) -> Result<bool> {
    match plan.tier {
        Tier::Namespaces => Ok(guard_unix_sockets().is_ok()),
        Tier::Landlock => keep_to_mounts(plan).map(|()| false).context("cannot use Landlock, which takes Linux 6.2"),
    }
}

/// A read-only mount does not keep a process from connecting to a socket in it.
fn guard_unix_sockets() -> Result<()> {
    // Any ruleset forbids moving files between folders, unless it allows that.
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let rules = rules.handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
    rules.add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?.restrict_self()?;
    Ok(())
}

fn keep_to_mounts(plan: &Plan) -> Result<()> {
    let rules =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(OLDEST))?;
    // Seccomp guards all of these too.
    let rules = rules.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(NEWEST))?;
    let mut rules = rules.handle_access(AccessNet::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?.create()?;
    let read = AccessFs::from_read(NEWEST);
    for mount in &plan.mounts {
        let path = openat2(CWD, &mount.host, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
            .with_context(|| format!("cannot open {}", mount.host.display()))?;
        let mut access = match mount.access {
            Access::Read => read,
            Access::Device => read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
            Access::Write => AccessFs::from_all(OLDEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        };
        if !FileType::from_raw_mode(fstat(&path)?.st_mode).is_dir() {
            access &= AccessFs::from_file(NEWEST);
        }
        rules = rules.add_rule(PathBeneath::new(path, access))?;
    }
    rules
        .add_rule(PathBeneath::new(PathFd::new("/proc/self")?, AccessFs::ReadFile | AccessFs::ReadDir))?
        .restrict_self()?;
    Ok(())
}
