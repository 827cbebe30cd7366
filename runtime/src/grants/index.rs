//! A large folder's size, kept current from the kernel's notices, so that a write need not count every file again.

use std::ffi::OsStr;
use std::hash::{BuildHasher as _, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, Metadata};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::FolderSize;
use super::size::unless_gone;
use crate::config::Quota;
use crate::model::limits;
use crate::platform::notices::{Notices, Watch};

/// A folder with fewer entries is counted about as quickly as a small file is synced.
const LARGE: u64 = 500;
/// A write through a hard link from elsewhere gives no notice, so an index is made anew after this long.
/// One that could not be made is tried again after it.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Entry {
    File(u64),
    Folder(Watch),
}

struct Folder {
    /// From the root.
    path: PathBuf,
    /// By a keyed hash of the name, which takes less memory.
    entries: HashMap<u64, Entry>,
}

impl Drop for Folder {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Relaxed);
    }
}

struct Index {
    notices: Notices,
    root: Watch,
    folders: HashMap<Watch, Folder>,
    names: RandomState,
    size: FolderSize,
}

impl Index {
    fn of(root: &Dir) -> io::Result<Self> {
        let notices = Notices::new()?;
        let mut index = Self {
            notices,
            root: 0,
            folders: HashMap::default(),
            names: RandomState::new(),
            size: FolderSize::default(),
        };
        index.root = index.watch(root, ".".into())?;
        index.add_entries(root, index.root)?;
        Ok(index)
    }

    fn watch(&mut self, folder: &Dir, path: PathBuf) -> io::Result<Watch> {
        let watch = self.notices.watch(folder)?;
        let has_room = WATCHES.fetch_add(1, Relaxed) < limits::INDEXED_SUBFOLDERS
            && path.components().count() < limits::FOLDER_DEPTH;
        let folder = Folder { path, entries: HashMap::default() };
        // One that is known already has been moved just now, or is mounted twice.
        match has_room && self.folders.insert(watch, folder).is_none() {
            true => Ok(watch),
            false => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// The folder is watched first, so that no change falls between.
    fn add_entries(&mut self, folder: &Dir, watch: Watch) -> io::Result<()> {
        folder.entries()?.try_for_each(|entry| {
            unless_gone(entry.and_then(|entry| self.add(folder, watch, &entry.file_name(), &entry.metadata()?)))
        })
    }

    fn add(&mut self, folder: &Dir, watch: Watch, name: &OsStr, found: &Metadata) -> io::Result<()> {
        if self.size.entries >= limits::INDEXED_ENTRIES {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // A listing can name it twice while it changes.
        self.remove(watch, name);
        let inner = found.is_dir().then(|| folder.open_dir(name)).transpose()?;
        let entry = match &inner {
            Some(inner) => Entry::Folder(self.watch(inner, self.folders[&watch].path.join(name))?),
            None => Entry::File(found.len()),
        };
        let key = self.names.hash_one(name);
        self.folders.entry(watch).and_modify(|folder| _ = folder.entries.insert(key, entry));
        self.size.entries += 1;
        match (entry, inner) {
            (Entry::Folder(watch), Some(inner)) => return self.add_entries(&inner, watch),
            _ => self.size.bytes = self.size.bytes.checked_add(found.len()).ok_or(io::ErrorKind::QuotaExceeded)?,
        }
        Ok(())
    }

    fn remove(&mut self, watch: Watch, name: &OsStr) {
        let key = self.names.hash_one(name);
        let mut removed = Vec::from_iter(self.folders.get_mut(&watch).and_then(|folder| folder.entries.remove(&key)));
        while let Some(entry) = removed.pop() {
            self.size.entries -= 1;
            match entry {
                Entry::File(bytes) => self.size.bytes -= bytes,
                Entry::Folder(watch) => {
                    self.notices.unwatch(watch);
                    if let Some(folder) = self.folders.remove(&watch) {
                        removed.extend(folder.entries.values());
                    }
                }
            }
        }
    }

    /// After a failure the index is of no more use.
    fn current_size(&mut self, root: &Dir) -> io::Result<FolderSize> {
        if self.notices.watch(root)? != self.root {
            return Err(io::Error::other("another folder has taken its place"));
        }
        let changed = self.notices.take()?;
        // All are taken out first, since a folder that has moved is at two of these names.
        changed.iter().for_each(|(watch, name)| self.remove(*watch, name));
        for (watch, name) in &changed {
            let Some(folder) = self.folders.get(watch).map(|folder| root.open_dir(&folder.path)) else { continue };
            unless_gone(folder.and_then(|folder| self.add(&folder, *watch, name, &folder.symlink_metadata(name)?)))?;
        }
        Ok(self.size)
    }
}

/// A large folder that has been measured.
struct Known {
    path: PathBuf,
    since: Instant,
    /// Unset until it is measured again, and `None` if it can have no index.
    index: OnceLock<Mutex<Option<Index>>>,
}

/// One for the process, since the kernel's watches are few, and the user's other programs need them too.
static KNOWN: Mutex<Vec<Arc<Known>>> = Mutex::new(Vec::new());
static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// Closing an index takes milliseconds, so that is done outside the lock.
fn forget(is_meant: impl Fn(&Known) -> bool) {
    let forgotten: Vec<_> = KNOWN.lock().extract_if(.., |known| is_meant(known)).collect();
    drop(forgotten);
}

/// A server's housekeeping. It never ends.
pub(crate) async fn drop_old_indexes() {
    loop {
        tokio::time::sleep(LIFETIME / 10).await;
        tokio::task::spawn_blocking(|| forget(|known| known.since.elapsed() > LIFETIME));
    }
}

impl FolderSize {
    /// As [`Self::counted`]. A large folder gets an index the second time, so a single command pays for none.
    pub(crate) fn indexed(path: &Path, folder: &Dir, quota: Quota) -> Self {
        forget(|known| known.since.elapsed() > LIFETIME);
        let known = KNOWN.lock().iter().find(|known| known.path == path).cloned();
        if let Some(known) = &known {
            let index = known.index.get_or_init(|| Index::of(folder).ok().into());
            let index = &mut *index.lock();
            match index.as_mut().map(|index| index.current_size(folder)) {
                Some(Ok(size)) => return size,
                Some(Err(_)) => {
                    *index = None;
                    forget(|known| known.path == path);
                }
                None => {}
            }
        }
        let size = Self::counted(folder, quota);
        let mut all = KNOWN.lock();
        if size.entries >= LARGE && all.len() < limits::INDEXED_FOLDERS && all.iter().all(|known| known.path != path) {
            all.push(Arc::new(Known { path: path.into(), since: Instant::now(), index: OnceLock::new() }));
        }
        size
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use rand::{RngExt as _, SeedableRng as _};

    use super::*;

    const QUOTA: Quota = Quota { bytes: u64::MAX, entries: 100_000 };

    fn open(path: &Path) -> Dir {
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).unwrap()
    }

    #[test]
    fn an_index_agrees_with_a_count_after_any_changes() {
        let scratch = tempfile::tempdir().unwrap();
        let root = open(scratch.path());
        let mut index = Index::of(&root).unwrap();
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        for round in 0..400 {
            for _ in 0..random.random_range(1..8) {
                let [one, other] = [(); 2].map(|()| {
                    let names = (0..random.random_range(1..4)).map(|_| ["a", "b", "c"][random.random_range(0..3)]);
                    scratch.path().join(names.collect::<PathBuf>())
                });
                let _ = match random.random_range(0..9) {
                    0..3 => fs::write(one, vec![0; random.random_range(0..999)]),
                    3..5 => fs::create_dir_all(one),
                    5..7 => fs::rename(one, other),
                    7 => fs::remove_file(one),
                    _ => fs::remove_dir_all(one),
                };
            }
            let [indexed, counted] = [index.current_size(&root).unwrap(), FolderSize::counted(&root, QUOTA)];
            assert_eq!((indexed.bytes, indexed.entries), (counted.bytes, counted.entries), "round {round}");
        }
    }

    #[test]
    fn another_folder_at_the_same_path_is_counted_anew() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("data");
        fs::create_dir(&path).unwrap();
        (0..LARGE).for_each(|name| fs::write(path.join(name.to_string()), "x").unwrap());
        let bytes = || FolderSize::indexed(&path, &open(&path), QUOTA).bytes;
        assert_eq!([bytes(), bytes()], [LARGE; 2]);
        assert!(KNOWN.lock().iter().any(|known| known.index.get().is_some_and(|index| index.lock().is_some())));
        fs::rename(&path, scratch.path().join("old")).and_then(|()| fs::create_dir(&path)).unwrap();
        assert_eq!(bytes(), 0);
    }
}
