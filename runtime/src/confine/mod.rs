//! Running a native process under a capability's grants.
//!
//! Toolcell starts its own binary as a launcher, which builds the sandbox, starts the program in it and ends
//! with it. Whatever the program sends to the network arrives here. `docs/security.md` says what each tier promises.

#[cfg(target_os = "linux")]
mod linux;
mod program;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::OnceCell;

#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub(crate) use self::linux::fuzz;
pub(crate) use self::os::{Process, launch};
pub(crate) use self::program::{Program, locate};
#[cfg(not(target_os = "linux"))]
use self::unsupported as os;
use crate::config::{FolderGrant, Guards, Home, resolve};
use crate::grants::{CallGrants, Clients};
use crate::model::{Budget, limits};
use crate::platform::capacity;

/// The hidden first argument that makes the `toolcell` binary a launcher.
pub(crate) const LAUNCH_COMMAND: &str = "__confine";

/// How a machine confines a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    /// The process has its own root, network and process table.
    Namespaces,
    /// It shares them with the machine, and the kernel checks each use.
    Landlock,
}

impl Tier {
    /// Where a process sees one of Toolcell's own folders: at `wanted`, if paths can be changed.
    pub(crate) fn place(self, host: &Path, wanted: &str) -> PathBuf {
        if self == Self::Namespaces { wanted.into() } else { host.into() }
    }

    /// Fails if the grant asks for something that this tier cannot enforce.
    pub(crate) fn check(self, grant: &FolderGrant) -> Result<()> {
        let lacks = "this machine allows no namespaces, without which";
        if self == Self::Landlock {
            ensure!(!grant.guards.are_written(), "{lacks} `hide` and `read_only` cannot be enforced");
            ensure!(grant.keeps_its_path(), "{lacks} `guest` cannot differ from `host`");
        }
        Ok(())
    }
}

/// A folder that a process sees.
#[derive(Clone)]
pub(crate) struct Folder {
    pub host: PathBuf,
    pub guest: PathBuf,
    pub write: bool,
    pub guards: Option<Arc<Guards>>,
    /// The folder that holds other callers' beside it.
    pub among_others: Option<PathBuf>,
}

impl Folder {
    /// One without guards, which no other caller has a part in.
    pub(crate) fn plain(host: PathBuf, guest: PathBuf, write: bool) -> Self {
        Self { host, guest, write, guards: None, among_others: None }
    }
}

/// A program, and all that it may reach.
pub(crate) struct Job {
    pub program: Program,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// As the process sees it.
    pub cwd: PathBuf,
    pub home: Folder,
    pub folders: Vec<Folder>,
    /// Decides on its requests, and takes note of them.
    pub grants: Arc<CallGrants>,
    pub memory: u64,
    /// Whether to note the files that it looks for outside its folders.
    pub trace_files: bool,
}

pub(crate) type Pipes = (ChildStdin, ChildStdout, ChildStderr);

/// Starts confined processes for one home.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "nothing can be confined there"))]
pub(crate) struct Confiner {
    /// The `toolcell` binary.
    launcher: Option<PathBuf>,
    home: Home,
    clients: Arc<Clients>,
    connections: Budget,
    tier: OnceCell<Tier>,
}

impl Confiner {
    pub(crate) fn new(home: &Home, launcher: Option<PathBuf>) -> Arc<Self> {
        let (least, most) = limits::CONFINED_CONNECTIONS;
        let connections = Budget::new((capacity::descriptor_share() / 14).clamp(least, most), 0);
        Arc::new(Self { launcher, home: home.clone(), clients: Arc::default(), connections, tier: OnceCell::new() })
    }

    fn launcher(&self) -> Result<&Path> {
        let missing = || anyhow!("that takes the `toolcell` binary, which the application must give to `compiler`");
        self.launcher.as_deref().ok_or_else(missing)
    }

    /// What no process may see, even inside a folder of the system or of its program.
    fn own_folders(&self) -> [PathBuf; 2] {
        [resolve(&self.home.root), resolve(&self.home.cache)]
    }

    /// The strongest tier that works here. A later failure never leads to a weaker one.
    pub(crate) async fn tier(self: &Arc<Self>) -> Result<Tier> {
        let confiner = self.clone();
        let probing = async || tokio::task::spawn_blocking(move || os::probe(&confiner)).await?;
        self.tier.get_or_try_init(probing).await.copied()
    }

    /// Returns once the program runs. Dropping the process ends it and everything that it has started.
    pub(crate) async fn start(self: &Arc<Self>, job: Job) -> Result<(Process, Pipes)> {
        let tier = self.tier().await?;
        let confiner = self.clone();
        tokio::task::spawn_blocking(move || os::start(&confiner, tier, job)).await?
    }
}
