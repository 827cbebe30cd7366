//! The home's console on loopback: one port and one set of sessions, whichever process serves it.
//!
//! A session is as safe as its port: another user who took that could serve a page that reads it. So for 12 hours from
//! a sign-in, a small process of its own keeps the port bound, and sessions last only as long as that has been so.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpSocket};

use crate::config::Home;
use crate::model::{id, json};
use crate::platform;
use crate::store::approvers::SESSION_TIME;

pub(crate) const KEEP_COMMAND: &str = "__keep-console-port";
/// How often the keeper looks whether it is still needed.
const KEEPER_POLL: Duration = Duration::from_secs(2);

/// `state/console.json`
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Place {
    port: u16,
    pub realm: String,
    /// The one that serves it, or last did.
    pub process: String,
    /// When the last session ends.
    kept_until_ms: u64,
}

impl Place {
    pub(super) fn read(file: &Path) -> Self {
        fs::read(file).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
    }

    pub(super) fn has_sessions(&self) -> bool {
        self.kept_until_ms > id::now_ms()
    }

    pub(super) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/console", self.port)
    }
}

/// The realm of the home's loopback console, if that is what a link to `page` leads to.
pub(crate) fn realm_at(home: &Home, page: &str) -> Option<String> {
    Some(Place::read(&home.console())).filter(|place| place.url() == page).map(|place| place.realm)
}

/// The right to serve it, which one process has at a time.
pub(crate) struct Loopback {
    file: PathBuf,
    place: Place,
    _elected: File,
}

/// On Unix, only this user's processes can share the port.
fn bind(port: u16) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    #[cfg(unix)]
    socket.set_reuseport(true)?;
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).map(|()| socket)
}

/// A port that nothing has, not even another home of this user's.
fn free_port(wanted: u16) -> io::Result<u16> {
    let probe = |port| std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    Ok(probe(wanted).or_else(|_| probe(0))?.local_addr()?.port())
}

/// `None` if another process holds it.
fn try_lock(path: PathBuf) -> io::Result<Option<File>> {
    let lock = platform::lock_file(&path)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

impl Loopback {
    /// `None` if another process serves it.
    pub(super) fn take(file: &Path, process: &str) -> io::Result<Option<(Self, TcpListener)>> {
        let Some(elected) = try_lock(file.with_extension("lock"))? else { return Ok(None) };
        let before = Place::read(file);
        let is_kept = || try_lock(file.with_extension("keeper")).map(|lock| lock.is_none());
        // Bound first, so that the port cannot have been free after the keeper was seen.
        let (socket, place) = match bind(before.port) {
            Ok(socket) if before.has_sessions() && is_kept()? => (socket, before),
            unkept => {
                drop(unkept);
                let port = free_port(before.port)?;
                (bind(port)?, Place { port, realm: id::unique(), ..Place::default() })
            }
        };
        let listener = socket.listen(1_024)?;
        let taken = Self { file: file.into(), place: Place { process: process.into(), ..place }, _elected: elected };
        platform::write_atomically(file, json::to_text(&taken.place).as_bytes())?;
        Ok(Some((taken, listener)))
    }

    pub(crate) fn realm(&self) -> &str {
        &self.place.realm
    }

    /// Keeps the port for the length of a session that has just begun.
    pub(crate) fn keep(&self) -> io::Result<()> {
        let place = Place { kept_until_ms: id::now_ms() + id::millis(SESSION_TIME), ..self.place.clone() };
        platform::write_atomically(&self.file, json::to_text(&place).as_bytes())?;
        #[cfg(unix)]
        if let Some(lock) = try_lock(self.file.with_extension("keeper"))? {
            let port = std::os::fd::AsFd::as_fd(&bind(place.port)?).try_clone_to_owned()?;
            let mut keeper = tokio::process::Command::new(platform::own_binary()?);
            keeper
                .arg0("toolcell")
                .arg(KEEP_COMMAND)
                .arg(std::path::absolute(&self.file)?)
                .env_clear()
                .current_dir("/");
            keeper.stdin(port).stdout(lock).stderr(std::process::Stdio::null()).spawn()?;
        }
        Ok(())
    }
}

/// The keeper. Its standard input is the bound socket, and its output the lock that shows it to be alive.
pub(crate) fn keep_port() -> anyhow::Result<()> {
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    let file = PathBuf::from(std::env::args_os().nth(2).unwrap_or_default());
    let realm = Place::read(&file).realm;
    while Some(Place::read(&file)).is_some_and(|place| place.has_sessions() && place.realm == realm) {
        std::thread::sleep(KEEPER_POLL);
    }
    Ok(())
}
