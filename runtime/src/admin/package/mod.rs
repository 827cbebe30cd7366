//! Adding a server from npm or PyPI. It is installed and tried first, and its policy is written last.

#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod installer;
mod npm;
mod pypi;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

pub(crate) use self::installer::InstallOptions;
use self::installer::{Installed, Installer};
use super::draft::{Draft, Leftovers, LockedPackage, reach};
use super::import_values::Values;
use super::pin::{changes, write_instructions};
use super::{Admin, Progress, Trial, write_pin};
use crate::config::{
    Grant, Home, Package, PackageSpec, Policy, PolicyEdit, Registry, check_name, is_credential, plain_digest,
};
use crate::model::id;
use crate::platform;
use crate::provider::upstream::{Installation, ToolList};

/// Servers that would write inside their own package, which is read-only, and the variable that spares them that.
const KNOWN_VARIABLES: [(&str, &str, &str); 2] = [
    ("@modelcontextprotocol/server-memory", "MEMORY_FILE_PATH", "{home}/memory.jsonl"),
    // If it finds Node, it runs `npm install` for its first page.
    ("mcp-server-fetch", "PATH", ""),
];

pub(crate) struct PackageRequest {
    pub spec: PackageSpec,
    pub name: String,
    pub bin: Option<String>,
    /// Empty to keep those of the version that is replaced.
    pub args: Vec<String>,
    pub grants: Vec<Grant>,
    pub approval: Option<String>,
    pub options: InstallOptions,
    /// Its name in an MCP registry, as a policy's `source` has it.
    pub source: Option<String>,
}

/// A package that is installed and has listed its tools.
pub(crate) struct TriedPackage {
    pub draft: Draft,
    pub offer: ToolList,
    /// The names of those of its tools that the policy serves.
    pub served: BTreeSet<String>,
    /// What it can reach, in words.
    pub reach: Vec<String>,
    /// How its tools differ from those of the version that it replaces.
    pub changes: Vec<String>,
}

pub(super) fn set_known_variables(policy: &mut PolicyEdit, spec: &PackageSpec) {
    for (_, name, value) in KNOWN_VARIABLES.iter().filter(|(package, ..)| *package == spec.name) {
        if policy.get_in("upstream", "env").and_then(|env| env.get(name)).is_none() {
            policy.grant(&Grant::Env { name: (*name).into(), value: (*value).into() });
        }
    }
}

/// The package that a policy names.
pub(super) fn package_of(policy: &PolicyEdit) -> Result<Option<Package>> {
    let written = |key| policy.get_in("upstream", key).and_then(|value| value.as_str());
    let Some(spec) = written("package").map(PackageSpec::parse).transpose()? else { return Ok(None) };
    let lock_sha256 = written("lock_sha256").map(plain_digest);
    let lock_sha256 = lock_sha256.filter(|pin| hex::decode(pin).is_ok_and(|digest| digest.len() == 32));
    Ok(Some(Package { spec, bin: written("bin").map(String::from), lock_sha256 }))
}

/// Its registry's latest version. Nothing of the package is downloaded or run.
pub(super) async fn latest(spec: &PackageSpec) -> Result<PackageSpec> {
    let asked = spec.clone();
    let asking = tokio::task::spawn_blocking(move || match asked.registry {
        Registry::Npm => npm::latest(&asked),
        Registry::Pypi => pypi::latest(&asked),
    });
    let version = asking.await?.with_context(|| format!("cannot find the latest version of {}", spec.name))?;
    Ok(PackageSpec::parse(&PackageSpec { version: Some(version), ..spec.clone() }.to_string())?)
}

impl PackageRequest {
    /// Keeps all else that the capability has.
    pub(crate) fn for_version(name: &str, spec: PackageSpec, options: InstallOptions) -> Self {
        Self {
            spec,
            name: name.into(),
            bin: None,
            args: Vec::new(),
            grants: Vec::new(),
            approval: None,
            options,
            source: None,
        }
    }

    /// `npm:@modelcontextprotocol/server-memory` is `memory`, and `npm:@playwright/mcp` is `playwright`.
    pub(crate) fn default_name(spec: &PackageSpec) -> String {
        let telling = |name: &str| {
            let lower = name.to_ascii_lowercase();
            let words =
                lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !["", "mcp", "server"].contains(word));
            Some(words.collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty())
        };
        telling(spec.short_name()).or_else(|| telling(&spec.name)).unwrap_or_else(|| spec.short_name().into())
    }

    /// Writes everything but the package, and returns the secrets that were moved out.
    fn write_to(&self, policy: &mut PolicyEdit) -> BTreeMap<String, String> {
        let mut values = Values::of(&self.name);
        policy.remove_in("upstream", "command");
        policy.set_in("upstream", "package", self.spec.to_string().into());
        self.source.iter().for_each(|source| policy.set("source", source));
        self.bin.iter().for_each(|bin| policy.set_in("upstream", "bin", bin.into()));
        if !self.args.is_empty() {
            policy.set_in("upstream", "args", values.arguments(&self.args).into());
        }
        if self.options.unconfined {
            policy.set_in("upstream", "confined", false.into());
        }
        self.approval.iter().for_each(|approval| policy.set("approval", approval));
        set_known_variables(policy, &self.spec);
        for grant in &self.grants {
            match grant {
                Grant::Env { name, value } if is_credential(name) => {
                    policy.grant(&Grant::Env { name: name.clone(), value: values.secret(name, value) })
                }
                Grant::Env { name, value } => {
                    policy.grant(&Grant::Env { name: name.clone(), value: values.argument(name, "", value) })
                }
                grant => policy.grant(grant),
            }
        }
        values.secrets
    }
}

/// The lock file that the policy pins for this very version, if it is there.
fn pinned_lock(home: &Home, name: &str, policy: &PolicyEdit, spec: &PackageSpec) -> Option<Vec<u8>> {
    let written = |key| policy.get_in("upstream", key)?.as_str();
    let lock = fs::read(home.capability(name).join(spec.registry.lock_file())).ok()?;
    (PackageSpec::parse(written("package")?).ok()? == *spec && written("lock_sha256")? == id::sha256(&lock))
        .then_some(lock)
}

/// Servers that are starting may be reading the folder, so one that exists is replaced in a single step.
fn move_into_place(staged: &Path, folder: &Path) -> std::io::Result<()> {
    if !folder.exists() {
        return fs::rename(staged, folder);
    }
    platform::exchange(staged, folder)
}

/// Returns the exact version, and its lock file.
async fn install(
    home: &Home,
    name: &str,
    installer: &Installer<'_>,
    wanted: Package,
    lock: Option<Vec<u8>>,
    unless_added: &mut Leftovers,
) -> Result<(PackageSpec, Vec<u8>)> {
    let is_locked = lock.is_some();
    let installing = match wanted.spec.registry {
        Registry::Npm => npm::install(installer, &wanted.spec, lock).await,
        Registry::Pypi => pypi::install(installer, &wanted.spec, lock).await,
    };
    let Installed { spec, lock, installation, skipped_scripts } = installing.map_err(|error| {
        let file = wanted.spec.registry.lock_file();
        let note = format!(
            "\nnote: it was held to its {file}; if that was made on another kind of machine, delete it to choose anew"
        );
        anyhow::anyhow!("cannot install {}: {error:#}{}", wanted.spec, if is_locked { &note } else { "" })
    })?;
    if !skipped_scripts.is_empty() {
        let names = skipped_scripts.join(", ");
        installer.progress.step(format_args!(
            "The install scripts of {names} were not run. If it needs them, pass --install-scripts."
        ));
    }
    installation.command(&wanted)?;
    let folder = Installation::folder(home, name, &id::sha256(&lock));
    unless_added.0.extend((!folder.exists()).then(|| folder.clone()));
    platform::sync_disk(installer.staged())?;
    installation.write(installer.staged()).and_then(|()| move_into_place(installer.staged(), &folder))?;
    Ok((spec, lock))
}

impl Draft {
    /// Installs the package, held to `lock` if there is one, and pins it in the policy.
    pub(super) async fn install(
        &mut self,
        spec: PackageSpec,
        lock: Option<Vec<u8>>,
        options: &InstallOptions,
        trial: &Trial,
        progress: &dyn Progress,
    ) -> Result<()> {
        // Nothing is downloaded for a server that could not start.
        let checking = trial.server(&self.home, &self.name, &self.resolve(&self.policy)?).await;
        checking.map_err(|error| match self.before {
            Some(_) => error,
            None => anyhow::anyhow!(
                "{}\nhelp: `add` and `upstream import` take --unconfined, which gives it all of your access",
                error.to_string().lines().next().unwrap_or_default()
            ),
        })?;
        let Self { home, name, policy, unless_added, .. } = self;
        let bin = policy.get_in("upstream", "bin").and_then(|bin| bin.as_str()).map(String::from);
        let pinned = Package { spec, bin, lock_sha256: lock.as_ref().map(id::sha256) };
        let (spec, lock) = match lock {
            Some(lock) if !options.scripts && Installation::find(home, name, &pinned).is_ok() => (pinned.spec, lock),
            lock => {
                let installer = Installer::new(home, name, trial, options, progress).await?;
                install(home, name, &installer, pinned, lock, unless_added).await?
            }
        };
        let lock_sha256 = id::sha256(&lock);
        let folder = Installation::folder(home, name, &lock_sha256);
        policy.set_in("upstream", "package", spec.to_string().into());
        policy.set_in("upstream", "lock_sha256", lock_sha256.into());
        self.package = Some(LockedPackage { spec, lock, folder });
        Ok(())
    }
}

impl Admin {
    /// Installs exactly what the policy pins, by the lock file in `folder`, and starts nothing. Returns whether it was missing.
    pub(super) async fn install_pinned(
        &self,
        name: &str,
        policy: &PolicyEdit,
        folder: &Path,
        options: &InstallOptions,
        trial: &Trial,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let home = &self.home;
        let Some(package) = package_of(policy)? else { return Ok(false) };
        let spec = &package.spec;
        let path = folder.join(spec.registry.lock_file());
        let lock = fs::read(&path).ok().filter(|lock| package.lock_sha256 == Some(id::sha256(lock)));
        let lock = lock.with_context(|| {
            format!(
                "{} is missing, or is not the one that the policy pins\nhelp: restore it, or run `toolcell add {spec} --name {name}`",
                path.display()
            )
        })?;
        if !options.scripts && Installation::find(home, name, &package).is_ok() {
            return Ok(false);
        }
        // A server that has all of the user's access may have it for its scripts too.
        let unconfined = options.scripts && (!policy.takes_grants() || home.unconfined(name).exists());
        let options = &InstallOptions { unconfined, ..options.clone() };
        let installer = Installer::new(home, name, trial, options, progress).await?;
        let mut unless_installed = Leftovers(Vec::new());
        install(home, name, &installer, package.clone(), Some(lock), &mut unless_installed).await?;
        Installation::find(home, name, &package).ok().context("its lock file is for another version")?;
        unless_installed.0.clear();
        Ok(true)
    }

    pub(super) fn remove_other_installations(&self, name: &str, policy: &PolicyEdit) {
        let pin = package_of(policy).ok().flatten().and_then(|package| package.lock_sha256);
        let Some(used) = pin.map(|pin| Installation::folder(&self.home, name, &pin)) else { return };
        let all = fs::read_dir(self.home.packages(name)).into_iter().flatten().flatten().map(|entry| entry.path());
        drop(Leftovers(all.filter(|folder| *folder != used).collect()));
    }

    /// Installs the package, and starts it under the policy that it would have.
    pub(crate) async fn try_package(
        &self,
        request: PackageRequest,
        trial: &Trial,
        progress: &dyn Progress,
    ) -> Result<TriedPackage> {
        let home = &self.home;
        let name = &request.name;
        check_name(name)
            .map_err(|error| error.help("pass --name with up to 64 lower-case letters, digits and hyphens"))?;
        let mut draft = self.draft(name).await?;
        ensure!(
            draft.before.is_none() || draft.policy.runs_a_process(),
            "{name} exists, and is no process\nhelp: choose another --name"
        );
        let lock = pinned_lock(home, name, &draft.policy, &request.spec);
        let is_same_version = lock.is_some();
        draft.is_new_version = draft.before.is_some() && !is_same_version;
        draft.secrets = request.write_to(&mut draft.policy);
        if draft.before.is_none() {
            draft.policy.set_in("upstream", "optional", true.into());
        }
        draft.install(request.spec.clone(), lock, &request.options, trial, progress).await?;

        let resolved = draft.resolve(&draft.policy)?;
        let server = trial.server(home, name, &resolved).await?;
        progress.step(format_args!("Starting it, {}", server.confinement.as_str()));
        let offer = server.fetch_tool_list(trial.workspace.clone()).await?;
        let listed: Vec<String> = resolved.listed_tools().iter().map(|tool| tool.pin.remote.clone()).collect();
        // A policy that lists tools has been reviewed, so none is added to it.
        let is_reviewed = draft.policy.has("tools");
        let served = offer.tools.keys().filter(|remote| !is_reviewed || listed.contains(remote)).cloned().collect();
        let changes = if is_reviewed && !is_same_version { changes(home, name, &resolved, &offer) } else { Vec::new() };
        if !is_reviewed {
            draft.pin_all(&offer)?.iter().for_each(|note| progress.step(format_args!("{note}")));
        } else if is_same_version {
            draft.unreviewed = listed;
        } else {
            pin_again(&mut draft.policy, &resolved, &offer);
        }
        Ok(TriedPackage { draft, offer, served, changes, reach: reach(server.confinement, &resolved) })
    }
}

/// A tool that is no longer offered is turned off.
fn pin_again(edit: &mut PolicyEdit, policy: &Policy, offer: &ToolList) {
    write_instructions(edit, offer);
    for listed in policy.listed_tools() {
        match offer.tools.get(&listed.pin.remote) {
            Some(tool) => write_pin(edit, &listed.name, tool),
            None => edit.set_for_tool(&listed.name, "enabled", Some(false.into())),
        }
    }
}
