//! `toolcell recover`: making a damaged store usable, without trusting what it may have forgotten.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::FilesError;
use super::files::{Files, journal_folder};
use super::journal::Survey;
use super::log::{Log, Position};
use super::opening::{self, FORMAT_1_POSITION};
use super::rows::{Rows, Seal};
use super::witness::Witness;
use crate::model::{id, json};
use crate::platform;
use crate::store::interface::Recovered;
use crate::store::recovery;

/// The caller must have closed the files.
pub(super) fn recover(folder: &Path, actor: Option<String>) -> Result<(Files, Recovered), FilesError> {
    let kept = folder.join(format!("damaged-{}", id::now_ms()));
    let mut recovered = Recovered::default();
    let mut files = match opening::open(folder) {
        Err(FilesError::Damaged(_)) => salvage(folder, &kept, &mut recovered)?,
        opened => opened?,
    };
    if !files.log.verifies()? {
        platform::create_folder_durably(&kept)?;
        files.log.move_to(&kept)?;
        files.sync_log()?;
        recovered.moved_log = true;
    }
    if recovered.revoked_tokens.is_some() || recovered.moved_log {
        recovered.kept_in = kept;
        files.write(&[], &[&json::to_text(&recovery::record(&recovered, actor))], true)?;
    }
    Ok((files, recovered))
}

/// Until the new journal is whole, the store stays refused.
fn salvage(folder: &Path, kept: &Path, recovered: &mut Recovered) -> io::Result<Files> {
    let journal = Survey::of(journal_folder(folder))?;
    let seal = Seal::read(folder);
    let number = journal.reached.max(Witness::read(folder)?.unwrap_or(0));
    let mut number = number.max(seal.as_ref().map_or(0, |seal| seal.head.number));
    for part in [journal_folder(folder), folder.join("rows")] {
        copy_into(&part, kept)?;
    }

    let sealed_rows = seal.as_ref().map(|seal| seal.open_rows(folder)).transpose()?.flatten();
    let sealed = seal.filter(|_| sealed_rows.is_some()).map(|seal| seal.head);
    let rows = match sealed_rows {
        // Without a whole copy in the journal, rows of any age are more than it has.
        None if journal.head().is_none() => Rows::open(folder)?,
        rows => rows,
    };
    let rows = rows.map_or_else(|| Rows::empty(folder), Ok)?;
    let mut known = sealed.as_ref().map(|sealed| sealed.synced_log.clone());
    if let Some(row) = rows.db.get(FORMAT_1_POSITION)? {
        known = serde_json::from_slice::<Position>(&row).ok();
        rows.apply(&[(FORMAT_1_POSITION, None)])?;
    }
    journal.salvage(|entry| {
        number = number.max(entry.head.number);
        if sealed.as_ref().is_some_and(|sealed| entry.head.number <= sealed.number) {
            return Ok(());
        }
        known = Some(entry.head.synced_log);
        rows.apply(&entry.rows)
    })?;

    let mut revoked = 0;
    for row in rows.db.iter() {
        let (key, value) = row?;
        let key = String::from_utf8_lossy(&key);
        if let Some(change) = recovery::distrust(&key, &value) {
            revoked += u64::from(change.revokes_token);
            rows.apply(&[(&key, change.value.as_deref())])?;
        }
    }
    recovered.revoked_tokens = Some(revoked);

    let log = Log::as_found(folder, known)?;
    log.each_line(|line| {
        let claims = recovery::claim_request_id(line, |key| rows.db.contains_key(key).unwrap_or(false));
        claims.iter().try_for_each(|(key, value)| rows.apply(&[(key, Some(value))]))
    })?;
    Files::with_new_journal(folder, rows, log, number)
}

/// The copy can be written, whatever the mode of the original.
pub(super) fn copy_into(path: &Path, folder: &Path) -> io::Result<()> {
    let copy: PathBuf = folder.join(path.file_name().unwrap_or_default());
    fs::create_dir_all(folder)?;
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::read_dir(path)?.try_for_each(|entry| copy_into(&entry?.path(), &copy)),
        _ => fs::File::open(path)
            .and_then(|mut file| io::copy(&mut file, &mut fs::File::create(copy)?))
            .map(drop)
            .or_else(|error| if platform::is_bad_block(&error) { Ok(()) } else { Err(error) }),
    }
}
