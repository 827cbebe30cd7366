//! Watching over a program's processes, and ending all of them.

use std::fs;
use std::io::{self, Write as _};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};

use super::covers::Covers;
use crate::confine::Tier;
use crate::confine::linux::GRACE;
use crate::confine::linux::control::Control;
use crate::confine::linux::plan::Plan;
use crate::model::{limits, text};

/// How often the processes and their memory are counted.
const CENSUS: Duration = Duration::from_secs(1);

pub(super) struct Supervisor<'a> {
    pub plan: &'a Plan,
    pub control: &'a Control,
    pub program: Pid,
    pub covers: Covers,
}

/// As a shell reports it.
pub(super) fn code_of(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}

fn children_of(process: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.flat_map(|list| list.split_whitespace().map(String::from).collect::<Vec<_>>()).collect()
}

/// The sum of these fields of a process's file in `/proc`, in bytes.
fn memory_in(process: &str, file: &str, fields: [&str; 2]) -> Option<u64> {
    let text = fs::read(format!("/proc/{process}/{file}")).ok()?;
    let kib = |line: &str| {
        fields.iter().find_map(|field| line.strip_prefix(field))?.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some(String::from_utf8_lossy(&text).lines().filter_map(kib).sum::<u64>() * 1024)
}

/// Memory that no file backs. What forked processes share counts for each.
fn resident(process: &str) -> u64 {
    memory_in(process, "status", ["RssAnon:", "RssShmem:"]).unwrap_or(0)
}

/// The same, with shared pages divided among their users. It takes much longer to find.
fn share_of(process: &str) -> u64 {
    memory_in(process, "smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]).unwrap_or_else(|| resident(process))
}

impl Supervisor<'_> {
    /// Returns the program's status, once nothing of it is left.
    pub(super) fn run(&self) -> i32 {
        let status = self.watch().unwrap_or_else(|why| {
            let _ = writeln!(io::stderr(), "\nToolcell ended it: {why}");
            1
        });
        self.signal_all(Signal::KILL);
        while process::wait(WaitOptions::empty()).is_ok() {}
        let _ = self.covers.mend();
        status
    }

    fn signal_all(&self, signal: Signal) {
        // The group 1 stands for every process, which is right only where the launcher is the first of a namespace.
        let is_first = self.plan.tier == Tier::Namespaces && process::getpid().is_init();
        let _ = process::kill_process_group(if is_first { Pid::INIT } else { self.program }, signal);
    }

    fn watch(&self) -> io::Result<i32> {
        let program = process::pidfd_open(self.program, PidfdFlags::empty())?;
        let mut last_moment = None;
        let mut counted = Instant::now();
        loop {
            while let Some((ended, status)) = process::wait(WaitOptions::NOHANG)? {
                if ended == self.program {
                    return Ok(code_of(status));
                }
            }
            let is_due = counted.elapsed() >= CENSUS;
            if self.covers.may_need_mending() || is_due {
                self.covers.mend()?;
            }
            if is_due {
                self.count()?;
                counted = Instant::now();
            }
            let mut awaited = vec![PollFd::new(&program, PollFlags::IN)];
            awaited.extend(last_moment.is_none().then(|| PollFd::new(&self.control.0, PollFlags::IN)));
            awaited.extend(self.covers.watcher.iter().map(|watcher| PollFd::new(watcher, PollFlags::IN)));
            let patience = last_moment.map_or(CENSUS, |last: Instant| last.saturating_duration_since(Instant::now()));
            if patience.is_zero() {
                return Ok(1);
            }
            let patience = Timespec::try_from(patience).map_err(io::Error::other)?;
            rustix::io::retry_on_intr(|| poll(&mut awaited, Some(&patience)))?;
            if last_moment.is_none() && !awaited[1].revents().is_empty() {
                self.signal_all(Signal::TERM);
                last_moment = Some(Instant::now() + GRACE);
            }
        }
    }

    /// The kernel limits each process by itself. This limits them together.
    fn count(&self) -> io::Result<()> {
        let mut processes = children_of("self");
        let mut seen = 0;
        while let Some(process) = processes.get(seen) {
            processes.extend(children_of(&process.clone()));
            seen += 1;
            if processes.len() > limits::CONFINED_PROCESSES {
                return Err(io::Error::other(format!("it ran more than {} processes", limits::CONFINED_PROCESSES)));
            }
        }
        let is_over =
            |measure: fn(&str) -> u64| processes.iter().map(|process| measure(process)).sum::<u64>() > self.plan.memory;
        if is_over(resident) && is_over(share_of) {
            let most = text::size(self.plan.memory);
            return Err(io::Error::other(format!("its processes used more than {most}, the `memory` under [limits]")));
        }
        Ok(())
    }
}
