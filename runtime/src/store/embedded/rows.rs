//! The rows, in sled.
//!
//! sled 0.34 never syncs its large values, and opens damaged files at an earlier state without a word.
//! So its files are trusted only under a seal, which says what rows they held when they were closed.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::journal::Head;
use crate::platform;

const FOLDER: &str = "rows";
const SEAL: &str = "rows.seal";
/// Rows are small and few. sled's default is 1 GiB.
const CACHE_BYTES: u64 = 8 << 20;
/// sled writes each segment from a new buffer, and frees some twenty of them late. Its default is 512 KiB.
/// Even 128 KiB makes the soak's resident memory rise by 11 MiB.
const SEGMENT_BYTES: usize = 64 << 10;
/// sled's threads may keep its own lock for a moment after it was closed.
const LOCK_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(super) struct Seal {
    /// Where the store stood.
    pub head: Head,
    /// The files' checksum. Files that fail it are opened only if the journal is damaged too.
    files: u32,
    /// The rows' digest. Unlike the checksum, it shows damage that was done while the files were open.
    rows: u64,
}

impl Seal {
    /// `None` if it is missing or damaged.
    pub(super) fn read(store: &Path) -> Option<Self> {
        let bytes = fs::read(store.join(SEAL)).ok()?;
        let (_, seal) =
            bytes.split_first_chunk().filter(|(sum, seal)| u32::from_le_bytes(**sum) == crc32fast::hash(seal))?;
        postcard::from_bytes(seal).ok()
    }

    /// Before the first write. Until then a repair that fails can be made again.
    pub(super) fn remove(store: &Path) -> io::Result<()> {
        unless_missing(fs::remove_file(store.join(SEAL)))?.map_or(Ok(()), |()| platform::sync_folder(store))
    }

    pub(super) fn files_are_unchanged(&self, store: &Path) -> bool {
        files_checksum(store).is_ok_and(|files| files == self.files)
    }

    /// The rows, if they are the ones that were sealed.
    pub(super) fn open_rows(&self, store: &Path) -> io::Result<Option<Rows>> {
        Ok(Rows::open(store)?.filter(|rows| rows.digest.get() == self.rows))
    }
}

fn row_digest(key: &[u8], value: &[u8]) -> u64 {
    let digest =
        Sha256::new().chain_update((key.len() as u64).to_le_bytes()).chain_update(key).chain_update(value).finalize();
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

fn checksum(path: &Path, sum: &mut crc32fast::Hasher) -> io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        return entries.iter().try_for_each(|name| {
            sum.update(name.as_encoded_bytes());
            checksum(&path.join(name), sum)
        });
    }
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    while let part @ [_, ..] = file.fill_buf()? {
        let length = part.len();
        sum.update(part);
        file.consume(length);
    }
    Ok(())
}

fn files_checksum(store: &Path) -> io::Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    checksum(&store.join(FOLDER), &mut sum).map(|()| sum.finalize())
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Waits until no thread of sled's, in any process, uses the files.
fn wait_until_closed(store: &Path) -> io::Result<()> {
    let Some(file) = unless_missing(File::open(store.join(FOLDER).join("db")))? else { return Ok(()) };
    let deadline = Instant::now() + LOCK_TIME;
    while file.try_lock().is_err() {
        if Instant::now() >= deadline {
            return Err(io::Error::other("another program has the rows open"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    // A child that is just being started shares the descriptor, and would keep the lock.
    file.unlock()
}

pub(super) struct Rows {
    pub db: sled::Db,
    store: PathBuf,
    /// The exclusive or of every row's digest.
    digest: Cell<u64>,
}

impl Rows {
    fn read(store: &Path) -> io::Result<Self> {
        let config = || sled::Config::new().path(store.join(FOLDER)).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = match config().segment_size(SEGMENT_BYTES).open() {
            // sled keeps the size with which its files were made, and earlier releases took its default.
            Err(sled::Error::Unsupported(_)) => config().open(),
            opened => opened,
        }?;
        let digest = db.iter().try_fold(0, |all, row| row.map(|(key, value)| all ^ row_digest(&key, &value)))?;
        Ok(Self { db, store: store.into(), digest: digest.into() })
    }

    /// The rows as they are. `None` if some cannot be read.
    pub(super) fn open(store: &Path) -> io::Result<Option<Self>> {
        wait_until_closed(store)?;
        let is_damage = |error: &io::Error| {
            use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
            matches!(error.kind(), InvalidData | InvalidInput | NotFound | UnexpectedEof)
                || platform::is_bad_block(error)
        };
        match catch_unwind(|| Self::read(store)) {
            Ok(Ok(rows)) => Ok(Some(rows)),
            Ok(Err(error)) if !is_damage(&error) => Err(error),
            _ => Ok(None),
        }
    }

    /// No rows, in the place of whatever was there.
    pub(super) fn empty(store: &Path) -> io::Result<Self> {
        wait_until_closed(store)?;
        unless_missing(fs::remove_dir_all(store.join(FOLDER)))?;
        Self::read(store)
    }

    /// One row at a time, since only the store's thread reads them and the journal is what a crash leaves.
    pub(super) fn apply(&self, changes: &[(&str, Option<&[u8]>)]) -> io::Result<()> {
        for (key, value) in changes {
            let old = match value {
                Some(value) => self.db.insert(key, *value)?,
                None => self.db.remove(key)?,
            };
            for value in [old.as_deref(), *value].into_iter().flatten() {
                self.digest.set(self.digest.get() ^ row_digest(key.as_bytes(), value));
            }
        }
        Ok(())
    }

    pub(super) fn close(self, head: Head) -> io::Result<()> {
        let Self { db, store, digest } = self;
        db.flush()?;
        drop(db);
        wait_until_closed(&store)?;
        let seal = postcard::to_stdvec(&Seal { head, files: files_checksum(&store)?, rows: digest.get() })
            .map_err(io::Error::other)?;
        fs::write(store.join(SEAL), [&crc32fast::hash(&seal).to_le_bytes(), &seal[..]].concat())
    }
}
