//! `hide`, `read_only` and `writable`: paths inside a granted folder that get less than the folder does.

use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use toml::Spanned;

use super::policy_file::WrittenFolder;
use super::{Diagnostic, Document, List};
use crate::model::limits;

/// What another program runs, or takes its orders from, unconfined.
const RUN_BY_OTHERS: &str = ".git/hooks .git/config .git/config.worktree .git/commondir \
    .git/modules/**/hooks .git/modules/**/config .git/worktrees/*/config.worktree .git/worktrees/*/commondir \
    .githooks .husky .mcp.json .cursor/mcp.json .cursor/hooks.json .cursor/cli.json \
    .vscode/mcp.json .vscode/settings.json .vscode/tasks.json .claude/settings.json .claude/settings.local.json \
    .claude/hooks .codex/config.toml .codex/hooks.json .gemini/settings.json";

static DEFAULTS: LazyLock<Option<Patterns>> =
    LazyLock::new(|| Patterns::new(RUN_BY_OTHERS.split_whitespace().map(|path| format!("**/{path}")).collect()).ok());

#[derive(Debug, Default)]
struct Patterns {
    /// Each from the granted folder down.
    globs: Vec<String>,
    /// What they name, and everything below that.
    named: GlobSet,
    /// The folders whose names a pattern depends on.
    on_the_way: GlobSet,
    /// Those of them that it spells out.
    spelled_on_the_way: GlobSet,
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        self.globs == other.globs
    }
}

fn set_of(globs: impl Iterator<Item = String>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        // Many file systems take `.ENV` for `.env`.
        set.add(GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build()?);
    }
    set.build()
}

impl Patterns {
    fn new(globs: Vec<String>) -> Result<Self, globset::Error> {
        let named = set_of(globs.iter().flat_map(|glob| [glob.clone(), format!("{glob}/**")]))?;
        let starts = globs.iter().flat_map(|glob| glob.match_indices('/').map(|(end, _)| glob[..end].to_owned()));
        let starts = starts.filter(|start| start != "**");
        let is_spelled = |start: &String| !start.rsplit('/').next().is_some_and(|name| name.contains(['*', '?', '[']));
        let spelled_on_the_way = set_of(starts.clone().filter(is_spelled))?;
        Ok(Self { named, spelled_on_the_way, on_the_way: set_of(starts)?, globs })
    }

    /// A folder could take a file's place after any look at it, so a name like `.git` counts for both.
    fn depend_on(&self, path: &Path, is_folder: bool) -> bool {
        if is_folder { &self.on_the_way } else { &self.spelled_on_the_way }.is_match(path)
    }

    /// As in `.gitignore`, a pattern without a slash holds at any depth.
    fn read(written: Option<&Spanned<List<String>>>, folder: &Path, document: &Document) -> Result<Self, Diagnostic> {
        let Some(written) = written else { return Ok(Self::default()) };
        let wrong = |why: String| {
            let help = "write paths inside the folder, like \".env*\", \"deploy/keys\" or \"**/*.pem\"";
            document.at(written.span(), Diagnostic::new(why).help(help))
        };
        let patterns = &written.get_ref().0;
        if patterns.len() > limits::PATH_PATTERNS {
            return Err(wrong(format!("a list may have {} patterns", limits::PATH_PATTERNS)));
        }
        let glob = |pattern: &String| {
            let path = pattern.trim().trim_end_matches('/');
            let below = path.strip_prefix("./").or(path.strip_prefix('/')).unwrap_or(path);
            let is_the_hosts = folder.parent().is_some() && Path::new(path).starts_with(folder);
            if is_the_hosts
                || path.starts_with(['!', '~'])
                || path.contains("${")
                || below.split('/').any(|part| ["", ".", ".."].contains(&part))
            {
                return Err(wrong(format!("the pattern {pattern:?} would match nothing")));
            }
            Ok(if path.contains('/') { below.to_owned() } else { format!("**/{below}") })
        };
        Self::new(patterns.iter().map(glob).collect::<Result<_, _>>()?).map_err(|error| wrong(error.to_string()))
    }
}

/// Every path here is relative to the granted folder, and has no `..` or link in it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Guards {
    hide: Patterns,
    read_only: Patterns,
    writable: Patterns,
    is_folder_writable: bool,
}

impl Guards {
    pub(super) fn resolve(written: &WrittenFolder, folder: &Path, document: &Document) -> Result<Self, Diagnostic> {
        if let Some(list) = written.read_only.as_ref().or(written.writable.as_ref()).filter(|_| !written.write) {
            let useless =
                Diagnostic::new("this does nothing on a read-only folder").help("add `write = true`, or remove it");
            return Err(document.at(list.span(), useless));
        }
        let read = |list: &Option<_>| Patterns::read(list.as_ref(), folder, document);
        Ok(Self {
            hide: read(&written.hide)?,
            read_only: read(&written.read_only)?,
            writable: read(&written.writable)?,
            is_folder_writable: written.write,
        })
    }

    /// Whether the policy asks for more than the defaults.
    pub(crate) fn are_written(&self) -> bool {
        self.hide_anything() || !self.read_only.globs.is_empty()
    }

    pub(crate) fn hide_anything(&self) -> bool {
        !self.hide.globs.is_empty()
    }

    pub(crate) fn guard_anything(&self) -> bool {
        self.is_folder_writable || self.hide_anything()
    }

    pub(crate) fn hide(&self, path: &Path) -> bool {
        self.hide.named.is_match(path)
    }

    pub(crate) fn say_read_only(&self, path: &Path) -> bool {
        self.read_only.named.is_match(path)
    }

    pub(crate) fn default_to_read_only(&self, path: &Path, is_folder: bool) -> bool {
        // Such a file tells git where to find the repository, with its hooks.
        let is_pointer = !is_folder && path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        self.is_folder_writable
            && (is_pointer || DEFAULTS.as_ref().is_none_or(|defaults| defaults.named.is_match(path)))
            && !self.writable.named.is_match(path)
    }

    pub(crate) fn lift_defaults(&self, path: &Path) -> bool {
        self.writable.named.is_match(path)
    }

    /// Whether a move from or to this path could change what is guarded below it.
    pub(crate) fn depend_on(&self, path: &Path, is_folder: bool) -> bool {
        let by_default = DEFAULTS.as_ref().is_none_or(|defaults| defaults.depend_on(path, is_folder));
        (by_default && !self.writable.named.is_match(path))
            || [&self.hide, &self.read_only, &self.writable].iter().any(|patterns| patterns.depend_on(path, is_folder))
    }

    /// In a person's words.
    pub(crate) fn exceptions(&self) -> String {
        let lists = [("hidden", &self.hide), ("read-only", &self.read_only)];
        let list = |(what, patterns): (&str, &Patterns)| {
            let short: Vec<_> = patterns.globs.iter().map(|glob| glob.trim_start_matches("**/")).collect();
            (!short.is_empty()).then(|| format!("; {what}: {}", short.join(", ")))
        };
        lists.into_iter().filter_map(list).collect()
    }
}
