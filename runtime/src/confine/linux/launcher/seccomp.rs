//! The system calls that a confined process may not make, and those about which Toolcell is asked.

use std::collections::BTreeMap;
use std::os::fd::AsFd as _;

use anyhow::Result;
use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

use crate::confine::Tier;
use crate::confine::linux::broker::{ABOUT_A_PROCESS, CHANGING_METADATA, TRACED};
use crate::confine::linux::control::{Control, Report};
use crate::confine::linux::plan::Plan;
use crate::confine::linux::sys;

/// `mseal`, the last call that these lists were checked against. Later ones, and those of the x32 ABI, do not exist.
const LAST_KNOWN: u32 = 462;
/// They reach into other processes or the kernel, or would let the process rearrange its sandbox.
#[rustfmt::skip]
const NEVER: &[c_long] = &[
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_process_madvise, SYS_pidfd_getfd, SYS_kcmp,
    SYS_keyctl, SYS_add_key, SYS_request_key, SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_syslog,
    SYS_fanotify_init, SYS_open_by_handle_at, SYS_quotactl, SYS_unshare, SYS_setns, SYS_chroot, SYS_pivot_root,
    SYS_mount, SYS_umount2, SYS_open_tree, SYS_move_mount, SYS_fsopen, SYS_fspick, SYS_fsmount, SYS_mount_setattr,
];
/// A filter cannot see what these do, or the supervisor the memory that they hold. Programs fall back on older calls.
const OPAQUE: &[c_long] = &[
    SYS_clone3,
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_memfd_create,
    SYS_memfd_secret,
    SYS_shmget,
];
/// Without namespaces these would reach what other processes own.
#[rustfmt::skip]
const SHARED_WITH_THE_MACHINE: &[c_long] = &[
    SYS_listen, SYS_ioprio_set, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
    SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink, SYS_inotify_add_watch,
];
/// One can hold a file's access list. Programs fall back on `chmod` where they are not supported.
const EXTENDED_ATTRIBUTES: &[c_long] =
    &[SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr];
/// Other ways to do what Toolcell is asked about.
#[cfg(target_arch = "x86_64")]
const UNBROKERED: &[c_long] = &[SYS_pidfd_send_signal, SYS_utime, SYS_utimes, SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const UNBROKERED: &[c_long] = &[SYS_pidfd_send_signal];
/// FIOSETOWN and SIOCSPGRP, which aim signals; and FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR and FS_IOC_ENABLE_VERITY,
/// which change a file that is open only for reading.
const SHARED_IOCTLS: [c_int; 5] = [0x8901, 0x8902, 0x4008_6602, 0x401c_5820, 0x4080_6685];
const F_SETOWN_EX: c_int = 15;
/// The bits of a socket's type that are no flags.
const TYPE: SeccompCmpOp = MaskedEq(0xf);

/// An argument's index, and what is compared with its lower half.
type Condition = (u8, SeccompCmpOp, c_int);

fn has(index: u8, flag: c_int) -> Condition {
    (index, MaskedEq(flag.cast_unsigned().into()), flag)
}

/// Calls, each of which matches if all of its conditions hold.
#[derive(Default)]
struct Calls(Vec<(c_long, Vec<Condition>)>);

impl Calls {
    fn all(&mut self, numbers: &[c_long]) {
        self.0.extend(numbers.iter().map(|number| (*number, Vec::new())));
    }

    fn when<const N: usize>(&mut self, number: c_long, conditions: [Condition; N]) {
        self.0.push((number, conditions.into()));
    }

    fn compile(self, action: SeccompAction) -> Result<BpfProgram> {
        let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
        for (number, conditions) in self.0 {
            let condition = |(index, how, value): Condition| {
                SeccompCondition::new(index, SeccompCmpArgLen::Dword, how, value.cast_unsigned().into())
            };
            let conditions = conditions.into_iter().map(condition).collect::<Result<Vec<_>, _>>()?;
            rules
                .entry(number)
                .or_default()
                .extend((!conditions.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?);
        }
        Ok(SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
    }

    /// With 0, they succeed and do nothing.
    fn fail_with(self, error: c_int) -> Result<()> {
        Ok(seccompiler::apply_filter(&self.compile(SeccompAction::Errno(error.cast_unsigned()))?)?)
    }
}

fn brokered(plan: &Plan) -> Calls {
    let mut calls = Calls::default();
    if plan.trace_files {
        calls.all(&TRACED.iter().map(|(number, ..)| *number).collect::<Vec<_>>());
    }
    if plan.tier == Tier::Landlock {
        calls.all(&[SYS_connect]);
        calls.all(CHANGING_METADATA);
        calls.when(SYS_socket, [(0, Ne, AF_NETLINK), (1, TYPE, SOCK_DGRAM)]);
        ABOUT_A_PROCESS.iter().for_each(|number| calls.when(*number, [(0, Ne, 0)]));
    }
    calls
}

fn refused(tier: Tier, guards_unix_sockets: bool) -> Calls {
    let mut calls = Calls::default();
    calls.all(NEVER);
    calls.when(SYS_clone, [has(0, CLONE_NEWUSER)]);
    // A later filter's answers would take the place of Toolcell's.
    calls.when(SYS_seccomp, [has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)]);
    [TIOCSTI, TIOCLINUX].into_iter().for_each(|request| calls.when(SYS_ioctl, [(1, Eq, request as c_int)]));
    calls.when(SYS_socket, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].map(|family| (0, Ne, family)));
    calls.when(SYS_socket, [(0, Eq, AF_NETLINK), (2, Ne, NETLINK_ROUTE)]);
    calls.when(SYS_socketpair, [(0, Ne, AF_UNIX)]);
    // The supervisor's own limits.
    calls.when(SYS_prlimit64, [(0, Eq, 1)]);
    if !guards_unix_sockets {
        calls.when(SYS_socket, [(0, Eq, AF_UNIX)]);
        // Either end of these could send to any path.
        [SOCK_DGRAM, SOCK_RAW].into_iter().for_each(|kind| calls.when(SYS_socketpair, [(1, TYPE, kind)]));
    }
    if tier == Tier::Landlock {
        calls.all(SHARED_WITH_THE_MACHINE);
        calls.when(SYS_socket, [0, IPPROTO_TCP, IPPROTO_UDP].map(|protocol| (2, Ne, protocol)));
        (SOCK_RAW..=0xf).for_each(|kind| calls.when(SYS_socket, [(0, Ne, AF_NETLINK), (1, TYPE, kind)]));
        // TCP Fast Open connects without `connect`.
        for (number, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            calls.when(number, [has(flags, MSG_FASTOPEN)]);
        }
        // Source routing would send a packet elsewhere.
        calls.when(SYS_setsockopt, [(1, Eq, IPPROTO_IP), (2, Eq, IP_OPTIONS)]);
        [F_SETOWN, F_SETOWN_EX].into_iter().for_each(|command| calls.when(SYS_fcntl, [(1, Eq, command)]));
        SHARED_IOCTLS.into_iter().for_each(|request| calls.when(SYS_ioctl, [(1, Eq, request)]));
        // Only for the caller itself.
        [0, 1].into_iter().for_each(|index| calls.when(SYS_setpriority, [(index, Ne, 0)]));
    }
    calls
}

/// seccompiler compares only for equality.
fn refuse_unknown_calls() -> Result<()> {
    let step = |code: u32, jf, k| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    Ok(seccompiler::apply_filter(&[
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGT, 1, LAST_KNOWN),
        step(BPF_RET, 0, SECCOMP_RET_ERRNO | ENOSYS.cast_unsigned()),
        step(BPF_RET, 0, SECCOMP_RET_ALLOW),
    ])?)
}

pub(super) fn apply(plan: &Plan, guards_unix_sockets: bool, control: &Control) -> Result<()> {
    let asking = brokered(plan);
    if !asking.0.is_empty() {
        // seccompiler has no action for asking, so another stands in for it.
        let mut filter = asking.compile(SeccompAction::Log)?;
        let is_stand_in =
            |step: &&mut seccompiler::sock_filter| step.code == BPF_RET as u16 && step.k == SECCOMP_RET_LOG;
        filter.iter_mut().filter(is_stand_in).for_each(|step| step.k = SECCOMP_RET_USER_NOTIF);
        let group = rustix::process::getpid().as_raw_pid();
        control.send(&Report::Notifications { group }, &[sys::install_asking_filter(&filter)?.as_fd()])?;
    }
    let mut absent = Calls::default();
    absent.all(OPAQUE);
    if plan.tier == Tier::Landlock {
        absent.all(UNBROKERED);
        // Every descendant stays in the process group, by which it is known and ended.
        let mut leaving = Calls::default();
        leaving.all(&[SYS_setsid, SYS_setpgid]);
        leaving.fail_with(0)?;
        let mut attributes = Calls::default();
        attributes.all(EXTENDED_ATTRIBUTES);
        attributes.fail_with(EOPNOTSUPP)?;
    }
    absent.fail_with(ENOSYS)?;
    refuse_unknown_calls()?;
    refused(plan.tier, guards_unix_sockets).fail_with(EPERM)
}
