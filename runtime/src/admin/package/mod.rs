//! Adding a server from npm or PyPI. It is installed and tried first, and its policy is written last.

mod installer;
mod npm;
mod pypi;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

pub(crate) use self::installer::InstallOptions;
use self::installer::{Installed, Installer};
use super::import::POLICY;
use super::import_values::Values;
use super::policy::check_unchanged;
use super::{Admin, Progress, Trial, write_pin};
use crate::catalog::words;
use crate::config::{
    Diagnostic, Document, Grant, Home, Package, PackageSpec, Policy, PolicyContext, PolicyEdit, Registry, check_name,
    is_credential,
};
use crate::model::id;
use crate::platform;
use crate::provider::upstream::{Installation, ToolList, write_definitions};
use crate::store::audit::{Change, Record};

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
}

/// A package that is installed and has listed its tools. Unless it is added, dropping this deletes it.
pub(crate) struct TriedPackage {
    pub name: String,
    pub spec: PackageSpec,
    pub offer: ToolList,
    /// The names of those of its tools that the policy serves.
    pub served: BTreeSet<String>,
    /// What it can reach, in words.
    pub reach: Vec<String>,
    policy: PolicyEdit,
    before: Option<Document>,
    lock: Vec<u8>,
    secrets: BTreeMap<String, String>,
    folder: PathBuf,
    unless_added: Leftovers,
    _one_at_a_time: fs::File,
}

struct Leftovers(Vec<PathBuf>);

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

impl PackageRequest {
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
        let mut values = Values { capability: &self.name, project: Path::new(""), secrets: BTreeMap::new() };
        policy.remove_in("upstream", "command");
        policy.set_in("upstream", "package", self.spec.to_string().into());
        self.bin.iter().for_each(|bin| policy.set_in("upstream", "bin", bin.into()));
        if !self.args.is_empty() {
            policy.set_in("upstream", "args", values.arguments(&self.args).into());
        }
        if self.options.unconfined {
            policy.set_in("upstream", "confined", false.into());
        }
        self.approval.iter().for_each(|approval| policy.set("approval", approval));
        for (_, name, value) in KNOWN_VARIABLES.iter().filter(|(package, ..)| *package == self.spec.name) {
            if policy.get_in("upstream", "env").and_then(|env| env.get(name)).is_none() {
                policy.grant(&Grant::Env { name: (*name).into(), value: (*value).into() });
            }
        }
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

impl Admin {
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
        let one_at_a_time = self.lock(&format!("package-{name}")).await?;
        let path = home.policy(name);
        let before = path.try_exists()?.then(|| Document::read(&path)).transpose()?;
        let mut policy =
            PolicyEdit::of(before.as_ref().unwrap_or(&Document { path: path.clone(), text: POLICY.into() }))?;
        ensure!(
            before.is_none() || policy.runs_a_process(),
            "{name} exists, and is no process\nhelp: choose another --name"
        );
        let lock = pinned_lock(home, name, &policy, &request.spec);
        let secrets = request.write_to(&mut policy);
        let mut context = PolicyContext::of(home)?;
        context.variables.stored.extend(secrets.clone());
        let resolve = |policy: &PolicyEdit| {
            Policy::resolve(policy.document(&path), &context).map_err(|error| Diagnostic { place: None, ..error })
        };
        if before.is_none() {
            self.retire_leftovers(name).await?;
            policy.set_in("upstream", "optional", true.into());
        }
        let checking = trial.server(home, name, &resolve(&policy)?).await;
        let confinement = checking
            .map_err(|error| match before {
                Some(_) => error,
                None => anyhow::anyhow!(
                    "{}\nhelp: pass --unconfined to give it all of your access",
                    error.to_string().lines().next().unwrap_or_default()
                ),
            })?
            .confinement;

        let mut unless_added = Leftovers(
            before.is_none().then(|| vec![home.packages(name), home.private_homes(name)]).unwrap_or_default(),
        );
        let bin = policy.get_in("upstream", "bin").and_then(|bin| bin.as_str()).map(String::from);
        let pinned = Package { spec: request.spec.clone(), bin, lock_sha256: lock.as_ref().map(id::sha256) };
        let is_same_version = lock.is_some();
        let (spec, lock) = match lock {
            Some(lock) if !request.options.scripts && Installation::find(home, name, &pinned).is_ok() => {
                (pinned.spec, lock)
            }
            lock => {
                let installer = Installer::new(home, name, trial, &request.options, progress).await?;
                install(home, name, &installer, pinned, lock, &mut unless_added).await?
            }
        };
        let lock_sha256 = id::sha256(&lock);
        let folder = Installation::folder(home, name, &lock_sha256);
        policy.set_in("upstream", "package", spec.to_string().into());
        policy.set_in("upstream", "lock_sha256", lock_sha256.into());

        progress.step(format_args!("Starting it, {}", confinement.as_str()));
        let resolved = resolve(&policy)?;
        let offer = trial.server(home, name, &resolved).await?.fetch_tool_list(trial.workspace.clone()).await?;
        // A policy that lists tools has been reviewed, so none is added to it.
        let is_reviewed = policy.has("tools");
        if !is_reviewed {
            offer.tools.values().for_each(|tool| write_pin(&mut policy, &tool.name, tool));
        } else if !is_same_version {
            pin_again(&mut policy, &resolved, &offer);
        }
        let is_served =
            |remote: &&String| !is_reviewed || resolved.listed_tools().iter().any(|tool| tool.pin.remote == **remote);
        let served = offer.tools.keys().filter(is_served).cloned().collect();
        let mut reach = words::reach(confinement, &resolved.grants, true, None);
        reach.extend(confinement.gaps(&resolved.grants).iter().map(|gap| format!("On this machine, {gap}")));
        let name = name.clone();
        Ok(TriedPackage {
            name,
            spec,
            offer,
            served,
            reach,
            policy,
            before,
            lock,
            secrets,
            folder,
            unless_added,
            _one_at_a_time: one_at_a_time,
        })
    }

    pub(crate) async fn add_package(&self, mut tried: TriedPackage) -> Result<()> {
        let home = &self.home;
        let name = &tried.name;
        let text = tried.policy.text();
        let one_at_a_time = self.lock("policies").await?;
        ensure!(
            tried.before.is_some() || !home.policy(name).exists(),
            "{name} was added meanwhile, so nothing was written; try again"
        );
        tried.before.iter().try_for_each(check_unchanged)?;
        if !tried.secrets.is_empty() {
            self.store_secrets(|stored| stored.append(&mut tried.secrets)).await?;
        }
        // A crash between the last two leaves a pin that does not match, which turns the capability off.
        let write = || {
            platform::create_folder_durably(&home.capability(name))?;
            write_definitions(home, name, &tried.offer)?;
            let place_lock =
                platform::prepare_write(&home.capability(name).join(tried.spec.registry.lock_file()), &tried.lock)?;
            let place_policy = platform::prepare_write(&home.policy(name), text.as_bytes())?;
            place_lock().and_then(|()| place_policy())
        };
        write().with_context(|| format!("cannot write to {}", home.capability(name).display()))?;
        let installations = fs::read_dir(home.packages(name)).into_iter().flatten().flatten().map(|entry| entry.path());
        tried.unless_added.0 = installations.filter(|folder| *folder != tried.folder).collect();
        let change = if tried.before.is_some() { Change::CapabilityUpdated } else { Change::CapabilityAdded };
        let details = Record { reason: Some(format!("{name}: from {}", tried.spec)), ..Record::default() };
        self.note_policy(
            change,
            name,
            [tried.before.as_ref().map(|before| before.text.as_str()), Some(&text)],
            details,
        )?;
        drop(one_at_a_time);
        self.commit_records().await;
        Ok(())
    }
}

/// A tool that is no longer offered is turned off.
fn pin_again(edit: &mut PolicyEdit, policy: &Policy, offer: &ToolList) {
    for listed in policy.listed_tools() {
        match offer.tools.get(&listed.pin.remote) {
            Some(tool) => write_pin(edit, &listed.name, tool),
            None => edit.set_for_tool(&listed.name, "enabled", Some(false.into())),
        }
    }
}
