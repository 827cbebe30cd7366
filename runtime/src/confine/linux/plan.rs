//! Everything that a launcher needs to know, worked out beforehand.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::environment;
use super::view::View;
use crate::confine::{Confiner, Job, Tier};
use crate::grants::Cover;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Access {
    Read,
    Write,
    Device,
}

/// A file or folder of the host's that the process sees.
#[derive(Serialize, Deserialize)]
pub(super) struct Mount {
    pub host: PathBuf,
    pub guest: PathBuf,
    pub access: Access,
    /// Paths below it, outer ones first. They need not be Unicode.
    pub covers: Vec<(OsString, Cover)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub tier: Tier,
    /// `None` only tries the sandbox.
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// Outer ones first.
    pub mounts: Vec<Mount>,
    /// The links on the way to the mounts, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// What a root of its own has in `/etc`.
    pub settings: Vec<(String, String)>,
    pub ports: BTreeSet<u16>,
    pub memory: u64,
    pub trace_files: bool,
    /// To be deleted when the program has ended.
    pub scratch: Option<PathBuf>,
}

impl Plan {
    pub(super) fn empty(tier: Tier) -> Self {
        Self {
            tier,
            program: None,
            args: Vec::new(),
            env: Vec::new(),
            cwd: "/".into(),
            mounts: vec![Mount {
                host: "/dev/null".into(),
                guest: "/dev/null".into(),
                access: Access::Device,
                covers: Vec::new(),
            }],
            links: Vec::new(),
            settings: Vec::new(),
            ports: BTreeSet::new(),
            memory: 1 << 40,
            trace_files: false,
            scratch: None,
        }
    }

    /// `authority` is the certificate that the process must trust, if it may use HTTPS.
    pub(super) fn of(
        confiner: &Confiner,
        tier: Tier,
        job: &Job,
        scratch: &Path,
        authority: Option<String>,
    ) -> Result<Self> {
        let mut view = View::of(tier, job);
        let temporary = scratch.join("tmp");
        if tier == Tier::Landlock {
            fs::create_dir(&temporary)?;
            view.add(&temporary, &temporary, Access::Write);
        }
        let trust = authority.map(|pem| view.add_trust(&pem, scratch, job)).transpose()?;
        let env = environment::of(tier, job, &view, &tier.place(&temporary, "/tmp"), trust.as_deref());
        let (mounts, links) = view.finish(confiner, job)?;
        Ok(Self {
            tier,
            program: Some(job.program.path.clone()),
            args: job.args.clone(),
            env,
            cwd: job.cwd.clone(),
            mounts,
            links,
            settings: environment::settings(&job.home.guest),
            ports: job.grants.granted_ports(),
            memory: job.memory,
            trace_files: job.trace_files,
            scratch: Some(scratch.into()),
        })
    }

    /// The innermost mount that holds a path of the process's.
    pub(super) fn mount_of(&self, path: &Path) -> Option<&Mount> {
        self.mounts.iter().rfind(|mount| path.starts_with(&mount.guest))
    }
}
