//! Everything that differs between Linux, macOS and Windows.

pub(crate) mod cached;
pub(crate) mod capacity;
pub(crate) mod notices;
mod suspension;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, process};

pub(crate) use suspension::Suspension;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Python's installer for Windows makes no `python3`.
pub(crate) const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// Replaces a file in one step, so that a reader or a crash finds the old text or the new,
/// and the new one is on disk when it returns.
/// A new file is private to its owner; an existing one keeps its permissions, and a link its target.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    prepare_write(path, bytes)?()
}

/// Does the slow part of [`write_atomically`], and returns the step that replaces the file.
pub(crate) fn prepare_write(path: &Path, bytes: &[u8]) -> io::Result<impl FnOnce() -> io::Result<()> + use<>> {
    prepare_replace(fs::canonicalize(path).unwrap_or_else(|_| path.into()), bytes)
}

/// As [`write_atomically`], but a link is replaced, not followed. It is for a place that a `git pull` can put one in.
pub(crate) fn replace_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    prepare_replace(path.into(), bytes)?()
}

pub(crate) fn prepare_replace(path: PathBuf, bytes: &[u8]) -> io::Result<impl FnOnce() -> io::Result<()> + use<>> {
    let mut file = tempfile::NamedTempFile::new_in(parent_of(&path))?;
    file.write_all(bytes)?;
    if let Ok(existing) = fs::metadata(&path) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.as_file().sync_data()?;
    Ok(move || {
        file.persist(&path)?;
        sync_folder(parent_of(&path))
    })
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a folder and its parents, so that they outlast a loss of power.
pub(crate) fn create_folder_durably(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    create_folder_durably(parent_of(path))?;
    fs::create_dir_all(path)?;
    sync_folder(parent_of(path))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere without more tools")]
pub(crate) fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Lets rustls use ring, unless the embedding application has chosen a provider already.
pub(crate) fn choose_tls_provider() {
    let _ = tls_provider().install_default();
}

/// A path that starts this very binary, even after an upgrade has replaced its file.
pub(crate) fn own_binary() -> io::Result<PathBuf> {
    let kernel_link = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && kernel_link.exists() { Ok(kernel_link.into()) } else { std::env::current_exe() }
}

/// Asks the desktop to open an HTML file or a web address. Where there is no desktop, nothing happens.
pub(crate) fn open_in_browser(page: &Path) {
    let opener: &[&str] = match std::env::consts::OS {
        "macos" => &["open"],
        "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    let _ = process::Command::new(opener[0])
        .args(&opener[1..])
        .arg(page)
        .stdout(process::Stdio::null())
        .stderr(process::Stdio::null())
        .spawn();
}

/// Locks a file until it is dropped. Fails with `TimedOut` if another holds it for longer than `patience`.
pub(crate) async fn lock_within(path: &Path, patience: std::time::Duration) -> io::Result<fs::File> {
    let lock = lock_file(path)?;
    let since = std::time::Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(fs::TryLockError::Error(error)) => return Err(error),
            Err(_) if since.elapsed() >= patience => {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "another process holds the lock, and may be suspended",
                ));
            }
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
        }
    }
}

/// Opens a file whose only use is to be locked.
pub(crate) fn lock_file(path: &Path) -> io::Result<fs::File> {
    fs::File::options().create(true).truncate(false).write(true).open(path)
}
