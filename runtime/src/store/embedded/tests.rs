//! Damage to each of the store's files, after a stop and after a crash.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::files::Files;
use super::{FilesError, copy, opening, salvage};

type State = (BTreeMap<Vec<u8>, Vec<u8>>, u64);

fn open(folder: &Path) -> Files {
    opening::open(folder).ok().unwrap()
}

fn state(files: &Files) -> State {
    let rows = files.rows.db.iter().map(Result::unwrap).map(|(key, value)| (key.to_vec(), value.to_vec()));
    (rows.collect(), files.log.position.span.head.seq)
}

/// Values of all sizes, since sled keeps large ones in files of their own.
fn work(files: &mut Files, random: &mut StdRng, commits: usize, keys: u32) {
    for _ in 0..commits {
        let key = format!("k/{}", random.random_range(0..keys));
        let size = [0, 30, 3_000, 150_000][random.random_range(0..4)];
        let value = (size > 0).then(|| vec![random.random::<u8>() | 1; size]);
        let record = format!("{{\"event\":\"{}\"}}", "e".repeat(random.random_range(0..500)));
        files.write(&[(&key, value.as_deref())], &[&record], true).unwrap();
    }
}

/// Each file, by its path below the folder.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let below = |entry: fs::DirEntry| match entry.path().is_dir() {
        true => files_in(&entry.path()).iter().map(|file| Path::new(&entry.file_name()).join(file)).collect(),
        false => vec![entry.file_name().into()],
    };
    let mut files: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(below).collect();
    files.sort();
    files
}

fn copy_of(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in files_in(folder) {
        fs::create_dir_all(copy.path().join(&file).parent().unwrap()).unwrap();
        // sled may have just removed it.
        let _ = fs::copy(folder.join(&file), copy.path().join(file));
    }
    copy
}

fn damage(file: &Path, how: u32, random: &mut StdRng) {
    let mut bytes = fs::read(file).unwrap();
    // The end matters most, since a crash also leaves it unfinished. The zeros after a journal hold nothing.
    let last = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
    let at = if how.is_multiple_of(2) { random.random_range(0..=last) } else { last };
    match how {
        0 | 1 => bytes.truncate(at),
        2 | 3 => bytes.iter_mut().skip(at / 4_096 * 4_096).take(4_096).for_each(|byte| *byte = 0),
        _ => return fs::remove_file(file).unwrap(),
    }
    fs::write(file, bytes).unwrap();
}

#[test]
fn no_damage_to_any_file_opens_an_earlier_state() {
    let mut random = StdRng::seed_from_u64(1);
    let folder = tempfile::tempdir().unwrap();
    let mut files = open(folder.path());
    work(&mut files, &mut random, 40, 8);
    files.close().unwrap();
    let mut files = open(folder.path());
    work(&mut files, &mut random, 20, 8);
    let latest = state(&files);
    let crashed = copy_of(folder.path());
    files.close().unwrap();

    let mut refused = 0;
    for (original, was_closed) in [(folder.path(), true), (crashed.path(), false)] {
        // sled has a file for each large value, and they are all alike.
        let mut names = files_in(original);
        names.dedup_by(|one, other| one.starts_with("rows/blobs") && other.starts_with("rows/blobs"));
        for (name, how) in names.iter().flat_map(|name| (0..5).map(move |how| (name, how))) {
            let copy = copy_of(original);
            damage(&copy.path().join(name), how, &mut random);
            match opening::open(copy.path()) {
                Ok(files) => assert!(state(&files) == latest, "{name:?}, damaged in way {how}"),
                Err(FilesError::Damaged(_)) if !was_closed && name.starts_with("journal") => {
                    refused += 1;
                    let (files, recovered) = salvage::recover(copy.path(), None).ok().unwrap();
                    assert!(recovered.revoked_tokens.is_some() && state(&files).1 == latest.1 + 1);
                    drop(files);
                    assert!(open(copy.path()).log.verifies().unwrap());
                }
                Err(_) => panic!("{name:?}, damaged in way {how}, could have been repaired"),
            }
        }
    }
    assert_eq!(refused, 5);
}

#[test]
fn older_copies_of_some_parts_do_not_take_the_store_back() {
    let mut random = StdRng::seed_from_u64(2);
    let folder = tempfile::tempdir().unwrap();
    let mut session = || {
        let mut files = open(folder.path());
        work(&mut files, &mut random, 10, 4);
        let state = state(&files);
        files.close().unwrap();
        (state, copy_of(folder.path()))
    };
    let (_, older) = session();
    let (latest, _) = session();
    let parts = ["journal", "rows", "witness", "audit"];
    // With all four older, it is simply the older store.
    for chosen in 1..15 {
        let copy = copy_of(folder.path());
        let is_older = |file: &&PathBuf| {
            (0..4).any(|part| chosen >> part & 1 == 1 && file.to_string_lossy().starts_with(parts[part]))
        };
        files_in(copy.path()).iter().filter(is_older).for_each(|file| fs::remove_file(copy.path().join(file)).unwrap());
        for file in files_in(older.path()).iter().filter(is_older) {
            fs::create_dir_all(copy.path().join(file).parent().unwrap()).unwrap();
            fs::copy(older.path().join(file), copy.path().join(file)).unwrap();
        }
        match opening::open(copy.path()) {
            Ok(files) => assert!(state(&files) == latest, "{chosen:04b}"),
            Err(fault) => assert!(matches!(fault, FilesError::Damaged(_)) && chosen & 0b11 == 0b11, "{chosen:04b}"),
        }
    }
}

#[test]
fn the_journal_stays_small_and_whole_across_crashes_in_mid_copy() {
    let mut random = StdRng::seed_from_u64(3);
    let folder = tempfile::tempdir().unwrap();
    let mut files = open(folder.path());
    let mut crashes_in_mid_copy = 0;
    for _ in 0..150 {
        work(&mut files, &mut random, 3, 60);
        if files_in(&folder.path().join("journal")).len() > 1 {
            crashes_in_mid_copy += 1;
            let before = state(&files);
            drop(files);
            files = open(folder.path());
            assert!(state(&files) == before && files.log.verifies().unwrap());
        }
    }
    let journal = folder.path().join("journal");
    let bytes: u64 = files_in(&journal).iter().map(|file| journal.join(file).metadata().unwrap().len()).sum();
    assert!(crashes_in_mid_copy > 1 && bytes < 13 << 20, "{crashes_in_mid_copy} {bytes}");
}

#[test]
fn a_copy_for_reading_leaves_out_what_is_committed_while_it_is_made() {
    let mut random = StdRng::seed_from_u64(4);
    let [folder, copied] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut files = open(folder.path());
    work(&mut files, &mut random, 5, 60);
    let before = state(&files);
    copy::copy_rows(folder.path(), copied.path()).unwrap();
    work(&mut files, &mut random, 5, 60);
    copy::copy_log(folder.path(), copied.path()).unwrap();
    let files = open(copied.path());
    assert!(state(&files) == before && files.log.verifies().unwrap());
}
