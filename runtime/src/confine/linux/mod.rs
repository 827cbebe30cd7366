//! Toolcell's side of a confined process: its plan, its launcher, and what the launcher hands back.

mod broker;
mod control;
mod environment;
mod launcher;
mod network;
mod plan;
mod sys;
mod view;

use std::io::{Seek as _, Write as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context as _, Result, anyhow, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStdin};
use tokio_util::sync::DropGuard;

use self::broker::Broker;
use self::control::{Control, Report};
pub(crate) use self::launcher::launch;
use self::network::Network;
#[cfg(any(test, fuzzing))]
pub(crate) use self::network::fuzz;
use self::plan::Plan;
use super::{Confiner, Job, LAUNCH_COMMAND, Pipes, Tier};
use crate::model::limits;

/// How long a program gets to see its input close, and again to obey SIGTERM.
const GRACE: Duration = Duration::from_millis(400);

/// A confined program and everything that it has started. They end when the launcher sees `control` close,
/// which happens however this process ends.
pub(crate) struct Process {
    launcher: Child,
    control: Option<Control>,
    /// Its process group, where it has no process table of its own.
    group: Option<Pid>,
    _network: DropGuard,
    _scratch: tempfile::TempDir,
}

impl Process {
    /// Its input should have been closed. Returns how the program ended.
    pub(crate) async fn end(&mut self) -> Option<ExitStatus> {
        let _ = tokio::time::timeout(GRACE, self.launcher.wait()).await;
        self.control = None;
        let status = self.launcher.wait().await.ok();
        // A launcher that was killed has not done this.
        if let Some(group) = self.group.take().filter(|_| status.is_none_or(|status| status.signal().is_some())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        status
    }
}

/// The launcher's word that the sandbox cannot be built.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

/// What the launcher hands over before the program runs.
type Handed = Vec<(Report, OwnedFd)>;

fn run_launcher(confiner: &Confiner, plan: &Plan) -> Result<(Child, Control, ChildStdin, Handed)> {
    let (control, theirs) = Control::pair(limits::CONFINING_TIME)?;
    let (their_input, input) = io::pipe()?;
    let mut text = fs::File::from(memfd_create("plan", MemfdFlags::CLOEXEC)?);
    text.write_all(&serde_json::to_vec(plan)?)?;
    text.rewind()?;
    control.send(&Report::Started, &[text.as_fd(), their_input.as_fd()])?;
    let mut command = Command::new(confiner.launcher()?);
    command.arg(LAUNCH_COMMAND).env_clear().process_group(0);
    command.stdin(theirs).stdout(Stdio::piped()).stderr(Stdio::piped());
    let launcher = tokio::process::Command::from(command).spawn().context("cannot start the launcher")?;
    let mut handed = Vec::new();
    loop {
        match control.receive().context("the launcher does not answer")? {
            Some((Report::Started, _)) => break,
            Some((Report::Failed(why), _)) => bail!(Refused(why)),
            Some((report, mut fds)) => handed.extend(fds.pop().map(|fd| (report, fd))),
            None => bail!(Refused("the launcher ended early".into())),
        }
    }
    Ok((launcher, control, ChildStdin::from_std(OwnedFd::from(input).into())?, handed))
}

/// Builds a whole sandbox with nothing in it, since some machines allow the first steps and refuse the later ones.
pub(super) fn probe(confiner: &Confiner) -> Result<Tier> {
    let mut reasons = Vec::new();
    for tier in [Tier::Namespaces, Tier::Landlock] {
        match run_launcher(confiner, &Plan::empty(tier)) {
            Ok(_) => return Ok(tier),
            Err(error) if error.is::<Refused>() => reasons.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    Err(anyhow!("this machine offers neither namespaces nor Landlock ({})", reasons.join("; ")))
}

pub(super) fn start(confiner: &Confiner, tier: Tier, job: Job) -> Result<(Process, Pipes)> {
    let running = confiner.home.state().join("running");
    confiner.home.prepare_state().and_then(|()| fs::create_dir_all(&running))?;
    let scratch = tempfile::tempdir_in(fs::canonicalize(running)?)?;
    let (network, stop) = Network::new(job.grants.clone(), confiner)?;
    let plan = Arc::new(Plan::of(confiner, tier, &job, scratch.path(), network.authority_pem())?);
    let (mut launcher, control, input, handed) = run_launcher(confiner, &plan)?;
    let mut group = None;
    for (report, fd) in handed {
        match report {
            Report::Listener => network.accept_on(fd)?,
            Report::Resolver => network.resolve_on(fd)?,
            Report::Refusals => network.note_refusals_on(fd)?,
            Report::Notifications { group: id } => {
                group = Pid::from_raw(id).filter(|_| tier == Tier::Landlock);
                Broker::start(fd, group, plan.clone(), &job, network.clone())?;
            }
            Report::Started | Report::Failed(_) => {}
        }
    }
    let (output, errors) = launcher.stdout.take().zip(launcher.stderr.take()).context("it has no pipes")?;
    let process = Process { launcher, control: Some(control), group, _network: stop, _scratch: scratch };
    Ok((process, (input, output, errors)))
}
