//! An installed package, and how its server is started.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::config::{Executable, Home, Package, UpstreamConfig};
use crate::model::{id, json};
use crate::platform;

/// Where a process with a root of its own sees its package.
pub(crate) const PACKAGE_PLACE: &str = "/package";

/// What Toolcell knows of a package's files. It is kept outside them, since the package wrote those.
#[derive(Serialize, Deserialize)]
pub(crate) struct Installation {
    /// As a policy names it.
    pub package: String,
    /// The `node` or `python` that it was installed with.
    pub runtime: PathBuf,
    /// Each program's command line, as paths among the files.
    pub programs: BTreeMap<String, Vec<PathBuf>>,
}

impl Installation {
    pub(crate) fn folder(home: &Home, name: &str, lock_sha256: &str) -> PathBuf {
        home.packages(name).join(&lock_sha256[..16])
    }

    pub(crate) fn files_in(folder: &Path) -> PathBuf {
        folder.join("files")
    }

    pub(crate) fn write(&self, folder: &Path) -> std::io::Result<()> {
        platform::write_atomically(&folder.join("installation.json"), json::to_text(self).as_bytes())
    }

    /// The installation that a policy pins, and the real path of its files. Serving never installs.
    pub(crate) fn find(home: &Home, name: &str, package: &Package) -> Result<(Self, PathBuf)> {
        let spec = &package.spec;
        let missing = || {
            anyhow!(
                "{spec} is not installed\nhelp: run `toolcell sync`, or `toolcell add {spec} --name {name}`, which keeps its grants"
            )
        };
        let folder = Self::folder(home, name, package.lock_sha256.as_deref().ok_or_else(missing)?);
        let text = fs::read(folder.join("installation.json")).map_err(|_| missing())?;
        let installation: Self = serde_json::from_slice(&text).map_err(|_| missing())?;
        ensure!(installation.package == spec.to_string(), missing());
        ensure!(installation.runtime.exists(), "{} is gone, so {}", installation.runtime.display(), missing());
        Ok((installation, fs::canonicalize(Self::files_in(&folder))?))
    }

    pub(super) fn mark(home: &Home, name: &str, config: &UpstreamConfig) -> Option<(u64, i64, i64)> {
        let Executable::Package(package) = &config.launch()?.executable else { return None };
        let folder = Self::folder(home, name, package.lock_sha256.as_deref()?);
        Some(platform::change_mark(&fs::metadata(folder.join("installation.json")).ok()?))
    }

    /// Fails unless the lock file beside the policy is the pinned one, and is installed.
    pub(super) fn check_lock(home: &Home, name: &str, package: &Package) -> Result<()> {
        Self::find(home, name, package)?;
        let spec = &package.spec;
        let path = home.capability(name).join(spec.registry.lock_file());
        let lock = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            package.lock_sha256.as_ref() == Some(&id::sha256(lock)),
            "{} is not the one that the policy pins\nhelp: restore it, or run `toolcell add {spec} --name {name}`",
            path.display()
        );
        Ok(())
    }

    pub(crate) fn command(&self, package: &Package) -> Result<&[PathBuf]> {
        let only = self.programs.values().next().filter(|_| self.programs.len() == 1);
        let chosen = match &package.bin {
            Some(bin) => self.programs.get(bin),
            None => only.or_else(|| self.programs.get(package.spec.short_name())),
        };
        let names: Vec<_> = self.programs.keys().map(String::as_str).collect();
        chosen.map(Vec::as_slice).with_context(|| match names.as_slice() {
            [] => format!("{} has no program to run", package.spec),
            names => format!(
                "{} has the programs {}\nhelp: name one with --bin, or `bin` in its policy",
                package.spec,
                names.join(", ")
            ),
        })
    }
}
