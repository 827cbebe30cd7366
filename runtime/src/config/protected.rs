//! What no grant may reach.

use std::path::{Path, PathBuf};

use super::home::{expand_tilde, resolve};
use super::policy_file::PolicyFile;
use super::{Accepted, Diagnostic, Document, Home};

/// All paths are real ones.
#[derive(Clone, Debug)]
pub(crate) struct Protected {
    /// A grant may not contain one of these.
    files: Vec<PathBuf>,
    /// A grant may neither contain one of these nor lie inside it.
    folders: Vec<PathBuf>,
    capabilities: PathBuf,
    home: Home,
}

impl Protected {
    pub(super) fn of(home: &Home) -> Result<Self, Diagnostic> {
        let mut files = vec![home.root.clone(), home.settings(), home.capabilities()];
        let unlisted =
            |error| Diagnostic::unreadable("cannot list the capabilities", error).in_file(&home.capabilities());
        for name in home.capability_names().map_err(unlisted)? {
            files.extend([home.capability(&name), home.policy(&name), home.component(&name)]);
        }
        // The kernel's folders show this process's environment and memory.
        let folders = [home.state(), home.cache.clone(), "/proc".into(), "/sys".into()];
        Ok(Self {
            files: files.iter().map(|path| resolve(path)).collect(),
            folders: folders.iter().map(|path| resolve(path)).collect(),
            capabilities: resolve(&home.capabilities()),
            home: home.clone(),
        })
    }

    pub(super) fn reached_by<'a>(&'a self, folder: &'a Path) -> Option<&'a Path> {
        let contained = self.files.iter().chain(&self.folders).find(|path| path.starts_with(folder));
        let found = contained.or_else(|| self.folders.iter().find(|path| folder.starts_with(path)));
        // A folder directly under `capabilities` would become a capability once it held a policy.
        found.map(PathBuf::as_path).or((folder.parent() == Some(&self.capabilities)).then_some(folder))
    }

    pub(super) fn is_in_home(&self, real: &Path) -> bool {
        real.starts_with(resolve(&self.home.root))
    }

    /// The folders that policies let a process write in, as far as they are spelled out.
    fn written_by_processes(&self) -> Vec<PathBuf> {
        let folders_of = |name: String| {
            let document = Document::read(&self.home.policy(&name)).ok()?;
            let policy = document.parse::<PolicyFile>().ok().filter(|policy| policy.upstream.is_some())?;
            let real = |host: &str| resolve(&document.folder().join(expand_tilde(Path::new(host))));
            Some(
                policy
                    .files
                    .iter()
                    .filter(|folder| folder.write)
                    .map(|folder| real(folder.host.get_ref()))
                    .collect::<Vec<_>>(),
            )
        };
        self.home.capability_names().unwrap_or_default().into_iter().filter_map(folders_of).flatten().collect()
    }

    /// The real path of a folder, if it may be granted.
    pub(super) fn check(&self, written: &Path) -> Result<PathBuf, Diagnostic> {
        let real = resolve(written);
        if let Some(reached) = self.reached_by(&real) {
            return Err(Diagnostic::new(format!("this grant reaches {}, which no tool may touch", reached.display()))
                .help(
                    "grant a folder that holds neither Toolcell's settings, policies or state, nor its compile cache",
                ));
        }
        // Unlike a component, a process can make links.
        for link in written.ancestors().filter(|path| path.is_symlink()) {
            let holder = resolve(link.parent().unwrap_or(link));
            if self.is_in_home(&holder) && Accepted(&self.home).is_in_force() {
                return Err(Diagnostic::new(format!(
                    "{} is a link in the home, which a pull could point anywhere",
                    link.display()
                ))
                .help(format!("if you made the link, grant {} itself", real.display())));
            }
            if self.written_by_processes().iter().any(|folder| holder.starts_with(folder)) {
                return Err(Diagnostic::new(format!(
                    "{} is a link in a folder that a server may write in",
                    link.display()
                ))
                .help(format!("if you made the link, grant {} itself", real.display())));
            }
        }
        Ok(real)
    }
}
