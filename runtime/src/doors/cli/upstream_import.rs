//! `toolcell upstream import`

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Context, Reported, terminal};
use crate::admin::{Import, Imported};
use crate::model::text;

pub(super) async fn run(context: &Context, file: &Path, unconfined: bool) -> Result<()> {
    let import = Import::read(file, None, context.trial()?, unconfined)?;
    ensure!(
        !import.servers.is_empty(),
        "{} lists no servers under `mcpServers`, `servers` or `mcp_servers`",
        file.display()
    );
    let admin = context.admin()?;
    let mut failed = false;
    let mut tried = false;
    for server in &import.servers {
        let written = text::one_line(&server.name);
        let imported = admin.import_server(&import, server, &terminal::Download::default()).await;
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
         Then take them, and their secrets, out of {}, and run `toolcell install CLIENT`. `toolcell adopt CLIENT` does all that.",
        file.display()
    ));
    if failed { Err(Reported.into()) } else { Ok(()) }
}
