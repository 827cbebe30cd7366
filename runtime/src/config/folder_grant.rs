//! `[[files]]`: a host folder, where the guest sees it, and what it must never cover.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::home::{expand_tilde, resolve};
use super::policy::{Expander, Grants};
use super::policy_file::WrittenFolder;
use super::protected::Protected;
use super::{Diagnostic, Guards};
use crate::model::{Caller, limits, text};

pub(crate) const WORKSPACE: &str = "{workspace}";

/// The bounds of a whole folder.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Quota {
    pub bytes: u64,
    pub entries: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FolderGrant {
    /// The host's path up to the first placeholder, with links resolved. Empty if that is `{workspace}`.
    pub base: PathBuf,
    /// The rest of it, with `{tenant}` and `{account}` still in. Empty if it has neither.
    pub per_caller: String,
    /// `None` for the host's own path.
    pub guest: Option<String>,
    pub write: bool,
    pub guards: Arc<Guards>,
    pub quota: Option<Quota>,
    /// Whether a missing `base` is made on first use. Any other missing folder is a typing slip.
    pub create: bool,
    /// Whether it lies in Toolcell's home, where a pull may put a link in its place.
    pub is_in_home: bool,
}

impl FolderGrant {
    pub(crate) fn is_in_workspace(&self) -> bool {
        self.base.as_os_str().is_empty()
    }

    /// `None` if the caller lacks the workspace that it needs.
    pub(crate) fn base_for<'a>(&'a self, caller: &'a Caller) -> Option<&'a Path> {
        Some(if self.is_in_workspace() { &caller.workspace.as_ref()?.folder } else { &self.base })
    }

    /// Its path with the placeholders in, or as they are filled in for a caller.
    pub(crate) fn shown(&self, caller: Option<&Caller>) -> String {
        let filled = caller.and_then(|caller| Some(self.base_for(caller)?.join(self.below_base(caller)?)));
        let base = if self.is_in_workspace() { Path::new(WORKSPACE) } else { &self.base };
        filled.unwrap_or_else(|| base.join(&self.per_caller)).components().as_path().display().to_string()
    }

    pub(crate) fn guest_for(&self, caller: Option<&Caller>) -> String {
        self.guest.clone().unwrap_or_else(|| self.shown(caller))
    }

    pub(crate) fn keeps_its_path(&self) -> bool {
        self.guest_for(None) == self.shown(None)
    }

    /// The caller's folder below `base`, or `None` if the caller lacks a value that it needs.
    pub(crate) fn below_base(&self, caller: &Caller) -> Option<String> {
        let mut path = self.per_caller.clone();
        for (placeholder, value) in [("{tenant}", &caller.tenant), ("{account}", &caller.account)] {
            if path.contains(placeholder) {
                let value = value.as_deref().filter(|value| !value.is_empty())?;
                path = path.replace(placeholder, &text::segment(value));
            }
        }
        Some(path)
    }
}

pub(super) fn resolve_all(
    written: &[WrittenFolder],
    values: &mut Expander<'_>,
) -> Result<Vec<FolderGrant>, Diagnostic> {
    let protected = values.protected()?;
    let mut grants: Vec<FolderGrant> = Vec::new();
    for folder in written {
        let document = values.document;
        let (host, secrets) = values.expand(&folder.host)?;
        let guest = folder
            .guest
            .as_ref()
            .map(|guest| guest_path(guest.get_ref()).map_err(|error| document.at(guest.span(), error)));
        let guest = guest.transpose()?;
        let grant = resolve_one(folder, &host, guest, document.folder(), protected)
            .and_then(|grant| check_overlap(&grant, &grants).map(|()| grant))
            .map_err(|error| {
                let error = Diagnostic { message: secrets.redact(&error.message), ..error };
                document.at(folder.host.span(), error)
            })?;
        grants.push(FolderGrant { guards: Guards::resolve(folder, &grant.base, document)?.into(), ..grant });
    }
    Ok(grants)
}

fn resolve_one(
    written: &WrittenFolder,
    host: &str,
    guest: Option<String>,
    policy_folder: &Path,
    protected: &Protected,
) -> Result<FolderGrant, Diagnostic> {
    let (base, per_caller) = match host.strip_prefix(WORKSPACE) {
        Some(rest) => (PathBuf::new(), below_workspace(rest)?),
        None => {
            let (fixed, per_caller) = split_at_placeholder(host)?;
            (protected.check(&policy_folder.join(expand_tilde(Path::new(fixed))))?, per_caller)
        }
    };
    let create = base.starts_with(resolve(policy_folder));
    if !host.starts_with(WORKSPACE) && !base.is_dir() && (base.exists() || !create) {
        return Err(
            Diagnostic::new(format!("{} is not a folder", base.display())).help("create it, or correct the path")
        );
    }
    let quota = (written.quota.is_some() || written.max_entries.is_some()).then(|| Quota {
        bytes: written.quota.map_or(u64::MAX, |quota| quota.0),
        entries: written.max_entries.unwrap_or(limits::QUOTA_ENTRIES),
    });
    if quota.is_some() && !written.write {
        return Err(Diagnostic::new("a quota does nothing on a read-only folder")
            .help("add `write = true`, or remove the quota"));
    }
    Ok(FolderGrant {
        is_in_home: protected.is_in_home(&base),
        base,
        per_caller: per_caller.into(),
        guest,
        write: written.write,
        guards: Arc::default(),
        quota,
        create,
    })
}

fn below_workspace(rest: &str) -> Result<&str, Diagnostic> {
    let below =
        rest.strip_prefix('/').or(Some(rest).filter(|rest| rest.is_empty())).map(|below| below.trim_end_matches('/'));
    let stays_inside = |below: &&str| {
        !below.contains('{') && Path::new(below).components().all(|part| matches!(part, Component::Normal(_)))
    };
    below.filter(stays_inside).ok_or_else(|| {
        Diagnostic::new("only plain folders may follow {workspace}")
            .help("write it like \"{workspace}\" or \"{workspace}/docs\"")
    })
}

impl Grants {
    /// Fails unless `{workspace}` may stand for this real path.
    pub(crate) fn check_workspace(&self, folder: &Path) -> Result<(), String> {
        let Some(protected) = &self.workspace else { return Ok(()) };
        let is_writable = self.files.iter().any(|grant| grant.is_in_workspace() && grant.write);
        // Through the one, a tool could get round the other's guards.
        let overlaps = |grant: &&FolderGrant| {
            !grant.is_in_workspace()
                && ((is_writable && grant.base.starts_with(folder)) || (grant.write && folder.starts_with(&grant.base)))
        };
        let why = if folder.parent().is_none()
            || std::env::home_dir().is_some_and(|user| resolve(&user).starts_with(folder))
        {
            "holds the user's whole home".into()
        } else if let Some(reached) = protected.reached_by(folder) {
            format!("reaches {}, which no tool may touch", reached.display())
        } else if let Some(other) = self.files.iter().find(overlaps) {
            format!("overlaps the tool's other folder {}", other.base.display())
        } else if !folder.is_dir() || folder.to_str().is_none() {
            "is no folder with a Unicode path".into()
        } else {
            return Ok(());
        };
        Err(format!("the workspace {} {why}", folder.display()))
    }
}

/// Splits a path before the first segment that has a placeholder.
fn split_at_placeholder(host: &str) -> Result<(&str, &str), Diagnostic> {
    let Some(brace) = host.find('{') else { return Ok((host, "")) };
    let (fixed, rest) = host.split_at(host[..brace].rfind(std::path::is_separator).map_or(0, |at| at + 1));
    if rest.replace("{tenant}", "").replace("{account}", "").contains(['{', '}']) {
        return Err(Diagnostic::new("unknown placeholder in this path")
            .help("the placeholders are {tenant} and {account}, and {workspace} at the start"));
    }
    let segments = || Path::new(rest).components();
    // `{tenant}-{account}` would give tenant `a-b`, account `c` the folder of tenant `a`, account `b-c`.
    if segments()
        .any(|part| !matches!(part, Component::Normal(name) if name.to_string_lossy().matches('{').count() < 2))
    {
        return Err(Diagnostic::new("this path would not keep callers apart")
            .help("give each placeholder its own folder, with no `..` after it"));
    }
    Ok((fixed, rest))
}

pub(crate) fn guest_path(written: &str) -> Result<String, Diagnostic> {
    let segments: Vec<&str> = written.split('/').filter(|part| !part.is_empty()).collect();
    if !written.starts_with('/') || segments.iter().any(|part| matches!(*part, "." | "..")) {
        return Err(Diagnostic::new("`guest` is an absolute path inside the sandbox").help("write it like \"/data\""));
    }
    Ok(format!("/{}", segments.join("/")))
}

fn check_overlap(new: &FolderGrant, earlier: &[FolderGrant]) -> Result<(), Diagnostic> {
    let swallows = |outer: &FolderGrant, inner: &FolderGrant| {
        let is_inside = outer.is_in_workspace() == inner.is_in_workspace()
            && inner.base.starts_with(&outer.base)
            && (outer.per_caller.is_empty()
                || (outer.is_in_workspace() && Path::new(&inner.per_caller).starts_with(&outer.per_caller)));
        outer.write && is_inside
    };
    for other in earlier {
        if other.guest_for(None) == new.guest_for(None) {
            return Err(Diagnostic::new(format!("two folders are granted at {}", new.guest_for(None)))
                .help("give each its own `guest`"));
        }
        if swallows(other, new) || swallows(new, other) {
            return Err(Diagnostic::new(
                "one granted folder lies inside a writable one, through which a tool could change or replace it",
            )
            .help("grant folders that are apart"));
        }
    }
    Ok(())
}
