//! Answering the system calls that seccomp hands to Toolcell.
//!
//! What a call points to can change after it was read. So a call that takes a pointer is never let through on
//! the strength of it: Toolcell carries it out itself, on its own copy.

mod metadata;
mod sockets;
mod trace;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt as _;
use std::os::unix::fs::FileExt as _;
use std::path::PathBuf;
use std::sync::Arc;

use libc::c_long;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpgid, kill_process};

pub(super) use self::metadata::CHANGING_METADATA;
pub(super) use self::trace::TRACED;
use super::network::Network;
use super::plan::Plan;
use super::sys::Notifications;
use crate::confine::{Folder, Job};
use crate::grants::CallGrants;
use crate::model::limits;

/// Calls whose first argument names a process or a thread to act on.
#[rustfmt::skip]
pub(super) const ABOUT_A_PROCESS: &[c_long] = &[
    libc::SYS_kill, libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_prlimit64, libc::SYS_sched_setaffinity, libc::SYS_sched_setscheduler, libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
];

enum Verdict {
    /// The kernel carries the call out.
    Proceed,
    Return(i64),
}

/// A thread's system call, which waits for its verdict.
struct Syscall<'a> {
    notifications: &'a Notifications,
    id: u64,
    thread: u32,
    number: c_long,
    args: [u64; 6],
}

impl Syscall<'_> {
    fn in_proc(&self, rest: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{rest}", self.thread).into()
    }

    /// Up to `most` bytes of the thread's memory.
    fn read(&self, address: u64, most: usize) -> io::Result<Vec<u8>> {
        let memory = File::open(self.in_proc("mem"))?;
        if !self.notifications.is_waiting(self.id) {
            return Err(Errno::SRCH.into());
        }
        let mut bytes = vec![0; most];
        let length = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    fn read_path(&self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = self.read(address, limits::PATH_BYTES)?;
        bytes.truncate(memchr::memchr(0, &bytes).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// The link in `/proc` to what a descriptor argument names, which may be the working directory.
    fn link_to(&self, fd: u64) -> PathBuf {
        match fd as i32 {
            libc::AT_FDCWD => self.in_proc("cwd"),
            fd => self.in_proc(format_args!("fd/{fd}")),
        }
    }
}

pub(super) struct Broker {
    /// All of the program's processes are in it, unless they have a process table of their own.
    group: Option<Pid>,
    plan: Arc<Plan>,
    home: Folder,
    grants: Arc<CallGrants>,
    network: Arc<Network>,
    /// The inodes of the sockets that stand in for UDP ones.
    datagram_sockets: Arc<Mutex<HashSet<u64>>>,
}

impl Broker {
    /// Its thread ends with the last of the program's processes.
    pub(super) fn start(
        fd: OwnedFd,
        group: Option<Pid>,
        plan: Arc<Plan>,
        job: &Job,
        network: Arc<Network>,
    ) -> io::Result<()> {
        let broker = Self {
            group,
            plan,
            home: job.home.clone(),
            grants: job.grants.clone(),
            network,
            datagram_sockets: Arc::default(),
        };
        let runtime = tokio::runtime::Handle::current();
        let serve = move || {
            let _in_runtime = runtime.enter();
            broker.serve(&Notifications(fd));
        };
        std::thread::Builder::new().name("broker".into()).spawn(serve).map(drop)
    }

    fn serve(&self, notifications: &Notifications) {
        loop {
            let mut awaited = [PollFd::new(&notifications.0, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut awaited, None)).is_err()
                || !awaited[0].revents().contains(PollFlags::IN)
            {
                return;
            }
            // It fails if the thread has been interrupted meanwhile.
            let Ok(libc::seccomp_notif { id, pid, data, .. }) = notifications.receive() else { continue };
            let call = Syscall { notifications, id, thread: pid, number: data.nr.into(), args: data.args };
            let (val, error, flags) = match self.decide(&call) {
                Ok(Verdict::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
                Ok(Verdict::Return(value)) => (value, 0, 0),
                Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EACCES), 0),
            };
            let _ = notifications.answer(libc::seccomp_notif_resp { id, val, error, flags });
        }
    }

    fn decide(&self, call: &Syscall<'_>) -> io::Result<Verdict> {
        match call.number {
            libc::SYS_connect => self.connect(call),
            libc::SYS_socket => self.open_datagram_socket(call),
            number if CHANGING_METADATA.contains(&number) => self.change_metadata(call),
            number if ABOUT_A_PROCESS.contains(&number) => self.check_own_process(call),
            number => {
                let traced = TRACED.iter().find(|(traced, ..)| *traced == number).ok_or(Errno::NOSYS)?;
                // This only informs: the mounts or Landlock decide.
                let _ = self.trace(call, traced);
                Ok(Verdict::Proceed)
            }
        }
    }

    /// A negative id names a group.
    fn check_own_process(&self, call: &Syscall<'_>) -> io::Result<Verdict> {
        let id = call.args[0] as i32;
        let group = if id < 0 { Pid::from_raw(id.saturating_neg()) } else { Some(getpgid(Pid::from_raw(id))?) };
        if group == self.group {
            return Ok(Verdict::Proceed);
        }
        // No process can start a group, so one that was meant to lead one gets its group's signals.
        if let Some(leader) = group.filter(|_| id < -1 && call.number == libc::SYS_kill) {
            if Some(getpgid(Some(leader))?) != self.group {
                return Err(Errno::SRCH.into());
            }
            Signal::from_named_raw(call.args[1] as i32).map_or(Ok(()), |signal| kill_process(leader, signal))?;
            return Ok(Verdict::Return(0));
        }
        self.grants.note_denied("signal", "another process", || "no policy allows that".into());
        Err(Errno::PERM.into())
    }
}
