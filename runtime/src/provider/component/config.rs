//! wasi:config, which shows a guest the variables of its policy's `[env]`.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use super::guest::Guest;

/// The proposal's names over time. The functions are the same under each.
const INTERFACES: [&str; 4] = [
    "wasi:config/store@0.2.0-rc.1",
    "wasi:config/store@0.2.0-draft-2024-09-27",
    "wasi:config/store@0.2.0-draft",
    "wasi:config/runtime@0.2.0-draft",
];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(dead_code, reason = "the interface has errors, and reading a policy has none")]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub(super) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    for name in INTERFACES {
        let mut interface = linker.instance(name)?;
        interface.func_wrap("get", |store: StoreContextMut<'_, Guest>, (key,): (String,)| {
            let found = store.data().grants.granted.env.iter().find(|(name, _)| *name == key);
            Ok((Ok::<_, Error>(found.map(|(_, value)| value.clone())),))
        })?;
        interface.func_wrap("get-all", |store: StoreContextMut<'_, Guest>, ()| {
            Ok((Ok::<_, Error>(store.data().grants.granted.env.clone()),))
        })?;
    }
    Ok(())
}
