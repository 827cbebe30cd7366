//! libFuzzer's way in, for `scripts/fuzz`. Each module keeps its targets in a `fuzz.rs` of its own.

use crate::model::fuzz::Target;
use crate::{admin, clients, config, grants, model, overlay, provider, store};

fn targets() -> Vec<Target> {
    [
        admin::fuzz::TARGETS,
        clients::fuzz::TARGETS,
        config::fuzz::TARGETS,
        #[cfg(target_os = "linux")]
        crate::confine::fuzz::TARGETS,
        grants::fuzz::TARGETS,
        model::fuzz::TARGETS,
        overlay::fuzz::TARGETS,
        provider::upstream::fuzz::TARGETS,
        store::fuzz::TARGETS,
    ]
    .concat()
}

/// # Safety
/// libFuzzer passes `length` bytes that stay as they are during the call.
#[cfg(fuzzing)]
#[allow(unsafe_code)]
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(bytes: *const u8, length: usize) -> i32 {
    static CHECK: std::sync::LazyLock<fn(&[u8])> = std::sync::LazyLock::new(|| {
        let wanted = std::env::var("FUZZ_TARGET").unwrap();
        targets().into_iter().find(|(name, _)| *name == wanted).expect("there is no such target").1
    });
    CHECK(unsafe { std::slice::from_raw_parts(bytes, length) });
    0
}

#[test]
fn every_target_has_seeds_and_holds_for_them() {
    for (name, check) in targets() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz-seeds").join(name);
        std::fs::read_dir(folder).unwrap().for_each(|seed| check(&std::fs::read(seed.unwrap().path()).unwrap()));
    }
}
