//! Windows.

use std::path::Path;
use std::{fs, io, process};

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};

/// Folders under a user's profile inherit a list that admits only that user.
pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// NTFS journals its folders.
pub(crate) fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Only trying would tell.
pub(crate) fn check_writable(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn sync_disk(_: &Path) -> io::Result<()> {
    Ok(())
}

/// A link takes a right that most users lack.
pub(crate) fn link_or_copy(file: &Path, link: &Path) -> io::Result<()> {
    fs::copy(file, link).map(drop)
}

pub(crate) fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    let between = one.with_extension("between");
    fs::rename(other, &between).and_then(|()| fs::rename(one, other)).and_then(|()| fs::rename(between, one))
}

pub(crate) fn change_mark(found: &fs::Metadata) -> (u64, i64, i64) {
    (std::os::windows::fs::MetadataExt::creation_time(found), 0, 0)
}

pub(crate) fn free_space(_: &Path) -> Option<u64> {
    None
}

pub(crate) fn is_bad_block(error: &io::Error) -> bool {
    const ERROR_CRC: i32 = 23;
    error.raw_os_error() == Some(ERROR_CRC)
}

pub(crate) fn disk_full() -> io::Error {
    const ERROR_DISK_FULL: i32 = 112;
    io::Error::from_raw_os_error(ERROR_DISK_FULL)
}

/// Only the parent's deadline bounds the compiler here.
pub(crate) fn limit_self(_memory: u64, _seconds: u64) {}

pub(crate) fn raise_file_limit() {}

pub(crate) fn lower_thread_priority() {}

pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// A file inherits its folder's list.
pub(crate) fn make_private(_: &fs::File) -> io::Result<()> {
    Ok(())
}

pub(crate) fn inherit_access(_: &fs::File, _: &cap_std::fs::Metadata) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_private(_: &Path) -> bool {
    true
}

/// A child and what it starts. If this process is killed, they only see their input close.
pub(crate) struct ProcessTree {
    pub root: tokio::process::Child,
}

impl ProcessTree {
    pub(crate) fn spawn(command: process::Command) -> io::Result<Self> {
        Ok(Self { root: tokio::process::Command::from(command).kill_on_drop(true).spawn()? })
    }

    /// Gives the child a moment to see its input close.
    pub(crate) async fn end(&mut self) {
        let _ = tokio::time::timeout(std::time::Duration::from_millis(400), self.root.wait()).await;
        if let Some(id) = self.root.id() {
            let _ = tokio::process::Command::new("taskkill").args(["/T", "/F", "/PID", &id.to_string()]).output().await;
        }
    }
}

pub(crate) fn own_process_group(command: &mut process::Command) {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP);
}

/// A named pipe, whose random name is kept in the private folder. By default only its creator
/// and administrators may write to one.
pub(crate) struct LocalListener {
    name: String,
    next: NamedPipeServer,
}

impl LocalListener {
    pub(crate) fn bind(folder: &Path) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\toolcell-{}", crate::model::id::unique());
        let next = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        super::write_atomically(&folder.join("socket"), name.as_bytes())?;
        Ok(Self { name, next })
    }

    pub(crate) async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;
        Ok(std::mem::replace(&mut self.next, ServerOptions::new().create(&self.name)?))
    }
}

pub(crate) async fn connect_local(folder: &Path) -> io::Result<NamedPipeClient> {
    ClientOptions::new().open(tokio::fs::read_to_string(folder.join("socket")).await?)
}
