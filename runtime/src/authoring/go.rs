//! Making a component of the module that Go's toolchain builds, which knows only WASI's first preview.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};

pub(super) fn component_of(mut module: Vec<u8>, wit_folder: &Path) -> Result<Vec<u8>> {
    let mut wit = wit_parser::Resolve::default();
    let (package, _) = wit.push_dir(wit_folder).with_context(|| format!("cannot read {}", wit_folder.display()))?;
    let world = wit.select_world(&[package], Some("guest"))?;
    wit_component::embed_component_metadata(&mut module, &wit, world, StringEncoding::UTF8, false)?;
    let mut encoder = ComponentEncoder::default();
    encoder
        .validate(true)
        .module(&module)
        .and_then(|encoder| encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER))
        .and_then(|encoder| encoder.encode())
        .context("cannot make a component of the Go module\nhelp: package main must import the SDK, and register its tools in `init`")
}
