//! Linux and macOS.

use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io, process};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::{create_folder_durably, parent_of};

/// Makes a folder that only this user can enter, or checks and tightens an existing one.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    if !path.try_exists()? {
        create_folder_durably(parent_of(path))?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        sync_folder(parent_of(path))?;
    }
    let found = fs::metadata(path)?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user; run Toolcell as that user"));
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Makes the creation and removal of a folder's entries durable.
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Puts everything that was written on the disk that holds `path` on that disk.
pub(crate) fn sync_disk(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::syncfs(fs::File::open(path)?)?);
    #[cfg(not(target_os = "linux"))]
    sync_folder(path).map(|()| rustix::fs::sync())
}

/// Fails unless this user may make and remove entries in the folder.
pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK | rustix::fs::Access::EXEC_OK)?)
}

pub(crate) fn link_or_copy(file: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(file, link)
}

/// Makes two folders trade places in one step.
pub(crate) fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
}

/// Differs after a file was replaced or touched, even if its time and size were put back.
pub(crate) fn change_mark(found: &fs::Metadata) -> (u64, i64, i64) {
    (found.ino(), found.ctime(), found.ctime_nsec())
}

/// Bytes free on the disk that holds `path`, where the platform tells.
pub(crate) fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Whether a read failed because the disk has lost that part of the file.
pub(crate) fn is_bad_block(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::IO | Errno::BADMSG))
}

/// The system's own error for a full disk, which WASI passes on to a guest.
pub(crate) fn disk_full() -> io::Error {
    rustix::io::Errno::NOSPC.into()
}

/// Bounds this process's memory and processor time.
pub(crate) fn limit_self(memory: u64, seconds: u64) {
    for (resource, limit) in [(Resource::Data, memory), (Resource::Cpu, seconds), (Resource::Core, 0)] {
        // It fails only where a stricter limit is in force already.
        let _ = rustix::process::setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
}

/// Allows as many open files as the system does. The usual 1,024 would be two calls' worth.
pub(crate) fn raise_file_limit() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let wanted = maximum.unwrap_or(u64::MAX).min(if cfg!(target_os = "macos") { 10_240 } else { 1 << 18 });
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
}

/// Lets every other thread go first. Only Linux has a priority for each thread.
pub(crate) fn lower_thread_priority() {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// Starts listening for the signals that ask a server to stop.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

pub(crate) fn make_private(file: &fs::File) -> io::Result<()> {
    match file.set_permissions(fs::Permissions::from_mode(0o600)) {
        Err(error) if has_no_modes(&error) => Ok(()),
        result => result,
    }
}

/// FAT, and some shared folders.
fn has_no_modes(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported)
}

/// Gives a file the mode of another, without its set-id bits, and its owner and group where that is allowed.
pub(crate) fn inherit_access(file: &fs::File, from: &cap_std::fs::Metadata) -> io::Result<()> {
    use cap_std::fs::MetadataExt as _;
    let _ = std::os::unix::fs::fchown(file, Some(from.uid()), None);
    // Its group's rights must not go to another group.
    let kept = if std::os::unix::fs::fchown(file, None, Some(from.gid())).is_ok() { 0o777 } else { 0o707 };
    match file.set_permissions(fs::Permissions::from_mode(from.mode() & kept)) {
        Err(error) if has_no_modes(&error) => Ok(()),
        result => result,
    }
}

pub(crate) fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.mode() & 0o077 == 0)
}

/// A child and everything that it starts, in one process group. The group's leader is a shell
/// that ends the group when its input closes, which happens however this process ends.
pub(crate) struct ProcessTree {
    pub root: tokio::process::Child,
    leader: tokio::process::Child,
}

impl ProcessTree {
    pub(crate) fn spawn(command: process::Command) -> io::Result<Self> {
        let mut leader = tokio::process::Command::new("/bin/sh");
        leader
            .args(["-c", "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0"])
            .env_clear()
            .env("PATH", "/usr/bin:/bin");
        let leader = leader
            .process_group(0)
            .stdin(process::Stdio::piped())
            .stdout(process::Stdio::null())
            .stderr(process::Stdio::null())
            .spawn()?;
        let group = leader.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { root: tokio::process::Command::from(command).process_group(group).spawn()?, leader })
    }

    /// Gives the child a moment to see its input close, and another to obey SIGTERM.
    pub(crate) async fn end(&mut self) {
        // The leader has not been waited for, so its id still names this group.
        let Some(group) = self.leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) else { return };
        for signal in [Signal::TERM, Signal::KILL] {
            let _ = tokio::time::timeout(std::time::Duration::from_millis(400), self.root.wait()).await;
            let _ = rustix::process::kill_process_group(group, signal);
        }
        let _ = self.leader.wait().await;
    }
}

/// Keeps a terminal's Ctrl-C from reaching the child, which its parent ends in order.
pub(crate) fn own_process_group(command: &mut process::Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

/// Calls `use_path` with a name for `folder/socket` that fits in a socket address (104 bytes on
/// macOS), however deep the folder is.
fn with_socket_path<T>(folder: &Path, use_path: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let direct = folder.join("socket");
    if direct.as_os_str().len() < 100 {
        return use_path(&direct);
    }
    let shortcut = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
    std::os::unix::fs::symlink(folder, shortcut.path().join("s"))?;
    use_path(&shortcut.path().join("s/socket"))
}

/// A socket in a private folder, for this user's other processes.
pub(crate) struct LocalListener(UnixListener);

impl LocalListener {
    pub(crate) fn bind(folder: &Path) -> io::Result<Self> {
        let _ = fs::remove_file(folder.join("socket"));
        let listener = with_socket_path(folder, |path| UnixListener::bind(path))?;
        fs::set_permissions(folder.join("socket"), fs::Permissions::from_mode(0o600))?;
        Ok(Self(listener))
    }

    pub(crate) async fn accept(&mut self) -> io::Result<UnixStream> {
        Ok(self.0.accept().await?.0)
    }
}

pub(crate) async fn connect_local(folder: &Path) -> io::Result<UnixStream> {
    let folder = folder.to_owned();
    let connect = move || with_socket_path(&folder, |path| std::os::unix::net::UnixStream::connect(path));
    let stream = tokio::task::spawn_blocking(connect).await??;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
