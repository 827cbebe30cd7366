//! The least that a server needs, going by its entry and by what it reached for.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use toml_edit::Array;
use url::Url;

use super::super::draft::Draft;
use super::super::host_path;
use crate::clients::{Process, literal, starts_with_dot};
use crate::config::{Grant, WORKSPACE, expand_tilde, resolve};
use crate::model::{Accesses, Secrets};

/// A server writes these, and other files beside them.
const DATA_EXTENSIONS: [&str; 6] = ["db", "sqlite", "sqlite3", "duckdb", "jsonl", "log"];
/// Variables that say where a runtime finds its code.
const CODE_VARIABLES: [&str; 5] = ["PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "JAVA_HOME", "CLASSPATH"];
const DATABASE_PORTS: [(&str, u16); 5] =
    [("postgres", 5432), ("postgresql", 5432), ("mysql", 3306), ("redis", 6379), ("mongodb", 27017)];

/// The entry's values as the server gets them, each with its variable's name if it has one.
fn values(draft: &Draft, process: &Process, own_cwd: bool) -> Result<Vec<(String, String)>> {
    let variables = draft.context()?.variables;
    let after_flag = |word: &String| match word.split_once('=') {
        Some((flag, value)) if flag.starts_with('-') => value.to_owned(),
        _ => word.clone(),
    };
    let unnamed = process.args.iter().map(after_flag).chain(process.cwd.clone().filter(|_| own_cwd));
    let all = unnamed.map(|value| (String::new(), value)).chain(process.env.iter().cloned());
    Ok(all.filter_map(|(name, value)| Some((name, variables.expand(&value, &mut Secrets::default()).ok()?))).collect())
}

/// Grants the folders that the entry names. A single file is read-only, as part of its program.
pub(super) fn grant_named_paths(draft: &mut Draft, process: &Process, own_cwd: bool) -> Result<()> {
    let user = resolve(&std::env::home_dir().unwrap_or_default());
    let variables = draft.context()?.variables;
    let cwd = process.cwd.as_ref().map(|cwd| variables.expand(cwd, &mut Secrets::default())).transpose()?;
    let mut folders: Vec<PathBuf> = Vec::new();
    let mut code = Vec::new();
    for (name, value) in values(draft, process, own_cwd)? {
        if CODE_VARIABLES.contains(&name.as_str()) {
            code.extend(std::env::split_paths(&value).filter(|path| path.is_absolute() && path.exists()));
            continue;
        }
        let is_below_cwd =
            |cwd: &&String| starts_with_dot(&value) || (name.is_empty() && Path::new(cwd).join(&value).exists());
        let start = Path::new(cwd.as_ref().filter(is_below_cwd).map_or("", String::as_str));
        let path = start.join(expand_tilde(Path::new(&value)));
        if path.starts_with(WORKSPACE) || value.starts_with(WORKSPACE) {
            folders.push(WORKSPACE.into());
            continue;
        }
        if value.is_empty() || !path.is_absolute() || ["PATH", "SHELL", "TMPDIR", "HOME"].contains(&name.as_str()) {
            continue;
        }
        let is_data = name == "MEMORY_FILE_PATH"
            || DATA_EXTENSIONS.iter().any(|data| path.extension().is_some_and(|own| own == *data));
        match path.parent() {
            _ if path.is_dir() => folders.push(resolve(&path)),
            Some(folder) if is_data && folder.is_dir() => folders.push(resolve(folder)),
            _ if path.is_file() => code.push(path),
            _ => {}
        }
    }
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    let write = !process.args.iter().any(|word| ["--read-only", "--readonly"].contains(&word.as_str()));
    for folder in &folders {
        ensure!(
            !user.starts_with(folder),
            "it would need {}, which holds your whole home; name a narrower folder in its entry",
            folder.display()
        );
        let is_system = ["/usr", "/etc", "/opt"].iter().any(|system| folder.starts_with(system));
        draft.policy.grant(&Grant::Folder {
            host: host_path(folder)?,
            guest: None,
            write: write && !is_system,
            quota: None,
        });
    }
    code.retain(|file| !folders.iter().any(|folder| resolve(file).starts_with(folder)));
    if !code.is_empty() {
        let code: Array = code.iter().map(|path| literal(&path.to_string_lossy())).collect();
        draft.policy.set_in("upstream", "code", code.into());
    }
    Ok(())
}

/// A host that a server seems to need.
#[derive(Clone, PartialEq)]
pub(crate) enum Host {
    Web(String),
    Socket(String),
}

impl Host {
    fn of(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        if matches!(url.scheme(), "http" | "https") {
            return Some(Self::Web(format!("{}/", url.origin().ascii_serialization())));
        }
        let (_, usual) = DATABASE_PORTS.iter().find(|(scheme, _)| *scheme == url.scheme())?;
        Some(Self::Socket(format!("{}:{}", url.host_str()?, url.port().unwrap_or(*usual))))
    }

    pub(crate) fn address(&self) -> &str {
        let (Self::Web(address) | Self::Socket(address)) = self;
        address
    }

    /// A server is not told of a host that it may not reach, so its methods are unknown. These are what an API needs.
    pub(super) fn grant(&self) -> Grant {
        match self.clone() {
            Self::Socket(address) => Grant::Socket { address },
            Self::Web(url) => {
                let methods = ["GET", "HEAD", "POST"].map(String::from).into();
                Grant::Url { url, methods, headers: Default::default(), private: false, queries: false }
            }
        }
    }

    /// The flags of `toolcell grant` that do the same.
    pub(super) fn flags(&self) -> String {
        match self {
            Self::Socket(address) => format!("--socket {address}"),
            Self::Web(url) => format!("--url {url} --method GET --method HEAD --method POST"),
        }
    }
}

/// Those that its entry names, and those that it was denied.
pub(super) fn wanted_hosts(draft: &Draft, process: &Process, accesses: &Accesses) -> Result<Vec<Host>> {
    let mut hosts: Vec<Host> = values(draft, process, false)?.iter().filter_map(|(_, value)| Host::of(value)).collect();
    for access in accesses.list.iter().filter(|access| !access.granted) {
        let target = &access.target;
        let is_known = hosts.iter().any(|host| host.address().split(['/', ':']).any(|part| part == target));
        let host = match access.action.as_str() {
            "resolve" if !is_known => Host::of(&format!("https://{target}")),
            "connect" if !hosts.iter().any(|host| host.address().contains(target.as_str())) => {
                Some(Host::Socket(target.clone()))
                    .filter(|_| target.rsplit(':').next().is_some_and(|port| port.parse::<u16>().is_ok()))
            }
            _ => Host::of(target),
        };
        hosts.extend(host);
    }
    // These come from the server, and are shown in a command.
    hosts.retain(|host| host.address().chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c)));
    Ok(hosts)
}

/// Files in the user's home that the server had, and will not see.
pub(super) fn left_behind(draft: &Draft, accesses: &Accesses) -> Vec<PathBuf> {
    let user = std::env::home_dir().unwrap_or_default();
    let denied = accesses.list.iter().filter(|access| !access.granted && ["read", "write"].contains(&&*access.action));
    let mut paths: Vec<PathBuf> = denied.map(|access| expand_tilde(Path::new(&access.target))).collect();
    paths.retain(|path| path.starts_with(&user) && path.is_file() && !path.ends_with("package.json"));
    if let Some(spec) = draft.package() {
        let own = spec.short_name();
        paths.extend([".", ".config/", ".local/share/"].map(|place| user.join(format!("{place}{own}"))));
        paths.extend((own == "mcp-remote").then(|| user.join(".mcp-auth")));
        // Under npx, a server that saves beside its own code saves in npm's cache.
        for cached in std::fs::read_dir(user.join(".npm/_npx")).into_iter().flatten().flatten() {
            let code = cached.path().join("node_modules").join(&spec.name);
            paths.extend(["dist/memory.json", "dist/memory.jsonl"].map(|data| code.join(data)));
        }
    }
    paths.retain(|path| path.exists());
    paths.sort();
    paths.dedup();
    paths
}
