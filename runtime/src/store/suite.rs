//! One suite for every back end, through the interface alone.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use futures::future::join_all;

use super::audit::Record;
use super::calls::{Began, Begun, Running};
use super::interface::{Seen, Verdict, Write};
use super::keyvalue::KeyTransaction;
use super::tasks::{Status, Task};
use super::{Store, Transaction};
use crate::config::{Home, Settings};
use crate::model::{Code, Output, id};

/// Two handles on one empty store, as two processes would have them.
struct Pair {
    one: Store,
    other: Store,
    folder: tempfile::TempDir,
}

async fn embedded(one_holds_the_lock: bool) -> Pair {
    let folder = tempfile::tempdir().unwrap();
    // Deeper than a socket's address can name.
    let home =
        Home { root: folder.path().join("deep".repeat(40)), cache: folder.path().into(), uses_environment: false };
    let settings = Settings::default();
    let one = Store::open(&home, &settings).await.unwrap();
    let other = Store::open(&home, &settings).await.unwrap();
    (if one_holds_the_lock { &one } else { &other }).span().await.unwrap();
    Pair { one, other, folder }
}

/// A database of its own, on a server that ends with this process.
async fn postgres() -> Pair {
    static SERVER: LazyLock<(String, Child)> = LazyLock::new(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/postgres");
        let mut server = Command::new(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), server)
    });
    let name = format!("t{}", id::unique());
    let (admin, connection) = tokio_postgres::connect(&SERVER.0, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let home = Home { root: folder.path().into(), cache: folder.path().into(), uses_environment: false };
    let url = format!("{}/{name}", SERVER.0.trim_end_matches("/postgres"));
    let settings: Settings = toml::from_str(&format!("store = {{ url = '{url}', connections = 4 }}")).unwrap();
    let (one, other) = tokio::try_join!(Store::open(&home, &settings), Store::open(&home, &settings)).unwrap();
    Pair { one, other, folder }
}

/// Runs a test of one kind of row on an empty store.
pub(crate) async fn with_store(test: impl AsyncFnOnce(&Store)) {
    test(&embedded(true).await.one).await;
}

macro_rules! suite {
    ($($test:ident)*) => {
        suite!(@on holder, super::embedded(true), $($test)*);
        #[cfg(target_os = "linux")]
        suite!(@on postgres, super::postgres(), $($test)*);
        suite!(@on through_the_socket, super::embedded(false), $($test)*);
    };
    (@on $backend:ident, $open:expr, $($test:ident)*) => {
        mod $backend {
            $(#[tokio::test] async fn $test() { super::$test(async || $open.await).await; })*
        }
    };
}

suite! {
    a_failed_check_changes_nothing
    counters_stop_at_their_limit
    records_sent_twice_land_once
    concurrent_updates_lose_nothing
    scans_keep_to_their_prefix
    keys_of_any_length_and_text_stay_apart_and_in_order
    the_log_chains_and_survives_pruning
    one_handle_outlives_the_other
    a_request_id_is_claimed_once
    an_overtaken_read_is_a_conflict
    keys_are_bounded_by_their_quota
    an_abandoned_task_is_interrupted_then_expires
    a_backup_restores_everything
}

fn with_records(count: usize) -> Transaction {
    let mut transaction = Transaction::new();
    for _ in 0..count {
        transaction.record(&Record { reason: Some("x".repeat(300)), ..Record::event("call") });
    }
    transaction
}

async fn begin(store: &Store, request: Option<&str>, ttl_ms: Option<u64>) -> (Began, Begun) {
    let call = Running {
        id: id::unique(),
        process: store.process().into(),
        record: Record::event("call"),
        owner: Some("a@".into()),
        request: request.map(|request| (request.into(), "input".into())),
        task: ttl_ms.is_some(),
        charge: None,
    };
    let task = ttl_ms.map(|ttl| Task::new(call.id.clone(), "t".into(), ttl));
    let (begun, began) = store.begin(call, task.as_ref()).await;
    (began.unwrap(), begun)
}

/// Ends a call that wrote these keys, and returns its error code.
async fn land(store: &Store, keys: &KeyTransaction) -> Option<Code> {
    let mut begun = begin(store, None, None).await.1;
    store
        .finish(&mut begun, Ok(Output::default()), Some(keys), false)
        .await
        .unwrap()
        .unwrap()
        .err()
        .map(|failure| failure.code)
}

async fn a_failed_check_changes_nothing(open: impl AsyncFn() -> Pair) {
    let Pair { one, other, folder: _folder } = open().await;
    let mut transaction = with_records(1);
    transaction.put("a", &1).check("b", Seen::of(Some(b"absent")));
    assert_eq!(one.commit(transaction).await.unwrap(), Verdict::Changed("b".into()));
    assert_eq!((other.get("a").await.unwrap(), other.span().await.unwrap().head.seq), (None, 0));
}

async fn counters_stop_at_their_limit(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let verdicts = join_all([&pair.one, &pair.other].repeat(32).into_iter().map(|store| {
        let mut transaction = Transaction::new();
        transaction.write("n", Write::Add { amount: 1, most: 40 });
        store.commit(transaction)
    }));
    assert_eq!(verdicts.await.iter().filter(|verdict| **verdict == Ok(Verdict::Committed)).count(), 40);
    assert_eq!(pair.one.get("n").await.unwrap().unwrap(), b"40");
}

async fn concurrent_updates_lose_nothing(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let add = |n: Option<u32>, transaction: &mut Transaction| {
        transaction.put("n", &(n.unwrap_or(0) + 1));
    };
    let results = join_all([&pair.one, &pair.other].repeat(16).into_iter().map(|store| store.update("n", add))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(pair.one.row::<u32>("n").await.unwrap().0, Some(32));
}

async fn scans_keep_to_their_prefix(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let mut transaction = Transaction::new();
    for key in ["a/", "b/", "b/1", "b/é", "b/Z", "b0", "c/1"] {
        transaction.put(key, &0);
    }
    pair.one.commit(transaction).await.unwrap();
    let keys = async |after, limit| {
        pair.one.scan("b/", after, limit, false).await.unwrap().into_iter().map(|(key, _)| key).collect::<Vec<_>>()
    };
    assert_eq!(keys("", 9).await, ["b/", "b/1", "b/Z", "b/é"]);
    assert_eq!(keys("b/1", 1).await, ["b/Z"]);
}

async fn the_log_chains_and_survives_pruning(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    for store in [&pair.one, &pair.other].repeat(4) {
        store.commit(with_records(1_000)).await.unwrap();
    }
    let saved = pair.one.verify_log(None).await.unwrap().head;
    assert_eq!(saved.seq, 8_000);
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    let cutoff = id::now_ms();
    pair.one.commit(with_records(3)).await.unwrap();
    assert_eq!(pair.one.prune_log_before(cutoff).await.unwrap(), 8_000);
    pair.other.commit(with_records(1)).await.unwrap();
    let span = pair.other.verify_log(Some(&saved)).await.unwrap();
    assert_eq!((span.base.seq, span.head.seq), (8_000, 8_005));
    assert_eq!(pair.one.read_log(1, 10).await.unwrap(), [""; 0]);
}

async fn one_handle_outlives_the_other(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let writing = join_all((0..20).map(async |_| {
        for _ in 0..10 {
            pair.one.commit(with_records(1)).await.unwrap();
        }
    }));
    let closing = async {
        while pair.other.span().await.unwrap().head.seq < 40 {}
        pair.other.close().await;
    };
    tokio::join!(writing, closing);
    assert_eq!(pair.one.verify_log(None).await.unwrap().head.seq, 200, "a retried transaction lands once");
}

async fn keys_of_any_length_and_text_stay_apart_and_in_order(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let long = (0..80).map(|n| id::sha256([n])).collect::<String>();
    let keys = ["", "\0", "\0a", "a", "b", "c", "é"].map(|end| format!("{long}/{end}"));
    let mut transaction = Transaction::new();
    keys.iter().chain([&format!("{long}0")]).for_each(|key| _ = transaction.put(key, key));
    pair.one.commit(transaction).await.unwrap();
    let page = async |after: &str| {
        pair.other.scan(&keys[0], after, 4, false).await.unwrap().into_iter().map(|(key, _)| key).collect::<Vec<_>>()
    };
    assert_eq!([page("").await, page(&keys[3]).await].concat(), keys);
    assert_eq!(pair.other.row::<String>(&keys[2]).await.unwrap().0.as_ref(), Some(&keys[2]));
}

async fn a_request_id_is_claimed_once(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let claims =
        join_all([&pair.one, &pair.other].repeat(8).into_iter().map(|store| begin(store, Some("r/1"), None))).await;
    let mut won: Vec<_> = claims.into_iter().filter(|(began, _)| *began == Began::Yes).collect();
    assert_eq!(won.len(), 1);
    pair.one.finish(&mut won[0].1, Ok(Output::default()), None, false).await.unwrap().unwrap().unwrap();
    assert_eq!(pair.other.request("a@", "r/1").await.unwrap().unwrap().outcome, Some(Ok(Output::default())));
    assert!(pair.other.request("b@", "r/1").await.unwrap().is_none());
}

async fn an_overtaken_read_is_a_conflict(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let [mut reader, mut lister, mut blind, mut winner] =
        [(); 4].map(|()| KeyTransaction::new(pair.one.clone(), "c", None, 1 << 20));
    reader.get("", "k").await.unwrap();
    lister.list("", None).await.unwrap();
    for (keys, key) in [(&mut reader, "x"), (&mut lister, "y"), (&mut blind, "k"), (&mut winner, "k")] {
        keys.set("", key, Some(b"v".into())).unwrap();
    }
    assert_eq!(land(&pair.other, &winner).await, None);
    assert_eq!(land(&pair.one, &reader).await, Some(Code::Conflict));
    assert_eq!(land(&pair.one, &lister).await, Some(Code::Conflict));
    assert_eq!(land(&pair.one, &blind).await, None);
    assert_eq!(KeyTransaction::new(pair.one.clone(), "c", None, 0).list("", None).await.unwrap().0, ["k"]);
}

async fn keys_are_bounded_by_their_quota(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let write = async |tenant, key, value: Option<usize>| {
        let mut keys = KeyTransaction::new(pair.one.clone(), "c", tenant, 1_000);
        keys.set("", key, value.map(|length| vec![0; length])).unwrap();
        land(&pair.one, &keys).await
    };
    assert_eq!(write(None, "a", Some(600)).await, None);
    assert_eq!(write(None, "a", Some(700)).await, None);
    assert_eq!(write(None, "b", Some(600)).await, Some(Code::TooLarge));
    assert_eq!(write(Some("t"), "b", Some(600)).await, None);
    assert_eq!(write(None, "a", None).await, None);
    assert_eq!(write(None, "b", Some(600)).await, None);
}

async fn an_abandoned_task_is_interrupted_then_expires(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let mut begun = begin(&pair.other, None, Some(500)).await.1;
    let task = async |id: &str| pair.one.task("a@", id).await.unwrap().map(|task| (task.status, task.error));
    pair.one.finish_abandoned().await.unwrap();
    assert_eq!(task(&begun.call.id).await, Some((Status::Working, None)), "its process is alive");
    pair.other.close().await;
    pair.one.finish_abandoned().await.unwrap();
    assert_eq!(task(&begun.call.id).await, Some((Status::Failed, Some(Code::Interrupted))));
    let late = pair.one.finish(&mut begun, Ok(Output::default()), None, false).await.unwrap().unwrap();
    assert_eq!((late.unwrap_err().code, pair.one.span().await.unwrap().head.seq), (Code::Interrupted, 1));
    tokio::time::sleep(std::time::Duration::from_millis(550)).await;
    pair.one.delete_expired().await.unwrap();
    assert!(pair.one.scan("", "", 9, false).await.unwrap().iter().all(|(key, _)| key.starts_with('~')));
}

async fn a_backup_restores_everything(open: impl AsyncFn() -> Pair) {
    let from = open().await;
    let to = open().await;
    let mut transaction = with_records(7);
    transaction.put("a", &"é\n").write("b", Write::Put(vec![0xff, 0]));
    from.one.commit(transaction).await.unwrap();
    let secrets = BTreeMap::from([("KEY".to_owned(), "value".to_owned())]);
    let export = async |pair: &Pair| {
        let mut backup = Vec::new();
        pair.one.export(pair.folder.path(), &secrets, &mut backup).await.unwrap();
        String::from_utf8(backup).unwrap()
    };
    let backup = export(&from).await;
    let import = async |text: &str| to.one.import(to.folder.path(), text.as_bytes()).await;
    assert!(import(&backup[..backup.len() - 90]).await.is_err());
    assert!(import(&backup.replace("\"key\":\"a\"", "\"key\":\"c\"")).await.unwrap_err().0.contains("checksum"));
    assert!(import(&backup.replace("\"format\":1", "\"format\":2")).await.unwrap_err().0.contains("format 2"));
    assert_eq!(import(&format!("\u{feff}{}\r\n", backup.replace('\n', "\r\n"))).await.unwrap(), secrets);
    assert_eq!(export(&to).await, backup);
    assert!(import(&backup).await.unwrap_err().0.contains("has state already"));
}

async fn records_sent_twice_land_once(open: impl AsyncFn() -> Pair) {
    let pair = open().await;
    let batch = with_records(2);
    for _ in 0..2 {
        pair.one.commit(batch.clone()).await.unwrap();
    }
    assert_eq!(pair.other.span().await.unwrap().head.seq, 2);
}
