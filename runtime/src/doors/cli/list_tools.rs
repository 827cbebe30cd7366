//! `toolcell list-tools`

use anyhow::Result;
use serde_json::json;

use super::context::own_view;
use super::{Context, terminal};
use crate::catalog::{Scope, Served, State};
use crate::config::Exposure;
use crate::model::{Door, text};

/// List the tools that you can call, and say why any other is hidden or off
#[derive(clap::Args)]
#[command(after_help = "Example:\n  toolcell list-tools\n  TOOLCELL_TOKEN=tc_… toolcell list-tools --json")]
pub(super) struct ListTools {
    /// Print JSON, with the schemas
    #[arg(long)]
    json: bool,
}

fn row(served: &Served) -> [String; 5] {
    let doors = [(Exposure::Mcp, "mcp"), (Exposure::Http, "http")]
        .into_iter()
        .filter(|(door, _)| served.policy.expose.contains(door));
    let terms = [
        Some(served.tool.kind.as_str().into()),
        served.policy.approval.then(|| "approval".into()),
        (served.policy.price > 0).then(|| text::count(served.policy.price as usize, "credit")),
        served.policy.entitlement.as_ref().map(|entitlement| format!("needs {entitlement}")),
    ];
    [
        served.name.clone(),
        terms.into_iter().flatten().collect::<Vec<_>>().join(", "),
        doors.map(|(_, name)| name).chain(["cli"]).collect::<Vec<_>>().join(" "),
        served.confinement().as_str().into(),
        terminal::gist(&served.policy.description),
    ]
}

impl ListTools {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let host = context.host(Scope::Once).await?;
        let view = own_view(Door::Cli);
        let caller = host.identity.identify(&view.credential).await;
        let snapshot = host.catalog.snapshot_for(&caller.clone().unwrap_or_default()).await;
        let unlisted = host.catalog.snapshots.snapshot().await.unlisted.clone();
        // Nothing was recorded, so a store that cannot be written does not matter here.
        let _ = host.close(std::time::Duration::ZERO).await;
        let caller = caller?;
        unlisted.iter().try_for_each(|why| Err(anyhow::anyhow!("{why}")))?;
        let snapshot = snapshot?;
        let hidden = snapshot.tools.values().filter_map(|served| Some((&served.name, view.hides(served, &caller)?)));
        let off = snapshot.capabilities.iter().filter_map(|(name, state)| match state {
            State::Serving(_) => None,
            State::Disabled => Some((name.as_str(), "its policy has `enabled = false`")),
            State::Broken(why) => Some((name.as_str(), why.as_str())),
        });
        let troubles: Vec<_> = snapshot.troubles().collect();
        let off = off.chain(troubles.iter().map(|(name, trouble)| (*name, trouble.as_str())));
        if self.json {
            let mut listing = crate::catalog::listing(&snapshot, |served| view.shows(served, &caller));
            listing["hidden"] =
                hidden.map(|(name, reason)| json!({"name": name, "reason": reason.to_string()})).collect();
            listing["off"] = off.map(|(name, reason)| json!({"name": name, "reason": reason})).collect();
            return terminal::print_json(&listing);
        }
        let tools = view.visible(&snapshot, &caller);
        if tools.is_empty() {
            terminal::say("There are no tools for this caller. `toolcell add` registers some.");
        } else {
            let heading = ["TOOL", "KIND", "DOORS", "CONFINEMENT", "DESCRIPTION"].map(String::from);
            terminal::print(terminal::table(std::iter::once(heading).chain(tools.iter().map(|served| row(served)))))?;
        }
        for (name, capability) in snapshot.serving() {
            let gaps = capability.confinement().gaps(&capability.policy.grants);
            gaps.iter()
                .for_each(|gap| terminal::say(format_args!("note: {name} is confined without namespaces: {gap}")));
        }
        hidden.for_each(|(name, why)| terminal::say(format_args!("{name} is hidden: {why}")));
        off.for_each(|(name, why)| terminal::say(format_args!("warning: {name} is off: {why}")));
        Ok(())
    }
}
