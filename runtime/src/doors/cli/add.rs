//! `toolcell add`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::add_package::{self, PackageFlags};
use super::terminal::{self, Download};
use super::{Context, consent, secret, wit_docs};
use crate::admin::{Install, ServerJson, Source};
use crate::config::{PackageSpec, guest_path};
use crate::model::Feature;

/// Add a component, or an MCP server from npm, PyPI or an MCP registry, as a capability; or update one
///
/// At a terminal it shows the tools and asks about each thing that the component needs. Elsewhere
/// it grants only what the flags or the given policy say.
#[derive(clap::Args, Default)]
#[command(
    after_help = "Example:\n  toolcell add npm:@modelcontextprotocol/server-filesystem --read ~/notes -- ~/notes\n  toolcell add ./weather.wasm\n  toolcell add builtin:files --folder /data=~/notes\n  toolcell add ./weather.wasm --policy weather.toml --yes"
)]
pub(super) struct Add {
    /// npm:PACKAGE[@VERSION], pypi:PACKAGE[@VERSION], mcp:NAME[@VERSION], a server.json, a .wasm file, builtin:NAME, oci://REGISTRY/REPOSITORY[:TAG][@DIGEST] or https://…
    pub source: String,
    /// The capability's name [default: from the source's]
    #[arg(long)]
    pub name: Option<String>,
    /// Refuse the component unless it has this digest
    #[arg(long, value_name = "HEX")]
    pub sha256: Option<String>,
    /// Describe its plain functions with the doc comments in this WIT file or folder
    #[arg(long, value_name = "PATH")]
    pub wit: Option<PathBuf>,
    /// Start from this policy, or from a Wassette policy.yaml; its relative paths keep their meaning
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Ask nothing, and replace a capability of the same name; this grants nothing new
    #[arg(long, short)]
    pub yes: bool,
    /// Grant everything that the component asks for; its folders are new ones of its own
    #[arg(long)]
    pub grant_needs: bool,
    /// Meet the component's need for a folder with this one
    #[arg(long, value_name = "GUEST=FOLDER", value_parser = folder_pair)]
    pub folder: Vec<(String, String)>,
    /// Which tools wait for a person [default: for a component, `writes` once anything writable is granted]
    #[arg(long, value_parser = ["destructive", "writes", "always", "never"])]
    pub approval: Option<String>,
    #[arg(skip)]
    pub quiet: bool,
    #[command(flatten)]
    pub package: PackageFlags,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} exists, and was left as it is\nhelp: pass --yes to replace it, or --name to add this one beside it")]
pub(super) struct LeftAsItIs(pub String);

fn folder_pair(text: &str) -> Result<(String, String), String> {
    let (guest, host) =
        text.split_once('=').filter(|(_, host)| !host.is_empty()).ok_or("write it like /data=~/notes")?;
    Ok((guest_path(guest).map_err(|error| error.message)?, host.into()))
}

impl Add {
    pub(super) fn of(source: &str) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    fn say(&self, line: impl std::fmt::Display) {
        if !self.quiet {
            terminal::say(line);
        }
    }

    pub(super) fn asks(&self) -> bool {
        !self.yes && !self.quiet && terminal::is_interactive()
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        if PackageSpec::is_one(&self.source) || ServerJson::is_one(&self.source) {
            return Box::pin(add_package::run(self, context)).await;
        }
        ensure!(
            self.package == PackageFlags::default(),
            "these options are for npm: and pypi: packages\nhelp: add the component, then use `toolcell grant`"
        );
        self.add_component(context).await
    }

    pub(super) async fn add_component(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let admin = context.admin()?;
        let source = Source::fetch(&self.source, self.sha256.as_deref(), Some(&home), &Download::default()).await?;
        let mut install = admin
            .prepare_install(source, self.name.as_deref(), self.policy.as_deref(), context.sandbox()?.into())
            .await?;
        install.not_carried.iter().for_each(|left| terminal::say(format_args!("warning: not carried over: {left}")));
        if install.is_update {
            self.confirm_update(&install).await?;
        } else {
            self.say(consent::summary(&install.name, install.manifest(), false));
        }
        self.meet_needs(&mut install)?;
        for (tool, description) in
            self.wit.as_deref().map(wit_docs::read).transpose()?.into_iter().flatten().collect::<BTreeMap<_, _>>()
        {
            install.describe_tool(&tool, description);
        }

        let installed = admin.install(&install).await?;
        if let Some(kept) = installed.old_policy {
            self.say(format_args!("The old policy is kept as {}", kept.display()));
        }
        let served = installed.capability.tools.iter().chain(&installed.capability.resources_and_prompts);
        let names: Vec<&str> = served
            .filter(|served| served.tool.role.feature() != Feature::Completion)
            .map(|served| served.name.as_str())
            .collect();
        self.say(format_args!(
            "\n{} {}: {}\nIts policy is {}",
            if install.is_update { "Updated" } else { "Added" },
            install.name,
            names.join(", "),
            home.policy(&install.name).display()
        ));
        for variable in &install.secrets {
            if admin.has_variable(variable)? {
                self.say(format_args!("It gets the value that {variable} has already."));
            }
            secret::offer(&admin, &install.name, variable, self.asks()).await?;
        }
        Ok(())
    }

    /// A new version inherits the old one's grants and data, so somebody has to agree to it.
    async fn confirm_update(&self, install: &Install) -> Result<()> {
        let name = &install.name;
        match install.replaced().await.map(|old| consent::changes(&old.manifest, install.manifest())) {
            Some(changes) if changes.is_empty() => {
                self.say(format_args!("{name} has the same tools and needs as before."))
            }
            Some(changes) => self.say(format_args!("Changes in {name}:\n  {}", changes.join("\n  "))),
            None => self.say(consent::summary(name, install.manifest(), false)),
        }
        let question = format!(
            "Replace {name}, and let the new version use its {}data?",
            if self.policy.is_none() { "grants and " } else { "" }
        );
        ensure!(self.yes || (self.asks() && terminal::confirm(&question, false)?), LeftAsItIs(name.clone()));
        Ok(())
    }

    /// Grants what the flags or the person agree to.
    fn meet_needs(&self, install: &mut Install) -> Result<()> {
        let folders: BTreeMap<String, String> = self.folder.iter().cloned().collect();
        let ask = self.asks() && self.policy.is_none();
        let mut refused = 0;
        for need in install.open_needs(&folders)? {
            let in_words = consent::in_words(&need);
            let warn = |error: &anyhow::Error| {
                terminal::say(format_args!("warning: this cannot be granted: {in_words}\n{error}"))
            };
            let Ok(proposal) = install.propose(&need).inspect_err(warn) else {
                refused += 1;
                continue;
            };
            let given = proposal.guest_folder().and_then(|guest| folders.get(guest));
            if self.grant_needs || given.is_some() {
                install.accept(proposal, given.map(Path::new))?;
            } else if ask && terminal::confirm(&format!("\nAllow it to {in_words}?"), false)? {
                let question = "Which folder? Press Enter for the one that it has there, or else a new one of its own:";
                let typed = proposal.guest_folder().map(|_| terminal::ask(question)).transpose()?;
                install.accept(proposal, typed.as_deref().filter(|path| !path.is_empty()).map(Path::new))?;
            } else {
                refused += 1;
            }
        }
        if refused > 0 && !ask && self.policy.is_none() {
            self.say(format_args!(
                "\n{refused} of its needs {} not granted. Use `toolcell grant {}`, or add it again with --grant-needs.",
                if refused == 1 { "was" } else { "were" },
                install.name
            ));
        }
        let question = "\nIt can now change things. Should each call that may write wait for your approval?";
        if let Some(approval) = &self.approval {
            install.set_approval(approval);
        } else if install.lacks_approval() && (!ask || terminal::confirm(question, true)?) {
            install.set_approval("writes");
            self.say("\nCalls that may write wait for your approval in `toolcell console`: the policy has `approval = \"writes\"`.");
        }
        Ok(())
    }
}
