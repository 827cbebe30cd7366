//! Landing a call's changes to its folders together with its end in the store.
//!
//! The files change first, under a journal. The transaction that ends the call then says whether they stand. Whoever
//! finds a journal, after a crash too, asks the store, and either tidies up or undoes them. One call lands at a time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::changes::Changes;
use super::journal::{Folder, Journal, open_root};
use super::{conflict, not_applied};
use crate::config::Home;
use crate::model::{Failure, id, json, limits};
use crate::platform;
use crate::store::Store;

/// How often a server looks for a journal that another process has left.
const POLL: Duration = Duration::from_secs(2);
/// After this, a journal that cannot be settled no longer holds up other calls.
const GIVING_UP: Duration = Duration::from_secs(60);
const UNSETTLED: &str = ".unsettled.json";

pub(crate) struct Landings {
    store: Store,
    journal: Arc<Path>,
    lock: PathBuf,
    failing_since: Mutex<Option<Instant>>,
}

/// Changes that are in their folders, and not yet known to stand.
pub(crate) struct Landing(Arc<File>);

impl Landings {
    pub(crate) fn new(home: &Home, store: Store) -> Self {
        Self {
            store,
            journal: home.state().join("landing.json").into(),
            lock: home.state().join("landing.lock"),
            failing_since: Mutex::default(),
        }
    }

    /// Applies the changes of a call that is on disk. `None` if it has none, and only what it saw was checked.
    pub(crate) async fn land(&self, call: &str, folders: Vec<Changes>) -> Result<Option<Landing>, Failure> {
        let lock = Arc::new(platform::lock_within(&self.lock, limits::LANDING_TIME).await.map_err(not_applied)?);
        if !self.settle_locked(&lock).await.map_err(not_applied)? {
            return Err(not_applied("an earlier call's changes are not settled yet"));
        }
        let journal = self.journal.clone();
        let call = call.to_owned();
        let applying = spawn_blocking(move || apply(&journal, call, &folders).map(|any| any.then_some(Landing(lock))));
        applying.await.map_err(not_applied)?
    }

    /// Call it once the store has been asked to end the call, whatever it answered.
    pub(crate) async fn settle(&self, Landing(lock): Landing) {
        warn_unless_settled(self.settle_locked(&lock).await);
    }

    /// Settles what a process that has ended left halfway.
    pub(crate) async fn recover(&self) {
        if self.journal.exists()
            && let Ok(lock) = platform::lock_within(&self.lock, Duration::ZERO).await
        {
            warn_unless_settled(self.settle_locked(&Arc::new(lock)).await);
        }
    }

    /// A server's housekeeping. It never ends.
    pub(crate) async fn maintain(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            self.recover().await;
        }
    }

    /// False while the store cannot tell yet how the journal's call ended.
    async fn settle_locked(&self, lock: &Arc<File>) -> anyhow::Result<bool> {
        let text = match fs::read(&self.journal) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            text => text?,
        };
        let journal: Journal = match serde_json::from_slice(&text) {
            Ok(journal) => journal,
            Err(error) => return self.give_up(&format!("{}-damaged", id::unique()), &error.into()),
        };
        let call = journal.call.clone();
        let Some(stands) = self.store.has_landed(&call).await? else { return Ok(false) };
        let path = self.journal.clone();
        let lock = lock.clone();
        if let Err(error) = spawn_blocking(move || end(&path, journal, stands).map(|()| drop(lock))).await? {
            if self.failing_since.lock().get_or_insert_with(Instant::now).elapsed() < GIVING_UP {
                return Err(error.into());
            }
            self.give_up(&format!("{call}-{}", if stands { "approved" } else { "to-be-undone" }), &error)?;
        }
        *self.failing_since.lock() = None;
        self.store.forget_landed(&call).await?;
        Ok(true)
    }

    fn give_up(&self, name: &str, why: &io::Error) -> anyhow::Result<bool> {
        let kept = self.journal.with_file_name(format!("{name}{UNSETTLED}"));
        fs::rename(&self.journal, &kept)?;
        tracing::error!("the changes that {} lists may have landed in part: {why}", kept.display());
        Ok(true)
    }
}

/// The journals that were given up on.
pub(crate) fn unsettled(home: &Home) -> Vec<PathBuf> {
    let files = fs::read_dir(home.state()).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.to_string_lossy().ends_with(UNSETTLED)).collect()
}

fn warn_unless_settled(settled: anyhow::Result<bool>) {
    if let Err(error) = settled {
        tracing::warn!("a call's changes to files are not settled yet, by state/landing.json: {error:#}");
    }
}

fn write_journal(path: &Path, journal: &Journal) -> io::Result<()> {
    platform::write_atomically(path, json::to_text(journal).as_bytes())
}

/// Returns whether there was anything to apply. After a failure, nothing of it is left.
fn apply(path: &Path, call: String, folders: &[Changes]) -> Result<bool, Failure> {
    let roots = folders.iter().map(|changes| open_root(&changes.root).map_err(|_| conflict()));
    let roots = roots.collect::<Result<Vec<_>, _>>()?;
    let check = || folders.iter().zip(&roots).try_for_each(|(changes, root)| changes.check_unchanged(root));
    check()?;
    folders.iter().zip(&roots).try_for_each(|(changes, root)| changes.check_quota(root))?;
    let changed: Vec<&Changes> = folders.iter().filter(|changes| !changes.list.is_empty()).collect();
    if changed.is_empty() {
        return Ok(false);
    }
    let lists = changed.iter().map(|changes| (changes.root.clone(), changes.list.clone())).collect();
    let mut journal = Journal { call: call.clone(), placing: false, folders: lists };
    let mut steps = || {
        write_journal(path, &journal).map_err(not_applied)?;
        let open = changed.iter().map(|changes| Folder::open(&call, &changes.root, &changes.list));
        let open = open.collect::<io::Result<Vec<_>>>().map_err(not_applied)?;
        open.iter()
            .zip(&changed)
            .try_for_each(|(folder, changes)| folder.write_drafts(changes))
            .map_err(not_applied)?;
        // Writing took time.
        check()?;
        open.iter().try_for_each(Folder::set_aside).map_err(not_applied)?;
        journal.placing = true;
        write_journal(path, &journal).map_err(not_applied)?;
        open.iter().zip(&changed).try_for_each(|(folder, changes)| folder.place(changes))
    };
    steps()
        .map(|()| true)
        .inspect_err(|_: &Failure| warn_unless_settled(end(path, journal, false).map(|()| true).map_err(Into::into)))
}

/// Tidies up, after undoing the changes unless they stand. A crash may cut it short anywhere.
fn end(path: &Path, mut journal: Journal, stands: bool) -> io::Result<()> {
    let lists = journal.folders.clone();
    let opened = lists.iter().map(|(root, changes)| Folder::open(&journal.call, root, changes));
    let is_gone = |folder: &io::Result<_>| folder.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    let folders = opened.filter(|folder| !is_gone(folder)).collect::<io::Result<Vec<_>>>()?;
    if !stands {
        if journal.placing {
            folders.iter().try_for_each(Folder::unplace)?;
            journal.placing = false;
            write_journal(path, &journal)?;
        }
        folders.iter().try_for_each(Folder::put_back)?;
    }
    folders.iter().try_for_each(|folder| folder.clean_up(stands))?;
    fs::remove_file(path)?;
    // Or the journal could come back after its mark in the store has gone.
    path.parent().map_or(Ok(()), platform::sync_folder)
}

#[cfg(test)]
pub(super) mod tests {
    use std::cell::Cell;
    use std::collections::BTreeMap;
    use std::io::Write;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::model::Code;
    use crate::overlay::{Diff, Opening, ROOT, Tree};

    const WRITE: Opening =
        Opening { follow: true, create: true, exclusive: false, truncate: true, write: true, only_folder: false };

    thread_local! {
        /// How many more renames succeed.
        static RENAMES: Cell<usize> = const { Cell::new(usize::MAX) };
    }

    /// From then on nothing is renamed, so not even the undoing of a failure happens.
    pub(in crate::overlay) fn crash_if_due() -> io::Result<()> {
        RENAMES.set(RENAMES.get().checked_sub(1).ok_or(io::ErrorKind::Interrupted)?);
        Ok(())
    }

    fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let mut all = BTreeMap::new();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            all.extend(if path.is_dir() { contents(&path) } else { BTreeMap::new() });
            all.insert(path.clone(), fs::read(path).ok());
        }
        all
    }

    fn random_changes(root: &Path, random: &mut StdRng) -> Changes {
        for folder in ["a/a", "a/b", "b/a"] {
            fs::create_dir_all(root.join(folder)).unwrap();
            fs::write(root.join(folder).with_file_name("c"), folder).unwrap();
            fs::write(root.join(folder).join("c"), folder).unwrap();
        }
        let mut tree = Tree::new(open_root(root).unwrap(), root.into(), "/".into(), true, None);
        for step in 0..40 {
            let [one, other] = [(); 2].map(|()| {
                let names = (0..random.random_range(1..4)).map(|_| ["a", "b", "c", "d"][random.random_range(0..4)]);
                names.collect::<Vec<_>>().join("/")
            });
            let _ = match random.random_range(0..6) {
                0 => tree.open(ROOT, &one, WRITE).and_then(|(_, file)| write!(&*file.unwrap(), "{step}")),
                1 => tree.make_folder(ROOT, &one),
                2 => tree.remove(ROOT, &one, random.random()),
                _ => tree.rename((ROOT, &one), (ROOT, &other)),
            };
        }
        Changes::of(&mut tree, &mut Diff::default()).ok().unwrap()
    }

    #[test]
    fn an_edit_between_the_last_check_and_the_rename_is_a_conflict_and_stays() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::write(root.join("a"), "old").unwrap();
        let mut tree = Tree::new(open_root(&root).unwrap(), root.clone(), "/".into(), true, None);
        tree.open(ROOT, "a", WRITE).unwrap();
        let changes = Changes::of(&mut tree, &mut Diff::default()).ok().unwrap();
        let folder = Folder::open("call", &root, &changes.list).unwrap();
        folder.write_drafts(&changes).and_then(|()| folder.set_aside()).unwrap();
        fs::write(root.join("a"), "own").unwrap();
        assert_eq!(folder.place(&changes), Err(conflict()));
        folder.unplace().and_then(|()| folder.clean_up(false)).unwrap();
        assert_eq!(contents(&root), [(root.join("a"), Some(b"own".to_vec()))].into());
    }

    #[test]
    fn changes_are_undone_from_any_step_even_if_the_undoing_is_cut_short_too() {
        let mut crashes = 0;
        for seed in 0..24 {
            let scratch = tempfile::tempdir().unwrap();
            let (root, path) = (scratch.path().canonicalize().unwrap().join("root"), scratch.path().join("journal"));
            let mut random = StdRng::seed_from_u64(seed);
            let changes = [random_changes(&root, &mut random)];
            let before = contents(&root);
            for renames in 0.. {
                RENAMES.set(renames);
                let applied = apply(&path, "call".into(), &changes);
                assert!(
                    applied.as_ref().map_or_else(
                        |failure| failure.code == Code::Unavailable,
                        |any| *any != changes[0].list.is_empty()
                    ),
                    "seed {seed}"
                );
                while let Ok(journal) = fs::read(&path) {
                    RENAMES.set(random.random_range(1..4));
                    crashes += usize::from(end(&path, serde_json::from_slice(&journal).unwrap(), false).is_err());
                }
                assert_eq!(contents(&root), before, "seed {seed}, after {renames} renames");
                if applied.is_ok() {
                    break;
                }
            }
        }
        assert!(crashes > 100, "{crashes}");
    }
}
