//! Finding what a program is made of: its binary, its runtime, and a script with its package.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};

use super::{Confiner, Folder};
use crate::config::resolve;

const RUNTIMES: [&str; 9] = ["node", "python", "pypy", "ruby", "perl", "php", "java", "deno", "bun"];
const SCRIPT_EXTENSIONS: [&str; 11] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "pl", "php", "sh", "jar"];
const PACKAGE_FILES: [&str; 3] = ["package.json", "pyproject.toml", "setup.py"];
/// What is taken of an installation. The rest may be anything, as it is in `~/.local`.
const INSTALLED_PARTS: [&str; 6] = ["bin", "lib", "lib64", "libexec", "conf", "pyvenv.cfg"];
/// The kernel follows no longer chain of `#!` lines.
const INTERPRETERS: usize = 4;

/// What to execute, and the paths that must be visible for that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub path: PathBuf,
    pub parts: BTreeSet<PathBuf>,
    /// The folders of its interpreters, which lead its `PATH`.
    pub bins: Vec<PathBuf>,
    /// Whether its script was named relative to the working directory.
    pub needs_cwd: bool,
}

/// The file that a command means. A version manager's shim needs the user's home, so it is asked what it stands for.
pub(crate) fn locate(command: &Path, search_path: &OsStr, cwd: &Path) -> Result<PathBuf> {
    let found = which::which_in(command, Some(search_path), cwd).ok().with_context(|| {
        format!(
            "cannot start {}: there is no such program\nhelp: give its full path, or set PATH in `env`",
            command.display()
        )
    })?;
    Ok(behind_shim(&found).unwrap_or(found))
}

fn behind_shim(found: &Path) -> Option<PathBuf> {
    let shims = found.parent().filter(|folder| folder.ends_with("shims") || folder.ends_with(".volta/bin"))?;
    let name = found.file_name()?.to_str()?;
    let (runtime, question): (_, &[&str]) = match name {
        "node" | "npm" | "npx" => ("node", &["-p", "process.execPath"]),
        _ if name.starts_with("python") => (name, &["-I", "-S", "-c", "import sys; print(sys.executable)"]),
        _ => return None,
    };
    // A shim in a tool's own folder could be anything, and this runs unconfined.
    std::env::split_paths(&std::env::var_os("PATH")?).find(|folder| folder == shims)?;
    let answer =
        Command::new(shims.join(runtime)).args(question).current_dir("/").stdin(Stdio::null()).output().ok()?;
    let real = PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end());
    Some(if runtime == name { real } else { real.with_file_name(name) }).filter(|real| real.is_file())
}

pub(super) fn is_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    RUNTIMES.contains(&name.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default())
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
        && path.is_file()
}

/// The program that a script's `#!` line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?).into_owned();
    let mut words = line.split_whitespace();
    let first = words.next()?;
    let named =
        if first.ends_with("/env") { words.find(|word| !word.starts_with('-') && !word.contains('='))? } else { first };
    Some(named.into())
}

struct Search<'a> {
    program: Program,
    search_path: &'a OsStr,
    cwd: &'a Path,
    /// The user's home and Toolcell's folders. No program's folder may hold one.
    private: Vec<PathBuf>,
    capabilities: PathBuf,
    /// Whatever lies in these, the process may have written.
    writable: Vec<&'a Path>,
}

impl Search<'_> {
    fn may_take(&self, folder: &Path) -> bool {
        let folder = resolve(folder);
        !self.private.iter().any(|private| private.starts_with(&folder))
            && !folder.ancestors().take(2).any(|holder| holder == self.capabilities)
    }

    fn is_writable(&self, file: &Path) -> bool {
        file.ancestors()
            .skip(1)
            .map(resolve)
            .any(|folder| self.writable.iter().any(|granted| folder.starts_with(granted)))
    }

    /// The installation that a file in its `bin` belongs to.
    fn add_installation(&mut self, file: &Path) {
        let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
        if let Some(prefix) = prefix.filter(|prefix| prefix.parent().is_some()) {
            let is_private = self.private.contains(&resolve(prefix));
            let parts = INSTALLED_PARTS.iter().map(|part| prefix.join(part));
            let parts: Vec<_> = parts.filter(|part| !is_private && part.exists() && self.may_take(part)).collect();
            self.program.parts.extend(parts);
        }
    }

    fn add_executable(&mut self, path: &Path, interpreters_left: usize) {
        let real = resolve(path);
        let is_own_work = self.is_writable(path) || self.is_writable(&real);
        if !self.is_writable(path) || is_runtime(&real) {
            self.program.parts.insert(path.into());
        }
        if is_runtime(path) {
            self.program.bins.extend(path.parent().map(PathBuf::from));
        }
        let settings = path.ancestors().nth(2).map(|prefix| prefix.join("pyvenv.cfg"));
        if let Some(settings) = settings.and_then(|file| fs::read_to_string(file).ok()).filter(|_| !is_own_work) {
            self.add_installation(path);
            // A copied interpreter finds its library there.
            let base = settings.lines().find_map(|line| line.strip_prefix("home = ").map(Path::new));
            let base = base.map(|folder| folder.join("python3")).filter(|python| python.is_file());
            base.iter().for_each(|python| self.add_installation(python));
        }
        if is_runtime(&real) {
            self.add_installation(&real);
        }
        if let Some(named) = interpreter_of(&real).filter(|_| interpreters_left > 0) {
            self.add_script(path);
            // A script that the process can edit must not lead to other people's programs.
            let may_follow = |interpreter: &PathBuf| !is_own_work || is_runtime(&resolve(interpreter));
            if let Some(interpreter) = locate(&named, self.search_path, self.cwd).ok().filter(may_follow) {
                self.add_executable(&interpreter, interpreters_left - 1);
            }
        }
    }

    fn add_script(&mut self, script: &Path) {
        if self.is_writable(script) {
            return;
        }
        self.program.parts.insert(script.into());
        let real = resolve(script);
        let outermost = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        let is_package = |folder: &&Path| PACKAGE_FILES.iter().any(|file| folder.join(file).is_file());
        let Some(package) = outermost.or_else(|| real.ancestors().skip(1).find(is_package)) else { return };
        if self.may_take(package) {
            self.program.parts.insert(package.into());
        } else if !std::env::home_dir().is_some_and(|user| resolve(&user).starts_with(package)) {
            // It holds a policy, or all of Toolcell's home.
            self.program.parts.insert(package.join("package.json"));
        } else {
            return;
        }
        // A workspace's packages share the dependencies above them.
        let above = package.ancestors().filter(|folder| *folder == package || self.may_take(folder));
        let modules: Vec<_> =
            above.map(|folder| folder.join("node_modules")).filter(|folder| folder.is_dir()).collect();
        self.program.parts.extend(modules);
    }
}

impl Confiner {
    /// `folders` are those that the process is granted.
    pub(crate) fn find_program(
        &self,
        command: &Path,
        args: &[String],
        search_path: &OsStr,
        cwd: &Path,
        folders: &[Folder],
    ) -> Result<Program> {
        let path = locate(command, search_path, cwd)?;
        let mut search = Search {
            program: Program { path: path.clone(), ..Program::default() },
            search_path,
            cwd,
            private: std::env::home_dir().map(|user| resolve(&user)).into_iter().chain(self.own_folders()).collect(),
            capabilities: resolve(&self.home.capabilities()),
            writable: folders.iter().filter(|folder| folder.write).map(|folder| folder.host.as_path()).collect(),
        };
        search.add_executable(&path, INTERPRETERS);
        if let Some(script) = args.iter().map(Path::new).find(|named| is_script(&resolve(&cwd.join(named)))) {
            search.add_script(&cwd.join(script));
            search.program.needs_cwd = script.is_relative();
        }
        Ok(search.program)
    }
}
