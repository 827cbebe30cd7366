//! What `adopt` took from a client's file. It is on disk before anything else changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::clients::{ClientFile, ListedServer, Permission};
use crate::config::{Home, resolve};
use crate::model::{id, json};
use crate::platform;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub servers: Vec<Taken>,
    /// The rules that were added to the client's files.
    pub permissions: Vec<Permission>,
    /// Whether the file had an entry for Toolcell before.
    pub had_entry: bool,
    files: BTreeMap<PathBuf, Rewritten>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Taken {
    pub server: ListedServer,
    /// Its entry as it was written, with its comments.
    pub text: String,
    pub capability: String,
    /// Whether the client's file has been saved without it.
    pub has_left: bool,
}

impl Taken {
    pub(super) fn is_for(&self, server: &ListedServer) -> bool {
        self.server.section == server.section && self.server.name == server.name
    }
}

#[derive(Serialize, Deserialize)]
struct Rewritten {
    /// In base64. `None` once someone else has edited the file too.
    before: Option<String>,
    after_sha256: String,
}

fn read(path: &Path) -> Result<Journal> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Journal::default()),
        bytes => bytes
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .with_context(|| format!("cannot read {}\nhelp: restore it, or move it away", path.display())),
    }
}

impl Journal {
    pub(super) fn path(home: &Home, file: &Path) -> PathBuf {
        home.adoptions().join(format!("{}.json", &id::sha256(resolve(file).as_os_str().as_encoded_bytes())[..32]))
    }

    pub(super) fn of(home: &Home, file: &Path) -> Result<Self> {
        read(&Self::path(home, file))
    }

    pub(super) fn capabilities_of_others(home: &Home, file: &Path) -> Result<Vec<String>> {
        let own = Self::path(home, file);
        let paths = fs::read_dir(home.adoptions()).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| *path != own && path.extension().is_some_and(|extension| extension == "json"));
        Ok(paths
            .map(|path| read(&path))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flat_map(|other| other.servers)
            .map(|taken| taken.capability)
            .collect())
    }

    pub(super) fn save(&self, home: &Home, file: &Path) -> Result<()> {
        let path = Self::path(home, file);
        platform::create_folder_durably(&home.adoptions())
            .and_then(|()| platform::write_atomically(&path, json::to_text(self).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Takes note of a file that is about to be saved.
    pub(super) fn note(&mut self, file: &ClientFile) {
        let now = file.original.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes));
        let before = match self.files.remove(&resolve(&file.document.path)) {
            None => now,
            Some(earlier)
                if earlier.before == now
                    || file.original.as_ref().map(id::sha256) == Some(earlier.after_sha256.clone()) =>
            {
                earlier.before
            }
            Some(_) => None,
        };
        self.files.insert(resolve(&file.document.path), Rewritten { before, after_sha256: id::sha256(file.bytes()) });
    }

    /// The file's very bytes from before, if only `adopt` has changed it since.
    pub(super) fn original(&self, file: &ClientFile) -> Option<Vec<u8>> {
        let rewritten = self.files.get(&resolve(&file.document.path))?;
        let before = rewritten
            .before
            .as_ref()
            .filter(|_| file.original.as_ref().map(id::sha256).as_ref() == Some(&rewritten.after_sha256))?;
        BASE64_STANDARD.decode(before).ok()
    }
}
