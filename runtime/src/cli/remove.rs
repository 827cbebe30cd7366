//! `toolcell remove`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};

use super::{Context, terminal};
use crate::config::Home;
use crate::model::{id, text};
use crate::platform;

/// Unregister a capability, and set its folder and keys aside
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell remove weather")]
pub(super) struct Remove {
    /// The capability
    name: String,
    /// Delete its folder, the data in it and its keys for good; granted folders elsewhere stay
    #[arg(long)]
    purge: bool,
}

pub(super) fn require_capability(home: &Home, name: &str) -> Result<()> {
    let names = home.capability_names()?;
    if !names.iter().any(|known| known == name) {
        let hint =
            text::nearest(name, names.iter().map(String::as_str)).map(|nearest| format!("did you mean `{nearest}`?"));
        bail!(
            "there is no capability {name:?}\nhelp: {}",
            hint.as_deref().unwrap_or("`toolcell list-tools` shows them")
        );
    }
    Ok(())
}

/// Moves a capability's folder and keys to `state/removed`, where no grant can reach. Returns that
/// place, unless there was nothing to move.
async fn retire(context: &Context, name: &str) -> Result<Option<PathBuf>> {
    let home = context.home()?;
    let place = home.state().join("removed").join(format!("{name}-{}", id::now_ms()));
    let prepare = || platform::private_folder(&home.state()).and_then(|()| fs::create_dir_all(&place));
    if home.capability(name).exists() {
        prepare()
            .and_then(|()| fs::rename(home.capability(name), place.join(name)))
            .with_context(|| format!("cannot move {name} to {}", place.display()))?;
    }
    let _ = fs::remove_file(home.first_seen(name));
    if home.state().join("store").exists() {
        let save = |rows: &str| {
            prepare().and_then(|()| platform::write_atomically(&place.join("keys.jsonl"), rows.as_bytes()))
        };
        context.with_store(async |store| Ok(store.retire_keys(name, save).await?)).await?;
    }
    Ok(place.exists().then_some(place))
}

/// Keeps a new capability from inheriting what an earlier one of its name left behind.
pub(super) async fn retire_leftovers(context: &Context, name: &str) -> Result<()> {
    let home = context.home()?;
    if let Ok(mut entries) = fs::read_dir(home.capability(name)) {
        // A folder that only holds the component being added is nobody's data.
        if entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "component.wasm")) {
            fs::remove_dir_all(home.capability(name))?;
        }
    }
    if let Some(place) = retire(context, name).await? {
        terminal::say(format_args!("What an earlier {name} left behind is now in {}", place.display()));
    }
    Ok(())
}

impl Remove {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        require_capability(&context.home()?, &self.name)?;
        let Some(place) = retire(context, &self.name).await? else { return Ok(()) };
        if self.purge {
            fs::remove_dir_all(&place).with_context(|| format!("cannot delete {}", place.display()))?;
            terminal::say(format_args!("Removed {} and its data.", self.name));
        } else {
            terminal::say(format_args!("Removed {}. Its policy and data are kept in {}", self.name, place.display()));
        }
        Ok(())
    }
}
