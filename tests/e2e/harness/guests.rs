//! Components, built from source.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of the Rust examples or test guests.
pub fn guest(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        let built =
            Command::new(repository().join("scripts/guest-cargo")).args(["build", "--locked"]).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    });
    repository().join(format!("target/guests/wasm32-wasip2/release/{name}.wasm"))
}

/// A component with this manifest. See `tests/guests/mimic`.
pub fn mimic(manifest: &Value) -> Vec<u8> {
    let mut wasm = std::fs::read(guest("mimic")).unwrap();
    let start = memchr::memmem::find(&wasm, &[b'@'; 1 << 16]).unwrap();
    let (room, text) = (&mut wasm[start..start + (1 << 16)], manifest.to_string());
    room.fill(b' ');
    room[..text.len()].copy_from_slice(text.as_bytes());
    wasm
}
