//! Going through a tree of files, past what ripgrep would pass over.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::{Failure, Folder, Result, folders, tool};
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, DescriptorType, DirectoryEntry, OpenFlags};

use crate::{at, handle, locate, store, text};

/// The first of these that has a rule for a path decides. Among those of one name, the deepest does.
const IGNORE_FILES: [&str; 4] = [".rgignore", ".ignore", ".gitignore", ".git/info/exclude"];
/// From here on they are git's, and stop at the root of a repository.
const GITS: usize = 2;

struct Rules {
    files: [Option<Gitignore>; IGNORE_FILES.len()],
    is_repository: bool,
}

impl Rules {
    fn of(folder: &Path, has: impl Fn(&str) -> bool) -> Self {
        let read = |name: &str| {
            let bytes = has(name.split('/').next()?).then(|| fs::read(folder.join(name)))?.ok()?;
            let mut rules = GitignoreBuilder::new(folder);
            // Git passes over a line that is no pattern.
            encoding_rs::UTF_8.decode(&bytes).0.lines().for_each(|line| _ = rules.add_line(None, line));
            rules.build().ok()
        };
        Self { files: IGNORE_FILES.map(read), is_repository: has(".git") }
    }
}

pub(crate) struct Walk {
    root: PathBuf,
    granted: Vec<Folder>,
    glob: Option<GlobMatcher>,
    /// Whether hidden and ignored files count too.
    all: bool,
    /// Of each folder from the granted one down to the present one.
    rules: Vec<Rules>,
    /// Folders that cannot be read, and entries whose name is not UTF-8.
    pub unreadable: usize,
}

/// Takes a file's path, and a way to open it.
type Visit<'a> = &'a mut dyn FnMut(&Path, &dyn Fn() -> io::Result<Descriptor>) -> ControlFlow<()>;

impl Walk {
    pub(crate) fn new(path: Option<String>, glob: Option<String>, all: bool) -> Result<Self> {
        let root = locate(&path.unwrap_or_default());
        let compile = |glob: String| {
            let glob = text::composed(&glob);
            let relative = Path::new(&*glob).strip_prefix(&root).ok().and_then(Path::to_str);
            let glob =
                GlobBuilder::new(relative.unwrap_or(glob.trim_start_matches("./"))).literal_separator(true).build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| Failure::new("invalid_pattern", error.to_string()))
        };
        let granted = folders();
        let above =
            root.ancestors().skip(1).take_while(|above| granted.iter().any(|folder| above.starts_with(&folder.path)));
        let mut rules: Vec<_> =
            above.filter(|_| !all).map(|folder| Rules::of(folder, |name| folder.join(name).exists())).collect();
        rules.reverse();
        Ok(Self { glob: glob.map(compile).transpose()?, root, granted, all, rules, unreadable: 0 })
    }

    /// Visits each file by name, until `visit` has enough. Links are not followed.
    pub(crate) fn run(&mut self, visit: Visit<'_>) -> Result<()> {
        let root = self.root.clone();
        let is_folder = fs::metadata(&root).map_err(at(&root))?.is_dir();
        let open = |kind| handle::open(&root, kind, DescriptorFlags::READ);
        let _ = match is_folder {
            true => {
                open(OpenFlags::DIRECTORY).and_then(|folder| self.folder(&root, &folder, visit)).map_err(at(&root))?
            }
            false => visit(&root, &|| open(OpenFlags::empty())),
        };
        Ok(())
    }

    fn folder(&mut self, path: &Path, folder: &Descriptor, visit: Visit<'_>) -> io::Result<ControlFlow<()>> {
        let (entries, unnamed) = handle::entries(folder)?;
        self.unreadable += unnamed;
        self.rules.push(Rules::of(path, |name| !self.all && entries.iter().any(|entry| entry.name == name)));
        let flow = entries.iter().try_for_each(|DirectoryEntry { type_, name }| {
            let path = path.join(name);
            match type_ {
                DescriptorType::Directory if self.admits(&path, name, true) => {
                    // A grant inside another has its own rules, and may be another folder.
                    let inner = match self.granted.iter().any(|granted| granted.path == path) {
                        true => handle::open(&path, OpenFlags::DIRECTORY, DescriptorFlags::READ),
                        false => handle::open_in(folder, name, OpenFlags::DIRECTORY),
                    };
                    let walked = inner.and_then(|inner| self.folder(&path, &inner, visit));
                    self.unreadable += usize::from(walked.is_err());
                    walked.unwrap_or(ControlFlow::Continue(()))
                }
                DescriptorType::RegularFile if self.matches(&path, name) && self.admits(&path, name, false) => {
                    visit(&path, &|| handle::open_in(folder, name, OpenFlags::empty()))
                }
                _ => ControlFlow::Continue(()),
            }
        });
        self.rules.pop();
        Ok(flow)
    }

    fn matches(&self, path: &Path, name: &str) -> bool {
        let relative = || path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy();
        let fits = |glob: &GlobMatcher, own: &str| glob.is_match(&*text::composed(own));
        self.glob.as_ref().is_none_or(|glob| fits(glob, name) || fits(glob, &relative()))
    }

    fn admits(&self, path: &Path, name: &str, is_folder: bool) -> bool {
        let is_hidden = name.starts_with('.');
        // A glob that spells out a name asks for it, and so does one such as `.env*`.
        let is_named = |part: &str| {
            part == name
                || (is_hidden
                    && part.starts_with('.')
                    && name.starts_with(part.split(['*', '?', '[', '{']).next().unwrap_or(part)))
        };
        if name.starts_with(store::DRAFT) {
            return false;
        }
        if self.glob.as_ref().is_some_and(|glob| glob.glob().glob().split('/').any(is_named)) {
            return true;
        }
        if self.all {
            return name != ".git";
        }
        let repository = self.rules.iter().rposition(|rules| rules.is_repository).unwrap_or(0);
        let of_kind = |kind: usize| {
            let levels = &self.rules[if kind >= GITS { repository } else { 0 }..];
            levels.iter().rev().filter_map(move |rules| rules.files[kind].as_ref())
        };
        let mut verdicts = (0..IGNORE_FILES.len()).flat_map(of_kind).map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).map_or(!is_hidden, |verdict| verdict.is_whitelist())
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Paths {
    paths: Vec<PathBuf>,
    /// Whether there are more than the limit.
    truncated: bool,
    /// Folders that could not be read, and names that are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<usize>,
}

/// Finds files by name. It passes over links, and over hidden and ignored files that the glob does not name.
#[tool(query)]
pub fn find(
    /// For a file's name or relative path, like `*.rs` or `src/**/*.py`.
    #[schemars(length(min = 1))]
    glob: String,
    /// Where to look. The default is the first granted folder.
    path: Option<String>,
    /// Includes hidden files, and those that .gitignore or .ignore names.
    #[serde(default)]
    all: bool,
    /// The most paths to return. The default is 1,000.
    #[schemars(range(min = 1, max = 5000))]
    limit: Option<usize>,
) -> Result<Paths> {
    let mut found = Paths { paths: Vec::new(), truncated: false, skipped: None };
    let mut walk = Walk::new(path, Some(glob), all)?;
    walk.run(&mut |path, _| {
        found.truncated = found.paths.len() == limit.unwrap_or(crate::ENTRIES);
        if found.truncated {
            return ControlFlow::Break(());
        }
        found.paths.push(path.into());
        ControlFlow::Continue(())
    })?;
    Ok(Paths { skipped: Some(walk.unreadable).filter(|count| *count > 0), ..found })
}
