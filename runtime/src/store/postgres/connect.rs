//! From `store.url` to a pool of connections, and to tables of this release's format.

use std::path::Path;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::DatabaseError;
use super::tls::{self, Trust};
use crate::config::is_loopback;
use crate::model::{json, limits};
use crate::store::StoreError;
use crate::store::interface::Span;

/// Step N makes format N of format N − 1.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
/// The first half of each advisory lock, which keeps Toolcell's apart from others'.
pub(super) const LOCKS: i32 = 0x7463_656c;
/// A node that vanishes must not keep its locks, whether the database waits for it or writes to it;
/// nor one that is ended its place in their queue. Others wait a little longer than this for a lock.
/// A commit must be on disk when it is answered, whatever the database's own default is.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '4s'; SET tcp_user_timeout = '4s'; \
    SET tcp_keepalives_idle = '60s'; SET lock_timeout = '10s'; \
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = 'warning'; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

/// The database counts the time that a statement takes to arrive as idle.
pub(super) const UPLOADING: &str = "SET LOCAL idle_in_transaction_session_timeout = '10s'";

/// The connection's settings, and whom it trusts. TLS always checks the server's
/// certificate, and is off only on this machine or where the URL says so.
fn settings(url: &str) -> Result<(tokio_postgres::Config, Trust), String> {
    let (start, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    // The driver lacks `primary`. A server that takes writes is one.
    let pairs = query.split('&').map(|pair| match pair {
        "target_session_attrs=primary" => "target_session_attrs=read-write",
        pair => pair,
    });
    let (tls, others): (Vec<&str>, Vec<&str>) =
        pairs.partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
    let given = |name: &str| tls.iter().find_map(|pair| pair.strip_prefix(name)).map(crate::model::text::unsegment);
    // The parser's words could quote the password.
    let wrong = "it is not like postgres://USER:PASSWORD@HOST:PORT/DATABASE, or has an unknown parameter";
    let mut config: tokio_postgres::Config =
        format!("{start}?{}", others.join("&")).parse().ok().filter(|_| start.starts_with("postgres")).ok_or(wrong)?;
    let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if !is_loopback(name));
    let root = given("sslrootcert=");
    let local = config.get_hosts().iter().all(is_local) && config.get_hostaddrs().is_empty();
    config.ssl_mode(match given("sslmode=").as_deref() {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if local && root.is_none() => SslMode::Disable,
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => return Err("its sslmode is not one of PostgreSQL's".into()),
    });
    config.application_name("toolcell").connect_timeout(limits::CONNECT_TIME).tcp_user_timeout(limits::STORE_TIME);
    let trust = match root.filter(|root| root != "system") {
        _ if config.get_ssl_mode() == SslMode::Disable => Trust::Nobody,
        Some(file) => Trust::File { file, checks_name: given("sslmode=").as_deref() != Some("verify-ca") },
        // Anyone can have a certificate from a public authority, so its name is always checked.
        None => Trust::System,
    };
    Ok((config, trust))
}

/// A relative `sslrootcert` starts at `folder`.
pub(super) fn pool(url: &str, size: usize, folder: &Path) -> Result<Pool, StoreError> {
    let wrong = |why: String| StoreError(format!("`url` under [store] cannot be used: {why}"));
    let (config, trust) = settings(url).map_err(wrong)?;
    let tls = trust.client(folder).map_err(|error| wrong(format!("its root certificates cannot be read: {error}")))?;
    let prepare = Hook::async_fn(|client, _| {
        Box::pin(async move { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
    });
    let pool = Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls))).max_size(size).post_create(prepare);
    pool.build().map_err(|error| wrong(error.to_string()))
}

pub(super) async fn get(pool: &Pool) -> Result<Object, DatabaseError> {
    pool.get().await.map_err(|error| match error {
        // Whatever keeps a connection from being made may pass, and is the operator's to read.
        PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
            let (DatabaseError::Away(why) | DatabaseError::Refused(why)) = error.into();
            DatabaseError::Away(tls::with_cure(why))
        }
        _ => DatabaseError::Refused("the server is stopping".into()),
    })
}

/// Makes or upgrades the tables, and refuses those of a newer release.
pub(super) async fn migrate(client: &mut Object) -> Result<(), DatabaseError> {
    let transaction = client.transaction().await?;
    let ours = concat!("toolcell ", env!("CARGO_PKG_VERSION"));
    transaction.execute("SELECT pg_advisory_xact_lock($1, -1)", &[&LOCKS]).await?;
    // Asking first lets a user without the right to make tables use those that exist.
    if !transaction.query_one("SELECT to_regclass('toolcell_format') IS NOT NULL", &[]).await?.try_get::<_, bool>(0)? {
        transaction
            .batch_execute("CREATE TABLE toolcell_format (format integer PRIMARY KEY, writer text NOT NULL)")
            .await?;
    }
    let stamp =
        transaction.query_opt("SELECT format, writer FROM toolcell_format ORDER BY format DESC LIMIT 1", &[]).await?;
    let (format, writer): (i32, String) =
        stamp.map_or(Ok((0, String::new())), |row| Ok::<_, DatabaseError>((row.try_get(0)?, row.try_get(1)?)))?;
    let Some(steps) = usize::try_from(format).ok().and_then(|done| MIGRATIONS.get(done..)) else {
        let known = MIGRATIONS.len();
        return Err(DatabaseError::Refused(format!(
            "it has format {format}, written by {writer}, and {ours} reads format {known}; upgrade Toolcell"
        )));
    };
    let encoding: String = transaction.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
    if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        let why =
            format!("its encoding is {encoding}, which cannot hold every audit record; make one with ENCODING 'UTF8'");
        if format == 0 {
            return Err(DatabaseError::Refused(why));
        }
        tracing::warn!("the database is unfit: {why}, and move the store with `export` and `import`");
    }
    for (reached, step) in (format + 1..).zip(steps) {
        transaction.batch_execute(step).await?;
        transaction.execute("INSERT INTO toolcell_format VALUES ($1, $2)", &[&reached, &ours]).await?;
    }
    if format == 0 {
        transaction.execute("INSERT INTO toolcell_span VALUES ($1)", &[&json::to_text(&Span::default())]).await?;
    }
    Ok(transaction.commit().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_unless_the_database_is_local_or_the_url_says_no() {
        let mode = |url: &str| settings(&format!("postgres://u:p@{url}")).map(|(config, _)| config.get_ssl_mode());
        for url in [
            "db.test/a",
            "db.test/a?sslmode=prefer",
            "localhost,db.test/a",
            "localhost/a?sslmode=verify-full&connect_timeout=1",
        ] {
            assert_eq!(mode(url), Ok(SslMode::Require), "{url}");
        }
        assert_eq!(
            [mode("127.0.0.1:1/a"), mode("db.test/a?sslmode=disable")],
            [Ok(SslMode::Disable), Ok(SslMode::Disable)]
        );
        assert!(mode("db.test/a?sslmode=off").is_err());
    }
}
