//! Changing a file's mode, owner or times, which Landlock does not guard.

use std::os::fd::{AsRawFd as _, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use libc::c_long;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, Timespec, Timestamps, chmod, open, openat2, utimensat};
use rustix::io::Errno;

use super::{Broker, Syscall, Verdict};
use crate::confine::linux::plan::Access;

/// It has this number on every processor.
const SYS_FCHMODAT2: c_long = 452;

#[rustfmt::skip]
pub(in crate::confine::linux) const CHANGING_METADATA: &[c_long] = &[
    libc::SYS_fchmod, libc::SYS_fchmodat, SYS_FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")] libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")] libc::SYS_chown,
    #[cfg(target_arch = "x86_64")] libc::SYS_lchown,
];

enum Change {
    Mode(u64),
    Owner(u64, u64),
    /// The address of the two times.
    Times(u64),
}

/// The call's descriptor, the address of its path (0 for none), its `AT_*` flags, and its change.
fn read_call(call: &Syscall<'_>) -> io::Result<(u64, u64, u64, Change)> {
    let [first, second, third, fourth, fifth, _] = call.args;
    #[cfg(target_arch = "x86_64")]
    let cwd = libc::AT_FDCWD as u64;
    Ok(match call.number {
        libc::SYS_fchmod => (first, 0, 0, Change::Mode(second)),
        libc::SYS_fchmodat => (first, second, 0, Change::Mode(third)),
        SYS_FCHMODAT2 => (first, second, fourth, Change::Mode(third)),
        libc::SYS_fchown => (first, 0, 0, Change::Owner(second, third)),
        libc::SYS_fchownat => (first, second, fifth, Change::Owner(third, fourth)),
        libc::SYS_utimensat => (first, second, fourth, Change::Times(third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (cwd, first, 0, Change::Mode(second)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (cwd, first, 0, Change::Owner(second, third)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (cwd, first, libc::AT_SYMLINK_NOFOLLOW as u64, Change::Owner(second, third)),
        _ => return Err(Errno::NOSYS.into()),
    })
}

fn open_target(call: &Syscall<'_>, fd: u64, path: &Path, flags: u64) -> io::Result<OwnedFd> {
    let only_named = OFlags::PATH | OFlags::CLOEXEC;
    // glibc names an open file this way, and `self` would mean Toolcell here.
    if let Ok(fd) = path.strip_prefix("/proc/self/fd") {
        let fd: u32 = fd.to_str().and_then(|fd| fd.parse().ok()).ok_or(Errno::NOENT)?;
        return Ok(open(call.link_to(fd.into()), only_named, Mode::empty())?);
    }
    let start = open(if path.is_absolute() { "/".into() } else { call.link_to(fd) }, only_named, Mode::empty())?;
    if path.as_os_str().is_empty() {
        return Ok(start);
    }
    let follow = if flags & libc::AT_SYMLINK_NOFOLLOW as u64 == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
    Ok(openat2(start, path, only_named | follow, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)
}

fn times_at(call: &Syscall<'_>, address: u64) -> io::Result<Timestamps> {
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    if address == 0 {
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let bytes = call.read(address, 32)?;
    let [accessed, accessed_ns, modified, modified_ns] = bytes.as_chunks::<8>().0 else {
        return Err(Errno::FAULT.into());
    };
    let time = |seconds, nanos| Timespec { tv_sec: i64::from_ne_bytes(seconds), tv_nsec: i64::from_ne_bytes(nanos) };
    Ok(Timestamps { last_access: time(*accessed, *accessed_ns), last_modification: time(*modified, *modified_ns) })
}

impl Broker {
    /// The file is opened first, so that the one that is checked is the one that is changed.
    pub(super) fn change_metadata(&self, call: &Syscall<'_>) -> io::Result<Verdict> {
        let (fd, address, flags, change) = read_call(call)?;
        let path = if address == 0 { PathBuf::new() } else { call.read_path(address)? };
        let target = open_target(call, fd, &path, flags)?;
        let opened = PathBuf::from(format!("/proc/self/fd/{}", target.as_raw_fd()));
        let real = fs::read_link(&opened)?;
        if self.plan.mount_of(&real).is_none_or(|mount| mount.access != Access::Write) {
            self.grants.note_wanted_file(&real, true);
            return Err(Errno::PERM.into());
        }
        let found = rustix::fs::fstat(&target)?;
        // Toolcell may be root, whose rights the process must not borrow.
        if found.st_uid != rustix::process::geteuid().as_raw() {
            return Err(Errno::PERM.into());
        }
        let keeps = |wanted: u64, present: u32| [u32::MAX, present].contains(&(wanted as u32));
        match change {
            Change::Mode(mode) => chmod(&opened, Mode::from_raw_mode(mode as u32 & 0o1777))?,
            Change::Owner(user, group) if keeps(user, found.st_uid) && keeps(group, found.st_gid) => {}
            Change::Owner(..) => return Err(Errno::PERM.into()),
            Change::Times(address) => utimensat(CWD, &opened, &times_at(call, address)?, AtFlags::empty())?,
        }
        Ok(Verdict::Return(0))
    }
}
