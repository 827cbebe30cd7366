//! The system calls of confinement for which no safe wrapper exists.
#![expect(unsafe_code, reason = "each block says why it is sound")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

/// Proof that this process is a launcher, which never starts a thread.
#[derive(Clone, Copy)]
pub(super) struct SingleThreaded(());

impl SingleThreaded {
    pub(super) fn check() -> io::Result<Self> {
        let is_alone = std::fs::read_dir("/proc/self/task")?.count() == 1;
        is_alone.then_some(Self(())).ok_or_else(|| io::Error::other("the launcher has threads"))
    }

    /// The child's id, or `None` in the child.
    pub(super) fn fork(self) -> io::Result<Option<Pid>> {
        // SAFETY: no other thread exists that could hold a lock, so the child may do anything.
        checked(unsafe { libc::fork() }).map(|id| Pid::from_raw(id as i32))
    }
}

pub(super) fn enter_namespaces(which: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` could part a descriptor from its owner.
    Ok(unsafe { rustix::thread::unshare_unsafe(which - UnshareFlags::FILES) }?)
}

/// Keeps what this process has inherited, beyond the standard streams, from the program that it executes.
pub(super) fn close_others_on_exec() -> io::Result<()> {
    // SAFETY: with this flag nothing is closed now, so every descriptor's owner keeps it.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}

/// Sets `MOUNT_ATTR_*` flags on a mount, and with `recursive` on those below it.
pub(super) fn restrict_mount(mount: BorrowedFd<'_>, flags: u64, recursive: bool) -> io::Result<()> {
    let wanted = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let how = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let size = size_of_val(&wanted);
    // SAFETY: the kernel only reads the path and `wanted`, which outlive the call.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), how, &raw const wanted, size)
    })
    .map(drop)
}

/// Installs a filter, and returns the descriptor on which it asks.
pub(super) fn install_asking_filter(filter: &[seccompiler::sock_filter]) -> io::Result<OwnedFd> {
    let length = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len: length, filter: filter.as_ptr().cast_mut().cast() };
    // The second flag keeps a signal from interrupting a call that Toolcell is carrying out.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: both `sock_filter` types have the kernel's layout, and it only reads `length` of them.
    let fd =
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// The descriptor on which a seccomp filter asks.
pub(super) struct Notifications(pub OwnedFd);

impl Notifications {
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i64> {
        // SAFETY: each caller below pairs a request with the structure that the kernel defines for it.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
    }

    pub(super) fn receive(&self) -> io::Result<libc::seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut asked = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut asked).map(|_| asked)
    }

    /// Whether the thread still waits, and so its id has named no other.
    pub(super) fn is_waiting(&self, mut id: u64) -> bool {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).is_ok()
    }

    pub(super) fn answer(&self, mut answer: libc::seccomp_notif_resp) -> io::Result<()> {
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer).map(drop)
    }

    /// Gives the waiting thread a descriptor, in the place of `replacing` if that is given. Returns its number there.
    pub(super) fn give(
        &self,
        id: u64,
        fd: BorrowedFd<'_>,
        replacing: Option<u32>,
        close_on_exec: bool,
    ) -> io::Result<i64> {
        let mut gift = libc::seccomp_notif_addfd {
            id,
            flags: replacing.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: fd.as_raw_fd() as u32,
            newfd: replacing.unwrap_or(0),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift)
    }
}
