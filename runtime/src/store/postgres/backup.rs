//! Every row to a file, and an empty store from one.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use deadpool_postgres::Object;
use tokio::sync::mpsc;
use tokio_postgres::IsolationLevel;

use super::{DatabaseError, log, rows};
use crate::model::limits;
use crate::store::backup::{self, Item, OWN};
use crate::store::chain::Link;
use crate::store::interface::{SetUp, Span, Staged};

/// An import pauses for its file in the middle of a transaction.
const LONG_IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = '60s'";

impl From<io::Error> for DatabaseError {
    fn from(error: io::Error) -> Self {
        Self::Refused(format!("cannot use the backup's temporary file: {error}"))
    }
}

pub(super) async fn snapshot(client: &mut Object, path: &Path) -> Result<Span, DatabaseError> {
    let transaction = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).start().await?;
    // The log then holds the record of every call whose rows are seen, and of no other.
    let mut span = log::lock(&transaction).await?;
    while !log::chain_step(&transaction, &mut span, i64::MAX).await? {}
    // The database copies the rows as it commits, so the log is not locked while they travel.
    let query = format!("SELECT key, value FROM toolcell_rows WHERE start < '{OWN}' ORDER BY start, key");
    transaction.batch_execute(&format!("DECLARE backup NO SCROLL CURSOR WITH HOLD FOR {query}")).await?;
    let span = log::store(transaction, span).await?;
    let mut file = BufWriter::new(File::create(path)?);
    loop {
        let some = client.query_typed("FETCH 64 FROM backup", &[]).await?;
        for row in &some {
            let (key, value) = rows::pair(row)?;
            writeln!(file, "{}", backup::row_line(&key, &value))?;
        }
        if some.is_empty() {
            file.flush()?;
            return Ok(client.batch_execute("CLOSE backup").await.map(|()| span)?);
        }
    }
}

/// Some megabytes of a backup, and the log's span after them.
#[derive(Default)]
struct Part {
    rows: Staged,
    lines: Vec<String>,
    span: Span,
}

fn read_in_parts(file: File, parts: &mpsc::Sender<Part>) -> Result<(), String> {
    let mut part = Part::default();
    let mut bytes = 0;
    let send = |part: Part| parts.blocking_send(part).map_err(|_| "the import was given up".to_owned());
    backup::read(BufReader::new(file), |item| {
        match item {
            Item::Base(base) => part.span = Span { head: Link::clone(&base), base },
            Item::Row(key, value) => {
                bytes += key.len() + value.len();
                part.rows.insert(key, Some(value));
            }
            Item::Record(line, link) => {
                bytes += line.len();
                part.span.head = link;
                part.lines.push(line.into());
            }
            Item::Secret(..) => {}
        }
        if bytes > 4 * limits::MIB {
            let next = Part { span: part.span.clone(), ..Part::default() };
            bytes = 0;
            send(std::mem::replace(&mut part, next))?;
        }
        Ok(())
    })?;
    send(part)
}

pub(super) async fn restore(client: &mut Object, path: &Path, set_up: &SetUp) -> Result<Span, DatabaseError> {
    let transaction = client.transaction().await?;
    let mut span = log::lock(&transaction).await?;
    transaction.batch_execute(LONG_IDLE_TIMEOUT).await?;
    transaction.batch_execute("LOCK TABLE toolcell_inbox, toolcell_rows IN EXCLUSIVE MODE").await?;
    let query = "SELECT EXISTS (SELECT FROM toolcell_inbox) OR EXISTS (SELECT FROM toolcell_rows WHERE start < $1)";
    if span.head != set_up.head || transaction.query_one(query, &[&OWN.as_bytes()]).await?.try_get::<_, bool>(0)? {
        return Err(DatabaseError::Refused(backup::NOT_EMPTY.into()));
    }
    transaction.batch_execute("DELETE FROM toolcell_log").await?;
    let file = File::open(path)?;
    let (sender, mut parts) = mpsc::channel(1);
    let reading = tokio::task::spawn_blocking(move || read_in_parts(file, &sender));
    while let Some(part) = parts.recv().await {
        rows::write(&transaction, &part.rows).await?;
        log::append(&transaction, &part.lines.iter().map(String::as_str).collect::<Vec<_>>(), part.span.head.seq)
            .await?;
        span = part.span;
    }
    reading.await.unwrap_or_else(|error| Err(error.to_string())).map_err(DatabaseError::Refused)?;
    transaction
        .execute("INSERT INTO toolcell_inbox (records) SELECT $1::text[] WHERE cardinality($1) > 0", &[&set_up.records])
        .await?;
    log::store(transaction, span).await
}
