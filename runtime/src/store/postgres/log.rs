//! The audit log. A chain has one end, so no call touches it: a call commits its record to the inbox,
//! and whichever node gets there first chains what has gathered.

use std::time::Duration;

use deadpool_postgres::{Object, Pool, Transaction};

use super::connect::UPLOADING;
use super::{DatabaseError, with};
use crate::model::{json, limits};
use crate::store::chain::Link;
use crate::store::interface::{Span, decode};

/// How long a record may wait to be chained.
const INTERVAL: Duration = Duration::from_millis(250);
/// A step ends with the row of the inbox that reaches this size. A row may be one record, or a node's whole batch.
const STEP_BYTES: i64 = 1 << 20;

fn number(seq: u64) -> i64 {
    i64::try_from(seq).unwrap_or(i64::MAX)
}

/// Takes the right to change the log, and returns its span. Unlike a query, the lock fixes no snapshot.
pub(super) async fn lock(transaction: &Transaction<'_>) -> Result<Span, DatabaseError> {
    transaction.batch_execute(&format!("{UPLOADING}; LOCK TABLE toolcell_span IN EXCLUSIVE MODE")).await?;
    let row = transaction.query_one("SELECT span FROM toolcell_span", &[]).await?;
    Ok(decode("toolcell_span", row.try_get::<_, &str>(0)?.as_bytes())?)
}

pub(super) async fn store(transaction: Transaction<'_>, span: Span) -> Result<Span, DatabaseError> {
    transaction.execute("UPDATE toolcell_span SET span = $1 WHERE span <> $1", &[&json::to_text(&span)]).await?;
    Ok(transaction.commit().await.map(|()| span)?)
}

/// Adds chained lines, of which the last has the number `last`.
pub(super) async fn append(transaction: &Transaction<'_>, lines: &[&str], last: u64) -> Result<(), DatabaseError> {
    const QUERY: &str =
        "INSERT INTO toolcell_log SELECT $1 + n, line FROM unnest($2::text[]) WITH ORDINALITY AS l (line, n)";
    let before = number(last.saturating_sub(lines.len() as u64));
    Ok(transaction.execute(QUERY, &[&before, &lines]).await.map(drop)?)
}

/// Chains the oldest of the inbox's rows up to `through`. Returns whether those were all.
pub(super) async fn chain_step(
    transaction: &Transaction<'_>,
    span: &mut Span,
    through: i64,
) -> Result<bool, DatabaseError> {
    // Row by row, so that none past the step is unpacked to be measured.
    const TAKE: &str = "WITH RECURSIVE due (n, bytes) AS (SELECT 0::bigint, 0::bigint UNION ALL \
        SELECT later.n, due.bytes + octet_length(array_to_string(later.records, '')) FROM due, \
        LATERAL (SELECT n, records FROM toolcell_inbox WHERE n > due.n AND n <= $1 ORDER BY n LIMIT 1) later WHERE due.bytes < $2), \
        taken AS (DELETE FROM toolcell_inbox WHERE n = ANY (ARRAY (SELECT n FROM due)) RETURNING n, records) \
        SELECT records FROM taken ORDER BY n";
    let mut lines = Vec::new();
    let mut bytes = 0;
    for row in transaction.query(TAKE, &[&through, &STEP_BYTES]).await? {
        for record in row.try_get::<_, Vec<&str>>(0)? {
            bytes += record.len();
            span.head.append(record, &mut lines);
        }
    }
    append(transaction, &String::from_utf8_lossy(&lines).lines().collect::<Vec<_>>(), span.head.seq).await?;
    Ok(bytes < STEP_BYTES as usize)
}

async fn newest_waiting(client: &Object) -> Result<Option<i64>, DatabaseError> {
    Ok(client.query_one(&client.prepare_cached("SELECT max(n) FROM toolcell_inbox").await?, &[]).await?.try_get(0)?)
}

/// The span, once all that was committed before is in it. A backlog is stored in steps, so that a
/// time limit does not undo the work.
pub(super) async fn span(client: &mut Object) -> Result<Span, DatabaseError> {
    let through = newest_waiting(client).await?.unwrap_or(0);
    loop {
        let transaction = client.transaction().await?;
        let mut span = lock(&transaction).await?;
        let is_whole = chain_step(&transaction, &mut span, through).await?;
        let span = store(transaction, span).await?;
        if is_whole {
            return Ok(span);
        }
    }
}

pub(super) async fn keep_chaining(pool: Pool) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let chaining = with(&pool, async |client| match newest_waiting(client).await? {
            Some(_) => span(client).await.map(drop),
            None => Ok(()),
        });
        // Calls report a database that is away, and the next round tries again.
        let _ = tokio::time::timeout(limits::STORE_TIME, chaining).await;
    }
}

pub(super) async fn read(client: &Object, from: u64, limit: usize) -> Result<Vec<String>, DatabaseError> {
    let query =
        client.prepare_cached("SELECT line FROM toolcell_log WHERE seq >= $1 AND seq < $2 ORDER BY seq").await?;
    let rows = client.query(&query, &[&number(from), &number(from.saturating_add(limit as u64))]).await?;
    Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}

pub(super) async fn prune(client: &mut Object, through: &Link) -> Result<Span, DatabaseError> {
    span(client).await?;
    let transaction = client.transaction().await?;
    let mut span = lock(&transaction).await?;
    if span.base.seq < through.seq && through.seq < span.head.seq {
        span.base = through.clone();
    }
    transaction.execute("DELETE FROM toolcell_log WHERE seq <= $1", &[&number(span.base.seq)]).await?;
    store(transaction, span).await
}
