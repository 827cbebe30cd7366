//! A child process, confined or not.

use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context as _, Result, anyhow};

use crate::config::NETWORK_VARIABLES;
use crate::confine::{self, Pipes};
use crate::platform::ProcessTree;

/// What an unconfined child inherits: enough to find programs, a home, a language and the network.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TERM TMPDIR LANG LC_ALL TZ NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE \
    APPDATA LOCALAPPDATA USERPROFILE SYSTEMROOT SYSTEMDRIVE COMSPEC PATHEXT PROGRAMFILES TEMP TMP";

/// A process and everything that it has started.
pub(crate) enum Running {
    Confined(confine::Process),
    Unconfined(ProcessTree),
}

impl Running {
    /// With `env` and little else in its environment.
    pub(crate) fn unconfined(mut command: Command, env: &[(String, String)]) -> Result<(Self, Pipes)> {
        let inherited = INHERITED
            .split_whitespace()
            .chain(NETWORK_VARIABLES)
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(inherited).envs(env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = Path::new(command.get_program()).display().to_string();
        let failed = |why| anyhow!("cannot start {program}: {why}\nhelp: give its full path, or set PATH in `env`");
        let mut tree = ProcessTree::spawn(command).map_err(failed)?;
        let pipes = tree.root.stdin.take().zip(tree.root.stdout.take()).zip(tree.root.stderr.take());
        let ((input, output), errors) = pipes.context("it has no pipes")?;
        Ok((Self::Unconfined(tree), (input, output, errors)))
    }

    /// Its input should have been closed.
    pub(crate) async fn end(&mut self) -> Option<ExitStatus> {
        match self {
            Self::Confined(process) => process.end().await,
            Self::Unconfined(tree) => {
                tree.end().await;
                tree.root.try_wait().ok()?
            }
        }
    }
}
