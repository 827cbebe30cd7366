//! The PostgreSQL back end, for nodes on several machines.

mod backup;
mod connect;
mod log;
mod presence;
mod rows;
mod tls;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use deadpool_postgres::{Object, Pool};
use futures::future::{Either, select};
use tokio_util::task::AbortOnDropHandle;

use self::presence::Presence;
use super::interface::{Backend, Op, Reply, StoreError, Verdict};
use crate::model::{limits, text};

/// How long an operation waits for a database that is away. The end of a call waits the whole
/// `STORE_TIME`, so that a restart does not lose its outcome.
const PATIENCE: Duration = Duration::from_secs(2);
/// After this long an operation is also sent on a new connection, in case its own is dead and not slow.
const SILENCE: Duration = Duration::from_secs(5);
/// Connections for that. They are few, since the database may only be overloaded.
const SPARES: usize = 2;
const PAUSE: Duration = Duration::from_millis(100);

/// Why an operation failed.
enum DatabaseError {
    /// The connection is of no more use. Sending the operation again is safe, and may help.
    Away(String),
    Refused(String),
}

impl From<tokio_postgres::Error> for DatabaseError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source()).last();
            return Self::Away(cause.map(ToString::to_string).unwrap_or_default());
        };
        // A lost connection, a standby, a rollback, a lack of resources, or a shutdown.
        let passes = ["08", "25", "40", "53", "57"].iter().any(|class| refusal.code().code().starts_with(class));
        (if passes { Self::Away } else { Self::Refused })(text::cut(refusal.message(), 300).into())
    }
}

impl From<StoreError> for DatabaseError {
    fn from(error: StoreError) -> Self {
        Self::Refused(error.0)
    }
}

/// A connection that goes back to its pool only if its work ended well.
struct Lease(Option<Object>);

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

async fn with<T>(
    pool: &Pool,
    work: impl AsyncFnOnce(&mut Object) -> Result<T, DatabaseError>,
) -> Result<T, DatabaseError> {
    let mut lease = Lease(None);
    let done = work(lease.0.insert(connect::get(pool).await?)).await?;
    drop(lease.0.take());
    Ok(done)
}

pub(super) struct Postgres {
    pool: Pool,
    spares: Pool,
    presence: Arc<Presence>,
    tending: [AbortOnDropHandle<()>; 2],
}

impl Postgres {
    pub(super) async fn open(url: &str, connections: usize, folder: &std::path::Path) -> Result<Self, StoreError> {
        // Calls that take every connection must not keep a node from showing that it lives.
        let pool = connect::pool(url, connections, folder)?;
        let own = connect::pool(url, 1, folder)?;
        let presence = Arc::new(Presence::new(own));
        let opening = async {
            with(&pool, async |client| connect::migrate(client).await).await?;
            presence.beat().await
        };
        match tokio::time::timeout(limits::STORE_TIME, opening)
            .await
            .unwrap_or_else(|_| Err(DatabaseError::Away("it does not answer".into())))
        {
            Ok(()) => {}
            Err(DatabaseError::Away(why) | DatabaseError::Refused(why)) => {
                return Err(StoreError(format!("the database at `url` under [store] cannot be used: {why}")));
            }
        }
        let tending = [tokio::spawn(presence.clone().keep_beating()), tokio::spawn(log::keep_chaining(pool.clone()))];
        Ok(Self {
            pool,
            spares: connect::pool(url, SPARES, folder)?,
            presence,
            tending: tending.map(AbortOnDropHandle::new),
        })
    }

    async fn send_again(&self, op: &Op, in_doubt: &AtomicBool) -> Result<Reply, DatabaseError> {
        if op.time_limit() > limits::STORE_TIME {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(SILENCE).await;
        // After a failover the idle ones are dead too, and each would cost some call this wait.
        for pool in [&self.pool, &self.spares] {
            pool.retain(|_, _| false);
        }
        persist(&self.spares, op, in_doubt).await
    }
}

/// `in_doubt` is set once a commit is on its way.
async fn attempt(pool: &Pool, op: &Op, in_doubt: &AtomicBool) -> Result<Reply, DatabaseError> {
    with(pool, async |client| {
        Ok(match op {
            Op::Get(key) => Reply::Value(rows::get(client, key).await?),
            Op::Scan { prefix, after, limit, values } => {
                Reply::Rows(rows::scan(client, prefix, after, *limit, *values).await?)
            }
            Op::Commit(transaction) => Reply::Verdict(rows::commit(client, transaction, in_doubt).await?),
            Op::Span => Reply::Span(log::span(client).await?),
            Op::ReadLog { from, limit } => Reply::Lines(log::read(client, *from, *limit).await?),
            Op::PruneLog(through) => Reply::Span(log::prune(client, through).await?),
            Op::Snapshot(path) => Reply::Span(backup::snapshot(client, path).await?),
            Op::Restore(path, set_up) => Reply::Span(backup::restore(client, path, set_up).await?),
            Op::Recover { .. } => {
                return Err(DatabaseError::Refused(
                    "only the embedded store can be recovered; restore the database from a backup".into(),
                ));
            }
        })
    })
    .await
}

/// Tries until the database is back, or has been away for too long.
async fn persist(pool: &Pool, op: &Op, in_doubt: &AtomicBool) -> Result<Reply, DatabaseError> {
    let patience =
        if matches!(op, Op::Commit(transaction) if transaction.urgent) { limits::STORE_TIME } else { PATIENCE };
    let since = Instant::now();
    let mut pause = Duration::ZERO;
    loop {
        match attempt(pool, op, in_doubt).await {
            Err(DatabaseError::Away(_)) if since.elapsed() < patience => {
                tokio::time::sleep(std::mem::replace(&mut pause, PAUSE)).await
            }
            done => return done,
        }
    }
}

#[async_trait::async_trait]
impl Backend for Postgres {
    async fn execute(&self, op: Arc<Op>) -> Result<Reply, StoreError> {
        let [first_in_doubt, second_in_doubt] = [(); 2].map(|()| AtomicBool::new(false));
        // A refusal does not stand while the other copy's commit is on its way.
        let stands = |reply: &Reply, other: &AtomicBool| {
            !other.load(SeqCst) || matches!(reply, Reply::Verdict(Verdict::Committed))
        };
        let racing = async {
            let first = pin!(persist(&self.pool, &op, &first_in_doubt));
            let second = pin!(self.send_again(&op, &second_in_doubt));
            match select(first, second).await {
                Either::Left((Ok(reply), second)) if !stands(&reply, &second_in_doubt) => second.await,
                Either::Left((done, _)) => done,
                Either::Right((Ok(reply), _)) if stands(&reply, &first_in_doubt) => Ok(reply),
                Either::Right((_, first)) => first.await,
            }
        };
        let trouble = match tokio::time::timeout(op.time_limit(), racing).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(DatabaseError::Refused(why))) => return Err(StoreError(why)),
            Ok(Err(DatabaseError::Away(why))) => {
                // The reason may name the database's host or user, which no caller should learn.
                tracing::warn!("the database is away: {why}");
                "the database is away"
            }
            Err(_) => "the database does not answer",
        };
        Err(StoreError::unanswered(trouble, first_in_doubt.load(SeqCst) || second_in_doubt.load(SeqCst)))
    }

    fn process(&self) -> &str {
        &self.presence.name
    }

    async fn is_alive(&self, process: &str) -> bool {
        let asking = with(&self.pool, async |client| self.presence.is_alive(client, process).await);
        !matches!(tokio::time::timeout(limits::STORE_TIME, asking).await, Ok(Ok(false)))
    }

    async fn close(&self) {
        self.tending.iter().for_each(AbortOnDropHandle::abort);
        let leaving =
            async { tokio::join!(with(&self.pool, async |client| log::span(client).await), self.presence.withdraw()) };
        let _ = tokio::time::timeout(PATIENCE, leaving).await;
        self.pool.close();
        self.spares.close();
    }
}
