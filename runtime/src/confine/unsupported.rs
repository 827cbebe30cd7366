//! Where nothing can be confined, nothing is started.

use anyhow::{Result, anyhow};

use super::{Confiner, Job, Pipes, Tier};

pub(crate) enum Process {}

impl Process {
    pub(crate) async fn end(&mut self) -> Option<std::process::ExitStatus> {
        match *self {}
    }
}

fn only_on_linux<T>() -> Result<T> {
    Err(anyhow!("processes can be confined only on Linux"))
}

pub(super) fn probe(_: &Confiner) -> Result<Tier> {
    only_on_linux()
}

pub(super) fn start(_: &Confiner, _: Tier, _: Job) -> Result<(Process, Pipes)> {
    only_on_linux()
}

pub(crate) fn launch() -> Result<()> {
    only_on_linux()
}
