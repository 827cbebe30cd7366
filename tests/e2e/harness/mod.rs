//! Homes, servers and clients for the tests. Every host is a loopback server that a test starts.

mod asking;
mod guests;
mod home;
mod person;
mod server;
mod upstream;
mod web;

use std::path::Path;
use std::time::{Duration, Instant};

pub use asking::{Asking, tree};
pub use guests::{guest, mimic, repository};
pub use home::{Home, OPEN, Ran, code};
pub use person::{Person, sign_in};
pub use serde_json::{Value, json};
pub use server::{Process, Server, Stdio};
pub use upstream::{offering, python};
pub use web::{Reply, Site, request};

/// On Windows this takes developer mode.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    match link.as_ref().with_file_name(target.as_ref()).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    }
}

/// Waits for a condition. The deadline only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Runs `work` for 0..count, each on a thread of its own.
pub fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The probe's arguments.
pub fn steps(steps: Value) -> Value {
    json!({"steps": steps})
}
