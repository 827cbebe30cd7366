//! `toolcell upstream import`

use std::path::Path;

use anyhow::Result;

use super::{Context, Reported, terminal};
use crate::admin::{Import, Imported};

pub(super) async fn run(context: &Context, file: &Path, unconfined: bool) -> Result<()> {
    let import = Import::read(file, context.trial()?, unconfined)?;
    let admin = context.admin()?;
    let mut failed = false;
    let mut tried = false;
    for (written, server) in &import.servers {
        let imported = admin.import_server(&import, written, server).await;
        tried |= !matches!(imported, Ok(Imported::LeftOut(_)));
        match imported {
            Ok(Imported::LeftOut(why)) => terminal::say(format_args!("{written}: left out, because {why}")),
            Ok(Imported::Pinned(report)) => terminal::say(format_args!("{written}: {report}")),
            Err(error) => {
                failed = true;
                terminal::say(format_args!("error: {written}: {error:#}"));
            }
        }
    }
    if !tried {
        return Ok(());
    }
    let reach = if unconfined { "are not sandboxed" } else { "that run here reach only what `toolcell grant` allows" };
    terminal::say(format_args!(
        "Imported servers {reach}, and their descriptions are as they came: read the policies.\n\
         Then take them, and their secrets, out of {}, and run `toolcell install CLIENT`.",
        file.display()
    ));
    if failed { Err(Reported.into()) } else { Ok(()) }
}
