//! Watching over a program's processes, and ending all of them.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions, WaitStatus};

use super::root::Covers;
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

/// Bytes of memory that no file backs.
fn memory_of(process: &str) -> u64 {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let kib = |line: &str| {
        line.strip_prefix("RssAnon:")
            .or(line.strip_prefix("RssShmem:"))?
            .trim_end_matches("kB")
            .trim()
            .parse::<u64>()
            .ok()
    };
    String::from_utf8_lossy(&status).lines().filter_map(kib).sum::<u64>() * 1024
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
        status
    }

    fn signal_all(&self, signal: Signal) {
        // The group 1 stands for every process, which is right only where the launcher is the first of a namespace.
        let is_first = self.plan.tier == Tier::Namespaces && process::getpid().is_init();
        let _ = process::kill_process_group(if is_first { Pid::INIT } else { self.program }, signal);
    }

    fn watch(&self) -> io::Result<i32> {
        let program = process::pidfd_open(self.program, PidfdFlags::empty())?;
        let mounts = (!self.covers.is_empty()).then(|| File::open("/proc/self/mounts")).transpose()?;
        let mut last_moment = None;
        let mut counted = Instant::now();
        loop {
            while let Some((ended, status)) = process::wait(WaitOptions::NOHANG)? {
                if ended == self.program {
                    return Ok(code_of(status));
                }
            }
            self.covers.mend()?;
            if counted.elapsed() >= CENSUS {
                self.count()?;
                counted = Instant::now();
            }
            let mut awaited = vec![PollFd::new(&program, PollFlags::IN)];
            awaited.extend(last_moment.is_none().then(|| PollFd::new(&self.control.0, PollFlags::IN)));
            awaited.extend(mounts.iter().map(|mounts| PollFd::new(mounts, PollFlags::PRI)));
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
        let mut unseen = children_of("self");
        let mut processes = 0;
        let mut memory = 0;
        while let Some(process) = unseen.pop() {
            processes += 1;
            memory += memory_of(&process);
            if processes > limits::CONFINED_PROCESSES {
                return Err(io::Error::other(format!("it ran more than {} processes", limits::CONFINED_PROCESSES)));
            }
            unseen.extend(children_of(&process));
        }
        if memory > self.plan.memory {
            let most = text::size(self.plan.memory);
            return Err(io::Error::other(format!("its processes used more than {most}, the `memory` under [limits]")));
        }
        Ok(())
    }
}
