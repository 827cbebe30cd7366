//! Writing so that a file holds its old text or its new one, whatever else runs or stops meanwhile.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasip2::filesystem::types::{DescriptorFlags, ErrorCode, OpenFlags, filesystem_error_code};
use wasip2::io::streams::StreamError;

const LINKS: usize = 40;
/// The host removes a file of such a name when the call that made it ends.
pub(crate) const DRAFT: &str = ".toolcell-draft-";
/// After this time a lock is taken for one that a killed server left.
const LOCK_TIME: Duration = Duration::from_secs(20);

/// The file that a write to `path` would reach. Renaming over a link would replace the link.
pub(crate) fn target_of(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        let target = fs::read_link(&path)?;
        if target.is_absolute() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        path.set_file_name(target);
    }
    Err(io::Error::other("it is a loop of links"))
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

/// Keeps other calls from changing the file until this one ends.
pub(crate) fn lock(path: &Path) -> io::Result<()> {
    let name = BuildHasherDefault::<DefaultHasher>::default().hash_one(path.file_name());
    let lock = path.with_file_name(format!("{DRAFT}lock-{name:016x}"));
    loop {
        match File::create_new(&lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            taken => return taken.map(drop),
        }
        // The clock may have been set back since.
        let age = |made: std::time::SystemTime| made.elapsed().unwrap_or_else(|ahead| ahead.duration());
        if lock.symlink_metadata().and_then(|found| found.modified()).is_ok_and(|made| age(made) > LOCK_TIME) {
            fs::remove_file(&lock).or_else(|error| if lock.exists() { Err(error) } else { Ok(()) })?;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The host gives a draft the mode of the file that it replaces, and removes one that is left over.
/// Returns whether `may_replace`, which is asked at the last moment, agreed.
pub(crate) fn replace_if(
    path: &Path,
    bytes: &[u8],
    may_replace: impl FnOnce() -> io::Result<bool>,
) -> io::Result<bool> {
    let path = target_of(path)?;
    // A rename would not ask whether the file itself may be written.
    match File::options().write(true).open(&path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let draft = path.with_file_name(format!("{DRAFT}{:016x}", RandomState::new().hash_one(())));
    let mut file = File::create_new(&draft)?;
    // Unlike a write, this says why when there is no room.
    file.set_len(bytes.len() as u64)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    if !may_replace()? {
        return Ok(false);
    }
    fs::rename(&draft, &path)?;
    sync_folder_of(&path).map(|()| true)
}

/// Appends with one write of the host's. libc would make many, and another call's could fall between them.
pub(crate) fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = File::options().create(true).append(true).open(path)?;
    let opened = crate::handle::open(path, OpenFlags::empty(), DescriptorFlags::WRITE)?;
    let stream = opened.append_via_stream().map_err(io::Error::other)?;
    if stream.check_write().map_err(stream_error)? < bytes.len() as u64 {
        return Err(io::Error::other("the text is too long to append in one piece"));
    }
    stream.write(bytes).and_then(|()| stream.blocking_flush()).map_err(stream_error)?;
    file.sync_data()?;
    sync_folder_of(path)
}

fn stream_error(error: StreamError) -> io::Error {
    match &error {
        StreamError::LastOperationFailed(cause)
            if filesystem_error_code(cause) == Some(ErrorCode::InsufficientSpace) =>
        {
            io::ErrorKind::StorageFull.into()
        }
        _ => io::Error::other(error),
    }
}
