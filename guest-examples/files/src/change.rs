//! The tools that change files. Each does all of its change, or none.

use std::fs;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolcell_guest::{Failure, Result, tool};
use unicode_normalization::UnicodeNormalization;

use crate::text::{self, FILE_BYTES, Text};
use crate::{at, locate, store};

const DIFF_BYTES: usize = 50_000;

/// Writes a text file, replacing it if it exists, and makes any missing folders. To change part of a file, use edit.
#[tool(action, destructive, record = "Write {path}")]
pub fn write(
    path: String,
    text: String,
    /// Adds to the file's end instead of replacing it.
    #[serde(default)]
    append: bool,
) -> Result<String> {
    let path = locate(&path);
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(at(&path))?;
    let written = match store::target_of(&path).and_then(|target| store::lock(&target)) {
        // A folder with no room for a lock has none for an edit's draft either.
        Err(error) if !append || error.kind() != std::io::ErrorKind::StorageFull => Err(error),
        _ if append => store::append(&path, text.as_bytes()),
        _ => store::replace_if(&path, text.as_bytes(), || Ok(true)).map(drop),
    };
    written.map_err(at(&path))?;
    Ok(format!("Wrote {} bytes to {}.", text.len(), path.display()))
}

#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    /// Text that the file has exactly once.
    #[schemars(length(min = 1))]
    old: String,
    new: String,
}

fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

impl Edit {
    /// The file's line ends and Unicode form need not be those that were typed.
    fn apply(&self, text: &mut String) -> Result<()> {
        let forms = [self.old.clone(), self.old.nfc().collect(), self.old.nfd().collect()];
        let mut spellings = forms.into_iter().flat_map(|form| [with_crlf(&form), form]);
        let absent = || Failure::new("no_match", "its `old` is not in the file; read the file again");
        let (start, old) = spellings.clone().find_map(|old| Some((text.find(&old)?, old))).ok_or_else(absent)?;
        let place = start..start + old.len();
        // A bare line feed is also found inside the same CRLF.
        let is_elsewhere = |other: String| {
            [text.find(&other), text.rfind(&other)].into_iter().flatten().any(|at| at + other.len() != place.end)
        };
        if spellings.any(is_elsewhere) {
            return Err(Failure::new("ambiguous", "its `old` is in the file more than once; add the lines around it"));
        }
        let line_end = text[start..].find('\n').map(|at| start + at).or(text.rfind('\n'));
        let uses_crlf = line_end.is_some_and(|at| text[..at].ends_with('\r'));
        text.replace_range(place, &if uses_crlf { with_crlf(&self.new) } else { self.new.clone() });
        Ok(())
    }
}

fn diff(path: &Path, before: &str, after: &str) -> String {
    let name = path.display().to_string();
    let mut diffing = similar::TextDiff::configure();
    let mut diff = diffing
        .timeout(Duration::from_secs(1))
        .diff_lines(before, after)
        .unified_diff()
        .header(&name, &name)
        .to_string();
    if diff.len() > DIFF_BYTES {
        diff.truncate(diff.floor_char_boundary(DIFF_BYTES));
        diff += "\n[The rest of the diff is left out.]";
    }
    diff
}

/// Replaces pieces of a text file, one after the other, and returns the diff. If one of them fails, nothing is changed.
/// The file keeps its encoding and line ends.
#[tool(action, destructive, record = "Edit {path}")]
pub fn edit(
    path: String,
    #[schemars(length(min = 1, max = 1000))] edits: Vec<Edit>,
    /// For a file that is not UTF-8 and has no byte order mark, like `windows-1252`.
    encoding: Option<String>,
) -> Result<String> {
    let path = locate(&path);
    let unchanged = |failure: Failure| failure.context(format_args!("{} was not changed", path.display()));
    if fs::metadata(&path).map_err(at(&path))?.len() > FILE_BYTES {
        return Err(unchanged(Failure::new("too_large", "it is larger than 16 MiB")));
    }
    let bytes = store::target_of(&path)
        .and_then(|target| store::lock(&target))
        .and_then(|()| fs::read(&path))
        .map_err(at(&path))?;
    let before = Text::decode(&bytes, text::named(encoding.as_deref())?).map_err(unchanged)?;
    if before.encode(&before.text).map_err(unchanged)? != bytes {
        return Err(unchanged(Failure::new(
            "wrong_encoding",
            "saving it in this encoding would change other bytes too",
        )));
    }
    let mut after = before.text.to_string();
    for (index, edit) in edits.iter().enumerate() {
        edit.apply(&mut after).map_err(|failure| unchanged(failure.context(format_args!("edit {}", index + 1))))?;
    }
    if after == before.text {
        return Ok(format!("{} has that text already.", path.display()));
    }
    let diff = diff(&path, &before.text, &after);
    let is_as_read = || Ok(fs::read(&path)? == bytes);
    match store::replace_if(&path, &before.encode(&after).map_err(unchanged)?, is_as_read).map_err(at(&path))? {
        true => Ok(diff),
        false => Err(unchanged(Failure::new("changed", "another program wrote it meanwhile; read it again"))),
    }
}

fn check_free(path: &Path) -> Result<()> {
    let taken = format!("{} exists; delete it first, or choose another name", path.display());
    if path.symlink_metadata().is_ok() { Err(Failure::new("exists", taken)) } else { Ok(()) }
}

/// Moves or renames a file or a folder, and makes any missing folders. It replaces nothing.
#[tool(action, destructive, record = "Move {from} to {to}")]
pub fn r#move(from: String, to: String) -> Result<String> {
    let from = locate(&from);
    let to = locate(&to);
    from.symlink_metadata().map_err(at(&from))?;
    if to.starts_with(&from) {
        return Err(Failure::new("into_itself", format!("{} cannot be moved into itself", from.display())));
    }
    to.parent().map_or(Ok(()), fs::create_dir_all).map_err(at(&to))?;
    check_free(&to)?;
    // In one order, or two opposite moves would wait for each other.
    [(&from).min(&to), (&from).max(&to)].into_iter().try_for_each(|path| store::lock(path).map_err(at(path)))?;
    check_free(&to)?;
    let moved =
        fs::rename(&from, &to).and_then(|()| store::sync_folder_of(&to)).and_then(|()| store::sync_folder_of(&from));
    moved.map_err(at(&from))?;
    Ok(format!("Moved {} to {}.", from.display(), to.display()))
}

/// Deletes a file, a link or an empty folder.
#[tool(action, destructive, record = "Delete {path}")]
pub fn delete(path: String) -> Result<String> {
    let path = locate(&path);
    let deleted = match path.symlink_metadata().map_err(at(&path))?.is_dir() {
        true => fs::remove_dir(&path),
        // A full folder has no room for a lock, and deleting is the way out of that.
        false => match store::lock(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::StorageFull => Err(error),
            _ => fs::remove_file(&path),
        },
    };
    deleted.and_then(|()| store::sync_folder_of(&path)).map_err(at(&path))?;
    Ok(format!("Deleted {}.", path.display()))
}
