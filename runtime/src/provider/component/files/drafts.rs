//! Replacing a file in one step: a guest writes a draft, and renames it over the file.
//!
//! WASI has no modes, and a stopped guest cannot tidy up, so the host does both for a draft.

use std::fs::File;
use std::io;
use std::sync::Arc;

use cap_std::fs::Dir;

struct Draft {
    folder: Arc<File>,
    path: String,
    /// Its path as the guest would name it.
    place: String,
    file: Arc<File>,
    /// As it was made, which is what a new file gets.
    permissions: std::fs::Permissions,
}

/// The drafts that a call has made. Those that it has not renamed are removed when it ends.
#[derive(Default)]
pub(super) struct Drafts(Vec<Draft>);

fn as_folder(folder: &File) -> io::Result<Dir> {
    folder.try_clone().map(Dir::from_std_file)
}

impl Drafts {
    /// Makes a new draft private, since the file that it is to replace may be.
    pub(super) fn add(&mut self, folder: Arc<File>, path: String, place: String, file: Arc<File>) -> io::Result<()> {
        let permissions = file.metadata()?.permissions();
        self.0.push(Draft { folder, path, place, permissions, file: file.clone() });
        crate::platform::make_private(&file)
    }

    /// If a draft is at `place`, gives it the mode of the file that it is about to replace.
    pub(super) async fn prepare(&self, place: &str, folder: Arc<File>, target: String) -> io::Result<()> {
        let Some(draft) = self.0.iter().find(|draft| draft.place == place) else { return Ok(()) };
        let file = draft.file.clone();
        let as_made = draft.permissions.clone();
        let inherit = move || match as_folder(&folder)?.symlink_metadata(target) {
            Ok(replaced) if replaced.is_file() => crate::platform::inherit_access(&file, &replaced),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ if file.metadata()?.permissions() == as_made => Ok(()),
            _ => file.set_permissions(as_made),
        };
        tokio::task::spawn_blocking(inherit).await?
    }

    pub(super) fn forget(&mut self, place: &str) {
        self.0.retain(|draft| draft.place != place);
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for Draft { folder, path, file, .. } in &self.0 {
            let _ = as_folder(folder).and_then(|folder| {
                // Another call may have made a draft of this name since.
                let is_own = folder.symlink_metadata(path)?.modified()?.into_std() <= file.metadata()?.modified()?;
                if is_own { folder.remove_file(path) } else { Ok(()) }
            });
        }
    }
}
