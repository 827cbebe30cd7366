//! What must hold for the store's socket and its journal.

use std::fs;
use std::io::Cursor;

use tokio::sync::mpsc;

use super::frames;
use super::journal::{Head, Journal, Kind, Survey};
use crate::store::StoreError;

/// The input is all that the other side sends.
pub(crate) fn socket(bytes: &[u8]) {
    let (stream, (_open, outgoing)) =
        (tokio::io::join(Cursor::new(bytes.to_vec()), tokio::io::sink()), mpsc::channel(1));
    let mut received = Vec::new();
    futures::executor::block_on(async {
        match frames::greet(stream).await {
            Some(Ok(frames)) => {
                assert!(bytes[4..].starts_with(frames::PROTOCOL.as_bytes()));
                frames::pump(frames, outgoing, |frame| {
                    received.extend((frame.len() as u32).to_be_bytes().iter().chain(frame));
                    Some(())
                })
                .await;
                let greeting = u32::from_be_bytes(*bytes.first_chunk().unwrap()) as usize;
                assert!(bytes[4 + greeting..].starts_with(&received));
            }
            Some(Err(StoreError(why))) => assert!(why.len() < 4_096 && !why.contains(char::is_control)),
            None => {}
        }
    });
}

/// The input is a value that is stored three times, and then damage: it overwrites the file from where its first byte says.
pub(crate) fn journal(bytes: &[u8]) {
    let Some((&at, damage)) = bytes.split_first() else { return };
    let folder = tempfile::tempdir().unwrap();
    let mut journal = Journal::start(folder.path().into(), Head::default()).unwrap();
    let kinds = [Kind::LastCopy, Kind::Commit, Kind::Commit];
    let sizes = kinds.map(|kind| journal.append(kind, vec![("key", Some(damage))], "").unwrap());
    let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let mut file = fs::read(&path).unwrap();
    let at = file.len() * usize::from(at) / 255;
    file.splice(at..file.len().min(at + damage.len()), damage.iter().copied());
    fs::write(path, file).unwrap();

    let survey = Survey::of(folder.path().into()).unwrap();
    let untouched = (1..=3).take_while(|count| sizes[..*count].iter().sum::<usize>() <= at).count();
    assert!(survey.head().map_or(0, |head| head.number) >= untouched as u64, "an entry before the damage is lost");
    let salvaged = survey.salvage(|entry| {
        assert_eq!(entry.rows, [("key", Some(damage))], "damage is taken for an entry");
        Ok(())
    });
    salvaged.unwrap();
}
