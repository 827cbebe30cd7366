//! Finds, reads, searches and changes the files in the folders that its policy grants.

mod change;
mod handle;
mod read;
mod search;
mod store;
mod text;
mod walk;

use std::fs;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use toolcell_guest::{Failure, Need, Result, capability, folders, tool};

/// What one call returns at most, so that it fits in a model's context.
const ENTRIES: usize = 1_000;

/// A relative path starts at the first granted folder. A name may be stored in another Unicode form.
fn locate(path: &str) -> PathBuf {
    let start = || folders().first().map_or("/data".into(), |folder| folder.path.clone());
    let typed: PathBuf = if path.starts_with('/') { path.into() } else { start().join(path).components().collect() };
    if path.is_ascii() {
        return typed;
    }
    typed.iter().fold(PathBuf::new(), |folder, name| {
        let as_typed = folder.join(name);
        let is_granted = folders().iter().any(|granted| folder.starts_with(&granted.path));
        if name.is_ascii() || !is_granted || as_typed.symlink_metadata().is_ok() {
            return as_typed;
        }
        let composed = |name: &std::ffi::OsStr| text::composed(&name.to_string_lossy()).into_owned();
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        entries.find(|entry| composed(&entry.file_name()) == composed(name)).map_or(as_typed, |entry| entry.path())
    })
}

/// Names the path in a failure, and after a denial the folders that there are.
fn at(path: &Path) -> impl Fn(std::io::Error) -> Failure {
    move |error| {
        let failure = Failure::from(error);
        let granted =
            || folders().iter().map(|folder| folder.path.display().to_string()).collect::<Vec<_>>().join(", ");
        match failure.code() {
            "denied" if folders().is_empty() => Failure::new("denied", "this tool was granted no folder"),
            "denied" => {
                Failure::new("denied", format!("this tool was not granted that; its folders are {}", granted()))
            }
            _ => failure,
        }
        .context(path.display())
    }
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    name: String,
    /// `file`, `folder` or `link`.
    kind: &'static str,
    /// A file's size in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    path: PathBuf,
    entries: Vec<Entry>,
    /// Where to go on, if there are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
}

/// Lists a folder by name. The path `/` lists the granted folders.
#[tool(query)]
fn list(
    /// The default is the first granted folder, where relative paths start.
    path: Option<String>,
    /// Entries to skip.
    offset: Option<usize>,
) -> Result<Listing> {
    let (path, offset) = (locate(&path.unwrap_or_default()), offset.unwrap_or(0));
    if path == Path::new("/") && !folders().iter().any(|folder| folder.path == path) {
        let entries = folders().into_iter().map(|folder| Entry {
            name: folder.path.display().to_string(),
            kind: "folder",
            size: None,
        });
        return Ok(Listing { path, entries: entries.collect(), next_offset: None });
    }
    let found = sorted_entries(&path).map_err(at(&path))?;
    let entries = found.iter().skip(offset).take(ENTRIES).map(|entry| {
        let (kind, size) = match entry.file_type() {
            Ok(kind) if kind.is_dir() => ("folder", None),
            Ok(kind) if kind.is_symlink() => ("link", None),
            _ => ("file", entry.metadata().ok().map(|found| found.len())),
        };
        Entry { name: entry.file_name().to_string_lossy().into(), kind, size }
    });
    let next_offset = Some(offset.saturating_add(ENTRIES)).filter(|next| *next < found.len());
    Ok(Listing { entries: entries.collect(), path, next_offset })
}

fn sorted_entries(folder: &Path) -> std::io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}

capability! {
    description: "Finds, reads, searches and changes files in the folders that it is granted.",
    tools: [list, walk::find, read::read, search::search, change::write, change::edit, change::r#move, change::delete],
    needs: [Need::read("/data", "the files to list, read and search")],
}
