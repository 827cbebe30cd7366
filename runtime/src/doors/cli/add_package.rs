//! `toolcell add npm:…`, `pypi:…` and `mcp:…`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::add::{Add, LeftAsItIs};
use super::init::Init;
use super::terminal::{self, Download};
use super::{Context, grant, secret};
use crate::admin::{InstallOptions, PackageRequest, RemoteDraft, ServerJson, host_path};
use crate::catalog::served_name;
use crate::config::{Grant, PackageSpec, expand_tilde};
use crate::model::text;
use crate::provider::upstream::{Offered, ToolList};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Options for a package")]
pub(super) struct PackageFlags {
    /// Let it read this folder, or {workspace}
    #[arg(long, value_name = "FOLDER")]
    read: Vec<PathBuf>,
    /// Let it read and write this folder, or {workspace}
    #[arg(long, value_name = "FOLDER")]
    write: Vec<PathBuf>,
    /// Let it GET this URL and those below it; `toolcell grant` adds methods and headers
    #[arg(long)]
    url: Vec<String>,
    /// Set this variable: to a value, or without one to the secret of that name
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Which of the package's programs is the server
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    #[command(flatten)]
    installing: InstallFlags,
    /// Install and run it with all of your access
    #[arg(long, conflicts_with_all = ["read", "write", "url"])]
    unconfined: bool,
    /// The server's own arguments
    #[arg(last = true)]
    args: Vec<String>,
}

#[derive(clap::Args, Default, PartialEq)]
pub(super) struct InstallFlags {
    /// Run the packages' install scripts, or build them from source; confined too
    #[arg(long)]
    install_scripts: bool,
    /// Let the installation download from this URL, beside the registry
    #[arg(long, value_name = "URL")]
    download_from: Vec<String>,
}

impl InstallFlags {
    pub(super) fn options(&self, unconfined: bool) -> InstallOptions {
        InstallOptions { scripts: self.install_scripts, download_from: self.download_from.clone(), unconfined }
    }
}

impl PackageFlags {
    /// The server starts elsewhere, so a relative path into one of its folders becomes an absolute one.
    fn args(&self) -> Vec<String> {
        let folders = || self.read.iter().chain(&self.write);
        let absolute = |typed: &String| {
            let path = Path::new(typed);
            let is_path =
                path.is_relative() && (typed.contains('/') || typed == "." || folders().any(|folder| folder == path));
            let real = path.canonicalize().ok().filter(|_| is_path)?;
            folders()
                .filter_map(|folder| expand_tilde(folder).canonicalize().ok())
                .find(|folder| real.starts_with(folder))?;
            real.into_os_string().into_string().ok()
        };
        self.args.iter().map(|typed| absolute(typed).unwrap_or_else(|| typed.clone())).collect()
    }

    fn grants(&self) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for (folders, write) in [(&self.read, false), (&self.write, true)] {
            for folder in folders {
                grants.push(Grant::Folder { host: host_path(folder)?, guest: None, write, quota: None });
            }
        }
        let url = |url: &String| Grant::Url {
            url: url.clone(),
            methods: Vec::new(),
            headers: Default::default(),
            private: false,
            queries: false,
        };
        Ok(grants
            .into_iter()
            .chain(self.url.iter().map(url))
            .chain(self.env.iter().map(|env| grant::variable(env)))
            .collect())
    }
}

pub(super) async fn run(add: Add, context: &Context) -> Result<()> {
    let for_components =
        add.sha256.is_some() || add.wit.is_some() || add.policy.is_some() || add.grant_needs || !add.folder.is_empty();
    ensure!(
        !for_components,
        "--sha256, --wit, --policy, --grant-needs and --folder are for components\nhelp: grant a package --read, --write or --url"
    );
    let named = PackageSpec::is_one(&add.source).then(|| PackageSpec::parse(&add.source)).transpose()?;
    let grants = add.package.grants()?;
    if context.home().is_err() {
        Init { empty: true }.run(context).await?;
    }
    let request = |spec, name, source| PackageRequest {
        spec,
        name,
        source,
        grants,
        bin: add.package.bin.clone(),
        args: add.package.args(),
        approval: add.approval.clone(),
        options: add.package.installing.options(add.package.unconfined),
    };
    if let Some(spec) = named {
        let name = add.name.clone().unwrap_or_else(|| PackageRequest::default_name(&spec));
        return install(context, request(spec, name, None), add.yes).await;
    }

    let server = context.admin()?.server_json(&add.source).await?;
    let name = add.name.clone().unwrap_or_else(|| server.default_name());
    let source = add.source.split('@').next().filter(|source| source.starts_with("mcp:"));
    let Some(spec) = server.package_spec()? else { return add_remote(&add, context, &server, &name, source).await };
    let mut request = request(spec, name.clone(), source.map(String::from));
    let (secrets, left_out) = server.complete(&mut request);
    require(context, &name, &secrets, add.asks()).await?;
    install(context, request, add.yes).await?;
    if !left_out.is_empty() {
        terminal::say(format_args!("It also reads {}, which `toolcell grant {name} --env` sets.", left_out.join(", ")));
    }
    Ok(())
}

/// A server is started before it is added, so these cannot wait.
async fn require(context: &Context, name: &str, secrets: &[String], asks: bool) -> Result<()> {
    let mut has_all = true;
    for variable in secrets {
        has_all &= secret::offer(&context.admin()?, name, variable, asks).await?;
    }
    ensure!(has_all, "it cannot start without that, so nothing was added\nhelp: set it, and run this again");
    Ok(())
}

fn show_tools<'a>(name: &str, origin: &str, offer: &ToolList, served: impl Iterator<Item = &'a String>) {
    let row = |tool: &Offered| {
        let effect = if tool.destructive_hint == Some(true) { "destructive" } else { "" };
        [format!("  {}", served_name(name, &tool.name)), effect.into(), terminal::gist(&tool.description)]
    };
    let tools = terminal::table(served.filter_map(|remote| offer.tools.get(remote)).map(row));
    terminal::say(format_args!("\n{origin}\n\nTools:\n{tools}"));
    if let Some(words) = &offer.instructions {
        terminal::say(format_args!("\nIt tells the model:\n{words}"));
    }
}

async fn add_remote(add: &Add, context: &Context, server: &ServerJson, name: &str, source: Option<&str>) -> Result<()> {
    let admin = context.admin()?;
    let RemoteDraft { mut draft, url, secrets } =
        admin.draft_remote(server, name, source, add.approval.as_deref()).await?;
    ensure!(add.package == PackageFlags::default(), "it is a remote server, so the options for a package do not apply");
    let url = text::one_line(&url);
    ensure!(
        !add.asks() || terminal::confirm(&format!("It is a remote server at {url}. Connect to it?"), true)?,
        "nothing was added"
    );
    require(context, name, &secrets, add.asks()).await?;
    let offer = match admin.try_remote(&mut draft, &context.trial()?).await {
        Ok(offer) => offer,
        // It may want a sign-in, which takes a policy.
        Err(error) => {
            admin.add_draft(draft, None, &add.source).await?;
            return Err(error).context(format!(
                "its policy lists no tools yet, so run `toolcell upstream pin {name} --all` once it works"
            ));
        }
    };
    show_tools(name, &url, &offer, offer.tools.keys());
    ensure!(!add.asks() || terminal::confirm(&format!("\nServe these tools as {name}?"), true)?, "nothing was added");
    admin.add_draft(draft, Some(&offer), &add.source).await?;
    terminal::say(format_args!("\nAdded {name}, with {}.", text::count(offer.tools.len(), "tool")));
    Ok(())
}

/// Installs a package, shows it, and asks.
pub(super) async fn install(context: &Context, request: PackageRequest, yes: bool) -> Result<()> {
    let home = context.home()?;
    let name = request.name.clone();
    let asks = !yes && terminal::is_interactive();
    // The new version runs before its tools are known, so this comes first.
    let is_update = home.policy(&name).exists();
    let question = format!("Replace {name}, and let {} use its grants and data?", request.spec);
    ensure!(!is_update || yes || (asks && terminal::confirm(&question, false)?), LeftAsItIs(name));
    let admin = context.admin()?;
    let tried = admin.try_package(request, &context.trial()?, &Download::default()).await?;

    let origin = tried.draft.package().map(PackageSpec::to_string).unwrap_or_default();
    show_tools(&name, &origin, &tried.offer, tried.served.iter());
    if !tried.changes.is_empty() {
        terminal::say(format_args!("\nChanges in {name}:\n  {}", tried.changes.join("\n  ")));
    }
    terminal::say(format_args!("\nIt can reach:\n  - {}", tried.reach.join("\n  - ")));
    ensure!(!asks || terminal::confirm(&format!("\nServe these tools as {name}?"), true)?, "nothing was added");
    let count = text::count(tried.served.len(), "tool");
    let left_out = tried.offer.tools.len() - tried.served.len();
    admin.add_draft(tried.draft, Some(&tried.offer), &origin).await?;
    let verb = if is_update { "Updated" } else { "Added" };
    terminal::say(format_args!("\n{verb} {name}, with {count}.\nIts policy is {}", home.policy(&name).display()));
    if left_out > 0 {
        terminal::say(format_args!("It offers {left_out} more, which `toolcell upstream pin {name} --all` shows."));
    }
    Ok(())
}
