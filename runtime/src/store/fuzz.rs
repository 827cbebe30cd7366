//! What must hold for the store's messages and backups.

use std::convert::Infallible;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::backup::{self, Item};
use super::interface::{Op, Reply, Write};
use super::{Link, StoreError, embedded};
use crate::model::fuzz::Target;

pub(crate) const TARGETS: &[Target] = &[
    ("store_message", store_message),
    ("store_socket", embedded::fuzz::socket),
    ("journal", embedded::fuzz::journal),
    ("backup", backup),
];

const HEADER: &str = r#"{"toolcell_export":{"format":1,"version":"0"}}"#;

/// Decodes a frame, and checks that encoding it loses nothing.
fn decoded<T: Serialize + DeserializeOwned + std::fmt::Debug>(frame: &[u8]) -> Option<T> {
    let message: (u64, T) = postcard::from_bytes(frame).ok()?;
    let written = postcard::to_stdvec(&message).unwrap();
    assert!(written.len() <= frame.len());
    assert_eq!(format!("{:?}", postcard::from_bytes::<(u64, T)>(&written).unwrap()), format!("{message:?}"));
    Some(message.1)
}

/// The input is one frame, read as an answer and as a request.
fn store_message(frame: &[u8]) {
    decoded::<Result<Reply, StoreError>>(frame);
    let Some(Op::Commit(transaction)) = decoded(frame) else { return };
    assert!(transaction.size() <= frame.len() as u64);
    let Ok(Ok(staged)) = transaction.stage(|_| Ok::<_, Infallible>(None)) else { return };
    assert!(staged.keys().all(|key| transaction.writes.iter().any(|(written, _)| written == key)));
    match transaction.writes.last() {
        Some((key, Write::Put(value))) => assert_eq!(staged[key].as_ref(), Some(value)),
        Some((key, Write::Delete)) => assert_eq!(staged[key], None),
        _ => {}
    }
}

/// The lines as a backup, with the header and the checksum that a fuzzer would not guess.
fn sealed(lines: &str) -> String {
    let lines = lines.lines().map(|line| line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.is_empty());
    let body: String = std::iter::once(HEADER).chain(lines).flat_map(|line| [line, "\n"]).collect();
    format!("{body}{{\"end\":{{\"sha256\":\"{}\"}}}}\n", hex::encode(Sha256::digest(&body)))
}

/// The rows of a backup that is accepted, and the head of its audit log.
type Contents = (Vec<(String, Vec<u8>)>, Option<Link>);

fn contents(file: &[u8]) -> Option<Contents> {
    let (mut rows, mut head) = (Vec::new(), None::<Link>);
    let read = backup::read(file, |item| {
        match item {
            Item::Base(base) => assert!(head.replace(base).is_none(), "a second base"),
            Item::Record(_, link) => assert_eq!(link.seq, head.replace(link.clone()).unwrap().seq + 1),
            Item::Row(key, value) => {
                assert!(key.as_str() < backup::OWN);
                rows.push((key, value));
            }
            Item::Secret(..) => {}
        }
        Ok(())
    });
    read.ok().map(|()| (rows, head))
}

/// The input is read as a file, as a row's value, and as the lines between a header and a checksum.
fn backup(bytes: &[u8]) {
    contents(bytes);
    let row = sealed(&backup::row_line("key", bytes));
    assert_eq!(contents(row.as_bytes()), Some((vec![("key".into(), bytes.into())], None)));

    let Ok(lines) = str::from_utf8(bytes) else { return };
    let file = sealed(lines);
    let Some((rows, head)) = contents(file.as_bytes()) else { return };
    let (header, rest) = file.split_once('\n').unwrap();
    assert_eq!(contents(format!("{header}\n{}", rest.split_once('\n').unwrap().1).as_bytes()), None, "a line is lost");
    assert_eq!(contents(&file.as_bytes()[..file.len() - 2]), None, "it is cut short");

    let Some(mut head) = head else { return };
    let mut record = Vec::new();
    head.append(r#"{"event":"call"}"#, &mut record);
    let longer = sealed(&format!("{lines}\n{}", String::from_utf8(record).unwrap()));
    assert_eq!(contents(longer.as_bytes()), Some((rows, Some(head))));
}
