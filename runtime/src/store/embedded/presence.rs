//! Which processes exist. Each holds the lock of a file of its own, which the system releases
//! however the process ends, and keeps while it is merely suspended.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::model::id;
use crate::platform;

pub(super) struct Presence {
    folder: PathBuf,
    name: String,
    _lock: File,
}

impl Presence {
    pub(super) fn announce(store: &Path) -> io::Result<Self> {
        let folder = store.join("processes");
        fs::create_dir_all(&folder)?;
        loop {
            let name = id::unique();
            let lock = platform::lock_file(&folder.join(&name))?;
            lock.lock()?;
            // Until it was locked, another process could take it for a dead one's and remove it.
            if folder.join(&name).exists() {
                return Ok(Self { folder, name, _lock: lock });
            }
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Also removes the file of a process that has ended.
    pub(super) fn is_alive(&self, name: &str) -> bool {
        // The name may come from an imported row, and must not lead out of the folder.
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return false;
        }
        let path = self.folder.join(name);
        match File::open(&path) {
            Ok(file) if file.try_lock().is_ok() => {
                let _ = fs::remove_file(path);
                false
            }
            Ok(_) => true,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    pub(super) fn clear_the_dead(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            self.is_alive(&entry.file_name().to_string_lossy());
        }
    }

    pub(super) fn withdraw(&self) {
        let _ = fs::remove_file(self.folder.join(&self.name));
    }
}
