//! Where things are.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::Diagnostic;
use crate::platform;

/// The folder with the settings, capabilities and state, and the compile cache that goes with it.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    pub root: PathBuf,
    pub cache: PathBuf,
    /// Whether its policies see the environment. A test's do not, so that no real secret gets in.
    pub uses_environment: bool,
}

impl Home {
    /// The given folder, else `TOOLCELL_HOME`, else the platform's data folder. Never the working
    /// directory: a cloned repository must not be able to supply grants.
    pub(crate) fn locate(given: Option<&Path>, cache: Option<&Path>) -> Result<Self, Diagnostic> {
        let platform = directories::ProjectDirs::from("", "", "toolcell");
        let choose = |given: Option<&Path>, variable: &str, default: Option<&Path>| {
            let set = env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
            let path = given.or(set.as_deref()).or(default).map(expand_tilde);
            path.and_then(|path| std::path::absolute(path).ok())
                .ok_or_else(|| Diagnostic::new("this user has no home folder").help(format!("set {variable}")))
        };
        let root = choose(given, "TOOLCELL_HOME", platform.as_ref().map(|dirs| dirs.data_local_dir()))?;
        let cache = choose(cache, "TOOLCELL_CACHE", platform.as_ref().map(|dirs| dirs.cache_dir()))?;
        if resolve(&cache).starts_with(resolve(&root)) {
            return Err(Diagnostic::new("the compile cache holds native code, so it cannot be inside the home")
                .in_file(&cache)
                .help("choose another --home, or point TOOLCELL_CACHE elsewhere"));
        }
        Ok(Self { root, cache, uses_environment: true })
    }

    /// Fails unless `init` has made this home.
    pub(crate) fn require(&self) -> Result<(), Diagnostic> {
        if self.settings().exists() || self.capabilities().is_dir() {
            return Ok(());
        }
        Err(Diagnostic::new(format!("there is no Toolcell home at {}", self.root.display()))
            .help("run `toolcell init`, or choose a home with --home or TOOLCELL_HOME"))
    }

    pub(crate) fn settings(&self) -> PathBuf {
        self.root.join("toolcell.toml")
    }

    /// A file that a setting names. A relative one starts at the home.
    pub(crate) fn file(&self, written: &str) -> PathBuf {
        self.root.join(expand_tilde(Path::new(written)))
    }

    pub(crate) fn capabilities(&self) -> PathBuf {
        self.root.join("capabilities")
    }

    pub(crate) fn capability(&self, name: &str) -> PathBuf {
        self.capabilities().join(name)
    }

    pub(crate) fn policy(&self, name: &str) -> PathBuf {
        self.capability(name).join("policy.toml")
    }

    pub(crate) fn is_registered(&self, name: &str) -> bool {
        self.policy(name).try_exists().unwrap_or(true)
    }

    pub(crate) fn component(&self, name: &str) -> PathBuf {
        self.capability(name).join("component.wasm")
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    /// Where the loopback console is.
    pub(crate) fn console(&self) -> PathBuf {
        self.state().join("console.json")
    }

    pub(crate) fn is_read_only(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        platform::check_writable(&self.state().join("store"))
            .is_err_and(|error| matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem))
    }

    /// Holds what has been accepted of the settings and policies, once the home has been synced.
    pub(crate) fn accepted(&self) -> PathBuf {
        self.state().join("accepted")
    }

    pub(crate) fn accepted_settings(&self) -> PathBuf {
        self.accepted().join("toolcell.toml")
    }

    pub(crate) fn accepted_policy(&self, name: &str) -> PathBuf {
        self.accepted().join(format!("{name}.policy.toml"))
    }

    /// Holds the version that `update` last replaced.
    pub(crate) fn previous(&self, name: &str) -> PathBuf {
        self.state().join("previous").join(name)
    }

    /// Makes `state` a folder that only this user can enter, and tells git what to leave alone.
    pub(crate) fn prepare_state(&self) -> io::Result<()> {
        platform::private_folder(&self.state())?;
        let for_git = [
            (self.state().join(".gitignore"), "*\n"),
            (self.capabilities().join(".gitignore"), "/*/data\n"),
            // Their bytes are pinned, so no checkout may change their line ends.
            (self.capabilities().join(".gitattributes"), "package-lock.json -text\nrequirements.lock -text\n"),
        ];
        for (file, rules) in for_git.iter().filter(|(file, _)| !file.exists()) {
            // A full disk must not keep the store from opening.
            let _ = platform::write_atomically(file, rules.as_bytes());
        }
        Ok(())
    }

    /// Holds the audit records of changes that the store has not taken yet.
    pub(crate) fn unrecorded(&self) -> PathBuf {
        self.state().join("unrecorded")
    }

    /// Oldest first.
    pub(crate) fn unrecorded_files(&self) -> io::Result<Vec<PathBuf>> {
        if !self.unrecorded().exists() {
            return Ok(Vec::new());
        }
        let mut paths =
            std::fs::read_dir(self.unrecorded())?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        Ok(paths)
    }

    pub(crate) fn secrets(&self) -> PathBuf {
        self.state().join("secrets.json")
    }

    /// What an upstream's tools first said of themselves.
    pub(crate) fn first_seen(&self, name: &str) -> PathBuf {
        self.state().join("upstreams").join(format!("{name}.json"))
    }

    /// The definitions of an upstream's tools, as they were pinned.
    pub(crate) fn definitions(&self, name: &str) -> PathBuf {
        self.capability(name).join("tools.json")
    }

    /// While this file exists, the upstream runs unconfined on this machine.
    pub(crate) fn unconfined(&self, name: &str) -> PathBuf {
        self.state().join("upstreams").join(format!("{name}.unconfined"))
    }

    /// An upstream's OAuth tokens.
    pub(crate) fn login(&self, name: &str) -> PathBuf {
        self.state().join("logins").join(format!("{name}.json"))
    }

    /// Holds what `adopt` took from each client's file.
    pub(crate) fn adoptions(&self) -> PathBuf {
        self.state().join("adopted")
    }

    /// Holds the `HOME` of each of an upstream's processes.
    pub(crate) fn private_homes(&self, name: &str) -> PathBuf {
        self.state().join("homes").join(name)
    }

    /// Holds an upstream's package, in a folder that is named for its lock file's digest.
    pub(crate) fn packages(&self, name: &str) -> PathBuf {
        self.state().join("packages").join(name)
    }

    /// The folders under `capabilities`, in order, apart from hidden ones.
    pub(crate) fn capability_names(&self) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(self.capabilities()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            match fs::metadata(entry.path()) {
                Ok(found) if !found.is_dir() => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // One that cannot be looked at is not gone. Loading it says what is wrong.
                _ => names.extend((!name.starts_with('.')).then_some(name)),
            }
        }
        names.sort();
        Ok(names)
    }
}

/// Checks a capability's name.
pub(crate) fn check_name(name: &str) -> Result<(), Diagnostic> {
    if name == "toolcell" {
        return Err(
            Diagnostic::new("the name `toolcell` is reserved for the host's own tools").help("choose another name")
        );
    }
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if (1..=64).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with('-') {
        return Ok(());
    }
    Err(Diagnostic::new(format!("{name:?} is not a capability's name"))
        .help("use up to 64 lower-case letters, digits and hyphens"))
}

/// Replaces a leading `~` with the user's folder.
pub(crate) fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => path.into(),
    }
}

/// A real path as a policy in `folder` spells it, so that it means the same in a colleague's account.
pub(super) fn portable(path: &Path, folder: &Path) -> Option<String> {
    let folder = resolve(folder);
    let starts = [
        (Some(folder.clone()), ""),
        (
            folder
                .ancestors()
                .nth(2)
                .filter(|_| folder.parent().is_some_and(|all| all.ends_with("capabilities")))
                .map(Into::into),
            "../..",
        ),
        (env::home_dir().map(|user| resolve(&user)).filter(|user| user.parent().is_some()), "~"),
    ];
    let (rest, start) = starts.into_iter().find_map(|(real, start)| Some((path.strip_prefix(real?).ok()?, start)))?;
    let parts: Option<Vec<&str>> = rest.iter().map(|part| part.to_str()).collect();
    let parts = std::iter::once(if start.is_empty() { "." } else { start }).chain(parts?);
    Some(parts.collect::<Vec<_>>().join("/"))
}

/// An absolute path with links and `..` resolved, whether or not its end exists yet.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    if let Ok(real) = fs::canonicalize(path) {
        return real;
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = fs::canonicalize(&real).unwrap_or(real);
        }
    }
    real
}
