//! The launcher: a process of its own that builds the sandbox, starts the program in it, and ends with it.

mod covers;
mod landlock;
mod loopback;
mod root;
mod seccomp;
mod supervisor;

use std::fs;
use std::io::{self, BufReader, Read as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::process::CommandExt as _;
use std::process::{Command, exit};

use anyhow::{Context as _, Result, anyhow};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use self::covers::Covers;
use self::supervisor::Supervisor;
use super::control::{Control, Report};
use super::environment::HOST_NAME;
use super::plan::Plan;
use super::sys::{self, SingleThreaded};
use crate::confine::Tier;
use crate::model::limits;

/// The launcher's `main`. Its standard input is the control socket.
pub(crate) fn launch() -> Result<()> {
    let control = Control(io::stdin().as_fd().try_clone_to_owned()?);
    let (_, fds) = control.receive()?.context("Toolcell has gone")?;
    let [plan, input] = <[OwnedFd; 2]>::try_from(fds).map_err(|_| anyhow!("only Toolcell starts a launcher"))?;
    let plan: Plan = serde_json::from_reader(BufReader::new(fs::File::from(plan)))?;
    // Each of the launcher's processes returns here.
    exit(run(&plan, &control, input).unwrap_or_else(|error| {
        let _ = control.send(&Report::Failed(format!("{error:#}")), &[]);
        1
    }))
}

fn run(plan: &Plan, control: &Control, input: OwnedFd) -> Result<i32> {
    let alone = SingleThreaded::check()?;
    sys::close_others_on_exec()?;
    let status = match plan.tier {
        Tier::Namespaces => {
            enter_namespaces().context("cannot make namespaces")?;
            let Some(first) = alone.fork()? else { return run_as_first_process(plan, control, input, alone) };
            drop(input);
            process::waitpid(Some(first), WaitOptions::empty())?.map_or(1, |(_, status)| supervisor::code_of(status))
        }
        Tier::Landlock => {
            process::set_child_subreaper(Some(process::getpid()))?;
            start(plan, control, input, alone, Covers::default())?
        }
    };
    plan.scratch.iter().for_each(|scratch| drop(fs::remove_dir_all(scratch)));
    Ok(status)
}

/// The user keeps their own ids.
fn enter_namespaces() -> io::Result<()> {
    let uid = process::geteuid().as_raw();
    let gid = process::getegid().as_raw();
    sys::enter_namespaces(UnshareFlags::NEWUSER | UnshareFlags::NEWPID)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// When the first process of a namespace ends, the kernel ends all the others.
fn run_as_first_process(plan: &Plan, control: &Control, input: OwnedFd, alone: SingleThreaded) -> Result<i32> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // The launcher's own process stays out of these, so that it can still find its scratch folder.
    use UnshareFlags as New;
    sys::enter_namespaces(New::NEWNS | New::NEWNET | New::NEWIPC | New::NEWUTS | New::NEWCGROUP)
        .and_then(|()| Ok(rustix::system::sethostname(HOST_NAME.as_bytes())?))
        .context("cannot use the namespaces")?;
    let covers = root::build(plan)?;
    loopback::open(plan, control).context("cannot make its network")?;
    start(plan, control, input, alone, covers)
}

fn start(plan: &Plan, control: &Control, input: OwnedFd, alone: SingleThreaded, covers: Covers) -> Result<i32> {
    let (mut until_executed, executing) = io::pipe()?;
    let Some(program) = alone.fork()? else {
        if let Err(error) = become_program(plan, control, input) {
            let _ = control.send(&Report::Failed(format!("{error:#}")), &[]);
        }
        exit(127)
    };
    drop((executing, input));
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    until_executed.read_to_end(&mut Vec::new())?;
    // If Toolcell has gone, the supervisor sees that next.
    let _ = control.send(&Report::Started, &[]);
    Ok(Supervisor { plan, control, program, covers }.run())
}

/// Gives up every right beyond the plan, and executes the program.
fn become_program(plan: &Plan, control: &Control, input: OwnedFd) -> Result<()> {
    process::setsid()?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // A limit on the address space would break Node, which reserves far more than it uses.
    lower_limit(Resource::Data, plan.memory)?;
    lower_limit(Resource::Core, 0)?;
    if plan.tier == Tier::Namespaces {
        // Elsewhere this would count all of the user's threads.
        lower_limit(Resource::Nproc, limits::CONFINED_THREADS)?;
    }
    std::env::set_current_dir(&plan.cwd).with_context(|| format!("cannot enter {}", plan.cwd.display()))?;
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    let guards_unix_sockets = landlock::apply(plan)?;
    seccomp::apply(plan, guards_unix_sockets, control).context("cannot filter system calls")?;
    let Some(program) = &plan.program else { return Ok(()) };
    let error = Command::new(program).args(&plan.args).env_clear().envs(plan.env.iter().cloned()).stdin(input).exec();
    Err(anyhow!("cannot start {}: {error}\nhelp: name any folder of its runtime in `code`", program.display()))
}

fn lower_limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(process::getrlimit(resource).maximum.map_or(most, |present| present.min(most)));
    Ok(process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}
