//! `toolcell add npm:…` and `toolcell add pypi:…`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::add::Add;
use super::init::Init;
use super::terminal::{self, Download};
use super::{Context, grant};
use crate::admin::{InstallOptions, PackageRequest, host_path};
use crate::catalog::served_name;
use crate::config::{Grant, PackageSpec, expand_tilde};
use crate::model::text;
use crate::provider::upstream::Offered;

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
    /// Run the packages' install scripts, or build them from source; confined too
    #[arg(long)]
    install_scripts: bool,
    /// Let the installation download from this URL, beside the registry
    #[arg(long, value_name = "URL")]
    download_from: Vec<String>,
    /// Install and run it with all of your access
    #[arg(long, conflicts_with_all = ["read", "write", "url"])]
    unconfined: bool,
    /// The server's own arguments
    #[arg(last = true)]
    args: Vec<String>,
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
    let spec = PackageSpec::parse(&add.source)?;
    let name = add.name.clone().unwrap_or_else(|| PackageRequest::default_name(&spec));
    let grants = add.package.grants()?;
    if context.home().is_err() {
        Init { empty: true }.run(context).await?;
    }
    let home = context.home()?;
    let asks = add.asks();
    // The new version runs before its tools are known, so this comes first.
    let is_update = home.policy(&name).exists();
    let question = format!("Replace {name}, and let {spec} use its grants and data?");
    ensure!(
        !is_update || add.yes || (asks && terminal::confirm(&question, false)?),
        "{name} exists, and was left as it is\nhelp: pass --yes to replace it, or --name to add this one beside it"
    );
    let args = add.package.args();
    let PackageFlags { bin, install_scripts, download_from, unconfined, .. } = add.package;
    let options = InstallOptions { scripts: install_scripts, download_from, unconfined };
    let request = PackageRequest { spec, name: name.clone(), bin, args, grants, approval: add.approval, options };
    let admin = context.admin()?;
    let tried = admin.try_package(request, &context.trial()?, &Download::default()).await?;

    let origin = tried.draft.package().map(PackageSpec::to_string).unwrap_or_default();
    let row = |tool: &Offered| {
        let effect = if tool.destructive_hint == Some(true) { "destructive" } else { "" };
        [format!("  {}", served_name(&name, &tool.name)), effect.into(), terminal::gist(&tool.description)]
    };
    terminal::say(format_args!(
        "\n{origin}\n\nTools:\n{}",
        terminal::table(tried.served.iter().filter_map(|remote| tried.offer.tools.get(remote)).map(row))
    ));
    if let Some(words) = &tried.offer.instructions {
        terminal::say(format_args!("\nIt tells the model:\n{words}"));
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
