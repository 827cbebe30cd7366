//! The embedded back end. sled admits one process, so whichever holds the lock serves the others
//! over a socket, and when it ends another takes over.

mod copy;
mod database;
mod files;
mod frames;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod journal;
mod log;
mod opening;
mod presence;
mod rows;
mod salvage;
mod socket;
#[cfg(test)]
mod tests;
mod witness;
mod worker;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::copy::ReadOnly;
use self::presence::Presence;
use self::socket::Client;
use self::worker::Worker;
use super::interface::{Backend, Op, Reply, StoreError};
use crate::platform;

/// The layout of the files and rows. A release that changes it migrates older stores.
const FORMAT: u32 = 2;
/// The pause before looking again for the lock or its holder.
const PAUSE: Duration = Duration::from_millis(10);

/// The holder went away before it answered. The operation is safe to send again.
struct Lost;

type OpResult = Result<Reply, StoreError>;

enum FilesError {
    /// Nothing was changed.
    Refused(String),
    /// The database must be opened anew.
    Broken(String),
    /// The files do not hold the latest state.
    Damaged(String),
}

impl From<StoreError> for FilesError {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.0)
    }
}

impl From<sled::Error> for FilesError {
    fn from(error: sled::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<io::Error> for FilesError {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

#[derive(Clone)]
enum Role {
    Holder(Worker, Arc<AbortOnDropHandle<()>>),
    Client(Arc<Client>),
    Closed,
}

pub(super) struct Embedded {
    folder: PathBuf,
    reserve: u64,
    presence: Presence,
    role: Mutex<Option<Role>>,
}

impl Embedded {
    pub(super) async fn open(state: &Path, reserve: u64) -> Result<Self, StoreError> {
        let folder = state.join("store");
        platform::create_folder_durably(&folder)
            .map_err(|error| StoreError(format!("cannot use {}: {error}", state.display())))?;
        check_format(&folder)?;
        Ok(Self { presence: Presence::announce(&folder)?, folder, reserve, role: Mutex::new(None) })
    }

    /// This process's role, found anew if the holder that it knew has gone.
    async fn role(&self) -> Result<Role, StoreError> {
        let mut known = self.role.lock().await;
        loop {
            match &*known {
                Some(Role::Client(client)) if client.is_lost() => {}
                Some(role) => return Ok(role.clone()),
                None => {}
            }
            let lock = platform::lock_file(&self.folder.join("lock"))?;
            *known = match lock.try_lock() {
                Ok(()) => Some(self.take_over(lock)?),
                Err(TryLockError::WouldBlock) => Client::connect(&self.folder).await?.map(Role::Client),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            };
            if known.is_none() {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    fn take_over(&self, lock: File) -> Result<Role, StoreError> {
        // A newer release may have migrated the store since this process started.
        if !check_format(&self.folder)? {
            // Before anything is migrated, so that no older release writes beside the journal.
            let stamp = format!("{FORMAT} toolcell {}\n", env!("CARGO_PKG_VERSION"));
            platform::write_atomically(&self.folder.join("format"), stamp.as_bytes())?;
        }
        let listener = platform::LocalListener::bind(&self.folder)?;
        let _ = fs::write(self.folder.join("holder"), std::process::id().to_string());
        self.presence.clear_the_dead();
        let worker = Worker::start(self.folder.clone(), self.reserve, lock)?;
        let serving = AbortOnDropHandle::new(tokio::spawn(socket::serve(listener, worker.clone())));
        Ok(Role::Holder(worker, Arc::new(serving)))
    }

    async fn execute_until_answered(&self, op: &Arc<Op>) -> OpResult {
        loop {
            let answer = match self.role().await? {
                Role::Holder(worker, _) => worker.execute(op.clone(), false).await,
                Role::Client(client) => client.execute(op).await,
                Role::Closed => return Err(StoreError("the server is stopping".into())),
            };
            match answer {
                Ok(answer) => return answer,
                Err(Lost) => tokio::time::sleep(PAUSE).await,
            }
        }
    }
}

#[async_trait::async_trait]
impl Backend for Embedded {
    async fn execute(&self, op: Arc<Op>) -> OpResult {
        tokio::time::timeout(op.time_limit(), self.execute_until_answered(&op)).await.unwrap_or_else(|_| {
            let holder = fs::read_to_string(self.folder.join("holder")).unwrap_or_default();
            let why = format!(
                "the store does not answer; process {holder} holds it and may be suspended, so resume or end that"
            );
            Err(StoreError::unanswered(&why, matches!(*op, Op::Commit(_))))
        })
    }

    fn process(&self) -> &str {
        self.presence.name()
    }

    async fn is_alive(&self, process: &str) -> bool {
        self.presence.is_alive(process)
    }

    async fn release_during(&self, pause: BoxFuture<'_, ()>) {
        let mut role = self.role.lock().await;
        release(role.take_if(|role| matches!(role, Role::Holder(..)))).await;
        pause.await;
    }

    async fn close(&self) {
        let role = self.role.lock().await.replace(Role::Closed);
        release(role).await;
        self.presence.withdraw();
    }
}

/// Lets another process take the lock, if this one has it.
async fn release(role: Option<Role>) {
    if let Some(Role::Holder(worker, serving)) = role {
        serving.abort();
        worker.stop().await;
    }
}

/// Whether the store has this release's stamp. It refuses one that a newer release wrote.
fn check_format(folder: &Path) -> Result<bool, StoreError> {
    let stamp = match fs::read(folder.join("format")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        stamp => String::from_utf8_lossy(&stamp?).into_owned(),
    };
    match stamp.trim().split_once(' ').and_then(|(format, writer)| Some((format.parse::<u32>().ok()?, writer))) {
        Some((format, writer)) if format > FORMAT => Err(StoreError(format!(
            "the store has format {format}, written by {writer}, and toolcell {} reads format {FORMAT}; upgrade Toolcell",
            env!("CARGO_PKG_VERSION")
        ))),
        stamp => Ok(stamp.is_some_and(|(format, _)| format == FORMAT)),
    }
}
