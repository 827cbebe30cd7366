//! `trace_files`: noting what a process looks for that the machine has and the process does not.

use std::path::Path;
use std::{fs, io};

use libc::c_long;

use super::{Broker, Syscall};
use crate::confine::linux::plan::Access;

/// Where a call takes its path: after a folder's descriptor, or first.
#[derive(PartialEq)]
pub(in crate::confine::linux) enum Form {
    At,
    #[cfg(target_arch = "x86_64")]
    Plain,
}

pub(in crate::confine::linux) enum Intent {
    Read,
    Write,
    /// As the flags after the path say.
    Open,
}

type Traced = (c_long, Form, Intent);

#[rustfmt::skip]
pub(in crate::confine::linux) const TRACED: &[Traced] = &[
    (libc::SYS_openat, Form::At, Intent::Open),
    (libc::SYS_newfstatat, Form::At, Intent::Read),
    (libc::SYS_statx, Form::At, Intent::Read),
    (libc::SYS_faccessat, Form::At, Intent::Read),
    (libc::SYS_faccessat2, Form::At, Intent::Read),
    (libc::SYS_mkdirat, Form::At, Intent::Write),
    (libc::SYS_unlinkat, Form::At, Intent::Write),
    #[cfg(target_arch = "x86_64")] (libc::SYS_open, Form::Plain, Intent::Open),
    #[cfg(target_arch = "x86_64")] (libc::SYS_stat, Form::Plain, Intent::Read),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lstat, Form::Plain, Intent::Read),
    #[cfg(target_arch = "x86_64")] (libc::SYS_access, Form::Plain, Intent::Read),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mkdir, Form::Plain, Intent::Write),
    #[cfg(target_arch = "x86_64")] (libc::SYS_unlink, Form::Plain, Intent::Write),
];

impl Broker {
    pub(super) fn trace(&self, call: &Syscall<'_>, (_, form, intent): &Traced) -> io::Result<()> {
        let (fd, index) = if *form == Form::At { (call.args[0], 1) } else { (libc::AT_FDCWD as u64, 0) };
        let named = call.read_path(call.args[index])?;
        if named.as_os_str().is_empty() {
            return Ok(());
        }
        let path = if named.is_absolute() { named } else { fs::read_link(call.link_to(fd))?.join(named) };
        let write = match intent {
            Intent::Open => call.args[index + 1] as i32 & (libc::O_ACCMODE | libc::O_CREAT) != 0,
            intent => matches!(intent, Intent::Write),
        };
        if let Ok(below) = path.strip_prefix(&self.home.guest) {
            let users_own = std::env::home_dir().map(|user| user.join(below)).filter(|file| file.is_file());
            if users_own.is_some() && !write && !self.home.host.join(below).exists() {
                let hint = || format!("it has a home of its own; copy what it needs to {}", self.home.host.display());
                self.grants.note_denied("read", &format!("~/{}", below.display()), hint);
            }
            return Ok(());
        }
        let real = crate::config::resolve(&path);
        let is_denied = match self.plan.mount_of(&path).or_else(|| self.plan.mount_of(&real)) {
            // Python tries to save compiled code beside every module.
            Some(mount) => write && mount.access == Access::Read && !path.iter().any(|part| part == "__pycache__"),
            None => !self.is_expected(&path) && (real.exists() || (write && real.parent().is_some_and(Path::exists))),
        };
        if is_denied {
            self.grants.note_wanted_file(&path, write);
        }
        Ok(())
    }

    /// Whether every program looks there, or it is on the way to a mount.
    fn is_expected(&self, path: &Path) -> bool {
        let is_setting = |name: &str| Path::new("/etc").join(name) == path;
        ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
            || self.plan.settings.iter().map(|(name, _)| name.as_str()).chain(["host.conf", "gai.conf"]).any(is_setting)
            || self.plan.mounts.iter().any(|mount| mount.guest.starts_with(path))
    }
}
