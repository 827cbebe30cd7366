//! How much may be written: by one call, and into one folder by all calls together.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cap_std::fs::Dir;
use parking_lot::Mutex;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::config::Quota;
use crate::grants::{CallGrants, FolderSize};
use crate::model::{limits, text};

/// How long a measurement is trusted. Other programs and processes may write to the folder too.
const FRESH: Duration = Duration::from_secs(1);

/// The usage of each folder with a quota that some call is writing to.
#[derive(Default)]
pub(in crate::provider::component) struct Folders(Mutex<HashMap<PathBuf, Weak<Usage>>>);

impl Folders {
    pub(super) fn usage(&self, path: PathBuf, folder: &Dir) -> io::Result<Arc<Usage>> {
        let mut known = self.0.lock();
        known.retain(|_, usage| usage.strong_count() > 0);
        if let Some(usage) = known.get(&path).and_then(Weak::upgrade) {
            return Ok(usage);
        }
        let usage = Usage::new(Some(path.clone()), folder)?;
        known.insert(path, Arc::downgrade(&usage));
        Ok(usage)
    }
}

#[derive(Default)]
struct Tally {
    size: FolderSize,
    measured: Option<Instant>,
}

/// A folder's size. Writes only add to it: freed space is found by measuring, so that two calls
/// cannot both take credit for one deletion.
pub(super) struct Usage {
    /// `None` for a call's own folder, which is not worth an index.
    path: Option<PathBuf>,
    folder: Dir,
    tally: Mutex<Tally>,
    freed: AtomicBool,
    /// What has been charged, but may not be on disk yet, where measuring would miss it.
    unlanded: Spent,
}

/// A charge whose write is under way. Drop it once that has ended.
#[must_use]
pub(super) struct Landing(Option<(Arc<Usage>, u64, u64)>);

impl Drop for Landing {
    fn drop(&mut self) {
        if let Some((usage, bytes, entries)) = &self.0 {
            usage.unlanded.bytes.fetch_sub(*bytes, SeqCst);
            usage.unlanded.entries.fetch_sub(*entries, SeqCst);
        }
    }
}

impl Usage {
    pub(super) fn new(path: Option<PathBuf>, folder: &Dir) -> io::Result<Arc<Self>> {
        let folder = folder.try_clone()?;
        Ok(Arc::new(Self { path, folder, tally: Mutex::default(), freed: false.into(), unlanded: Spent::default() }))
    }

    /// Making an index takes long, so only a thread that may block passes `path`.
    fn measure(&self, tally: &mut Tally, quota: Quota, path: Option<&Path>) {
        let unlanded =
            FolderSize { bytes: self.unlanded.bytes.load(SeqCst), entries: self.unlanded.entries.load(SeqCst) };
        // Some of that may be counted twice, which measuring again would correct.
        self.freed.store(unlanded.bytes + unlanded.entries > 0, SeqCst);
        let FolderSize { bytes, entries } = match path {
            Some(path) => FolderSize::indexed(path, &self.folder, quota),
            None => FolderSize::counted(&self.folder, quota),
        };
        let size = FolderSize {
            bytes: bytes.saturating_add(unlanded.bytes),
            entries: entries.saturating_add(unlanded.entries),
        };
        *tally = Tally { size, measured: Some(Instant::now()) };
    }

    fn charge(&self, bytes: u64, entries: u64, quota: Quota) -> bool {
        let fits = |tally: &Tally| tally.size.has_room(bytes, entries, quota);
        let tally = &mut *self.tally.lock();
        if !fits(tally) && self.freed.load(SeqCst) {
            self.measure(tally, quota, None);
        }
        let fitted = fits(tally);
        if fitted {
            self.unlanded.bytes.fetch_add(bytes, SeqCst);
            self.unlanded.entries.fetch_add(entries, SeqCst);
            tally.size.bytes = tally.size.bytes.saturating_add(bytes);
            tally.size.entries = tally.size.entries.saturating_add(entries);
        }
        fitted
    }
}

/// Bytes and entries: what one call has written, in all of its folders.
#[derive(Default)]
pub(super) struct Spent {
    bytes: AtomicU64,
    entries: AtomicU64,
}

/// One call's right to write in one folder.
pub(super) struct Allowance {
    pub grants: Arc<CallGrants>,
    pub spent: Arc<Spent>,
    /// `None` in an overlay too, whose changes are checked against the quota as a whole.
    pub folder: Option<(Quota, Arc<Usage>)>,
    /// In an overlay: whether the call has written more than that holds.
    pub overflow: Option<Arc<AtomicBool>>,
    pub is_scratch: bool,
}

impl Allowance {
    /// Measures the folder, off this thread, unless that was done a moment ago.
    pub(super) async fn measure(&self) {
        let Some((quota, usage)) = self.folder.clone() else { return };
        let is_fresh = |tally: &Tally| tally.measured.is_some_and(|at| at.elapsed() < FRESH);
        if usage.tally.try_lock().is_some_and(|tally| is_fresh(&tally)) {
            return;
        }
        let measuring = tokio::task::spawn_blocking(move || {
            let tally = &mut *usage.tally.lock();
            if !is_fresh(tally) {
                usage.measure(tally, quota, usage.path.as_deref());
            }
        });
        let _ = measuring.await;
    }

    /// Says that the folder may have become smaller.
    pub(super) fn freed(&self) {
        if let Some((_, usage)) = &self.folder {
            usage.freed.store(true, SeqCst);
        }
    }

    fn charge(&self, path: &str, written: u64, growth: u64, entries: u64) -> io::Result<Landing> {
        // A write past the end leaves a hole, which counts as if it were written.
        let written = written.max(growth);
        let total = self.spent.bytes.load(SeqCst).saturating_add(written);
        if let Some(overflow) = self.overflow.as_ref().filter(|_| total > limits::OVERLAY_WRITE_BYTES) {
            overflow.store(true, SeqCst);
            return Err(crate::platform::disk_full());
        }
        let why = if total > limits::CALL_WRITE_BYTES
            || self.spent.entries.load(SeqCst) + entries > limits::CALL_NEW_ENTRIES
        {
            format!(
                "one call may write {} and make {} entries",
                text::size(limits::CALL_WRITE_BYTES),
                limits::CALL_NEW_ENTRIES
            )
        } else if self.folder.as_ref().is_some_and(|(quota, usage)| !usage.charge(growth, entries, *quota)) {
            match (self.is_scratch, entries) {
                (true, _) => format!(
                    "a call's own /tmp holds {} in {} entries; for more, grant a folder at /tmp",
                    text::size(limits::SCRATCH_BYTES),
                    limits::SCRATCH_ENTRIES
                ),
                (_, 0) => "the folder is full; raise `quota` in its [[files]]".into(),
                _ => "the folder is full; raise `max_entries` in its [[files]]".into(),
            }
        } else {
            self.spent.bytes.fetch_add(written, SeqCst);
            self.spent.entries.fetch_add(entries, SeqCst);
            return Ok(Landing(self.folder.as_ref().map(|(_, usage)| (usage.clone(), growth, entries))));
        };
        self.grants.note_denied("write", path, || why);
        Err(crate::platform::disk_full())
    }

    pub(super) fn charge_entry(&self, path: &str) -> io::Result<Landing> {
        self.charge(path, 0, 0, 1)
    }

    /// Charges for `length` bytes at an offset, or with `None` at the file's end.
    pub(super) fn charge_write(
        &self,
        path: &str,
        file: &File,
        offset: Option<u64>,
        length: u64,
    ) -> io::Result<Landing> {
        let size = file.metadata()?.len();
        self.charge(path, length, offset.unwrap_or(size).saturating_add(length).saturating_sub(size), 0)
    }
}

/// A file's output stream, which charges for each write before it is made.
pub(super) struct Metered {
    pub inner: DynOutputStream,
    pub allowance: Arc<Allowance>,
    pub file: Arc<File>,
    pub path: String,
    pub offset: Option<u64>,
    pub landing: Option<Landing>,
}

impl Metered {
    fn charge(&mut self, bytes: &Bytes) -> StreamResult<()> {
        let length = bytes.len() as u64;
        let charged = self.allowance.charge_write(&self.path, &self.file, self.offset, length);
        self.landing = Some(charged.map_err(|error| StreamError::LastOperationFailed(error.into()))?);
        self.offset = self.offset.map(|offset| offset.saturating_add(length));
        Ok(())
    }
}

#[async_trait::async_trait]
impl OutputStream for Metered {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        let written = self.inner.blocking_write_and_flush(bytes).await;
        self.landing = None;
        written
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    /// As much as one host call can carry, so that a guest can append a text in one piece.
    fn check_write(&mut self) -> StreamResult<usize> {
        self.inner.check_write().map(|permit| if permit == 0 { 0 } else { limits::HOST_CALL_BYTES })
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}

#[async_trait::async_trait]
impl Pollable for Metered {
    async fn ready(&mut self) {
        self.inner.ready().await;
        self.landing = None;
    }
}
