//! The embedded back end. sled admits one process, so whichever holds the lock serves the others
//! over a socket, and when it ends another takes over.

mod database;
mod frames;
mod log;
mod presence;
mod socket;
mod worker;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use self::presence::Presence;
use self::socket::Client;
use self::worker::Worker;
use super::interface::{Backend, Op, Reply, StoreError};
use crate::platform;

/// The layout of the files and rows. A release that changes it migrates older stores.
const FORMAT: u32 = 1;
/// The pause before looking again for the lock or its holder.
const PAUSE: Duration = Duration::from_millis(10);

/// The holder went away before it answered. The operation is safe to send again.
struct Lost;

type Answer = Result<Reply, StoreError>;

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
        platform::private_folder(state)
            .and_then(|()| fs::create_dir_all(&folder))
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
        check_format(&self.folder)?;
        let listener = platform::LocalListener::bind(&self.folder)?;
        let _ = fs::write(self.folder.join("holder"), std::process::id().to_string());
        self.presence.clear_the_dead();
        let worker = Worker::start(self.folder.clone(), self.reserve, lock)?;
        let serving = AbortOnDropHandle::new(tokio::spawn(socket::serve(listener, worker.clone())));
        Ok(Role::Holder(worker, Arc::new(serving)))
    }

    async fn execute_until_answered(&self, op: &Arc<Op>) -> Answer {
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
    async fn execute(&self, op: Arc<Op>) -> Answer {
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

    async fn close(&self) {
        let role = self.role.lock().await.replace(Role::Closed);
        if let Some(Role::Holder(worker, serving)) = role {
            drop(serving);
            worker.stop().await;
        }
        self.presence.withdraw();
    }
}

/// Stamps a new store, and refuses one that a newer release wrote.
fn check_format(folder: &Path) -> Result<(), StoreError> {
    let path = folder.join("format");
    let ours = env!("CARGO_PKG_VERSION");
    let stamp = match fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(platform::write_atomically(&path, format!("{FORMAT} toolcell {ours}\n").as_bytes())?);
        }
        stamp => stamp?,
    };
    match stamp.trim().split_once(' ').and_then(|(format, writer)| Some((format.parse::<u32>().ok()?, writer))) {
        Some((FORMAT, _)) => Ok(()),
        Some((format, writer)) => Err(StoreError(format!(
            "the store has format {format}, written by {writer}, and toolcell {ours} reads format {FORMAT}; upgrade Toolcell"
        ))),
        None => Err(StoreError(format!("{} is damaged; restore it from a backup", path.display()))),
    }
}
