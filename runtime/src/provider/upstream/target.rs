//! Starting an upstream's process for the callers that share it.

use std::ffi::OsString;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;

use super::{Installation, PACKAGE_PLACE, Running, Server};
use crate::config::{Executable, Launch, Registry, WORKSPACE, expand_tilde};
use crate::confine::{Folder, Job, Pipes, Program, Tier};
use crate::grants::CallGrants;
use crate::model::{Accesses, Caller, Kind, text};
use crate::platform;
use crate::provider::Confinement;
use crate::store::audit::Record;

const HOME: &str = "{home}";
/// Where a process with a root of its own sees its home.
const HOME_PLACE: &str = "/home/sandbox";

/// A server, for the callers that share one process or session.
pub(super) struct Target {
    pub server: Arc<Server>,
    /// Its caller has only what tells these callers from others.
    pub grants: Arc<CallGrants>,
    /// What the server is told when it asks.
    pub roots: Mutex<Vec<PathBuf>>,
    pub has_asked_for_roots: AtomicBool,
}

/// Without it, a server's commits would have no author.
fn copy_git_identity(home: &Path) -> Option<()> {
    let file = Some(home.join(".gitconfig")).filter(|file| file.symlink_metadata().is_err())?;
    let setting = |key: &str| {
        let output = Command::new("git")
            .args(["config", "--includes", "--get", &format!("user.{key}")])
            .current_dir("/")
            .output()
            .ok()?;
        let value = String::from_utf8(output.stdout).ok().filter(|_| output.status.success())?;
        Some(format!("\t{key} = {}\n", serde_json::Value::from(value.trim())))
    };
    let text = format!("[user]\n{}{}", setting("name")?, setting("email")?);
    // The folder is the server's, so an existing name is never followed.
    fs::File::create_new(file).ok()?.write_all(text.as_bytes()).ok()
}

fn search_path(env: &[(String, String)]) -> OsString {
    let written = env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| OsString::from(path));
    written.or_else(|| std::env::var_os("PATH")).unwrap_or_default()
}

impl Target {
    /// Logs and audits what it has reached for outside any call.
    pub(super) fn report_activity(&self) {
        self.report(self.grants.take_accesses());
    }

    pub(super) fn report(&self, accesses: Accesses) {
        accesses.log_denials(&self.server.name);
        let Some(audit) = self.server.audit.as_ref().filter(|_| !accesses.list.is_empty()) else { return };
        let Caller { account, tenant, workspace, .. } = Caller::clone(&self.grants.caller);
        let capability = Some(self.server.name.to_string());
        let mut record =
            Record { capability, account, tenant, kind: Some(Kind::Action), ..Record::event("upstream_activity") };
        record.workspace = workspace
            .filter(|_| self.server.grants.workspace.is_some())
            .map(|workspace| workspace.folder.display().to_string());
        record.set_accesses(accesses);
        audit(record);
    }

    /// A folder under `state`, by its real path.
    fn own_folder(&self, name: &str) -> Result<PathBuf> {
        let Server { home, name: capability, .. } = &*self.server;
        let folder = home.private_homes(capability).join(name);
        let making = home
            .prepare_state()
            .and_then(|()| platform::private_folder(&folder))
            .and_then(|()| fs::canonicalize(&folder));
        making.with_context(|| format!("cannot make {}", folder.display()))
    }

    fn private_home(&self) -> Result<PathBuf> {
        let Caller { account, tenant, .. } = &*self.grants.caller;
        let [account, tenant] = [account, tenant].map(|name| text::segment(name.as_deref().unwrap_or_default()));
        self.own_folder(&format!("{account}@{tenant}"))
    }

    /// To list its tools, a server is given an empty folder in the place of one that depends on a caller.
    fn stand_in(&self) -> Result<PathBuf> {
        self.own_folder("empty")
    }

    fn folders(&self) -> Result<Vec<Folder>> {
        let caller = &*self.grants.caller;
        let mut folders = Vec::new();
        for grant in &self.server.grants.files {
            let folder = if grant.base_for(caller).and(grant.below_base(caller)).is_some() {
                let (_, host) = self
                    .grants
                    .open_folder(grant)
                    .with_context(|| format!("cannot open {}", grant.shown(Some(caller))))?;
                let guest =
                    grant.guest.as_ref().filter(|_| !grant.keeps_its_path()).map_or(host.clone(), PathBuf::from);
                Folder { guards: Some(grant.guards.clone()), ..Folder::plain(host, guest, grant.write) }
            } else {
                let host = self.stand_in()?;
                Folder::plain(host.clone(), grant.guest.as_ref().map_or(host, PathBuf::from), false)
            };
            let among_others = grant.per_caller.contains('{').then(|| grant.base.clone());
            folders.push(Folder { among_others, ..folder });
        }
        Ok(folders)
    }

    /// What `{workspace}` stands for in the server's own settings.
    fn workspace(&self) -> Result<String> {
        let is_whole = |grant: &&crate::config::FolderGrant| grant.is_in_workspace() && grant.per_caller.is_empty();
        let grant = self.server.grants.files.iter().find(is_whole).filter(|_| self.server.confinement.is_sandboxed());
        Ok(match (grant.and_then(|grant| grant.guest.clone()), &self.grants.caller.workspace) {
            (Some(guest), _) => guest,
            (None, Some(workspace)) => workspace.folder.display().to_string(),
            (None, None) => self.stand_in()?.display().to_string(),
        })
    }

    /// Its arguments, variables and working directory, with the placeholders filled in.
    fn settings(&self, launch: &Launch, home: impl FnOnce() -> Result<PathBuf>) -> Result<Settings> {
        let workspace = launch.mentions(WORKSPACE).then(|| self.workspace()).transpose()?.unwrap_or_default();
        let home = launch.mentions(HOME).then(home).transpose()?.unwrap_or_default();
        // Few programs on Windows take a real path in its `\\?\` form.
        let [home, workspace] = [&home, Path::new(&workspace)].map(|path| dunce::simplified(path).to_string_lossy());
        let fill = |text: &String| text.replace(HOME, &home).replace(WORKSPACE, &workspace);
        Ok(Settings {
            args: launch.args.iter().map(fill).collect(),
            env: launch.env.iter().map(|(name, value)| (name.clone(), fill(value))).collect(),
            cwd: launch.cwd.as_ref().map(|cwd| launch.folder.join(expand_tilde(Path::new(&fill(cwd))))),
        })
    }

    fn unconfined_command(&self, launch: &Launch) -> Result<(Command, Vec<(String, String)>)> {
        let Settings { args, env, cwd } = self.settings(launch, || self.private_home())?;
        let mut command = match &launch.executable {
            Executable::Command(program) => {
                // Windows itself would look only for an `.exe`, and `npx` is `npx.cmd`.
                let found = which::which_in(program, Some(search_path(&env)), cwd.as_ref().unwrap_or(&launch.folder));
                let mut command = Command::new(found.ok().filter(|_| cfg!(windows)).unwrap_or_else(|| program.clone()));
                // A policy that is only being tried has no folder yet.
                command.current_dir(launch.folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(&launch.folder));
                command
            }
            Executable::Package(package) => {
                let (installation, files) = Installation::find(&self.server.home, &self.server.name, package)?;
                let mut words = installation.command(package)?.iter().map(|word| dunce::simplified(&files).join(word));
                let mut command = Command::new(words.next().unwrap_or_default());
                command.args(words).current_dir(dunce::simplified(&self.private_home()?));
                command
            }
        };
        command.args(args);
        cwd.map(|cwd| command.current_dir(cwd));
        Ok((command, env))
    }

    fn job(&self, launch: &Launch, tier: Tier) -> Result<Job> {
        let Server { home, name, confiner, .. } = &*self.server;
        let host = self.private_home()?;
        let own_home = Folder::plain(host.clone(), tier.place(&host, HOME_PLACE), true);
        let Settings { mut args, mut env, cwd } = self.settings(launch, || Ok(own_home.guest.clone()))?;
        let mut folders = self.folders()?;
        if folders.iter().any(|folder| folder.write) {
            copy_git_identity(&own_home.host);
        }
        let search_path = search_path(&env);
        let start = cwd.as_ref().unwrap_or(&launch.folder);
        let mut program = match &launch.executable {
            Executable::Command(command) => confiner.find_program(command, &args, &search_path, start, &folders)?,
            Executable::Package(package) => {
                let (installation, files) = Installation::find(home, name, package)?;
                let place = tier.place(&files, PACKAGE_PLACE);
                let mut words = installation.command(package)?.iter().map(|word| place.join(word));
                let runtime = confiner.find_program(&installation.runtime, &[], &search_path, start, &[])?;
                let path = words.next().unwrap_or_default();
                args.splice(..0, words.map(|word| word.display().to_string()));
                // Some servers try to install more as they run.
                env.insert(0, ("npm_config_offline".into(), "true".into()));
                let bins = path
                    .parent()
                    .map(PathBuf::from)
                    .into_iter()
                    .chain(runtime.bins.into_iter().filter(|_| package.spec.registry == Registry::Npm))
                    .collect();
                folders.push(Folder::plain(files, place, false));
                Program { path, bins, ..runtime }
            }
        };
        program.parts.extend(launch.code.iter().cloned());
        // An argument may name a granted folder through a link.
        let is_granted = |path: &PathBuf| {
            fs::canonicalize(path).is_ok_and(|real| {
                folders.iter().any(|folder| folder.guest == folder.host && real.starts_with(&folder.host))
            })
        };
        program.parts.extend(
            args.iter().map(PathBuf::from).chain(cwd.clone()).filter(|path| path.is_absolute() && is_granted(path)),
        );
        let cwd =
            if cwd.is_some() || program.needs_cwd { crate::config::resolve(start) } else { own_home.guest.clone() };
        let grants = self.grants.clone();
        // What a process reads cannot be watched.
        if self.server.grants.has_private_data() {
            grants.note_private_access();
        }
        Ok(Job {
            program,
            args,
            env,
            cwd,
            home: own_home,
            folders,
            grants,
            memory: launch.memory,
            trace_files: launch.trace_files,
        })
    }

    pub(super) async fn start(self: &Arc<Self>) -> Result<(Running, Pipes)> {
        let target = self.clone();
        let launch = |target: &Self| target.server.config.launch().context("it is no process").cloned();
        let Confinement::Confined(tier) = self.server.confinement else {
            let (command, env) = self.unconfined_command(&launch(self)?)?;
            return Running::unconfined(command, &env);
        };
        let job = tokio::task::spawn_blocking(move || target.job(&launch(&target)?, tier)).await??;
        let (process, pipes) = self.server.confiner.start(job).await?;
        Ok((Running::Confined(process), pipes))
    }
}

struct Settings {
    args: Vec<String>,
    env: Vec<(String, String)>,
    cwd: Option<PathBuf>,
}
